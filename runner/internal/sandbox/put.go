package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Put creates a file, and the folders above it. The name is relative to Cwd or
// starts with "~/"; one that ends in a slash is a folder. The default mode is
// 0644 for a file. An entry that is already there is replaced, not written to.
func (b *Box) Put(name string, content io.Reader, mode *uint32) error {
	return b.create(name, func(parent int, base string) error {
		if strings.HasSuffix(name, "/") {
			return putFolder(parent, base, mode)
		}
		perm := uint32(0o644)
		if mode != nil {
			perm = *mode
		}
		return putFile(parent, base, content, perm)
	})
}

// Link creates a symbolic link, named as for Put.
func (b *Box) Link(name, target string) error {
	return b.create(name, func(parent int, base string) error {
		return replacing(parent, base, func() error { return unix.Symlinkat(target, parent, base) })
	})
}

func (b *Box) create(name string, put func(parent int, base string) error) error {
	top := workName
	relative, inHome := strings.CutPrefix(name, "~/")
	if inHome {
		top = homeName
	}
	if !filepath.IsLocal(relative) || path.Clean(relative) == "." {
		return fmt.Errorf("cannot create %q: the path is not inside the sandbox", name)
	}
	parts := strings.Split(path.Clean(relative), "/")
	dir, err := b.openFolders(top, parts[:len(parts)-1]...)
	if err == nil {
		defer unix.Close(dir)
		err = put(dir, parts[len(parts)-1])
	}
	if err != nil {
		return fmt.Errorf("cannot create %q: %w", name, err)
	}
	return nil
}

// openFolders opens the folder at the end of names, and makes any that is missing.
func (b *Box) openFolders(top string, names ...string) (int, error) {
	dir, err := enter(b.top.fd, top)
	for _, name := range names {
		if err != nil {
			break
		}
		parent := dir
		dir, err = enter(parent, name)
		unix.Close(parent)
	}
	return dir, err
}

func enter(parent int, name string) (int, error) {
	dir, err := openDir(parent, name)
	switch err {
	case unix.ENOENT:
		return makeDir(parent, name, folderMode)
	case unix.ENOTDIR, unix.ELOOP:
		if st, _ := lstat(parent, name); st.Mode&unix.S_IFMT == unix.S_IFLNK {
			return -1, fmt.Errorf("%q is a link, which could lead out of the sandbox; name the real folder", name)
		}
		return -1, fmt.Errorf("%q is not a folder", name)
	}
	return dir, err
}

func replacing(parent int, name string, create func() error) error {
	if err := create(); err != unix.EEXIST {
		return err
	}
	if st, err := lstat(parent, name); err == nil && isDir(&st) {
		return errors.New("a folder of that name exists")
	}
	if err := unix.Unlinkat(parent, name, 0); err != nil {
		return err
	}
	return create()
}

func putFile(parent int, name string, content io.Reader, mode uint32) error {
	var fd int
	err := replacing(parent, name, func() (err error) {
		fd, err = openAt(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	if content != nil {
		_, err = io.Copy(file, content)
	}
	// The mode comes last, because writing clears setuid.
	return errors.Join(err, unix.Fchmod(fd, mode), file.Close())
}

func putFolder(parent int, name string, mode *uint32) error {
	dir, err := enter(parent, name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if mode == nil {
		return nil
	}
	return unix.Fchmod(dir, *mode)
}

// CopyTree copies what the folder src holds into Cwd. Links are copied as
// links. Modes are as under umask 022, so that they do not depend on who made
// the checkout, and folders stay writable for the files that follow. The
// folders at the paths except are left out.
func (b *Box) CopyTree(src string, except ...string) error {
	dir, err := b.openFolders(workName)
	if err != nil {
		return fmt.Errorf("copying %s: %w", src, err)
	}
	defer unix.Close(dir)
	return b.copyFolder(src, dir, except)
}

func (b *Box) copyFolder(src string, dir int, except []string) error {
	entries, err := os.ReadDir(src)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		from := filepath.Join(src, entry.Name())
		// The temporary folder may lie within the fixture.
		if entry.Name() == filepath.Base(b.root.dir) || entry.IsDir() && isAmong(from, except) {
			continue
		}
		if err := b.copyEntry(from, entry, dir, except); err != nil {
			if _, named := errors.AsType[*fs.PathError](err); !named {
				err = &fs.PathError{Op: "copying", Path: from, Err: err}
			}
			return err
		}
	}
	return nil
}

// isAmong reports whether path is one of paths. One that has just gone counts.
func isAmong(path string, paths []string) bool {
	for _, other := range paths {
		if filepath.Base(other) == filepath.Base(path) {
			a, errA := os.Stat(filepath.Dir(path))
			b, errB := os.Stat(filepath.Dir(other))
			if errA == nil && errB == nil && os.SameFile(a, b) {
				return true
			}
		}
	}
	return false
}

func (b *Box) copyEntry(from string, entry fs.DirEntry, dir int, except []string) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	name, mode := entry.Name(), uint32(info.Mode().Perm())&^0o022
	switch entry.Type() {
	case fs.ModeDir:
		child, err := enter(dir, name)
		if err != nil {
			return err
		}
		defer unix.Close(child)
		if err := unix.Fchmod(child, mode|0o700); err != nil {
			return err
		}
		return b.copyFolder(from, child, except)
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return replacing(dir, name, func() error { return unix.Symlinkat(target, dir, name) })
	case 0:
		file, err := os.Open(from)
		if err != nil {
			return err
		}
		defer file.Close()
		return putFile(dir, name, file, mode)
	}
	return errors.New("a fixture holds only files, folders and links; make this one in setup")
}

// PinTimes gives everything under Cwd and Home one fixed time.
func (b *Box) PinTimes() error {
	w := walk{maxEntries: unlimited, maxDepth: unlimited, visit: func(parent int, name, path string, st *unix.Stat_t) error {
		// Pinning moves ctime, and a folder that is pinned before every launch would never be
		// unchanged for long enough to be trusted.
		if (path == "." || path == "~") && isPinned(st) {
			return nil
		}
		if _, kept := b.keptContent(path, st); kept && !isDir(st) {
			return nil
		}
		return pin(parent, name)
	}}
	if err := b.walk(&w); err != nil {
		return fmt.Errorf("pinning file times: %w", err)
	}
	return nil
}
