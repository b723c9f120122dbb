package cases

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Ask says how a side is given an input, and where its answer stands.
type Ask struct {
	Step Step
	// Answer has one entry without a name for a bare JSONPath, and none when
	// the whole reply is the answer.
	Answer []Answer
	// Join makes one text of the strings that a path selects.
	Join bool
	// Metrics has the JSONPath of each number that is taken from a reply.
	Metrics []Field
	// History is set if the action uses ${{ history }}.
	History bool
}

// Answer selects part of a reply. With Parse the part is JSON held in a string.
type Answer struct {
	Name, Path string
	Parse      bool
}

var (
	askKeys    keyTable[Ask]
	answerKeys keyTable[Answer]
)

func inputKey() keyEntry[Step] {
	return field("input", anyType(), func(s *Step) **Value { return &s.Input }, "Any value, delivered through each side's own ask.").foundBy(given)
}

func inputPayloads(s *Step) []Payload {
	return []Payload{{Name: "input", JSON: s.Input, put: func(s *Step, p Payload) { s.Input = p.JSON }}}
}

// askType defines the keys of ask, which says how a side takes an input.
func askType() valueType[*Ask] {
	answerKeys.define("answer",
		field("parse", pathType(), func(a *Answer) *string { return &a.Path }, "A JSONPath to a string that holds JSON.").required("parse: $.result.text"),
	)
	askKeys.define("ask")
	for _, k := range stepKeys.entries {
		if kindOf(k.name) != nil && k.name != "input" || k.name == "stdin" || k.name == "env" || k.name == "capture" {
			askKeys.add(custom[Ask](k.name, k.doc, k.forms...))
		}
	}
	path := keys.Either(keys.Text, keys.Ref("answer"))
	askKeys.add(field("answer", typeOf(readAnswers, writeAnswers, path, keys.MapOf(path)), func(a *Ask) *[]Answer { return &a.Answer },
		"A JSONPath into the reply, or names to JSONPaths. Only the answer is compared."),
		field("join", switchType(), func(a *Ask) *bool { return &a.Join }, "Make one text of the strings that answer selects, such as the pieces of a stream."),
		field("metrics", typeOf(readMetrics, writeMetrics, keys.MapOf(keys.Text)), func(a *Ask) *[]Field { return &a.Metrics },
			"Names to JSONPaths of numbers in the reply, such as tokens. They are summed, and never compared."))
	write := func(e *encoder, a Ask) *Value {
		return codec.NewObject(append(writeStep(e, a.Step, a.Step.ID).Members, askKeys.write(e, &a).Members...)...)
	}
	return optional(typeOf(readAsk, write, keys.Ref("ask")))
}

func readAsk(d *decoder, n *node) Ask {
	d.mapping(n, askKeys.names)
	checkAction(d, n)
	defer d.allow("input", "history")()
	// A turn can use what the turn before it captured.
	d.scope.captured = append(d.scope.captured, capturedNames(n)...)
	// Older suites may capture a value of this name.
	ask := Ask{Step: Step{ID: "1"}, History: mentions(n, "history") && !slices.Contains(d.scope.captured, "history")}
	readAction(d, n, n, &ask.Step)
	if askKeys.read(d, n, &ask, early); !ask.Step.StartsProgram() {
		d.refuseKeys(n, ask.Step.subject(), "move it to the side", "env")
	}
	if stepKeys.read(d, n, &ask.Step, late); !mentions(n, "input") {
		fail(d.errorf(n, `"ask" never uses ${{ input }}`).Hint("put it where this side takes a question, as in args: [\"${{ input }}\"]"))
	}
	if ask.Join && ask.Answer == nil {
		fail(d.errorf(n.Find("join").Key, `"join" has no "answer" to go by`).Hint("add the path of the pieces, as in answer: $[*].data.choices[0].delta.content"))
	}
	return ask
}

func readMetrics(d *decoder, n *node) (metrics []Field) {
	for _, p := range d.pairs(n) {
		if slices.Contains(ownBudgets, p.Key.Text) {
			fail(d.errorf(p.Key, "lockstep measures %s by itself", p.Key.Text).Hint("choose another name"))
		}
		metrics = append(metrics, Field{Name: d.word(p.Key), Value: d.jsonPath(p.Value)})
	}
	return metrics
}

func writeMetrics(e *encoder, metrics []Field) *Value {
	return grouped(metrics, func(f Field) (string, *Value) { return f.Name, e.text(f.Value) })
}

// withInputFiles returns a case in which each input_file has become the input that it holds. With
// nil vars it leaves those whose path needs the matrix.
func withInputFiles(d *decoder, n *node, vars placeholder.Vars) *node {
	if steps := n.Get("steps"); n.Get("input_file") == nil && !slices.ContainsFunc(items(steps), func(step *node) bool { return step.Get("input_file") != nil }) {
		return n
	}
	out := n.Derive(source.Map)
	for _, p := range n.Pairs {
		switch {
		case p.Key.Text == "steps":
			steps := p.Value.Derive(source.List)
			steps.Items = each(p.Value, func(step *node) *node { return withInputFiles(d, step, vars) })
			p.Value = steps
		case p.Key.Text == "input_file" && !p.Value.IsNull():
			if vars == nil && slices.ContainsFunc(placeholder.Names(p.Value.Text), func(name string) bool { return name != "suite" && !strings.HasPrefix(name, "env.") }) {
				break
			}
			d.one(n, append(slices.Clip(actionKeys), "input_file")...)
			file := d.document(p.Value, d.file(p.Value.String(placeholder.Fill(d.word(p.Value), vars, nil))))
			p = source.Pair{Key: p.Key.String("input"), Value: p.Value.String(placeholder.Literal(file.Text))}
		}
		out.Pairs = append(out.Pairs, p)
	}
	return out
}

// mentions reports whether n uses a placeholder of this name.
func mentions(n *node, name string) bool { return slices.Contains(namesIn(n), name) }

func namesIn(n *node) []string {
	names := placeholder.Names(n.Text)
	for _, item := range n.Items {
		names = append(names, namesIn(item)...)
	}
	for _, p := range n.Pairs {
		names = slices.Concat(names, namesIn(p.Key), namesIn(p.Value))
	}
	return names
}

func readAnswers(d *decoder, n *node) []Answer {
	part := func(name string, n *node) Answer {
		if n.Kind == source.Scalar {
			return Answer{Name: name, Path: d.jsonPath(n)}
		}
		answer := Answer{Name: name, Parse: true}
		answerKeys.decode(d, n, &answer)
		return answer
	}
	if n.Kind != source.Map || len(n.Pairs) == 1 && n.Get("parse") != nil {
		return []Answer{part("", n)}
	}
	var answers []Answer
	for _, p := range n.Pairs {
		answers = append(answers, part(d.word(p.Key), p.Value))
	}
	return answers
}

func writeAnswers(e *encoder, answers []Answer) *Value {
	named := grouped(answers, func(part Answer) (string, *Value) {
		if part.Parse {
			return part.Name, answerKeys.write(e, &part)
		}
		return part.Name, e.text(part.Path)
	})
	return cmp.Or(named.Get(""), named)
}
