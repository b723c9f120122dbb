package normalize

import (
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// splicedAbove is the size from which a mask is first tried on the text of two documents.
const splicedAbove = 1 << 20

// splice applies a mask or an ignore rule to large documents that differ in nothing else, and
// builds no tree. It returns the spots that it has dealt with. Both sides get one text, so no
// later rule can tell them apart, as it could not have with two equal trees.
func (p *pair) splice(r *compiled) (done []observe.Spot) {
	// A run that is normalized by itself gives fingerprints, which are made from the tree.
	if p.alone || p.oneOfMany {
		return nil
	}
	for _, c := range p.contents(r.Rule, false) {
		large := func(c *observe.Content) bool {
			return c != nil && c.Data == nil && c.Bytes.Len() > splicedAbove && c.Bytes.Len() <= largestDocument
		}
		if large(c.content[0]) && large(c.content[1]) && p.spliceBoth(r, c) {
			done = append(done, c.Spot)
		}
	}
	return done
}

func (p *pair) spliceBoth(r *compiled, c counterparts) bool {
	// Only the first few matches are ever listed.
	const notedMatches = 1000
	var texts [2]string
	var spans [2][]codec.Span
	var paths []string
	for side, content := range c.content {
		text, err := content.Bytes.Bytes()
		texts[side] = string(text)
		if err != nil || !r.path.Spans(texts[side], p.options.Depth, func(span codec.Span, path []byte) {
			if spans[side] = append(spans[side], span); side == 0 && len(paths) < notedMatches {
				paths = append(paths, string(path))
			}
		}) {
			return false
		}
	}
	// The whole document cannot be left out, so an ignore rule masks it.
	sameKind := func(a, b codec.Span) bool { return a.Kind == b.Kind || r.Ignore != "" && paths[0] != "$" }
	if len(spans[0]) == 0 || !slices.EqualFunc(spans[0], spans[1], sameKind) {
		return false
	}
	var out []byte
	var from [2]int
	for i, a := range append(spans[0], codec.Span{Start: len(texts[0])}) {
		b := codec.Span{Start: len(texts[1])}
		if i < len(spans[1]) {
			b = spans[1][i]
		}
		between := texts[0][from[0]:a.Start]
		if between != texts[1][from[1]:b.Start] {
			return false
		}
		if out, from = append(out, between...), [2]int{a.End, b.End}; i < len(spans[1]) {
			out = append(out, `"<`+maskedLabel+`>"`...)
		}
	}
	for i, path := range paths {
		for side, text := range texts {
			v, _ := codec.ParseJSONText(text[spans[side][i].Start:spans[side][i].End], p.options.Depth) // Spans has checked it.
			p.noteMasked(side, r, c.Spot, path, p.maskDecoded(v, codec.FormatJSON))
		}
	}
	c.content[0].Bytes, c.content[1].Bytes = observe.NewBlob(out), observe.NewBlob(out)
	return true
}
