package differ

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

func (c *comparison) content(s site, a, b observe.Content, again *observe.Content) {
	switch {
	case a.Data != nil && b.Data != nil:
		w := walker{comparison: c, site: s, document: a}
		w.value(node{Value: a.Data}, node{Value: b.Data}, part(again, func(c *observe.Content) *codec.Value { return c.Data }))
	case a.Data != nil || b.Data != nil:
		c.undecoded(s, a, b, again)
	case !a.Bytes.Equal(b.Bytes):
		var second *observe.Blob
		if again != nil && again.Data == nil {
			second = &again.Bytes
		}
		if isBinary(c.Head(a.Bytes, sniffBytes)) || isBinary(c.Head(b.Bytes, sniffBytes)) {
			c.binary(s, a.Bytes, b.Bytes, second)
		} else if !c.document(s, a.Bytes, b.Bytes, second, false) {
			c.text(s, a.Bytes, b.Bytes, second)
		}
	}
}

// undecoded reports content that is data on one side only.
func (c *comparison) undecoded(s site, a, b observe.Content, again *observe.Content) {
	decoded, plain, side := a, b, candidateSide
	if a.Data == nil {
		decoded, plain, side = b, a, oracleSide
	}
	f := valueFinding(new(c.preview(a)), new(c.preview(b)))
	f.identity = []string{c.contentDigest(a), c.contentDigest(b)}
	note := fmt.Sprintf("the %s's is not %s", side, cmp.Or(decoded.Format, "data"))
	if format := codec.FormatNamed(decoded.Format); format != nil && format.Noun() != "" {
		note = fmt.Sprintf("the %s's cannot be read as %s", side, format.Noun())
	}
	if plain.Bytes.Len() == 0 {
		note, f.lacking = fmt.Sprintf("the %s's is empty", side), side
	}
	f.remark(note)
	f.Category, f.cause = Shape, cause.Named(note).About(s.subject)
	f.Noisy = again != nil && (again.Data == nil) == (b.Data == nil)
	c.add(s, f)
}

func (c *comparison) digest(b observe.Blob) string {
	if b.Len() <= textdiff.ChunkBytes {
		sum := sha256.Sum256(c.Head(b, textdiff.ChunkBytes))
		return string(sum[:])
	}
	hash := sha256.New()
	_, err := io.Copy(hash, b.Reader())
	c.Fail(err)
	return string(hash.Sum(nil))
}

// contentDigest is the same for contents that are equal, and only for them.
func (c *comparison) contentDigest(content observe.Content) string {
	if content.Data != nil {
		return "data " + Fingerprint(codec.Canonical(content.Data))
	}
	return "bytes " + c.digest(content.Bytes)
}

// preview returns the start of content, to say what something is.
func (c *comparison) preview(content observe.Content) string {
	const previewBytes = 200
	var data []byte
	if content.Data != nil {
		data = []byte(content.Data.JSON())
	} else if data = c.Head(content.Bytes, sniffBytes); isBinary(data) {
		return fmt.Sprintf("%d bytes of binary data", content.Bytes.Len())
	}
	if len(data) > previewBytes {
		return string(data[:textdiff.RuneStart(data, previewBytes)]) + textdiff.Ellipsis
	}
	return string(data)
}

const sniffBytes = 4096

// isBinary reports whether data would be unreadable as text. Text in another
// encoding, or with NUL between its records, is still text.
func isBinary(data []byte) bool {
	odd := 0
	for rest := data; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if r == utf8.RuneError && size == 1 || r > 0 && r < '\a' || r > '\r' && r < ' ' && r != '\x1b' {
			odd++
		}
		rest = rest[size:]
	}
	nuls := bytes.Count(data, []byte{0})
	return len(data) >= 8 && (nuls > 0 && odd > 0 || 3*(odd+nuls) > len(data) && odd+nuls >= 8)
}

func (c *comparison) binary(s site, a, b observe.Blob, again *observe.Blob) {
	prefix, suffix := c.CommonEnds(a, b)
	f := finding{identity: []string{c.digest(a), c.digest(b)}}
	f.Category, f.Oracle, f.Candidate = Value, c.hexDump(a, prefix), c.hexDump(b, prefix)
	f.Note = fmt.Sprintf("binary, at byte %d; sizes %d and %d", prefix, a.Len(), b.Len())
	f.cause = cause.Named("binary content")
	if a.Len() == b.Len() && a.Len()-prefix-suffix <= 16 && prefix < 64 {
		f.cause = cause.Named("a field in the header of binary content")
	}
	if s.channel == observe.ChannelFiles {
		s.subject = c.given.FilePattern(s.name)
	}
	f.cause = f.cause.About(s.subject)
	if prefix == b.Len() {
		f.lacking = candidateSide
	} else if prefix == a.Len() {
		f.lacking = oracleSide
	}
	if again != nil && !a.Equal(*again) {
		// A counter or a clock need not change all of its bytes each time.
		const slack = 8
		from, back := c.CommonEnds(a, *again)
		f.Noisy = prefix >= from-slack && suffix >= back-slack && f.lacking == ""
	}
	c.add(s, f)
}

// hexDump shows a few rows, from the one that holds offset.
func (c *comparison) hexDump(b observe.Blob, offset int64) string {
	const width, rows = 16, 4
	var dump []byte
	offset -= offset % width
	for data := c.Head(b.Slice(offset, b.Len()), width*rows); len(data) > 0; offset += width {
		row := data[:min(width, len(data))]
		data = data[len(row):]
		dump = fmt.Appendf(dump, "%08x  %-*s  |", offset, 3*width-1, fmt.Sprintf("% x", row))
		for _, char := range row {
			if char < ' ' || char > '~' {
				char = '.'
			}
			dump = append(dump, char)
		}
		dump = append(dump, "|\n"...)
	}
	return string(dump)
}
