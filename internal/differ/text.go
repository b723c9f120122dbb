package differ

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strconv"
	"strings"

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
			record.path, record.anchor = observe.JoinWords(s.path, "line "+strconv.Itoa(h.a.line)), at.anchor+c.digest(x)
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
			f.uncut = func() ([]byte, []byte) { return c.Head(x, x.Len()), c.Head(y, y.Len()) }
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
		if s.channel == observe.ChannelStderr && !h.moved {
			if why, ok := c.given.OfMessages(c.differingPart(x, y)); ok {
				f.message = new(why.In(s.channel))
			}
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

const (
	// windowLines is how many lines of each text are aligned at once. Only their
	// hashes are held, so memory depends on neither their length nor the text's.
	windowLines = 1 << 15
	// maxHunks is how many ranges of two texts are told apart. What follows
	// them is one more. It does not bound Unfolded.
	maxHunks = 2000
)

func (c *comparison) tooMany(hunks int) bool { return hunks >= maxHunks && !c.unfolded }

// seed differs in each process, so its hashes may only be compared, and never stored.
var seed = maphash.MakeSeed()

// lineRange is a run of whole lines of a text.
type lineRange struct {
	start, end int64
	// line is the number of the first line, from 1.
	line int
}

func (s lineRange) of(text observe.Blob) observe.Blob { return text.Slice(s.start, s.end) }
func (s lineRange) empty() bool                       { return s.start == s.end }

// hunk is a range of the oracle's text, and what the other text has for it.
type hunk struct {
	a, b lineRange
	// single is set when each has one line, and moved when the other text has
	// all of these lines elsewhere.
	single, moved bool
}

// eachLine calls visit with the end and the hash of each line until it returns
// false. If filter is set, it is what filter makes of the line that is hashed.
func (c *comparison) eachLine(text observe.Blob, filter func([]byte) []byte, visit func(end int64, hash uint64) bool) {
	reader := bufio.NewReaderSize(text.Reader(), int(min(text.Len()+1, textdiff.ChunkBytes)))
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
			c.Fail(err)
			return
		}
		if start == end || !visit(end, hash) {
			return
		}
		start = end
	}
}

// window holds the first lines of a range.
type window struct {
	hashes []uint64
	// starts has one more entry, the end of the last line.
	starts []int64
	line   int
}

func (c *comparison) fill(w *window, text observe.Blob, s lineRange) {
	w.hashes, w.starts, w.line = w.hashes[:0], append(w.starts[:0], s.start), s.line
	c.eachLine(s.of(text), nil, func(end int64, hash uint64) bool {
		w.hashes, w.starts = append(w.hashes, hash), append(w.starts, s.start+end)
		return len(w.hashes) < windowLines
	})
}

func (w *window) lineRange(from, to int) lineRange {
	return lineRange{w.starts[from], w.starts[to], w.line + from}
}

