package record

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/operand"
	"github.com/lockstep/lockstep/internal/trace"
)

const (
	maxLinks = 40
	// One call may use maxEntries paths, and filesPerCall times the size of one file.
	maxEntries, filesPerCall = 10_000, 8
)

// A call is one run of the program, with all that it used. It is a trace.Watcher.
// Its exported fields pass from a shim to the recorder.
type call struct {
	Args, Env []string
	// Dir, Home and Tmp are the working directory, HOME and TMPDIR, without links.
	Dir, Home, Tmp string
	TTY            cases.TTY
	Stdin          string
	// Entries holds each path as it was before the call, in the order of first use.
	Entries []*entry
	// Descriptors maps a path such as /dev/fd/63 to the file in Dir that stands for it.
	Descriptors map[string]string
	// Executed lists the folders from which the call ran a program.
	Executed []string
	// UsesOwnFiles is set if the call used a file beside the program that no argument names.
	UsesOwnFiles bool

	// Exit is a code, or the name of a signal.
	Exit string
	// Signalled names the first signal that the tests sent, After the start.
	Signalled      string
	After          time.Duration
	BrokenPipe     bool
	Started, Ended time.Time
	// Incomplete says why no case can stand for the call. Live says what it did
	// that a replay must not repeat.
	Incomplete, Live string

	*surroundings
	program *program
	byPath  map[string]*entry
	// named are the paths that the arguments could mean.
	named []string
	// libraries are the folders in which interpreters and tools are installed.
	libraries []string
	// code are the folders in which a variable tells an interpreter to look for modules.
	code    []string
	streams []*stream
	stored  int64
	onEnd   func()
}

// An entry is a path as it was before the call. No folder in its path is a link.
type entry struct {
	Path   string
	Exists bool
	Mode   fs.FileMode
	// Content is a file's content if Loaded is set, and a link's target.
	Content string
	Loaded  bool
	Size    int64
	// Use is 0 for a name that was only listed, or only stood in an argument or variable.
	Use trace.Use
	// Spelled is the first relative path by which the call reached the entry.
	Spelled string
	// Observed is set unless the call only wrote the file, whatever was there before.
	Observed bool
	// Gone is set for a path that the call wrote, and that did not exist at its end.
	Gone bool
}

// A stream is an input that can be read only once.
type stream struct {
	file fs.FileInfo
	data []byte
	// offset is where the input starts in a regular file.
	offset int64
	name   string
	into   *string
}

// newCall starts a call. descriptor returns a path for one of its descriptors.
func (s *surroundings) newCall(p *program, args, env []string, dir string, descriptor func(fd int) string) *call {
	c := &call{Args: args, Env: env, Dir: dir, Started: time.Now(), surroundings: s, program: p, byPath: map[string]*entry{}, Descriptors: map[string]string{}}
	for name, into := range map[string]*string{"HOME": &c.Home, "TMPDIR": &c.Tmp} {
		if value := c.getenv(name); value != "" {
			*into = project.RealPath(resolve(dir, value))
		}
	}
	for fd, isTerminal := range []*bool{&c.TTY.Stdin, &c.TTY.Stdout, &c.TTY.Stderr} {
		info, err := os.Stat(descriptor(fd))
		if err != nil {
			continue
		}
		*isTerminal = terminal(info, descriptor(fd))
		if fd == 0 {
			c.streams = []*stream{{file: info, name: "stdin", into: &c.Stdin}}
			if info.Mode().IsRegular() {
				c.streams[0].offset = trace.Offset(descriptor(0))
			}
		}
	}
	for _, dir := range s.Path {
		c.addLibrary(dir)
	}
	for _, name := range codeVariables {
		for _, path := range filepath.SplitList(c.getenv(name)) {
			c.code = append(c.code, resolve(dir, path))
		}
	}
	c.findNamed()
	// A temp folder's name must be replaced even if the call never enters the folder.
	for _, text := range slices.Concat(args, c.changedEnv()) {
		for _, path := range absolutePaths(text) {
			if top := c.tempEntry(project.RealPath(path)); top != "" {
				c.note(top)
				c.walk(path, false, func(*entry) {})
			}
		}
	}
	return c
}

