package normalize

import (
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

const unorderedCalls = "unordered_calls"

func (p *pair) sortCalls(r *compiled) error {
	for side, o := range p.sides {
		if len(o.Calls) < 2 {
			continue
		}
		order := r.narrowed(textOrder(mapped(o.Calls, callText)), func(i int) string { return o.Calls[i].Line() })
		outline := strings.Join(mapped(o.Calls[:min(len(o.Calls), 20)], observe.Call.Line), ", ")
		p.changes.noteOrder(side, observe.Spot{Channel: observe.ChannelCalls}, "", outline, order)
		o.Calls = permuted(o.Calls, order)
	}
	return nil
}

// callText is the same for equal calls, and only for them.
func callText(c observe.Call) string {
	return c.Program + "\n" + contentText(c.Details) + contentText(c.Stdin)
}

// addCalls is addTraffic for calls.
func (v *sampleSet) addCalls(runs []*Observation) {
	s := observe.Spot{Channel: observe.ChannelCalls, Part: observe.PartFixed, Key: "count"}
	if counts := mapped(runs, func(o *Observation) string { return strconv.Itoa(len(o.Calls)) }); !allEqual(counts) {
		v.add(s, sampleBehaviour, counts)
		for _, o := range runs {
			o.Calls = nil
		}
		return
	}
	lines := mapped(runs, func(o *Observation) []string { return mapped(o.Calls, observe.Call.Line) })
	if shuffled(lines) || shuffled(mapped(runs, func(o *Observation) []string { return mapped(o.Calls, callText) })) {
		s.Key = "order"
		v.add(s, sampleShuffled, mapped(runs, func(o *Observation) string { return strings.Join(mapped(o.Calls, callText), "") }))
		v.samples[len(v.samples)-1].items = lines
	}
}
