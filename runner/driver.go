package runner

import (
	"context"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// A driver runs one kind of step. To add a kind, state what it holds in
// cases/kind.go, write its driver in a file driver_KIND.go, and list it in drivers.
type driver interface {
	// run does the step's action once. What the side does wrong is part of the
	// returned step. An error means that there is nothing fair to compare.
	run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error)
	// describe writes the step's action into in, for reports and judges.
	describe(w inputWriter, step *cases.Step, in *Input)
	// usesSandbox reports whether the step needs the sandbox even on a url side.
	usesSandbox(side *cases.Side) bool
	// mayWrite reports whether the step may change the data of a url side.
	mayWrite(step *cases.Step, side *cases.Side) bool
}

// An omitter is a driver that can leave out the members, parameters and headers
// whose whole text is unknown. It must not change what the step points to.
type omitter interface {
	omit(step *cases.Step, isUnknown func(text string) bool)
}

// A commandDriver is a driver that puts texts of the step on a command line.
type commandDriver interface {
	commandTexts(step *cases.Step) []string
}

var drivers = map[cases.Kind]driver{
	cases.KindArgs:      argsDriver{},
	cases.KindShell:     shellDriver{},
	cases.KindRequest:   requestDriver{},
	cases.KindRPC:       rpcDriver{},
	cases.KindSend:      sendDriver{},
	cases.KindInput:     inputDriver{},
	cases.KindWebSocket: webSocketDriver{},
}

func driverOf(step *cases.Step) driver { return drivers[step.Kind()] }

func (s *stepRunner) act(ctx context.Context, step *cases.Step) (observe.Step, error) {
	defer s.conn.watchContact(step)()
	s.noteSent(step)
	s.noteGiven(step)
	result, err := s.withRetries(ctx, step)
	s.noteCookies(result.Response)
	return result, err
}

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
		inputs[i] = Input{Step: step.ID, Stdin: w.data(step.Stdin), Dialog: w.dialog(step.Dialog)}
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
		texts = append(append(texts, args...), in.Stdin, in.Dialog, target, in.Body, string(in.Input))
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
