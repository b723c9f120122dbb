package normalize

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"html"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// The placeholders for credentials that were created during a run. They have only
// characters that no encoding escapes, because a replay hands an issued one to
// a real client, which sends it back.
const (
	// mintedPrefix marks what the side made, which a live side makes anew.
	mintedPrefix = "lockstep-minted-"
	// issuedPrefix marks what an upstream gave out, which a live side must repeat.
	issuedPrefix = "lockstep-issued-"
)

// FreezeOptions tell Freeze where an undeclared credential came from.
type FreezeOptions struct {
	// Literal reports whether text is written in the suite, where anyone who can
	// read the frozen reference can read it too.
	Literal func(text string) bool
	// Again, if not nil, is a second raw run of the case. A credential that it
	// does not have was made during the run.
	Again *observe.Observation
}

// Freeze is Mask for an observation that later runs are compared with. An
// undeclared credential that is literal in the suite is kept, and one that was
// made during the run becomes a placeholder. Any other is withheld, so that it
// equals nothing, and the name of its header is returned.
func (m *Masker) Freeze(store *observe.Store, o *observe.Observation, options FreezeOptions) (frozen *observe.Observation, withheld []string, err error) {
	masks := m.masksOf(store, 0, []observe.Facts{o.Facts})
	frozen = withTrafficDetails(o)
	if err := masks.applyToAll(frozen); err != nil {
		return nil, nil, err
	}
	masks.notePacking(withTrafficDetails(o), frozen)
	found := newCredentials(masks.names)
	found.collectAll(observe.AllSlots(frozen))
	tokens, err := grantedTokens(frozen.Facts.Recording)
	if err != nil {
		return nil, nil, err
	}
	for _, token := range tokens {
		found.add(token)
	}
	if len(found.values) > 0 {
		origins, err := m.traceOrigins(masks.slotMasker, frozen, found, options)
		if err != nil {
			return nil, nil, err
		}
		var names placeholders
		names, withheld = origins.name(frozen, found, tokens)
		if err := found.maskSlots(masks.slotMasker, observe.AllSlots(frozen), names.naming); err != nil {
			return nil, nil, err
		}
	}
	if err := freezeSent(masks.slotMasker, frozen, options.Literal); err != nil {
		return nil, nil, err
	}
	masks.withholdDetails(frozen, nil)
	sortFiles(frozen)
	return frozen, withheld, nil
}

// placeholders holds what each credential is stored as. One that is not listed
// is stored as it is.
type placeholders map[string]string

func (p placeholders) naming(value string) (label, verbatim string) {
	return strings.Trim(p[value], "<>"), p[value]
}

// assign names a credential, and the password inside it if it is Basic.
func (p placeholders) assign(value, name string) {
	p[value] = name
	if _, password, ok := secret.BasicAuth("Basic " + value); ok && p[password] == "" {
		p[password] = name
	}
}

// origins says where the credentials of a run came from.
type origins struct {
	literal        func(string) bool
	issued, minted map[string]bool
}

func (m *Masker) traceOrigins(c slotMasker, o *observe.Observation, found *credentials, options FreezeOptions) (*origins, error) {
	t := &origins{literal: options.Literal, issued: map[string]bool{}, minted: map[string]bool{}}
	d := found.dictionary(func(value string) (string, string) { return strconv.Itoa(found.index[value]), "" })
	// An upstream did not issue a credential that it had received before.
	sent := map[string]bool{}
	note := func(s observe.Spot, _, _ string, e edit) {
		number, _, _ := strings.Cut(strings.Trim(e.text, "<>"), ":")
		i, _ := strconv.Atoi(number)
		switch s.Channel {
		case observe.ChannelUpstream:
			t.issued[found.values[i]] = t.issued[found.values[i]] || !sent[found.values[i]]
		case observe.ChannelResponse:
			t.minted[found.values[i]] = true
		case observe.ChannelTraffic:
			sent[found.values[i]] = true
		}
	}
	copied := observe.Clone(o)
	err := errors.Join(c.maskSlots(observe.FactSlots(&copied.Facts), d, note), c.maskSlots(observe.Slots(copied), d, note))
	for _, capture := range o.Facts.Captures {
		if capture.Value != nil {
			t.minted[capture.Value.Plain()] = true
		}
	}
	if options.Again != nil {
		declared := newDictionary(slices.Concat(m.alwaysOnPatterns(options.Again.Facts), lookalikes(found.labels...)))
		again := newCredentials(found.labels)
		again.collectUnmasked(options.Again, declared)
		for _, value := range found.values {
			if _, repeated := again.index[value]; !repeated {
				t.minted[value] = true
			}
		}
	}
	return t, err
}

