package expect

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/remedy"
)

// Calls is an expectation of the programs that a side called.
type Calls struct {
	Contains, NotContains []Call
}

// Call describes calls. Match is a program's name, and patterns for its arguments.
type Call struct {
	Match []string
	Stdin *Text
}

// String says which calls are meant.
func (c Call) String() string {
	if c.Stdin.count() == 0 {
		return strings.Join(c.Match, " ")
	}
	return strings.Join(c.Match, " ") + " whose stdin " + c.Stdin.String()
}

func (c *Calls) all() []Call {
	if c == nil {
		return nil
	}
	return slices.Concat(c.Contains, c.NotContains)
}

func (c Call) validate() error {
	if len(c.Match) == 0 {
		return remedy.Add(errors.New("a call names no program"), "write it as docker push *")
	}
	return c.Stdin.validate()
}

// calls checks the calls made during a step, or all of them if step is empty.
func (e *evaluation) calls(want *Calls, step string) {
	if want == nil {
		return
	}
	during := func(o *observe.Observation) []observe.Call {
		return slices.DeleteFunc(slices.Clone(o.Calls), func(c observe.Call) bool { return observe.InOtherSteps(c.During, step) })
	}
	made := during(e.o)
	for _, call := range want.Contains {
		at := place{observe.ChannelCalls, step, strings.Join(call.Match, " ")}
		e.check(at, len(e.matchingCalls(at, call, made, false)) > 0, func() violation {
			expected := "a call " + call.String()
			return violation{differ.Shape, expected, e.listCalls(made), []string{expected}, new(e.listCalls(during(e.stable())))}
		})
	}
	for _, call := range want.NotContains {
		at := place{observe.ChannelCalls, step, strings.Join(call.Match, " ")}
		found := e.matchingCalls(at, call, made, true)
		e.check(at, len(found) == 0, func() violation {
			expected, stable := "no call "+call.String(), e.matchingCalls(at, call, during(e.stable()), true)
			if len(stable) != len(found) {
				stable = found
			}
			return violation{differ.Shape, expected, e.listCalls(found), []string{expected, e.listCalls(stable)}, nil}
		})
	}
}

// matchingCalls lets a ban take a call whatever other arguments it has, so that one more flag
// does not get past it.
func (e *evaluation) matchingCalls(at place, want Call, among []observe.Call, banned bool) (found []observe.Call) {
	pattern, err := match.ExpandArgs(want.Match, e.env.Vars, e.maskIfFrozen)
	if e.fault(err); banned {
		exact := pattern
		pattern = nil
		for _, word := range exact {
			pattern = append(pattern, word, match.AnyArgs)
		}
	}
	for _, call := range among {
		if !match.Args(pattern, call.Words()) {
			continue
		}
		inner := evaluation{o: e.o, env: e.env, silent: true, forbidding: banned}
		inner.text(at, want.Stdin, func(*observe.Observation) (observe.Content, string) { return call.Stdin, "" }, message{})
		if e.err, e.unread = cmp.Or(e.err, inner.err), cmp.Or(e.unread, inner.unread); inner.Held == inner.Total {
			found = append(found, call)
		}
	}
	return found
}

func (e *evaluation) listCalls(calls []observe.Call) string {
	lines := make([]string, len(calls))
	for i, call := range calls {
		lines[i] = call.MaskedLine(e.env.Mask)
	}
	return cmp.Or(strings.Join(lines, "\n"), "no calls")
}
