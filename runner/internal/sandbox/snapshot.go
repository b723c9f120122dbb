package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

// Removed is the type that Snapshot gives to "." or "~" when it is gone.
const Removed observe.FileType = "removed"

// Before more than this is read the whole tree is measured, so that a tree of
// sparse files is refused at once.
const measureAbove = 16 << 20

// Snapshot lists everything under Cwd and Home, sorted by path. It follows no
// link, opens only regular files, and leaves modes as it found them. A tree
// that passes a limit gives an *observe.LimitError.
func (b *Box) Snapshot(store *observe.Store, limits observe.Limits) ([]observe.File, error) {
	return b.SnapshotWith(store, limits, Details{})
}

// Details asks a snapshot for more than types, modes and contents.
type Details struct {
	// Time, if set, gives the Modified of a file that was last changed at t.
	Time      func(t time.Time) string
	HardLinks bool
}

// SnapshotWith is Snapshot with more details.
func (b *Box) SnapshotWith(store *observe.Store, limits observe.Limits, details Details) ([]observe.File, error) {
	s := snapshot{box: b, store: store, limits: limits, details: details, inodes: map[string]uint64{}}
	w := s.walker(s.record)
	if err := b.walk(w); err != nil {
		if limit, ok := errors.AsType[*observe.LimitError](err); ok {
			return nil, limit
		}
		return nil, err
	}
	for _, path := range w.missing {
		s.files = append(s.files, observe.File{Path: path, Type: Removed})
	}
	slices.SortFunc(s.files, func(a, b observe.File) int { return strings.Compare(a.Path, b.Path) })
	first := map[uint64]string{}
	for i := range s.files {
		file := &s.files[i]
		if inode, linked := s.inodes[file.Path]; linked {
			file.HardLink, first[inode] = first[inode], cmp.Or(first[inode], file.Path)
		}
	}
	return s.files, nil
}

type snapshot struct {
	box      *Box
	store    *observe.Store
	limits   observe.Limits
	files    []observe.File
	bytes    int64
	measured bool
	details  Details
	// inodes has the number of each file that has several names.
	inodes map[string]uint64
}

func (s *snapshot) walker(visit visitor) *walk {
	return &walk{maxEntries: s.limits.FileCount, maxDepth: max(s.limits.Depth, observe.DefaultLimits().Depth), visit: visit}
}

func (s *snapshot) tooLarge() error {
	return &observe.LimitError{Key: "file_bytes", Max: s.limits.FileBytes}
}

func (s *snapshot) measure() error {
	s.measured = true
	room := s.limits.FileBytes
	return s.box.walk(s.walker(func(_ int, _, _ string, st *unix.Stat_t) error {
		if st.Mode&unix.S_IFMT == unix.S_IFREG {
			if room -= st.Size; room < 0 {
				return s.tooLarge()
			}
		}
		return nil
	}))
}

func (s *snapshot) record(parent int, name, path string, st *unix.Stat_t) (err error) {
	file := observe.File{Path: path, Mode: permissions(st)}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		file.Type = observe.Regular
		var kept bool
		if file.Content.Bytes, kept = s.box.keptContent(path, st); !kept {
			file.Content.Bytes, err = s.read(parent, name, st)
		} else if s.bytes += st.Size; s.bytes > s.limits.FileBytes {
			err = s.tooLarge()
		}
	case unix.S_IFDIR:
		if (path == "." || path == "~") && file.Mode == folderMode {
			return nil
		}
		file.Type = observe.Dir
	case unix.S_IFLNK:
		// A link's own mode means nothing, and varies between systems.
		file.Type, file.Mode = observe.Link, 0o777
		var target [unix.PathMax]byte
		var n int
		if n, err = unix.Readlinkat(parent, name, target[:]); err == nil {
			file.Target = string(target[:n])
		}
	case unix.S_IFIFO:
		file.Type = observe.FIFO
	case unix.S_IFSOCK:
		file.Type = observe.Socket
	default:
		file.Type = observe.Device
	}
	if s.details.Time != nil {
		file.Modified = s.details.Time(time.Unix(st.Mtim.Unix()))
	}
	if s.details.HardLinks && !isDir(st) && st.Nlink > 1 {
		s.inodes[path] = st.Ino
	}
	if err == nil {
		s.files = append(s.files, file)
	}
	return err
}

