package shell

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Watch finds the tools that one run of a script could not start, and the failures
// that the shell drops, as in "dump | sort". The script's exit code and stderr do not
// show these, so Insert adds checks to the script, which write to a log.
type Watch struct {
	// Strict also watches for failures. It is for scripts that must succeed.
	Strict bool
	// Path is the PATH that the script starts with.
	Path string
	// Sides are the names that run the side. They are not tools.
	Sides []string
	// Log returns the path of an empty or missing file. Most scripts need none.
	Log func() (string, error)

	log string
	// commands holds the base name of each command and script file that the script names.
	commands map[string]bool
	// functions are those that the script defines, and readers the commands that read a pipe.
	functions, readers map[string]bool
}

// Tool is a command that a script reached.
type Tool struct {
	// Name is as the script wrote it. File is where it is or should be, if that is known.
	Name, File string
	// Lacks is a command that the tool, a script file, needs and that is missing.
	Lacks string
	// Problem is empty for a tool that could be started.
	Problem string
	// Missing is set if there is no such file, and Piped if the tool reads a pipe.
	Missing, Piped bool
	// Status is that of a failure which the shell dropped.
	Status int
}

// Err describes the tool's problem, or returns nil.
func (t Tool) Err() error {
	switch {
	case t.Status != 0:
		return fmt.Errorf("%s failed (exit %d) in a pipeline or substitution; if that is expected, write { %[1]s ... || true; }", t.Name, t.Status)
	case t.Problem != "":
		return fmt.Errorf("%q %s", t.Name, t.Problem)
	case t.Lacks != "":
		return fmt.Errorf("in %s, %q %s", t.Name, t.Lacks, notACommand)
	}
	return nil
}

const (
	notACommand   = `is not a command; install it, or correct its name. "requires" skips a case that lacks a tool, and "command -v" tests for one`
	notExecutable = "is not executable; run chmod +x on it, or name its interpreter before it"
)

// HostWatch returns the Watch of a script that must succeed, and that has the caller's PATH.
// Err or Tools removes its log.
func HostWatch() *Watch {
	return &Watch{Strict: true, Path: os.Getenv("PATH"), Log: func() (string, error) {
		file, err := os.CreateTemp("", "lockstep-tools-")
		if err != nil {
			return "", err
		}
		return file.Name(), file.Close()
	}}
}

// Names reports whether the script has a command of this name.
func (w *Watch) Names(command string) bool { return w.commands[command] }

// Tools returns what the checks logged, and removes the log.
func (w *Watch) Tools() (tools []Tool) {
	if w.log == "" {
		return nil
	}
	data, _ := os.ReadFile(w.log)
	os.Remove(w.log)
	seen := map[string]bool{}
	for line := range strings.Lines(string(data)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if seen[line] || len(fields) != 6 {
			continue
		}
		seen[line] = true
		role, state, dir, path := fields[0], fields[1], fields[4], fields[5]
		tool := Tool{Name: fields[2], Piped: role == rolePiped || role == roleFile}
		if file := fields[3]; filepath.IsAbs(file) {
			tool.File = filepath.Clean(file)
		} else if strings.Contains(file, "/") {
			tool.File = filepath.Join(dir, file)
		}
		w.commands[filepath.Base(tool.Name)] = true
		switch {
		case role == roleFailed:
			tool.Status, _ = strconv.Atoi(state)
		case role == roleOptional, tool.Name == "" && !tool.Piped:
		case role == roleFile:
			if tool.Missing = state == "missing"; tool.Missing {
				tool.Problem = "does not exist; a script runs in the sandbox, so write ${{ suite }}/PATH for a file of the suite"
			}
		case state == "missing":
			tool.Problem, tool.Missing = notACommand, true
		case state == "denied":
			tool.Problem = notExecutable
		default:
			if name := missingInterpreter(tool.File, path); name != "" {
				tool.Problem = fmt.Sprintf("needs the interpreter %q, which is not installed", name)
			}
		}
		if role != roleFailed && role != roleOptional && tool.Problem == "" && !slices.Contains(w.Sides, filepath.Base(tool.Name)) {
			tool.Lacks = w.missingIn(tool.File, path)
		}
		tools = append(tools, tool)
	}
	// A missing tool also fails, and that it is missing says more.
	slices.SortStableFunc(tools, func(a, b Tool) int { return cmp.Compare(a.Status, b.Status) })
	return tools
}

var complaint = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(\S+): (?:line )?\d+: (\S+): (?:command )?not found\r?$`)
})

// missingModule has a group for each of interpreters, which captures the module's name.
var missingModule = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`No module named '?([\w.]+)|Cannot find (?:module|package) '([^']+)|Can't locate (\S+) in @INC|cannot load such file -- (\S+)`)
})

var interpreters = []string{"python", "node", "perl", "ruby"}

// Complaint looks in a script's output for a script file or shell that it ran, and that could not
// find a tool. These have no checks. If the script ran the side, the same words from any other
// program may be the side's, since a side can start a shell.
func (w *Watch) Complaint(output []byte, ranSide bool) error {
	if !strings.Contains(string(output), "not found") {
		return nil
	}
	for _, found := range complaint().FindAllStringSubmatch(string(output), -1) {
		if name := filepath.Base(found[1]); (w.commands[name] || !ranSide) && !slices.Contains(w.Sides, name) {
			return fmt.Errorf("in %s, %q %s", found[1], found[2], notACommand)
		}
	}
	return nil
}

// MissingModule looks in a script's output for an interpreter that should have read a pipe,
// and that lacked a module.
func (w *Watch) MissingModule(output []byte) error {
	for reader := range w.readers {
		i := slices.Index(interpreters, strings.TrimRight(reader, "0123456789."))
		if i < 0 || slices.Contains(w.Sides, reader) {
			continue
		}
		for _, found := range missingModule().FindAllSubmatch(output, -1) {
			if module := found[i+1]; module != nil {
				return fmt.Errorf("%s cannot find the module %q; install it where the sandbox's empty HOME does not hide it, or give the case a search path in \"env\"", reader, module)
			}
		}
	}
	return nil
}

// Err returns the first problem among Tools.
func (w *Watch) Err() error {
	for _, tool := range w.Tools() {
		if err := tool.Err(); err != nil {
			return err
		}
	}
	return nil
}

// lookPath returns the executable of a name, or "".
func lookPath(name, path string) string {
	dirs := filepath.SplitList(path)
	if strings.Contains(name, "/") {
		dirs = []string{""}
	}
	for _, dir := range dirs {
		if file := filepath.Join(dir, name); filepath.IsAbs(file) {
			if _, err := exec.LookPath(file); err == nil {
				return file
			}
		}
	}
	return ""
}

// missingInterpreter returns the program in a file's #! line, if that cannot be found.
func missingInterpreter(file, path string) string {
	line, _ := FileShebang(file)
	program, argument := Interpreter(line)
	if filepath.Base(program) == "env" && argument != "" && !strings.HasPrefix(argument, "-") {
		program, _ = Interpreter(argument)
	} else if !filepath.IsAbs(program) {
		return ""
	}
	if lookPath(program, path) == "" {
		return program
	}
	return ""
}
