package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

// Many fixtures stay in the box from one side to the next. The box remembers the state of
// each entry, so that one lstat shows whether a side may have touched it. A side cannot
// hide a change: it can put the size and the other times back, but not ctime.

const (
	// With fewer entries a copy is as quick, and more bytes would take too much memory.
	leastKeptEntries = 50
	mostKeptBytes    = 64 << 20
)

// keptTree is the fixtures as they stand in Cwd before a side runs.
type keptTree struct {
	sources []string
	// version changes when anything in the sources does.
	version uint64
	entries map[string]*keptEntry
}

type keptEntry struct {
	st         unix.Stat_t
	attributes int
	content    []byte
}

// errRebuild says that the tree cannot be put back in place. A new entry may come at another
// place in its folder's listing, and the sides must see one order.
var errRebuild = errors.New("the fixtures must be copied again")

// intact reports whether nothing has written to the entry, or even read it. Reading counts
// because on tmpfs a write through mmap moves only the time of access.
func (e *keptEntry) intact(st *unix.Stat_t) bool {
	return e != nil && st.Ino == e.st.Ino && st.Ctim == e.st.Ctim && st.Mtim == e.st.Mtim && st.Atim == e.st.Atim && st.Size == e.st.Size && st.Mode == e.st.Mode
}

// keptContent returns the content of a file that need not be read.
func (b *Box) keptContent(path string, st *unix.Stat_t) (observe.Blob, bool) {
	if b.kept == nil || !b.kept.entries[path].intact(st) {
		return observe.Blob{}, false
	}
	return observe.NewBlob(b.kept.entries[path].content), true
}

// UseFixtures fills Cwd of a box that was reset, as CopyTree would for each source. It reports
// whether the times are pinned already. recheck asks to see whether the sources have changed.
func (b *Box) UseFixtures(sources []string, recheck bool, except ...string) (pinned bool, err error) {
	if b.kept != nil && slices.Equal(b.kept.sources, sources) && (!recheck || b.kept.version == b.versionOf(sources, except)) {
		return true, nil
	}
	if b.kept != nil {
		b.kept = nil
		if err := b.Reset(); err != nil {
			return false, err
		}
	}
	if len(sources) == 0 {
		return false, nil
	}
	version := b.versionOf(sources, except)
	for _, source := range sources {
		if err := b.CopyTree(source, except...); err != nil {
			return false, err
		}
	}
	if version == 0 || !tracksChanges(b.top.fd) {
		return false, nil
	}
	if kept := (&keptTree{sources, version, map[string]*keptEntry{}}); b.visitWork(kept.learn) == nil {
		b.kept, b.inner[0].trusted = kept, false
	}
	return b.kept != nil, nil
}

var versionSeed = maphash.MakeSeed()

// versionOf digests the state of all that the sources hold. It returns 0 for a tree that is
// not worth keeping, or that changed so lately that one more change might not show.
func (b *Box) versionOf(sources, except []string) uint64 {
	var hash maphash.Hash
	hash.SetSeed(versionSeed)
	entries, size, recent := 0, int64(0), time.Now().Add(-ctimeResolution)
	var visit func(parent int, name, path string) error
	visit = func(parent int, name, path string) error {
		st, err := lstat(parent, name)
		if err != nil || name == filepath.Base(b.root.dir) || isDir(&st) && isAmong(filepath.Join(path, name), except) {
			return err
		}
		if entries, size = entries+1, size+st.Size; size > mostKeptBytes || !isDir(&st) && (st.Ctim.Nsec == 0 || time.Unix(st.Ctim.Unix()).After(recent)) {
			return errRebuild
		}
		hash.WriteString(name)
		maphash.WriteComparable(&hash, [2]uint64{st.Ino, uint64(st.Mode)})
		if !isDir(&st) {
			maphash.WriteComparable(&hash, st.Ctim)
			return nil
		}
		dir, err := openDir(parent, name)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		names, err := readNames(dir, unlimited)
		maphash.WriteComparable(&hash, len(names))
		for path = filepath.Join(path, name); err == nil && len(names) > 0; names = names[1:] {
			err = visit(dir, names[0], path)
		}
		return err
	}
	for _, source := range sources {
		// The final dot follows a source that is itself a link.
		if visit(unix.AT_FDCWD, source+"/.", "") != nil {
			return 0
		}
	}
	if entries < leastKeptEntries {
		return 0
	}
	return hash.Sum64() | 1
}

