package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// These paths are the same for both sides, and what they hold is swapped.

// alias is a link to a one-word command, which gives a script its $0.
func (st *station) alias(name string) string { return filepath.Join(st.box.Bin, "as", name) }

// shimDir holds the script through which other scripts call the side.
func (st *station) shimDir() string { return filepath.Join(st.box.Bin, "path") }

// callLog gets the pid of each call through the shim.
func (st *station) callLog() string { return filepath.Join(st.box.Bin, "calls") }

// commandLine returns the executable and the arguments that launch the side.
// A shell cannot choose argv[0], so throughShell names the side by its alias.
func (v *visit) commandLine(throughShell bool) (path string, argv []string, err error) {
	p := v.side.program
	args, err := placeholder.Args(p.args, v.lookup)
	if err != nil {
		return "", nil, err
	}
	path, name := p.path, p.name
	if p.renamed && (p.script || throughShell) {
		path = v.station.alias(p.name)
		if !v.aliased {
			if err := replaceEntry(path, func() error { return os.Symlink(p.path, path) }); err != nil {
				return "", nil, err
			}
			v.aliased = true
		}
	}
	if throughShell {
		name = path
	}
	argv = append([]string{name}, args...)
	if variant := v.side.variant; variant != nil && len(variant.Wrapper) > 0 {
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

func (v *visit) installShim() error {
	if v.shimmed {
		return nil
	}
	path, argv, err := v.commandLine(true)
	if err != nil {
		return err
	}
	st := v.station
	argv[0] = path
	text := fmt.Sprintf(shimText, shell.SingleQuote(st.callLog()), shell.SingleQuote(st.shimDir()), shell.Join(argv, shell.SingleQuote))
	for _, name := range v.session.scriptNames() {
		shim := filepath.Join(st.shimDir(), name)
		if err := replaceEntry(shim, func() error { return writeExecutable(shim, text) }); err != nil {
			return err
		}
	}
	v.shimmed = true
	return nil
}

// takeCalls returns the pids of the calls made through the shim since it was
// last asked.
func (st *station) takeCalls() []int {
	data, err := os.ReadFile(st.callLog())
	if err != nil {
		return nil
	}
	os.Remove(st.callLog())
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
func (st *station) shadowBuiltins(script string, names []string) string {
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
			head += fmt.Sprintf("%s() { %s \"$@\"; }; ", name, shell.SingleQuote(filepath.Join(st.shimDir(), name)))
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
