package cases

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

var (
	expectKeys         keyTable[Expect]
	textKeys           keyTable[expect.Text]
	namedTextKeys      keyTable[expect.Named]
	jsonMatcherKeys    keyTable[expect.JSON]
	trafficKeys        keyTable[expect.Traffic]
	trafficRequestKeys keyTable[expect.Request]
	judgeKeys          keyTable[expect.Judge]
)

func defineExpectKeys() {
	defineMatcherKeys()
	content := textKeys.asPointer().orShort(func(d *decoder, n *node) *expect.Text { return &expect.Text{Equals: new(d.text(n))} })
	trafficRequestKeys.define("trafficRequest",
		field("match", filledType(), func(r *expect.Request) *string { return &r.Match }, "A method and a path, such as DELETE /v1/notes/*."),
		field("body", content, func(r *expect.Request) **expect.Text { return &r.Body }, "What the request's body has."),
	)
	requests := many(trafficRequestKeys.asType().
		orShort(func(d *decoder, n *node) expect.Request { return expect.Request{Match: d.filled(n)} }).
		writes(func(e *encoder, r expect.Request) *Value {
			long := trafficRequestKeys.write(e, &r)
			return cmp.Or(only(long, "match"), unlessBare(long))
		}))
	trafficKeys.define("traffic",
		field("contains", requests, func(t *expect.Traffic) *[]expect.Request { return &t.Contains }, "Requests that must be made, such as POST /v1/notes."),
		field("not_contains", requests, func(t *expect.Traffic) *[]expect.Request { return &t.NotContains }, "Requests that must not be made."),
		field("max_repeats", optionalCountType(), func(t *expect.Traffic) **int { return &t.MaxRepeats }, "How often one request may be made."),
	)
	judgeKeys.define("judge",
		field("command", suiteScriptType(), func(j *expect.Judge) *string { return &j.Command }, "A script that reads the transcript as JSON, and prints a score and a reason."),
		field("rubric", textType(), func(j *expect.Judge) *string { return &j.Rubric }, "What the judge is to look for."),
		field("min", optional(scoreType()), func(j *expect.Judge) **float64 { return &j.Min }, "The lowest score that passes."),
		field("human", switchType(), func(j *expect.Judge) *bool { return &j.Human }, "Take the score from the file gate.scores."),
	)
	judge := judgeKeys.asType().orShort(func(d *decoder, n *node) expect.Judge { return expect.Judge{Command: d.suiteScript(n)} })
	allowed := many(textType().writes((*encoder).numeral)).reads(readAllowed)
	named := typeOf(readNamedTexts, writeNamedTexts, keys.MapOf(keys.Either(keys.Text, keys.Ref("namedText"))))
	expectKeys.define("expect",
		field("exit", allowed.reads(readEndings), func(x *Expect) *[]string { return &x.Exit }, "The allowed endings: a code, a signal's name, timeout, or a limit's key."),
		field("status", allowed, func(x *Expect) *[]string { return &x.Status }, "The allowed HTTP statuses or RPC codes."),
		field("refuses", optionalBoolType(), func(x *Expect) **bool { return &x.Refuses }, "Whether the side must refuse: not succeed, or match the suite's refusal."),
		field("degrades", optionalBoolType().reads(readDegrades), func(x *Expect) **bool { return &x.Degrades }, "Whether the side must fall back, as the suite's degradation describes."),
		field("stdout", content, func(x *Expect) **expect.Text { return &x.Stdout }, "The standard output, in short as all of its text."),
		field("stderr", content, func(x *Expect) **expect.Text { return &x.Stderr }, "The standard error, in short as all of its text."),
		field("body", content, func(x *Expect) **expect.Text { return &x.Body }, "The response's body, in short as all of its text."),
		field("answer", content, func(x *Expect) **expect.Text { return &x.Answer }, "The answer to an input, in short as all of its text."),
		field("headers", named, func(x *Expect) *[]expect.Named { return &x.Headers }, "Response headers, by name."),
		field("files", named, func(x *Expect) *[]expect.Named { return &x.Files }, "Files, by path."),
		field("state", named, func(x *Expect) *[]expect.Named { return &x.State }, "The output of observe scripts, by name."),
		field("traffic", trafficKeys.asPointer(), func(x *Expect) **expect.Traffic { return &x.Traffic }, "The requests that reach the stub."),
		field("calls", callsType(content), func(x *Expect) **expect.Calls { return &x.Calls }, "The calls of the programs under commands."),
		field("within", durationType(), func(x *Expect) *time.Duration { return &x.Within }, "How long it may take."),
		field("judge", many(judge), func(x *Expect) *[]expect.Judge { return &x.Judges }, "Judges that score the transcript from 0 to 5, in short as a command."),
	)
}

