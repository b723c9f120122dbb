package differ

import (
	"bytes"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// wholeLineBytes is how much text may agree on either side of a change
	// before it is cut, and marginBytes how much is then left.
	wholeLineBytes = 200
	marginBytes    = 40
	shownLines     = 40

	noteCut = "cut to the part that differs"
)

// focus returns excerpts of two texts that show where they first differ.
func (c *comparison) focus(a, b observe.Blob) (oracle, candidate string, cut bool) {
	var prefix, suffix int64
	if max(a.Len(), b.Len()) > wholeLineBytes {
		prefix, suffix = c.commonEnds(a, b)
	}
	prefix, suffix = beyondMargin(prefix), beyondMargin(suffix)
	show := func(text observe.Blob) string {
		data := c.head(text.Slice(prefix, text.Len()), excerptBytes+utf8.UTFMax)
		end := int(min(text.Len()-prefix-suffix, excerptBytes, int64(len(data))))
		if lines := bytes.SplitAfterN(data[:end], []byte{'\n'}, shownLines+1); len(lines) > shownLines {
			end -= len(lines[shownLines])
		}
		var before, after string
		if prefix+int64(end) < text.Len() {
			data, after, cut = data[:runeStart(data, end)], ellipsis, true
		}
		if prefix > 0 {
			for n := 1; n < utf8.UTFMax && len(data) > 0 && !utf8.RuneStart(data[0]); n++ {
				data = data[1:]
			}
			before, cut = ellipsis, true
		}
		return before + readable(data) + after
	}
	oracle, candidate = show(a), show(b)
	return oracle, candidate, cut
}

// beyondMargin returns how much to leave out of text that agrees.
func beyondMargin(length int64) int64 {
	if length <= wholeLineBytes {
		return 0
	}
	return length - marginBytes
}

func focusText(a, b string) (oracle, candidate string, cut bool) {
	var inMemory comparison // reading cannot fail
	return inMemory.focus(observe.NewBlob([]byte(a)), observe.NewBlob([]byte(b)))
}

// differingPart returns as much of two texts as a cause is read from: their
// starts, less what long lines have in common.
func (c *comparison) differingPart(a, b observe.Blob) (oracle, candidate string) {
	const causeBytes = 2000
	if max(a.Len(), b.Len()) <= causeBytes {
		return string(c.head(a, causeBytes)), string(c.head(b, causeBytes))
	}
	prefix, suffix := c.commonEnds(a, b)
	prefix, suffix = beyondMargin(prefix), beyondMargin(suffix)
	read := func(text observe.Blob) string {
		data := c.head(text.Slice(prefix, text.Len()-suffix), causeBytes+1)
		if last := bytes.LastIndexByte(data, '\n'); len(data) > causeBytes && last >= 0 {
			data = data[:last+1]
		}
		return string(data)
	}
	return read(a), read(b)
}
