package normalize

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

const (
	// Noise that needs more rules than these is not narrow.
	maxRulesPerPlace, maxRules = 12, 40
	maxUncovered               = 10
)

// Infer looks at two or more raw runs of one side. It proposes the narrowest
// rules that make them agree, to follow those that the case has, and names the
// places whose noise no narrow rule covers.
func (m *Masker) Infer(ctx context.Context, rules []Rule, runs []*Observation, o Options) (proposed []Rule, uncovered []string, err error) {
	if len(runs) < 2 {
		return nil, nil, errors.New("noise shows only between two or more runs")
	}
	now := Rule{Preset: "now"}
	if runs, _, err = RestoreZeros(o.Store, append(slices.Clip(rules), now), runs...); err != nil {
		return nil, nil, err
	}
	in := &inference{masker: m, ctx: ctx, options: o, given: rules, runs: runs}
	v, err := in.sample(nil)
	if err != nil {
		return nil, nil, err
	}
	// Any other rule must look at the data of a database, and not at its pages.
	if proposed = v.binaryFormats(nil); len(proposed) > 0 {
		if v, err = in.sample(proposed); err != nil {
			return nil, nil, err
		}
	}
	// The current time is noise even if the runs agree on it: it may show only minutes.
	if v.matches(findNow(v.pair.runs)) {
		proposed = append(proposed, now)
	}
	for _, s := range v.samples {
		for _, r := range v.offsets(s) {
			// So is a time in minutes that is whole hours away.
			if !s.varies() && len(proposed) < maxRulesPerPlace && !slices.ContainsFunc(proposed, func(old Rule) bool { return old.Offset == r.Offset }) {
				proposed = append(proposed, r)
			}
		}
	}
	fixed := len(proposed)
	if proposed, v, err = in.search(proposed); err != nil {
		return nil, nil, err
	}
	noise := v.noise()
	// Drop each rule without which the same places vary. That removes a rule that a
	// later one made needless, and a rule for a place that stayed noisy.
	for i := len(proposed) - 1; i >= fixed; i-- {
		fewer := slices.Delete(slices.Clone(proposed), i, i+1)
		without, err := in.sample(fewer)
		if err != nil {
			return nil, nil, err
		}
		if slices.Equal(without.noise(), noise) {
			proposed = fewer
		}
	}
	for _, place := range noise[:min(len(noise), maxUncovered)] {
		uncovered = append(uncovered, shorten(v.pair.masked(errors.New(place)).Error()))
	}
	return proposed, uncovered, nil
}

type inference struct {
	masker  *Masker
	ctx     context.Context
	options Options
	given   []Rule
	runs    []*Observation
}

// sample normalizes every run under the given rules and some more.
func (in *inference) sample(proposed []Rule) (*sampleSet, error) {
	facts := mapped(in.runs, func(o *Observation) observe.Facts { return o.Facts })
	v := &sampleSet{}
	var normalized []*Observation
	for _, run := range in.runs[1:] {
		p := in.masker.newPair(in.ctx, in.runs[0], run, in.options, facts...)
		p.oneOfMany = true
		if err := p.run(slices.Concat(in.given, proposed)); err != nil {
			return nil, p.masked(err)
		}
		if v.pair == nil {
			v.pair, normalized = p, append(normalized, p.sides[0])
		}
		for _, value := range p.credentials.values {
			v.pair.credentials.add(value)
		}
		normalized = append(normalized, p.sides[1])
	}
	return v, v.addRuns(normalized)
}

// search adds one rule at a time, for the first place at which a new rule helps.
func (in *inference) search(proposed []Rule) ([]Rule, *sampleSet, error) {
	spent := map[string]int{}
	for {
		v, err := in.sample(proposed)
		if err != nil || len(proposed) == maxRules {
			return proposed, v, err
		}
		before := len(proposed)
		isNew := func(r Rule) bool {
			return !slices.ContainsFunc(slices.Concat(in.given, proposed), func(old Rule) bool { return old.String() == r.String() })
		}
		// Each place that is looked at costs a pass over all samples.
		const maxPlaces = 200
		looked := 0
		for _, s := range v.samples {
			if s.kind == sampleBehaviour || !s.varies() || spent[s.String()] == maxRulesPerPlace {
				continue
			}
			if r, ok := v.propose(s, isNew); ok {
				spent[s.String()]++
				proposed = append(proposed, r)
				break
			}
			if looked++; looked == maxPlaces {
				break
			}
		}
		if len(proposed) == before {
			return proposed, v, nil
		}
	}
}