// stringMatchers test the string at a JSONPath.
var stringMatchers = []string{"contains", "not_contains", "matches", "not_matches"}

func defineMatcherKeys() {
	number := anyType().as(keys.Text)
	choices := many(anyType()).as(keys.ListOf(keys.Anything)).reads(func(d *decoder, n *node) []*Value { return each(someItems(d, n), d.value) })
	jsonMatcherKeys.define("jsonMatcher",
		field("equals", anyType(), func(j *expect.JSON) **Value { return &j.Equals }, "The exact value.").foundBy(given),
		field("near", number, func(j *expect.JSON) **Value { return &j.Near }, "A number that the value must be close to."),
		field("within", number, func(j *expect.JSON) **Value { return &j.Within }, "How close near means."),
		field("min", number, func(j *expect.JSON) **Value { return &j.Min }, "The lowest number allowed."),
		field("max", number, func(j *expect.JSON) **Value { return &j.Max }, "The highest number allowed."),
		field("one_of", choices, func(j *expect.JSON) *[]*Value { return &j.OneOf }, "The values allowed."),
		field("count", number, func(j *expect.JSON) **Value { return &j.Count }, "The length of the list, or how many values a path with a wildcard or a filter selects."),
		field("absent", optionalBoolType(), func(j *expect.JSON) **bool { return &j.Absent }, "Whether the path must select nothing."),
		field("shape", anyType(), func(j *expect.JSON) **Value { return &j.Shape }, "A type's name, or a mapping or a one-item list of shapes.").foundBy(written),
	)
	textKeys.define("text",
		field("equals", optional(textType().writes((*encoder).string)).as(keys.Anything), func(t *expect.Text) **string { return &t.Equals },
			"The whole text, or a list or mapping to compare as JSON.").foundBy(written).reads(readEquals),
		field("contains", many(textType()), func(t *expect.Text) *[]string { return &t.Contains }, "Text that must be there.").foundBy(given),
		field("not_contains", many(textType()), func(t *expect.Text) *[]string { return &t.NotContains }, "Text that must not be there.").foundBy(given),
		field("matches", many(patternType()), func(t *expect.Text) *[]string { return &t.Matches }, "Regular expressions that must match.").foundBy(given),
		field("not_matches", many(patternType()), func(t *expect.Text) *[]string { return &t.NotMatches }, "Regular expressions that must not match.").foundBy(given),
		custom[expect.Text]("json", "JSONPaths to the value that each must select, or to a matcher.", keys.MapOf(keys.Either(keys.Ref("jsonMatcher"), keys.Anything))).
			reads(readJSONMatchers).writes(writeJSONMatchers),
	)
	for _, k := range keysOf(&textKeys, func(j *expect.JSON) *expect.Text { return &j.Text }, early) {
		if slices.Contains(stringMatchers, k.name) {
			jsonMatcherKeys.add(k.foundBy(given))
		}
	}
	namedTextKeys.define("namedText", field("absent", switchType(), func(n *expect.Named) *bool { return &n.Absent }, "There must be none of this name.").last())
	namedTextKeys.add(keysOf(&textKeys, func(n *expect.Named) *expect.Text { return &n.Text }, early)...)
}

func expectType() valueType[*Expect] { return expectKeys.asPointer().reads(readExpect) }

// readExpect returns nil for a block that asks nothing.
func readExpect(d *decoder, n *node) *Expect {
	return d.expects.get(d, n, func(n *node) *Expect {
		d.mapping(n, expectKeys.names)
		spec := &Expect{}
		for _, p := range n.Pairs {
			if p.Value.IsNull() {
				continue
			}
			expectKeys.entries[slices.Index(expectKeys.names, p.Key.Text)].read(d, p.Value, spec)
			// All that came before was valid, so a fault is this key's.
			d.check(p.Key, spec.Validate())
		}
		return unlessEmpty(spec)
	})
}

func readDegrades(d *decoder, n *node) *bool {
	if d.suite.Degradation == nil {
		fail(d.errorf(n, `"degrades" has no "degradation" to go by`).Hint("say at the top of the suite what a fallback looks like, as in degradation: {answer: {contains: [try later]}}"))
	}
	return new(d.boolean(n))
}

func unlessEmpty(spec *Expect) *Expect {
	if spec.Count() == 0 {
		return nil
	}
	return spec
}

// someItems returns a list of what is allowed, which must not be empty.
func someItems(d *decoder, n *node) *node {
	if len(items(n)) == 0 {
		fail(d.errorf(n, "an empty list allows nothing").Hint("list what is allowed, or remove the key"))
	}
	return n
}

