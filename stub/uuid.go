package stub

import (
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
)

// rewriteUUIDs replaces each UUID in text with what change returns for it, which
// must be as long: a binary message then keeps its length prefixes.
func rewriteUUIDs(text string, change func(id string) string) string {
	var changed []byte
	for at, end := range match.UUIDs(text, nil) {
		id := text[at:end]
		if other := change(id); other != id {
			if changed == nil {
				changed = []byte(text)
			}
			copy(changed[at:], other)
		}
	}
	if changed == nil {
		return text
	}
	return string(changed)
}

// rewriteBlob leaves be a body that is too large to hold.
func rewriteBlob(body observe.Blob, change func(id string) string) (observe.Blob, error) {
	if body.Len() < int64(len(match.NilUUID)) || body.Len() > codec.MaxDecoded {
		return body, nil
	}
	data, err := body.Bytes()
	if changed := rewriteUUIDs(string(data), change); changed != string(data) {
		body = observe.NewBlob([]byte(changed))
	}
	return body, err
}

// rewriteRequest returns a copy of r with its UUIDs changed. The place that change
// is told is the same in two requests of one shape, or empty for the bytes of a
// body that it has met as data.
func rewriteRequest(r Request, change func(place, id string) string) (Request, error) {
	at := func(place string) func(string) string {
		n := 0
		return func(id string) string {
			n++
			return change(place+" "+strconv.Itoa(n), id)
		}
	}
	fields := func(kind string, list []Field) []Field {
		list = slices.Clone(list)
		seen := map[string]int{}
		for i, f := range list {
			if len(f.Value) >= len(match.NilUUID) {
				seen[f.Name]++
				list[i].Value = rewriteUUIDs(f.Value, at(kind+f.Name+" "+strconv.Itoa(seen[f.Name])))
			}
		}
		return list
	}
	var tree func(place string, v *Value) *Value
	tree = func(place string, v *Value) *Value {
		copied := &Value{Kind: v.Kind, Text: rewriteUUIDs(v.Text, at(place))}
		for i, item := range v.Items {
			copied.Items = append(copied.Items, tree(place+"/"+strconv.Itoa(i), item))
		}
		for i, m := range v.Members {
			inner := place + "." + m.Key
			if holdsUUID(m.Key) {
				inner = place + "/" + strconv.Itoa(i)
			}
			copied.Add(rewriteUUIDs(m.Key, at(inner+" key")), tree(inner, m.Value))
		}
		return copied
	}

	r.Path = rewriteUUIDs(r.Path, at("path"))
	r.Query, r.Header = fields("query ", r.Query), fields("header ", r.Header)
	inBytes, found := at("body"), false
	if r.Body.Data != nil {
		inBytes = func(id string) string {
			found = true
			return change("", id)
		}
	}
	var err error
	if r.Body.Bytes, err = rewriteBlob(r.Body.Bytes, inBytes); found {
		r.Body.Data = tree("$", r.Body.Data)
	}
	return r, err
}

func holdsUUID(text string) (found bool) {
	rewriteUUIDs(text, func(id string) string {
		found = true
		return id
	})
	return found
}
