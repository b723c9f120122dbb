package runner

import (
	"context"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

// A driver runs one kind of step. To add a kind, state what it holds in
// cases/kind.go, write its driver in a file driver_KIND.go, and list it in drivers.
type driver interface {
	// run does the step's action once. What the side does wrong is part of the
	// returned step. An error means that there is nothing fair to compare.
	run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error)
	// describe writes the step's action into in, for reports and judges.
	describe(w inputWriter, step *cases.Step, in *Input)
	// usesSandbox reports whether the step needs the sandbox even on a url side.
	usesSandbox(side *cases.Side) bool
	// mayWrite reports whether the step may change the data of a url side.
	mayWrite(step *cases.Step, side *cases.Side) bool
}

// An omitter is a driver that can leave out the members, parameters and headers
// whose whole text is unknown. It must not change what the step points to.
type omitter interface {
	omit(step *cases.Step, isUnknown func(text string) bool)
}

var drivers = map[cases.Kind]driver{
	cases.KindArgs:    argsDriver{},
	cases.KindShell:   shellDriver{},
	cases.KindRequest: requestDriver{},
	cases.KindRPC:     rpcDriver{},
	cases.KindSend:    sendDriver{},
	cases.KindInput:   inputDriver{},
}

func driverOf(step *cases.Step) driver { return drivers[step.Kind()] }

func (s *stepRunner) act(ctx context.Context, step *cases.Step) (observe.Step, error) {
	return driverOf(step).run(ctx, s, step)
}
