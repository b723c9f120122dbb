package normalize

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// maskBlock is how much of a blob the always-on masks hold at a time.
	maskBlock = 256 << 10
	// ruleBlock is the same for rules. A match of a rule cannot span two blocks,
	// which end at the end of a line.
	ruleBlock = 8 << 20
	// lookBehind is how far a mask may look to the left of a match.
	lookBehind = 32
)

// edit replaces the bytes from start up to end.
type edit struct {
	start, end int
	text       string
	// private is set when the old text must never be shown.
	private bool
}

// finder returns the edits for a text, in order and without overlap. The key is
// what the text is the value of: a JSON key, a header, a file.
type finder func(text, key string) []edit

// editHook is told of each edit that is made, with the text that it replaces.
type editHook func(old string, e edit)

func applyEdits(text string, edits []edit, onEdit editHook) string {
	if len(edits) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, e := range edits {
		out.WriteString(text[done:e.start])
		out.WriteString(e.text)
		done = e.end
		if onEdit != nil {
			onEdit(text[e.start:e.end], e)
		}
	}
	out.WriteString(text[done:])
	return out.String()
}

// splicer writes a blob with edits, and copies nothing until the first one.
type splicer struct {
	store  *observe.Store
	source observe.Blob
	out    *observe.Writer
	done   int64
}

// splice applies edits to a window of the source that starts at offset. A
// Writer keeps its first error for Blob, so writes need no check here.
func (s *splicer) splice(window string, offset int64, edits []edit, onEdit editHook) error {
	if len(edits) == 0 {
		return nil
	}
	first := edits[0].start
	if err := s.copyTo(offset + int64(first)); err != nil {
		return err
	}
	last := edits[len(edits)-1].end
	s.done = offset + int64(last)
	_, err := io.WriteString(s.out, applyEdits(window[:last], edits, onEdit)[first:])
	return err
}

func (s *splicer) copyTo(end int64) error {
	if s.out == nil {
		s.out = s.store.Writer()
	}
	if end == s.done {
		return nil
	}
	buffer := make([]byte, min(end-s.done, 256<<10))
	_, err := io.CopyBuffer(s.out, s.source.Slice(s.done, end).Reader(), buffer)
	return err
}

func (s *splicer) finish() (blob observe.Blob, changed bool, err error) {
	if s.out == nil {
		return s.source, false, nil
	}
	if err := s.copyTo(s.source.Len()); err != nil {
		return observe.Blob{}, false, err
	}
	blob, err = s.out.Blob()
	return blob, true, err
}

// rewriteLines applies a finder to a blob, a block of whole lines at a time.
func rewriteLines(store *observe.Store, blob observe.Blob, key string, find finder, onEdit editHook) (observe.Blob, bool, error) {
	s := splicer{store: store, source: blob}
	for offset := int64(0); offset < blob.Len(); {
		end := min(offset+ruleBlock, blob.Len())
		block, err := blob.Slice(offset, end).Bytes()
		if err != nil {
			return observe.Blob{}, false, err
		}
		if cut := bytes.LastIndexByte(block, '\n'); end < blob.Len() && cut >= 0 {
			block = block[:cut+1]
		}
		text := string(block)
		if err := s.splice(text, offset, find(text, key), onEdit); err != nil {
			return observe.Blob{}, false, err
		}
		offset += int64(len(block))
	}
	return s.finish()
}

// rewriteBlob applies the dictionary to a blob. Its windows overlap by more
// than the longest match, so that the result is that of one pass over it all.
func (d *dictionary) rewriteBlob(store *observe.Store, blob observe.Blob, onEdit editHook) (observe.Blob, bool, error) {
	s := splicer{store: store, source: blob}
	var buffer []byte
	for from := int64(0); from < blob.Len(); {
		to := min(from+maskBlock, blob.Len())
		offset := max(from-lookBehind, 0)
		size := int(min(to+int64(d.reach), blob.Len()) - offset)
		buffer = slices.Grow(buffer[:0], size)[:size]
		if n, err := blob.Reader().ReadAt(buffer, offset); n < size {
			return observe.Blob{}, false, fmt.Errorf("reading spooled output: %w", err)
		}
		window := string(buffer)
		edits := d.scan(window, int(max(s.done-offset, 0)), int(from-offset), int(to-offset))
		if err := s.splice(window, offset, edits, onEdit); err != nil {
			return observe.Blob{}, false, err
		}
		from = max(to, s.done)
	}
	return s.finish()
}

// valueEditHook is an editHook that is also told the JSONPath of the text.
type valueEditHook func(path, old string, e edit)

// valueRewriter applies a finder to the keys, strings and numbers of a document.
type valueRewriter struct {
	find   finder
	onEdit valueEditHook
	// inBytes, if set, rewrites the bytes that an object holds in base64, or returns it unchanged.
	inBytes func(*codec.Value, editHook) *codec.Value
	// path leads from the root to the current value. It is turned into text only
	// when something is found there.
	path  []pathStep
	edits int
}

// pathStep is a step to a member, or with an index of at least 0 to an item.
type pathStep struct {
	key   string
	index int
}

func (w *valueRewriter) text(text, key string) string {
	edits := w.find(text, key)
	w.edits += len(edits)
	if len(edits) == 0 || w.onEdit == nil {
		return applyEdits(text, edits, nil)
	}
	path := w.pathText()
	return applyEdits(text, edits, func(old string, e edit) { w.onEdit(path, old, e) })
}

func (w *valueRewriter) pathText() string {
	path := "$"
	for _, h := range w.path {
		if h.index < 0 {
			path = codec.ChildPath(path, h.key)
		} else {
			path += "[" + strconv.Itoa(h.index) + "]"
		}
	}
	return path
}

