// Package shell holds what lockstep knows about shell syntax: how to quote a
// word, how to read a #! line, which command runs a script, and how to find the
// tools that a script could not run.
package shell

import (
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/shell"
	"mvdan.cc/sh/v3/syntax"
)

// Quote writes a word so that a shell reads it back, and leaves a plain word
// bare. The ids of matrix cases are made with it, so its output must not change.
func Quote(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./:=@%+,", r)
	}
	if word != "" && !strings.ContainsFunc(word, special) {
		return word
	}
	return SingleQuote(word)
}

// SingleQuote always quotes, so that a shell cannot take the word for a keyword
// or an assignment.
func SingleQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Readable quotes a word for a person to paste: only where it must, and with
// control characters written out.
func Readable(word string) string {
	for _, language := range []syntax.LangVariant{syntax.LangPOSIX, syntax.LangBash} {
		if quoted, err := syntax.Quote(word, language); err == nil {
			return quoted
		}
	}
	return SingleQuote(word)
}

// Join writes words as one command line, each through quote.
func Join(words []string, quote func(string) string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

// Split reads back the words of a command line that Join wrote. It runs
// nothing, and a variable stays as "$NAME".
func Split(line string) ([]string, error) {
	return shell.Fields(line, func(name string) string { return "$" + name })
}
