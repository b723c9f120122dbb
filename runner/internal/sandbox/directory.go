package sandbox

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Everything here works on one name within an open directory, so no link is
// ever followed and no path is too long.

const (
	unlimited = math.MaxInt
	// deepestRemoval bounds the descriptors that a removal holds open.
	deepestRemoval = 16
)

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// retry repeats a call that a signal interrupted, as FUSE and NFS let happen.
func retry(call func() error) error {
	for {
		if err := call(); err != unix.EINTR {
			return err
		}
	}
}

func lstat(parent int, name string) (st unix.Stat_t, err error) {
	err = retry(func() error { return unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return st, err
}

func openAt(parent int, name string, flags int, mode uint32) (fd int, err error) {
	err = retry(func() (err error) {
		fd, err = unix.Openat(parent, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		return err
	})
	return fd, err
}

func openDir(parent int, name string) (int, error) {
	return openAt(parent, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
}

// makeDir makes and opens a directory whose mode does not depend on the umask.
func makeDir(parent int, name string, mode uint32) (int, error) {
	if err := unix.Mkdirat(parent, name, 0o700); err != nil {
		return -1, err
	}
	fd, err := openDir(parent, name)
	if err != nil {
		return -1, err
	}
	if err := unix.Fchmod(fd, mode); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func isDir(st *unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFDIR }

func permissions(st *unix.Stat_t) uint32 { return uint32(st.Mode) & 0o7777 }

// chmod changes an entry that was just seen not to be a link.
func chmod(parent int, name string, mode uint32) error {
	if unix.Fchmodat(parent, name, mode, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return nil
	}
	// Linux has that flag only from 6.6.
	if st, err := lstat(parent, name); err != nil || st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.ENOENT
	}
	return unix.Fchmodat(parent, name, mode, 0)
}

func ignoreMissing(err error) error {
	if err == unix.ENOENT {
		return nil
	}
	return err
}

// readNames lists a directory, and stops soon after it has more than most names.
func readNames(dir, most int) (names []string, err error) {
	if _, err := unix.Seek(dir, 0, io.SeekStart); err != nil {
		return nil, err
	}
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	for len(names) <= most {
		n, err := unix.ReadDirent(dir, buffer[:])
		if err == unix.EINTR {
			continue
		}
		if n <= 0 {
			return names, ignoreMissing(err)
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	return names, nil
}

// remove removes an entry of any type, with all that it holds.
func remove(parent int, name string) error {
	return removeWith(parent, name, func(dir int) error { return empty(dir) })
}

// empty removes every entry of dir but those to keep.
func empty(dir int, keep ...string) error {
	r := removal{top: dir, again: true}
	for r.again {
		r.again = false
		if err := r.clear(dir, 0, keep); err != nil {
			return err
		}
	}
	return nil
}

type removal struct {
	top int
	// again is set when a deep directory was moved up to top, for the next pass.
	again bool
}

func (r *removal) clear(dir, depth int, keep []string) error {
	names, err := readNames(dir, unlimited)
	for _, name := range names {
		if err != nil || slices.Contains(keep, name) {
			continue
		}
		err = removeWith(dir, name, func(child int) error {
			if depth < deepestRemoval {
				return r.clear(child, depth+1, nil)
			}
			r.again = true
			return unix.Renameat(dir, name, r.top, fmt.Sprintf("deep-%x", rand.Uint64()))
		})
	}
	return err
}

func removeWith(parent int, name string, clear func(dir int) error) error {
	unlinkErr := retry(func() error { return unix.Unlinkat(parent, name, 0) })
	if ignoreMissing(unlinkErr) == nil {
		return nil
	}
	st, err := lstat(parent, name)
	if err != nil || !isDir(&st) {
		return fmt.Errorf("removing %q: %w", name, unlinkErr)
	}
	if st.Mode&0o700 != 0o700 {
		if err := chmod(parent, name, 0o700); err != nil {
			return fmt.Errorf("removing %q: %w", name, err)
		}
	}
	dir, err := openDir(parent, name)
	if err != nil {
		return fmt.Errorf("removing %q: %w", name, err)
	}
	defer unix.Close(dir)
	if isMountPoint(parent, dir) {
		return fmt.Errorf("%q is a mount point, whose content is not the sandbox's to remove; unmount it in the case's cleanup", name)
	}
	if err := clear(dir); err != nil {
		return err
	}
	if err := ignoreMissing(unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)); err != nil {
		return fmt.Errorf("removing %q: %w", name, err)
	}
	return nil
}

const (
	folderMode = 0o755
	// pinnedTime is 2020-01-01T00:00:00Z.
	pinnedTime = 1577836800
	// File times come from a coarse clock, so a second change soon after the
	// first may leave ctime as it was.
	ctimeResolution = 50 * time.Millisecond
)

// folder is one of a box's fixed directories. It remembers enough to tell with
// one lstat that nothing has happened to it, which is the common case.
type folder struct {
	name string
	// fd is held open so that no replacement can get the same inode number.
	fd int
	// fresh and attributes describe it as it was made.
	fresh      unix.Stat_t
	attributes int
	// trusted says that it was pristine at ctime, and that any change since
	// must have moved its ctime.
	trusted bool
	ctime   unix.Timespec
}

func (f *folder) untouched(parent int) bool {
	if !f.trusted {
		return false
	}
	st, err := lstat(parent, f.name)
	f.trusted = err == nil && f.is(&st) && st.Ctim == f.ctime && st.Mtim.Sec == pinnedTime && st.Mode == f.fresh.Mode
	return f.trusted
}

func (f *folder) is(st *unix.Stat_t) bool {
	return f.fd >= 0 && st.Ino == f.fresh.Ino && st.Dev == f.fresh.Dev
}

// restore removes every entry but those to keep, and reports whether it had to
// make the folder anew: a program can see its size, group and default ACL too.
func (f *folder) restore(parent int, keep ...string) (remade bool, err error) {
	f.trusted = false
	began := time.Now()
	st, err := lstat(parent, f.name)
	if err != nil || !f.is(&st) || st.Mode != f.fresh.Mode || st.Uid != f.fresh.Uid || st.Gid != f.fresh.Gid || attributeBytes(f.fd) != f.attributes {
		return true, f.remake(parent)
	}
	if err := empty(f.fd, keep...); err != nil {
		return false, err
	}
	if err := unix.Fstat(f.fd, &st); err != nil {
		return false, err
	}
	if len(keep) == 0 && st.Size != f.fresh.Size {
		return true, f.remake(parent)
	}
	if !isPinned(&st) {
		return false, pin(parent, f.name)
	}
	// A time in whole seconds means that the file system's clock is too coarse to trust.
	f.ctime = st.Ctim
	f.trusted = st.Ctim.Nsec != 0 && began.Sub(time.Unix(st.Ctim.Unix())) > ctimeResolution
	return false, nil
}

func (f *folder) remake(parent int) (err error) {
	f.close()
	if err := remove(parent, f.name); err != nil {
		return err
	}
	if f.fd, err = makeDir(parent, f.name, folderMode); err != nil {
		return err
	}
	f.attributes = attributeBytes(f.fd)
	if err := unix.Fstat(f.fd, &f.fresh); err != nil {
		return err
	}
	return pin(parent, f.name)
}

func (f *folder) close() {
	if f.fd >= 0 {
		unix.Close(f.fd)
	}
	f.fd, f.trusted = -1, false
}

func attributeBytes(fd int) int {
	n, _ := unix.Flistxattr(fd, nil)
	return n
}

func isPinned(st *unix.Stat_t) bool { return st.Mtim == unix.Timespec{Sec: pinnedTime} }

func pin(parent int, name string) error {
	at := unix.Timespec{Sec: pinnedTime}
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}
