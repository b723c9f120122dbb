package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	workName = "work"
	homeName = "home"
	tmpName  = "tmp"
	// sharedMemoryName is what a confined side sees as /dev/shm.
	sharedMemoryName = "shm"
	binSuffix        = ".bin"

	// Boxes are numbered in base 36 with three digits, so that all their paths
	// have one length.
	firstBox, lastBox = 36 * 36, 36*36*36 - 1
)

var errClosed = errors.New("the sandbox is closed")

// Options configures a Box.
type Options struct {
	// Confine lets programs write only inside the box, and connect only to its
	// own listeners and to each other.
	Confine bool
	// Longer gives the box a longer path than the others, which all have one length.
	Longer bool
	// Supervisor is the supervisor's executable. The default is the running one.
	Supervisor string
}

// Box is one worker's sandbox. Launches, Kill and the network methods may be
// called concurrently; the methods that read or change files may not.
type Box struct {
	Cwd, Home, Tmp string
	// ShortTmp is Tmp, or a shorter path to it.
	ShortTmp string
	// Bin is for shims. It is not observed, and Reset leaves it alone. Like
	// the other three it is writable when the box is confined.
	Bin string

	root       *Root
	dir        string
	confined   bool
	executable string
	// top is the box's own folder, and inner those within it: work and home first.
	top   folder
	inner []folder
	// kept is nil unless Cwd holds fixtures that Reset restores.
	kept *keptTree

	mu sync.Mutex
	// confinedClient launches confined programs, and plainClient all others.
	plainClient, confinedClient *supervisorClient
	listeners                   []*dualListener
	ports                       []portClaim
	// systemPIDs says that confinedClient has no PID namespace, and pidsRefused why none
	// can have one. spareClient is a confined supervisor of the other kind.
	systemPIDs  bool
	pidsRefused string
	spareClient *supervisorClient
	// covers is the payload of frameCover that confined launches need.
	covers string
	closed bool
}

// Box makes an empty box. Its name appears in errors, and not in its paths.
func (r *Root) Box(name string, o Options) (*Box, error) {
	b, err := r.addBox(o)
	if err != nil {
		return nil, err
	}
	if err = os.Mkdir(b.Bin, 0o755); err == nil {
		err = b.Reset()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("making sandbox %s: %w", name, err), b.Close())
	}
	if o.Confine {
		if _, err := b.supervisor(false); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	return b, nil
}

func (r *Root) addBox(o Options) (*Box, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	number := firstBox + len(r.boxes)
	if r.closed {
		return nil, errClosed
	} else if number > lastBox {
		return nil, errors.New("too many sandboxes in one run")
	}
	name := strconv.FormatInt(int64(number), 36)
	if o.Longer {
		// More than a tab stop, so that padding cannot make up for it.
		name += "-elsewhere"
	}
	dir := filepath.Join(r.dir, name)
	b := &Box{
		Cwd: filepath.Join(dir, workName), Home: filepath.Join(dir, homeName), Tmp: filepath.Join(dir, tmpName), Bin: dir + binSuffix,
		root: r, dir: dir, confined: o.Confine, executable: o.Supervisor,
		top:   folder{name: name, fd: -1},
		inner: []folder{{name: workName, fd: -1}, {name: homeName, fd: -1}, {name: tmpName, fd: -1}},
	}
	b.ShortTmp = filepath.Join(cmp.Or(r.link, r.dir), name, tmpName)
	if o.Confine {
		b.inner = append(b.inner, folder{name: sharedMemoryName, fd: -1})
	}
	r.boxes = append(r.boxes, b)
	return b, nil
}

// Prepare starts the supervisor if none is running. The first launch would do so
// too, but its error would seem to be the program's.
func (b *Box) Prepare() error {
	_, err := b.supervisor(false)
	return err
}

