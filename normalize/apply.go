package normalize

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

type (
	// Observation is one run of one case on one side.
	Observation = observe.Observation
	// Store holds the large contents of a case.
	Store = observe.Store
	// Blob is content in a Store.
	Blob = observe.Blob
	// Value is a JSON-like value with exact numbers.
	Value = codec.Value
)

// alwaysOn is the Rule of a Hidden entry that an always-on mask caused.
const alwaysOn = "always-on mask"

// volatileCapture is the same for the label of a volatile capture.
const volatileCapture = "volatile capture"

// Options are what rules need besides the observations.
type Options struct {
	Store *Store
	// Depth bounds the nesting that is compared as data, and OutputBytes what an
	// archive unpacks to. Zero means the default.
	Depth       int
	OutputBytes int64
	// Filter runs the script of a filter rule on a content. See also FilteredFile.
	Filter func(ctx context.Context, script string, in Blob) (Blob, error)
	// Vars gives the values of the placeholders in rules.
	Vars func(name string) (*Value, bool)
}

// Outcome is a normalized pair. The sides agree if their observations are equal.
type Outcome struct {
	Oracle, Candidate *Observation
	Hidden            []Hidden
	// Matched says for each rule whether it found anything to work on.
	Matched []bool
}

// Apply masks two observations and applies rules to them. Either may have come
// from Freeze. Nothing in the outcome holds a secret or a credential, and of
// the facts it keeps only the times and process ids.
func (m *Masker) Apply(ctx context.Context, rules []Rule, oracle, candidate *Observation, o Options) (Outcome, error) {
	p := m.newPair(ctx, oracle, candidate, o)
	err := p.run(rules)
	if err == nil {
		p = p.withFewerRules(rules, func() *pair { return m.newPair(ctx, oracle, candidate, o) })
		err = p.numberCredentials()
	}
	if err != nil {
		return Outcome{}, p.masked(err)
	}
	for _, side := range p.sides {
		f := side.Facts
		side.Facts = observe.Facts{Start: f.Start, End: f.End, PIDs: f.PIDs, PIDSpan: f.PIDSpan, Masked: true}
	}
	// Each side numbers its own labels, so equal text could get different numbers. Keep it equal.
	if !p.spellingDiffers && oracle.Facts.Masked == candidate.Facts.Masked && observe.Equal(oracle, candidate) && !observe.Equal(p.sides[0], p.sides[1]) {
		p.sides[1] = p.sides[0]
	}
	return Outcome{Oracle: p.sides[0], Candidate: p.sides[1], Hidden: p.hidden, Matched: p.matched}, nil
}

// pair is two observations and the state that the stages share.
type pair struct {
	ctx     context.Context
	options Options
	sides   [2]*Observation
	// runs holds the facts of both sides, and of any other run whose times,
	// process ids and places count.
	runs        []observe.Facts
	masks       *masks
	credentials *credentials
	// replayed holds the credentials of a frozen recording in which some were
	// minted, while a request is matched with it.
	replayed *credentials
	// oneOfMany is set when the sides will be compared with those of other pairs.
	oneOfMany bool
	// masksApplied is set from the always-on masks on.
	masksApplied bool
	// unmasked is the first side just before them. It is kept only with oneOfMany.
	unmasked *Observation
	// alone is set when both sides are one run.
	alone bool
	// spliced holds the spots that the current rule need not decode.
	spliced []observe.Spot
	// spellingDiffers is set when equal data differs because its spelling counts.
	spellingDiffers bool
	// decoded holds the masks for text that is readable only after decoding.
	decoded *dictionary
	changes changeLog
	hidden  []Hidden
	matched []bool
	// closeness is set before the first rule that compares the sides.
	closeness *closeness
	// unsure holds what rules hid if the sides agree there in the end.
	unsure []unsureHidden
	// leftOut holds the indexes of rules that are not applied.
	leftOut  []int
	filtered map[filterRun]observe.Blob
	// binaries lists each side's databases and images, and read has them by their digest.
	binaries [2][]*binaryContent
	read     map[string]*binaryContent
}

func (m *Masker) newPair(ctx context.Context, a, b *Observation, o Options, others ...observe.Facts) *pair {
	p := &pair{ctx: ctx, options: o, alone: a == b, sides: [2]*Observation{observe.Clone(a), observe.Clone(b)}}
	p.runs = append([]observe.Facts{a.Facts, b.Facts}, others...)
	p.masks = m.masksOf(o.Store, o.OutputBytes, p.runs)
	p.masks.ctx = ctx
	p.credentials, p.filtered = newCredentials(p.masks.names), map[filterRun]observe.Blob{}
	p.read = map[string]*binaryContent{}
	p.options.Depth = cmp.Or(o.Depth, observe.DefaultLimits().Depth)
	return p
}

func (p *pair) compile(written []Rule) ([]*compiled, error) {
	rules := make([]*compiled, len(written))
	for i, r := range written {
		var err error
		if rules[i], err = compile(r, p.options.Vars, false); err != nil {
			return nil, ruleError(r, err)
		}
	}
	p.matched = make([]bool, len(rules))
	return rules, nil
}

