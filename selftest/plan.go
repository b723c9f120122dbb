package selftest

import (
	"fmt"
	"path"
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
	list = slices.Concat(list, p.fileTargets(), p.trafficTargets())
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

func findFile(o *observe.Observation, path string) *observe.File {
	i, found := slices.BinarySearchFunc(o.Files, path, func(f observe.File, path string) int { return strings.Compare(f.Path, path) })
	if !found {
		return nil
	}
	return &o.Files[i]
}

// fileOrder names a file by where the runs found it.
func (p *planner) fileOrder(op mutation.Op, file string) mutation.Order {
	label := "<cwd>"
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		label, file = "<home>", rest
	}
	order := mutation.Order{Op: op, File: file}
	for _, place := range p.runs[0].Facts.Places {
		if place.Label == label {
			order.Root = place.Text
		}
	}
	return order
}

func (p *planner) fileTargets() []target {
	const filesOfKind, filesInAll = 3, 30
	if p.oracle.URL != "" {
		return nil
	}
	var list []target
	kinds, room := map[string]int{}, map[bool]int{true: filesInAll, false: filesInAll}
	for _, f := range p.runs[0].Files {
		name := f.Path
		if f.Type != observe.Regular || findFile(p.runs[1], name) == nil || p.mask(name) != name {
			continue
		}
		after := findFile(p.normalized, name)
		suspect := after == nil || after.Content.Data != nil || !after.Content.Bytes.Equal(f.Content.Bytes)
		kind := fmt.Sprint(path.Dir(name), path.Ext(name), suspect)
		if kinds[kind]++; kinds[kind] > filesOfKind || room[suspect] == 0 {
			continue
		}
		room[suspect]--
		base := func(op mutation.Op, kind, change string) target {
			return target{name: "file-" + kind, channel: observe.ChannelFiles, step: anyStep, order: p.fileOrder(op, name), change: describe(name, change)}
		}

		missing := base(mutation.FileMissing, "missing", "was removed")
		missing.read = func(o *observe.Observation) string {
			f := findFile(o, name)
			return fmt.Sprint(f != nil && f.Type == observe.Regular)
		}
		missing.rehearse = func(o *observe.Observation) {
			o.Files = slices.DeleteFunc(o.Files, func(f observe.File) bool { return f.Path == name })
		}
		mode := base(mutation.FileMode, "mode", fmt.Sprintf("mode %04o became %04o", f.Mode, mutation.OtherMode(f.Mode)))
		mode.read = func(o *observe.Observation) string {
			if f := findFile(o, name); f != nil {
				return fmt.Sprint(f.Mode)
			}
			return ""
		}
		mode.rehearse = func(o *observe.Observation) { findFile(o, name).Mode = mutation.OtherMode(f.Mode) }
		list = slices.Concat(list, []target{missing, mode}, p.tokenTargets(slot{
			target: base(mutation.FileToken, "content", ""), place: name,
			get: func(o *observe.Observation) *observe.Content {
				if f := findFile(o, name); f != nil {
					return &f.Content
				}
				return nil
			},
			set: func(o *observe.Observation, text string) { findFile(o, name).Content = observe.Text(text) },
		}))
	}
	return append(list, p.extraFileTarget())
}

func (p *planner) extraFileTarget() target {
	const name = "stray-file"
	return target{
		name: "file-extra", channel: observe.ChannelFiles, step: anyStep, order: p.fileOrder(mutation.FileExtra, name),
		change: describe(name, "was left behind"),
		read:   func(o *observe.Observation) string { return fmt.Sprint(findFile(o, name) != nil) },
		rehearse: func(o *observe.Observation) {
			o.Files = append(o.Files, observe.File{Path: name, Type: observe.Regular, Mode: 0o644, Content: observe.Text(mutation.AddedValue)})
			slices.SortFunc(o.Files, func(a, b observe.File) int { return strings.Compare(a.Path, b.Path) })
		},
	}
}
