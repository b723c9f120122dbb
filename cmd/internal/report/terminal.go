package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// TerminalOptions say how Terminal writes.
type TerminalOptions struct {
	Color bool
	// Verbose shows every case and cuts nothing. Quiet shows only the counts,
	// and whatever fails the run that they do not tell.
	Verbose, Quiet bool
	// NoCases leaves out the cases, for a caller that shows each one with Case.
	NoCases bool
}

// Terminal writes the report for a person to read.
func Terminal(w io.Writer, d *Document, o TerminalOptions) error {
	p := newPrinter(w, o.Color, brief)
	p.calibrating = d.calibrating()
	if o.Verbose {
		p.budget = complete
	}
	if !o.Quiet {
		if !o.NoCases {
			p.caseList(d, o.Verbose)
		}
		for _, s := range slices.Concat(d.detailSections(o.Verbose), d.scorecards()) {
			p.section(s)
		}
	}
	p.block()
	for _, n := range d.notices() {
		if n.Exit > 0 || !o.Quiet {
			p.notice(n)
		}
	}
	p.conclusion(d, o.Quiet)
	return p.out.Flush()
}

// Case returns one case as Terminal shows it, without colour.
func Case(r *runner.Result) string {
	b := brief
	b.more = `"lockstep run --verbose" shows all`
	return asText(b, func(p *printer) { p.result(r, "") })
}

// caseList prints the cases: each one while they are few, else by cause.
func (p *printer) caseList(d *Document, verbose bool) {
	failing := d.failing()
	if len(failing) > p.cases {
		p.byCause(d)
		return
	}
	shown := failing
	// Cases with the same error are shown as one, even when there are only a few.
	alike := map[*runner.Result][]*runner.Result{}
	if verbose {
		shown = d.Cases
	} else {
		for _, list := range d.ungrouped() {
			if list[0].Verdict == runner.Error {
				alike[list[0]] = list
			}
		}
	}
	for _, r := range shown {
		if r.Verdict == runner.Error && !verbose && alike[r] == nil {
			continue
		}
		if r.Verdict == runner.Same || r.Verdict == runner.Passed {
			p.caseHeading(r)
			for _, hint := range r.Hints {
				p.paragraph("hint:", hint)
			}
			continue
		}
		p.block()
		p.result(r, "")
		p.others(ids(alike[r]), r.ID)
		p.block()
	}
	if len(d.groups()) > 0 && (verbose || len(failing) > 1) {
		p.section(causes(d.groups()))
	}
}

func (p *printer) byCause(d *Document) {
	examples := d.examples()
	for i, g := range d.groups()[:min(len(d.groups()), p.examples)] {
		p.block()
		p.line(p.paint(bold, fmt.Sprintf("cause %d of %d: %s", i+1, len(d.groups()), g.Title)),
			"  ", p.paint(faint, "["+g.ID+"] "+groupSize(g)))
		if r := examples[g.ID]; r != nil {
			p.result(r, g.ID)
			p.others(g.Cases, r.ID)
		}
	}
	if len(d.groups()) > p.examples {
		rest := causes(d.groups()[p.examples:])
		rest.Title = phrase.Count(len(rest.Rows), "more cause")
		p.section(rest)
	}
	alike := d.ungrouped()
	for _, list := range alike[:min(len(alike), p.examples)] {
		p.block()
		p.result(list[0], "")
		p.others(ids(list), list[0].ID)
	}
	if len(alike) > p.examples {
		p.block()
		p.line(p.omitted(len(slices.Concat(alike[p.examples:]...)), "failing case"))
	}
}

func (p *printer) others(all []string, shown string) {
	rest := slices.DeleteFunc(slices.Clone(all), func(id string) bool { return id == shown })
	if len(rest) > 0 {
		p.field("also:", p.paint(plain, phrase.List(rest, p.names)))
	}
}

func (p *printer) notice(n runner.Notice) {
	label := noticeLabel(n)
	for _, line := range visibleLines(n.Text) {
		p.line(p.paint(toneStyle(exitTone(n.Exit, doubtful)), label), " ", line)
		label = padding("", len(label))
	}
}

func noticeLabel(n runner.Notice) string {
	switch n.Exit {
	case 0:
		return "notice:"
	case 1:
		return "failure:"
	}
	return "error:"
}

func (p *printer) conclusion(d *Document, quiet bool) {
	if overall := d.parity(); overall.Ran > 0 && !quiet {
		p.block()
		p.line(p.paint(bold, d.parityName()+" "+overall.percent()), fmt.Sprintf(" (%d of %d)", overall.Agree, overall.Ran))
		if surfaces := d.parityBySurface(); len(surfaces.Rows) > 0 {
			p.table(surfaces.Header, surfaces.Rows)
		}
	}
	if caught := d.headlineShare(); len(d.Scores) > 0 && caught != nil {
		p.line(p.paint(bold, caught.Percent+" "+caught.Name), fmt.Sprintf(" (%d of %d)", caught.Agree, caught.Ran))
	}
	counts := d.counts()
	if d.Run.Command == "explore" && len(d.Cases) == 0 && !d.Run.Partial {
		counts = "no new difference"
	}
	p.line(p.paint(toneStyle(exitTone(d.ExitCode(), good)), counts), p.paint(faint, fmt.Sprintf(" (%s)", duration(d.Run.Seconds))))
	if s, ok := d.decision(); ok {
		p.section(s)
	}
}