// visitWork visits all of Cwd, and then waits for the file system's clock to move. That clock
// is coarse, so a side's first change could otherwise get the ctime that the entry has.
func (b *Box) visitWork(visit func(parent int, name, path string, st *unix.Stat_t) (changed bool, err error)) error {
	var newest unix.Timespec
	w := walk{maxEntries: unlimited, maxDepth: deepestRemoval * 4, visit: func(parent int, name, path string, st *unix.Stat_t) error {
		changed, err := visit(parent, name, path, st)
		if changed && st.Ctim.Nano() > newest.Nano() {
			newest = st.Ctim
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err) // A walk would pass over a bare ENOENT.
		}
		return nil
	}}
	if err := w.entry(b.top.fd, workName, ".", 0); err != nil || newest.Sec == 0 {
		return err
	}
	probe := b.top.name + binSuffix
	for deadline := time.Now().Add(ctimeResolution); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		if err := unix.UtimesNanoAt(b.root.fd, probe, nil, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		if st, err := lstat(b.root.fd, probe); err != nil || st.Ctim.Nano() > newest.Nano() {
			return err
		}
	}
	return errRebuild
}

// learn pins an entry of a fresh copy, and remembers it.
func (k *keptTree) learn(parent int, name, path string, st *unix.Stat_t) (_ bool, err error) {
	e := &keptEntry{}
	if st.Mode&unix.S_IFMT != unix.S_IFLNK {
		if e.content, e.attributes, err = readEntry(parent, name, st); err != nil {
			return false, err
		}
	}
	k.entries[path] = e
	return !isDir(st), e.repin(parent, name, st)
}

// readEntry returns the content of a file, or nil for a folder, and the size of its list of attributes.
func readEntry(parent int, name string, st *unix.Stat_t) (content []byte, attributes int, err error) {
	fd, err := openAt(parent, name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, 0, err
	}
	defer unix.Close(fd)
	if !isDir(st) {
		content = make([]byte, st.Size)
		if n, readErr := unix.Pread(fd, content, 0); n != len(content) {
			err = errors.Join(readErr, errRebuild)
		}
	}
	return content, attributeBytes(fd), err
}

func (e *keptEntry) repin(parent int, name string, st *unix.Stat_t) (err error) {
	if err = pin(parent, name); err == nil {
		e.st, err = lstat(parent, name)
		*st = e.st
	}
	return err
}

// restoreKept puts the fixtures back as they were, and reports whether it could.
func (b *Box) restoreKept() bool {
	found := 0
	err := b.visitWork(func(parent int, name, path string, st *unix.Stat_t) (bool, error) {
		e := b.kept.entries[path]
		if e == nil {
			return false, remove(parent, name)
		}
		if found++; !isDir(st) && e.intact(st) {
			return false, nil
		}
		return !isDir(st), e.restore(parent, name, st)
	})
	return err == nil && found == len(b.kept.entries)
}

// restore undoes what can be undone without making the entry anew.
func (e *keptEntry) restore(parent int, name string, st *unix.Stat_t) (err error) {
	// The state of a folder was taken before its entries were restored.
	if *st, err = lstat(parent, name); err != nil {
		return err
	}
	// A file system may give a new file the inode number of the one that it replaces.
	if st.Ino != e.st.Ino || st.Mode != e.st.Mode || st.Uid != e.st.Uid || st.Gid != e.st.Gid || st.Nlink != e.st.Nlink || isDir(st) && st.Size != e.st.Size {
		return errRebuild
	}
	if st.Mode&unix.S_IFMT == unix.S_IFLNK {
		if st.Ctim != e.st.Ctim {
			return errRebuild
		}
		return e.repin(parent, name, st)
	}
	if st.Size > mostKeptBytes {
		return errRebuild
	}
	content, attributes, err := readEntry(parent, name, st)
	if err != nil || attributes != e.attributes {
		return errors.Join(err, errRebuild)
	}
	if !isDir(st) && (!bytes.Equal(content, e.content) || st.Blocks != e.st.Blocks) {
		if err := rewrite(parent, name, e.content); err != nil {
			return err
		}
	}
	return e.repin(parent, name, st)
}

func rewrite(parent int, name string, content []byte) error {
	fd, err := openAt(parent, name, unix.O_WRONLY|unix.O_TRUNC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