// supervisor returns the supervisor for a launch, which it starts on first use
// and after one was lost.
func (b *Box) supervisor(unconfined bool) (_ *supervisorClient, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errClosed
	}
	if b.confined && !unconfined {
		if !b.confinedClient.alive() {
			if b.confinedClient, err = b.startConfined(); err != nil {
				return nil, err
			}
		}
		return b.confinedClient, b.updateCovers(b.confinedClient)
	}
	if !b.plainClient.alive() {
		if b.plainClient, err = startSupervisor(b.executable, b.dir, notConfined); err != nil {
			return nil, fmt.Errorf("starting the sandbox's supervisor: %w", err)
		}
	}
	return b.plainClient, nil
}

// clients returns the supervisors that have been started.
func (b *Box) clients() []*supervisorClient {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc([]*supervisorClient{b.confinedClient, b.spareClient, b.plainClient}, func(k *supervisorClient) bool { return k == nil })
}

// Kill kills every process of the box, and returns when they are gone.
func (b *Box) Kill() (err error) {
	for _, k := range b.clients() {
		err = errors.Join(err, k.kill())
	}
	return err
}

// Reset kills every process of the box, ends its covers, and empties its folders, but for
// the fixtures that it keeps.
func (b *Box) Reset() error {
	b.setCovers("")
	if err := b.Kill(); err != nil {
		return err
	}
	remade, err := b.restoreFolders()
	if err != nil {
		return fmt.Errorf("resetting the sandbox: %w", err)
	}
	b.mu.Lock()
	inUse, spare := b.confinedClient, b.spareClient
	b.mu.Unlock()
	// Their mounts are of folders that no longer exist.
	if remade && spare != nil {
		spare.close()
	}
	if remade && inUse != nil {
		inUse.close()
		_, err = b.supervisor(false)
	}
	return err
}

// restoreFolders reports whether it made anew a folder that a confined
// supervisor has mounted.
func (b *Box) restoreFolders() (remade bool, err error) {
	topIntact := b.top.untouched(b.root.fd)
	if !topIntact {
		if err := unix.Fchmod(b.root.fd, 0o700); err != nil {
			return false, err
		}
		names := make([]string, len(b.inner))
		for i := range b.inner {
			names[i] = b.inner[i].name
		}
		if remade, err = b.top.restore(b.root.fd, names...); err != nil {
			return false, err
		}
	}
	for i := range b.inner {
		f := &b.inner[i]
		if f.name == workName && b.kept != nil {
			if b.restoreKept() {
				continue
			}
			b.kept = nil
		}
		if f.untouched(b.top.fd) {
			continue
		}
		again, err := f.restore(b.top.fd)
		if err != nil {
			return false, err
		}
		if again {
			b.top.trusted = false
			remade = remade || f.name == sharedMemoryName
		}
	}
	if b.top.trusted {
		return remade, nil
	}
	// Setting the times again would change its ctime, and it could never become trusted.
	st, err := lstat(b.root.fd, b.top.name)
	if err == nil && !isPinned(&st) {
		err = pin(b.root.fd, b.top.name)
	}
	return remade, err
}

// startDir returns Cwd, or a stand-in if a side has made that unusable. If a link
// replaced it, a cleanup that started there could delete the link's target.
func (b *Box) startDir() (string, error) {
	parent := b.root.dir
	if enterable(b.root.fd, b.top.name) {
		if enterable(b.root.fd, b.top.name+"/"+workName) {
			return b.Cwd, nil
		}
		parent = b.dir
	}
	dir, err := os.MkdirTemp(parent, "lost-")
	if err != nil {
		return "", fmt.Errorf("the working directory is gone, and no other can be made: %w", err)
	}
	return dir, nil
}

func enterable(parent int, name string) bool {
	st, err := lstat(parent, name)
	return err == nil && isDir(&st) && (st.Mode&0o100 != 0 || os.Geteuid() == 0)
}

