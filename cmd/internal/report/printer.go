package report

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
)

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

// paragraph writes text of any number of lines beside a label.
func (p *printer) paragraph(label, text string) {
	for _, line := range visibleLines(text) {
		p.field(label, line)
		label = ""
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

func (p *printer) section(s section) {
	p.block()
	if s.Title != "" {
		p.line(p.paint(toneStyle(s.Tone), s.Title))
	}
	for _, text := range s.Lead {
		for _, line := range visibleLines(text) {
			p.line("  ", line)
		}
	}
	if len(s.Rows) > 0 {
		p.table(s.Header, s.Rows)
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

func toneStyle(t tone) style {
	switch t {
	case good:
		return bold + ";" + green
	case doubtful:
		return bold + ";" + yellow
	case bad:
		return bold + ";" + red
	}
	return bold
}
