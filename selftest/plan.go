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

// anyStep is the step of a target that belongs to the case as a whole.
const anyStep = -1

// target is one change that a mutant could make.
type target struct {
	name, channel string
	step          int
	spec          mutation.Spec
	change        string
	// read returns the part of a run that the change alters. The target is stable if all
	// of the oracle's runs give the same text. A mutant took effect if its run gives another.
	read func(*observe.Observation) string
	// hasChange, if set, reports whether a run has the change itself. If a run only lacks
	// the old token or file, the target was noise.
	hasChange func(*observe.Observation) bool
	// apply makes the change in a copy of an observation. A dry run uses it, which is much
	// cheaper than a launch.
	apply func(*observe.Observation)
	// hasField, if set, reports whether a run has the quoted string around the token.
	hasField func(*observe.Observation) bool
	// simulated is set when no wrapper can make the change. The oracle then runs
	// unchanged, and apply changes its observation.
	simulated bool
	// maybeHidden is set when the rules seem to remove the target.
	maybeHidden bool
}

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

// channelPlan lists the changes that a wrapper or a proxy can make on one channel.
// It has either inStep or inCase.
type channelPlan struct {
	channel string
	inStep  func(p *planner, step int) []target
	inCase  func(p *planner) []target
}

// channelPlans needs no entry for a new channel: one without an entry gets the
// changes of simulatedTargets.
var channelPlans = []channelPlan{
	{channel: observe.ChannelExit, inStep: (*planner).exitTargets},
	{channel: observe.ChannelStdout, inStep: func(p *planner, i int) []target { return p.streamTargets(i, observe.ChannelStdout, 1) }},
	{channel: observe.ChannelStderr, inStep: func(p *planner, i int) []target { return p.streamTargets(i, observe.ChannelStderr, 2) }},
	{channel: observe.ChannelResponse, inStep: (*planner).responseTargets},
	{channel: observe.ChannelFiles, inCase: (*planner).fileTargets},
	{channel: observe.ChannelTraffic, inCase: (*planner).trafficTargets},
	{channel: observe.ChannelCalls, inCase: (*planner).callTargets},
}

