package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// These paths are the same for both sides. Each run writes their content again.

// alias is a link to a one-word command, which gives a script its $0.
func (ws *workspace) alias(name string) string { return filepath.Join(ws.box.Bin, "as", name) }

// shimDir holds the script through which other scripts call the side.
func (ws *workspace) shimDir() string { return filepath.Join(ws.box.Bin, "path") }

// callLog gets the pid of each call through the shim.
func (ws *workspace) callLog() string { return filepath.Join(ws.box.Bin, "calls") }

// commandLine returns the executable and the arguments that launch the side.
// A shell cannot choose argv[0], so throughShell names the side by its alias.
func (l *launcher) commandLine(throughShell bool) (path string, argv []string, err error) {
	p := l.side.program
	args, err := placeholder.Args(p.args, l.lookup)
	if err != nil {
		return "", nil, err
	}
	path, name := p.path, p.name
	if p.renamed && (p.script || throughShell) {
		path = l.workspace.alias(p.name)
		if !l.aliased {
			if err := replaceEntry(path, func() error { return os.Symlink(p.path, path) }); err != nil {
				return "", nil, err
			}
			l.aliased = true
		}
	}
	if throughShell {
		name = path
	}
	argv = append([]string{name}, args...)
	if variant := l.side.variant; variant != nil && len(variant.Wrapper) > 0 {
		return variant.Wrapper[0], slices.Concat(variant.Wrapper, []string{path}, argv), nil
	}
	return path, argv, nil
}

// shimText takes the shim's folder out of PATH before it launches the side, so
// that a side which calls its own name finds the real program and not itself.
const shimText = `#!/bin/sh
{ echo $$ >>%[1]s; } 2>/dev/null
case :$PATH: in *:%[2]s:*)
	PATH=:$PATH:
	PATH=${PATH%%%%:%[2]s:*}:${PATH#*:%[2]s:}
	PATH=${PATH#:}
	PATH=${PATH%%:}
esac
exec %[3]s "$@"
`

func (l *launcher) installShim() error {
	if l.shimmed {
		return nil
	}
	path, argv, err := l.commandLine(true)
	if err != nil {
		return err
	}
	ws := l.workspace
	argv[0] = path
	text := fmt.Sprintf(shimText, shell.SingleQuote(ws.callLog()), shell.SingleQuote(ws.shimDir()), shell.Join(argv, shell.SingleQuote))
	for _, name := range l.session.scriptNames() {
		shim := filepath.Join(ws.shimDir(), name)
		if err := replaceEntry(shim, func() error { return writeExecutable(shim, text) }); err != nil {
			return err
		}
	}
	l.shimmed = true
	return nil
}

// takeCalls returns the pids of the calls made through the shim since it was
// last asked.
func (ws *workspace) takeCalls() []int {
	data, err := os.ReadFile(ws.callLog())
	if err != nil {
		return nil
	}
	os.Remove(ws.callLog())
	var pids []int
	for word := range strings.FieldsSeq(string(data)) {
		if pid, err := strconv.Atoi(word); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// shadowBuiltins changes a shell script so that the names reach the side: a
// shell runs its own echo or test without a look at PATH. It adds no line, so
// that the script's line numbers hold.
func (ws *workspace) shadowBuiltins(script string, names []string) string {
	if !shell.IsScript(script) {
		return script
	}
	var head string
	if _, found := shell.Shebang(script); found {
		first, rest, _ := strings.Cut(script, "\n")
		head, script = first+"\n", rest
	}
	for _, name := range names {
		switch name {
		case "echo", "printf", "test", "true", "false", "kill", "pwd":
			head += fmt.Sprintf("%s() { %s \"$@\"; }; ", name, shell.SingleQuote(filepath.Join(ws.shimDir(), name)))
		}
	}
	return head + script
}

// replaceEntry removes what stands at path, never writing through it, and has
// create make the new entry.
func replaceEntry(path string, create func() error) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	err := create()
	if errors.Is(err, os.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			err = create()
		}
	}
	return err
}

// writeExecutable makes a new file that can be run at once: no fork may happen
// while it is open, or the child's copy would make it busy (ETXTBSY).
func writeExecutable(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
