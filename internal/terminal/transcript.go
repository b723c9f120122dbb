package terminal

import (
	"fmt"
	"slices"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
)

// transcript is all that the terminal showed whenever the program waited for input. While
// a program only adds text, that is one section and reads as the session did. An input
// that changes the screen otherwise starts a new section, from the first row that changed.
type transcript struct {
	done strings.Builder
	// view is the latest one, with which the open section ends, and main the latest of the main screen.
	view, main view
	// The open section began with the input that cause names. from is its first row,
	// counted with the history, and top the first row of the screen when it began.
	cause     string
	from, top int
	// input names the latest input, and echo is what a terminal's echo adds for it.
	// answered is set once the screen has changed since.
	input, echo string
	answered    bool
	// notes are about the latest input, and sectionNotes about the earlier ones of the section.
	notes, sectionNotes []string
	settings            map[string]string
}

// note adds something that a person notices and that is not on the screen.
func (s *transcript) note(words string) {
	const most = 1000
	if s.input != "" {
		words = "after " + s.input + ": " + words
	}
	if !slices.Contains(s.notes[max(0, len(s.notes)-most):], Mark(words)) {
		s.notes = append(s.notes, Mark(words))
	}
}

// set notes a setting if it changes.
func (s *transcript) set(name, value string) {
	if s.settings[name] == value {
		return
	}
	if s.settings == nil {
		s.settings = map[string]string{}
	}
	if s.settings[name] = value; value == "" {
		value = "as at first"
	}
	s.note(name + " " + value)
}

// Input records the screen, since an input is about to follow. echo is the text that a
// terminal shows for that input, if there is any.
func (t *Terminal) Input(name, echo string) {
	t.Record()
	s := &t.transcript
	s.input, s.echo, s.answered, t.movedUp = name, echo, false, false
}

// Record brings the transcript up to the screen.
func (t *Terminal) Record() {
	s, now := &t.transcript, t.view()
	before := s.view
	t.drawing.settle(func() string {
		return plainText(slices.Concat(t.history[before.top:], now.rows)) + "\n" + plainText(before.rows)
	})
	sameCursor := before.hidden == now.hidden && (now.hidden || before.x == now.x && before.y == now.y)
	same := sameCursor && before.alternate == now.alternate && before.top == now.top && slices.EqualFunc(before.rows, now.rows, row.looksLike)
	switch changed := t.firstChange(s.main, now); {
	// A full screen is written whole for each input, changed or not, so that a rule can mask a clock on it.
	case now.alternate && (!same || s.cause != s.input):
		t.closeSection(false)
		s.cause, s.from, s.top = s.input, now.top, now.top
	case same:
	case !before.alternate && t.adds(before, now) && t.followsInput(before, now):
		s.from, s.answered = min(s.from, changed), true
	default:
		t.closeSection(!before.alternate && t.adds(before, now))
		s.cause, s.from, s.top, s.answered = s.input, changed, s.main.top, true
		if s.cause == "" {
			s.cause = "the start"
		}
	}
	if s.view = now; !now.alternate {
		s.main = now
	}
	s.sectionNotes, s.notes = append(s.sectionNotes, s.notes...), nil
}

// rowAt returns a row of a view by its number with the history.
func (t *Terminal) rowAt(v view, n int) row {
	if n < v.top {
		return t.history[n]
	}
	return v.row(n - v.top)
}

// firstChange returns the row with which the first line that changed begins, or else the cursor's line.
func (t *Terminal) firstChange(before, now view) int {
	n, end := before.top, max(before.top+len(before.rows), now.top+len(now.rows))
	for n < end && t.rowAt(before, n).looksLike(t.rowAt(now, n)) {
		n++
	}
	if n == end && now.endsAtCursor() {
		n = min(n, now.top+now.y)
	}
	for n > 0 && t.rowAt(now, n-1).continues() {
		n--
	}
	return n
}

