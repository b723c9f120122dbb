package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/lockstep/lockstep/internal/shell"
)

// Safe returns text that can be printed anywhere: it holds no terminal escape,
// no invisible character and no command for a CI runner. Newlines and tabs stay.
func Safe(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = escapeCI(escape(line, func(r rune) bool { return r != '\t' && invisible(r) }))
	}
	return strings.Join(lines, "\n")
}

// visible returns text on one line, with an escape for all that cannot be seen.
func visible(text string) string { return escape(text, invisible) }

func visibleLines(text string) []string {
	return each(splitLines(text), func(line string) string { return visible(strings.TrimSuffix(line, "\n")) })
}

// invisible reports whether r moves the cursor, or looks like nothing or a space.
func invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return !unicode.IsPrint(r) || unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r)
}

// escape spells out invalid bytes and the runes that hidden names.
func escape(text string, hidden func(rune) bool) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[i])
		case !hidden(r):
			out.WriteRune(r)
		case r == '\n':
			out.WriteString("⏎")
		case r == '\t':
			out.WriteString(`\t`)
		case r == '\r':
			out.WriteString(`\r`)
		case r < utf8.RuneSelf:
			fmt.Fprintf(&out, `\x%02x`, r)
		case r <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			fmt.Fprintf(&out, `\U%08x`, r)
		}
		i += size
	}
	return out.String()
}

// runnerCommands open a command anywhere in a line of a log: for GitHub
// Actions, Azure Pipelines and TeamCity.
var runnerCommands = []string{"##[", "##vso[", "##teamcity["}

// escapeCI spells one character of each CI command in line as an escape. It must
// see the whole line, because a command can be made of harmless pieces.
func escapeCI(line string) string {
	if rest := strings.TrimLeftFunc(line, unicode.IsSpace); strings.HasPrefix(rest, "::") {
		line = line[:len(line)-len(rest)] + `\x3a` + rest[1:]
	}
	return breakCommands(line, `\x23`)
}

// breakCommands writes the second "#" of each runner command as hash.
func breakCommands(text, hash string) string {
	for _, command := range runnerCommands {
		text = strings.ReplaceAll(text, command, "#"+hash+command[2:])
	}
	return text
}

// pastable returns a quoted shell command in a form that printing leaves alone,
// so that what the reader copies still names the same case.
func pastable(command string) string {
	if escapeCI(visible(command)) == command {
		return command
	}
	words, err := shell.Split(command)
	if err != nil {
		return visible(command)
	}
	return commandLine(words)
}

// commandLine quotes words for a shell.
func commandLine(words []string) string {
	return shell.Join(words, quoteWord)
}

func quoteWord(word string) string {
	if escapeCI(visible(word)) != word {
		var out strings.Builder
		for _, b := range []byte(word) {
			if b < ' ' || b > '~' || strings.IndexByte(`#'\`, b) >= 0 {
				fmt.Fprintf(&out, `\%03o`, b)
			} else {
				out.WriteByte(b)
			}
		}
		return "$'" + out.String() + "'"
	}
	return shell.Quote(word)
}

// columns returns how many cells of a terminal visible text takes.
func columns(text string) int {
	total := 0
	for _, r := range text {
		total += runeColumns(r)
	}
	return total
}

func runeColumns(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if unicode.Is(unicode.Mn, r) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// shorten cuts visible text to at most limit columns, of which the last is then "…".
func shorten(text string, limit int) string {
	if len(text) <= limit || columns(text) <= limit {
		return text
	}
	used := 0
	for i, r := range text {
		if used += runeColumns(r); used >= limit {
			return text[:i] + "…"
		}
	}
	return text
}
