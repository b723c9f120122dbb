package normalize

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Advise returns hints for two raw runs that still differ as normalized: a preset under
// which a content agrees or is shown as data, and why a preset could not read one. The
// caller must mask them.
func (m *Masker) Advise(ctx context.Context, rules []Rule, raw, normalized [2]*Observation, o Options) (hints []string) {
	const mostTried = 20
	const agrees = `%s holds the same data on both sides; "normalize: [%s]" compares it as data`
	p := m.newPair(ctx, normalized[0], normalized[1], o, raw[0].Facts, raw[1].Facts)
	differing, tried, advised := p.differingSpots(), 0, map[string]bool{}
	for _, c := range p.contents(Rule{}, true) {
		preset := packedAs(c, differing)
		if !c.paired() || preset == "" && !differing[c.Spot] || advised[preset] {
			continue
		}
		if tried++; tried > mostTried {
			break
		}
		if preset == "" {
			if f := p.textFormatOf(c); f != nil && !advised[f.Name] {
				advised[f.Name], hints = true, append(hints, fmt.Sprintf(agrees, nameOf(c.Spot), f.Name))
			}
			continue
		}
		advised[preset] = true
		given := slices.ContainsFunc(rules, func(r Rule) bool { return r.Preset == preset && r.covers(c.Spot) })
		with := m.newPair(ctx, raw[0], raw[1], o)
		if given && preset == "archives" || with.run(append(slices.Clip(rules), Rule{Preset: preset})) != nil {
			continue
		}
		switch faults := with.faultsAt(c.Spot); {
		case given || len(faults) > 0:
			hints = append(hints, faults...)
		case !with.differsAtOrIn(c.Spot):
			hints = append(hints, fmt.Sprintf(agrees, nameOf(c.Spot), preset))
		case preset != "archives":
			hints = append(hints, fmt.Sprintf(`%s differs as bytes; "normalize: [%s]" shows where its data differs`, nameOf(c.Spot), preset))
		}
	}
	return hints
}

// packedAs returns the preset that opens a binary content which differs, or "".
func packedAs(c counterparts, differing map[observe.Spot]bool) string {
	for _, content := range c.content {
		if f := binaryFormat(content); f != nil && slices.ContainsFunc(spotsOf(c.Spot, f), func(s observe.Spot) bool { return differing[s] }) {
			return f.Name
		}
	}
	if c.paired() && differing[c.Spot] && archiveFormat(c.content[0].Bytes) != "" {
		return "archives"
	}
	return ""
}

// faultsAt says why the binary content at a spot did not become data.
func (p *pair) faultsAt(s observe.Spot) (faults []string) {
	for side, list := range p.binaries {
		if i := slices.IndexFunc(list, func(b *binaryContent) bool { return b.Spot == s }); i >= 0 && list[i].data == nil {
			if list[i].fault == errMaskedBytes {
				return []string{fmt.Sprintf("the preset %s cannot read %s: %v", list[i].format.Name, nameOf(s), errMaskedBytes)}
			}
			faults = append(faults, fmt.Sprintf("the preset %s cannot read the %s's %s: %v", list[i].format.Name, sideNames[side], nameOf(s), list[i].fault))
		}
	}
	return faults
}

// nameOf names a spot in a sentence.
func nameOf(s observe.Spot) string {
	if s.Channel == observe.ChannelFiles {
		return s.Name
	}
	return s.String()
}

func (p *pair) textFormatOf(c counterparts) *codec.Format {
	var texts []string
	for _, content := range c.content {
		text, err := content.Bytes.Head(largestTried + 1)
		if err != nil || content.Data != nil {
			return nil
		}
		texts = append(texts, string(text))
	}
	return p.textFormat(c.Name, texts)
}

// differingSpots holds the spots at which the sides do not have the same content.
func (p *pair) differingSpots() map[observe.Spot]bool {
	spots := map[observe.Spot]bool{}
	for _, c := range p.contents(Rule{}, true) {
		if !c.paired() || !c.content[0].Equal(*c.content[1]) {
			spots[c.Spot] = true
		}
	}
	return spots
}

// differsAtOrIn reports whether the content at a spot differs, or a member of it.
func (p *pair) differsAtOrIn(s observe.Spot) bool {
	if p.differingSpots()[s] {
		return true
	}
	members := func(o *Observation) []observe.File {
		return slices.DeleteFunc(slices.Clone(o.Files), func(f observe.File) bool { return !strings.HasPrefix(f.Path, s.Name+memberMark+"/") })
	}
	return s.Channel == observe.ChannelFiles && !slices.EqualFunc(members(p.sides[0]), members(p.sides[1]), observe.File.Equal)
}
