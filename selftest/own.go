package selftest

import (
	"context"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// ownMutant is a mutated oracle that the user built. One case must catch it.
type ownMutant struct {
	name string
	side runner.Side

	mu sync.Mutex
	// best is the most telling attempt so far, and index the place of its case.
	best  *Mutant
	index int
}

func (s *study) openOwn(commands []string) {
	hide := s.session.Masker().Text
	for i, command := range commands {
		if slices.Contains(commands[:i], command) {
			continue
		}
		side, err := s.session.Variant(runner.Variant{Command: command})
		if err != nil {
			s.unfit = append(s.unfit, Mutant{Name: hide(command), Custom: true, Status: Inconclusive, Reason: hide(err.Error())})
			s.notices = append(s.notices, runner.Notice{Kind: "mutant-unfit", Exit: 2, Text: hide("--mutant: " + err.Error())})
			continue
		}
		s.own = append(s.own, &ownMutant{name: hide(command), side: side})
	}
}

// weight orders the attempts at one mutant by how much they say of the suite.
func weight(m Mutant) int {
	switch {
	case m.Status == Caught:
		return 5
	case m.Status == Survived && m.HiddenBy != "":
		return 4
	case m.Status == BlindSpot:
		return 3
	case m.Status == Inconclusive && m.Case != "":
		return 2
	case m.Status == Survived:
		return 1
	}
	return 0
}

func (o *ownMutant) try(ctx context.Context, e *exam, index int) error {
	o.mu.Lock()
	settled := o.best != nil && o.best.Caught && o.index < index
	o.mu.Unlock()
	if settled {
		return nil
	}
	m := e.tryOwn(ctx, o.side)
	m.Name, m.Custom = o.name, true

	o.mu.Lock()
	defer o.mu.Unlock()
	if o.best == nil || weight(m) > weight(*o.best) || weight(m) == weight(*o.best) && index < o.index {
		o.best, o.index = &m, index
	}
	return ctx.Err()
}

func (o *ownMutant) verdict() Mutant {
	if o.best == nil {
		return Mutant{Name: o.name, Custom: true, Status: Inconclusive, Reason: "no case could try it"}
	}
	return *o.best
}

func (e *exam) tryOwn(ctx context.Context, side runner.Side) Mutant {
	o, err := e.trial.Observe(ctx, side)
	inconclusive := func(err error) Mutant { return Mutant{Case: e.id, Status: Inconclusive, Reason: e.unfair(o, err)} }
	if e.unfair(o, err) != "" {
		return inconclusive(err)
	}
	if e.c.ExpectOnly {
		return e.holdToExpectations(ctx, o)
	}
	comparison, err := e.trial.Compare(ctx, e.runs[0], o, e.rules)
	if err != nil {
		return inconclusive(err)
	}
	if len(comparison.Differences) > 0 {
		d := comparison.Differences[0]
		return Mutant{Case: e.id, Channel: d.Channel, Status: Caught, Caught: true, Change: d.Cause}
	}

	// A rule is to blame only for what it does not also hide between the oracle's own runs.
	m := Mutant{Status: Survived}
	for _, channel := range observe.Channels {
		rule := e.hider(comparison, channel)
		if rule == nil || m.HiddenBy != "" && m.Status == Survived {
			continue
		}
		if self, err := e.trial.Compare(ctx, e.runs[0], e.runs[1], e.rules); err == nil && e.hider(self, channel) == nil {
			m = Mutant{Case: e.id, Channel: channel}
			e.blame(&m, rule, rule.Reason != "")
		}
	}
	return m
}

// holdToExpectations judges a mutant in a case that compares nothing.
func (e *exam) holdToExpectations(ctx context.Context, o *observe.Observation) Mutant {
	quirks, err := e.trial.Failures(ctx, e.runs[0])
	var failures []runner.Failure
	if err == nil {
		failures, err = e.trial.Failures(ctx, o)
	}
	switch {
	case err != nil:
		return Mutant{Case: e.id, Status: Inconclusive, Reason: e.unfair(o, err)}
	case len(failures) > 0 && len(quirks) == 0:
		return Mutant{Case: e.id, Channel: failures[0].Channel, Status: Caught, Caught: true}
	}
	return Mutant{Status: Survived}
}
