package stub

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/internal/secret"
)

// An idTable does for any id what a uuidTable does for UUIDs. Such an id has no form
// by which to find it. It shows where two requests differ although their keys are
// equal, because a rule must have masked it there.
type idTable struct {
	prepare sync.Once
	// fixed has the words that a case or a reply gives to every run, and sent those
	// that the recorded client made. Both are read-only after prepare.
	fixed, sent map[string]bool

	mu sync.Mutex
	// live maps an id of the recorded client to that of the running client, and
	// lengths holds the lengths of its keys.
	live    map[string]string
	lengths map[int]bool
}

func isIDByte(c byte) bool {
	return c == '-' || c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func idWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf || !isIDByte(byte(r)) })
}

func (s *Session) prepareIDs() {
	ids := &s.replay.others
	ids.fixed, ids.sent, ids.live, ids.lengths = map[string]bool{}, map[string]bool{}, map[string]string{}, map[int]bool{}
	mark := func(set map[string]bool, text string) {
		for _, word := range idWords(text) {
			if len(word) >= secret.MinDistinct && !ids.fixed[word] && !ids.sent[word] {
				set[strings.Clone(word)] = true
			}
		}
	}
	for _, text := range s.options.Given {
		mark(ids.fixed, text)
	}
	for _, exchange := range s.options.Replay {
		for _, text := range valuesOf(exchange.Request) {
			mark(ids.sent, text)
		}
		for _, f := range slices.Concat(exchange.Header, exchange.Trailer) {
			mark(ids.fixed, f.Value)
		}
		mark(ids.fixed, textOf(exchange.Body))
	}
}

// textOf returns "" for a body that is too large to hold in memory, or unreadable.
func textOf(body observe.Blob) string {
	if body.Len() > codec.MaxDecoded {
		return ""
	}
	data, _ := body.Bytes() // Playing or comparing the body reports this.
	return string(data)
}

// valuesOf returns the texts of a request by their places.
func valuesOf(r Request) map[string]string {
	values := map[string]string{}
	add := func(place, text string) {
		for values[place] != "" {
			place += "'"
		}
		if len(text) >= secret.MinDistinct {
			values[place] = text
		}
	}
	for i, segment := range strings.Split(r.Path, "/") {
		add("path "+strconv.Itoa(i), segment)
	}
	for _, f := range r.Query {
		add("query "+f.Name, f.Value)
	}
	for _, f := range r.Header {
		// Other headers may differ because no key counts them, as with User-Agent.
		if isOwn := strings.HasPrefix(f.Name, "x-") || strings.HasSuffix(f.Name, "id") || strings.HasSuffix(f.Name, "key"); isOwn && !secret.IsHeader(f.Name) && !strings.HasSuffix(f.Name, "agent") {
			add("header "+f.Name, f.Value)
		}
	}
	var walk func(place string, v *Value)
	walk = func(place string, v *Value) {
		add(place, v.Text)
		for i, item := range v.Items {
			walk(place+"/"+strconv.Itoa(i), item)
		}
		for _, m := range v.Members {
			walk(place+"."+m.Key, m.Value)
		}
	}
	if r.Body.Data != nil {
		walk("$", r.Body.Data)
	} else {
		add("body", textOf(r.Body.Bytes))
	}
	return values
}

// pairIDs learns from two requests that matched which id stands for which.
func (s *Session) pairIDs(recorded, live Request) {
	was, is := valuesOf(recorded), valuesOf(live)
	for _, place := range slices.Sorted(maps.Keys(was)) {
		if was[place] == is[place] || is[place] == "" {
			continue
		}
		ids := &s.replay.others
		ids.prepare.Do(s.prepareIDs)
		// An id in base64 is several words.
		ids.pair(was[place], is[place])
		a, b := idWords(withoutTimes(was[place])), idWords(withoutTimes(is[place]))
		for i := 0; len(a) == len(b) && i < len(a); i++ {
			ids.pair(a[i], b[i])
		}
	}
}

func withoutTimes(text string) string { return match.Timestamp().ReplaceAllString(text, " ") }

// pair notes two ids, if the clients made them.
func (ids *idTable) pair(was, is string) {
	if was == is || !mayBeID(was) || !mayBeID(is) ||
		slices.ContainsFunc(idWords(was), func(word string) bool { return ids.fixed[word] }) || ids.fixed[is] || ids.sent[is] {
		return
	}
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.live[was] == "" {
		ids.live[was], ids.lengths[len(was)] = is, true
	}
}

// mayBeID refuses what needs escapes in a reply, a UUID, and a time. The upstream may
// have the same time in a reply for reasons of its own.
func mayBeID(text string) bool {
	const longestID = 256
	if len(text) < secret.MinDistinct || len(text) > longestID || holdsUUID(text) || withoutTimes(text) != text {
		return false
	}
	seconds, _, _ := strings.Cut(text, ".")
	isUnixTime := text[0] == '1' && strings.Trim(seconds, "0123456789") == "" && slices.Contains([]int{10, 13, 16, 19}, len(seconds))
	return !isUnixTime && !slices.ContainsFunc([]byte(text), func(c byte) bool { return !isIDByte(c) && !strings.ContainsRune("+/=.:", rune(c)) })
}

// echo replaces the recorded client's ids in a reply with those of the running client.
func (ids *idTable) echo(exchange Exchange) Exchange {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if len(ids.lengths) == 0 {
		return exchange
	}
	for _, fields := range []*[]Field{&exchange.Header, &exchange.Trailer} {
		*fields = slices.Clone(*fields)
		for i, f := range *fields {
			(*fields)[i].Value = ids.rename(f.Value, false)
		}
	}
	// A binary format stores lengths.
	body := textOf(exchange.Body)
	framing, _ := rpcwire.ParseFraming(observe.Lookup(exchange.Header, "content-type"))
	keepLength := framing.Enveloped || framing.Codec == rpcwire.CodecProto || !utf8.ValidString(body)
	if renamed := ids.rename(body, keepLength); renamed != body {
		exchange.Body = observe.NewBlob([]byte(renamed))
	}
	return exchange
}

// rename replaces each id that is not part of a longer word. In a binary body, a
// length or a tag beside an id may look like a letter, so there any place counts.
func (ids *idTable) rename(text string, isBinary bool) string {
	lengths := slices.Sorted(maps.Keys(ids.lengths))
	inWord := func(i int) bool {
		return !isBinary && i >= 0 && i < len(text) && isIDByte(text[i]) && text[i] != '-' && text[i] != '_'
	}
	var out strings.Builder
	done := 0
	for at := 0; at < len(text); at++ {
		if inWord(at - 1) {
			continue
		}
		for _, n := range slices.Backward(lengths) {
			if at+n > len(text) || inWord(at+n) {
				continue
			}
			if id := ids.live[text[at:at+n]]; id != "" && (!isBinary || len(id) == n) {
				out.WriteString(text[done:at] + id)
				done = at + n
				at = done - 1
				break
			}
		}
	}
	return out.String() + text[done:]
}
