package report

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/runner"
)

// inputPlace says where an input goes, beyond its kind.
func inputPlace(in runner.InputPart, withStep bool) string {
	if withStep && in.Step != "" {
		return "step " + in.Step
	}
	return in.Name
}

// inputs prints what a case gave to the sides. Where the budget is short, it keeps
// the steps that failed.
func (p *printer) inputs(r *runner.Result) {
	steps, list := hasSteps(r), r.Inputs
	if len(list) > p.findings {
		list = filter(list, func(in runner.InputPart) bool { return in.Step == "" || !steps || failedAt(r, in.Step) })
		list = list[:min(len(list), p.findings)]
	}
	for _, in := range list {
		// Most suites give every case the same variables, which are worth reading once.
		if in.Kind == "env" && !p.firstTime(in.Kind+in.Step+in.Text) {
			continue
		}
		p.input(in, inputPlace(in, steps))
	}
	if len(list) < len(r.Inputs) {
		p.field("", p.omitted(len(r.Inputs)-len(list), "input"))
	}
}

func failedAt(r *runner.Result, step string) bool {
	return slices.ContainsFunc(r.Differences, func(d runner.Difference) bool { return d.Step == step }) ||
		slices.ContainsFunc(r.Failures, func(f runner.Failure) bool { return f.Step == step })
}

func (p *printer) input(in runner.InputPart, where string) {
	label, lines := in.Kind, visibleLines(in.Text)
	next := func(parts ...string) {
		p.field(label, parts...)
		label = ""
	}
	if len(lines) == 1 && in.Name == "" {
		next(p.paint(plain, strings.TrimPrefix(where+": ", ": ")), p.paint(plain, p.clip(lines[0])))
		lines = nil
	} else if where != "" {
		next(p.paint(plain, where))
	}
	for _, line := range lines[:min(len(lines), p.lines)] {
		next("| ", p.paint(plain, p.clip(line)))
	}
	if len(lines) > p.lines {
		next("| ", p.omitted(len(lines)-p.lines, "line"))
	}
	if in.Note != "" {
		next(p.paint(faint, "("+in.Note+")"))
	}
}

// firstTime reports whether text is to be printed: a short report shows it only once.
func (p *printer) firstTime(text string) bool {
	seen := p.advised[text]
	p.advised[text] = true
	return !seen || p.lines == complete.lines
}
