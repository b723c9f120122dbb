package terminal

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// mode is the number of a private mode, or the negative of a standard one.
type mode int

const (
	insert          mode = -4
	cursorKeys      mode = 1
	reverseVideo    mode = 5
	autoWrap        mode = 7
	cursorVisible   mode = 25
	alternateScreen mode = 1049
)

// lastingModes are those that a person notices in the shell afterwards.
var lastingModes = []struct {
	modes []mode
	words string
}{
	{[]mode{insert}, "insert mode on"},
	{[]mode{reverseVideo}, "reverse video on"},
	{[]mode{autoWrap}, "wrapping off"},
	{[]mode{9, 1000, 1002, 1003}, "mouse reports on"},
	{[]mode{1004}, "focus reports on"},
	{[]mode{2004}, "bracketed paste on"},
}

func (t *Terminal) sequence(raw []byte, cmd ansi.Cmd, params ansi.Params) {
	if len(raw) < 2 {
		return
	}
	t.flush()
	before := t.emulator.CursorPosition()
	switch body := string(raw[2:]); raw[1] {
	case '[':
		t.drawing.noteEscape("ESC" + string(raw[1:]))
		t.csi(string(raw), cmd, params)
	case ']':
		t.osc(body)
	case 'P', '_':
		// Queries about capabilities and settings get no answer, as on many terminals.
		if !strings.HasPrefix(body, "+q") && !strings.HasPrefix(body, "$q") {
			t.transcript.note(fmt.Sprintf("image or other data, %d bytes, digest %.6x", len(body), sha256.Sum256(raw)))
		}
	case '\\', 'X', '^':
	default:
		t.drawing.noteEscape("ESC" + string(raw[1:]))
		t.escape(string(raw))
	}
	after := t.emulator.CursorPosition()
	// A repeat moves the cursor as text does.
	if after != before && cmd != 'b' {
		t.atMargin = false
		t.drawing.endRun()
	}
	t.movedUp = t.movedUp || after.Y < before.Y
}

func (t *Terminal) escape(raw string) {
	switch raw[1] {
	case 'D':
		t.scroll(raw)
	case 'E':
		t.scroll("\r\x1bD")
	case '(', ')':
		t.charsets[raw[1]-'('] = raw[len(raw)-1]
		t.selectCharset()
	case 'c':
		t.setMode(alternateScreen, false)
		t.forward(raw)
		t.reset()
	default:
		t.forward(raw)
	}
}

// selectCharset loads the set in use as G0, since the emulator ignores shifts.
func (t *Terminal) selectCharset() {
	set := t.charsets[0]
	if t.shifted {
		set = t.charsets[1]
	}
	t.forward("\x1b(" + string(set))
}

