package cases

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/keys"
)

// expect reads an expect block, and returns nil for one that asks nothing.
func (d *decoder) expect(n *node) *Expect {
	return d.expects.get(d, n, func(n *node) *Expect {
		d.mapping(n, keys.Expect)
		spec := &Expect{}
		for _, p := range n.Pairs {
			if p.Value.IsNull() {
				continue
			}
			d.expectKey(spec, p.Key.Text, p.Value)
			// All that came before was valid, so a fault is this key's.
			d.check(p.Key, spec.Validate())
		}
		return unlessEmpty(spec)
	})
}

func unlessEmpty(spec *Expect) *Expect {
	if spec.Count() == 0 {
		return nil
	}
	return spec
}

func (d *decoder) expectKey(spec *Expect, key string, n *node) {
	switch key {
	case "exit":
		spec.Exit = d.alternatives(n)
		for i, ending := range spec.Exit {
			if name := strings.TrimPrefix(strings.ToUpper(ending), "SIG"); slices.Contains(signalNames, name) {
				spec.Exit[i] = "SIG" + name
			}
		}
	case "status":
		spec.Status = d.alternatives(n)
	case "refuses":
		spec.Refuses = new(d.boolean(n))
	case "stdout":
		spec.Stdout = d.expectText(n)
	case "stderr":
		spec.Stderr = d.expectText(n)
	case "body":
		spec.Body = d.expectText(n)
	case "answer":
		spec.Answer = d.expectText(n)
	case "headers":
		spec.Headers = d.expectNamed(n)
	case "files":
		spec.Files = d.expectNamed(n)
	case "state":
		spec.State = d.expectNamed(n)
	case "traffic":
		d.mapping(n, keys.Traffic)
		spec.Traffic = &expect.Traffic{
			Contains:    each(n.Get("contains"), d.expectRequest),
			NotContains: each(n.Get("not_contains"), d.expectRequest),
			MaxRepeats:  optional(n.Get("max_repeats"), d.count),
		}
	case "within":
		spec.Within = d.duration(n)
	case "judge":
		spec.Judges = each(n, d.judge)
	}
}

func (d *decoder) alternatives(n *node) []string {
	if len(items(n)) == 0 {
		fail(d.errorf(n, "an empty list allows nothing").Hint("list what is allowed, or remove the key"))
	}
	return each(n, d.filled)
}

func (d *decoder) expectText(n *node) *expect.Text {
	if n == nil {
		return nil
	}
	return new(d.matchers(n, keys.Text))
}

// matchers reads what is expected of some text, for which the text may stand.
func (d *decoder) matchers(n *node, allowed []string) expect.Text {
	if n.Kind == source.Scalar {
		return expect.Text{Equals: new(d.text(n))}
	}
	d.mapping(n, allowed)
	text := expect.Text{
		Contains:    each(given(n, "contains"), d.text),
		NotContains: each(given(n, "not_contains"), d.text),
		Matches:     each(given(n, "matches"), d.pattern),
		NotMatches:  each(given(n, "not_matches"), d.pattern),
	}
	if equals := n.Find("equals").Value; equals != nil && equals.Kind == source.Scalar {
		text.Equals = new(d.text(equals))
	} else if equals != nil {
		text.JSON = []expect.JSON{{Path: "$", Equals: d.value(equals)}}
	}
	for _, p := range d.pairs(n.Get("json")) {
		text.JSON = append(text.JSON, d.expectJSON(p))
	}
	return text
}

func (d *decoder) expectJSON(p source.Pair) expect.JSON {
	want, n := expect.JSON{Path: d.jsonPath(p.Key)}, p.Value
	// A mapping is data unless it has a matcher's key; equals says which outright.
	if !slices.ContainsFunc(keys.JSONMatcher, func(key string) bool { return n.Find(key).Key != nil }) {
		want.Equals = d.value(n)
		return want
	}
	for _, p := range n.Pairs {
		if !slices.Contains(keys.JSONMatcher, p.Key.Text) && keys.Nearest(p.Key.Text, keys.JSONMatcher) == "" {
			fail(d.errorf(p.Key, "unknown matcher %q", p.Key.Text).Hint("to expect this very object, write {equals: {...}}"))
		}
	}
	d.mapping(n, keys.JSONMatcher)
	want.Equals, want.Shape = d.value(given(n, "equals")), d.value(n.Find("shape").Value)
	want.Near, want.Within = d.value(n.Get("near")), d.value(n.Get("within"))
	want.Min, want.Max = d.value(n.Get("min")), d.value(n.Get("max"))
	if choices := n.Get("one_of"); choices != nil {
		if want.OneOf = each(choices, d.value); want.OneOf == nil {
			d.alternatives(choices)
		}
	}
	return want
}

func (d *decoder) expectNamed(n *node) []expect.Named {
	var named []expect.Named
	for _, p := range d.pairs(n) {
		if !p.Value.IsNull() {
			named = append(named, expect.Named{Name: d.filled(p.Key), Text: d.matchers(p.Value, keys.NamedText), Absent: d.boolean(p.Value.Get("absent"))})
		}
	}
	return named
}

func (d *decoder) expectRequest(n *node) expect.Request {
	if n.Kind == source.Scalar {
		return expect.Request{Match: d.filled(n)}
	}
	d.mapping(n, keys.TrafficRequest)
	return expect.Request{Match: d.filled(n.Get("match")), Body: d.expectText(n.Get("body"))}
}

func (d *decoder) judge(n *node) expect.Judge {
	if n.Kind == source.Scalar {
		return expect.Judge{Command: d.suiteScript(n)}
	}
	d.mapping(n, keys.Judge)
	return expect.Judge{
		Command: d.suiteScript(n.Get("command")),
		Rubric:  d.text(n.Get("rubric")),
		Min:     optional(n.Get("min"), func(n *node) float64 { return d.number(n, 0, 5) }),
		Human:   d.boolean(n.Get("human")),
	}
}

// checkExpectApplies refuses to expect of a step what its kind never gives.
func (d *decoder) checkExpectApplies(n *node, step *Step) {
	if n == nil {
		return
	}
	refuse := func(remedy string, keys ...string) {
		for _, key := range keys {
			if p := n.Find(key); !p.Value.IsNull() {
				subject := "a command"
				if !step.StartsProgram() {
					subject = "a step with " + string(step.Kind())
				}
				fail(d.errorf(p.Key, "%s has no %q to expect", subject, key).Hint("%s", remedy))
			}
		}
	}
	switch string(step.Kind()) {
	case "args", "shell":
		refuse("use exit, stdout or stderr", "status", "body", "headers", "answer")
	case "request", "rpc":
		refuse("use status, headers or body", "stdout", "stderr", "answer")
		if slices.ContainsFunc(items(n.Get("exit")), func(n *node) bool { _, err := strconv.Atoi(n.Text); return err == nil }) {
			refuse("use status", "exit")
		}
	case "send":
		refuse("use body", "answer")
	}
}

// splitExpect parts what one try of a step can show from what is only known
// when the case has ended.
func splitExpect(spec *Expect) (step, rest *Expect) {
	own := *cmp.Or(spec, &Expect{})
	rest = &Expect{Files: own.Files, State: own.State, Judges: own.Judges}
	own.Files, own.State, own.Judges = nil, nil, nil
	return unlessEmpty(&own), unlessEmpty(rest)
}
