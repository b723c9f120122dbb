package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// Audit says whether the original can be deleted.
type Audit struct {
	Ready bool `json:"ready"`
	// Findings are in order of risk.
	Findings   []Finding   `json:"findings"`
	NotChecked []Unchecked `json:"not_checked,omitempty"`
	Surface    []Offer     `json:"surface,omitempty"`
	// Coverage has the files with the most lines that never ran first.
	Coverage []Coverage `json:"coverage,omitempty"`
}

// Finding is one thing that stands in the way, unless it is waived for a Reason.
type Finding struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	// Aliases are other subjects by which a waiver may name it.
	Aliases []string `json:"aliases,omitempty"`
	Detail  string   `json:"detail,omitempty"`
	Cases   []string `json:"cases"`
	Advice  string   `json:"advice"`
	Waived  bool     `json:"waived"`
	Reason  string   `json:"reason,omitempty"`
}

// Unchecked says why there may be more findings of a kind.
type Unchecked struct {
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
}

// Offer is one flag, route or the like that the oracle offers.
type Offer struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// State is Reached, or the kind of the finding.
	State string `json:"state"`
	Cases int    `json:"cases"`
}

// Reached is the state of an offer that the cases test.
const Reached = "reached"

// Coverage counts the lines of one of the oracle's files.
type Coverage struct {
	File  string `json:"file"`
	Lines int    `json:"lines"`
	Ran   int    `json:"ran"`
	// Functions and Missed, which are ranges of lines, never ran.
	Functions []string `json:"functions,omitempty"`
	Missed    []string `json:"missed,omitempty"`
}

// Share returns the part of the lines that ran.
func (c Coverage) Share() float64 { return float64(c.Ran) / float64(c.Lines) }

func (a *Audit) open() []Finding {
	return filter(a.Findings, func(f Finding) bool { return !f.Waived })
}

// auditCode lets the findings decide, since a case that differs may be waived.
func (d *Document) auditCode() int {
	code := d.noticeCode()
	if len(d.Audit.open()) > 0 || d.Run.Strict && len(d.Audit.NotChecked) > 0 {
		code = max(code, 1)
	}
	if d.Run.Partial || d.Summary[string(runner.Error)] > 0 {
		code = 2
	}
	return code
}

func (d *Document) auditStatus() string {
	return []string{"ready", "not ready", "no fair audit"}[d.auditCode()]
}

// readiness is the section with which an audit opens.
func (d *Document) readiness() section {
	a := d.Audit
	s := section{Title: "audit: " + d.auditStatus(), Tone: exitTone(d.auditCode(), good)}
	var counts []string
	for _, list := range gather(a.open(), func(f Finding) string { return f.Kind }) {
		counts = append(counts, fmt.Sprintf("%d %s", len(list), list[0].Kind))
	}
	line := "no finding"
	if counts != nil {
		line = phrase.Count(len(a.open()), "finding") + ": " + strings.Join(counts, ", ")
	}
	if waived := len(a.Findings) - len(a.open()); waived > 0 {
		line += fmt.Sprintf("; %d waived", waived)
	}
	if s.Lead = []string{line}; len(a.NotChecked) > 0 {
		s.Lead = append(s.Lead, "not checked in full: "+strings.Join(distinct(each(a.NotChecked, func(u Unchecked) string { return u.Kind })), ", "))
		if s.Tone == good {
			s.Tone = doubtful
		}
	}
	return s
}

var findingTitles = map[string]string{
	"differs":     "the sides do not agree",
	"uses_oracle": "the candidate needs the original",
	"unreached":   "the oracle offers these, and no case uses them",
	"no_effect":   "cases use these flags, but do not test them",
	"both_failed": "these cases agree only on a failure that nothing expects",
	"survivor":    "these rules would hide a bug",
	"flaky":       "the candidate varies where the oracle does not",
	"skipped":     "these cases did not run",
	"slower":      "the candidate costs more than max_slowdown allows",
	"uncovered":   "too few of the oracle's lines ran",
}

