package selftest

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

const reasonTimeout = "it timed out"

// observe runs the case on a mutant. specs returns the change for each step, or nil.
// Setup, login and cleanup run against the unchanged oracle.
func (cc *caseCheck) observe(ctx context.Context, specs func(step int) *mutation.Spec) (*observe.Observation, error) {
	control, err := mutation.Listen(cc.parent.newSocket())
	if err != nil {
		return nil, err
	}
	defer control.Close()

	variant := runner.Variant{Wrapper: control.Wrapper(), Traffic: control.RequestRelay}
	if cc.oracle.Command == nil {
		variant.Traffic, variant.Front = control.RequestProxy, control.ResponseProxy
	}
	last := specs(len(cc.c.Steps) - 1)
	onFiles := last != nil && last.Op.OnFiles()
	if cc.oracle.Serve != nil && onFiles {
		control.SetSpec(last) // the server starts before the first step
	}
	variant.Step = func(step int) {
		if step < 0 {
			if onFiles {
				control.AlterFiles()
			}
			// A server may send requests after its last answer, so the spec stays active.
			if cc.oracle.Serve == nil || last == nil || !last.Op.OnRequests() || cc.c.Cleanup+cc.oracle.Cleanup != "" {
				control.SetSpec(nil)
			}
			return
		}
		spec := specs(step)
		if signal := cc.c.Steps[step].Signal; spec != nil && signal != nil {
			spec = new(*spec)
			spec.GroupSignal = signal.Name
		} else if spec != nil && cc.c.Steps[step].Dialog != nil {
			// Ctrl-C goes to the whole group too.
			spec = new(*spec)
			spec.GroupSignal = "SIGINT"
		}
		control.SetSpec(spec)
	}
	side, err := cc.parent.session.Variant(variant)
	if err != nil {
		return nil, err
	}
	o, err := cc.trial.Observe(ctx, side)
	if err == nil {
		o.Facts.PIDs = append(o.Facts.PIDs, control.Children()...)
		cc.claimPIDs(o)
	}
	return o, err
}

// launch runs the mutant for a target. rule is the one that is expected to hide it.
// There is no mutant if the target turns out to be noise.
func (cc *caseCheck) launch(ctx context.Context, t target, rule *normalize.Rule) (*Mutant, error) {
	m := &Mutant{Name: t.name, Channel: t.channel, Case: cc.id, Change: cc.mask(t.change), Status: Inconclusive}
	o, err := cc.observe(ctx, func(step int) *mutation.Spec {
		switch {
		case step == t.step, t.spec.Op.OnRequests():
		case t.spec.Op.OnFiles() && (step == len(cc.c.Steps)-1 || cc.keepsRunning()):
		case t.spec.Op == mutation.StreamToken && cc.keepsRunning() && t.channel == observe.ChannelResponse:
		default:
			return nil
		}
		return &t.spec
	})
	if m.Reason = cc.inconclusiveReason(o, err); m.Reason != "" {
		return m, ctx.Err()
	}
	if t.simulated {
		o = observe.Clone(o)
		t.apply(o)
	}
	if t.read(o) == t.read(cc.runs[0]) {
		m.Reason = "the change did not reach what is observed"
		return m, nil
	}
	if t.hasChange != nil && !t.hasChange(o) {
		return nil, nil
	}
	comparison, err := cc.trial.Compare(ctx, cc.runs[0], o, cc.rules)
	if err != nil {
		m.Reason = cc.inconclusiveReason(o, err)
		return m, ctx.Err()
	}
	if cc.differsAt(comparison, t) {
		m.Status, m.Caught = Caught, true
		return m, nil
	}
	if rule == nil {
		// The dry run expected no rule to hide the target, so the extra runs of stable are
		// still due.
		if rule = cc.hidingRule(comparison, t.channel); rule == nil {
			m.Reason = "the change fell under an always-on mask"
			return m, nil
		}
		if stable, err := cc.stable(ctx, t, rule); !stable {
			return nil, err
		}
	}
	cc.markHidden(m, rule, declares(rule, t))
	return m, nil
}

// inconclusiveReason says why a mutant's run proves nothing, or returns "".
func (cc *caseCheck) inconclusiveReason(o *observe.Observation, err error) string {
	if err != nil {
		line, _, _ := strings.Cut(err.Error(), "\n")
		return cc.mask(line)
	}
	for _, step := range o.Steps {
		switch {
		case step.Exit.Ending == observe.TimedOut:
			return reasonTimeout
		case step.Exit.Ending == observe.OverLimit:
			return "it passed the limit " + step.Exit.Detail
		case strings.Contains(head(&step.Stderr, scannedBytes), mutation.FailedToWrap):
			return "it could not start"
		}
	}
	return ""
}

// hidingRule returns a rule that hid something on a channel. It prefers one without a reason.
func (cc *caseCheck) hidingRule(comparison runner.Comparison, channel string) (found *normalize.Rule) {
	for _, hidden := range comparison.Hidden {
		for i := range cc.rules {
			rule := &cc.rules[i]
			if hidden.Channel == channel && cc.mask(rule.String()) == hidden.Rule && (found == nil || found.Reason != "") {
				found = rule
			}
		}
	}
	return found
}

func (cc *caseCheck) markHidden(m *Mutant, rule *normalize.Rule, declared bool) {
	bare := *rule
	bare.Reason = ""
	m.Status, m.HiddenBy, m.Source = Survived, cc.mask(bare.String()), rule.Source
	if declared {
		m.Status, m.Reason = BlindSpot, cc.mask(rule.Reason)
	}
}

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
