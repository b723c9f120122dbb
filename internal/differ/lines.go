package differ

import (
	"bufio"
	"bytes"
	"hash/maphash"
	"io"

	"github.com/lockstep/lockstep/internal/observe"
)

const (
	chunkBytes = 64 << 10
	// windowLines is how many lines of each text are aligned at once. Only their
	// hashes are held, so memory depends on neither their length nor the text's.
	windowLines = 1 << 15
	// maxHunks is how many stretches of two texts are told apart. What follows
	// them is one more.
	maxHunks = 2000
)

// seed is for hashes that decide only what is equal, and are never kept.
var seed = maphash.MakeSeed()

// stretch is a run of whole lines of a text.
type stretch struct {
	start, end int64
	// line is the number of the first line, from 1.
	line int
}

func (s stretch) of(text observe.Blob) observe.Blob { return text.Slice(s.start, s.end) }
func (s stretch) empty() bool                       { return s.start == s.end }

// hunk is a stretch of the oracle's text, and what the other text has for it.
type hunk struct {
	a, b stretch
	// single is set when each has one line, and moved when the other text has
	// all of these lines elsewhere.
	single, moved bool
}

// commonPrefix returns the length of what a and b start with, and calls seen
// with each piece of it.
func (c *comparison) commonPrefix(a, b observe.Blob, seen func([]byte)) (length int64) {
	limit := min(a.Len(), b.Len())
	x, y := make([]byte, min(limit, chunkBytes)), make([]byte, min(limit, chunkBytes))
	for length < limit && c.err == nil {
		n := int(min(limit-length, chunkBytes))
		c.readAt(a, x[:n], length)
		c.readAt(b, y[:n], length)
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

func (c *comparison) commonSuffix(a, b observe.Blob) (length int64) {
	limit := min(a.Len(), b.Len())
	x, y := make([]byte, min(limit, chunkBytes)), make([]byte, min(limit, chunkBytes))
	for length < limit && c.err == nil {
		n := min(limit-length, chunkBytes)
		c.readAt(a, x[:n], a.Len()-length-n)
		c.readAt(b, y[:n], b.Len()-length-n)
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

// commonEnds returns the lengths of the common prefix and suffix, which do not overlap.
func (c *comparison) commonEnds(a, b observe.Blob) (prefix, suffix int64) {
	prefix = c.commonPrefix(a, b, func([]byte) {})
	return prefix, c.commonSuffix(a.Slice(prefix, a.Len()), b.Slice(prefix, b.Len()))
}

func (c *comparison) readAt(b observe.Blob, into []byte, offset int64) {
	if n, err := b.Reader().ReadAt(into, offset); n < len(into) {
		c.fail(err)
	}
}

// eachLine calls visit with the end and the hash of each line until it returns
// false. If filter is set, it is what filter makes of the line that is hashed.
func (c *comparison) eachLine(text observe.Blob, filter func([]byte) []byte, visit func(end int64, hash uint64) bool) {
	reader := bufio.NewReaderSize(text.Reader(), int(min(text.Len()+1, chunkBytes)))
	var long maphash.Hash
	long.SetSeed(seed)
	for start, end := int64(0), int64(0); ; {
		piece, err := reader.ReadSlice('\n')
		whole := start == end && err == nil
		end += int64(len(piece))
		if filter != nil {
			piece = filter(piece)
		}
		var hash uint64
		if whole {
			hash = maphash.Bytes(seed, piece)
		} else if long.Write(piece); err == bufio.ErrBufferFull {
			continue
		} else {
			hash = long.Sum64()
			long.Reset()
		}
		if err != nil && err != io.EOF {
			c.fail(err)
			return
		}
		if start == end || !visit(end, hash) {
			return
		}
		start = end
	}
}

// window holds the first lines of a stretch.
type window struct {
	hashes []uint64
	// starts has one more entry, the end of the last line.
	starts []int64
	line   int
}

func (c *comparison) fill(w *window, text observe.Blob, s stretch) {
	w.hashes, w.starts, w.line = w.hashes[:0], append(w.starts[:0], s.start), s.line
	c.eachLine(s.of(text), nil, func(end int64, hash uint64) bool {
		w.hashes, w.starts = append(w.hashes, hash), append(w.starts, s.start+end)
		return len(w.hashes) < windowLines
	})
}

func (w *window) stretch(from, to int) stretch {
	return stretch{w.starts[from], w.starts[to], w.line + from}
}

// hunks returns the places at which two texts differ.
func (c *comparison) hunks(a, b observe.Blob) []hunk {
	var hunks []hunk
	var x, y window
	pieces := lineSplitter{c: c, a: a, b: b, x: &x, y: &y, budget: likenessBudget}
	// A window that is read to gain a few lines is costly, so only a few may be.
	stalls := 4
	restA, restB := stretch{0, a.Len(), 1}, stretch{0, b.Len(), 1}
	c.skipCommonLines(a, b, &restA, &restB)
	c.dropCommonLines(a, b, &restA, &restB)
	for !(restA.empty() && restB.empty()) && c.err == nil {
		if restA.empty() || restB.empty() || len(hunks) >= maxHunks {
			return append(hunks, hunk{a: restA, b: restB})
		}
		c.fill(&x, a, restA)
		c.fill(&y, b, restB)
		n, m := len(x.hashes), len(y.hashes)
		spans := align(x.hashes, y.hashes)
		if last := len(spans) - 1; last >= 0 && (x.starts[n] < restA.end || y.starts[m] < restB.end) {
			// What differs at the edge may match beyond it, and is left for the next window.
			if spans[last].a1 == n && spans[last].b1 == m {
				spans, n, m = spans[:last], spans[last].a0, spans[last].b0
			}
			if max(n, m) < windowLines/64 {
				stalls--
			}
			if n+m == 0 || stalls < 0 {
				return append(hunks, hunk{a: restA, b: restB}) // the texts do not meet again within a window
			}
		}
		pieces.findMoves(spans)
		for _, s := range spans {
			if len(hunks) >= maxHunks {
				n, m = s.a0, s.b0
				break
			}
			hunks = append(hunks, pieces.split(s)...)
		}
		restA.start, restA.line = x.starts[n], x.line+n
		restB.start, restB.line = y.starts[m], y.line+m
		c.skipCommonLines(a, b, &restA, &restB)
	}
	return hunks
}

// skipCommonLines moves the starts of two stretches past the lines that they share.
func (c *comparison) skipCommonLines(a, b observe.Blob, x, y *stretch) {
	var read, skip int64
	lines := 0
	c.commonPrefix(x.of(a), y.of(b), func(piece []byte) {
		if last := bytes.LastIndexByte(piece, '\n'); last >= 0 {
			skip, lines = read+int64(last)+1, lines+bytes.Count(piece, []byte{'\n'})
		}
		read += int64(len(piece))
	})
	if read == x.end-x.start && read == y.end-y.start {
		skip = read
	}
	x.start, x.line = x.start+skip, x.line+lines
	y.start, y.line = y.start+skip, y.line+lines
}

// dropCommonLines moves the ends of two stretches before the lines that they share.
func (c *comparison) dropCommonLines(a, b observe.Blob, x, y *stretch) {
	drop := c.commonSuffix(x.of(a), y.of(b))
	startsLine := func(text observe.Blob, s *stretch) bool {
		at := s.end - drop
		return at == s.start || bytes.Equal(c.head(text.Slice(at-1, at), 1), []byte{'\n'})
	}
	if !startsLine(a, x) || !startsLine(b, y) {
		c.eachLine(a.Slice(x.end-drop, x.end), nil, func(end int64, _ uint64) bool {
			drop -= end
			return false
		})
	}
	x.end, y.end = x.end-drop, y.end-drop
}
