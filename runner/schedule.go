package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

// A worker runs one case at a time, both of its sides on one workspace.
type worker struct {
	session *Session
	number  int
	home    *workspace
	// spare is the worker that Elsewhere uses.
	spare   *worker
	isSpare bool
}

// Each calls fn with a Trial for every case of list, in parallel but for the
// serial ones. The cases need not be the suite's. Each returns when all calls
// have, with ctx's error if it was cancelled and with any panic as an error.
func (s *Session) Each(ctx context.Context, list []*cases.Case, fn func(ctx context.Context, i int, t *Trial)) error {
	return s.redactError(s.each(ctx, list, new(atomic.Bool), fn))
}

func (s *Session) each(ctx context.Context, list []*cases.Case, stop *atomic.Bool, fn func(context.Context, int, *Trial)) error {
	errs := make([]error, len(s.workers))
	for start := 0; start < len(list); {
		// Cases run in batches that are all serial or all parallel. One batch ends before the
		// next begins.
		serial := s.serial(list[start])
		end := start + 1
		for end < len(list) && s.serial(list[end]) == serial {
			end++
		}
		workers := s.workers[:min(len(s.workers), end-start)]
		if serial {
			workers = workers[:1]
		}
		var next atomic.Int64
		next.Store(int64(start))
		var wg sync.WaitGroup
		for n, w := range workers {
			wg.Go(func() {
				for ctx.Err() == nil && !stop.Load() {
					i := int(next.Add(1)) - 1
					if i >= end {
						return
					}
					if err := w.try(list[i], func(t *Trial) { fn(ctx, i, t) }); errs[n] == nil {
						errs[n] = err
					}
				}
			})
		}
		wg.Wait()
		start = end
	}
	return errors.Join(append(errs, ctx.Err())...)
}

func (w *worker) try(c *cases.Case, fn func(*Trial)) (err error) {
	t := &Trial{session: w.session, worker: w, c: c, store: new(observe.Store)}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("case %s: %s", c.ID, panicText(cause))
		}
		err = errors.Join(err, t.store.Close())
	}()
	fn(t)
	return nil
}

func (s *Session) serial(c *cases.Case) bool {
	if s.reuse {
		return true
	}
	if c.Serial != nil {
		return *c.Serial
	}
	return s.writesToURL(c)
}

// live reports whether running a case may change something that lockstep did
// not start.
func (s *Session) live(c *cases.Case) bool {
	if c.Live != nil {
		return *c.Live
	}
	hasCleanup := func(side *liveSide) bool { return side.config.Cleanup != "" }
	isSet := func(secret string) bool { return !caseVariable(c, secret).Unset }
	return len(c.PassEnv) > 0 || c.Cleanup != "" || s.writesToURL(c) ||
		slices.ContainsFunc(s.sides, hasCleanup) || slices.ContainsFunc(s.suite.Secrets, isSet)
}

func (s *Session) writesToURL(c *cases.Case) bool {
	for _, side := range s.sides {
		for i := range c.Steps {
			if step := &c.Steps[i]; side.config.URL != "" && driverOf(step).mayWrite(step, &side.config) {
				return true
			}
		}
	}
	return false
}
