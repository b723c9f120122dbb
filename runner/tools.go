package runner

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/cases"
)

// Tools asks the oracle, which is an MCP server, for its tools. It prepares the sandbox
// as the trial's case does, but runs none of its steps. It returns the input schema of each
// tool by its name, not masked.
func (t *Trial) Tools(ctx context.Context) (tools map[string]*cases.Value, err error) {
	l, ok := t.session.oracle.(*liveSide)
	if !ok {
		return nil, errors.New("a frozen oracle cannot be asked")
	}
	// A suite may leave the handshake to its cases.
	side := &liveSide{session: l.session, role: l.role, origin: l.origin, config: l.config, named: new(namedFiles), program: l.program, startErr: l.startErr, info: l.info}
	side.config.MCP = true
	defer side.closeClients()
	r, err := side.newRun(t)
	if err != nil {
		return nil, t.session.redactError(err)
	}
	err = r.withCleanup(ctx, func(ctx context.Context) (err error) {
		if err := r.prepare(ctx); err != nil {
			return err
		}
		if err := r.steps.startSession(ctx, &t.c.Steps[0]); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, t.scriptTimeout())
		defer cancel()
		if r.conn.stdio != nil {
			tools, err = r.conn.stdio.Tools(ctx)
		} else {
			tools, err = r.conn.http.Tools(ctx, r.conn.headers())
		}
		return err
	})
	return tools, t.session.redactError(err)
}
