package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// A stepSpan is the time in which a step ran, counted as Request.At is.
type stepSpan struct {
	id       string
	from, to time.Duration
}

// pacedRun is the context key of a run that lets the side fall quiet after each step.
type pacedRun struct{}

// endStep notes which requests belong to step i. Those of a command that has ended are
// certain. A process that lives on may call the stub later, for an earlier step.
func (s *stepRunner) endStep(ctx context.Context, i int) error {
	l, step := s.traffic, &s.c.Steps[i]
	if len(s.c.Steps) == 1 {
		return nil
	}
	if !s.side.isEndpoint() && s.conn.stdio == nil && !l.livesOn {
		err := l.collect()
		for n := l.placed; n < len(s.o.Traffic); n++ {
			s.o.Traffic[n].Step = step.ID
		}
		l.placed = len(s.o.Traffic)
		l.livesOn = s.c.Stub != nil && i < len(s.c.Steps)-1 && s.workspace.box.Activity() != sandbox.Empty
		l.stepStart = time.Since(l.began)
		return err
	}
	// A step that polls, or a script that sleeps, may be waiting for an earlier step's request.
	if step.Eventually == 0 && step.Kind() != cases.KindShell {
		l.spans = append(l.spans, stepSpan{step.ID, l.stepStart, time.Since(l.began)})
	}
	if l.paced = ctx.Value(pacedRun{}) != nil; l.paced && i < len(s.c.Steps)-1 {
		s.idle.await(ctx)
		l.stub.Settle(ctx, max(s.c.Settle, freshSettle))
	}
	l.stepStart = time.Since(l.began)
	return nil
}

// placeByTime gives each request the step during which it arrived. In a paced run no
// earlier step has work left, so that step also made the request.
func (l *trafficLog) placeByTime() {
	for _, span := range l.spans {
		for n := range l.o.Traffic {
			if r := &l.o.Traffic[n]; r.Step == "" && span.from <= r.At && r.At < span.to {
				if r.During = span.id; l.paced {
					r.Step = span.id
				}
			}
		}
	}
}

// compareSteps looks again at a request that reached the stub during different steps of
// two servers. It may only have been slow, so both sides run once more, paced.
func (j *judgement) compareSteps(ctx context.Context) error {
	s := j.session
	inOtherSteps := func(oracle, candidate *Observation) (bool, error) {
		comparison, err := j.Compare(ctx, oracle, candidate, j.c.Normalize)
		return slices.ContainsFunc(comparison.Differences, func(d Difference) bool { return strings.HasSuffix(d.Cause, differ.StepCause) }), err
	}
	a, b := j.oracle[0], j.candidate[0]
	arrived := func(r observe.Request) bool { return r.During != "" }
	if !slices.ContainsFunc(a.Traffic, arrived) && !slices.ContainsFunc(b.Traffic, arrived) {
		return nil
	}
	if a, b = byArrival(a), byArrival(b); slices.EqualFunc(a.Traffic, b.Traffic, observe.Request.Equal) {
		return nil
	}
	if suspect, err := inOtherSteps(a, b); !suspect {
		return err
	}
	if s.reuse || s.live(j.c) && !j.allowLive() {
		j.hint("a request reached the stub during another step, and the case is live, so it was not run again to see whether the request was only slow; a step's own \"expect: {traffic: ...}\" checks it")
		return nil
	}
	var pair [2]*Observation
	for i, side := range [...]Side{s.oracle, j.candidateSide()} {
		o, err := j.Observe(context.WithValue(ctx, pacedRun{}, true), side)
		if o == nil {
			return err
		}
		pair[i], j.cleanupErr = o, errors.Join(j.cleanupErr, err)
	}
	certain, err := inOtherSteps(pair[0], pair[1])
	if certain {
		j.oracle, j.candidate = append(j.oracle, pair[0]), append(j.candidate, pair[1])
	}
	return err
}

// byArrival returns a copy in which each request belongs to the step during which it arrived.
func byArrival(o *Observation) *Observation {
	o = observe.Clone(o)
	for i := range o.Traffic {
		if r := &o.Traffic[i]; r.Step == "" {
			r.Step = r.During
		}
	}
	return o
}
