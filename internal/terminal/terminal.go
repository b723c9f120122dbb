// Package terminal shows a program's output as a person at a terminal sees it, and
// knows what that person's keys send.
//
// The emulator of charmbracelet/x/vt does the drawing. This package adds the lines that
// scrolled away, where lines wrapped, and the sequences that the emulator lacks or reads
// otherwise than xterm does.
package terminal

import (
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// The size of a terminal.
const Columns, Rows = 80, 24

// Terminal is an emulated terminal. It is for one goroutine.
type Terminal struct {
	emulator *vt.Emulator
	scanner  *scanner
	secrets  []Secret
	err      error

	// text has been printed and not yet drawn, since a combining mark may follow.
	text []byte
	// last is the latest character, and lastX and lastY its cell.
	last         string
	lastX, lastY int
	// atMargin is set when the last column has been written, so that more text wraps.
	atMargin bool
	// modes holds the modes that differ from those of a new terminal.
	modes map[mode]bool
	// charsets names the character sets G0 and G1, and shifted is set while G1 is in use.
	charsets [2]byte
	shifted  bool
	// scrollsInside is set while the top row is outside the scroll region.
	scrollsInside bool
	// movedUp is set once the cursor has gone up since the last input.
	movedUp bool
	// history holds the rows that scrolled off the main screen.
	history []row

	transcript transcript
	drawing    drawing

	mu      sync.Mutex
	replies []byte
}

// New returns an empty terminal, which must be closed.
func New(secrets []Secret) *Terminal {
	t := &Terminal{emulator: vt.NewEmulator(Columns, Rows), secrets: secrets}
	t.scanner = newScanner(t)
	go t.collectReplies()
	t.reset()
	t.transcript.view = t.view()
	t.transcript.main = t.transcript.view
	return t
}

// reset turns the emulator's wrapping off: put wraps, so that it knows where.
func (t *Terminal) reset() {
	t.modes, t.scrollsInside, t.charsets, t.shifted = map[mode]bool{}, false, [2]byte{'B', 'B'}, false
	t.forward(ansi.ResetModeAutoWrap)
}

// Close frees the terminal.
func (t *Terminal) Close() {
	// The emulator's own Close races with its Read.
	t.emulator.InputPipe().(io.Closer).Close()
}

// Err returns the fault after which output was no longer drawn.
func (t *Terminal) Err() error { return t.err }

// Draw takes a program's output.
func (t *Terminal) Draw(p []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			t.err = fmt.Errorf("the terminal emulator failed on the program's output; please report this: %v", cause)
		}
	}()
	if t.err == nil {
		t.scanner.write(p)
	}
}

func (t *Terminal) collectReplies() {
	buffer := make([]byte, 256)
	for {
		n, err := t.emulator.Read(buffer)
		if err != nil {
			return
		}
		t.reply(string(buffer[:n]))
	}
}

func (t *Terminal) reply(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replies = append(t.replies, text...)
}

// syncReplies returns when the emulator's replies so far have been collected: the empty
// write ends only with the next read.
func (t *Terminal) syncReplies() { t.emulator.InputPipe().Write(nil) }

// Replies takes the answers to the program's queries.
func (t *Terminal) Replies() []byte {
	t.syncReplies()
	t.mu.Lock()
	defer t.mu.Unlock()
	replies := t.replies
	t.replies = nil
	return replies
}

// ApplicationKeys reports whether the program has asked for the other codes of the cursor keys.
func (t *Terminal) ApplicationKeys() bool { return t.modes[cursorKeys] }

// FullScreen reports whether the alternate screen is shown.
func (t *Terminal) FullScreen() bool { return t.emulator.IsAltScreen() }

// DrawsInPlace reports whether the program changes the screen, and does not only add to it.
func (t *Terminal) DrawsInPlace() bool { return t.movedUp || t.FullScreen() }

func (t *Terminal) forward(sequence string) { t.emulator.WriteString(sequence) }

func (t *Terminal) print(r rune) {
	if r == ansi.DEL {
		return
	}
	if r < utf8.RuneSelf && len(t.text) > 4<<10 {
		t.flush()
	}
	t.text = utf8.AppendRune(t.text, r)
}

func (t *Terminal) flush() {
	for text := string(t.text); text != ""; {
		character, width := text[:1], 1
		if text[0] >= utf8.RuneSelf || len(text) > 1 && text[1] >= utf8.RuneSelf {
			character, width = ansi.FirstGraphemeCluster(text, ansi.GraphemeWidth)
		}
		t.put(character, width)
		text = text[len(character):]
	}
	t.text = t.text[:0]
}

func (t *Terminal) put(character string, width int) {
	if width == 0 {
		t.emulator.CellAt(t.lastX, t.lastY).Content += character
		if t.last != "" {
			t.last += character
		}
		t.drawing.run = append(t.drawing.run, character...)
		return
	}
	if at := t.emulator.CursorPosition(); (t.atMargin || at.X+width > Columns) && !t.modes[autoWrap] {
		// The mark moves with its row, and goes when the end of the row is drawn again.
		mark := &t.emulator.CellAt(Columns-1, at.Y).Link.Params
		if *mark = wrapMark; !t.atMargin {
			*mark = earlyWrapMark
		}
		t.scroll("\r\x1bD")
	}
	if t.modes[insert] {
		t.forward(ansi.InsertCharacter(width))
	}
	at := t.emulator.CursorPosition()
	t.forward(character)
	t.last, t.lastX, t.lastY, t.atMargin = character, at.X, at.Y, at.X+width >= Columns
	t.drawing.run = append(t.drawing.run, t.emulator.CellAt(at.X, at.Y).Content...)
}

// scroll forwards what may move rows off the top, and keeps those.
func (t *Terminal) scroll(sequence string) {
	gone := t.emulator.Scrollback()
	gone.Clear()
	t.forward(sequence)
	if !t.scrollsInside {
		for _, cells := range gone.Lines() {
			t.history = append(t.history, rowOf(cells))
		}
	}
}

func (t *Terminal) control(b byte) {
	if t.flush(); b >= utf8.RuneSelf {
		t.transcript.note(fmt.Sprintf("the byte 0x%02x, which is not text", b))
		return
	}
	t.drawing.noteEscape("^" + string(b^0x40))
	switch b {
	case ansi.BEL:
		t.transcript.note("bell")
		return
	case ansi.SO, ansi.SI:

		t.shifted = b == ansi.SO
		t.selectCharset()
		return
	case ansi.HT:
		t.forward("\t")
	case ansi.BS, ansi.CR, ansi.LF, ansi.VT, ansi.FF:
		t.scroll(string(b))
		t.atMargin = false
	default:
		return
	}
	t.drawing.endRun()
}
