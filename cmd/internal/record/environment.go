package record

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/secret"
)

// bookkeeping matches what shells and test runners set for themselves. Much of it
// differs from test to test, and would make equal calls into different cases.
// Python sets LC_CTYPE when it starts without a locale.
var bookkeeping = match.Lazy(`^(_|SHLVL|PWD|OLDPWD|MAKEFLAGS|MFLAGS|MAKELEVEL|MAKEOVERRIDES|MAKE_TERM\w+|` +
	`(PYTEST|BATS|_?PYENV|RBENV|npm|NEXTEST|JEST|VITEST|TAP|HARNESS|CTEST)_\w*|BASH_FUNC_.*|INIT_CWD|CRAMTMP|TESTFILE|` +
	`__CF_USER_TEXT_ENCODING|__PYVENV_LAUNCHER__)=|^LC_CTYPE=C.UTF-8$`)

// codeVariables say where the program's own code is. A case does not store that
// code, so they keep pointing to it.
var codeVariables = []string{
	"LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV", "NODE_PATH", "PERL5LIB", "RUBYLIB", "GEM_HOME", "GEM_PATH", "CLASSPATH",
}

var variableName = match.Lazy(`^[A-Za-z_]\w*=`)

// credentialsNamedIn returns the variables that hold a credential, and whose names are
// in the program's file. Nobody can see a program read a variable, and without its
// credential no call would reproduce.
func credentialsNamedIn(path string, variables map[string]string) (names []string) {
	read := sync.OnceValues(func() ([]byte, error) { return os.ReadFile(path) })
	for name, value := range variables {
		if secret.IsCredential(name, value) && !isHarmless(value) {
			if code, _ := read(); bytes.Contains(code, []byte(name)) {
				names = append(names, name)
			}
		}
	}
	return names
}

// changedEnv returns the variables that the tests set or changed, and the program's
// credentials, as NAME=value.
func (c *call) changedEnv() (changed []string) {
	for _, pair := range c.Env {
		name, value, _ := strings.Cut(pair, "=")
		if before, set := c.Inherited[name]; (!set || before != value || slices.Contains(c.program.Credentials, name)) &&
			variableName().MatchString(pair) && !bookkeeping().MatchString(pair) {
			changed = append(changed, pair)
		}
	}
	slices.Sort(changed)
	return changed
}

// variables returns what the case must set and unset, with its paths marked.
func (l *layout) variables() (env []cases.Variable) {
	set := func(name, value string) { env = append(env, cases.Variable{Name: name, Value: value}) }
	unset := func(name string) { env = append(env, cases.Variable{Name: name, Unset: true}) }
	locale := false
	for _, pair := range l.changedEnv() {
		name, value, _ := strings.Cut(pair, "=")
		locale = locale || name == "LANG" || strings.HasPrefix(name, "LC_")
		if slices.Contains(codeVariables, name) {
			paths := filepath.SplitList(value)
			for i, path := range paths {
				if path != "" && (name != "LD_PRELOAD" || strings.Contains(path, "/")) {
					paths[i] = l.fromProject(resolve(l.Dir, path))
				}
			}
			set(name, strings.Join(paths, ":"))
		} else if isOrdinary(name) {
			set(name, l.mark(value))
		}
	}
	// The sandbox sets these itself.
	for _, name := range []string{"HOME", "LC_ALL", "TERM", "TZ"} {
		isSet := slices.ContainsFunc(l.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
		if !isSet && (l.Inherited[name] != "" || name == "LC_ALL" && locale) {
			unset(name)
		}
	}
	if l.Home != "" && l.mark(l.Home) != homeMark {
		set("HOME", l.mark(l.Home))
	}
	if l.tempHoldsInput {
		set("TMPDIR", l.mark(l.Tmp))
	}
	if path := l.searchPath(); path != "" {
		set("PATH", path+pathMark)
	}
	slices.SortStableFunc(env, func(a, b cases.Variable) int { return strings.Compare(a.Name, b.Name) })
	return env
}

// isOrdinary reports whether the paths in a variable move into the sandbox with their files.
func isOrdinary(name string) bool {
	return name != "PATH" && name != "HOME" && name != "TMPDIR" && !slices.Contains(codeVariables, name)
}

// fromProject marks a path that stays where it is, so that it moves with the project.
func (l *layout) fromProject(path string) string {
	if within(path, l.Root) && l.Root != "/" {
		return projectMark + path[len(l.Root):]
	}
	return path
}

// searchPath returns the folders that the tests added to PATH, and from which the
// call ran a program, each with a colon after it.
func (l *layout) searchPath() (path string) {
	for _, dir := range filepath.SplitList(l.getenv("PATH")) {
		dir = resolve(l.Dir, dir)
		if !slices.Contains(l.Executed, dir) || slices.Contains(l.Path, dir) || l.isSystem(dir) {
			continue
		}
		real := project.RealPath(dir)
		if slices.ContainsFunc(l.Entries, func(e *entry) bool { return filepath.Dir(e.Path) == real && e.Loaded && l.rootOf(e.Path) != nil }) {
			dir = l.mark(real)
		} else if within(real, l.Root) {
			dir = l.fromProject(real)
		} else if dir != filepath.Dir(l.program.Path) {
			continue
		}
		path += dir + ":"
	}
	return path
}