// adds reports whether all of before is still there, and was followed by the cursor.
func (t *Terminal) adds(before, now view) bool {
	for y, r := range before.rows {
		if later := t.rowAt(now, before.top+y); !later.looksLike(r) && (y != before.y || !later.startsWith(r)) {
			return false
		}
	}
	return before.endsAtCursor()
}

// followsInput reports whether the added text shows by itself when the input came.
func (t *Terminal) followsInput(before, now view) bool {
	s, first := &t.transcript, before.top+before.y
	if s.input == "" || s.answered {
		return true
	}
	var rows []row
	for n := first; n < now.top+len(now.rows); n++ {
		rows = append(rows, t.rowAt(now, n))
	}
	added := strings.TrimLeft(strings.TrimPrefix(plainText(rows), before.row(before.y).text), " ")
	echo := strings.Trim(s.echo, " ")
	return strings.TrimSpace(added) == "" || echo != "" && strings.HasPrefix(added, echo)
}

// closeSection writes the open section. With upToCursor, the text ends where the cursor
// is. Otherwise a line says where that is.
func (t *Terminal) closeSection(upToCursor bool) {
	s := &t.transcript
	text := t.section(upToCursor)
	if s.cause == "" && !s.view.alternate && len(s.view.rows)+s.view.top+s.view.x+s.view.y == 0 {
		text = ""
	}
	if s.done.WriteString(text); text != "" && !strings.HasSuffix(text, "\n") {
		s.done.WriteByte('\n')
	}
	t.writeNotes()
}

func (t *Terminal) section(upToCursor bool) string {
	s := &t.transcript
	v, heading := s.view, ""
	switch {
	case v.alternate && s.cause == "":
		heading = Mark("full screen") + "\n"
	case v.alternate:
		heading = Mark("after "+s.cause+": full screen") + "\n"
	case s.cause != "":
		heading = Mark(fmt.Sprintf("after %s: from row %d", s.cause, max(s.from-s.top, 0)+1)) + "\n"
	}
	rows := v.rows
	if upToCursor = upToCursor && v.top+v.y >= s.from; upToCursor {
		rows = v.withCursor()
	}
	rows = slices.Concat(t.history[min(s.from, v.top):v.top], rows[min(max(s.from-v.top, 0), len(rows)):])
	if upToCursor {
		return heading + strings.Join(t.lines(v, rows), "\n")
	}
	return heading + strings.Join(append(t.lines(v, rows), v.cursor()), "\n") + "\n"
}

func (t *Terminal) writeNotes() {
	s := &t.transcript
	for _, note := range s.sectionNotes {
		s.done.WriteString(note + "\n")
	}
	s.sectionNotes = nil
}

// Transcript ends the transcript and returns it. left says what the program left
// changed in the terminal's driver, and remarks are added as they are.
func (t *Terminal) Transcript(left []string, remarks ...string) string {
	t.Record()
	s := &t.transcript
	s.done.WriteString(t.section(!s.view.alternate && s.view.endsAtCursor()))
	t.writeNotes()
	for _, lasting := range lastingModes {
		if slices.ContainsFunc(lasting.modes, func(m mode) bool { return t.modes[m] }) {
			left = append(left, lasting.words)
		}
	}
	if pen := t.pen(); pen != "" {
		left = append(left, "the style "+pen)
	}
	if len(left) > 0 {
		remarks = append(remarks, "left the terminal with "+strings.Join(left, ", "))
	}
	for _, remark := range remarks {
		s.done.WriteString(Mark(remark) + "\n")
	}
	return s.done.String()
}

// pen returns the style that the next text would get. The emulator tells it only by drawing.
func (t *Terminal) pen() string {
	at := t.emulator.CursorPosition()
	cell := t.emulator.CellAt(at.X, at.Y)
	defer func(old uv.Cell) { *cell = old }(*cell)
	t.forward("x")
	return styleName(cell)
}
