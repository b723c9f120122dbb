package selftest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

// planner lists the changes that could be made to what an oracle did in one case.
type planner struct {
	c      *cases.Case
	oracle cases.Side
	rules  []normalize.Rule
	// runs holds two raw runs of the oracle or more, and normalized the first after the rules.
	runs       []*observe.Observation
	normalized *observe.Observation
	mask       func(string) string
	store      *observe.Store
	// untried counts the changes that the rules seem to hide, and that a bound left out.
	untried int
}

// targets lists first what the rules seem to hide, since the search may be cut short.
func (p *planner) targets() []target {
	var list []target
	for i := range p.runs[0].Steps {
		if p.runs[0].Steps[i].Response != nil {
			list = append(list, p.responseTargets(i)...)
		} else if p.oracle.Command != nil {
			list = append(list, p.processTargets(i)...)
		}
	}
	list = slices.Concat(list, p.fileTargets(), p.trafficTargets(), p.stateTargets())
	rank := func(t target) int {
		switch {
		case t.order.Swap.Old == "":
			return 0
		case t.suspect:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(list, func(a, b target) int { return rank(a) - rank(b) })
	return list
}

// spared reports whether the case itself depends on a token of a slot: a signal
// waits for it, or it is part of a captured value that is masked in any case.
func (p *planner) spared(s slot, token string) bool {
	if s.step != anyStep {
		if signal := p.c.Steps[s.step].Signal; signal != nil && signal.On != "" && (strings.Contains(signal.On, token) || strings.Contains(token, signal.On)) {
			return true
		}
	}
	return slices.ContainsFunc(p.runs[0].Facts.Captures, func(c observe.Capture) bool {
		return (c.Volatile || c.Secret) && c.Value != nil && slices.ContainsFunc(mutation.Tokens(c.Value.Plain()), func(t mutation.Token) bool {
			return t.Text == token
		})
	})
}

// action returns what the side is really given at a step.
func (p *planner) action(step int) *cases.Step {
	if p.c.Steps[step].Input != nil && p.oracle.Ask != nil {
		return &p.oracle.Ask.Step
	}
	return &p.c.Steps[step]
}

// resident reports whether one process of the oracle lives through the case.
func (p *planner) resident() bool {
	for i := range p.c.Steps {
		if p.action(i).Send != nil {
			return true
		}
	}
	return p.oracle.Serve != nil
}

// stepOf returns a step of o, or an empty one if o ended before it.
func stepOf(o *observe.Observation, i int) *observe.Step {
	if i >= len(o.Steps) {
		return &observe.Step{Exit: observe.Exit{Ending: observe.Broken}}
	}
	return &o.Steps[i]
}

func (p *planner) stepName(i int) string {
	if len(p.c.Steps) == 1 {
		return ""
	}
	return "step " + p.c.Steps[i].ID
}

func (p *planner) processTargets(i int) []target {
	exit := p.runs[0].Steps[i].Exit
	other := observe.Exit{Code: mutation.OtherCode(exit.Code)}
	change := fmt.Sprintf("%s became %s", exit, other)
	if exit.Ending == observe.Signaled {
		change = exit.String() + " became an exit code"
	}
	list := []target{{
		name: "exit-code", channel: observe.ChannelExit, step: i, order: mutation.Order{Op: mutation.ExitCode},
		change:   describe(p.stepName(i), change),
		read:     func(o *observe.Observation) string { return stepOf(o, i).Exit.String() },
		rehearse: func(o *observe.Observation) { o.Steps[i].Exit = other },
	}}
	for fd, channel := range []string{1: observe.ChannelStdout, 2: observe.ChannelStderr} {
		stream := func(o *observe.Observation) *observe.Content {
			if fd == 1 {
				return &stepOf(o, i).Stdout
			}
			return &stepOf(o, i).Stderr
		}
		size := stream(p.runs[0]).Bytes.Len()
		if channel == "" || size == 0 {
			continue
		}
		s := slot{
			target: target{name: channel, channel: channel, step: i, order: mutation.Order{Op: mutation.StreamToken, Streams: []int{fd}}},
			place:  p.stepName(i), byClass: true, indirect: p.c.Steps[i].Shell != "", get: stream,
			set: func(o *observe.Observation, text string) { *stream(o) = observe.Text(text) },
		}
		if s.indirect && fd == 1 {
			s.order.Streams = []int{1, 2} // a script may have sent either to its stdout
		}
		list = append(list, p.tokenTargets(s)...)
		// A signal that waits for a line would wait for ever while its newline is held back.
		if signal := p.c.Steps[i].Signal; size <= mutatedBytes && (signal == nil || !strings.HasSuffix(signal.On, "\n")) {
			list = append(list, p.newlineTarget(s, fd))
		}
	}
	return list
}

func (p *planner) newlineTarget(s slot, fd int) target {
	// All the newlines at the end count, since the text may end in a blank line.
	ending := func(o *observe.Observation) string {
		blob := s.get(o).Bytes
		end, _ := blob.Slice(max(0, blob.Len()-64), blob.Len()).Bytes()
		return string(end[len(strings.TrimRight(string(end), "\n")):])
	}
	t := s.target
	t.name, t.read = s.name+"-newline", ending
	t.order = mutation.Order{Op: mutation.FinalNewline, Streams: []int{fd}}
	t.change = describe(s.place, "the final newline was dropped")
	if ending(p.runs[0]) == "" {
		t.change = describe(s.place, "a final newline was added")
	}
	t.rehearse = func(o *observe.Observation) {
		text, dropped := strings.CutSuffix(head(s.get(o), mutatedBytes), "\n")
		if !dropped {
			text += "\n"
		}
		s.set(o, text)
	}
	return t
}

// stateTargets changes what the observe scripts print. The state behind them is
// in a store that only the oracle knows how to alter.
func (p *planner) stateTargets() (list []target) {
	for i, state := range p.runs[0].State {
		get := func(o *observe.Observation) *observe.Content {
			if i >= len(o.State) {
				return new(observe.Content)
			}
			return &o.State[i].Content
		}
		list = append(list, p.tokenTargets(slot{
			target: target{name: "state", channel: observe.ChannelState, step: anyStep, staged: true},
			place:  state.Name, byClass: true, get: get,
			set: func(o *observe.Observation, text string) { *get(o) = observe.Text(text) },
		})...)
	}
	return list
}