// Close kills every process of the box and removes it.
func (b *Box) Close() error {
	b.mu.Lock()
	closed := b.closed
	b.closed = true
	b.mu.Unlock()
	if closed {
		return nil
	}
	for _, k := range b.clients() {
		k.close()
	}
	b.releasePorts()
	b.top.close()
	for i := range b.inner {
		b.inner[i].close()
	}
	return errors.Join(remove(b.root.fd, b.top.name), remove(b.root.fd, b.top.name+binSuffix), remove(b.root.fd, b.top.name+originalsSuffix))
}

// Activity is what the processes of a box are doing at one moment.
type Activity uint8

const (
	// Empty means that no process is left.
	Empty Activity = iota
	// Waiting is also the answer of a system that does not tell.
	Waiting
	// Working means that a thread runs, or waits only for a core or the disk.
	Working
)

// Activity looks at everything that was launched in the box, daemons included.
func (b *Box) Activity() Activity {
	var supervisors []int
	for _, k := range b.clients() {
		supervisors = append(supervisors, k.pid)
	}
	return activityOf(supervisors)
}

// inputState says whether the launched processes are waiting for terminal input.
type inputState uint8

const (
	// busy means running, or asleep on a timer.
	busy inputState = iota
	// blocked means waiting for something, which may be input.
	blocked
	// reading means blocked in a read of the terminal. It is also the answer of a
	// system that does not tell.
	reading
)

// confineError is the system's refusal to confine. It matches errors.ErrUnsupported.
type confineError struct{ cause error }

func (e confineError) Error() string { return e.cause.Error() }

func (e confineError) Unwrap() []error { return []error{e.cause, errors.ErrUnsupported} }

// CanConfine says why boxes cannot be confined on this system, or returns nil.
func CanConfine(supervisor string) error {
	root, err := makeRoot()
	if err != nil {
		return err
	}
	_, err = root.Box("probe", Options{Confine: true, Supervisor: supervisor})
	return errors.Join(err, root.Close())
}

// startConfined starts a supervisor in namespaces of its own. b.mu is held.
func (b *Box) startConfined() (k *supervisorClient, err error) {
	var refused error
	if !b.systemPIDs {
		k, refused = startSupervisor(b.executable, b.dir, confinedWithPIDs)
	}
	if k == nil {
		if k, err = startSupervisor(b.executable, b.dir, confined); err != nil {
			return nil, confineError{explainIsolation(err)}
		}
	}
	if refused != nil {
		b.systemPIDs, b.pidsRefused = true, explainIsolation(refused).Error()
	}
	var payload encoder
	payload.string(b.dir)
	payload.strings(hostSockets(b.root.dir))
	if err := k.ask(frameConfine, payload); err != nil {
		k.close()
		return nil, confineError{err}
	}
	if err := b.extendListeners(k); err != nil {
		return nil, err
	}
	return k, nil
}

// extendListeners moves the box's listeners into k's network, or else closes k. b.mu is held.
func (b *Box) extendListeners(k *supervisorClient) error {
	for _, l := range b.listeners {
		if err := l.extend(k); err != nil {
			k.close()
			return err
		}
	}
	return nil
}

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
	// link is a short path to dir, if dir is long.
	link string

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
	// The path of a Unix socket has room for about 100 bytes, and programs make theirs
	// under TMPDIR. Without the link they still run, as they would with a long TMPDIR.
	const longest = 50
	if len(r.dir) > longest && os.Symlink(r.dir, shortLink(r.dir)) == nil {
		r.link = shortLink(r.dir)
	}
	return r, nil
}

func shortLink(root string) string { return filepath.Join("/tmp", filepath.Base(root)) }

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
	if target, _ := os.Readlink(shortLink(path)); target == path {
		os.Remove(shortLink(path))
	}
	if err := unix.Fchmod(fd, 0o700); err != nil {
		return err
	}
	if err := empty(fd, rootMarker); err != nil {
		return err
	}
	return errors.Join(remove(fd, rootMarker), ignoreMissing(unix.Rmdir(path)))
}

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
