package normalize

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// valueWitness is a witness that is also told the JSONPath of the text.
type valueWitness func(path, old string, e edit)

// valueRewriter applies a finder to the keys, strings and numbers of a document.
type valueRewriter struct {
	find finder
	saw  valueWitness
	// trail leads from the root to the value in hand. A path is written out only
	// when something is found there.
	trail []hop
	edits int
}

// hop is a step to a member, or with an index of at least 0 to an item.
type hop struct {
	key   string
	index int
}

func (w *valueRewriter) text(text, key string) string {
	edits := w.find(text, key)
	w.edits += len(edits)
	if len(edits) == 0 || w.saw == nil {
		return applyEdits(text, edits, nil)
	}
	path := "$"
	for _, h := range w.trail {
		if h.index < 0 {
			path = codec.ChildPath(path, h.key)
		} else {
			path += "[" + strconv.Itoa(h.index) + "]"
		}
	}
	return applyEdits(text, edits, func(old string, e edit) { w.saw(path, old, e) })
}

// value returns v itself if nothing in it changed, and otherwise a copy.
func (w *valueRewriter) value(v *codec.Value, key string) *codec.Value {
	before, out := w.edits, *v
	switch v.Kind {
	case codec.String:
		out.Text = w.text(v.Text, key)
	case codec.Number:
		out.Text = w.text(withoutTrailingZeros(v.Text), key)
	}
	for i, item := range v.Items {
		w.trail = append(w.trail, hop{index: i})
		if changed := w.value(item, key); changed != item {
			out.Items = own(out.Items, v.Items)
			out.Items[i] = changed
		}
		w.trail = w.trail[:len(w.trail)-1]
	}
	for i, m := range v.Members {
		changed := codec.Member{Key: w.text(m.Key, "")}
		w.trail = append(w.trail, hop{key: changed.Key, index: -1})
		if changed.Value = w.value(m.Value, m.Key); changed != m {
			out.Members = own(out.Members, v.Members)
			out.Members[i] = changed
		}
		w.trail = w.trail[:len(w.trail)-1]
	}
	if w.edits == before {
		return v
	}
	result := out
	return &result
}

// own returns list, or a copy of it while it still is the shared original.
func own[T any](list, shared []T) []T {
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
