package selftest

import (
	"context"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// customMutant is a mutated oracle that the user built. One case must catch it.
type customMutant struct {
	// side is nil if the mutant cannot be started.
	side runner.Side

	mu sync.Mutex
	// best is the attempt with the highest rank so far, in the case at index.
	best  Mutant
	index int
}

func (s *suiteCheck) openCustom(commands []string) {
	mask := s.session.Masker().Text
	for i, command := range commands {
		if slices.Contains(commands[:i], command) {
			continue
		}
		m := &customMutant{best: Mutant{Name: mask(command), Custom: true, Status: Inconclusive, Reason: "no case could try it"}}
		if side, err := s.session.Variant(runner.Variant{Command: command}); err != nil {
			m.best.Reason = mask(err.Error())
			s.notices = append(s.notices, runner.Notice{Kind: "mutant-unfit", Exit: 2, Text: "--mutant: " + err.Error()})
		} else {
			m.side = side
		}
		s.customs = append(s.customs, m)
	}
}

// rank orders the attempts at one mutant. The report shows the highest.
func rank(m Mutant) int {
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

func (o *customMutant) try(ctx context.Context, cc *caseCheck, index int) error {
	o.mu.Lock()
	settled := o.side == nil || o.best.Caught && o.index < index
	o.mu.Unlock()
	if settled {
		return nil
	}
	m := cc.tryCustom(ctx, o.side)

	o.mu.Lock()
	defer o.mu.Unlock()
	if rank(m) > rank(o.best) || rank(m) == rank(o.best) && index < o.index {
		m.Name, m.Custom = o.best.Name, true
		o.best, o.index = m, index
	}
	return ctx.Err()
}

func (cc *caseCheck) tryCustom(ctx context.Context, side runner.Side) Mutant {
	o, err := cc.trial.Observe(ctx, side)
	inconclusive := func(err error) Mutant {
		return Mutant{Case: cc.id, Status: Inconclusive, Reason: cc.inconclusiveReason(o, err)}
	}
	if cc.inconclusiveReason(o, err) != "" {
		return inconclusive(err)
	}
	if cc.c.ExpectOnly {
		return cc.checkExpectations(ctx, o)
	}
	comparison, err := cc.trial.Compare(ctx, cc.runs[0], o, cc.rules)
	if err != nil {
		return inconclusive(err)
	}
	if len(comparison.Differences) > 0 {
		d := comparison.Differences[0]
		return Mutant{Case: cc.id, Channel: d.Channel, Status: Caught, Caught: true, Change: d.Cause}
	}

	// Report a rule only if it hides nothing on that channel between two runs of the oracle.
	m := Mutant{Status: Survived}
	for _, channel := range observe.Channels {
		rule := cc.hidingRule(comparison, channel)
		if rule == nil || m.HiddenBy != "" && m.Status == Survived {
			continue
		}
		if self, err := cc.trial.Compare(ctx, cc.runs[0], cc.runs[1], cc.rules); err == nil && cc.hidingRule(self, channel) == nil {
			m = Mutant{Case: cc.id, Channel: channel}
			cc.markHidden(&m, rule, rule.Reason != "")
		}
	}
	return m
}

// checkExpectations judges a mutant in a case that compares nothing.
func (cc *caseCheck) checkExpectations(ctx context.Context, o *observe.Observation) Mutant {
	quirks, err := cc.trial.Failures(ctx, cc.runs[0])
	var failures []runner.Failure
	if err == nil {
		failures, err = cc.trial.Failures(ctx, o)
	}
	switch {
	case err != nil:
		return Mutant{Case: cc.id, Status: Inconclusive, Reason: cc.inconclusiveReason(o, err)}
	case len(failures) > 0 && len(quirks) == 0:
		return Mutant{Case: cc.id, Channel: failures[0].Channel, Status: Caught, Caught: true}
	}
	return Mutant{Status: Survived}
}
