package normalize

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// everyKindOfRule has each preset, and each key that says what a rule does.
func everyKindOfRule() []Rule {
	rules := append(presets(Presets()...),
		Rule{Replace: `job-[a-z]+`, With: "job"}, Rule{Replace: `\d*`, With: "N"}, Rule{Mask: "$.t"}, Rule{Ignore: "$..l[0]"},
		Rule{Unordered: "$.l"}, Rule{Tolerance: "1"}, Rule{Tolerance: "1", At: "$.t"}, Rule{IgnoreFiles: []string{"f*"}},
		Rule{IgnoreHeaders: []string{"x-*"}}, Rule{CompareHeaders: []string{"user-agent"}}, Rule{Filter: "upper"},
		Rule{IgnoreType: "$.t"}, Rule{AllowExtra: "$"}, Rule{IgnoreModes: []string{"f*"}}, Rule{Tolerance: "1", Text: true},
		Rule{CompareFiles: []string{"mtime"}})
	for _, channel := range observe.Channels {
		rules = append(rules, Rule{IgnoreChannel: []string{channel}})
	}
	return rules
}

// anyRule draws a rule, sometimes limited to one channel.
func anyRule() *rapid.Generator[Rule] {
	rules := everyKindOfRule()
	return rapid.Custom(func(t *rapid.T) Rule {
		r := rapid.SampledFrom(rules).Draw(t, "rule")
		scoped := r
		if scoped.In = []string{rapid.SampledFrom(observe.Channels).Draw(t, "in")}; rapid.Bool().Draw(t, "scoped") && scoped.Validate() == nil {
			return scoped
		}
		return r
	})
}

var upperFilter = Options{Filter: func(_ context.Context, _ string, in Blob) (Blob, error) {
	return observe.NewBlob(bytes.ToUpper(must(in.Bytes()))), nil
}}

// onEveryChannel returns an observation whose slots hold what next gives, in turn.
func onEveryChannel(next func(s observe.Slot) string) *Observation {
	o := located(wrote("f", ""), "/tmp/box", "<cwd>")
	headers := []string{"authorization: -", "cookie: -", "user-agent: -", "x-note: -"}
	o.Steps[0].Exit.Detail = "-"
	o.Calls = []observe.Call{{Program: "-"}}
	o.Steps[0].Response = &observe.Response{Message: "-", Header: fields(headers...), Trailer: fields("t: -")}
	o.Traffic = []observe.Request{request("/", "", headers...), {Method: "GET", Path: "/", Query: fields("q: -")}}
	o.State = []observe.State{{Name: "db"}}
	for s := range observe.Slots(o) {
		if s.Content == nil {
			if s.Part != observe.PartFixed {
				*s.Text += next(s)
			}
			continue
		}
		text := next(s)
		*s.Content = observe.Text(text)
		// A body comes decoded, unlike a stream or a file.
		if data, err := codec.ParseJSON([]byte(text), 0); err == nil && s.Channel == observe.ChannelResponse {
			s.Content.Data, s.Content.Format = data, codec.FormatJSON
		}
	}
	return o
}

func TestThePropertiesDrawEveryRuleAndChannel(t *testing.T) {
	all := Rule{}.keys()
	for _, r := range everyKindOfRule() {
		all = slices.DeleteFunc(all, func(e entry) bool { return e.key == r.actions()[0].key })
	}
	if len(all) > 0 {
		t.Errorf("everyKindOfRule lacks %v", all)
	}
	o := onEveryChannel(func(observe.Slot) string { return "x" })
	for _, channel := range observe.Channels {
		if len(slices.Collect(observe.ChannelSlots(o, channel))) == 0 {
			t.Errorf("onEveryChannel lacks %s", channel)
		}
	}
}

func TestEqualObservationsAreSameUnderAnyRules(t *testing.T) {
	text, rule := rapid.OneOf(trickyText(), rapid.Map(anyCoveredPair(), func(n coveredPair) string { return n.texts[0] })), anyRule()
	rapid.Check(t, func(t *rapid.T) {
		a := onEveryChannel(func(s observe.Slot) string { return text.Draw(t, s.String()) })
		b := observe.Clone(a)
		a.Facts.PIDs, b.Facts = []int{701}, observe.Facts{PIDs: []int{801}, Places: []observe.Place{{Text: "12ms", Label: "<side>"}}}
		// The stages are run directly, since Apply has a safeguard that would hide a fault.
		p := withPassword.newPair(t.Context(), a, b, upperFilter)
		must(0, p.run(rapid.SliceOfN(rule, 0, 5).Draw(t, "rules")))
		must(0, p.numberCredentials())
		if !observe.Equal(p.sides[0], p.sides[1]) || len(p.hidden) > 0 {
			t.Fatalf("hid %v, and left\n%s\n%s", p.hidden, dump(p.sides[0]), dump(p.sides[1]))
		}
	})
}

// coveredPair is two texts that agree under a rule.
type coveredPair struct {
	rule  Rule
	texts [2]string
}

