package stub

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// identities knows where the UUIDs of a recording came from. A rule that hides
// UUIDs from a key cannot tell the one that a client makes anew in each run from
// the one that names a thing, and a replay must.
type identities struct {
	// fixed holds those that every run is handed alike, by its case or by a reply,
	// and sent those in recorded requests. Neither changes once it is prepared.
	fixed, sent map[string]bool
	// hidden tells of a fixed one whether the key cannot see it.
	hidden sync.Map

	mu sync.Mutex
	// live gives, for one that the recorded client made, the one that today's
	// client made in its place; recorded is the inverse.
	live, recorded map[string]string
}

func (s *Session) prepareIdentities() {
	ids := &s.replay.ids
	ids.fixed, ids.sent = map[string]bool{}, map[string]bool{}
	ids.live, ids.recorded = map[string]string{}, map[string]string{}
	handed := func(id string) string {
		if !ids.sent[id] && !ids.fixed[id] {
			ids.fixed[strings.Clone(id)] = true
		}
		return id
	}
	for _, text := range s.options.Given {
		rewriteUUIDs(text, handed)
	}
	for _, exchange := range s.options.Replay {
		for _, id := range s.uuidsOf(exchange.Request) {
			ids.sent[id] = true
		}
		for _, f := range slices.Concat(exchange.Header, exchange.Trailer) {
			rewriteUUIDs(f.Value, handed)
		}
		if _, err := rewriteBlob(exchange.Body, handed); err != nil {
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

// exposeFixed respells the fixed UUIDs that the key would hide, so that a request
// about another thing gets no reply. A place that the key leaves out stays out.
func (s *Session) exposeFixed(r Request) Request {
	ids := &s.replay.ids
	if len(ids.fixed) == 0 {
		return r
	}
	exposed, err := rewriteRequest(r, func(_, id string) string {
		if !ids.fixed[id] {
			return id
		}
		// One that the key can see may be a secret, which a frozen request has as a label.
		hidden, known := ids.hidden.Load(id)
		if !known {
			const stranger = "/5f1d7c0e-3b9a-4e62-8d47-a1c9e0b6f258"
			hidden = s.options.Key(Request{Path: "/" + id}) == s.options.Key(Request{Path: stranger})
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
func (ids *identities) asRecorded(live map[string]string) []string {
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
func (ids *identities) pair(recorded, live map[string]string) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	for _, place := range slices.Sorted(maps.Keys(live)) {
		was, is := recorded[place], live[place]
		if was != "" && !ids.fixed[was] && !ids.fixed[is] && !ids.sent[is] && ids.live[was] == "" && ids.recorded[is] == "" {
			ids.live[was], ids.recorded[is] = is, was
		}
	}
}

// echo returns an exchange whose reply repeats today's UUIDs where it repeated the
// recorded client's.
func (ids *identities) echo(exchange Exchange) (Exchange, error) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if len(ids.live) == 0 {
		return exchange, nil
	}
	rename := func(id string) string {
		if live := ids.live[id]; live != "" {
			return live
		}
		return id
	}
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
