package explore

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// oddities are the ways in which a stream or file can be other than plain lines.
// A program that mishandles one garbles its output in as many ways as there are
// inputs, and each way would count as a cause of its own.
var oddities = []func(text string) bool{
	func(text string) bool { return text != "" && !strings.HasSuffix(text, "\n") },
	func(text string) bool { return strings.Contains(text, "\x00") },
	func(text string) bool { return strings.Contains(text, "\r") },
	func(text string) bool { return strings.HasPrefix(text, "\ufeff") },
	func(text string) bool { return !utf8.ValidString(text) },
	func(text string) bool {
		return slices.ContainsFunc(splitLines(text), func(line string) bool { return len(line) > 250 })
	},
}

// trigger is what a minimal input needs in order to show its difference.
type trigger struct {
	// oddities has a bit for each one that the input has and its seed does not.
	oddities uint
	// words are the flags and subcommands.
	words []string
	// endings and complaint are as in a trial.
	endings, complaint string
}

func (in *input) oddities() (bits uint) {
	for slot, v := range in.values {
		for bit, has := range oddities {
			if in.has(slot) && in.seed.slots[slot].form == formBytes && has(v.Text) && !has(in.seed.original.values[slot].Text) {
				bits |= 1 << bit
			}
		}
	}
	return bits
}

// skeleton returns the input with a dot for each character of its streams and
// files that is not a digit or a newline.
func (in *input) skeleton() string {
	var text strings.Builder
	for slot := range in.values {
		part := in.encoded(slot)
		if in.seed.slots[slot].form == formBytes {
			part = strings.Map(func(r rune) rune {
				if r == '\n' || unicode.IsDigit(r) {
					return r
				}
				return '.'
			}, part)
		}
		text.WriteString(part + "\x00")
	}
	return text.String()
}

func (sp specimen) trigger() trigger {
	t := trigger{oddities: sp.oddities(), endings: sp.endings, complaint: sp.complaint}
	for _, word := range sp.arguments() {
		if isFlag(word) {
			t.words = append(t.words, flagName(word))
		} else if slices.Contains(sp.seed.help.subcommand, word) {
			t.words = append(t.words, word)
		}
	}
	return t
}

// explains reports whether other has all that t needs, so that it would differ
// for t's reason alone.
func (t trigger) explains(other trigger) bool {
	if t.complaint != "" && t.complaint == other.complaint {
		return true
	}
	return t.oddities != 0 && t.oddities&other.oddities == t.oddities && t.endings == other.endings &&
		!slices.ContainsFunc(t.words, func(word string) bool { return !slices.Contains(other.words, word) })
}
