package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// markdownBytes leaves some room in a pull request's comment of 65,536 characters.
const markdownBytes = 60_000

// Markdown writes a record of the run that fits a comment on a pull request.
func Markdown(w io.Writer, d *Document) error {
	m := &markdown{}
	m.add(fmt.Sprintf("## lockstep %s: %s\n\n%s", inline(d.Run.Command), d.status(), inline(d.counts())))
	for _, s := range d.decision() {
		m.section(s)
	}
	for _, n := range d.notices() {
		m.add("**" + noticeLabel(n) + "**\n\n" + fenced(Safe(n.Text)))
	}
	if overall := d.parity(); overall.Ran > 0 {
		m.add(fmt.Sprintf("**%s %s** (%s)", d.parityName(), overall.percent(), overall))
	}
	for _, s := range slices.Concat(d.sinceSections(), d.auditSections(), filled(d.record(), d.parityBySurface(), causes(d.groups())), d.scorecards(), d.detailSections(false)) {
		m.section(s)
	}
	m.examples(d)
	if m.dropped > 0 {
		fmt.Fprintf(&m.text, "_%s left out to fit a pull request; %s._\n", phrase.Count(m.dropped, "part"), excerpt.more)
	}
	_, err := io.WriteString(w, strings.TrimRight(m.text.String(), "\n")+"\n")
	return err
}

// status is the outcome of the run in a word.
func (d *Document) status() string {
	switch code := d.ExitCode(); {
	case d.Since != nil && code < 2:
		return []string{"no regression", "regressed"}[code]
	case d.Gate != nil && code == d.Gate.ExitCode():
		return visible(d.Gate.Decision)
	case d.Audit != nil:
		return d.auditStatus()
	case d.Run.Partial:
		return "partial"
	case code == 0:
		return "passed"
	case code == 1:
		return "failed"
	}
	return "error"
}

// record says what was run, so that the reader can tell what the evidence covers.
func (d *Document) record() section {
	s := section{Title: "Run", Header: []string{"what", "value"}}
	if len(d.Run.Args) > 0 {
		s.add("command", "lockstep "+commandLine(d.Run.Args))
	}
	for _, role := range sideKeys(d.Run) {
		side := d.Run.Sides[role]
		text := side.Target
		if side.Label != "" {
			text = side.Label + ": " + text
		}
		s.add(role, withDigest(text, side.Digest))
		for _, name := range slices.Sorted(maps.Keys(side.Artifacts)) {
			s.add(role+" artifact", withDigest(name, side.Artifacts[name]))
		}
	}
	if d.Run.Suite != "" {
		s.add("suite", withDigest(d.Run.Suite, d.Run.SuiteDigest))
	}
	s.add("cases", fmt.Sprintf("%d of the suite's %d", len(d.Cases), d.Run.SuiteCases))
	s.add("lockstep", d.Run.Lockstep+" on "+d.Run.Platform)
	s.add("started", d.Run.Started.UTC().Format("2006-01-02 15:04:05 UTC")+", took "+duration(d.Run.Seconds))
	s.add("exit code", fmt.Sprint(d.ExitCode()))
	return s
}

func withDigest(text, digest string) string {
	if digest == "" {
		return text
	}
	digest = strings.TrimPrefix(digest, "sha256:")
	return fmt.Sprintf("%s (digest %.12s)", text, digest)
}

// markdown gathers blocks, each of which is kept whole or not at all.
type markdown struct {
	text    strings.Builder
	dropped int
}

func (m *markdown) add(block string) {
	if m.text.Len()+len(block)+2 > markdownBytes {
		m.dropped++
		return
	}
	m.text.WriteString(block + "\n\n")
}

func (m *markdown) section(s section) {
	var out strings.Builder
	out.WriteString("### " + inline(s.Title) + "\n")
	bullets := func(list []string) {
		if len(list) > 0 {
			out.WriteString("\n")
		}
		for _, text := range list {
			out.WriteString("- " + inline(text) + "\n")
		}
	}
	row := func(cells []string) {
		for _, text := range cells {
			out.WriteString("| " + inline(text) + " ")
		}
		out.WriteString("|\n")
	}
	bullets(s.Lead)
	if len(s.Rows) > 0 {
		out.WriteString("\n")
		row(s.Header)
		out.WriteString(strings.Repeat("|---", len(s.Header)) + "|\n")
		for i, cells := range s.Rows {
			if i >= excerpt.rows || out.Len() > markdownBytes/6 {
				fmt.Fprintf(&out, "\n_… %s; %s._\n", phrase.Count(len(s.Rows)-i, "more row"), excerpt.more)
				break
			}
			row(cells)
		}
	}
	bullets(s.Notes)
	m.add(strings.TrimSuffix(out.String(), "\n"))
}

func (m *markdown) examples(d *Document) {
	example := func(title string, r *runner.Result, group string, all []string) {
		if m.text.Len()+200 > markdownBytes {
			m.dropped++
			return
		}
		text := asText(excerpt, func(p *printer) {
			p.result(r, group)
			p.others(all, r.ID)
		})
		m.add("#### " + title + "\n\n" + fenced(text))
	}
	examples, alike := d.examples(), d.ungrouped()
	if len(d.groups())+len(alike) > 0 {
		m.add("### Examples")
	}
	for _, g := range d.groups() {
		if r := examples[g.ID]; r != nil {
			example(inline(g.ID)+": "+inline(groupTitle(g)), r, g.ID, g.Cases)
		}
	}
	for _, list := range alike {
		example(string(list[0].Verdict)+": "+phrase.Count(len(list), "case"), list[0], "", ids(list))
	}
}

// inline returns text that no renderer reads as markup, a link or a mention,
// in a table or outside one.
func inline(text string) string {
	text = escapeCI(visible(text))
	if short := shorten(text, 500); short != text {
		text = short + " (cut)"
	}
	switch {
	case isProse(text):
		return text
	case strings.Contains(text, "|"):
		// Renderers disagree on an escaped pipe in a code span, but not on entities.
		var out strings.Builder
		for _, r := range text {
			if r < 0x80 && r != ' ' && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
				fmt.Fprintf(&out, "&#%d;", r)
			} else {
				out.WriteRune(r)
			}
		}
		return "<code>" + out.String() + "</code>"
	case strings.Contains(text, "`"):
		ticks := backticks(text, 1)
		return ticks + " " + text + " " + ticks
	}
	return "`" + text + "`"
}

func isProse(text string) bool {
	markup := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(` ,.:;%/()+-='"`, r)
	}
	return !strings.ContainsFunc(text, markup) && !strings.Contains(text, "://") && !strings.Contains(text, "www.")
}

// fenced puts safe text in a code block that nothing in it can close.
func fenced(text string) string {
	fence := backticks(text, 3)
	return fence + "text\n" + strings.TrimSuffix(text, "\n") + "\n" + fence
}

// backticks returns a run of at least n that is longer than any in text.
func backticks(text string, n int) string {
	run := 0
	for _, b := range []byte(text) {
		if run++; b != '`' {
			run = 0
		}
		n = max(n, run+1)
	}
	return strings.Repeat("`", n)
}
