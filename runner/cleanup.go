package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// cleaner runs the cleanup scripts, and keeps them in the journal until then.
type cleaner struct {
	*runState
	launcher *launcher
	pending  *pendingCleanup
}

func (c *cleaner) writeJournal(forwarded bool) (err error) {
	if len(c.scripts()) == 0 {
		return nil
	}
	c.pending, err = c.session.journal.add(cleanupRecord{
		Version: journalVersion, Case: c.c.ID, Side: c.side.origin, Target: c.side.Info().Target,
		Run: c.session.id, Worker: c.trial.worker.number, Forwarded: forwarded,
	})
	if err != nil {
		return fmt.Errorf("noting the cleanup that will be due: %w", err)
	}
	return nil
}

func (c *cleaner) scripts() []cases.Field {
	return slices.DeleteFunc([]cases.Field{{Name: "cleanup", Value: c.c.Cleanup}, {Name: "the side's cleanup", Value: c.side.config.Cleanup}},
		func(script cases.Field) bool { return script.Value == "" })
}

// run runs the case's cleanup and then the side's. The second runs even if the first
// fails.
func (c *cleaner) run(ctx context.Context) error {
	var errs []error
	for _, script := range c.scripts() {
		// A script stops where it needs a name that has no value: "DELETE /notes/${{ id }}"
		// must never become "DELETE /notes/". The step that failed to capture the name is
		// already reported, so this is only a hint.
		text, values, missing, err := placeholder.Partial(script.Value, c.lookup)
		lack, stopped := errors.AsType[*placeholder.MissingError](err)
		if stopped {
			missing = []string{lack.Name}
		} else if err == nil {
			_, err = c.launcher.runExpanded(ctx, script.Name, text, values)
			stopped = err != nil && len(missing) > 0 && strings.Contains(err.Error(), placeholder.NoValue)
		}
		// A variable that the caller did not set is an error, since no step explains it.
		if stopped && !slices.ContainsFunc(missing, func(name string) bool { return strings.HasPrefix(name, "env.") }) {
			c.trial.hint("%s: %s was never captured, so look for what is left: %v", c.side.role, strings.Join(missing, ", "), err)
			continue
		}
		errs = append(errs, err)
	}
	return errors.Join(append(errs, c.pending.done())...)
}

// Cleanup finishes the cleanups that killed runs of a suite left pending, and
// then runs its leak check. The report has a case for each cleanup.
func Cleanup(ctx context.Context, suite *cases.Suite, options Options) (*Report, error) {
	records := newJournal(suite).abandoned()
	options.Command, options.Jobs = "cleanup", 1
	s, err := newSession(suite, options)
	if err != nil {
		return nil, err
	}
	// A cleanup compares nothing, so it needs only the sides that the suite has.
	for _, origin := range []*string{&s.mode.oracle, &s.mode.candidate} {
		if config, standIn := s.source(*origin); standIn == nil && !isNamed(config) {
			*origin = ""
		}
	}
	if err := s.open(ctx); err != nil {
		return nil, s.abandon(err)
	}
	var results []*Result
	for _, path := range records {
		if ctx.Err() != nil {
			break
		}
		if r := s.finishCleanup(ctx, path); r != nil {
			results = append(results, r)
		}
	}
	return s.Finish(ctx, results), nil
}

func (s *Session) finishCleanup(ctx context.Context, path string) *Result {
	pending, record, err := adoptCleanup(path)
	if errors.Is(err, errCleanupTaken) {
		return nil
	}
	r := &Result{ID: path, Verdict: Passed, Differences: []Difference{}}
	if err == nil {
		defer pending.release()
		r.ID = record.Case + " (" + record.Side + ")"
		err = s.redoCleanup(ctx, record, r)
	}
	if err == nil {
		err = pending.done()
	}
	if err != nil {
		r.Verdict = Error
		r.Reason = fmt.Sprintf("%v\nit stays pending until it succeeds, or %s is deleted", err, path)
	}
	return r
}

func (s *Session) redoCleanup(ctx context.Context, record cleanupRecord, r *Result) error {
	at := slices.IndexFunc(s.suite.Cases, func(c *cases.Case) bool { return c.ID == record.Case })
	if at < 0 {
		return fmt.Errorf("the suite no longer has the case %q", record.Case)
	}
	c := s.suite.Cases[at]
	r.Index, r.Family, r.Severity = at, c.Family, c.Severity
	which := slices.IndexFunc(s.sides, func(side *liveSide) bool { return side.origin == record.Side })
	if which < 0 {
		return fmt.Errorf("the suite names no %s: give the one of the killed run with --%[1]s", record.Side)
	}
	side := s.sides[which]
	if target := side.Info().Target; target != record.Target {
		return fmt.Errorf("the killed run's %s was %s, and is now %s: give the same one with --%[1]s", record.Side, record.Target, target)
	}
	var runErr error
	err := s.workers[0].try(c, func(t *Trial) {
		run, err := side.newRun(t)
		if err != nil {
			runErr = err
			return
		}
		run.traffic.resumed, run.traffic.forwarded = true, record.Forwarded
		run.bind("run", codec.NewString(record.Run))
		run.bind("worker", number(record.Worker))
		for name, value := range record.values {
			run.bind(name, value)
		}
		runErr = run.withCleanup(ctx, func(ctx context.Context) error {
			if err := run.files.create(); err != nil || side.config.Serve == nil {
				return err
			}
			return run.starter.start(ctx)
		})
		if runErr == nil && len(t.hints) > 0 && record.withheld {
			runErr = errors.New("it needs a secret capture, and those are not written down")
		}
		r.Hints = t.hints
	})
	return errors.Join(runErr, err)
}