// name decides what each credential is stored as.
func (t *origins) name(o *observe.Observation, found *credentials, granted []string) (names placeholders, withheld []string) {
	names = placeholders{}
	counts := map[string]int{}
	next := func(prefix string) string {
		counts[prefix]++
		return prefix + strconv.Itoa(counts[prefix])
	}
	decide := func(s observe.Slot, compared bool) {
		for _, piece := range found.piecesToNumber(s.Key, *s.Text) {
			switch value := (*s.Text)[piece.start:piece.end]; {
			case names[value] != "" || trivial(s, piece) || t.isPublic(value, *s.Text):
			case t.issued[value]:
				names.assign(value, next(issuedPrefix))
			case t.minted[value] && compared:
				names.assign(value, next(mintedPrefix))
			default:
				names.assign(value, "<"+credentialLabel+">")
				if compared && !slices.Contains(withheld, s.Key) {
					withheld = append(withheld, s.Key)
				}
			}
		}
	}
	for s := range observe.Slots(o) {
		if holdsCredential(s.Spot) {
			decide(s, true)
		}
	}
	for s := range observe.FactSlots(&o.Facts) {
		if holdsCredential(s.Spot) {
			decide(s, false)
		}
	}
	for _, token := range granted {
		if names[token] == "" && t.issued[token] && !t.isPublic(token, "") {
			names.assign(token, next(issuedPrefix))
		}
	}
	return names, withheld
}

// trivial reports whether a piece is too short to be a credential: a cookie
// that holds a preference, or what is left over beside a label.
func trivial(s observe.Slot, piece span) bool {
	return piece.end-piece.start < secret.MinLength &&
		(strings.HasSuffix(s.Key, "cookie") || at(*s.Text, piece.start-1) == '>' || at(*s.Text, piece.end) == '<')
}

// isPublic reports whether a piece of a header is already written in the suite.
func (t *origins) isPublic(value, header string) bool {
	if strings.HasPrefix(value, mintedPrefix) || strings.HasPrefix(value, issuedPrefix) {
		return true
	}
	if t.literal == nil {
		return false
	}
	if unescaped, err := url.QueryUnescape(value); t.literal(value) || err == nil && t.literal(unescaped) {
		return true
	}
	if user, password, ok := secret.BasicAuth(header); ok {
		return (user == "" || t.literal(user)) && t.literal(password)
	}
	// Basic with a declared secret leaves the other half, cut at any offset.
	for offset := 0; offset < 4 && offset < len(value) && strings.EqualFold(header[:min(len(header), 6)], "basic "); offset++ {
		cut := strings.TrimRight(value[offset:], "=")
		if len(cut)%4 == 1 {
			cut = cut[:len(cut)-1]
		}
		decoded, err := base64.RawStdEncoding.DecodeString(cut)
		if half := strings.Trim(string(decoded), ":"); err == nil && len(half) >= 2 && t.literal(half) {
			return true
		}
	}
	return false
}

// mintLike gives a live side the placeholders that a frozen one has, in the
// order in which its own credentials appear. The sides then agree if they use
// what they minted in the same places.
func mintLike(c slotMasker, labels []string, frozen, live *observe.Observation) error {
	stored := newCredentials(labels)
	stored.collectAll(observe.AllSlots(frozen))
	if !stored.anyMinted() {
		return nil
	}
	return stored.mint(c, live, strconv.Itoa)
}

func (c *credentials) anyMinted() bool {
	return slices.ContainsFunc(c.values, func(value string) bool { return strings.HasPrefix(value, mintedPrefix) })
}

// mint replaces the credentials that were minted, or that c lacks, with numbered placeholders.
func (c *credentials) mint(with slotMasker, live *observe.Observation, number func(int) string) error {
	found, names, count := newCredentials(c.labels), placeholders{}, 0
	found.collectAll(observe.Slots(live))
	for s := range observe.Slots(live) {
		if !holdsCredential(s.Spot) {
			continue
		}
		for _, piece := range found.piecesToNumber(s.Key, *s.Text) {
			value := (*s.Text)[piece.start:piece.end]
			if _, known := c.index[value]; (!known || strings.HasPrefix(value, mintedPrefix)) && names[value] == "" && !trivial(s, piece) {
				count++
				names.assign(value, mintedPrefix+number(count))
			}
		}
	}
	return found.maskSlots(with, observe.AllSlots(live), names.naming)
}

// Restore returns a frozen recording that can be replayed: the labels in its
// replies are replaced by the current secrets and places.
func (m *Masker) Restore(store *observe.Store, recording []observe.Exchange, places []observe.Place) ([]observe.Exchange, error) {
	facts := observe.Facts{Places: places}
	var patterns []pattern
	for _, p := range m.alwaysOnPatterns(facts) {
		if p.label != "" && p.encoding == "" {
			patterns = append(patterns, restorations(p.label, p.text)...)
		}
	}
	if m.HasSecrets() {
		patterns = append(patterns, m.encodedRestorations()...)
	}
	for _, p := range lookalikes(labelNames(facts)...) {
		patterns = append(patterns, pattern{text: p.verbatim, verbatim: p.text})
	}
	recording = observe.CloneRecording(recording)
	return recording, m.masksOf(store, 0, nil).maskSlots(observe.ReplySlots(recording), newDictionary(patterns), nil)
}