// value returns v itself if nothing in it changed, and otherwise a copy.
func (w *valueRewriter) value(v *codec.Value, key string) *codec.Value {
	if w.inBytes == nil || v.Get(codec.SocketBase64Key) == nil {
		return w.texts(v, key)
	}
	onEdit := func(old string, e edit) { w.onEdit(codec.ChildPath(w.pathText(), codec.SocketBase64Key), old, e) }
	// The base64 itself may spell a secret. A label in it must be undone before it can be read.
	var out *codec.Value
	if _, readable := codec.SocketMessageBytes(v); readable {
		out = w.texts(w.inBytes(v, onEdit), key)
	} else {
		out = w.inBytes(w.texts(v, key), onEdit)
	}
	if out != v {
		w.edits++
	}
	return out
}

func (w *valueRewriter) texts(v *codec.Value, key string) *codec.Value {
	before, out := w.edits, *v
	switch v.Kind {
	case codec.String:
		out.Text = w.text(v.Text, key)
	case codec.Number:
		out.Text = w.text(withoutTrailingZeros(v.Text), key)
	}
	for i, item := range v.Items {
		w.path = append(w.path, pathStep{index: i})
		if changed := w.value(item, key); changed != item {
			out.Items = unshared(out.Items, v.Items)
			out.Items[i] = changed
		}
		w.path = w.path[:len(w.path)-1]
	}
	for i, m := range v.Members {
		changed := codec.Member{Key: w.text(m.Key, "")}
		w.path = append(w.path, pathStep{key: changed.Key, index: -1})
		if changed.Value = w.value(m.Value, m.Key); changed != m {
			out.Members = unshared(out.Members, v.Members)
			out.Members[i] = changed
		}
		w.path = w.path[:len(w.path)-1]
	}
	if w.edits == before {
		return v
	}
	result := out
	return &result
}

// unshared returns list, or a copy of it while it still is the shared original.
func unshared[T any](list, shared []T) []T {
	if &list[0] == &shared[0] {
		return slices.Clone(shared)
	}
	return list
}

// withoutTrailingZeros makes 1.50 and 1.5, which are equal, look alike to a rule.
func withoutTrailingZeros(number string) string {
	if !strings.Contains(number, ".") || strings.ContainsAny(number, "eE<") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}

// setData replaces a content's data, and its bytes with them.
func setData(c *observe.Content, v *codec.Value) {
	c.Data = v
	if c.Format != codec.FormatJSONLines || v.Text != "" {
		c.Bytes = observe.NewBlob(v.AppendJSON(nil))
		return
	}
	var lines []byte
	for _, item := range v.Items {
		lines = append(item.AppendJSON(lines), '\n')
	}
	c.Bytes = observe.NewBlob(lines)
}

// rewrite applies a finder to one side, at the spots that are accepted.
func (p *pair) rewrite(side int, accepts func(observe.Spot) bool, find finder) error {
	for s := range observe.Slots(p.sides[side]) {
		if s.Part != observe.PartFixed && accepts(s.Spot) {
			if err := p.rewriteSlot(s, find, p.changes.editHook(side)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pair) rewriteSlot(s observe.Slot, find finder, onEdit slotEditHook) (err error) {
	inText := func(old string, e edit) { onEdit(s.Spot, "", old, e) }
	switch c := s.Content; {
	case c == nil:
		*s.Text = applyEdits(*s.Text, find(*s.Text, s.Key), inText)
	case c.Data == nil:
		c.Bytes, _, err = rewriteLines(p.masks.store, c.Bytes, s.Name, find, inText)
	default:
		w := valueRewriter{find: find, onEdit: func(path, old string, e edit) { onEdit(s.Spot, path, old, e) }}
		if v := w.value(c.Data, ""); v != c.Data {
			setData(c, v)
		}
	}
	return err
}

func (p *pair) rewriteBoth(accepts func(observe.Spot) bool, find finder) error {
	p.credentials.addRewritten(find)
	return errors.Join(p.rewrite(0, accepts, find), p.rewrite(1, accepts, find))
}

// labelled returns a finder that also marks the lookalikes of its labels, and
// makes those labels known as such.
func (p *pair) labelled(find finder, names ...string) finder {
	p.credentials.labels = append(p.credentials.labels, names...)
	marks := newDictionary(lookalikes(names...))
	return func(text, key string) []edit {
		edits := find(text, key)
		if !strings.Contains(text, "<") {
			return edits
		}
		edits = append(edits, marks.find(text, "")...)
		slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
		end := 0
		return slices.DeleteFunc(edits, func(e edit) bool {
			overlaps := e.start < end
			end = max(end, e.end)
			return overlaps
		})
	}
}

func (p *pair) replace(r *compiled) error {
	for _, tail := range strings.Split(r.With, "<")[1:] {
		if name, _, closed := strings.Cut(tail, ">"); closed {
			p.credentials.labels = append(p.credentials.labels, name)
		}
	}
	return p.rewriteBoth(r.covers, r.find)
}

// find is the finder of a replace rule.
func (r *compiled) find(text, _ string) []edit {
	var edits []edit
	for _, match := range r.pattern.FindAllStringSubmatchIndex(text, -1) {
		with := r.With
		if strings.Contains(with, "$") {
			with = string(r.pattern.ExpandString(nil, with, text, match))
		}
		if match[0] < match[1] || with != "" {
			edits = append(edits, edit{start: match[0], end: match[1], text: with})
		}
	}
	return edits
}
