package runner

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// argsDriver runs the side's command with the step's arguments.
type argsDriver struct{}

func (argsDriver) usesSandbox(*cases.Side) bool { return false }

func (argsDriver) mayWrite(*cases.Step, *cases.Side) bool { return false }

func (argsDriver) commandTexts(step *cases.Step) []string { return step.Args }

func (argsDriver) describe(w inputWriter, step *cases.Step, in *Input) {
	args, err := placeholder.Args(step.Args, w.vars)
	if err != nil {
		args = step.Args
	}
	for _, arg := range args {
		in.Args = append(in.Args, w.mask(arg))
	}
}

func (argsDriver) run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error) {
	if s.side.isEndpoint() {
		return observe.Step{}, errors.New("this side is an endpoint, and takes no \"args\": give the case a request, rpc, send, input or shell")
	}
	s.called = true
	spec, err := s.launcher.sideSpec(step.Args, step.TTY != cases.TTY{}, step.Env)
	if err != nil {
		return observe.Step{}, err
	}
	seen, err := s.launcher.runStep(ctx, spec, step)
	if err == nil && !seen.Succeeded {
		err = s.checkLaunch(step.Args, seen)
	}
	return seen, err
}