// run takes the pair through every stage but the last. Undeclared credentials
// are still in the clear afterwards.
func (p *pair) run(written []Rule) error {
	rules, err := p.compile(written)
	if err != nil {
		return err
	}
	if err := p.checkKeptAsData(rules); err != nil {
		return err
	}
	if err := p.checkSecretCaptures(); err != nil {
		return err
	}
	if err := p.decodeMarkedBodies(); err != nil {
		return err
	}
	early, _ := schedule(rules)
	if err := p.applyRules(rules, early); err != nil {
		return err
	}
	// Only now are the members of archives known.
	p.markEarlyFilters(rules)
	var readers []int
	for i, r := range rules {
		if r.preset.phase == readingBytes {
			readers = append(readers, i)
		}
	}
	if err := p.applyRules(rules, readers); err != nil {
		return err
	}
	p.addErrorDetails()
	if err := p.applyMasks(); err != nil {
		return err
	}
	p.settleMCP(rules)
	p.dropDefaultHeaders(rules)
	p.dropFileDetails(rules)
	p.equateGitIndexes()
	p.normalizePathEscapes()
	p.noteLayout()
	if err := p.maskVolatile(); err != nil {
		return err
	}
	_, late := schedule(rules)
	if err := p.applyRules(rules, late); err != nil {
		return err
	}
	sortFiles(p.sides[0])
	sortFiles(p.sides[1])
	p.settleHardLinks(rules)
	p.settleFields(rules)
	p.reconcile()
	p.settleSpelling(rules)
	p.creditUnsure()
	return nil
}

// schedule returns the indexes of the rules to apply before the always-on
// masks, and after them; it leaves out those that read bytes in between. Rules apply in the order written, except those that work
// in only one order: the author of a suite should not have to guess it.
func schedule(rules []*compiled) (early, late []int) {
	var sorts, comparing []int
	for i, r := range rules {
		if r.sorts() {
			sorts = append(sorts, i)
		}
	}
	for i, r := range rules {
		switch {
		case r.preset.phase == beforeMasks:
			early = append(early, i)
		case r.preset.phase == readingBytes:
			// Images are paired by name, which a later rule may change.
			if r.tolerance != nil {
				comparing = append(comparing, i)
			}
		case r.preset.phase == beforePaths:
			first := slices.IndexFunc(late, func(i int) bool { return rules[i].path != nil })
			if first < 0 {
				first = len(late)
			}
			late = slices.Insert(late, first, i)
		case r.comparesSides():
			// Values can be paired only when everything is in its final place.
			comparing = append(comparing, i)
		case r.preset.phase == afterSorting:
			late = append(append(late, sorts...), i)
		default:
			late = append(late, i)
		}
	}
	if len(late) > 1 {
		late = append(late, sorts...)
	}
	return early, append(late, comparing...)
}

func (r Rule) sorts() bool { return r.Unordered != "" || presetNamed(r.Preset).phase == sorting }

func (p *pair) applyRules(rules []*compiled, order []int) error {
	paired := false
	order = slices.DeleteFunc(order, func(i int) bool { return slices.Contains(p.leftOut, i) })
	for n, i := range order {
		if err := p.ctx.Err(); err != nil {
			return err
		}
		r := rules[i].written
		if r.comparesSides() && !paired {
			// These rules are last, and all of them decide which items belong together.
			for _, i := range order[n:] {
				if !rules[i].comparesSides() {
					continue
				}
				if err := p.decodeSelected(rules[i]); err != nil {
					return ruleError(rules[i].written, err)
				}
			}
			paired = true
			p.pairUnordered(mapped(order, func(i int) *compiled { return rules[i] }))
		}
		if err := p.applyRule(rules[i]); err != nil {
			return ruleError(r, err)
		}
		if p.settle(r.String(), r.Source, r.Reason) {
			p.matched[i] = true
		}
	}
	return nil
}

func (p *pair) applyRule(r *compiled) error {
	switch {
	case r.Replace != "":
		return p.replace(r)
	case r.Mask != "" || r.Ignore != "":
		return p.maskPath(r)
	case r.Unordered != "":
		return p.sortPath(r)
	case r.Tolerance != "" && r.Preset == "":
		return p.tolerate(r)
	case r.IgnoreType != "":
		p.ignoreType(r)
	case r.AllowExtra != "":
		p.allowExtra(r)
	case r.Filter != "":
		return p.filter(r)
	case len(r.IgnoreFiles) > 0:
		p.ignoreFiles(r)
	case len(r.IgnoreModes) > 0:
		p.ignoreModes(r)
	case len(r.CompareFiles) > 0:
		p.compareFiles(r)
	case len(r.IgnoreChannel) > 0:
		p.ignoreChannels(r)
	case len(r.IgnoreHeaders)+len(r.CompareHeaders) > 0:
		p.headerRule(r)
	default:
		return r.preset.apply(p, r)
	}
	return nil
}

