package correlate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/secret"
	"github.com/lockstep/lockstep/normalize"
)

// write makes the case of exchanges that depend on each other.
func (s *session) write(group []*exchange) *cases.Case {
	cookies, held := make([][]cookie, len(group)), jar{}
	for i, x := range group {
		cookies[i] = held.explicit(x)
		held.keep(x)
	}
	var steps []cases.Step
	var skip string
	taken := map[string]int{}
	for i, x := range group {
		x.step.ID = strconv.Itoa(i + 1)
		slots := x.slots
		step, ok := s.rewrite(x, func(slot) (links []link) {
			links, slots = slots[0].links, slots[1:]
			return links
		})
		if !ok {
			step.Request.Body, step.Request.Multipart = nil, nil
			skip = cmp.Or(skip, "step "+step.ID+" had a credential in a binary body, which was left out")
		}
		addHeader(&step, "Cookie", s.cookieHeader(cookies[i]))
		for _, o := range x.offered {
			if o.captured {
				o.Name = freeName(o.Name, taken)
				step.Capture = append(step.Capture, o.Capture)
			}
		}
		steps = append(steps, step)
	}
	c := newCase(steps)
	c.Skip, c.Normalize = skip, rulesFor(group, steps)
	var notes []string
	for _, x := range group {
		x.caseID = c.ID
		for _, text := range x.doubts {
			notes = append(notes, "Step "+x.step.ID+" is not linked: "+text+".")
		}
	}
	c.Notes = strings.Join(notes, "\n")
	return c
}

func addHeader(step *cases.Step, name, value string) {
	if value != "" && step.RPC != nil {
		step.RPC.Headers = append(step.RPC.Headers, cases.Field{Name: name, Value: value})
	} else if value != "" {
		step.Request.Headers = append(step.Request.Headers, cases.Field{Name: name, Value: value})
	}
}

var anyPlaceholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{\{.*?\}\}`) })

// newCase names a case after its first request and a hash of all, so that the same
// requests get the same id in every recording.
func newCase(steps []cases.Step) *cases.Case {
	var name string
	if r := steps[0].Request; r != nil {
		name, _, _ = strings.Cut(strings.ToLower(r.Method)+" "+r.Path, "?")
	} else {
		name = steps[0].RPC.Method[strings.LastIndexByte(steps[0].RPC.Method, '.')+1:]
	}
	c := cases.NewCase(anyPlaceholder().ReplaceAllString(name, " "))
	for i, step := range steps {
		sent := cases.Step{ID: strconv.Itoa(i + 1), Request: step.Request, Recorded: step.Recorded}
		if step.RPC != nil {
			// The path of a proto differs by machine.
			sent.RPC = new(*step.RPC)
			sent.RPC.Protos = nil
		}
		c.Steps = append(c.Steps[:i], sent)
	}
	text, _ := cases.Format([]*cases.Case{c}) // A case that cannot be written fails when it is saved.
	c.ID, c.Steps = c.ID+"-"+cause.Digest(string(text))[:8], steps
	return c
}

// reserved are the names that mean something in every case, or may come to.
var reserved = []string{"stub", "port", "cwd", "home", "suite", "side", "worker", "run", "url", "input", "history", "coverage", "env", "vars"}

// freeName returns a name for a capture that its case does not have yet.
func freeName(proposal string, taken map[string]int) string {
	words := slices.DeleteFunc(secret.Words(proposal), func(word string) bool { return word == "x" || isNumber(word) || len(word) > 24 })
	name := cmp.Or(strings.Join(words, "_"), "value")
	if slices.Contains(reserved, name) || class(name[0]) == '0' {
		name = "the_" + name
	}
	if taken[name]++; taken[name] > 1 {
		return name + "_" + strconv.Itoa(taken[name])
	}
	return name
}

// rulesFor returns rules for the noise that the recording itself shows.
func rulesFor(group []*exchange, steps []cases.Step) (rules []normalize.Rule) {
	var offsets []time.Duration
	varies, tagged := false, false
	for i, x := range group {
		offsets = append(offsets, x.offsets...)
		varies = varies || x.offsets != nil || slices.ContainsFunc(steps[i].Capture, func(c cases.Capture) bool { return (c.Secret || c.Volatile) && c.Header == "" })
		tagged = tagged || varies && x.ReplyHeader.Get("Etag") != ""
	}
	slices.Sort(offsets)
	for _, offset := range slices.Compact(offsets) {
		rule := normalize.Rule{Preset: "now"}
		if offset != 0 {
			rule.Offset = fmt.Sprintf("%dm", offset/time.Minute)
		}
		rules = append(rules, rule)
	}
	if tagged {
		rules = append(rules, normalize.Rule{
			Replace: `^(W/)?"[\w+/=.:-]{8,}"$`, With: `$1"<etag>"`, In: []string{"response"},
			Reason: "an ETag changes with the ids, tokens and times in its body",
		})
	}
	return rules
}
