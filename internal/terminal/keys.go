package terminal

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/remedy"
)

// Key is a key with its modifiers. It sends what xterm sends. The emulator's own
// table is not used, since it sends nothing for keys such as Ctrl-Left.
type Key struct {
	base             namedKey
	shift, alt, ctrl bool
}

// namedKey has either text, or the number and final byte of an escape sequence.
type namedKey struct {
	name, text string
	number     int
	final      byte
}

var namedKeys = [...]namedKey{
	{name: "Enter", text: "\r"}, {name: "Tab", text: "\t"}, {name: "Escape", text: "\x1b"},
	{name: "Backspace", text: "\x7f"}, {name: "Space", text: " "},
	{"Up", "", 1, 'A'}, {"Down", "", 1, 'B'}, {"Right", "", 1, 'C'}, {"Left", "", 1, 'D'}, {"Home", "", 1, 'H'}, {"End", "", 1, 'F'},
	{"Insert", "", 2, '~'}, {"Delete", "", 3, '~'}, {"PageUp", "", 5, '~'}, {"PageDown", "", 6, '~'},
	{"F1", "", 1, 'P'}, {"F2", "", 1, 'Q'}, {"F3", "", 1, 'R'}, {"F4", "", 1, 'S'},
	{"F5", "", 15, '~'}, {"F6", "", 17, '~'}, {"F7", "", 18, '~'}, {"F8", "", 19, '~'},
	{"F9", "", 20, '~'}, {"F10", "", 21, '~'}, {"F11", "", 23, '~'}, {"F12", "", 24, '~'},
}

var keyAliases = [...][2]string{{"Return", "Enter"}, {"Esc", "Escape"}, {"Del", "Delete"}, {"PgUp", "PageUp"}, {"PgDn", "PageDown"}}

// ParseKey reads a name such as "Down", "q", "Ctrl-C" or "Alt-Shift-Left".
func ParseKey(name string) (Key, error) {
	var k Key
	rest := name
	for {
		at := strings.IndexAny(rest, "-+")
		if at < 1 || at == len(rest)-1 {
			break
		}
		modifier := map[string]*bool{"shift": &k.shift, "alt": &k.alt, "ctrl": &k.ctrl}[strings.ToLower(rest[:at])]
		if modifier == nil {
			return k, remedy.Add(fmt.Errorf("unknown key %q", name), "the modifiers are Ctrl, Alt and Shift, as in Ctrl-C")
		}
		*modifier, rest = true, rest[at+1:]
	}
	for _, alias := range keyAliases {
		if strings.EqualFold(rest, alias[0]) {
			rest = alias[1]
		}
	}
	if at := slices.IndexFunc(namedKeys[:], func(n namedKey) bool { return strings.EqualFold(n.name, rest) }); at >= 0 {
		k.base = namedKeys[at]
	} else if r, size := utf8.DecodeRuneInString(rest); size > 0 && size == len(rest) && unicode.IsPrint(r) {
		k.base = namedKey{name: rest, text: rest}
	} else {
		return k, remedy.Add(fmt.Errorf("unknown key %q", name), "%s", suggestKey(rest))
	}
	if k.Bytes(false) == "" {
		return k, remedy.Add(fmt.Errorf("a terminal has no code for the key %q", name), "give the bytes that the program reads, as type: {base64: DATA}")
	}
	return k, nil
}

func suggestKey(name string) string {
	var names []string
	for _, n := range namedKeys {
		names = append(names, n.name)
	}
	if nearest := keys.Nearest(name, names); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return `use one character, or a name such as Enter, Tab, Escape, Down, PageUp, F1 or Ctrl-C; text goes under "type"`
}

// Bytes returns what the key sends. A program asks for application mode to get other
// codes for the cursor keys.
func (k Key) Bytes(application bool) string {
	if k.base.final != 0 {
		return k.sequence(application)
	}
	text := k.base.text
	switch {
	case !k.shift:
	case text == "\t" && !k.ctrl:
		text = "\x1b[Z"
	case strings.ToUpper(text) != strings.ToLower(text) && !k.ctrl:
		text = strings.ToUpper(text)
	default:
		return ""
	}
	switch upper := strings.ToUpper(text); {
	case !k.ctrl:
	case text == "\x7f":
		text = "\b"
	case text == "/":
		text = "\x1f"
	case text == " ", len(text) == 1 && upper[0] >= '@' && upper[0] <= '_':
		text = string(upper[0] & 0x1f)
	default:
		return ""
	}
	if k.alt {
		return "\x1b" + text
	}
	return text
}

func (k Key) sequence(application bool) string {
	modifiers := 1
	for i, held := range [...]bool{k.shift, k.alt, k.ctrl} {
		if held {
			modifiers += 1 << i
		}
	}
	switch b := k.base; {
	case modifiers > 1:
		return fmt.Sprintf("\x1b[%d;%d%c", b.number, modifiers, b.final)
	case b.final == '~':
		return fmt.Sprintf("\x1b[%d~", b.number)
	case application || b.final >= 'P':
		return "\x1bO" + string(b.final)
	}
	return "\x1b[" + string(k.base.final)
}