func readAllowed(d *decoder, n *node) []string { return each(someItems(d, n), d.filled) }

func readEndings(d *decoder, n *node) []string {
	endings := readAllowed(d, n)
	for i, ending := range endings {
		endings[i] = endingName(ending)
	}
	return endings
}

// endingName gives the name of a signal its prefix, and leaves other endings as they are.
func endingName(ending string) string {
	if name := strings.TrimPrefix(strings.ToUpper(ending), "SIG"); slices.Contains(signalNames, name) {
		return "SIG" + name
	}
	return ending
}

func readEquals(d *decoder, n *node, text *expect.Text) {
	if n.Kind == source.Scalar {
		text.Equals = new(d.text(n))
	} else {
		text.JSON = []expect.JSON{{Path: "$", Equals: d.value(n)}}
	}
}

func readJSONMatchers(d *decoder, n *node, text *expect.Text) {
	for _, p := range d.pairs(n) {
		text.JSON = append(text.JSON, expect.JSON{Path: d.jsonPath(p.Key)})
		want := &text.JSON[len(text.JSON)-1]
		if !isMatcher(p.Value) {
			want.Equals = d.value(p.Value)
			continue
		}
		for _, p := range p.Value.Pairs {
			if !jsonMatcherKeys.has(p.Key.Text) && keys.Nearest(p.Key.Text, jsonMatcherKeys.names) == "" {
				fail(d.errorf(p.Key, "unknown matcher %q", p.Key.Text).Hint("to expect this very object, write {equals: {...}}"))
			}
		}
		jsonMatcherKeys.decode(d, p.Value, want)
		if onlyTestsString(p.Value) {
			want.Written = d.value(p.Value)
		}
	}
}

// onlyTestsString reports whether n has nothing but string matchers, with texts as their values.
func onlyTestsString(n *node) bool {
	return len(n.Pairs) > 0 && !slices.ContainsFunc(n.Pairs, func(p source.Pair) bool {
		return !slices.Contains(stringMatchers, p.Key.Text) || len(items(p.Value)) == 0 || slices.ContainsFunc(items(p.Value), func(item *node) bool { return item.Text == "" })
	})
}

// isMatcher tells a matcher from an object that is expected. "count" and "absent" are
// common in data, so they make a matcher only alone, and with a value that fits.
func isMatcher(n *node) bool {
	return onlyTestsString(n) || slices.ContainsFunc(n.Pairs, func(p source.Pair) bool {
		value := cmp.Or(typed(p.Value), codec.NewString(p.Value.Text))
		switch p.Key.Text {
		case "count":
			_, whole := placeholder.Whole(value.Text)
			return len(n.Pairs) == 1 && (whole || value.Kind == codec.Number && strings.Trim(value.Text, "0123456789") == "")
		case "absent":
			return len(n.Pairs) == 1 && value.Kind == codec.Bool
		}
		return jsonMatcherKeys.has(p.Key.Text) && !slices.Contains(stringMatchers, p.Key.Text)
	})
}

func writeJSONMatchers(e *encoder, text *expect.Text) *Value {
	return grouped(text.JSON, func(j expect.JSON) (string, *Value) {
		want := jsonMatcherKeys.write(e, &j)
		if j.Written != nil {
			want = e.value(j.Written)
		} else if short := only(want, "equals"); short != nil && short.Kind < codec.Array {
			want = short
		}
		return e.string(j.Path).Text, want
	})
}

func readNamedTexts(d *decoder, n *node) (all []expect.Named) {
	for _, p := range d.pairs(n) {
		if p.Value.IsNull() {
			continue
		}
		all = append(all, expect.Named{Name: d.filled(p.Key)})
		if named := &all[len(all)-1]; p.Value.Kind == source.Scalar {
			named.Text.Equals = new(d.text(p.Value))
		} else {
			namedTextKeys.decode(d, p.Value, named)
		}
	}
	return all
}

func writeNamedTexts(e *encoder, all []expect.Named) *Value {
	return grouped(all, func(n expect.Named) (string, *Value) { return e.string(n.Name).Text, namedTextKeys.write(e, &n) })
}

// splitExpect parts what one try of a step can show from what is only known
// when the case has ended.
func splitExpect(spec *Expect) (step, rest *Expect) {
	own := *cmp.Or(spec, &Expect{})
	rest = &Expect{Files: own.Files, State: own.State, Judges: own.Judges}
	own.Files, own.State, own.Judges = nil, nil, nil
	return unlessEmpty(&own), unlessEmpty(rest)
}
