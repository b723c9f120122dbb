package selftest

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// callTargets changes the calls of other programs. They are simulated: a stand-in that
// answered a changed call otherwise would let another channel catch the mutant.
func (p *planner) callTargets() (list []target) {
	const mostCalls = 50
	calls := p.runs[0].Calls
	for i, call := range calls[:min(len(calls), mostCalls)] {
		// Parallel calls come in any order, so a call is the nth of its program with so many arguments.
		like := func(other observe.Call) bool {
			return other.Program == call.Program && len(other.Words()) == len(call.Words())
		}
		nth := len(slices.DeleteFunc(slices.Clone(calls[:i]), func(other observe.Call) bool { return !like(other) }))
		find := func(o *observe.Observation) int {
			seen := -1
			return slices.IndexFunc(o.Calls, func(other observe.Call) bool {
				if like(other) {
					seen++
				}
				return seen == nth
			})
		}
		part := func(field func(*observe.Call) *observe.Content) func(*observe.Observation) *observe.Content {
			return func(o *observe.Observation) *observe.Content {
				if at := find(o); at >= 0 {
					return field(&o.Calls[at])
				}
				return new(observe.Content)
			}
		}
		details, stdin := part(func(c *observe.Call) *observe.Content { return &c.Details }), part(func(c *observe.Call) *observe.Content { return &c.Stdin })
		place := fmt.Sprintf("#%d %s", i+1, call.Program)
		base := func(name string) target {
			return target{name: name, channel: observe.ChannelCalls, step: anyStep, simulated: true}
		}
		inDetails := p.tokenTargets(textSource{target: base("call"), place: place, byClass: true, get: details, set: func(o *observe.Observation, text string) {
			if data, err := codec.ParseJSON([]byte(text), 0); err == nil {
				*details(o) = observe.DataContent(data, codec.FormatJSON)
			}
		}})
		// The names of the parts are lockstep's, and no program could change them.
		list = append(list, slices.DeleteFunc(inDetails, func(t target) bool { return call.Details.Data.Get(t.spec.Swap.Old) != nil })...)
		list = append(list, p.tokenTargets(textSource{
			target: base("call-stdin"), place: place + " stdin", get: stdin,
			set: func(o *observe.Observation, text string) { *stdin(o) = observe.Text(text) },
		})...)

		count := func(o *observe.Observation) string { return fmt.Sprint(len(o.Calls)) }
		drop, repeat := base("call-drop"), base("call-repeat")
		drop.change, drop.read, drop.apply = describe(place, "the call was not made"), count, func(o *observe.Observation) {
			if at := find(o); at >= 0 {
				o.Calls = slices.Delete(o.Calls, at, at+1)
			}
		}
		repeat.change, repeat.read, repeat.apply = describe(place, "the call was made twice"), count, func(o *observe.Observation) {
			if at := find(o); at >= 0 {
				o.Calls = slices.Insert(o.Calls, at, o.Calls[at])
			}
		}
		list = append(list, drop, repeat)
	}
	return list
}
