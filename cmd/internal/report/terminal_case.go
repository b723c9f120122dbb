package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// positionColumn is where the file and line of a case stand beside its id.
const positionColumn = 44

func (p *printer) caseHeading(r *runner.Result) {
	verdict := string(r.Verdict)
	p.line(p.paint(toneStyles[verdictTone(r.Verdict)], verdict), padding(verdict, 9),
		p.paint(bold, r.ID), padding(r.ID, positionColumn-1), "  ", p.paint(faint, position(r)))
	if r.BothFailed {
		p.field("note:", bothFailedMark)
	}
}

// result prints a case. With a group, it shows only the differences of that cause.
func (p *printer) result(r *runner.Result, group string) {
	p.caseHeading(r)
	p.paragraph("reason:", r.Reason)
	p.inputs(r)
	p.differences(r, group)
	p.failures(r.Failures)
	p.noise(r)
	p.paragraph("hint:", r.Hints...)
	p.log(r, "oracle", r.Oracle)
	p.log(r, "candidate", r.Candidate)
	p.paragraph("notes:", r.Notes)
	// Most cases have their family's advice, which is worth reading once.
	if advice := nextStep(r); advice != "" && !p.advised[advice] {
		p.paragraph("next:", advice)
		p.advised[advice] = true
	}
	if r.Rerun != "" {
		p.field("again:", p.paint(plain, pastable(r.Rerun)))
	}
}

func (p *printer) noise(r *runner.Result) {
	switch {
	case len(r.Suggested) > 0 && p.calibrating:
		p.field("noise:", "these rules cover the rest:")
	case len(r.Suggested) > 0:
		p.field("noise:", `add to the case, or run "lockstep calibrate --write":`)
	case r.Verdict == runner.Noisy && !p.calibrating:
		p.field("noise:", `"lockstep calibrate" looks for a rule over more runs`)
	}
	if len(r.Suggested) > 0 {
		p.field("", "normalize:")
	}
	for _, rule := range r.Suggested {
		p.field("", "  - ", p.paint(plain, rule))
	}
}

func (p *printer) differences(r *runner.Result, group string) {
	steps := hasSteps(r)
	shown, pinned, other := 0, 0, 0
	for _, d := range headersLast(r.Differences) {
		switch {
		case d.Pin != nil && p.findings != complete.findings && r.Verdict != runner.Known:
			pinned++
		case group != "" && !d.In(group) || shown >= p.findings:
			other++
		default:
			shown++
			p.difference(d, steps)
		}
	}
	if other > 0 {
		p.field("", p.omitted(other, "difference"))
	}
	if pinned > 0 {
		p.field("", p.paint(faint, fmt.Sprintf("and %s in the baseline", phrase.Count(pinned, "known difference"))))
	}
}

// nextStep returns the case's on_fail, where the candidate has failed.
func nextStep(r *runner.Result) string {
	switch {
	case improves(r):
		return improvementAdvice
	case r.Verdict == runner.Differs || r.Verdict == runner.Failed:
		return r.OnFail
	}
	return ""
}

const improvementAdvice = `Only the oracle breaks an expectation here. If the candidate is right, run "lockstep accept --kind oracle-bug".`

func improves(r *runner.Result) bool {
	return r.Verdict == runner.Differs && len(r.Quirks) > 0 && len(r.Failures) == 0
}

func hasSteps(r *runner.Result) bool {
	return slices.ContainsFunc(r.Differences, func(d runner.Difference) bool { return namedStep(d.Step) }) ||
		slices.ContainsFunc(r.Inputs, func(in runner.InputPart) bool { return namedStep(in.Step) })
}

// namedStep reports whether a step is worth naming: most cases have only one.
func namedStep(step string) bool { return step != "" && step != "1" }

// place says where in its channel a difference is.
func place(d runner.Difference, withStep bool) string {
	var parts []string
	if withStep && d.Step != "" {
		parts = append(parts, "step "+d.Step)
	}
	if d.Path != "" {
		parts = append(parts, d.Path)
	}
	if d.Line > 1 {
		parts = append(parts, fmt.Sprintf("line %d", d.Line))
	}
	return strings.Join(parts, ", ")
}

// remarks returns what else there is to know of a difference.
func remarks(d runner.Difference) []string {
	var list []string
	if d.Note != "" {
		list = append(list, d.Note)
	}
	if d.Noisy {
		list = append(list, "noise: the oracle varies here too")
	}
	if d.Pin != nil {
		list = append(list, pinText(*d.Pin))
	}
	return list
}

func pinText(pin runner.Pin) string {
	text := "known, " + pin.Kind + ": " + pin.Reason
	if pin.Expires != "" {
		text += " (until " + pin.Expires + ")"
	}
	return text
}

// shortValue is the longest value that shares a line with its counterpart.
const shortValue = 40