// noise names the places that vary. A stream is one place, whether or not a
// rule has turned it into data.
func (v *sampleSet) noise() (places []string) {
	seen := map[observe.Spot]bool{}
	for _, s := range v.samples {
		if s.varies() && !seen[s.Spot] {
			seen[s.Spot] = true
			places = append(places, (&sample{Spot: s.Spot}).String())
		}
	}
	return places
}

func (v *sampleSet) matches(find finder) bool {
	return slices.ContainsFunc(v.samples, func(s *sample) bool { return s.kind <= sampleLeaf && len(find(s.texts[0], "")) > 0 })
}

// propose returns the narrowest new rule that covers noise in a sample.
func (v *sampleSet) propose(s *sample, isNew func(Rule) bool) (Rule, bool) {
	for _, candidates := range [...]func(*sample) []Rule{v.binaryFormats, v.textFormats, v.reordering, v.offsets, v.presets, v.narrowPaths, v.patterns, v.anyPaths} {
		for _, r := range candidates(s) {
			if isNew(r) && r.Validate() == nil && v.safeToShow(r) {
				return r, true
			}
		}
	}
	return Rule{}, false
}

// safeToShow keeps a credential out of a rule's pattern, path or scope.
func (v *sampleSet) safeToShow(r Rule) bool {
	text := strings.Join(append([]string{r.With, r.Mask, r.Unordered, r.Matching}, r.In...), " ")
	words := splitWords(text)
	return utf8.ValidString(text) && !strings.Contains(text, "${{") &&
		v.pair.credentials.dictionary(anonymous).rewrite(text) == text &&
		!slices.ContainsFunc(words, func(word string) bool { return len(word) >= secret.MinLength && v.pair.credentials.partOfOne(word) })
}

// scopeOf returns the narrowest "in" that covers a sample.
func scopeOf(s *sample) []string {
	if s.Channel != observe.ChannelFiles || s.Name == "" {
		return []string{s.Channel}
	}
	// The rule may have to apply before the one that masks a part of the name.
	name, _, _ := strings.Cut(s.Name, "#")
	glob := ""
	for {
		before, rest, opened := strings.Cut(name, "<")
		_, after, closed := strings.Cut(rest, ">")
		if !opened || !closed {
			break
		}
		glob, name = glob+match.QuoteGlob(before)+"*", after
	}
	if glob += match.QuoteGlob(name); slices.Contains(observe.Channels, glob) {
		glob = "./" + glob
	}
	return []string{glob}
}

// narrowScope returns where a finder matches noise and nothing that is stable.
// The scope must include s.
func (v *sampleSet) narrowScope(s *sample, find finder) (scope []string, everywhere, ok bool) {
	if here := v.tally(find, func(other *sample) bool { return other == s }); here.varying == 0 || here.stable > 0 || here.shuffled {
		return nil, false, false
	}
	everywhere = true
	for _, channel := range observe.Channels {
		t := v.tally(find, func(other *sample) bool { return other.Channel == channel })
		if everywhere = everywhere && t.stable == 0; t.varying > 0 && t.stable == 0 {
			scope = append(scope, channel)
		}
	}
	if !slices.Contains(scope, s.Channel) {
		own := Rule{In: scopeOf(s)}
		if v.tally(find, func(other *sample) bool { return own.covers(other.Spot) }).stable > 0 {
			return nil, false, false
		}
		scope = append(scope, own.In...)
	}
	return scope, everywhere, true
}

