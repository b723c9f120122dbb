package runner

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// startupFiles holds the files that a server wrote before its first step. They can be
// read until the trial ends.
type startupFiles struct {
	trial *Trial
	o     *Observation
}

// startAndCompareFiles starts the side's server. With "reuse", a case compares only its
// own changes, so that its verdict does not depend on which case came first. The files
// that the servers write as they start are compared here, and a difference is a notice.
func (c *connection) startAndCompareFiles(ctx context.Context) error {
	s, ws, side := c.session, c.workspace, c.side
	if !s.reuse || len(s.sides) != 2 || side.variant != nil || side.startup.o != nil {
		return c.launcher.startServer(ctx)
	}
	before, beforeErr := ws.box.Snapshot(c.trial.store, s.suite.Limits)
	if err := c.launcher.startServer(ctx); err != nil {
		return err
	}
	(&idleWaiter{runState: c.runState, conn: c}).await(ctx)
	after, err := ws.box.Snapshot(c.trial.store, s.suite.Limits)
	if err = cmp.Or(beforeErr, err); err != nil {
		return fmt.Errorf("reading the sandbox: %w", err)
	}
	side.startup = startupFiles{c.trial, &Observation{Files: changes(before, after), Facts: c.o.Facts}}
	side.startup.o.Facts.End = time.Now()
	oracle, candidate := &s.sides[0].startup, &s.sides[1].startup
	if oracle.trial != candidate.trial {
		return nil
	}
	outcome, err := s.masker.Apply(ctx, c.c.Normalize, oracle.o, candidate.o, c.trial.NormalizeOptions())
	if err != nil {
		return fmt.Errorf("comparing the files that the servers wrote as they started: %w", err)
	}
	var paths []string
	for _, file := range changes(outcome.Oracle.Files, outcome.Candidate.Files) {
		paths = append(paths, file.Path)
	}
	if len(paths) > 0 {
		s.notify("startup-files", s.strictExit(), `the servers wrote different files as they started (%s), which no case compares under "reuse"; `+
			`run without "reuse" to see the differences, or ignore the files with a rule`, strings.Join(paths[:min(len(paths), 5)], ", "))
	}
	return nil
}
