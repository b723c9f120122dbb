package terminal

import (
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

// longestSequence bounds what is kept of one escape sequence.
const longestSequence = 1 << 20

// A receiver takes the parts of a program's output.
type receiver interface {
	print(r rune)
	// control also gets a byte that is not text, after the U+FFFD that is shown for it.
	control(b byte)
	// sequence gets a whole escape sequence. cmd and params are set for CSI.
	sequence(raw []byte, cmd ansi.Cmd, params ansi.Params)
}

// scanner splits output into text, controls and sequences, wherever the writes were
// cut. It decodes UTF-8 itself: the parser takes some of those bytes for controls.
type scanner struct {
	to           receiver
	parser       *ansi.Parser
	raw, partial []byte
}

func newScanner(to receiver) *scanner {
	s := &scanner{to: to, parser: new(ansi.Parser)}
	s.parser.SetParamsSize(parser.MaxParamsSize)
	s.parser.SetDataSize(8)
	whole := func(cmd ansi.Cmd, params ansi.Params) {
		to.sequence(s.raw, cmd, params)
		s.raw = s.raw[:0]
	}
	text := func([]byte) { whole(0, nil) }
	s.parser.SetHandler(ansi.Handler{
		Print:     to.print,
		Execute:   to.control,
		HandleCsi: whole,
		HandleEsc: func(ansi.Cmd) { whole(0, nil) },
		HandleDcs: func(ansi.Cmd, ansi.Params, []byte) { whole(0, nil) },
		HandleOsc: func(int, []byte) { whole(0, nil) },
		HandleApc: text, HandlePm: text, HandleSos: text,
	})
	return s
}

func (s *scanner) write(p []byte) {
	if len(s.partial) > 0 {
		p, s.partial = append(s.partial, p...), nil
	}
	for len(p) > 0 {
		inText := s.parser.State() == parser.GroundState
		if b := p[0]; b < utf8.RuneSelf {
			if p = p[1:]; !inText && b >= ' ' && len(s.raw) < longestSequence {
				s.raw = append(s.raw, b)
			}
			if s.parser.Advance(b); b == ansi.ESC {
				s.raw = append(s.raw[:0], b)
			}
			continue
		}
		if !utf8.FullRune(p) {
			s.partial = append(s.partial, p...)
			return
		}
		r, size := utf8.DecodeRune(p)
		switch {
		case inText && (size == 1 || r <= ansi.APC):
			s.to.print(utf8.RuneError)
			s.to.control(p[size-1])
		case inText:
			s.to.print(r)
		case len(s.raw) < longestSequence:
			s.raw = utf8.AppendRune(s.raw, r)
		}
		p = p[size:]
	}
}

// Unread is the text of a stream that no wait has matched yet, without its escape
// sequences and carriage returns.
type Unread struct {
	scanner *scanner
	text    []byte
}

// unreadBytes is how far back a match can begin.
const unreadBytes = 64 << 10

// Add takes more of the stream.
func (u *Unread) Add(p []byte) {
	if u.scanner == nil {
		u.scanner = newScanner(u)
	}
	u.scanner.write(p)
}

// Match reports whether find, which returns the bounds of a match, finds one. The text
// up to its end then counts as read.
func (u *Unread) Match(find func([]byte) []int) bool {
	if at := find(u.text); at != nil {
		u.text = u.text[at[1]:]
		return true
	}
	u.text = u.text[max(0, len(u.text)-unreadBytes):]
	return false
}

// Skip counts all the text as read.
func (u *Unread) Skip() { u.text = nil }

func (u *Unread) print(r rune) { u.text = utf8.AppendRune(u.text, r) }

func (u *Unread) control(b byte) {
	if b == '\n' || b == '\t' {
		u.text = append(u.text, b)
	}
}

func (u *Unread) sequence([]byte, ansi.Cmd, ansi.Params) {}