func (t *Terminal) csi(raw string, cmd ansi.Cmd, params ansi.Params) {
	first, _, _ := params.Param(0, 0)
	second, _, _ := params.Param(1, 0)
	// A count of 0 means 1, and one beyond the screen would only keep the emulator busy.
	count := min(max(first, 1), Columns*Rows)
	final := cmd.Final()
	counted := fmt.Sprintf("\x1b[%d%c", count, final)
	switch prefix := cmd.Prefix(); {
	case cmd.Intermediate() == ' ' && final == 'q':
		t.transcript.set("cursor shape", [...]string{"", "", "", "underline", "underline", "bar", "bar"}[min(max(first, 0), 6)])
	case cmd.Intermediate() == '!' && final == 'p':
		for _, m := range [...]mode{insert, cursorKeys, autoWrap, cursorVisible} {
			delete(t.modes, m)
		}
		t.forward(ansi.ResetStyle)
	case cmd.Intermediate() != 0:
		t.forward(raw)
	case (final == 'h' || final == 'l') && (prefix == 0 || prefix == '?'):
		for _, param := range params {
			m := mode(param.Param(0))
			if prefix == 0 {
				m = -m
			}
			t.setMode(m, final == 'h')
		}
	case prefix != 0 && final != 'J' && final != 'K':
		t.forward(raw)
	case final == 'm':
		t.forward(raw)
	case final == 'n' && first == 5:
		t.answer("\x1b[0n")
	case final == 't' && first == 18:
		t.answer(fmt.Sprintf("\x1b[8;%d;%dt", Rows, Columns))
	case final == 'n', final == 'c', final == 't':
		t.forward(raw)
	case final == 'J' || final == 'K':
		t.erase(final, first)
	case final == 'b':
		for range count {
			if t.last != "" {
				t.put(t.last, ansi.StringWidth(t.last))
			}
		}
	case final == 'S':
		t.scroll(counted)
	case final == 'u':
		t.forward("\x1b8")
	case final == 'r':
		if second == 0 || second > Rows {
			second = Rows
		}
		if first < second {
			t.scrollsInside = first > 1
			t.forward(ansi.SetTopBottomMargins(max(first, 1), second))
		}
	case strings.IndexByte("@ABCDEFGILMPTXZ`ade", final) >= 0:
		t.atMargin = false
		t.forward(counted)
	default:
		t.atMargin = false
		t.forward(raw)
	}
}

// answer adds a reply after those of the emulator.
func (t *Terminal) answer(text string) {
	t.syncReplies()
	t.reply(text)
}

func (t *Terminal) erase(final byte, part int) {
	at := t.emulator.CursorPosition()
	switch t.drawing.endRun(); {
	case final == 'K' && part == 0 && t.atMargin:
		// grep and ls send this after each colour. It must not take the last character.
	case final == 'J' && part == 3:
		// What has scrolled away was seen, so it stays in the history.
	case final == 'J' && (part == 1 || part == 0 && t.atMargin):
		// The emulator would erase too much of the cursor's row.
		for y := range Rows {
			if y != at.Y && y < at.Y == (part == 1) {
				t.forward(ansi.VerticalPositionAbsolute(y+1) + ansi.EraseEntireLine)
			}
		}
		t.forward(ansi.VerticalPositionAbsolute(at.Y + 1))
		t.erase('K', part)
	default:
		t.forward(fmt.Sprintf("\x1b[%d%c", part, final))
	}
}

func (t *Terminal) setMode(m mode, on bool) {
	final := "l"
	if on {
		final = "h"
	}
	t.modes[m] = on != (m == autoWrap || m == cursorVisible)
	switch {
	case m == autoWrap || m == cursorVisible || m == insert:
	case m == 47 || m == 1047 || m == alternateScreen:
		if on && !t.FullScreen() {
			t.Record()
		}
		t.drawing.endRun()
		t.forward("\x1b[?1049" + final)
		t.scrollsInside = false
	case m < 0:
		t.forward("\x1b[" + strconv.Itoa(int(-m)) + final)
	default:
		t.forward("\x1b[?" + strconv.Itoa(int(m)) + final)
	}
}

// osc handles what a program tells the terminal's window.
func (t *Terminal) osc(body string) {
	command, text, _ := strings.Cut(body, ";")
	switch {
	case command == "0" || command == "2":
		t.transcript.set("title", text)
	case command == "8":
		_, url, _ := strings.Cut(text, ";")
		t.forward("\x1b]8;;" + escapeURL(url) + "\a")
	case strings.HasSuffix(body, ";?"):
		t.forward("\x1b]" + command + ";?\a")
	case command == "52":
		_, encoded, _ := strings.Cut(text, ";")
		if data, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			encoded = string(data)
		}
		t.transcript.note("copied to the clipboard: " + encoded)
	default:
		t.transcript.note("told the window: " + body)
	}
}

// escapeURL escapes the bytes that the emulator cannot take in a link.
func escapeURL(url string) string {
	var out strings.Builder
	for _, b := range []byte(url) {
		if b == ';' || b >= 0x80 {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}