func (v *sampleSet) reordering(s *sample) []Rule {
	switch {
	case s.kind == sampleShuffled && s.jsonPath == "" && s.Part == observe.PartContent:
		return []Rule{{Preset: "sort_lines", In: scopeOf(s)}}
	case s.kind == sampleShuffled && s.jsonPath == "" && s.Channel == observe.ChannelCalls:
		return sortingItems(s, Rule{Preset: unorderedCalls})
	case s.kind == sampleShuffled && s.jsonPath == "":
		return sortingItems(s, Rule{Preset: "unordered_traffic"})
	case s.kind == sampleShuffled:
		return sortingItems(s, Rule{Unordered: v.shuffledPath(s), In: scopeOf(s)})
	case s.kind != sampleText || s.Part != observe.PartContent || isBinary(s) || v.documents(s, codec.FormatJSON) != nil:
		return nil
	}
	for _, blank := range [...]func(string) string{asItIs, withoutDigitWords} {
		if shuffled(mapped(s.texts, func(text string) []string { return splitLines(blank(text)) })) {
			return v.sortingLines(s, blank)
		}
	}
	return nil
}

// withoutDigitWords drops the words that are most likely to be noise.
func withoutDigitWords(text string) string { return replaceDigitWords(text, "") }

func replaceDigitWords(text, with string) string {
	var edits []edit
	numbers(text, func(start, end int) int {
		for isAlnum(at(text, start-1)) {
			start--
		}
		edits = append(edits, edit{start: start, end: skip(text, end, isAlnum), text: with})
		return edits[len(edits)-1].end
	})
	return applyEdits(text, edits, nil)
}

// splitWords splits a text at ASCII punctuation and white space.
func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r < utf8.RuneSelf && !isAlnum(byte(r)) })
}

func isBinary(s *sample) bool {
	return slices.ContainsFunc(s.texts, func(text string) bool { return strings.Contains(text, "\x00") })
}

func (v *sampleSet) presets(s *sample) (rules []Rule) {
	if s.kind > sampleLeaf {
		return nil
	}
	if s.Part == observe.PartContent && archiveFormat(observe.NewBlob([]byte(s.texts[0]))) != "" {
		return []Rule{{Preset: "archives", In: scopeOf(s)}}
	}
	ranked := slices.DeleteFunc(slices.Clone(presetTable()), func(p preset) bool { return p.rank == 0 })
	slices.SortFunc(ranked, func(a, b preset) int { return a.rank - b.rank })
	for _, p := range ranked {
		find := p.finder(v.pair.runs)
		if s.kind == sampleLeaf {
			// A finder may go by the key of a value, which ends its path.
			key := strings.TrimRight(s.general, "[*]'")
			inText := find
			find = func(text, _ string) []edit { return inText(text, key) }
		}
		if scope, everywhere, ok := v.narrowScope(s, find); ok && everywhere {
			rules = append(rules, Rule{Preset: p.name})
		} else if ok {
			rules = append(rules, Rule{Preset: p.name, In: scope})
		}
	}
	return rules
}

// documents returns a text as JSON containers, if it is such in every run.
func (v *sampleSet) documents(s *sample, formats ...string) (values []*codec.Value) {
	if s.kind != sampleText || s.Part != observe.PartContent {
		return nil
	}
	for _, text := range s.texts {
		value, format := v.pair.parseJSON([]byte(text), false)
		if !slices.Contains(formats, format) || value.Kind < codec.Array || format == codec.FormatJSONLines && value.Items[0].Kind < codec.Array {
			return nil
		}
		values = append(values, value)
	}
	return values
}

// A value with a stable word in it is masked whole only if no pattern fits.
func (v *sampleSet) narrowPaths(s *sample) []Rule { return v.structural(s, true) }
func (v *sampleSet) anyPaths(s *sample) []Rule    { return v.structural(s, false) }

