package normalize

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// The names with which the labels of secrets and of undeclared credentials begin.
const (
	secretLabel     = "secret"
	credentialLabel = "credential"
)

// Secret is a value that must never be shown or kept.
type Secret struct{ Name, Value string }

// Masker masks a suite's secrets and applies its rules. It is safe for
// concurrent use.
type Masker struct {
	secrets  []pattern
	declared *dictionary
	// encodedRestorations is restoreEncoded, worked out once.
	encodedRestorations func() []pattern
}

// NewMasker returns a Masker for secrets. It refuses one so short that masking
// it would also hide ordinary output.
func NewMasker(secrets []Secret) (*Masker, error) {
	m := &Masker{}
	for _, s := range secrets {
		if strings.TrimSpace(s.Value) == "" {
			return nil, fmt.Errorf("the secret %s is empty; give it a value, or remove it from \"secrets\"", s.Name)
		}
		if len(strings.TrimSpace(s.Value)) < secret.MinLength {
			return nil, fmt.Errorf("the secret %s is too short to mask safely: under %d characters it would also hide ordinary output; "+
				"give it a longer value, or list it under \"pass_env\" if it is not secret", s.Name, secret.MinLength)
		}
		m.secrets = append(m.secrets, spellingsOf(s.Value, secretLabel+":"+s.Name)...)
	}
	m.encodedRestorations = sync.OnceValue(m.restoreEncoded)
	m.declared = keepingLabels(m.secrets)
	return m, nil
}

// keepingLabels returns a dictionary for text that may have been masked before. A
// secret such as "secret" must not be found in its own label.
func keepingLabels(patterns []pattern) *dictionary {
	var labels []pattern
	keep := func(text string) { labels = append(labels, pattern{text: text, verbatim: text}) }
	keep("<" + secretLabel + ":")
	keep("<" + credentialLabel)
	for _, p := range patterns {
		if p.label != "" && p.encoding == "" {
			keep("<" + p.label + ">")
			keep("<" + p.label + ":")
		}
	}
	return newDictionary(slices.Concat(patterns, labels))
}

// HasSecrets reports whether Text can change anything.
func (m *Masker) HasSecrets() bool { return m != nil && len(m.secrets) > 0 }

// Text masks the declared secrets in s, in any encoding. It is for messages:
// masking a text twice does no harm.
func (m *Masker) Text(s string) string {
	if !m.HasSecrets() {
		return s
	}
	return m.declared.rewrite(s)
}

// For returns a function like Text that also masks an observation's places,
// secret captures and undeclared credentials.
func (m *Masker) For(o *observe.Observation) func(string) string {
	if o == nil {
		return m.Text
	}
	declared := keepingLabels(m.alwaysOnPatterns(o.Facts))
	found := newCredentials(labelNames(o.Facts))
	found.collectUnmasked(o, declared)
	found.addSent(o.Facts)
	if len(found.values) == 0 {
		inMessages := withoutSecretMessages(o, declared)
		return func(s string) string { return declared.rewrite(inMessages(s)) }
	}
	undeclared := keepingLabels(found.dictionary(anonymous).patterns)
	inMessages := withoutSecretMessages(o, declared, undeclared)
	return func(s string) string { return undeclared.rewrite(declared.rewrite(inMessages(s))) }
}

// Mask returns a copy of an observation that is safe to keep: the always-on
// masks are applied to all of it, its facts included.
func (m *Masker) Mask(store *observe.Store, o *observe.Observation) (*observe.Observation, error) {
	kept, err := m.maskCopies(store, false, o)
	if err != nil {
		return nil, err
	}
	return kept[0], nil
}

// MaskPair is Mask for two observations that a person will compare. Undeclared
// credentials are numbered, so that different ones still read differently.
// Either observation may be nil.
func (m *Masker) MaskPair(store *observe.Store, oracle, candidate *observe.Observation) (a, b *observe.Observation, err error) {
	kept, err := m.maskCopies(store, true, oracle, candidate)
	if err != nil {
		return nil, nil, err
	}
	return kept[0], kept[1], nil
}

// maskCopies returns a masked copy of each observation, and nil for nil.
func (m *Masker) maskCopies(store *observe.Store, numbered bool, list ...*observe.Observation) ([]*observe.Observation, error) {
	var facts []observe.Facts
	for _, o := range list {
		if o != nil {
			facts = append(facts, o.Facts)
		}
	}
	masks := m.masksOf(store, 0, facts)
	found := newCredentials(labelNames(facts...))
	kept := make([]*observe.Observation, len(list))
	for i, o := range list {
		if o == nil {
			continue
		}
		kept[i] = withTrafficDetails(o)
		if err := masks.applyToAll(kept[i]); err != nil {
			return nil, err
		}
		found.collectAll(observe.AllSlots(kept[i]))
	}
	for _, f := range facts {
		found.addSent(f)
	}
	name := anonymous
	if numbered {
		name = found.numbered
	}
	for _, o := range kept {
		if o == nil {
			continue
		}
		if err := found.maskSlots(masks.slotMasker, observe.AllSlots(o), name); err != nil {
			return nil, err
		}
		masks.withholdDetails(o, nil)
		o.Facts.Sent = nil
		sortFiles(o)
	}
	return kept, nil
}

// alwaysOnPatterns returns the patterns of the always-on masks for some runs. All of
// them apply to every run, so that equal texts stay equal.
func (m *Masker) alwaysOnPatterns(runs ...observe.Facts) []pattern {
	var patterns []pattern
	if m != nil {
		patterns = slices.Clone(m.secrets)
	}
	for _, f := range runs {
		for _, c := range f.Captures {
			if c.Secret && c.Value != nil && !f.Masked {
				patterns = append(patterns, spellingsOf(c.Value.Plain(), secretLabel+":"+c.Name)...)
			}
		}
		for _, place := range f.Places {
			if place.Text != place.Label && place.Label != "" {
				patterns = append(patterns, placePattern(place))
			}
		}
	}
	return patterns
}

