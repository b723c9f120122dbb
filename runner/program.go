package runner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// program is a side's command, found on disk.
type program struct {
	// path is the executable, and name its argv[0].
	path, name string
	// args are the command's other words, which may hold placeholders.
	args []string
	// renamed is set when the command runs under the suite's program name.
	renamed bool
	script  bool
	// files are the executable and the files that its words name.
	files  []string
	places []observe.Place
}

func (l *liveSide) findProgram() (program, error) {
	words := l.words()
	vars := l.session.variables(l.origin)
	first, err := placeholder.Text(words[0], vars)
	if err != nil {
		return program{}, fmt.Errorf("%w; a command's first word can use only suite, side, run and env", err)
	}
	p := program{name: first, args: words[1:]}
	if p.path, err = findExecutable(first, l.session.suite.Dir); err != nil {
		return program{}, err
	}
	if p.script, err = checkInterpreter(p.path); err != nil {
		return program{}, err
	}
	if err := l.checkLauncher(filepath.Base(first)); err != nil {
		return program{}, err
	}
	if name := l.session.suite.Program; name != "" && len(words) == 1 {
		p.name, p.renamed = name, true
	}

	p.files = []string{p.path}
	for _, word := range p.args {
		if path, err := placeholder.Text(word, vars); err == nil && filepath.IsAbs(path) {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				p.files = append(p.files, path)
			}
		}
	}
	for _, path := range p.files {
		real, _ := filepath.EvalSymlinks(path)
		for _, text := range slices.Compact([]string{path, real}) {
			label := filepath.Base(text)
			if p.renamed {
				label = p.name
			}
			if text != "" {
				p.places = append(p.places, observe.Place{Text: text, Label: label})
			}
		}
	}
	return p, nil
}

func findExecutable(word, dir string) (string, error) {
	if !strings.Contains(word, "/") {
		path, err := exec.LookPath(word)
		if err != nil && !errors.Is(err, exec.ErrDot) {
			return "", fmt.Errorf("%q is not on PATH; install it, or give its path, as in ./%[2]s", word, word)
		}
		return filepath.Abs(path)
	}
	if !filepath.IsAbs(word) {
		word = filepath.Join(dir, word)
	}
	info, err := os.Stat(word)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return "", fmt.Errorf("%s does not exist; build it first, or give the side a \"build\" script", word)
	case err != nil:
		return "", err
	case info.IsDir():
		return "", fmt.Errorf("%s is a folder, not a program", word)
	}
	if _, err := exec.LookPath(word); err != nil {
		return "", fmt.Errorf("%s is not executable; run chmod +x on it, or name its interpreter before it", word)
	}
	return word, nil
}

// checkInterpreter reports whether path is a script. A missing interpreter behind env
// would otherwise only give exit 127, and both sides could agree on that.
func checkInterpreter(path string) (bool, error) {
	rest, isScript := shell.FileShebang(path)
	words := strings.Fields(rest)
	if !isScript || len(words) == 0 {
		return isScript, nil
	}
	if strings.HasSuffix(rest, "\r") {
		return true, fmt.Errorf("the #! line of %s ends in a carriage return; save the file with LF line endings", path)
	}
	interpreter := words[0]
	if filepath.Base(interpreter) == "env" && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
		interpreter = words[1]
	}
	if _, err := exec.LookPath(interpreter); err != nil {
		return true, fmt.Errorf("%s needs the interpreter %s, which is not installed", path, interpreter)
	}
	return true, nil
}

// checkLauncher refuses commands that build on every launch. A side with its own env is
// allowed, since that may point to the build cache.
func (l *liveSide) checkLauncher(name string) error {
	words := l.words()
	builds := name == "npx" || (name == "go" || name == "cargo") && len(words) > 1 && words[1] == "run"
	if !builds || len(l.config.Env) > 0 {
		return nil
	}
	if name != "npx" {
		name += " run"
	}
	return fmt.Errorf("%q does not work in a sandbox's empty HOME; build once and name the result, as in {command: ./bin/app, build: go build -o bin/app .}", name)
}

// same reports whether two commands run the same thing. Equal binaries with one name
// are the same program. Equal scripts in different folders are not, since they may load
// different files.
func (p program) same(other program) bool {
	if !slices.Equal(p.args, other.args) || filepath.Base(p.name) != filepath.Base(other.name) {
		return false
	}
	if p.path == other.path {
		return true
	}
	a, errA := os.Stat(p.path)
	b, errB := os.Stat(other.path)
	if errA != nil || errB != nil {
		return false
	}
	return os.SameFile(a, b) || !p.script && a.Size() == b.Size() && digestFiles(p.path) == digestFiles(other.path)
}

// scriptNames returns the names by which scripts call the side. Without a
// program that is the oracle's, and stays so when a flag or a frozen reference
// replaces it: a script would otherwise run the installed program on both sides.
func (s *Session) scriptNames() []string {
	if s.suite.Program != "" {
		return []string{s.suite.Program}
	}
	names := []string{s.options.OracleName}
	for _, standIn := range []Side{s.options.Oracle, s.options.Candidate} {
		if frozen, ok := standIn.(interface{ ProgramName() string }); ok {
			names = append(names, frozen.ProgramName())
		}
	}
	if command := s.suite.Oracle.Command; len(command) > 0 {
		names = append(names, filepath.Base(command[0]))
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(names) > 0 {
		return slices.Compact(names)
	}
	if command := s.suite.Candidate.Command; len(command) > 0 {
		return []string{filepath.Base(command[0])}
	}
	return nil
}
