package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

// Trial is one case on one worker. Every side that it observes runs in the same
// place, and the observations can be read until the trial ends.
type Trial struct {
	session *Session
	worker  *worker
	c       *cases.Case
	store   *observe.Store
	// runs tells under which placeholders an observation was made.
	runs map[*Observation]*runState
	// observed holds every observation of the case so far.
	observed []*Observation
	// recorded holds what an upstream answered the case's first run.
	recorded    *observe.Facts
	preparation *preparation
	hints       []string
	// tape is nil without a store.
	tape *tape
	// turns is nil unless both sides are under way.
	turns *turns
	// shared is nil unless the case runs on several candidates.
	shared *oracleRuns
	// answer is what the oracle has already replied. Its first run takes that.
	answer      *observe.Proxied
	answerTaken bool
}

// Case returns the trial's case.
func (t *Trial) Case() *cases.Case { return t.c }

// Sides returns the sides of the trial's session.
func (t *Trial) Sides() (oracle, candidate Side) { return t.session.oracle, t.candidateSide() }

// Masker returns the masker of the suite's secrets.
func (t *Trial) Masker() *normalize.Masker { return t.session.masker }

// Store returns the store of the trial's blobs.
func (t *Trial) Store() *observe.Store { return t.store }

// Live reports whether running the case again could change something: outside
// lockstep, or in a server that later cases will meet.
func (t *Trial) Live() bool { return t.session.reuse || t.session.live(t.c) }

// Skip returns why the case cannot run here, or "".
func (t *Trial) Skip(ctx context.Context) string {
	return t.session.masker.Text(t.skip(ctx))
}

func (t *Trial) skip(ctx context.Context) string {
	if t.replaying() {
		return t.tape.Skip
	}
	needs := t.c.Requires
	if t.c.Skip != "" || needs == nil {
		return t.c.Skip
	}
	if len(needs.OS) > 0 && !slices.Contains(needs.OS, runtime.GOOS) {
		return fmt.Sprintf("requires the system %s, and this is %s", strings.Join(needs.OS, " or "), runtime.GOOS)
	}
	var unmet []string
	for _, name := range needs.Env {
		if value, _ := t.session.suite.Variable(name); value == "" {
			unmet = append(unmet, "the variable "+name+", which is not set")
		}
	}
	for _, name := range needs.Commands {
		if strings.Contains(name, "/") {
			if _, err := findExecutable(name, t.session.suite.Dir); err != nil {
				unmet = append(unmet, "the command "+name+", which is missing or not executable")
			}
		} else if _, err := exec.LookPath(name); err != nil {
			unmet = append(unmet, "the command "+name+", which is not on PATH")
		}
	}
	if len(unmet) > 0 {
		return "requires " + strings.Join(unmet, ", and ")
	}
	if needs.Script != "" {
		ctx, cancel := context.WithTimeout(ctx, t.scriptTimeout())
		defer cancel()
		if out, err := t.session.hostScript(needs.Script, t.lookup).logged(ctx); err != nil {
			line, _, _ := strings.Cut(strings.TrimSpace(needs.Script), "\n")
			return fmt.Sprintf("requires the script %q, which failed: %v%s", line, err, tail(out, t.session.masker.Text))
		}
	}
	return ""
}

// Observe runs the case on a side, from setup to cleanup. The observation is
// raw: it must be masked before any of it is shown or kept. When only the
// cleanup failed, or the oracle did not end as "recorded" says, the observation
// comes with the error.
func (t *Trial) Observe(ctx context.Context, side Side) (*Observation, error) {
	o, err := t.runSide(ctx, side)
	t.shareSecrets(o)
	if o != nil && t.recorded == nil && t.hasUpstream() && sameSide(side, t.recorder()) {
		t.saveRecording(o.Facts)
	}
	if o != nil && sameSide(side, t.session.oracle) {
		t.noteFailure(o)
		err = errors.Join(t.checkRecorded(o), err)
	}
	return o, t.session.redactError(err)
}