// targets lists the changes on every channel. Those that swap no token come
// first, and then those that the rules seem to hide, since the budget may end the
// search early.
func (p *planner) targets() (list []target) {
	for i := range p.runs[0].Steps {
		for _, plan := range channelPlans {
			if plan.inStep != nil {
				list = append(list, plan.inStep(p, i)...)
			}
		}
	}
	for _, channel := range observe.Channels {
		if i := slices.IndexFunc(channelPlans, func(plan channelPlan) bool { return plan.channel == channel }); i < 0 {
			list = append(list, p.simulatedTargets(channel)...)
		} else if inCase := channelPlans[i].inCase; inCase != nil {
			list = append(list, inCase(p)...)
		}
	}
	priority := func(t target) int {
		switch {
		case t.spec.Swap.Old == "":
			return 0
		case t.maybeHidden:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(list, func(a, b target) int { return priority(a) - priority(b) })
	return list
}

// caseDependsOn reports whether a token must stay: a signal waits for it, or it is
// part of a captured value that is always masked.
func (p *planner) caseDependsOn(s textSource, token string) bool {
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

// stepTraits is what selftest must know about a kind of step, beyond what cases says.
type stepTraits struct {
	// keepsProcess is set if one process of the oracle serves all steps of the kind.
	keepsProcess bool
	// These give textSource.indirect for the streams and for the response body.
	indirectStreams, indirectBody bool
}

// traitsOf is the only place to edit for a new kind of step, and only if the
// default does not fit it.
func traitsOf(step *cases.Step) stepTraits {
	switch step.Kind() {
	case cases.KindShell:
		return stepTraits{indirectStreams: true}
	case cases.KindRequest:
		return stepTraits{}
	case cases.KindSend:
		return stepTraits{keepsProcess: true, indirectBody: true}
	}
	return stepTraits{indirectBody: true}
}

// keepsRunning reports whether one process of the oracle runs for the whole case.
func (p *planner) keepsRunning() bool {
	return p.oracle.Serve != nil || slices.ContainsFunc(p.c.Steps, func(step cases.Step) bool {
		if step.Kind() == cases.KindInput && p.oracle.Ask != nil {
			step = p.oracle.Ask.Step
		}
		return traitsOf(&step).keepsProcess
	})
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

// hasProcessOutput reports whether a step's exit and streams are those of a
// process that the wrapper starts.
func (p *planner) hasProcessOutput(i int) bool {
	return p.oracle.Command != nil && p.runs[0].Steps[i].Response == nil
}

func (p *planner) exitTargets(i int) []target {
	if !p.hasProcessOutput(i) {
		return nil
	}
	exit := p.runs[0].Steps[i].Exit
	other := observe.Exit{Code: mutation.OtherCode(exit.Code)}
	change := fmt.Sprintf("%s became %s", exit, other)
	if exit.Ending == observe.Signaled {
		change = exit.String() + " became an exit code"
	}
	return []target{{
		name: "exit-code", channel: observe.ChannelExit, step: i, spec: mutation.Spec{Op: mutation.ExitCode},
		change: describe(p.stepName(i), change),
		read:   func(o *observe.Observation) string { return stepOf(o, i).Exit.String() },
		apply:  func(o *observe.Observation) { o.Steps[i].Exit = other },
	}}
}

func (p *planner) streamTargets(i int, channel string, fd int) []target {
	stream := func(o *observe.Observation) *observe.Content {
		if fd == 1 {
			return &stepOf(o, i).Stdout
		}
		return &stepOf(o, i).Stderr
	}
	size := stream(p.runs[0]).Bytes.Len()
	if size == 0 || !p.hasProcessOutput(i) {
		return nil
	}
	s := textSource{
		target: target{name: channel, channel: channel, step: i, spec: mutation.Spec{Op: mutation.StreamToken, Streams: []int{fd}}},
		place:  p.stepName(i), byClass: true, indirect: traitsOf(&p.c.Steps[i]).indirectStreams, get: stream,
		set: func(o *observe.Observation, text string) { *stream(o) = observe.Text(text) },
	}
	// A filter between a program and its dialog would change the prompts, and the terminal's modes.
	s.simulated = p.c.Steps[i].Dialog != nil
	if s.indirect && fd == 1 {
		s.spec.Streams = []int{1, 2} // a script may have sent either to its stdout
	}
	list := p.tokenTargets(s)
	// A signal that waits for a line would wait for ever while its newline is held back.
	if signal := p.c.Steps[i].Signal; size <= mutatedBytes && (signal == nil || !strings.HasSuffix(signal.On, "\n")) {
		list = append(list, p.newlineTarget(s, fd))
	}
	return list
}

func (p *planner) newlineTarget(s textSource, fd int) target {
	// All the newlines at the end count, since the text may end in a blank line.
	ending := func(o *observe.Observation) string {
		blob := s.get(o).Bytes
		end, _ := blob.Slice(max(0, blob.Len()-64), blob.Len()).Bytes()
		return string(end[len(strings.TrimRight(string(end), "\n")):])
	}
	t := s.target
	t.name, t.read = s.name+"-newline", ending
	t.spec = mutation.Spec{Op: mutation.FinalNewline, Streams: []int{fd}}
	t.change = describe(s.place, "the final newline was dropped")
	if ending(p.runs[0]) == "" {
		t.change = describe(s.place, "a final newline was added")
	}
	t.apply = func(o *observe.Observation) {
		text, dropped := strings.CutSuffix(head(s.get(o), mutatedBytes), "\n")
		if !dropped {
			text += "\n"
		}
		s.set(o, text)
	}
	return t
}

// simulatedTargets changes the contents of a channel that no wrapper can reach.
// The state channel is one: only the oracle knows how to write to its store.
func (p *planner) simulatedTargets(channel string) (list []target) {
	for first := range observe.ChannelSlots(p.runs[0], channel) {
		if first.Content == nil {
			continue
		}
		get := func(o *observe.Observation) *observe.Content {
			for s := range observe.ChannelSlots(o, channel) {
				if s.Spot == first.Spot {
					return s.Content
				}
			}
			return new(observe.Content)
		}
		list = append(list, p.tokenTargets(textSource{
			target: target{name: channel, channel: channel, step: anyStep, simulated: true},
			place:  first.Path(), byClass: true, get: get,
			set: func(o *observe.Observation, text string) { *get(o) = observe.Text(text) },
		})...)
	}
	return list
}

func describe(place, change string) string {
	if place == "" {
		return change
	}
	return place + ": " + change
}