// hunks returns the places at which two texts differ.
func (c *comparison) hunks(a, b observe.Blob) []hunk {
	var hunks []hunk
	var x, y window
	pieces := lineSplitter{c: c, a: a, b: b, x: &x, y: &y, budget: likenessBudget}
	// A window that is read to gain a few lines is costly, so only a few may be.
	stalls := 4
	restA, restB := lineRange{0, a.Len(), 1}, lineRange{0, b.Len(), 1}
	c.skipCommonLines(a, b, &restA, &restB)
	c.dropCommonLines(a, b, &restA, &restB)
	for !(restA.empty() && restB.empty()) && c.Err == nil {
		if restA.empty() || restB.empty() || c.tooMany(len(hunks)) {
			return append(hunks, hunk{a: restA, b: restB})
		}
		c.fill(&x, a, restA)
		c.fill(&y, b, restB)
		n, m := len(x.hashes), len(y.hashes)
		spans := textdiff.Align(x.hashes, y.hashes)
		if last := len(spans) - 1; last >= 0 && (x.starts[n] < restA.end || y.starts[m] < restB.end) {
			// What differs at the edge may match beyond it, and is left for the next window.
			if spans[last].A1 == n && spans[last].B1 == m {
				spans, n, m = spans[:last], spans[last].A0, spans[last].B0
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
			if c.tooMany(len(hunks)) {
				n, m = s.A0, s.B0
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

// skipCommonLines moves the starts of two ranges past the lines that they share.
func (c *comparison) skipCommonLines(a, b observe.Blob, x, y *lineRange) {
	var read, skip int64
	lines := 0
	c.CommonPrefix(x.of(a), y.of(b), func(piece []byte) {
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

// dropCommonLines moves the ends of two ranges before the lines that they share.
func (c *comparison) dropCommonLines(a, b observe.Blob, x, y *lineRange) {
	drop := c.CommonSuffix(x.of(a), y.of(b))
	startsLine := func(text observe.Blob, s *lineRange) bool {
		at := s.end - drop
		return at == s.start || bytes.Equal(c.Head(text.Slice(at-1, at), 1), []byte{'\n'})
	}
	if !startsLine(a, x) || !startsLine(b, y) {
		c.eachLine(a.Slice(x.end-drop, x.end), nil, func(end int64, _ uint64) bool {
			drop -= end
			return false
		})
	}
	x.end, y.end = x.end-drop, y.end-drop
}

// lineSplitter cuts a range of changed lines into as many hunks as it has
// changes of their own, so that each can be grouped, pinned and fixed alone.
type lineSplitter struct {
	c    *comparison
	a, b observe.Blob
	x, y *window
	// moved holds the lines that were removed as often as they were added.
	moved  map[uint64]bool
	budget int
}

func (l *lineSplitter) findMoves(spans []textdiff.Span) {
	added := map[uint64]int{}
	for _, s := range spans {
		for _, hash := range l.y.hashes[s.B0:s.B1] {
			added[hash]++
		}
	}
	l.moved = map[uint64]bool{}
	for _, s := range spans {
		for _, hash := range l.x.hashes[s.A0:s.A1] {
			if left, ok := added[hash]; ok {
				added[hash], l.moved[hash] = left-1, left == 1
			}
		}
	}
}

func (l *lineSplitter) hunk(s textdiff.Span) hunk {
	n, m := s.Sizes()
	stayed := func(hash uint64) bool { return !l.moved[hash] }
	return hunk{
		a: l.x.lineRange(s.A0, s.A1), b: l.y.lineRange(s.B0, s.B1), single: n == 1 && m == 1,
		moved: !slices.ContainsFunc(l.x.hashes[s.A0:s.A1], stayed) && !slices.ContainsFunc(l.y.hashes[s.B0:s.B1], stayed),
	}
}

func (l *lineSplitter) split(s textdiff.Span) []hunk {
	// So few lines read well one by one, even if they are not alike.
	const fewLines = 8
	n, m := s.Sizes()
	whole := l.hunk(s)
	if n == 0 || m == 0 || whole.single || whole.moved || l.c.tooMany(max(n, m)-1) {
		return []hunk{whole}
	}
	// With one budget for all, a fix further up would change how this range is cut.
	if l.c.unfolded {
		l.budget = likenessBudget
	}
	wordsA, wordsB := l.words(l.a, l.x, s.A0, s.A1), l.words(l.b, l.y, s.B0, s.B1)
	pairs := pairAlike(s, &l.budget, func(i, j int) float64 {
		if score := textdiff.Overlap(wordsA[i-s.A0], wordsB[j-s.B0]); score >= 0.5 && !l.moved[l.x.hashes[i]] && !l.moved[l.y.hashes[j]] {
			return score
		}
		return 0
	})
	pairs = slices.DeleteFunc(pairs, func(p pair) bool { return p.a == absent || p.b == absent })

	var hunks []hunk
	i, j := s.A0, s.B0
	for _, p := range append(pairs, pair{s.A1, s.B1}) {
		if left := p.a - i; left == p.b-j && left <= fewLines {
			for k := range left {
				hunks = append(hunks, l.hunk(textdiff.Span{A0: i + k, A1: i + k + 1, B0: j + k, B1: j + k + 1}))
			}
		} else {
			hunks = append(hunks, l.hunk(textdiff.Span{A0: i, A1: p.a, B0: j, B1: p.b}))
		}
		if i, j = p.a+1, p.b+1; p.a < s.A1 {
			hunks = append(hunks, l.hunk(textdiff.Span{A0: p.a, A1: i, B0: p.b, B1: j}))
		}
	}
	return hunks
}

// words returns, for each line, the tokens by which its likeness is judged.
func (l *lineSplitter) words(text observe.Blob, w *window, from, to int) [][]string {
	const comparedBytes = 300
	lines := make([][]string, to-from)
	for i := range lines {
		line := string(l.c.Head(w.lineRange(from+i, from+i+1).of(text), comparedBytes))
		lines[i] = slices.DeleteFunc(textdiff.Tokens(strings.ToLower(line)), textdiff.IsSpace)
	}
	return lines
}