func (s *snapshot) read(parent int, name string, st *unix.Stat_t) (observe.Blob, error) {
	if st.Size > s.limits.FileBytes-s.bytes {
		return observe.Blob{}, s.tooLarge()
	}
	if s.bytes+st.Size > measureAbove && !s.measured {
		if err := s.measure(); err != nil {
			return observe.Blob{}, err
		}
	}
	// Should a running server put a FIFO here meanwhile, the open does not block.
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := openAt(parent, name, flags, 0)
	if err == unix.EACCES && chmod(parent, name, permissions(st)|0o400) == nil {
		fd, err = openAt(parent, name, flags, 0)
		defer chmod(parent, name, permissions(st))
	}
	if err != nil {
		return observe.Blob{}, err
	}
	defer unix.Close(fd)
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	w := s.store.Writer()
	for {
		n, err := unix.Read(fd, buffer[:])
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			return observe.Blob{}, err
		case n == 0:
			return w.Blob()
		}
		if s.bytes += int64(n); s.bytes > s.limits.FileBytes {
			return observe.Blob{}, s.tooLarge()
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return observe.Blob{}, err
		}
	}
}

// A visitor is given an entry, its path as in observe.File, and its state
// before the walk touched it. A directory is visited after its entries.
type visitor func(parent int, name, path string, st *unix.Stat_t) error

type walk struct {
	visit                visitor
	maxEntries, maxDepth int
	entries              int
	// missing lists the roots that do not exist.
	missing []string
}

// walk visits Cwd and Home with all that they hold, unless they are untouched.
func (b *Box) walk(w *walk) error {
	top, err := lstat(b.root.fd, b.top.name)
	if ignoreMissing(err) != nil {
		return err
	}
	if err != nil || !b.top.is(&top) {
		w.missing = []string{".", "~"}
		return nil
	}
	if top.Mode&0o100 == 0 && unix.Fchmod(b.top.fd, folderMode) == nil {
		defer unix.Fchmod(b.top.fd, permissions(&top))
	}
	for i, path := range [...]string{".", "~"} {
		f := &b.inner[i]
		if f.untouched(b.top.fd) {
			continue
		}
		if _, err := lstat(b.top.fd, f.name); err == unix.ENOENT {
			w.missing = append(w.missing, path)
		} else if err := w.entry(b.top.fd, f.name, path, 0); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) entry(parent int, name, path string, depth int) error {
	st, err := lstat(parent, name)
	if err == nil && isDir(&st) {
		err = w.directory(parent, name, path, &st, depth)
	}
	if err == nil {
		err = w.visit(parent, name, path, &st)
	}
	if errno, bare := err.(unix.Errno); bare {
		// A server that is still running may remove an entry at any time.
		if errno == unix.ENOENT {
			return nil
		}
		return &fs.PathError{Op: "read", Path: path, Err: errno}
	}
	return err
}

func (w *walk) directory(parent int, name, path string, st *unix.Stat_t, depth int) error {
	if depth > w.maxDepth {
		return &observe.LimitError{Key: "depth", Max: int64(w.maxDepth)}
	}
	if st.Mode&0o500 != 0o500 && chmod(parent, name, permissions(st)|0o500) == nil {
		defer chmod(parent, name, permissions(st))
	}
	dir, err := openDir(parent, name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	names, err := readNames(dir, w.maxEntries-w.entries)
	if err != nil {
		return err
	}
	if w.entries += len(names); w.entries > w.maxEntries {
		return &observe.LimitError{Key: "file_count", Max: int64(w.maxEntries)}
	}
	for _, child := range names {
		childPath := path + "/" + child
		if path == "." && child != "~" {
			childPath = child
		}
		if err := w.entry(dir, child, childPath, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// OverLimit returns the limit that Cwd and Home have passed, or nil. Unlike Snapshot it changes
// nothing, and so may be called while a side runs.
func (b *Box) OverLimit(limits observe.Limits) (passed *observe.LimitError) {
	entries, size := -2, int64(0)
	for _, root := range []string{b.Cwd, b.Home} {
		// What cannot be read now is counted by the snapshot.
		_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
			if entries++; err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					size += info.Size()
				}
			}
			if size > limits.FileBytes {
				passed = &observe.LimitError{Key: "file_bytes", Max: limits.FileBytes}
			} else if entries > limits.FileCount {
				passed = &observe.LimitError{Key: "file_count", Max: int64(limits.FileCount)}
			} else {
				return nil
			}
			return fs.SkipAll
		})
	}
	return passed
}
