package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	rootPrefix = "lockstep-"
	// rootMarker tells a root from a user's folder with a similar name. It is
	// made after the root is locked, so a marked root that is not locked is stale.
	rootMarker = ".lockstep-root"
)

// Root is the private temporary folder of one run.
type Root struct {
	dir string
	fd  int

	mu     sync.Mutex
	boxes  []*Box
	closed bool
}

// NewRoot makes a root under the system's temporary folder, and removes those
// that killed runs of the same user left there.
func NewRoot() (*Root, error) {
	r, err := makeRoot()
	if err != nil {
		return nil, fmt.Errorf("making a sandbox under %s (set TMPDIR to use another folder): %w", os.TempDir(), err)
	}
	removeStaleRoots(filepath.Dir(r.dir))
	return r, nil
}

func makeRoot() (*Root, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	// Programs print the resolved path, and masks must know it.
	if parent, err = filepath.EvalSymlinks(parent); err != nil {
		return nil, err
	}
	r := &Root{}
	for err = unix.EEXIST; err == unix.EEXIST; {
		r.dir = filepath.Join(parent, fmt.Sprintf("%s%08x", rootPrefix, rand.Uint32()))
		err = unix.Mkdir(r.dir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	if r.fd, err = openDir(unix.AT_FDCWD, r.dir); err != nil {
		return nil, errors.Join(err, unix.Rmdir(r.dir))
	}
	err = unix.Fchmod(r.fd, 0o700)
	// Where the file system has no locks the root stays unmarked, and is never swept.
	if err == nil && unix.Flock(r.fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
		err = os.WriteFile(filepath.Join(r.dir, rootMarker), nil, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// removeStaleRoots ignores errors: a stale root that stays does not affect this run.
func removeStaleRoots(parent string) {
	dir, err := openDir(unix.AT_FDCWD, parent)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	names, _ := readNames(dir, unlimited)
	for _, name := range names {
		if !strings.HasPrefix(name, rootPrefix) || len(name) != len(rootPrefix)+8 {
			continue
		}
		fd, err := openDir(dir, name)
		if err != nil {
			continue
		}
		marker, err := lstat(fd, rootMarker)
		if err == nil && int(marker.Uid) == os.Geteuid() && unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
			path := filepath.Join(parent, name)
			killOrphans(path)
			_ = removeRoot(fd, path)
		}
		unix.Close(fd)
	}
}

// removeRoot takes the marker last, so that a removal that is cut short is
// finished by the next run.
func removeRoot(fd int, path string) error {
	if err := unix.Fchmod(fd, 0o700); err != nil {
		return err
	}
	if err := empty(fd, rootMarker); err != nil {
		return err
	}
	return errors.Join(remove(fd, rootMarker), ignoreMissing(unix.Rmdir(path)))
}

// Dir returns the root's path, which holds no link.
func (r *Root) Dir() string { return r.dir }

// Close closes the root's boxes and removes it.
func (r *Root) Close() error {
	r.mu.Lock()
	boxes, closed := r.boxes, r.closed
	r.closed = true
	r.mu.Unlock()
	if closed {
		return nil
	}
	// removeRoot reports whatever a box could not remove.
	var wg sync.WaitGroup
	for _, b := range boxes {
		wg.Go(func() { _ = b.Close() })
	}
	wg.Wait()
	defer unix.Close(r.fd)
	if err := removeRoot(r.fd, r.dir); err != nil {
		return fmt.Errorf("removing %s: %w", r.dir, err)
	}
	return nil
}
