package runner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/match"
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
	for _, side := range s.suite.Sides() {
		if len(side.Command) > 0 {
			return []string{filepath.Base(side.Command[0])}
		}
	}
	return nil
}

// An interpreter, a wrapper such as env, or a shell starts even when the program that
// it should run is missing. It then only prints an error, and both sides would agree on
// that error.

// messageBytes is how much of a stream is searched for such a message.
const messageBytes = 2 << 10

var (
	interpreterName = match.Lazy(`^(python|pypy|node|nodejs|bun|deno|ruby|perl|php|lua|luajit|tclsh|java|Rscript|sh|ash|bash|dash|ksh|zsh|fish)[\d.]*$`)
	// These take their script after -f; a bare operand is program text or input.
	toolName = match.Lazy(`^([gmn]?awk|original-awk|goawk|g?sed|jq|gojq|g?make)$`)
	// A message is matched with \x00 in place of the script's path.
	missingScript = match.Lazy(`(?i)(?:(?:can't|cannot|couldn't|could not) (?:open|read)(?: source| input| perl)?(?: file| script)?:?|cannot find module|module not found|unable to access jarfile|error reading script file|file not found:|no such file or directory --) \x00|\x00:? \(?no such file or directory`)
	// Each of these captures what was not found.
	missingModule  = match.Lazy(`(?m)\A.*(?:: No module named '?|Could not find or load main class )([\w.]+)`)
	missingCommand = match.Lazy(`(?m)(?::|command|exec|execute) ['‘]?([^\s:'‘’]+)['’]?: (?:command not found|not found|No such file or directory|Permission denied)$`)
	unknownToShell = match.Lazy(`(?m)\d: (\S+): (?:command )?not found$`)
)

func streamHead(stream observe.Content) string {
	text, _ := stream.Bytes.Head(messageBytes)
	return string(text)
}

// checkLaunch returns an error if a step ended because something that the side's own
// command names is missing. A file among caseArgs may be missing on purpose.
func (r *runState) checkLaunch(caseArgs []string, seen observe.Step) error {
	p := r.side.program
	if len(p.args) == 0 || r.side.variant != nil {
		return nil
	}
	// PHP complains on stdout, as does any program under 2>&1.
	message := strings.Trim(streamHead(seen.Stderr)+"\n"+streamHead(seen.Stdout), "\n")
	if message == "" {
		return nil
	}
	args, err := placeholder.Args(p.args, r.lookup)
	if err != nil {
		return nil
	}
	// The words inside a quoted script count too, as in sh -c 'python3 old.py'.
	words := []string{p.name}
	for _, arg := range args {
		for word := range strings.FieldsSeq(arg) {
			words = append(words, strings.Trim(word, `"';`))
		}
	}
	whole := append([]string{p.name}, args...)
	for _, reading := range slices.CompactFunc([][]string{whole, words}, slices.Equal) {
		if remedy := launchRemedy(r.cwd, reading, caseArgs, seen.Exit, message); remedy != "" {
			return fmt.Errorf("could not start: %s%s", remedy, tail([]byte(message), r.mask))
		}
	}
	return nil
}

func launchRemedy(cwd string, words []string, caseArgs []string, exit observe.Exit, message string) string {
	for i, word := range words {
		name, operands := filepath.Base(word), words[i+1:]
		var scripts []string
		switch {
		case interpreterName().MatchString(name):
			found := missingModule().FindStringSubmatch(message)
			if found != nil && slices.ContainsFunc(operands, func(word string) bool { return strings.HasPrefix(word+".", found[1]+".") }) {
				return fmt.Sprintf(`%s cannot find %s; a side runs in an empty folder, so give it a search path in "env", such as PYTHONPATH: ${{ suite }}`, name, found[1])
			}
			scripts = scriptOperands(operands)
		case toolName().MatchString(name):
			scripts = scriptOptions(operands)
		}
		if script := firstMissing(cwd, scripts, caseArgs, message); script != "" {
			return script + " does not exist where the side runs; check the path, and write ${{ suite }}/PATH for a folder or inside quotes"
		}
	}
	// In a pipeline, the exit code does not tell.
	found := unknownToShell().FindStringSubmatch(message)
	if exit.Ending == observe.Exited && (exit.Code == 126 || exit.Code == 127) {
		found = missingCommand().FindStringSubmatch(message)
	}
	if found != nil && slices.Contains(words[1:], found[1]) && !slices.Contains(caseArgs, found[1]) {
		return found[1] + " is missing or not executable; check the side's command, and write ${{ suite }}/PATH inside quotes"
	}
	return ""
}

// scriptOperands returns the words that may name an interpreter's script. One
// may be an option's value or a subcommand, as in "perl -I lib/" and "deno run".
func scriptOperands(operands []string) (scripts []string) {
	afterOption := false
	for _, word := range operands {
		option, isPath := strings.HasPrefix(word, "-"), strings.ContainsAny(word, "/.")
		if !option && (isPath || scripts == nil) {
			if scripts = append(scripts, word); isPath && !afterOption {
				break
			}
		}
		afterOption = option
	}
	return scripts
}

// scriptOptions returns the words that may name the script of -f. To jq that is
// a switch, and the script its first operand.
func scriptOptions(operands []string) (scripts []string) {
	wanted := false
	for _, word := range operands {
		option, value, _ := strings.Cut(word, "=")
		switch {
		case option == "--file" || option == "--from-file":
			scripts, wanted = append(scripts, value), value == ""
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-"):
			if _, attached, found := strings.Cut(word, "f"); found {
				scripts, wanted = append(scripts, attached), true
			}
		case wanted:
			scripts, wanted = append(scripts, word), false
		}
	}
	return slices.DeleteFunc(scripts, func(script string) bool { return script == "" })
}

// saysMissing reports whether the script is what a message could not find.
// Interpreters may quote its path, or make it absolute from dir.
func saysMissing(message, script, dir string) bool {
	script = strings.TrimSuffix(script, "/")
	if !strings.Contains(message, filepath.Base(script)) || !utf8.ValidString(script+dir) {
		return false
	}
	spellings := []string{script, filepath.Clean(script), filepath.Join(dir, script), dir + "/" + script}
	for i, spelling := range spellings {
		spellings[i] = regexp.QuoteMeta(spelling)
	}
	path := regexp.MustCompile(`(?m)(^| )["'‘\x60]?(?:` + strings.Join(spellings, "|") + `)/?["'’]?(:| |$)`)
	return missingScript().MatchString(path.ReplaceAllString(message, "${1}\x00${2}"))
}

// firstMissing returns the first of the words that a message names as missing. The
// search ends at a file, which is then the script.
func firstMissing(cwd string, words []string, caseArgs []string, message string) string {
	for _, word := range words {
		path := word
		if !filepath.IsAbs(path) {
			path = filepath.Join(cwd, path)
		}
		info, err := os.Stat(path)
		// In sh -c 'cat "$@"' the bare word is a command, and a case may name such a file.
		isInput := !strings.ContainsAny(word, "/.") && slices.Contains(caseArgs, word)
		switch {
		case err == nil && info.Mode().IsRegular():
			return ""
		case err != nil && !isInput && saysMissing(message, word, cwd):
			return word
		}
	}
	return ""
}
