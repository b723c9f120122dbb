package report

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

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
	if d.Audit != nil {
		p.audit(d, o)
	} else if d.Since != nil && !o.Quiet {
		p.since(d)
	} else if !o.Quiet {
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
			p.paragraph("hint:", r.Hints...)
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
	examples, groups, shown := d.examples(), d.groups(), d.exampleCount(p.examples)
	for i, g := range groups[:shown] {
		p.block()
		p.line(p.paint(bold, fmt.Sprintf("cause %d of %d: %s", i+1, len(groups), groupTitle(g))),
			"  ", p.paint(faint, fmt.Sprintf("[%s] %s, a fix clears %d", g.ID, phrase.Count(len(g.Cases), "case"), g.Clears)))
		if r := examples[g.ID]; r != nil {
			p.result(r, g.ID)
			p.others(g.Cases, r.ID)
		}
	}
	if len(groups) > shown {
		rest := causes(groups[shown:])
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
		p.line(p.paint(toneStyles[exitTone(n.Exit, doubtful)], label), " ", line)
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
		p.line(p.paint(bold, d.parityName()+" "+overall.percent()), " ("+overall.String()+")")
		if surfaces := d.parityBySurface(); len(surfaces.Rows) > 0 {
			p.table(surfaces.Header, surfaces.Rows)
		}
	}
	if caught := d.headlineShare(); len(d.Scores) > 0 && caught != nil {
		p.line(p.paint(bold, caught.Percent+" "+caught.Name), fmt.Sprintf(" (%d of %d)", caught.Agree, caught.Ran))
	}
	counts := d.counts()
	if d.Shadow == nil && (quiet || d.parity().Ran == 0) {
		counts += agreedFailures(d.Summary["both_failed"])
	}
	if d.Run.Command == "explore" && len(d.Cases) == 0 && !d.Run.Partial {
		counts = "no new difference"
	}
	if d.Audit != nil {
		counts += "; " + d.auditStatus()
	}
	p.line(p.paint(toneStyles[exitTone(d.ExitCode(), good)], counts), p.paint(faint, fmt.Sprintf(" (%s)", duration(d.Run.Seconds))))
	if d.Gate != nil {
		p.section(d.decision()[0])
	}
}

// style holds the parameters of an SGR escape.
type style string

const (
	plain    style = ""
	bold     style = "1"
	faint    style = "2"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
	cyan     style = "36"
	reversed style = ";7"
)

// budget says how much of each thing a text report shows.
type budget struct {
	// cases is the most failing cases that are shown one by one, examples the
	// most causes that get an example, and rows the length of a list or table.
	cases, examples, rows int
	// findings are per case, lines per side of a finding, and width per line.
	findings, lines, width int
	// names is how many ids are listed in a row.
	names int
	// more tells the reader where the rest is.
	more string
}

var (
	brief    = budget{cases: 12, examples: 20, rows: 20, findings: 12, lines: 12, width: 160, names: 3, more: "--verbose shows all"}
	excerpt  = budget{examples: 20, rows: 50, findings: 20, lines: 20, width: 200, names: 5, more: "the JSON and HTML reports have all"}
	complete = budget{cases: math.MaxInt, examples: math.MaxInt, rows: math.MaxInt, findings: math.MaxInt, lines: math.MaxInt, width: math.MaxInt, names: math.MaxInt}
)

// printer writes lines of text. All that comes from a run goes through paint,
// and every line through line, which between them make it safe.
type printer struct {
	out   *bufio.Writer
	color bool
	budget
	// calibrating keeps calibrate from recommending itself.
	calibrating bool
	// started and gap put one blank line between blocks, and none before the first.
	started, gap bool
	// advised holds the advice that has been given.
	advised map[string]bool
}

func newPrinter(w io.Writer, color bool, b budget) *printer {
	return &printer{out: bufio.NewWriter(w), color: color, budget: b, advised: map[string]bool{}}
}

// asText returns what write prints, without colour.
func asText(b budget, write func(*printer)) string {
	var out strings.Builder
	p := newPrinter(&out, false, b)
	write(p)
	p.out.Flush()
	return out.String()
}