// restoreEncoded returns the patterns that undo the labels of the secrets' other
// spellings. A base64 label holds bits of its neighbours, so each neighbour is tried.
func (m *Masker) restoreEncoded() (patterns []pattern) {
	before, after, seen := []string{""}, []string{""}, map[string]bool{}
	for bits := range byte(16) {
		before, after = append(before, string([]byte{bits}), string([]byte{0, bits})), append(after, string([]byte{bits << 4}))
	}
	for _, p := range m.secrets {
		if p.encoding != "" {
			if p.edges == nil {
				patterns = append(patterns, pattern{text: "<" + p.label + ":" + p.encoding + ">", verbatim: p.text})
			}
			continue
		}
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding, base64.URLEncoding, base64.RawURLEncoding} {
			for _, head := range before {
				for _, tail := range after {
					text := encoding.EncodeToString([]byte(head + p.value + tail))
					for _, e := range m.declared.find(text, "") {
						key := e.text + strconv.Itoa(e.start%4)
						if seen[key] {
							continue
						}
						seen[key] = true
						fits := func(text string, start, _ int) bool { return base64Before(text, start)%4 == e.start%4 }
						for _, label := range []string{e.text, wrappedLabel().ReplaceAllString(e.text, "$0+wrapped")} {
							patterns = append(patterns, pattern{text: label, verbatim: text[e.start:e.end], fits: fits})
						}
					}
				}
			}
		}
	}
	return patterns
}

var wrappedLabel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`:base64(url)?`) })

// base64Before counts the base64 characters before a place in its line. Wrapped lines
// hold whole groups of four, so earlier ones do not matter.
func base64Before(text string, end int) (n int) {
	for c := at(text, end-1); isAlnum(c) || c == '+' || c == '/' || c == '-' || c == '_'; c = at(text, end-n-1) {
		n++
	}
	return n
}

func restorations(label, value string) []pattern {
	quoted := jsonString(value)
	return []pattern{
		{text: "<" + label + ">", verbatim: value},
		{text: "<" + label + ":url>", verbatim: strings.ReplaceAll(url.QueryEscape(value), "+", "%20")},
		{text: "<" + label + ":form>", verbatim: url.QueryEscape(value)},
		{text: "<" + label + ":json>", verbatim: quoted[1 : len(quoted)-1]},
		{text: "<" + label + ":base64>", verbatim: base64.StdEncoding.EncodeToString([]byte(value))},
		{text: "<" + label + ":base64url>", verbatim: base64.RawURLEncoding.EncodeToString([]byte(value))},
		{text: "<" + label + ":xml>", verbatim: html.EscapeString(value)},
		{text: "<" + label + ":hex>", verbatim: hex.EncodeToString([]byte(value))},
		{text: "<" + label + ":HEX>", verbatim: strings.ToUpper(hex.EncodeToString([]byte(value)))},
		{text: "<" + label + ":trimmed>", verbatim: strings.TrimSpace(value)},
		{text: "<" + label + ":lower>", verbatim: strings.ToLower(value)},
	}
}

// RequestKeys returns a function whose text is the same for requests which are the
// same once normalized, so that a recorded reply can be found. The facts are those
// of the run under way, and of the run that was recorded.
//
// A key can depend on a credential: keep it in memory only, and never store it.
func (m *Masker) RequestKeys(rules []Rule, facts, recorded observe.Facts, o Options) func(observe.Request) string {
	var usable []Rule
	for _, rule := range rules {
		switch {
		case slices.Contains(rule.IgnoreChannel, observe.ChannelTraffic):
			// The requests are not compared, but each still needs its own reply.
		case rule.Tolerance != "" && rule.At != "":
			usable = append(usable, Rule{Mask: rule.At, In: rule.In})
		default:
			usable = append(usable, rule)
		}
	}
	var stored *credentials
	if recorded.Masked {
		stored = newCredentials(labelNames(facts, recorded))
		stored.collectAll(observe.FactSlots(&observe.Facts{Recording: observe.CloneRecording(recorded.Recording)}))
		if !stored.anyMinted() {
			stored = nil
		}
	}
	return func(r observe.Request) string {
		// A recorded request may have been masked already. Its labels are real, and
		// must match those that a live request is about to get.
		p := m.newPair(context.Background(), &Observation{Traffic: []observe.Request{r}, Facts: facts}, &Observation{}, o, recorded)
		p.masks.names, p.masks.spellings, p.replayed = nil, nil, stored
		if err := p.run(usable); err == nil {
			// A rule that fails here fails the comparison too, which reports it.
			r = p.sides[0].Traffic[0]
		}
		r.Fault = ""
		return stableDigest(strings.NewReader(requestText(r)))
	}
}

func stableDigest(r io.Reader) string {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return err.Error()
	}
	return hex.EncodeToString(h.Sum(nil))
}
