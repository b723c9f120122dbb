package differ

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

const contextLines = 2

// text reports the lines in which two texts differ.
func (c *comparison) text(s site, a, b observe.Blob, again *observe.Blob) {
	hunks := c.hunks(a, b)
	anchors := c.anchors(a, hunks)
	noise := c.textNoise(a, again)
	for i, h := range hunks {
		x, y := h.a.of(a), h.b.of(b)
		at := s
		at.anchor += "\x00" + anchors[i]
		if h.single && !h.moved {
			// A line of JSON Lines. As for any line, its content identifies its place.
			record := at
			record.path, record.anchor = join(s.path, "line "+strconv.Itoa(h.a.line)), at.anchor+c.digest(x)
			if c.document(record, x, y, noise.counterpart(h), true) {
				continue
			}
		}

		f := finding{identity: []string{c.digest(x), c.digest(y)}}
		f.Category, f.Line, f.CandidateLine = Value, h.a.line, h.b.line
		if h.a.empty() {
			f.Category, f.lacking = Shape, oracleSide
		} else if h.b.empty() {
			f.Category, f.lacking = Shape, candidateSide
		}
		var cut bool
		if f.Oracle, f.Candidate, cut = c.Focus(x, y); cut {
			f.Note = fmt.Sprintf("%s, from %d and %d bytes", noteCut, x.Len(), y.Len())
		}
		agreed := lineRange{end: a.Len()}
		if i > 0 {
			agreed.start = hunks[i-1].a.end
		}
		if i+1 < len(hunks) {
			agreed.end = hunks[i+1].a.start
		}
		f.Before, f.After = c.linesBefore(a.Slice(agreed.start, h.a.start)), c.linesAfter(a.Slice(h.a.end, agreed.end))

		if h.moved {
			f.cause, f.lacking = cause.Named("lines in another order"), ""
			f.remark("both have these lines, in another order")
		} else {
			f.cause = c.given.OfText(c.differingPart(x, y))
		}
		if s.channel == observe.ChannelState {
			f.cause = f.cause.About(s.subject)
		}
		f.Noisy = noise.covers(h, b)
		c.add(at, f)
	}
}

// anchors names the place of each hunk in the oracle's text without a line
// number: as the nth line with this content, or for added lines as before the
// nth line of this form. Digits are no part of the form, because that line may
// hold today's date on both sides.
func (c *comparison) anchors(text observe.Blob, hunks []hunk) []string {
	anchors := make([]string, len(hunks))
	var scratch []byte
	form := func(line []byte) []byte {
		scratch = scratch[:0]
		for _, char := range line {
			if char < '0' || char > '9' {
				scratch = append(scratch, char)
			}
		}
		return scratch
	}
	for _, filter := range []func([]byte) []byte{nil, form} {
		var waiting []int
		counts := map[uint64]int{}
		for i, h := range hunks {
			if h.a.empty() != (filter != nil) || h.a.start == text.Len() {
				continue
			}
			waiting = append(waiting, i)
			rest := text.Slice(h.a.start, text.Len())
			c.eachLine(rest, filter, func(end int64, hash uint64) bool {
				counts[hash] = 0
				if filter != nil {
					line := form(c.Head(rest, min(end, textdiff.ChunkBytes)))
					anchors[i] = Fingerprint(string(line))
				}
				return false
			})
		}
		if len(waiting) == 0 {
			continue
		}
		c.eachLine(text, filter, func(end int64, hash uint64) bool {
			count, wanted := counts[hash]
			if wanted {
				counts[hash] = count + 1
			}
			for len(waiting) > 0 && hunks[waiting[0]].a.start < end {
				anchors[waiting[0]] += " " + strconv.Itoa(count)
				waiting = waiting[1:]
			}
			return len(waiting) > 0
		})
	}
	return anchors
}

func (c *comparison) linesBefore(agreed observe.Blob) string {
	start := max(0, agreed.Len()-contextLines*textdiff.WholeLineBytes)
	lines := bytes.SplitAfter(c.Head(agreed.Slice(start, agreed.Len()), textdiff.ChunkBytes), []byte{'\n'})
	lines = lines[:len(lines)-1]
	if start > 0 && len(lines) > 0 {
		lines = lines[1:]
	}
	return textdiff.Readable(bytes.Join(lines[max(0, len(lines)-contextLines):], nil))
}

func (c *comparison) linesAfter(agreed observe.Blob) string {
	data := c.Head(agreed, contextLines*textdiff.WholeLineBytes)
	lines := bytes.SplitAfter(data, []byte{'\n'})
	if int64(len(data)) < agreed.Len() {
		lines = lines[:len(lines)-1]
	}
	return textdiff.Readable(bytes.Join(lines[:min(len(lines), contextLines)], nil))
}

// differingPart returns as much of two texts as a cause is read from: their
// starts, less what long lines have in common.
func (c *comparison) differingPart(a, b observe.Blob) (oracle, candidate string) {
	const causeBytes = 2000
	if max(a.Len(), b.Len()) <= causeBytes {
		return string(c.Head(a, causeBytes)), string(c.Head(b, causeBytes))
	}
	prefix, suffix := c.SkippableEnds(a, b)
	read := func(text observe.Blob) string {
		data := c.Head(text.Slice(prefix, text.Len()-suffix), causeBytes+1)
		if last := bytes.LastIndexByte(data, '\n'); len(data) > causeBytes && last >= 0 {
			data = data[:last+1]
		}
		return string(data)
	}
	return read(a), read(b)
}
