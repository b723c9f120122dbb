package textdiff

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// ExcerptBytes is the most that an excerpt shows.
	ExcerptBytes = 2000
	// Ellipsis stands wherever text was left out.
	Ellipsis = "…"
)

// Excerpt returns the start of data as valid UTF-8, with any other byte written
// as \xNN, and reports whether it had to leave something out.
func Excerpt(data []byte) (text string, cut bool) {
	if len(data) <= ExcerptBytes {
		return Readable(data), false
	}
	return Readable(data[:RuneStart(data, ExcerptBytes)]) + Ellipsis, true
}

// RuneStart moves offset back to the start of the character that it is in.
func RuneStart[Text string | []byte](data Text, offset int) int {
	for i := offset; i >= 0 && i > offset-utf8.UTFMax; i-- {
		if i == len(data) || utf8.RuneStart(data[i]) {
			return i
		}
	}
	return offset
}

// Readable returns data as valid UTF-8, with any other byte written as \xNN.
func Readable(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var text strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, `\x%02x`, data[0])
		} else {
			text.Write(data[:size])
		}
		data = data[size:]
	}
	return text.String()
}

// Shorten cuts text to limit bytes, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return text[:RuneStart(text, limit)] + Ellipsis
}
