package cases

import (
	"cmp"
	"slices"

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
		"A JSONPath into the reply, or names to JSONPaths. Only the answer is compared."))
	write := func(e *encoder, a Ask) *Value {
		return codec.NewObject(append(writeStep(e, a.Step, a.Step.ID).Members, askKeys.write(e, &a).Members...)...)
	}
	return optional(typeOf(readAsk, write, keys.Ref("ask")))
}

func readAsk(d *decoder, n *node) Ask {
	d.mapping(n, askKeys.names)
	checkAction(d, n)
	defer d.allow("input")()
	// A turn can use what the turn before it captured.
	d.scope.captured = append(d.scope.captured, capturedNames(n)...)
	ask := Ask{Step: Step{ID: "1"}}
	readAction(d, n, n, &ask.Step)
	if askKeys.read(d, n, &ask, early); !ask.Step.StartsProgram() {
		d.refuseKeys(n, ask.Step.subject(), "move it to the side", "env")
	}
	if stepKeys.read(d, n, &ask.Step, late); !mentionsInput(n) {
		fail(d.errorf(n, `"ask" never uses ${{ input }}`).Hint("put it where this side takes a question, as in args: [\"${{ input }}\"]"))
	}
	return ask
}

func mentionsInput(n *node) bool {
	return slices.Contains(placeholder.Names(n.Text), "input") ||
		slices.ContainsFunc(n.Items, mentionsInput) ||
		slices.ContainsFunc(n.Pairs, func(p source.Pair) bool { return mentionsInput(p.Value) })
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
