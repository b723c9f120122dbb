package report

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sergi/go-diff/diffmatchpatch"

	"github.com/lockstep/lockstep/internal/textdiff"
	"github.com/lockstep/lockstep/runner"
)

// span is a run of visible text within a line.
type span struct {
	Text    string `json:"t"`
	Changed bool   `json:"c,omitempty"`
}

// markedLine is one line of one side of a difference.
type markedLine struct {
	Spans []span `json:"spans"`
	Note  string `json:"note,omitempty"`
}

func (l markedLine) String() string {
	var out strings.Builder
	for _, s := range l.Spans {
		out.WriteString(s.Text)
	}
	return out.String()
}

func splitLines(text string) []string { return slices.Collect(strings.Lines(text)) }

// markDifference returns the two sides of d as marked lines. A final newline
// is ignored if the text was cut, or if it is a description and not a line of output.
func markDifference(d runner.Difference) (left, right []markedLine) {
	a, b := terminated(d.Oracle), terminated(d.Candidate)
	if a != b && (d.Line == 0 || strings.HasSuffix(d.Oracle, "…") || strings.HasSuffix(d.Candidate, "…")) {
		return markLines(a, b)
	}
	return markLines(d.Oracle, d.Candidate)
}

// markLines splits two texts into visible lines, pairs them in order, and marks
// what changed within each pair. Line ends show only where they differ.
func markLines(oracle, candidate string) (left, right []markedLine) {
	a, b := splitLines(oracle), splitLines(candidate)
	for i := range max(len(a), len(b)) {
		switch {
		case i >= len(b):
			left = append(left, visibleSpans([]span{{Text: a[i]}}, false))
		case i >= len(a):
			right = append(right, visibleSpans([]span{{Text: b[i]}}, false))
		default:
			x, y := markPair(a[i], b[i])
			ends := strings.HasSuffix(a[i], "\n") != strings.HasSuffix(b[i], "\n")
			left, right = append(left, visibleSpans(x, ends)), append(right, visibleSpans(y, ends))
			// A tab and the two characters \t are spelled alike.
			if more := strings.Count(a[i], `\`) - strings.Count(b[i], `\`); more != 0 && visible(a[i]) == visible(b[i]) {
				literal := &left[i]
				if more < 0 {
					literal = &right[i]
				}
				literal.Note = "the backslash is literal"
			}
		}
	}
	if len(a) > 0 && len(b) > 0 {
		switch endsA, endsB := strings.HasSuffix(oracle, "\n"), strings.HasSuffix(candidate, "\n"); {
		case endsA && !endsB:
			right[len(right)-1].Note = "no final newline"
		case endsB && !endsA:
			left[len(left)-1].Note = "no final newline"
		}
	}
	return left, right
}

func terminated(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// visibleSpans makes the raw spans of a line visible. Beyond the usual escapes it
// shows spaces that end the line or are the whole change, and combining marks
// in a change, which would otherwise look like the composed letter.
func visibleSpans(spans []span, showEnd bool) markedLine {
	whole := markedLine{Spans: spans}.String()
	content := len(strings.TrimRight(whole, " \r\n"))
	showEnd = showEnd || whole == "\n"
	line := markedLine{Spans: []span{}}
	offset := 0
	for _, s := range spans {
		keep := min(max(content-offset, 0), len(s.Text))
		offset += len(s.Text)
		if s.Changed && strings.TrimSpace(s.Text) == "" {
			keep = 0
		}
		text := s.Text[:keep] + strings.ReplaceAll(s.Text[keep:], " ", "·")
		if !showEnd {
			text = strings.TrimSuffix(text, "\n")
		}
		text = escape(text, func(r rune) bool { return invisible(r) || s.Changed && isAccent(r) })
		if text != "" {
			line.Spans = append(line.Spans, span{text, s.Changed})
		}
	}
	return line
}

// isAccent leaves out the marks of scripts that cannot be read without them.
func isAccent(r rune) bool {
	return unicode.Is(unicode.Mn, r) && unicode.Is(unicode.Inherited, r)
}

// maxWords bounds the quadratic search for the changes within a line.
const maxWords = 400

// markPair returns two raw lines as spans, with the words that differ marked.
func markPair(a, b string) (left, right []span) {
	x, y := words(a), words(b)
	middle := textdiff.Trim(x, y, textdiff.Span{A1: len(x), B1: len(y)})
	left, right = extend(left, x[:middle.A0], false), extend(right, y[:middle.B0], false)
	end := x[middle.A1:]
	x, y = x[middle.A0:middle.A1], y[middle.B0:middle.B1]

	if len(x) > 0 && len(y) > 0 && len(x)+len(y) <= maxWords {
		for _, edit := range wordEdits(x, y) {
			n := utf8.RuneCountInString(edit.Text)
			// A lone space or comma between two changes is part of one change.
			changed := edit.Type != diffmatchpatch.DiffEqual || n == 1 && len(x[0]) == 1
			if edit.Type != diffmatchpatch.DiffInsert {
				left, x = extend(left, x[:n], changed), x[n:]
			}
			if edit.Type != diffmatchpatch.DiffDelete {
				right, y = extend(right, y[:n], changed), y[n:]
			}
		}
	}
	left, right = extend(left, x, true), extend(right, y, true)
	return extend(left, end, false), extend(right, end, false)
}

// wordEdits diffs two lists of words, each of which stands as one rune.
func wordEdits(x, y []string) []diffmatchpatch.Diff {
	all := slices.Concat(x, y)
	code := func(word string) rune { return rune(slices.Index(all, word) + 1) }
	differ := diffmatchpatch.New()
	differ.DiffTimeout = 0 // With a timeout the marks would vary from run to run.
	return differ.DiffMainRunes(each(x, code), each(y, code), false)
}

func extend(spans []span, list []string, changed bool) []span {
	text := strings.Join(list, "")
	if text == "" {
		return spans
	}
	if last := len(spans) - 1; last >= 0 && spans[last].Changed == changed {
		spans[last].Text += text
		return spans
	}
	return append(spans, span{text, changed})
}

// maxWord splits a long token, so that a change deep inside one is still found.
const maxWord = 24

// words splits a line into runs of letters and digits, and single other characters.
func words(line string) []string {
	var list []string
	start, inWord := 0, false
	for i, r := range line {
		letter := unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
		if i > 0 && (!letter || !inWord || i-start >= maxWord) {
			list, start = append(list, line[start:i]), i
		}
		inWord = letter
	}
	if start < len(line) {
		list = append(list, line[start:])
	}
	return list
}

// window cuts a line to about limit columns, keeping its first change in view.
func window(line markedLine, limit int) (cut markedLine, wasCut bool) {
	if columns(line.String()) <= limit {
		return line, false
	}
	cut.Note = line.Note
	for i, s := range line.Spans {
		if runes, lead := []rune(s.Text), limit/4; i == 0 && !s.Changed && len(line.Spans) > 1 && len(runes) > lead {
			s.Text = "…" + string(runes[len(runes)-lead:])
		}
		needed := columns(s.Text)
		s.Text = shorten(s.Text, max(limit, 1))
		cut.Spans = append(cut.Spans, s)
		if limit -= needed; limit < 0 {
			break
		}
	}
	return cut, true
}
