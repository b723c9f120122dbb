package textdiff

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/observe"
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

const (
	// WholeLineBytes is how much text may agree on either side of a change
	// before it is cut, and MarginBytes how much is then left.
	WholeLineBytes = 200
	MarginBytes    = 40
	shownLines     = 40
)

// ChunkBytes is how much of a blob is read at once.
const ChunkBytes = 64 << 10

// Reader reads blobs, which may be on disk. It keeps the first error, so that its
// user checks only once, at the end.
type Reader struct{ Err error }

// Fail keeps err if it is the first error.
func (r *Reader) Fail(err error) { r.Err = cmp.Or(r.Err, err) }

// Head returns up to limit bytes from the start of b.
func (r *Reader) Head(b observe.Blob, limit int64) []byte {
	data, err := b.Head(limit)
	r.Fail(err)
	return data
}

// CommonPrefix returns the length of what a and b start with, and calls seen
// with each piece of it.
func (r *Reader) CommonPrefix(a, b observe.Blob, seen func([]byte)) (length int64) {
	limit := min(a.Len(), b.Len())
	x, y := make([]byte, min(limit, ChunkBytes)), make([]byte, min(limit, ChunkBytes))
	for length < limit && r.Err == nil {
		n := int(min(limit-length, ChunkBytes))
		r.readAt(a, x[:n], length)
		r.readAt(b, y[:n], length)
		same := n
		if !bytes.Equal(x[:n], y[:n]) {
			for same = 0; x[same] == y[same]; {
				same++
			}
		}
		seen(x[:same])
		if length += int64(same); same < n {
			break
		}
	}
	return length
}

// CommonSuffix returns the length of what a and b end with.
func (r *Reader) CommonSuffix(a, b observe.Blob) (length int64) {
	limit := min(a.Len(), b.Len())
	x, y := make([]byte, min(limit, ChunkBytes)), make([]byte, min(limit, ChunkBytes))
	for length < limit && r.Err == nil {
		n := min(limit-length, ChunkBytes)
		r.readAt(a, x[:n], a.Len()-length-n)
		r.readAt(b, y[:n], b.Len()-length-n)
		if !bytes.Equal(x[:n], y[:n]) {
			for ; x[n-1] == y[n-1]; n-- {
				length++
			}
			break
		}
		length += n
	}
	return length
}

// CommonEnds returns the lengths of the common prefix and suffix, which do not overlap.
func (r *Reader) CommonEnds(a, b observe.Blob) (prefix, suffix int64) {
	prefix = r.CommonPrefix(a, b, func([]byte) {})
	return prefix, r.CommonSuffix(a.Slice(prefix, a.Len()), b.Slice(prefix, b.Len()))
}

func (r *Reader) readAt(b observe.Blob, into []byte, offset int64) {
	if n, err := b.Reader().ReadAt(into, offset); n < len(into) {
		r.Fail(err)
	}
}

// Focus returns excerpts of two texts that show where they first differ.
func (r *Reader) Focus(a, b observe.Blob) (oracle, candidate string, cut bool) {
	var prefix, suffix int64
	if max(a.Len(), b.Len()) > WholeLineBytes {
		prefix, suffix = r.SkippableEnds(a, b)
	}
	show := func(text observe.Blob) string {
		data := r.Head(text.Slice(prefix, text.Len()), ExcerptBytes+utf8.UTFMax)
		end := int(min(text.Len()-prefix-suffix, ExcerptBytes, int64(len(data))))
		if lines := bytes.SplitAfterN(data[:end], []byte{'\n'}, shownLines+1); len(lines) > shownLines {
			end -= len(lines[shownLines])
		}
		var before, after string
		if prefix+int64(end) < text.Len() {
			data, after, cut = data[:RuneStart(data, end)], Ellipsis, true
		}
		if prefix > 0 {
			for n := 1; n < utf8.UTFMax && len(data) > 0 && !utf8.RuneStart(data[0]); n++ {
				data = data[1:]
			}
			before, cut = Ellipsis, true
		}
		return before + Readable(data) + after
	}
	oracle, candidate = show(a), show(b)
	return oracle, candidate, cut
}

// SkippableEnds returns how much to leave out of the common prefix and suffix:
// nothing of a short one, and all but a margin of a long one.
func (r *Reader) SkippableEnds(a, b observe.Blob) (prefix, suffix int64) {
	skippable := func(length int64) int64 {
		if length <= WholeLineBytes {
			return 0
		}
		return length - MarginBytes
	}
	prefix, suffix = r.CommonEnds(a, b)
	return skippable(prefix), skippable(suffix)
}

// FocusText is Focus for texts in memory.
func FocusText(a, b string) (oracle, candidate string, cut bool) {
	return new(Reader).Focus(observe.NewBlob([]byte(a)), observe.NewBlob([]byte(b)))
}
