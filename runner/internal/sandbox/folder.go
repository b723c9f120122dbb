package sandbox

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	folderMode = 0o755
	// pinnedTime is 2020-01-01T00:00:00Z.
	pinnedTime = 1577836800
	// File times come from a coarse clock, so a second change soon after the
	// first may leave ctime as it was.
	ctimeSettles = 50 * time.Millisecond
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
	// Whole seconds are the mark of a file system whose times are too coarse.
	f.ctime = st.Ctim
	f.trusted = st.Ctim.Nsec != 0 && began.Sub(time.Unix(st.Ctim.Unix())) > ctimeSettles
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