func (p *printer) difference(d runner.Difference, withStep bool) {
	where := place(d, withStep)
	left, right := markDifference(d)
	isShort := func(side []markedLine) bool {
		return len(side) == 0 || len(side) == 1 && side[0].Note == "" && columns(side[0].String()) <= shortValue
	}
	short, lead := d.Line == 0 && isShort(left) && isShort(right), ""
	if where != "" {
		lead = where + ": "
	}
	switch {
	case short && d.Absent == "oracle":
		p.field(d.Channel, p.paint(plain, lead), "only in the candidate: ", p.value(right, green))
	case short && d.Absent == "candidate":
		p.field(d.Channel, p.paint(plain, lead), "only in the oracle: ", p.value(left, red))
	case short:
		p.field(d.Channel, p.paint(plain, lead), "oracle ", p.value(left, red), ", candidate ", p.value(right, green))
	case d.Absent == "oracle":
		p.hunk(d, lead+"only in the candidate", left, right)
	case d.Absent == "candidate":
		p.hunk(d, lead+"only in the oracle", left, right)
	default:
		p.hunk(d, where, left, right)
	}
	for _, remark := range remarks(d) {
		p.field("", p.paint(faint, "("+remark+")"))
	}
}

func (p *printer) value(side []markedLine, s style) string {
	if len(side) == 0 {
		return p.paint(faint, "(empty)")
	}
	return p.paint(s, side[0].String())
}

// hunk prints the oracle's lines after "-" and the candidate's after "+".
func (p *printer) hunk(d runner.Difference, where string, left, right []markedLine) {
	label := d.Channel
	next := func(parts ...string) {
		p.field(label, parts...)
		label = ""
	}
	context := func(text string) {
		for _, line := range visibleLines(text) {
			next("  ", p.paint(faint, shorten(line, p.width)))
		}
	}
	anyCut := false
	side := func(sign string, s style, lines []markedLine) {
		for _, line := range lines[:min(len(lines), p.lines)] {
			line, cut := window(line, p.width)
			anyCut = anyCut || cut
			next(p.paint(s, sign), p.spans(line, s))
			// Without colour, nothing else would point into a long line.
			if under := carets(line); !p.color && under != "" && len(lines) <= 3 {
				next("  ", under)
			}
		}
		if len(lines) > p.lines {
			next(p.paint(s, sign), p.omitted(len(lines)-p.lines, "line"))
		}
	}
	if where != "" {
		next(p.paint(plain, where))
	}
	context(d.Before)
	side("- ", red, left)
	side("+ ", green, right)
	context(d.After)
	if anyCut {
		next(p.paint(faint, "(long lines are cut at …; "+p.more+")"))
	}
}

func (p *printer) spans(line markedLine, s style) string {
	var out strings.Builder
	for _, piece := range line.Spans {
		if piece.Changed && len(line.Spans) > 1 {
			out.WriteString(p.paint(s+reversed, piece.Text))
		} else {
			out.WriteString(p.paint(s, piece.Text))
		}
	}
	if line.Note != "" {
		out.WriteString("      " + p.paint(faint, "("+line.Note+")"))
	}
	return out.String()
}

// carets underlines the changes of a line, if they are small enough to be missed.
func carets(line markedLine) string {
	var out strings.Builder
	changed := 0
	for _, s := range line.Spans {
		mark, n := " ", columns(s.Text)
		if s.Changed {
			mark = "^"
			changed += n
		}
		out.WriteString(strings.Repeat(mark, n))
	}
	if changed == 0 || out.Len() < 24 || changed*3 > out.Len() {
		return ""
	}
	return out.String()
}

func (p *printer) failures(list []runner.Failure) {
	for _, f := range list[:min(len(list), p.findings)] {
		where, expected, actual := failurePlace(f), visible(f.Expected), visible(f.Actual)
		if columns(expected+actual) <= 2*shortValue {
			p.field("expect", p.paint(plain, where), ": expected ", p.paint(red, expected), ", got ", p.paint(green, actual))
		} else {
			p.field("expect", p.paint(plain, where))
			p.field("", "expected ", p.paint(red, p.clip(expected)))
			p.field("", "got      ", p.paint(green, p.clip(actual)))
		}
		if f.Pin != nil {
			p.field("", p.paint(faint, "("+pinText(*f.Pin)+")"))
		}
	}
	if len(list) > p.findings {
		p.field("", p.omitted(len(list)-p.findings, "broken expectation"))
	}
}

// clip cuts visible text to a few lines' worth, with a note.
func (p *printer) clip(text string) string {
	if columns(text)/3 <= p.width {
		return text
	}
	return shorten(text, 3*p.width) + " (cut; " + p.more + ")"
}

func failurePlace(f runner.Failure) string {
	where := strings.TrimSpace(f.Channel + " " + f.Path)
	if namedStep(f.Step) {
		return "step " + f.Step + ", " + where
	}
	return where
}

// log prints the end of a server's output or a failed command's stderr, where the cause would be.
func (p *printer) log(r *runner.Result, role string, side *runner.SideResult) {
	if side == nil || side.Log == "" || !logHelps(r, role) && p.lines != complete.lines {
		return
	}
	p.field("log", "of the ", role)
	lines := visibleLines(strings.TrimLeft(side.Log, "\n"))
	if len(lines) > p.lines {
		p.field("", "| ", p.omitted(len(lines)-p.lines, "line"))
		lines = lines[len(lines)-p.lines:]
	}
	for _, line := range lines {
		p.field("", "| ", p.paint(faint, p.clip(line)))
	}
}
