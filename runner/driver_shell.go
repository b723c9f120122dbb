package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// shellDriver runs a script, which calls the side through the shim.
type shellDriver struct{}

func (shellDriver) usesSandbox(*cases.Side) bool { return true }

// What a script sends cannot be known before it runs.
func (shellDriver) mayWrite(*cases.Step, *cases.Side) bool { return true }

// hasScripts reports whether a case runs a setup, cleanup or observe script on this side.
func (l *liveSide) hasScripts(c *cases.Case) bool {
	side := &l.config
	return len(c.Observe)+len(side.Observe) > 0 || c.Setup != "" || c.Cleanup != "" || side.Setup != "" || side.Cleanup != ""
}

func (shellDriver) commandTexts(step *cases.Step) []string { return []string{step.Shell} }

func (shellDriver) describe(w inputWriter, step *cases.Step, in *Input) {
	in.Shell = w.text(step.Shell)
}

func (shellDriver) run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error) {
	text, values, err := placeholder.Script(step.Shell, s.lookup)
	if err != nil {
		return observe.Step{}, err
	}
	spec, err := s.launcher.scriptSpec(text, values, step)
	if err != nil {
		return observe.Step{}, err
	}
	seen, err := s.launcher.runStep(ctx, spec, step)
	if s.launcher.shimmed {
		calls := s.workspace.takeCalls()
		s.notePIDs(calls, [2]int{})
		s.called = s.called || len(calls) > 0
	}
	// A script can succeed even though the side could not start.
	if err == nil && s.called {
		err = s.checkLaunch(nil, seen)
	}
	return seen, err
}

// noteUncalled handles a case whose scripts never called the shim. They may have run
// the side in another way, such as through a variable, so that is only a notice. If a
// script named an unknown command, nothing was compared, and that is an error.
func (r *runState) noteUncalled() error {
	s := r.session
	for _, step := range r.o.Steps {
		if found := unknownToShell().FindStringSubmatch(streamHead(step.Stderr)); found != nil {
			return fmt.Errorf("the shell script never ran the side, and %q is not a command; scripts call the side %q, which \"program\" in the suite changes", found[1], s.scriptNames()[0])
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uncalled = append(s.uncalled, r.c.ID)
	return nil
}

// reportUncalled adds a notice for shell cases that agree only because no side ran.
func (s *Session) reportUncalled() {
	if len(s.uncalled) == 0 {
		return
	}
	slices.Sort(s.uncalled)
	ids := slices.Compact(s.uncalled)
	named := strings.Join(ids[:min(len(ids), 5)], ", ")
	if len(ids) > 5 {
		named += ", ..."
	}
	s.notify("side-not-called", s.strictExit(),
		"the shell script of %d case(s) never ran a side, so it says nothing about them (%s); scripts call the side %q, or the suite's \"program\"",
		len(ids), named, s.scriptNames()[0])
}
