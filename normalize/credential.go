package normalize

import (
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// span is a part of a text.
type span struct{ start, end int }

func holdsCredential(s observe.Spot) bool {
	return (s.Part == observe.PartHeader || s.Part == observe.PartTrailer) && secret.IsHeader(s.Key)
}

// credentialSpans returns the parts of a header's value that are secret. The
// scheme, and the names and attributes of cookies, stay readable.
func credentialSpans(header, value string) []span {
	header = strings.ToLower(header)
	if !strings.HasSuffix(header, "cookie") {
		return []span{{secret.SchemeLength(header, value), len(value)}}
	}
	var spans []span
	start := 0
	for cookie := range strings.SplitSeq(value, ";") {
		s := span{start + strings.IndexByte(cookie, '=') + 1, start + len(cookie)}
		if s.end-s.start >= 2 && value[s.start] == '"' && value[s.end-1] == '"' {
			s = span{s.start + 1, s.end - 1}
		}
		if spans = append(spans, s); header == "set-cookie" {
			break
		}
		start += len(cookie) + 1
	}
	return spans
}

// credentials are the values that were found in credential headers.
type credentials struct {
	// labels holds the names of the labels that masks and rules have written.
	labels []string
	values []string
	index  map[string]int
	// numbers are handed out as credentials are shown, so that they do not
	// depend on values that a rule has since rewritten.
	numbers map[string]int
}

func newCredentials(labels []string) *credentials {
	return &credentials{labels: slices.Clone(labels), index: map[string]int{}, numbers: map[string]int{}}
}

// pieces returns the secret parts of a header's value that are not labels yet.
func (c *credentials) pieces(header, value string) []span {
	var pieces []span
	for _, s := range credentialSpans(header, value) {
		pieces = c.appendUnlabelled(pieces, value, s)
	}
	return pieces
}

// piecesToNumber is pieces, with cookies in the order in which they are compared.
func (c *credentials) piecesToNumber(header, value string) []span {
	pieces := c.pieces(header, value)
	if header == "cookie" {
		name := func(s span) string {
			name, _, _ := strings.Cut(value[strings.LastIndexByte(value[:s.start], ';')+1:], "=")
			return strings.TrimSpace(name)
		}
		slices.SortStableFunc(pieces, func(a, b span) int { return strings.Compare(name(a), name(b)) })
	}
	return pieces
}

func (c *credentials) appendUnlabelled(pieces []span, text string, s span) []span {
	for i := s.start; i < s.end; i++ {
		if text[i] != '<' {
			continue
		}
		inside, _, closed := strings.Cut(text[i+1:s.end], ">")
		if name, _, _ := strings.Cut(inside, ":"); closed && slices.Contains(c.labels, name) {
			if s.start < i {
				pieces = append(pieces, span{s.start, i})
			}
			i += len(inside) + 1
			s.start = i + 1
		}
	}
	if s.start < s.end {
		pieces = append(pieces, s)
	}
	return pieces
}

func (c *credentials) add(value string) {
	if _, known := c.index[value]; !known && value != "" {
		c.index[value] = len(c.values)
		c.values = append(c.values, value)
	}
}

func (c *credentials) collect(header, value string) {
	for _, s := range c.pieces(header, value) {
		c.add(value[s.start:s.end])
	}
	if _, password, ok := secret.BasicAuth(value); ok {
		c.add(password)
	}
}

func (c *credentials) collectAll(list iter.Seq[observe.Slot]) {
	for s := range list {
		if holdsCredential(s.Spot) {
			c.collect(s.Key, *s.Text)
		}
	}
}

// collectUnmasked is collectAll for a run to which masks have not been applied yet.
func (c *credentials) collectUnmasked(o *Observation, masks *dictionary) {
	// Listing the slots of facts assigns to them, and o may be shared.
	for s := range observe.AllSlots(observe.Clone(o)) {
		if holdsCredential(s.Spot) {
			c.collect(s.Key, masks.rewrite(*s.Text))
		}
	}
}

// addRewritten adds what a rule makes of the known values, so that a credential
// which a rule rewrote only in part, and not in its header, is still masked.
func (c *credentials) addRewritten(find finder) {
	for _, value := range c.values {
		rewritten := applyEdits(value, find(value, ""), nil)
		for _, s := range c.appendUnlabelled(nil, rewritten, span{0, len(rewritten)}) {
			if s.end-s.start >= secret.MinDistinct {
				c.add(rewritten[s.start:s.end])
			}
		}
	}
}

// naming returns what replaces a credential: a label or a verbatim text. If both
// are empty, the credential stays.
type naming func(value string) (label, verbatim string)

func anonymous(string) (label, verbatim string) { return credentialLabel, "" }

func (c *credentials) numbered(value string) (label, verbatim string) {
	if c.numbers[value] == 0 {
		c.numbers[value] = len(c.numbers) + 1
	}
	return credentialLabel + ":" + strconv.Itoa(c.numbers[value]), ""
}

// dictionary finds the credentials outside their headers. One as short as a
// cookie's "dark" or "1" cannot be told from ordinary text there.
func (c *credentials) dictionary(name naming) *dictionary {
	var patterns []pattern
	for _, value := range c.values {
		if len(value) < secret.MinLength {
			continue
		}
		label, verbatim := name(value)
		if label == "" && verbatim == "" {
			continue
		}
		spellings := spellingsOf(value, label)
		if spellings[0].verbatim = verbatim; len(value) < secret.MinDistinct {
			spellings[0].fits = wholeToken
		}
		patterns = append(patterns, spellings...)
	}
	return newDictionary(patterns)
}

// maskHeaders replaces the credentials in their own headers.
func (c *credentials) maskHeaders(list iter.Seq[observe.Slot], name naming) {
	for s := range list {
		if !holdsCredential(s.Spot) {
			continue
		}
		var edits []edit
		for _, piece := range c.pieces(s.Key, *s.Text) {
			label, text := name((*s.Text)[piece.start:piece.end])
			if text == "" && label != "" {
				text = "<" + label + ">"
			}
			if text != "" {
				edits = append(edits, edit{start: piece.start, end: piece.end, text: text})
			}
		}
		*s.Text = applyEdits(*s.Text, edits, nil)
	}
}

// maskSlots replaces the credentials wherever they show.
func (c *credentials) maskSlots(with slotMasker, list iter.Seq[observe.Slot], name naming) error {
	if len(c.values) == 0 {
		return nil
	}
	c.maskHeaders(list, name)
	return with.maskSlots(list, c.dictionary(name), nil)
}

// partOfOne reports whether text was cut out of a credential.
func (c *credentials) partOfOne(text string) bool {
	return len(text) >= 4 && slices.ContainsFunc(c.values, func(value string) bool { return strings.Contains(value, text) })
}

// grantBytes is the size above which a reply is not taken for a grant of tokens.
const grantBytes = 1 << 20

// grantedTokens returns the tokens that an upstream handed out under OAuth's names. A
// side may never send one back, and then no header shows that it is a credential.
func grantedTokens(recording []observe.Exchange) (tokens []string, err error) {
	note := func(name, value string) {
		if secret.IsGrant(name) && len(value) >= secret.MinDistinct && !strings.ContainsAny(value, "< ") {
			tokens = append(tokens, value)
		}
	}
	var walk func(v *codec.Value)
	walk = func(v *codec.Value) {
		for _, item := range v.Items {
			walk(item)
		}
		for _, m := range v.Members {
			if walk(m.Value); m.Value.Kind == codec.String {
				note(m.Key, m.Value.Text)
			}
		}
	}
	for _, exchange := range recording {
		if exchange.Body.Len() > grantBytes {
			continue
		}
		body, err := exchange.Body.Bytes()
		if err != nil {
			return nil, err
		}
		if data, err := codec.ParseJSON(body, observe.DefaultLimits().Depth); err == nil {
			walk(data)
			continue
		}
		for pair := range strings.SplitSeq(strings.TrimSpace(string(body)), "&") {
			name, escaped, _ := strings.Cut(pair, "=")
			value, _ := url.QueryUnescape(escaped)
			note(name, value)
		}
	}
	return tokens, nil
}
