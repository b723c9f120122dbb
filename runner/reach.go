package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// checkReached handles a run in which no step was seen to reach the side. That is an
// error, unless the suite gives its scripts a way to the side that lockstep cannot watch.
func (r *sideRun) checkReached() error {
	r.called = r.launcher.takeCalls() || r.called
	// A mutant is expected to misbehave, and a step that did not finish is reported itself.
	if r.called || r.side.variant != nil || r.o.Incomplete() != nil {
		return nil
	}
	s := r.session
	if !r.mayReachUnseen() {
		last := r.o.Steps[len(r.o.Steps)-1]
		return errors.New("the shell script never ran the side, so it says nothing about it; " + s.howToReach(r.side) + r.tail(last.Stderr.Bytes))
	}
	s.noteUncalled(r.c.ID)
	return nil
}

func (s *Session) noteUncalled(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uncalled = append(s.uncalled, id)
}

// mayReachUnseen reports whether a script may have reached the side in its own way, as
// in "python3 $SCRIPT". For that it must name the side's file, or be able to tell the
// sides apart.
func (r *sideRun) mayReachUnseen() bool {
	side := &r.side.config
	// A script may read what a server wrote, or reach it by a signal or a Unix socket.
	if side.Serve != nil {
		return true
	}
	texts, env := []string{r.c.Setup, side.Setup}, slices.Concat(r.c.Env, side.Env)
	steps := r.c.Steps
	if side.Ask != nil {
		steps = append(slices.Clip(steps), side.Ask.Step)
	}
	for _, step := range steps {
		texts, env = append(texts, step.Shell, step.Stdin.Text), append(env, step.Env...)
	}
	for _, file := range r.c.Files {
		texts = append(texts, file.Data.Text, file.Link)
	}
	for _, variable := range env {
		texts = append(texts, variable.Value)
	}
	if files := r.side.program.files; len(files) > 0 && !r.side.isEndpoint() {
		if slices.ContainsFunc(texts, func(text string) bool {
			text, _ = placeholder.Text(text, r.lookup)
			return strings.Contains(text, files[len(files)-1])
		}) {
			return true
		}
	}
	// The script meant to call the side by its name, and did not get there.
	if r.launcher.namesSide {
		return false
	}
	return r.launcher.calledByScript || len(side.Env)+len(side.Vars)+len(loginSteps(side))+len(side.Observe) > 0 || side.Setup != "" || side.Ask != nil ||
		mentionsSide(slices.Concat(texts, r.c.Fixtures), nil) || slices.ContainsFunc(r.c.Observe, func(f cases.Field) bool { return mentionsSide([]string{f.Value}, nil) })
}

// isSide reports whether running a file is running the side.
func (p program) isSide(file string) bool {
	if len(p.files) == 0 || len(p.files) == 1 && len(p.args) > 0 && interpreterName().MatchString(filepath.Base(p.path)) {
		return false
	}
	return sameFile(file, p.files[len(p.files)-1])
}

func sameFile(path, other string) bool {
	a, errA := os.Stat(path)
	b, errB := os.Stat(other)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

func (s *Session) howToReach(side *liveSide) string {
	if names := s.scriptNames(); len(names) > 0 && !side.isEndpoint() {
		return fmt.Sprintf("scripts call the side %q, which \"program\" in the suite changes, and must keep the PATH that they are given", names[0])
	}
	return "a script reaches an endpoint at ${{ url }}"
}

// reportUncalled adds a notice for the cases that may agree only because no side ran.
func (s *Session) reportUncalled() {
	if len(s.uncalled) > 0 {
		s.notify("side-not-called", s.strictExit(), "the shell script of %s never ran a side that lockstep could see, so it may say nothing about them; %s",
			countCases(s.uncalled), s.howToReach(s.sides[len(s.sides)-1]))
	}
}

// countCases gives the number of some cases, and the first of their ids.
func countCases(ids []string) string {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	named := strings.Join(ids[:min(len(ids), 5)], ", ")
	if len(ids) > 5 {
		named += ", ..."
	}
	return fmt.Sprintf("%d case(s) (%s)", len(ids), named)
}