func (p *printer) paint(s style, text string) string {
	text = visible(text)
	if !p.color || s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// line writes painted parts. A write error stays in out until it is flushed.
func (p *printer) line(parts ...string) {
	if p.gap && p.started {
		p.out.WriteByte('\n')
	}
	p.started, p.gap = true, false
	p.out.WriteString(escapeCI(strings.TrimRight(strings.Join(parts, ""), " ")))
	p.out.WriteByte('\n')
}

func (p *printer) block() { p.gap = true }

// gutter is the width of the column of labels, with its indent.
const gutter = 11

// field writes painted parts beside a label, which may be empty.
func (p *printer) field(label string, parts ...string) {
	p.line("  ", p.paint(cyan, label), padding(label, gutter-3), " ", strings.Join(parts, ""))
}

// paragraph writes each text, of any number of lines, beside the label.
func (p *printer) paragraph(label string, texts ...string) {
	for _, text := range texts {
		beside := label
		for _, line := range visibleLines(text) {
			p.field(beside, line)
			beside = ""
		}
	}
}

// omitted returns the note that stands for what the budget left out.
func (p *printer) omitted(n int, noun string) string {
	return p.paint(faint, fmt.Sprintf("… %s (%s)", phrase.Count(n, "more "+noun), p.more))
}

func padding(text string, width int) string {
	return strings.Repeat(" ", max(width-columns(visible(text)), 0))
}

// maxCell keeps one long value from pushing the columns after it off the screen.
const maxCell = 44

// longRows is the length of a long table.
const longRows = 100

func (p *printer) section(s section) {
	p.block()
	if s.Title != "" {
		p.line(p.paint(toneStyles[s.Tone], s.Title))
	}
	for _, text := range s.Lead {
		for _, line := range visibleLines(text) {
			p.line("  ", line)
		}
	}
	if usual := p.rows; len(s.Rows) > 0 {
		if s.long {
			p.rows = max(p.rows, longRows)
		}
		p.table(s.Header, s.Rows)
		p.rows = usual
	}
	for _, text := range s.Notes {
		p.line("  ", p.paint(plain, text))
	}
}

func (p *printer) table(header []string, rows [][]string) {
	shown := append([][]string{header}, rows[:min(len(rows), p.rows)]...)
	widths := make([]int, len(header))
	cell := func(row []string, i int) string {
		if p.width == complete.width || i == 0 || i == len(row)-1 {
			return visible(row[i])
		}
		return shorten(visible(row[i]), maxCell)
	}
	for _, row := range shown {
		for i := range row {
			widths[i] = min(max(widths[i], columns(cell(row, i))), maxCell)
		}
	}
	for n, row := range shown {
		var parts []string
		for i := range row {
			text, s := cell(row, i), plain
			if n == 0 {
				s = faint
			}
			parts = append(parts, "  ", p.paint(s, text), padding(text, widths[i]))
		}
		p.line(parts...)
	}
	if len(rows) > p.rows {
		p.line("  ", p.omitted(len(rows)-p.rows, "row"))
	}
}

var toneStyles = map[tone]style{"": bold, good: bold + ";" + green, doubtful: bold + ";" + yellow, bad: bold + ";" + red}

const (
	eraseLine      = "\r\x1b[K"
	redrawInterval = 50 * time.Millisecond
)

// Progress keeps one line of a terminal up to date. It is safe for concurrent use.
type Progress struct {
	terminal *os.File

	mu    sync.Mutex
	drawn time.Time
}

// NewProgress returns a Progress that draws on w if that is a terminal which
// can erase a line, and otherwise does nothing.
func NewProgress(w io.Writer) *Progress {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return &Progress{}
	}
	return &Progress{terminal: file}
}

// Update shows how much is done. A total of 0 stands for one that is not known.
func (p *Progress) Update(done, total int, label string) {
	if p.terminal == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if done != total && time.Since(p.drawn) < redrawInterval {
		return
	}
	p.drawn = time.Now()
	line := fmt.Sprintf("[%d/%d] %s", done, total, visible(label))
	if total == 0 {
		line = fmt.Sprintf("[%d] %s", done, visible(label))
	}
	// A line that wraps could not be erased.
	width, _, err := term.GetSize(int(p.terminal.Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	fmt.Fprint(p.terminal, eraseLine, shorten(escapeCI(line), width-1))
}

// Clear erases the line, so that other output can follow.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.drawn.IsZero() {
		fmt.Fprint(p.terminal, eraseLine)
		p.drawn = time.Time{}
	}
}
