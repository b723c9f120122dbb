package differ

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

func (c *comparison) calls(a, b, again *observe.Observation) {
	if len(a.Calls)+len(b.Calls) == 0 {
		return
	}
	sequence[observe.Call]{
		channel: observe.ChannelCalls, noun: "call", verb: "made",
		route: callRoute, subject: callRoute, likeness: callLikeness, item: c.call,
		step: func(x *observe.Call) string { return x.Step },
		digest: func(x *observe.Call) string {
			return Fingerprint(x.Program, c.contentDigest(x.Details), c.contentDigest(x.Stdin))
		},
		describe: func(x *observe.Call) *string {
			if x.Stdin.Bytes.Len() == 0 {
				return new(x.Line())
			}
			return new(x.Line() + ", with stdin " + c.preview(x.Stdin))
		},
	}.compare(c, a.Calls, b.Calls, part(again, func(o *observe.Observation) *[]observe.Call { return &o.Calls }))
}

// callRoute is the program, with its first argument after any long flags, if that looks like a subcommand.
func callRoute(x *observe.Call) string {
	args := slices.DeleteFunc(x.Words()[1:], func(arg string) bool { return strings.HasPrefix(arg, "--") })
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") && strings.Trim(args[0], "abcdefghijklmnopqrstuvwxyz-") == "" {
		return observe.JoinWords(x.Program, args[0])
	}
	return x.Program
}

func callLikeness(a, b *observe.Call) float64 {
	if a.Program != b.Program {
		return 0
	}
	return 0.1 + 0.9*textdiff.Overlap(a.Words(), b.Words())
}

// call shows other arguments as two command lines, and the other details as data.
func (c *comparison) call(s site, a, b, again *observe.Call) {
	details := func(x *observe.Call) *observe.Content { return &x.Details }
	if !slices.Equal(a.Words(), b.Words()) {
		f := valueFinding(new(a.Line()), new(b.Line()))
		f.Path, f.cause = "$.args", c.given.OfLine(a.Line(), b.Line()).About(s.subject)
		f.Noisy = again != nil && noisyText(a.Line(), b.Line(), again.Line())
		c.add(s, f)
		details = func(x *observe.Call) *observe.Content {
			if x.Details.Data == nil {
				return &x.Details
			}
			rest := *x.Details.Data
			rest.Members = slices.DeleteFunc(slices.Clone(rest.Members), func(m codec.Member) bool { return m.Key == "args" })
			return new(observe.DataContent(&rest, x.Details.Format))
		}
	}
	// One piece of code often sets the folder and the variables for every call, so their cause leaves out the subcommand.
	anyCall := s
	anyCall.subject = a.Program
	c.content(anyCall, *details(a), *details(b), part(again, details))
	c.content(s.within("stdin"), a.Stdin, b.Stdin, part(again, func(x *observe.Call) *observe.Content { return &x.Stdin }))
}