// structural proposes rules that go by JSONPath. With narrow, it masks no value that has a stable word.
func (v *sampleSet) structural(s *sample, narrow bool) (rules []Rule) {
	if values := v.documents(s, codec.FormatJSON, codec.FormatJSONLines); values != nil {
		inner := &sampleSet{pair: v.pair}
		inner.addValues(sample{Spot: s.Spot, kind: sampleLeaf, jsonPath: "$", general: "$"}, values)
		for _, leaf := range inner.samples {
			if leaf.kind != sampleBehaviour && leaf.varies() && len(rules) < maxRulesPerPlace {
				rules = slices.Concat(rules, inner.reordering(leaf), inner.structural(leaf, narrow))
			}
		}
		if len(inner.noise()) == 0 {
			return []Rule{{Preset: "json", In: scopeOf(s)}}
		}
		return rules
	}
	// A mask would hide a whole sentence for one noisy word, so leave that to a pattern.
	if s.kind != sampleLeaf || s.jsonPath == "$" || slices.ContainsFunc(s.texts, func(text string) bool { return strings.ContainsAny(text, " \n<") }) {
		return nil
	}
	if !looksRandom(s.texts) || hasStablePath(s) || narrow && hasStableWord(s) {
		return nil
	}
	varying, stable := v.peers(s)
	// Small numbers, such as milliseconds, often repeat by chance. Then the others have them too.
	byChance := func(fixed *sample) bool {
		return codec.IsNumber(fixed.texts[0]) && slices.ContainsFunc(varying, func(other *sample) bool { return slices.Contains(other.texts, fixed.texts[0]) })
	}
	if len(varying) > len(stable) && !slices.ContainsFunc(stable, func(fixed *sample) bool { return !byChance(fixed) }) {
		return []Rule{{Mask: s.general, In: scopeOf(s)}}
	}
	return []Rule{{Mask: pathOfAll(s, varying), In: scopeOf(s)}}
}

// peers returns the samples that the general path of s selects.
func (v *sampleSet) peers(s *sample) (varying, stable []*sample) {
	for _, other := range v.samples {
		switch {
		case other.Spot != s.Spot || other.general != s.general:
		case other.varies():
			varying = append(varying, other)
		default:
			stable = append(stable, other)
		}
	}
	return varying, stable
}

// pathOfAll returns one path for these peers of s, as in $.rows[0,2].ms, or else the path of s.
func pathOfAll(s *sample, peers []*sample) string {
	before, after, _ := strings.Cut(s.general, "[*]")
	if strings.Count(s.general, "[*]") != 1 {
		return s.jsonPath
	}
	indexes := mapped(peers, func(peer *sample) string {
		return strings.TrimSuffix(strings.TrimPrefix(peer.jsonPath, before+"["), "]"+after)
	})
	return before + "[" + strings.Join(indexes, ",") + "]" + after
}

// hasStablePath reports whether a value is a URL or a file's path of which only
// a part varies, so that a mask would hide too much.
func hasStablePath(s *sample) bool {
	common := commonPrefix(s.texts)
	return strings.Contains(common, "/") && len(common) > 3
}

// hasStableWord reports whether a value begins or ends with a word that is no
// part of its noise, as in backup-v2-3f9a or 3f9a.csv.
func hasStableWord(s *sample) bool {
	words := mapped(s.texts, splitWords)
	stable := func(pick func([]string) string) bool {
		picked := mapped(words, pick)
		return allEqual(picked) && hasWord(picked[0]) && !all(picked[0], isHex)
	}
	return !slices.ContainsFunc(words, func(list []string) bool { return len(list) < 2 }) &&
		(stable(func(list []string) string { return list[0] }) || stable(func(list []string) string { return list[len(list)-1] }))
}

// patterns proposes replace rules for the first token that varies.
func (v *sampleSet) patterns(s *sample) (rules []Rule) {
	if s.kind > sampleLeaf || isBinary(s) {
		return nil
	}
	if before, _, ok := firstToken(s.texts); ok && v.endsInClock(before) {
		return nil
	}
	for _, r := range tokenRules(s, v.pair.credentials) {
		c, err := compile(r, nil, false)
		if err != nil || v.quotesToday(r.Replace) {
			continue
		}
		if s.Part == observe.PartContent && s.kind == sampleText && v.tally(c.find, func(other *sample) bool { return other == s }).shuffled {
			return v.sortingLines(s, func(line string) string {
				return strings.Join(mapped(c.find(line, ""), func(e edit) string { return line[e.start:e.end] }), " ")
			})
		}
		if scope, _, ok := v.narrowScope(s, c.find); ok {
			r.In = scope
			rules = append(rules, r)
		}
	}
	return rules
}