// settle attributes the recorded changes to a rule, and reports whether it matched.
func (p *pair) settle(rule, source, reason string) bool {
	hidden, unsure, matched := p.changes.settle()
	for _, h := range hidden {
		h.Rule, h.Source, h.Reason = rule, source, reason
		p.addHidden(h)
	}
	for _, u := range unsure {
		// A label that only one side got hides nothing by itself.
		if u.Rule, u.Source, u.Reason = rule, source, reason; rule != alwaysOn && rule != volatileCapture {
			p.unsure = append(p.unsure, u)
		}
	}
	return matched
}

// applyMasks applies the always-on masks.
func (p *pair) applyMasks() error {
	if p.masksApplied = true; p.oneOfMany {
		p.unmasked = observe.Clone(p.sides[0])
	}
	packed := p.differingArchives()
	for side, o := range p.sides {
		d := p.masks.dictionaryFor(o.Facts)
		if err := p.masks.maskSlots(observe.Slots(o), d, p.changes.editHook(side)); err != nil {
			return err
		}
		for i, c := range o.Facts.Captures {
			if c.Volatile && c.Value != nil {
				w := valueRewriter{find: d.find}
				o.Facts.Captures[i].Value = w.value(c.Value, "")
			}
		}
	}
	p.settle(alwaysOn, "", "")
	if err := p.markRepacked(packed); err != nil {
		return err
	}
	for side, o := range p.sides {
		if other := p.sides[1-side]; other.Facts.Masked && !o.Facts.Masked {
			// Only the frozen side's recording says which credentials were issued.
			o.Facts.Recording = nil
			if err := mintLike(p.masks.slotMasker, p.masks.names, other, o); err != nil {
				return err
			}
		}
	}
	if p.replayed != nil {
		// One request does not tell a credential's number; the comparison checks that.
		if err := p.replayed.mint(p.masks.slotMasker, p.sides[0], func(int) string { return "" }); err != nil {
			return err
		}
	}
	p.credentials.collectAll(observe.Slots(p.sides[0]))
	p.credentials.collectAll(observe.Slots(p.sides[1]))
	return p.collectSent()
}

// differingArchives lists the pairs of archives whose bytes differ.
func (p *pair) differingArchives() (packed []counterparts) {
	if p.sides[0].Facts.Masked != p.sides[1].Facts.Masked {
		return p.packedOtherwise()
	}
	for _, c := range p.contents(Rule{}, true) {
		if c.paired() && archiveFormat(c.content[0].Bytes) != "" && !c.content[0].Equal(*c.content[1]) {
			packed = append(packed, c)
		}
	}
	return packed
}

// markRepacked keeps two archives different that were packed differently. Masking
// packs an archive again, which can remove that difference.
func (p *pair) markRepacked(packed []counterparts) (err error) {
	for _, c := range packed {
		if second := c.content[1]; err == nil && c.content[0].Equal(*second) {
			second.Bytes, err = p.masks.store.Save(io.MultiReader(second.Bytes.Reader(), strings.NewReader("<packed differently>")))
		}
	}
	return err
}

// numberCredentials is the last stage.
func (p *pair) numberCredentials() error {
	found := p.credentials
	for _, o := range p.sides {
		found.collectAll(observe.Slots(o))
	}
	show := newDictionary(p.masks.patterns).rewrite
	if len(found.values) > 0 {
		packed := p.differingArchives()
		for _, o := range p.sides {
			found.maskHeaders(observe.Slots(o), found.numbered)
		}
		d := found.dictionary(found.numbered)
		for _, o := range p.sides {
			if err := p.masks.maskSlots(observe.Slots(o), d.counting(p.masks.spellings), nil); err != nil {
				return err
			}
		}
		if err := p.markRepacked(packed); err != nil {
			return err
		}
		sortFiles(p.sides[0])
		sortFiles(p.sides[1])
		declared := show
		show = func(text string) string { return d.rewrite(declared(text)) }
	}
	for i := range p.hidden {
		h := &p.hidden[i]
		// The always-on masks show the places that they replaced.
		for _, excerpt := range [...]*string{&h.Oracle, &h.Candidate} {
			if found.partOfOne(*excerpt) {
				*excerpt = "<" + credentialLabel + ">"
			} else if h.Rule != alwaysOn {
				*excerpt = show(*excerpt)
			}
			*excerpt = shorten(*excerpt)
		}
		h.Rule, h.Reason, h.Path = show(h.Rule), show(h.Reason), shorten(show(h.Path))
	}
	return nil
}

func ruleError(r Rule, err error) error {
	if r.Source == "" {
		return fmt.Errorf("the rule %s: %w", r, err)
	}
	return fmt.Errorf("the rule %s (%s): %w", r, r.Source, err)
}

// maskedError has a message without secrets, and still wraps its cause.
type maskedError struct {
	message string
	cause   error
}

func (e *maskedError) Error() string { return e.message }
func (e *maskedError) Unwrap() error { return e.cause }

func (p *pair) masked(err error) error {
	message := newDictionary(p.masks.patterns).rewrite(err.Error())
	return &maskedError{p.credentials.dictionary(anonymous).rewrite(message), err}
}