func coveredPairs() []coveredPair {
	list := []coveredPair{
		{Rule{Replace: `job-[a-z]+`, With: "job"}, [2]string{"job-abc", "job-xyz"}},
		{Rule{Mask: "$.t"}, [2]string{`{"t":1,"l":[2,1]}`, `{"t":7,"l":[2,1]}`}},
		{Rule{Ignore: "$..l[0]"}, [2]string{`{"t":1,"l":[2,5]}`, `{"t":1,"l":[9,5]}`}},
		{Rule{Unordered: "$.l"}, [2]string{`{"t":1,"l":[2,1]}`, `{"t":1,"l":[1,2]}`}},
		{Rule{Tolerance: "1"}, [2]string{`{"t":1.5,"l":[2,1]}`, `{"t":2,"l":[2,1]}`}},
		{Rule{Filter: "upper"}, [2]string{"word", "WORD"}},
		{Rule{Preset: "json"}, [2]string{"{\n\"t\": 1,\n\"u\": 2\n}\n", `{"u":2,"t":1}`}},
		{Rule{Preset: "uuid"}, [2]string{"b " + id1 + "\na " + id2 + "\n", "b " + id2 + "\na " + id1 + "\n"}},
	}
	examples := presetExamples()
	for _, name := range slices.Sorted(maps.Keys(examples)) {
		var texts [2]string
		for side, o := range examples[name] {
			for s := range observe.Slots(o) {
				if s.Content != nil {
					texts[side] += textOf(*s.Content)
				}
			}
		}
		list = append(list, coveredPair{Rule{Preset: name}, texts})
	}
	return list
}

func anyCoveredPair() *rapid.Generator[coveredPair] { return rapid.SampledFrom(coveredPairs()) }

func TestAddingARuleKeepsAgreeingSidesSame(t *testing.T) {
	var spots []observe.Spot
	onEveryChannel(func(s observe.Slot) string { spots = append(spots, s.Spot); return "" })
	covered, rule, tested := anyCoveredPair(), anyRule(), 0
	rapid.Check(t, func(t *rapid.T) {
		var rules []Rule
		texts := map[observe.Spot][2]string{}
		for range rapid.IntRange(1, 3).Draw(t, "differences") {
			c := covered.Draw(t, "pair")
			rules, texts[rapid.SampledFrom(spots).Draw(t, "spot")] = append(rules, c.rule), c.texts
		}
		var sides [2]*Observation
		for side := range sides {
			sides[side] = onEveryChannel(func(s observe.Slot) string { return texts[s.Spot][side] })
			sides[side].Facts.PIDs = []int{701 + 100*side}
		}
		if slices.ContainsFunc(rules, func(r Rule) bool { return r.Preset == "unordered_traffic" }) {
			slices.Reverse(sides[1].Traffic)
		}
		if !must(withPassword.Apply(t.Context(), rules, sides[0], sides[1], upperFilter)).same() {
			return // The rule does not reach that spot, as json does not reach a header.
		}
		added, at := rule.Draw(t, "added"), rapid.IntRange(0, len(rules)).Draw(t, "at")
		if len(added.CompareHeaders) > 0 {
			return // It exists to compare more.
		}
		tested++
		rules = slices.Insert(rules, at, added)
		if out := must(withPassword.Apply(t.Context(), rules, sides[0], sides[1], upperFilter)); !out.same() {
			t.Fatalf("adding %s gave %v, and left %q at %v", added, rules, slices.Collect(maps.Values(texts)), slices.Collect(maps.Keys(texts)))
		}
	})
	if tested < 100 {
		t.Errorf("only %d pairs agreed", tested)
	}
}

func TestARuleDoesNotUndoAnother(t *testing.T) {
	digits, first, sorted := Rule{Replace: `\d*`, With: "N"}, Rule{Ignore: "$.l[0]"}, Rule{Unordered: "$.l"}
	for reason, c := range map[string]struct {
		alone, both []Rule
		a, b        *Observation
	}{
		"a replace before a preset": {presets("uuid"), []Rule{digits, {Preset: "uuid"}}, printed(id1), printed(id2)},
		"a filter before a preset":  {presets("duration"), []Rule{{Filter: "upper"}, {Preset: "duration"}}, printed("1ms"), printed("2ms")},
		"a replace and a tolerance": {[]Rule{{Tolerance: "1"}}, []Rule{{Tolerance: "1"}, digits}, printed("[1.5]"), printed("[2]")},
		"sort_lines before json":    {presets("json"), presets("sort_lines", "json"), printed("{\n\"a\":1\n}"), printed(`{"a":1}`)},
		"a sort before an index":    {[]Rule{first}, []Rule{sorted, first}, printed(`{"l":[2,5]}`), printed(`{"l":[9,5]}`)},
		"an index before a sort":    {[]Rule{sorted}, []Rule{first, sorted}, printed(`{"l":[1,2]}`), printed(`{"l":[2,1]}`)},
	} {
		same := func(rules []Rule) bool {
			return must(noSecrets.Apply(t.Context(), rules, c.a, c.b, upperFilter)).same()
		}
		if !same(c.alone) || !same(c.both) {
			t.Errorf("%s: the sides differ", reason)
		}
	}
}
