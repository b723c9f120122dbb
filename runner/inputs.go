package runner

import (
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// inputBytes bounds the text of one input.
const inputBytes = 64 << 10

// Input is what one step was given.
type Input = expect.Input

// Inputs returns what each step was given in the run that made o, masked. With
// a nil o, the placeholders that only a run gives a value stay as written.
func (t *Trial) Inputs(o *Observation) []Input {
	w := inputWriter{vars: t.lookup, mask: t.session.masker.Text}
	if o != nil {
		w = inputWriter{vars: t.sideVariables("", o), mask: t.session.masker.For(o)}
	}
	inputs := make([]Input, len(t.c.Steps))
	for i := range t.c.Steps {
		step := &t.c.Steps[i]
		inputs[i] = Input{Step: step.ID, Stdin: w.data(step.Stdin)}
		driverOf(step).describe(w, step, &inputs[i])
	}
	return inputs
}

// given returns the text that the case hands to a side. It lets the differ tell a
// message's wording from the data in it.
func (t *Trial) given() []string {
	w := inputWriter{vars: t.lookup, mask: t.session.masker.Text}
	var texts []string
	for _, in := range t.Inputs(nil) {
		args := in.Args
		// A subcommand is wording: "cannot add" and "cannot list" are two messages.
		if len(args) > 1 && strings.Trim(args[0], "abcdefghijklmnopqrstuvwxyz") == "" {
			args = args[1:]
		}
		_, target, _ := strings.Cut(in.Request, " ")
		texts = append(append(texts, args...), in.Stdin, target, in.Body, string(in.Input))
	}
	for _, file := range t.c.Files {
		texts = append(texts, w.text(file.Path), w.data(file.Data))
	}
	for _, binding := range t.c.Matrix {
		texts = append(texts, w.mask(binding.Value.Plain()))
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

type inputWriter struct {
	vars placeholder.Vars
	mask func(string) string
}

func (w inputWriter) form(fields []cases.Field) string {
	var pairs []string
	for _, field := range fields {
		pairs = append(pairs, url.QueryEscape(field.Name)+"="+w.text(field.Value))
	}
	return strings.Join(pairs, "&")
}

func (w inputWriter) text(template string) string {
	if text, err := placeholder.Text(template, w.vars); err == nil {
		return w.mask(text)
	}
	return w.mask(template)
}

func (w inputWriter) value(template *codec.Value) string {
	if template == nil {
		return ""
	}
	if value, err := placeholder.JSON(template, w.vars); err == nil {
		return w.mask(value.JSON())
	}
	return w.mask(template.JSON())
}

func (w inputWriter) data(d cases.Data) string {
	content, err := d.Open(w.vars)
	if err != nil {
		return w.mask(d.Text)
	}
	defer content.Close()
	// Twice the bound is masked, so that the cut cannot fall inside a secret.
	data, _ := io.ReadAll(io.LimitReader(content, 2*inputBytes))
	text := w.mask(string(data))
	if len(data) > inputBytes {
		text = text[:min(len(text), inputBytes)] + "\n(cut)"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