func placePattern(place observe.Place) pattern {
	name, ok := labelName(place.Label)
	if !ok {
		return pattern{text: place.Text, verbatim: place.Label, fits: wholePath}
	}
	p := pattern{text: place.Text, value: place.Text, label: name, allowed: anyEscape, private: strings.Contains(place.Text, "@")}
	if host := strings.TrimRight(place.Text, "0123456789"); host == "" {
		p.fits = wholeToken
	} else if strings.HasSuffix(host, ":") {
		p.fits = wholePort
	}
	return p
}

func labelName(label string) (string, bool) {
	if len(label) < 3 || label[0] != '<' || label[len(label)-1] != '>' {
		return "", false
	}
	return label[1 : len(label)-1], true
}

// labelNames lists the names of the labels that the always-on masks can write.
func labelNames(runs ...observe.Facts) []string {
	names := []string{secretLabel, credentialLabel}
	for _, f := range runs {
		for _, place := range f.Places {
			if name, ok := labelName(place.Label); ok && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// masks are the always-on masks of some runs.
type masks struct {
	slotMasker
	patterns  []pattern
	names     []string
	spellings map[spellingKey][]string
	// forUnmasked is the dictionary for every observation that has not been masked before.
	forUnmasked *dictionary
}

func (m *Masker) masksOf(store *observe.Store, limit int64, runs []observe.Facts) *masks {
	return &masks{
		slotMasker: slotMasker{
			ctx: context.Background(), store: cmp.Or(store, new(observe.Store)), limit: cmp.Or(limit, observe.DefaultLimits().OutputBytes),
			closedXZ: slices.ContainsFunc(runs, func(f observe.Facts) bool { return f.ClosedXZ }),
		},
		patterns:  m.alwaysOnPatterns(runs...),
		names:     labelNames(runs...),
		spellings: map[spellingKey][]string{},
	}
}

// dictionaryFor returns the masks for one run. The labels in a run that was
// masked before are real, and must not be taken for lookalikes.
func (m *masks) dictionaryFor(f observe.Facts) *dictionary {
	build := func(names []string) *dictionary {
		return newDictionary(slices.Concat(m.patterns, lookalikes(names...))).counting(m.spellings)
	}
	if f.Masked {
		done := labelNames(f)
		return build(slices.DeleteFunc(slices.Clone(m.names), func(name string) bool { return slices.Contains(done, name) }))
	}
	if m.forUnmasked == nil {
		m.forUnmasked = build(m.names)
	}
	return m.forUnmasked
}

// applyToAll masks an observation in place, with its facts.
func (m *masks) applyToAll(o *observe.Observation) error {
	if err := m.maskSlots(observe.AllSlots(o), m.dictionaryFor(o.Facts), nil); err != nil {
		return err
	}
	for i, c := range o.Facts.Captures {
		if c.Secret {
			o.Facts.Captures[i].Value = codec.NewString("<" + secretLabel + ":" + c.Name + ">")
		}
	}
	private := newDictionary(slices.DeleteFunc(slices.Clone(m.patterns), func(p pattern) bool { return !p.private }))
	for i, place := range o.Facts.Places {
		if private.rewrite(place.Text) != place.Text {
			o.Facts.Places[i].Text = ""
		}
	}
	o.Facts.Masked = true
	return nil
}

// slotMasker applies a dictionary to a slot: its text, its bytes, its data or an archive in it.
type slotMasker struct {
	// ctx ends the unpacking of an archive.
	ctx   context.Context
	store *observe.Store
	// limit bounds the size of what one archive unpacks to.
	limit    int64
	closedXZ bool
}

// slotEditHook is an editHook that is also told where the text stands.
type slotEditHook func(s observe.Spot, path, old string, e edit)

func (c slotMasker) maskSlots(list iter.Seq[observe.Slot], d *dictionary, onEdit slotEditHook) error {
	for s := range list {
		if err := c.maskSlot(s, d, onEdit); err != nil {
			return fmt.Errorf("masking %s: %w", d.rewrite(s.String()), err)
		}
	}
	return nil
}

func (c slotMasker) maskSlot(s observe.Slot, d *dictionary, onEdit slotEditHook) (err error) {
	if onEdit == nil {
		onEdit = func(observe.Spot, string, string, edit) {}
	}
	inText := func(old string, e edit) { onEdit(s.Spot, "", old, e) }
	if s.Part == observe.PartFileName {
		d = d.forPaths()
	}
	if s.Text != nil {
		*s.Text = applyEdits(*s.Text, d.find(*s.Text, ""), inText)
		return nil
	}
	content := s.Content
	if content.Data == nil {
		content.Bytes, _, err = c.maskBlob(content.Bytes, d, inText, 0)
		return err
	}
	w := valueRewriter{find: d.find, onEdit: func(path, old string, e edit) { onEdit(s.Spot, path, old, e) }}
	inMessages := false
	w.inBytes = func(v *codec.Value, onEdit editHook) *codec.Value {
		masked, failure := c.maskMessage(v, d, onEdit)
		err, inMessages = cmp.Or(err, failure), inMessages || masked != v
		return masked
	}
	if content.Data = w.value(content.Data, ""); err != nil {
		return err
	}
	// The bytes are not compared, so their spellings are not counted.
	inBytes := 0
	content.Bytes, _, err = d.counting(nil).rewriteBlob(c.store, content.Bytes, func(string, edit) { inBytes++ })
	if inMessages || inBytes < w.edits {
		// The format has an escape that the dictionary does not know.
		setData(content, content.Data)
	}
	return err
}
