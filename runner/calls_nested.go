package runner

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/shell"
)

// A port that calls its own name gets the installed original, and so agrees with it. To notice that,
// both sides get one more folder on PATH. The oracle finds no program in it, since it may look for itself.

// installedOracle is the oracle, where PATH finds it under the name by which scripts call the side.
type installedOracle struct {
	name, path string
	// callers are the sides that must not call it.
	callers []*liveSide
}

// findInstalledOracle returns nil unless a candidate could call the oracle by name.
func (s *Session) findInstalledOracle() *installedOracle {
	oracle, ok := s.oracle.(*liveSide)
	if !ok || oracle.startErr != nil || oracle.config.Command == nil || s.candidate == nil || s.mode.oracle == s.mode.candidate {
		return nil
	}
	for _, name := range s.scriptNames() {
		if path, err := exec.LookPath(name); err == nil && oracle.program.isSide(path) {
			found := &installedOracle{name: name, path: path}
			if found.callers = slices.DeleteFunc(slices.Clone(s.sides), func(side *liveSide) bool { return !found.mayBeCalledBy(side) }); len(found.callers) > 0 {
				return found
			}
		}
	}
	return nil
}

// watchedOracle returns the oracle that the case's candidate must not call, or nil.
func (t *Trial) watchedOracle() *installedOracle {
	oracle := t.session.installedOracle()
	if oracle == nil || slices.ContainsFunc(t.c.Commands, func(c cases.Command) bool { return c.Name == oracle.name }) {
		return nil
	}
	return oracle
}

func (ws *workspace) nestedDir() string { return filepath.Join(ws.box.Bin, "nested") }

// leavePath returns shell commands that take a folder out of PATH.
func leavePath(dir string) string {
	return fmt.Sprintf(`case :$PATH: in *:%[1]s:*)
	PATH=:$PATH:
	PATH=${PATH%%%%:%[1]s:*}:${PATH#*:%[1]s:}
	PATH=${PATH#:}
	PATH=${PATH%%:}
esac
`, shell.SingleQuote(dir))
}

// nestedText notes the call, and then looks for the program as the caller would have without it.
const nestedText = "#!/bin/sh\n{ : >>%s; } 2>/dev/null\n%sexec %s \"$@\"\n"

func (r *callRecorder) watchNested() error {
	oracle := r.trial.watchedOracle()
	if oracle == nil {
		return nil
	}
	dir := r.workspace.nestedDir()
	script := filepath.Join(dir, oracle.name)
	// Without these labels a pin of an earlier release would not match output that shows PATH.
	first := filepath.SplitList(r.session.path)[0]
	r.o.Facts.Places = append(r.o.Facts.Places, observe.Place{Text: dir + ":" + first, Label: first}, observe.Place{Text: script, Label: oracle.name})
	if !slices.Contains(oracle.callers, r.side) {
		return nil
	}
	// The script stays between runs, without the mode that makes a search of PATH take it.
	if r.nested = script; os.Chmod(script, 0o700) == nil {
		return nil
	}
	text := fmt.Sprintf(nestedText, shell.SingleQuote(script+".called"), leavePath(dir), shell.SingleQuote(oracle.name))
	return replaceEntry(script, func() error { return writeExecutable(script, text) })
}

// mayBeCalledBy reports whether a side is a candidate that is another program than the oracle. A
// command that names the oracle, as "env LC_ALL=C sort" does, calls it on purpose.
func (oracle *installedOracle) mayBeCalledBy(side *liveSide) bool {
	return side.role != roleOracle && side.config.Command != nil && !side.program.isSide(oracle.path) &&
		(!slices.Contains(side.program.args, oracle.name) || isMultiCall(side.program.path))
}

// isMultiCall reports whether a program takes the name of what it should be as its first argument.
func isMultiCall(path string) bool {
	return slices.Contains([]string{"busybox", "toybox", "coreutils"}, filepath.Base(path))
}

// endNested adds a notice if the side called the oracle.
func (r *callRecorder) endNested() error {
	if r.nested != "" && os.Remove(r.nested+".called") == nil || r.calledOracle.Load() {
		oracle := r.session.installedOracle()
		r.notifyOfCase("calls-oracle", fmt.Sprintf("the %s called %q, which is the installed oracle (%s), so that part of its work was the oracle's; "+
			"with \"commands: {%[2]s: side}\" each side calls itself", r.side.role, oracle.name, oracle.path))
	}
	if r.nested == "" || os.Chmod(r.nested, 0o600) == nil {
		return nil
	}
	return os.RemoveAll(r.nested)
}