func (c *call) findNamed() {
	for _, arg := range c.Args {
		for _, word := range operand.Words(arg) {
			c.named = append(c.named, resolve(c.Dir, word))
		}
	}
}

// terminal reports whether a file is one. Opening it to ask could have effects.
func terminal(info fs.FileInfo, path string) bool {
	if info.Mode()&fs.ModeCharDevice == 0 {
		return false
	}
	name, _ := os.Readlink(path)
	return strings.HasPrefix(name, "/dev/pts/") || strings.HasPrefix(name, "/dev/tty") || name == "/dev/console"
}

func (c *call) getenv(name string) string {
	for _, pair := range c.Env {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

var systemFolders = []string{
	"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/opt", "/proc", "/run", "/sbin", "/snap", "/sys", "/usr", "/var",
	"/Applications", "/Library", "/System", "/private/etc", "/private/var", "/home/linuxbrew",
}

// isSystem reports whether path belongs to the system. A project or a HOME may lie
// in a system folder, as /usr/src/app does.
func (c *call) isSystem(path string) bool {
	if !withinAny(path, systemFolders) {
		return path == "/"
	}
	return !withinAny(path, c.Temp) && !slices.ContainsFunc([]string{c.Root, c.Home, c.Tmp}, func(own string) bool {
		return within(path, own) && own != "/" && !slices.Contains(systemFolders, own)
	})
}

// addLibrary takes what lies around a folder of programs, such as ~/.pyenv/shims
// or .venv/bin, for installed software, unless the call's own folders are in there.
func (c *call) addLibrary(bin string) {
	candidates := []string{bin}
	if around := filepath.Dir(bin); filepath.Base(around) == ".local" {
		candidates = append(candidates, around+"/lib", around+"/pipx")
	} else if name := filepath.Base(bin); name == "bin" || name == "shims" {
		candidates = append(candidates, around)
	}
	for _, folder := range candidates {
		holds := func(own string) bool { return within(own, folder) }
		if !slices.ContainsFunc([]string{c.Dir, c.Home, c.Tmp, c.Root, c.surroundings.Home}, holds) && !slices.ContainsFunc(c.Temp, holds) &&
			!withinAny(folder, c.libraries) && !c.isSystem(folder) {
			c.libraries = append(c.libraries, folder)
		}
	}
}

var (
	libraryPath = match.Lazy(`/(__pycache__|site-packages|dist-packages|\.libs)(/|$)|\.(so(\.\d+)*|dylib|pyc)$|/pyvenv\.cfg$`)
	sourcePath  = match.Lazy(`/node_modules(/|$)|\.(py|rb|pm|pl|[cm]?js|ts|lua|php|tcl|jar|class|sh|bash)$`)
)

// isNamed reports whether an argument names path, or a folder that holds it but
// not the working directory.
func (c *call) isNamed(path string) bool {
	return slices.ContainsFunc(c.named, func(named string) bool { return path == named || within(path, named) && !within(c.Dir, named) })
}

// isInstalled reports whether a path is part of the program or of what runs it.
func (c *call) isInstalled(path string, a trace.Access) bool {
	own := within(path, c.program.home())
	switch {
	case c.isNamed(path):
		return false
	case path == c.program.Path || path == c.program.Real || filepath.Base(path) == c.program.Name && c.program.is(path):
		return true
	case own && !c.UsesOwnFiles && a.Use&trace.Output == 0:
		info, err := os.Stat(path)
		c.UsesOwnFiles = err == nil && !info.IsDir()
	}
	ofCode := c.program.Interpreter != "" && (own || withinAny(path, c.code))
	if ofCode && a.Use == trace.List {
		// An interpreter lists such folders to find modules.
		return !strings.HasSuffix(c.program.Interpreter, "sh") && (c.byPath[path] == nil || c.byPath[path].Spelled == "")
	}
	isCode := sourcePath().MatchString(path) || path == filepath.Dir(c.program.Real) || slices.Contains(c.code, path)
	return withinAny(path, c.libraries) || libraryPath().MatchString(path) || ofCode && filepath.IsAbs(a.Spelled) && isCode
}

var descriptorPath = match.Lazy(`^/(?:dev|proc/self)/fd/([3-9]|\d\d+)$`)

// Access implements trace.Watcher.
func (c *call) Access(a trace.Access) {
	if !c.Ended.IsZero() {
		return
	}
	path := filepath.Clean(a.Path)
	if a.Use == trace.Execute {
		c.executes(path)
	}
	if c.isSystem(path) && !strings.Contains(a.Path, "/../") && (filepath.IsAbs(a.Spelled) || a.Spelled == "" || !within(path, c.Dir)) {
		if found := descriptorPath().FindStringSubmatch(path); found != nil && c.isNamed(path) {
			fd, _ := strconv.Atoi(found[1])
			c.inherited(path, trace.Descriptor(a.PID, fd))
		}
		c.writesElsewhere(path, a.Use)
		return
	}
	if c.isInstalled(path, a) {
		return
	}
	last := c.walk(a.Path, true, func(e *entry) {
		if e.Use |= trace.Look; e.Spelled == "" && !filepath.IsAbs(a.Spelled) {
			e.Spelled = a.Spelled
		}
	})
	if last == nil {
		c.writesElsewhere(path, a.Use)
		return
	}
	if last.Exists && a.Use&trace.Create != 0 {
		a.Use = trace.Look
	}
	c.use(last, a.Use)
}

func (c *call) executes(path string) {
	dir := filepath.Dir(path)
	if _, err := os.Stat(path); err != nil || slices.Contains(c.Executed, dir) {
		return
	}
	c.Executed = append(c.Executed, dir)
	if info, err := os.Stat(filepath.Dir(dir) + "/lib"); err == nil && info.IsDir() && filepath.Base(dir) == "bin" {
		c.addLibrary(dir)
	}
}

// writesElsewhere notes a write to a path that no sandbox has, unless it must fail.
func (c *call) writesElsewhere(path string, use trace.Use) {
	if use&trace.Write == 0 || withinAny(path, []string{"/dev", "/proc"}) || libraryPath().MatchString(path) {
		return
	}
	info, err := os.Stat(path)
	if err == nil && (use&trace.Create != 0 || path == "/" || info.IsDir() && use&trace.Move == 0 && slices.Contains(systemFolders, path)) {
		return
	}
	if unix.Access(path, unix.W_OK) == nil || unix.Access(filepath.Dir(path), unix.W_OK) == nil {
		c.wroteOutside(path)
	}
}

func (c *call) wroteOutside(path string) {
	c.Live = cmp.Or(c.Live, "it wrote outside its folders, to "+path)
}

// walk follows path as the kernel does, and returns the entry at its end, or nil if
// that belongs to the system. It calls visit for that entry and for each link on the way.
func (c *call) walk(path string, follow bool, visit func(*entry)) *entry {
	at, parts := "/", strings.Split(path, "/")
	for links := 0; len(parts) > 0; {
		name := parts[0]
		if parts = parts[1:]; name == ".." && at != c.Dir && within(at, c.Dir) {
			visit(c.note(at))
		}
		next := filepath.Join(at, name)
		if next == at || within(c.Dir, next) || !follow && len(parts) == 0 {
			at = next
			continue
		}
		if withinAny(next, []string{"/proc"}) || next == "/dev/fd" {
			return nil
		}
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			at = next
			continue
		}
		if !c.isSystem(next) {
			visit(c.note(next))
		}
		if links, parts = links+1, append(strings.Split(target, "/"), parts...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	if c.isSystem(at) && !(within(at, c.Dir) && c.Dir != "/") {
		return nil
	}
	last := c.note(at)
	visit(last)
	return last
}

// note returns the entry of a path, and makes it at the first use.
func (c *call) note(path string) *entry {
	if e := c.byPath[path]; e != nil {
		return e
	}
	e := &entry{Path: path}
	if len(c.Entries) >= maxEntries {
		c.Incomplete = cmp.Or(c.Incomplete, fmt.Sprintf("it used more than %d paths", maxEntries))
		return e
	}
	c.byPath[path], c.Entries = e, append(c.Entries, e)
	// What lies in a folder that the call made was not there before.
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if above := c.byPath[dir]; above != nil && !above.Mode.IsDir() {
			return e
		}
	}
	info, err := os.Lstat(path)
	if err != nil {
		// The nearest folder that exists decides whether the path can be created.
		if dir := filepath.Dir(path); !within(c.Dir, dir) && !c.isSystem(dir) {
			c.note(dir)
		}
		return e
	}
	e.Exists, e.Mode, e.Size = true, info.Mode(), info.Size()
	if e.Mode&fs.ModeSymlink != 0 {
		e.Content, _ = os.Readlink(path)
	}
	return e
}

// use keeps as much of an entry as this use needs.
func (c *call) use(e *entry, use trace.Use) {
	before := e.Use
	if e.Observed = e.Observed || use&trace.Output == 0; !e.Observed && !c.isSystem(filepath.Dir(e.Path)) && !within(c.Dir, filepath.Dir(e.Path)) {
		c.note(filepath.Dir(e.Path))
	}
	switch e.Use |= use; {
	case !e.Exists || e.Loaded:
	case e.Mode.IsDir() && use&(trace.List|trace.Move)&^before != 0:
		names, _ := os.ReadDir(e.Path)
		for _, name := range names {
			inner := c.note(filepath.Join(e.Path, name.Name()))
			if inner.Observed = true; use&trace.Move != 0 {
				c.use(inner, use)
			}
		}
	case e.Mode&fs.ModeNamedPipe != 0 && use&trace.Read != 0:
		if info, err := os.Stat(e.Path); err == nil {
			c.addStream(e, info)
		}
	case e.Mode.IsRegular() && (use != trace.Look || c.isNamed(e.Path)):
		// A file that is only written to may be too large, as a log is.
		if e.Size <= c.MaxFile || use&(trace.Read|trace.Execute|trace.Move) != 0 {
			e.Content, e.Loaded = c.load(e.Path, 0, filepath.Base(e.Path)), true
		}
	}
}

func (c *call) addStream(e *entry, info fs.FileInfo) {
	e.Exists, e.Mode, e.Loaded = true, 0o644, true
	c.streams = append(c.streams, &stream{file: info, name: filepath.Base(e.Path), into: &e.Content})
}

// inherited gives a file to a descriptor that an argument names, as with <(command).
func (c *call) inherited(spelled, descriptor string) {
	info, err := os.Stat(descriptor)
	if err != nil || c.Descriptors[spelled] != "" {
		return
	}
	c.Descriptors[spelled] = "fd-" + filepath.Base(spelled)
	e := c.note(filepath.Join(c.Dir, c.Descriptors[spelled]))
	e.Use = trace.Read
	c.addStream(e, info)
}

// load returns a file's content from offset on, unless it is too large.
func (c *call) load(path string, offset int64, name string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !c.fits(name, info.Size()-offset, info.Size()-offset) {
		return ""
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, offset, c.MaxFile))
	return c.intern(data)
}

// fits reports whether an input may grow by added bytes to size.
func (c *call) fits(name string, size, added int64) bool {
	switch c.stored += added; {
	case c.Incomplete != "":
	case size > c.MaxFile:
		c.Incomplete = fmt.Sprintf("%s is larger than the limit of %d MiB, which --max-size raises", name, c.MaxFile>>20)
	case c.stored > filesPerCall*c.MaxFile:
		c.Incomplete = fmt.Sprintf("its files are together larger than the limit of %d MiB, which --max-size raises", filesPerCall*c.MaxFile>>20)
	}
	return c.Incomplete == ""
}

// Reading implements trace.Watcher.
func (c *call) Reading(path string) func([]byte) {
	if len(c.streams) == 0 || !c.Ended.IsZero() {
		return nil
	}
	info, err := os.Stat(path)
	i := slices.IndexFunc(c.streams, func(s *stream) bool { return err == nil && os.SameFile(s.file, info) })
	if i < 0 {
		return nil
	}
	s := c.streams[i]
	// A program can move about in a file, so all the rest of it counts as read.
	if info.Mode().IsRegular() {
		*s.into, c.streams = c.load(path, s.offset, s.name), slices.Delete(c.streams, i, i+1)
		return nil
	}
	return func(data []byte) { c.received(s, data) }
}

func (c *call) received(s *stream, data []byte) {
	if data == nil {
		c.Incomplete = cmp.Or(c.Incomplete, "it copied "+s.name+" inside the kernel, where the bytes cannot be recorded")
	}
	if c.fits(s.name, int64(len(s.data)+len(data)), int64(len(data))) {
		s.data = append(s.data, data...)
	} else {
		s.data = nil
	}
}

// Connect implements trace.Watcher.
func (c *call) Connect(network, address string) {
	if network == "unix" {
		// The C library asks these services about users and hosts, and logs to them.
		ofLibrary := strings.Contains(address, "/nscd/") || withinAny(address, []string{"/run/systemd", "/dev/log", "/var/lib/sss"})
		if _, err := os.Stat(address); ofLibrary || err != nil && !strings.HasPrefix(address, "@") {
			return
		}
	}
	c.Live = cmp.Or(c.Live, "it reached the network, at "+address)
}

// Signal implements trace.Watcher.
func (c *call) Signal(signal syscall.Signal) {
	if signal == syscall.SIGPIPE {
		c.BrokenPipe = true
	} else if c.Signalled == "" && signal != syscall.SIGWINCH && signal != syscall.SIGTSTP && signal != syscall.SIGSTOP {
		c.Signalled, c.After = unix.SignalName(signal), time.Since(c.Started)
	}
}

// End implements trace.Watcher.
func (c *call) End(status syscall.WaitStatus) {
	if c.Exit = strconv.Itoa(status.ExitStatus()); status.Signaled() {
		c.Exit = cmp.Or(unix.SignalName(status.Signal()), "SIG"+strconv.Itoa(int(status.Signal())))
	}
	// No tracer sees SIGKILL arrive. A shell whose child got SIGPIPE exits with 141.
	if c.Exit == "SIGKILL" {
		c.Signal(syscall.SIGKILL)
	} else if c.Exit == "SIGPIPE" || c.Exit == "141" {
		c.Signal(syscall.SIGPIPE)
	}
	for _, s := range c.streams {
		*s.into = c.intern(s.data)
	}
	for _, e := range c.Entries {
		if e.Use&trace.Write != 0 {
			_, err := os.Lstat(e.Path)
			e.Gone = err != nil
		}
	}
	c.Ended, c.streams, c.libraries = time.Now(), nil, nil
	c.onEnd()
}

// tempEntry returns the entry of a temp folder that path lies in or is, or "".
func (c *call) tempEntry(path string) (top string) {
	for _, temp := range c.Temp {
		if path != temp && within(path, temp) {
			if name, _, _ := strings.Cut(path[len(temp)+1:], "/"); len(temp)+len(name) >= len(top) {
				top = temp + "/" + name
			}
		}
	}
	if slices.Contains(c.Temp, top) {
		return ""
	}
	return top
}
