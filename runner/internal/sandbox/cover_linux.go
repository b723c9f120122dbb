package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// coverMounts are the mount points of the covers that a supervisor has in place.
type coverMounts []string

// replace takes the covers away, and makes those of the payload, if any.
func (m *coverMounts) replace(payload decoder) error {
	if err := m.remove(); err != nil || len(payload) == 0 {
		return err
	}
	var plan coverPlan
	plan.decode(payload)
	if err := m.add(&plan); err != nil {
		return errors.Join(err, m.remove())
	}
	return nil
}

func (m *coverMounts) remove() error {
	for _, path := range slices.Backward(*m) {
		// A mount ends by itself when its file is removed or replaced outside the namespace.
		if err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil && err != unix.EINVAL && err != unix.ENOENT {
			return &fs.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
	*m = nil
	return nil
}

func (m *coverMounts) add(plan *coverPlan) error {
	if err := unix.Mount("covers", plan.dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
		return &fs.PathError{Op: "mount", Path: plan.dir, Err: err}
	}
	*m = append(*m, plan.dir)
	view, sources := plan.view(), map[string]string{}
	sourceFor := func(target string) string {
		sources[target] = filepath.Join(plan.dir, strconv.Itoa(len(sources)))
		return sources[target]
	}
	errs := []error{os.Mkdir(view, 0o755)}
	for path, text := range plan.scripts {
		errs = append(errs, os.WriteFile(sourceFor(path), []byte(text), 0o755))
	}
	for path, target := range plan.links {
		errs = append(errs, os.Symlink(view+target, sourceFor(view+path)))
	}
	errs = append(errs, unix.MountSetattr(unix.AT_FDCWD, plan.dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// The view is a copy of the mounts as they are before the first cover.
	if err := mountOver("/", view); err != nil {
		return err
	}
	for target, source := range sources {
		if err := mountOver(source, target); err != nil {
			return err
		}
		if _, covers := plan.scripts[target]; covers {
			*m = append(*m, target)
		}
	}
	return nil
}

// mountOver is a recursive bind mount that follows no link at either end.
func mountOver(source, target string) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		defer unix.Close(tree)
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}