// sameSide is ==, which would panic for a caller's Side that is a map or holds one.
func sameSide(a, b Side) bool {
	if reflect.ValueOf(a).Comparable() {
		return a == b
	}
	return reflect.DeepEqual(a, b)
}

// Mask returns o with the always-on masks applied.
func (t *Trial) Mask(o *Observation) (*Observation, error) {
	return t.session.masker.Mask(t.store, o)
}

// NormalizeOptions returns what the case's rules need in order to run.
func (t *Trial) NormalizeOptions() normalize.Options {
	return normalize.Options{
		Store:       t.store,
		Depth:       t.session.suite.Limits.Depth,
		OutputBytes: t.session.suite.Limits.OutputBytes,
		Vars:        t.lookup,
		Filter: func(ctx context.Context, script string, in observe.Blob) (observe.Blob, error) {
			return t.session.hostScript(script, t.lookup).pipe(ctx, max(t.timeout(nil), defaultTimeout), t.store, in.Reader())
		},
	}
}

// Elsewhere calls fn with the same case in a second sandbox, which has a path of
// another length, and another stub address and port.
func (t *Trial) Elsewhere(ctx context.Context, fn func(*Trial)) error {
	w := t.worker
	if w.spare == nil {
		w.spare = &worker{session: w.session, number: w.number, isSpare: true}
	}
	fn(&Trial{session: t.session, worker: w.spare, c: t.c, store: t.store, recorded: t.recorded, preparation: t.preparation})
	return ctx.Err()
}

func (t *Trial) timeout(step *cases.Step) time.Duration {
	if step != nil && step.Timeout > 0 {
		return step.Timeout
	}
	return cmp.Or(max(t.session.options.Timeout, 0), max(t.c.Timeout, 0), defaultTimeout)
}

func (t *Trial) scriptTimeout() time.Duration { return max(t.timeout(nil), leastScriptTimeout) }

func (t *Trial) hint(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(t.hints, text) {
		t.hints = append(t.hints, text)
	}
}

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
					// The worker that has a case's first candidate takes the others too.
					if i > start && sameCase(list[i-1], list[i]) {
						continue
					}
					last := i + 1
					for last < end && sameCase(list[last-1], list[last]) {
						last++
					}
					errs[n] = cmp.Or(errs[n], w.tryEach(list[i:last], func(offset int, t *Trial) bool {
						fn(ctx, i+offset, t)
						return ctx.Err() == nil && !stop.Load()
					}))
				}
			})
		}
		wg.Wait()
		start = end
	}
	return errors.Join(append(errs, ctx.Err())...)
}

func (w *worker) try(c *cases.Case, fn func(*Trial)) error {
	return w.tryEach([]*cases.Case{c}, func(_ int, t *Trial) bool {
		fn(t)
		return true
	})
}

func (t *Trial) keepState(o *Observation, state *runState) {
	if t.runs == nil {
		t.runs = map[*Observation]*runState{}
	}
	t.runs[o] = state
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

// repeatable reports whether one more run of a case changes nothing: neither outside
// lockstep, nor in a server that later cases will meet.
func (s *Session) repeatable(c *cases.Case) bool {
	writes := func(side *liveSide) bool {
		return side.reuses() && slices.ContainsFunc(c.Steps, func(step cases.Step) bool {
			return step.StartsProgram() || driverOf(&step).mayWrite(&step, &side.config)
		})
	}
	return !s.live(c) && (c.Live != nil || !slices.ContainsFunc(s.sides, writes))
}

func (s *Session) writesToURL(c *cases.Case) bool {
	for _, side := range s.sides {
		if side.config.URL != "" && side.hasScripts(c) {
			return true
		}
		for i := range c.Steps {
			if step := &c.Steps[i]; side.config.URL != "" && driverOf(step).mayWrite(step, &side.config) {
				return true
			}
		}
	}
	return false
}
