package runner

import (
	"context"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// rpcDriver makes one call over Connect, gRPC or gRPC-Web.
type rpcDriver struct{}

func (rpcDriver) usesSandbox(*cases.Side) bool { return false }

func (rpcDriver) mayWrite(*cases.Step, *cases.Side) bool { return true }

func (rpcDriver) describe(w inputWriter, step *cases.Step, in *Input) {
	in.Request, in.Body = w.text(step.RPC.Method), w.value(codec.NewArray(step.RPC.Messages...))
}

func (rpcDriver) run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error) {
	if s.conn.http == nil {
		return observe.Step{}, errNotAnEndpoint
	}
	return s.conn.exchange(ctx, step, func(ctx context.Context) (observe.Step, error) {
		return s.conn.http.RPC(ctx, step.RPC, s.conn.headers())
	})
}