func (d *Document) auditSections() []section {
	a := d.Audit
	if a == nil {
		return nil
	}
	var sections []section
	for _, list := range gather(a.open(), func(f Finding) string { return f.Kind }) {
		s := section{Title: list[0].Kind + ": " + findingTitles[list[0].Kind], Tone: bad, Header: []string{"subject", "cases", "detail"}, long: true}
		for _, f := range list {
			if slices.Equal(f.Cases, []string{f.Subject}) {
				s.Header[0], f.Cases = "case", nil
			}
			s.add(f.Subject, phrase.List(f.Cases, 2), shorten(f.Detail, 110))
		}
		s.Notes = distinct(each(list, func(f Finding) string { return "next: " + f.Advice }))
		sections = append(sections, s.withoutEmptyColumns())
	}
	unchecked := section{Title: "Not checked", Tone: doubtful, Header: []string{"kind", "why"}}
	if d.Run.Strict {
		unchecked.Title, unchecked.Tone = "Not checked, which --strict does not allow", bad
	}
	for _, u := range a.NotChecked {
		unchecked.add(u.Kind, u.Reason)
	}
	waived := section{Title: "Waived", Header: []string{"subject", "kind", "reason"}}
	for _, f := range filter(a.Findings, func(f Finding) bool { return f.Waived }) {
		waived.add(f.Subject, f.Kind, f.Reason)
	}
	return append(sections, filled(unchecked, waived, a.reach(), a.coverage())...)
}

func (s section) withoutEmptyColumns() section {
	for column := len(s.Header) - 1; column > 0; column-- {
		if !slices.ContainsFunc(s.Rows, func(row []string) bool { return row[column] != "" }) {
			s.Header = slices.Delete(s.Header, column, column+1)
			s.Rows = each(s.Rows, func(row []string) []string { return slices.Delete(row, column, column+1) })
		}
	}
	return s
}

func (a *Audit) reach() section {
	s := section{Title: "What the oracle offers", Header: []string{"kind", "tested"}}
	for _, list := range gather(a.Surface, func(o Offer) string { return o.Kind }) {
		s.add(list[0].Kind, fmt.Sprintf("%d of %d", len(filter(list, func(o Offer) bool { return o.State == Reached })), len(list)))
	}
	return s
}

func (a *Audit) coverage() section {
	s := section{Header: []string{"file", "ran", "lines", "never run"}}
	var total Coverage
	for _, file := range a.Coverage {
		total.Lines, total.Ran = total.Lines+file.Lines, total.Ran+file.Ran
		missed := file.Functions
		if missed == nil {
			missed = file.Missed
		}
		s.add(file.File, percent(file.Ran, file.Lines), strconv.Itoa(file.Lines), phrase.List(missed, 8))
	}
	s.Title = fmt.Sprintf("The cases run %s of the oracle's lines (%d of %d)", percent(total.Ran, total.Lines), total.Ran, total.Lines)
	return s
}

// auditChecks has a check for each finding, and for each thing that was not checked.
func (d *Document) auditChecks() []check {
	if d.Audit == nil {
		return nil
	}
	list := []check{{class: "audit", name: "audit: " + d.auditStatus(), status: statusOfExit(d.auditCode()), kind: "audit", message: strings.Join(d.readiness().Lead, "; ")}}
	for _, f := range d.Audit.Findings {
		c := check{class: "audit", name: f.Kind + ": " + f.Subject, kind: f.Kind, status: failed}
		lines := slices.DeleteFunc([]string{findingTitles[f.Kind], f.Detail, phrase.List(f.Cases, excerpt.names), "next: " + f.Advice}, func(line string) bool { return line == "" })
		if c.message = strings.Join(lines, "\n"); f.Waived {
			c.status, c.message = skipped, "waived: "+f.Reason
		}
		list = append(list, c)
	}
	for _, u := range d.Audit.NotChecked {
		list = append(list, check{class: "audit", name: "not checked: " + u.Kind, kind: u.Kind, status: skipped, message: u.Reason})
	}
	return numbered(list)
}

// audit prints an audit. Its findings stand for the cases, of which only errors are shown.
func (p *printer) audit(d *Document, o TerminalOptions) {
	p.section(d.readiness())
	if o.Quiet {
		return
	}
	for _, s := range d.auditSections() {
		p.section(s)
	}
	if o.Verbose {
		p.caseList(d, true)
		return
	}
	for _, list := range d.ungrouped()[:min(len(d.ungrouped()), p.examples)] {
		if list[0].Verdict == runner.Error {
			p.block()
			p.result(list[0], "")
			p.others(ids(list), list[0].ID)
		}
	}
}
