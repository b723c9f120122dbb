package shell

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"
)

// Shebang returns the rest of a script's first line, if that starts with "#!".
// A carriage return stays in it, since the kernel takes it for part of a name.
func Shebang(script string) (line string, found bool) {
	first, _, _ := strings.Cut(script, "\n")
	if line, found = strings.CutPrefix(first, "#!"); !found {
		return "", false
	}
	return strings.Trim(line, " \t"), true
}

// FileShebang is Shebang for a file. A file that cannot be read has none.
func FileShebang(name string) (line string, found bool) {
	file, err := os.Open(name)
	if err != nil {
		return "", false
	}
	defer file.Close()
	// Linux reads no more of the line than this.
	head, _ := io.ReadAll(io.LimitReader(file, 256))
	return Shebang(string(head))
}

// Interpreter splits the rest of a #! line as Linux does: into a program and at
// most one argument.
func Interpreter(line string) (program, argument string) {
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return line[:end], strings.TrimSpace(line[end:])
	}
	return line, ""
}

// IsScript reports whether a shell runs the script: it has no #! line, or one
// that names a shell.
func IsScript(script string) bool {
	line, found := Shebang(script)
	return !found || slices.ContainsFunc(strings.Fields(line), isShell)
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh"}, path.Base(program))
}

// Command returns the command line that runs a script. One with a #! line must
// be in a file, which save makes. The command names the interpreter, because
// executing a file that a fork still holds open fails with ETXTBSY.
func Command(script string, stopOnError bool, save func(script string) (path string, err error)) ([]string, error) {
	if line, _ := Shebang(script); strings.TrimSpace(line) != "" {
		file, err := save(script)
		program, argument := Interpreter(strings.TrimSpace(line))
		if argument != "" {
			return []string{program, argument, file}, err
		}
		return []string{program, file}, err
	}
	if stopOnError {
		return []string{"/bin/sh", "-ec", script, "sh"}, nil
	}
	return []string{"/bin/sh", "-c", script, "sh"}, nil
}
