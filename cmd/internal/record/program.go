package record

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/internal/trace"
)

// A program is one of those that are recorded.
type program struct {
	// Name is the base name of Path, and Real is Path without links.
	Name, Path, Real string
	// Interpreter is the base name of what runs a script.
	Interpreter string
	// Credentials are the inherited variables that hold one, and that the program may read.
	Credentials []string

	destination
	given string
	// namesake is another file with the same name that the tests ran.
	namesake string
	calls    []*call
}

func findProgram(given string) (*program, error) {
	path, err := exec.LookPath(given)
	if err != nil && !errors.Is(err, exec.ErrDot) {
		if strings.Contains(given, "/") {
			return nil, fmt.Errorf("--program: %s is missing or not executable; build it first, or check the path", given)
		}
		return nil, fmt.Errorf("--program: %q is not on PATH; install it, or give its path, as in ./%s", given, given)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	p := &program{Name: filepath.Base(path), Path: path, Real: project.RealPath(path), given: given}
	line, _ := shell.FileShebang(path)
	for _, word := range strings.Fields(line) {
		if name := filepath.Base(word); p.Interpreter == "" && name != "env" && !strings.HasPrefix(word, "-") {
			p.Interpreter = name
		}
	}
	return p, nil
}

// calledBy returns the arguments, if e is a call of the program.
func (p *program) calledBy(e *trace.Exec) (args []string, called bool) {
	if p.is(e.Path) {
		return e.Args(), true
	}
	name := filepath.Base(e.Path)
	if name == p.Name {
		p.namesake = filepath.Clean(e.Path)
	}
	// A script is also called as "sh tool.sh" or "python3 -u tool.py". The kernel does
	// not run a script without a #! line, so shells give that to sh.
	language := func(name string) string {
		if name == "" || shell.IsScript("#!"+name) {
			return "sh"
		}
		return strings.TrimRight(name, "0123456789.")
	}
	if language(name) != language(p.Interpreter) {
		return nil, false
	}
	args = e.Args()
	i := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if i < 0 || slices.ContainsFunc(args[:i], func(option string) bool { return option == "-c" || option == "-n" }) {
		return nil, false
	}
	return args[i+1:], filepath.Base(args[i]) == p.Name && p.is(resolve(e.Dir(), args[i]))
}

// is reports whether path is the program. The file alone does not decide: one file
// can be many programs, as BusyBox is. So path, or a link on the way from it, must
// also have the program's name. The tests may build the file anew, so nothing is cached.
func (p *program) is(path string) bool {
	for hop, links := path, 0; filepath.Base(hop) != p.Name; links++ {
		target, err := os.Readlink(hop)
		if err != nil || links == maxLinks {
			return false
		}
		hop = resolve(filepath.Dir(hop), target)
	}
	called, errCalled := os.Stat(path)
	own, errOwn := os.Stat(p.Path)
	return errCalled == nil && errOwn == nil && os.SameFile(called, own)
}

// home returns the folder that holds the program and its own files.
func (p *program) home() string {
	dir := filepath.Dir(p.Real)
	if filepath.Base(dir) == "bin" {
		return filepath.Dir(dir)
	}
	return dir
}

// resolve returns the clean path that path means in dir.
func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
