package normalize

import (
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// largestTried bounds the texts that are parsed only to see whether a preset would help.
const largestTried = 1 << 20

// textFormat returns the format in which texts that differ hold the same data, or nil.
func (p *pair) textFormat(name string, texts []string) *codec.Format {
	if slices.ContainsFunc(texts, func(text string) bool { return len(text) > largestTried }) {
		return nil
	}
	for f := range codec.Presets() {
		if f.Binary() || !slices.ContainsFunc(texts, func(text string) bool { return f.Fits(name, []byte(text)) }) {
			continue
		}
		parse := p.textParser(f)
		first, _ := parse([]byte(texts[0]), false)
		if first != nil && !slices.ContainsFunc(texts[1:], func(text string) bool {
			other, _ := parse([]byte(text), false)
			if other == nil {
				return true
			}
			return !codec.Equal(codec.Reconcile(first, other, f.Name, func(_, _, _, _ string) {}))
		}) {
			return f
		}
	}
	return nil
}

// textFormats proposes the preset under which a text that varies does not.
func (v *sampleSet) textFormats(s *sample) []Rule {
	if s.kind == sampleText && s.Part == observe.PartContent {
		if f := v.pair.textFormat(s.Name, s.texts); f != nil {
			return []Rule{{Preset: f.Name, In: scopeOf(s)}}
		}
	}
	return nil
}

// binaryFormats proposes the presets for the databases and images that vary.
func (v *sampleSet) binaryFormats(*sample) (rules []Rule) {
	raw, varying := v.pair.unmasked, map[observe.Spot]bool{}
	for _, s := range v.samples {
		varying[s.Spot] = varying[s.Spot] || s.varies()
	}
	for s := range observe.Slots(raw) {
		f := binaryFormat(s.Content)
		if f == nil || !slices.ContainsFunc(spotsOf(s.Spot, f), func(s observe.Spot) bool { return varying[s] }) {
			continue
		}
		b := &binaryContent{Spot: s.Spot, format: f, parts: partsOf(raw, s, f)}
		if v.pair.readBinary(b) != nil || b.data == nil {
			continue
		}
		i := slices.IndexFunc(rules, func(r Rule) bool { return r.Preset == f.Name })
		if i < 0 {
			i, rules = len(rules), append(rules, Rule{Preset: f.Name})
		}
		if !slices.Contains(rules[i].In, s.Channel) {
			rules[i].In = append(rules[i].In, s.Channel)
		}
	}
	return rules
}

// spotsOf returns a spot, and those of the files that may belong to it.
func spotsOf(s observe.Spot, f *codec.Format) []observe.Spot {
	spots := []observe.Spot{s}
	for _, suffix := range f.Companions() {
		spots = append(spots, observe.Spot{Channel: s.Channel, Name: s.Name + suffix})
	}
	return spots
}
