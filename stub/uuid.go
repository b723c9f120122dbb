package stub

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
)

// A uuidTable knows where the UUIDs of a recording came from. A rule hides all UUIDs from the
// key, but a replay must tell two kinds apart: those that the client generates in each run,
// and fixed ones that name a resource.
type uuidTable struct {
	// fixed has the UUIDs that a case or a reply gives to every run. sent has those in recorded
	// requests. Both are read-only after prepareUUIDs.
	fixed, sent map[string]bool
	// hidden caches, for each fixed UUID, whether the key ignores it.
	hidden sync.Map

	mu sync.Mutex
	// live maps a UUID that the recorded client generated to the one that the running client
	// generated instead. recorded is the inverse.
	live, recorded map[string]string
}

func (s *Session) prepareUUIDs() {
	ids := &s.replay.ids
	ids.fixed, ids.sent = map[string]bool{}, map[string]bool{}
	ids.live, ids.recorded = map[string]string{}, map[string]string{}
	markFixed := func(id string) string {
		if !ids.sent[id] && !ids.fixed[id] {
			ids.fixed[strings.Clone(id)] = true
		}
		return id
	}
	for _, text := range s.options.Given {
		rewriteUUIDs(text, markFixed)
	}
	for _, exchange := range s.options.Replay {
		for _, id := range s.uuidsOf(exchange.Request) {
			ids.sent[id] = true
		}
		for _, f := range slices.Concat(exchange.Header, exchange.Trailer) {
			rewriteUUIDs(f.Value, markFixed)
		}
		if _, err := rewriteBlob(exchange.Body, markFixed); err != nil {
			s.fail(err)
		}
	}
}

// uuidsOf returns a request's UUIDs by their places.
func (s *Session) uuidsOf(r Request) map[string]string {
	found := map[string]string{}
	if _, err := rewriteRequest(r, func(place, id string) string {
		if place != "" {
			found[place] = id
		}
		return id
	}); err != nil {
		s.fail(err)
	}
	return found
}

// exposeFixed rewrites each fixed UUID so that the key does not hide it. A request for another
// resource then gets no reply. A field that the key ignores stays ignored.
func (s *Session) exposeFixed(r Request) Request {
	ids := &s.replay.ids
	if len(ids.fixed) == 0 {
		return r
	}
	exposed, err := rewriteRequest(r, func(_, id string) string {
		if !ids.fixed[id] {
			return id
		}
		// Leave a UUID that the key already sees: it may be a secret, which must still be masked.
		hidden, known := ids.hidden.Load(id)
		if !known {
			const otherUUID = "/5f1d7c0e-3b9a-4e62-8d47-a1c9e0b6f258"
			hidden = s.options.Key(Request{Path: "/" + id}) == s.options.Key(Request{Path: otherUUID})
			ids.hidden.Store(strings.Clone(id), hidden)
		}
		if hidden == true {
			return strings.ReplaceAll(id, "-", "x")
		}
		return id
	})
	if err != nil {
		s.fail(err)
	}
	return exposed
}

// asRecorded lists the UUIDs of a live request as the recorded client had them.
func (ids *uuidTable) asRecorded(live map[string]string) []string {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	var known []string
	for _, place := range slices.Sorted(maps.Keys(live)) {
		if id := ids.recorded[live[place]]; id != "" {
			known = append(known, id)
		} else if ids.sent[live[place]] {
			known = append(known, live[place])
		}
	}
	return known
}

// pair learns from two requests that matched which UUID stands for which.
func (ids *uuidTable) pair(recorded, live map[string]string) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	for _, place := range slices.Sorted(maps.Keys(live)) {
		was, is := recorded[place], live[place]
		if was != "" && !ids.fixed[was] && !ids.fixed[is] && !ids.sent[is] && ids.live[was] == "" && ids.recorded[is] == "" {
			ids.live[was], ids.recorded[is] = is, was
		}
	}
}

// echo replaces the recorded client's UUIDs in a reply with those of the running client.
func (ids *uuidTable) echo(exchange Exchange) (Exchange, error) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if len(ids.live) == 0 {
		return exchange, nil
	}
	rename := func(id string) string { return cmp.Or(ids.live[id], id) }
	for _, fields := range []*[]Field{&exchange.Header, &exchange.Trailer} {
		*fields = slices.Clone(*fields)
		for i, f := range *fields {
			(*fields)[i].Value = rewriteUUIDs(f.Value, rename)
		}
	}
	var err error
	exchange.Body, err = rewriteBlob(exchange.Body, rename)
	return exchange, err
}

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

// rewriteBlob skips a body that is too large to hold in memory.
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

// rewriteRequest returns a copy of r with its UUIDs changed. place names where a UUID is, and
// is equal for two requests of the same shape. It is empty for the raw bytes of a parsed body,
// whose UUIDs are visited again in the parsed data.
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

func holdsUUID(text string) bool {
	for range match.UUIDs(text, nil) {
		return true
	}
	return false
}
