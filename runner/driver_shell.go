package runner

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// shellDriver runs a script, which calls the side through the shim.
type shellDriver struct{}

func (shellDriver) usesSandbox(*cases.Side) bool { return true }

// What a script sends cannot be known before it runs.
func (shellDriver) mayWrite(*cases.Step, *cases.Side) bool { return true }

// hasScripts reports whether a case runs a prepare, setup, cleanup or observe script on this side.
func (l *liveSide) hasScripts(c *cases.Case) bool {
	side := &l.config
	return len(c.Observe)+len(side.Observe) > 0 || c.Prepare != "" || c.Setup != "" || c.Cleanup != "" || side.Setup != "" || side.Cleanup != ""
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
	spec, watch, err := s.launcher.scriptSpec(text, values, step)
	if err != nil {
		return observe.Step{}, err
	}
	seen, err := s.launcher.runStep(ctx, spec, step)
	s.called = s.launcher.takeCalls() || s.called
	s.launcher.namesSide = s.launcher.namesSide || slices.ContainsFunc(watch.Sides, watch.Names)
	tools := watch.Tools()
	if err != nil {
		return seen, err
	}
	for _, tool := range tools {
		if err := s.checkTool(tool); err != nil {
			return seen, err
		}
	}
	// A script can succeed even though the side could not start.
	if s.called {
		err = s.checkLaunch(nil, seen)
	}
	// The side's own files are not tools, even when a script runs them by their paths.
	for _, file := range s.side.program.files {
		watch.Sides = append(slices.Clip(watch.Sides), filepath.Base(file))
	}
	output := scriptOutput(seen.Stderr.Bytes, seen.Stdout.Bytes)
	// The oracle would have lacked the module too, so here it is the candidate that does.
	if !s.isCompared() {
		err = cmp.Or(err, watch.MissingModule(output))
	}
	return seen, cmp.Or(err, watch.Complaint(output, s.side.config.Command != nil))
}

// checkTool returns an error for a tool that a step's script could not run.
func (s *stepRunner) checkTool(tool shell.Tool) error {
	if slices.Contains(s.side.program.files, tool.File) || s.side.program.isSide(tool.File) {
		tool.Lacks = ""
	}
	err := tool.Err()
	if err == nil {
		s.called = s.called || !s.side.isEndpoint() && s.side.program.isSide(tool.File)
		return nil
	}
	// A file in the sandbox may be one that the side should have made, as in "cc x.c; ./a.out".
	if strings.HasPrefix(tool.File, filepath.Dir(s.cwd)+"/") {
		if s.isCompared() {
			return nil
		}
		if tool.Missing && !tool.Piped {
			s.notifyOfCase("tool-missing", "its script runs "+s.mask(tool.Name)+", which does not exist; if the side is not meant to make it, ask first with \"test -x\"")
			return nil
		}
	}
	// The likely cause is a slip in the side's name.
	if tool.Missing && tool.File == "" && !s.called && !s.side.isEndpoint() {
		return fmt.Errorf("in the shell script, %q is not a command; %s. If it is a tool, install it or list it under \"requires\"", tool.Name, s.session.howToReach(s.side))
	}
	return fmt.Errorf("in the shell script, %w", err)
}
