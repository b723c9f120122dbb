package normalize

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
)

// remedy returns the narrowest new rule that does something about a sample.
func (v *survey) remedy(s *sample, isNew func(Rule) bool) (Rule, bool) {
	for _, propose := range [...]func(*sample) []Rule{v.reordering, v.presets, v.narrowPaths, v.patterns, v.anyPaths} {
		for _, r := range propose(s) {
			if isNew(r) && r.Validate() == nil && v.safeToShow(r) {
				return r, true
			}
		}
	}
	return Rule{}, false
}

// safeToShow keeps a credential out of a rule's pattern, path or scope.
func (v *survey) safeToShow(r Rule) bool {
	text := strings.Join(append([]string{r.With, r.Mask, r.Unordered}, r.In...), " ")
	words := strings.FieldsFunc(text, func(c rune) bool { return c < utf8.RuneSelf && !isAlnum(byte(c)) })
	return utf8.ValidString(text) && !strings.Contains(text, "${{") &&
		v.pair.credentials.dictionary(anonymous).rewrite(text) == text &&
		!slices.ContainsFunc(words, func(word string) bool { return len(word) >= shortestSecret && v.pair.credentials.partOfOne(word) })
}

// scopeOf returns the narrowest "in" that covers a sample.
func scopeOf(s *sample) []string {
	if s.channel != observe.ChannelFiles || s.name == "" {
		return []string{s.channel}
	}
	// The rule may have to apply before the one that masks a part of the name.
	name, _, _ := strings.Cut(s.name, "#")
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
// That must include the sample in hand.
func (v *survey) narrowScope(s *sample, find finder) (scope []string, everywhere, ok bool) {
	if here := v.tally(find, func(other *sample) bool { return other == s }); here.varying == 0 || here.stable > 0 || here.shuffled {
		return nil, false, false
	}
	everywhere = true
	for _, channel := range observe.Channels {
		t := v.tally(find, func(other *sample) bool { return other.channel == channel })
		if everywhere = everywhere && t.stable == 0; t.varying > 0 && t.stable == 0 {
			scope = append(scope, channel)
		}
	}
	if !slices.Contains(scope, s.channel) {
		own := Rule{In: scopeOf(s)}
		if v.tally(find, func(other *sample) bool { return own.covers(other.spot) }).stable > 0 {
			return nil, false, false
		}
		scope = append(scope, own.In...)
	}
	return scope, everywhere, true
}

func (v *survey) reordering(s *sample) []Rule {
	switch {
	case s.kind == sampleShuffled && s.jsonPath == "" && s.part == partContent:
		return []Rule{{Preset: "sort_lines", In: scopeOf(s)}}
	case s.kind == sampleShuffled && s.jsonPath == "":
		return []Rule{{Preset: "unordered_traffic"}}
	case s.kind == sampleShuffled:
		return []Rule{{Unordered: s.general, In: scopeOf(s)}}
	case s.kind != sampleText || s.part != partContent || isBinary(s) || v.documents(s, codec.FormatJSON) != nil:
		return nil
	}
	for _, blank := range [...]func(string) string{func(text string) string { return text }, withoutDigitWords} {
		if shuffled(mapped(s.texts, func(text string) []string { return strings.Split(blank(text), "\n") })) {
			return []Rule{{Preset: "sort_lines", In: scopeOf(s)}}
		}
	}
	return nil
}

// withoutDigitWords drops the words that are most likely to be noise.
func withoutDigitWords(text string) string {
	var edits []edit
	numbers(text, func(start, end int) int {
		for isAlnum(at(text, start-1)) {
			start--
		}
		edits = append(edits, edit{start: start, end: skip(text, end, isAlnum)})
		return edits[len(edits)-1].end
	})
	return applyEdits(text, edits, nil)
}

func isBinary(s *sample) bool {
	return slices.ContainsFunc(s.texts, func(text string) bool { return strings.Contains(text, "\x00") })
}

func (v *survey) presets(s *sample) (rules []Rule) {
	if s.kind > sampleLeaf {
		return nil
	}
	if s.part == partContent && archiveFormat(observe.NewBlob([]byte(s.texts[0]))) != "" {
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
func (v *survey) documents(s *sample, formats ...string) (values []*codec.Value) {
	if s.kind != sampleText || s.part != partContent {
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
func (v *survey) narrowPaths(s *sample) []Rule { return v.structural(s, hasStableWord) }
func (v *survey) anyPaths(s *sample) []Rule {
	return v.structural(s, func(*sample) bool { return false })
}

// structural proposes rules that go by JSONPath, but no mask for a value that is spared.
func (v *survey) structural(s *sample, spared func(*sample) bool) (rules []Rule) {
	if values := v.documents(s, codec.FormatJSON, codec.FormatJSONLines); values != nil {
		inner := &survey{pair: v.pair}
		inner.addValues(sample{spot: s.spot, kind: sampleLeaf, jsonPath: "$", general: "$"}, values)
		for _, leaf := range inner.samples {
			if leaf.kind != sampleBehaviour && leaf.varies() && len(rules) < mostRulesPerPlace {
				rules = slices.Concat(rules, inner.reordering(leaf), inner.structural(leaf, spared))
			}
		}
		if len(inner.noise()) == 0 {
			return []Rule{{Preset: "json", In: scopeOf(s)}}
		}
		return rules
	}
	// A sentence with one noisy word in it deserves a pattern.
	if s.kind != sampleLeaf || s.jsonPath == "$" || slices.ContainsFunc(s.texts, func(text string) bool { return strings.ContainsAny(text, " \n<") }) {
		return nil
	}
	if !looksRandom(s.texts) || hasStablePath(s) || spared(s) {
		return nil
	}
	path := s.jsonPath
	varying, total := 0, 0
	for _, other := range v.samples {
		if other.spot == s.spot && other.general == s.general {
			if total++; other.varies() {
				varying++
			}
		}
	}
	// Small numbers, such as milliseconds, often repeat by chance.
	if varying == total || varying*2 > total && codec.IsNumber(s.texts[0]) {
		path = s.general
	}
	return []Rule{{Mask: path, In: scopeOf(s)}}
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
	words := mapped(s.texts, func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r < utf8.RuneSelf && !isAlnum(byte(r)) })
	})
	stable := func(pick func([]string) string) bool {
		picked := mapped(words, pick)
		return allEqual(picked) && hasWord(picked[0]) && !all(picked[0], isHex)
	}
	return !slices.ContainsFunc(words, func(list []string) bool { return len(list) < 2 }) &&
		(stable(func(list []string) string { return list[0] }) || stable(func(list []string) string { return list[len(list)-1] }))
}

// patterns proposes replace rules for the first token that varies.
func (v *survey) patterns(s *sample) (rules []Rule) {
	if s.kind > sampleLeaf || isBinary(s) {
		return nil
	}
	for _, r := range tokenRules(s, v.pair.credentials) {
		c, err := compile(r, nil, false)
		if err != nil {
			continue
		}
		if s.part == partContent && s.kind == sampleText && v.tally(c.find, func(other *sample) bool { return other == s }).shuffled {
			return []Rule{{Preset: "sort_lines", In: scopeOf(s)}}
		}
		if scope, _, ok := v.narrowScope(s, c.find); ok {
			r.In = scope
			rules = append(rules, r)
		}
	}
	return rules
}
