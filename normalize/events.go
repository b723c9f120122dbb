package normalize

import (
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// dropOpenComments makes two streams of events equal that differ only in a last comment without
// a line end, which no client reads. The decoder leaves such a stream as bytes. If anything else
// differs it stays so, because pins hold the fingerprints of those bytes.
func (p *pair) dropOpenComments() {
	streams := map[*observe.Content]bool{}
	note := func(header []observe.Field, body *observe.Content) {
		if codec.FormatOf(observe.Lookup(header, "content-type")) == codec.FormatSSE {
			streams[body] = true
		}
	}
	for _, o := range p.sides {
		for _, step := range o.Steps {
			if r := step.Response; r != nil {
				note(r.Header, &r.Body)
			}
		}
		for i := range o.Traffic {
			note(o.Traffic[i].Header, &o.Traffic[i].Body)
		}
	}
	if len(streams) == 0 {
		return
	}
	for _, c := range p.contents(Rule{}, true) {
		if !streams[c.content[0]] || !streams[c.content[1]] || c.content[0].Equal(*c.content[1]) {
			continue
		}
		a, left := p.withoutOpenComment(*c.content[0])
		b, right := p.withoutOpenComment(*c.content[1])
		if a.Data == nil || b.Data == nil || left+right == "" {
			continue
		}
		if codec.Equal(codec.Reconcile(a.Data, b.Data, codec.FormatSSE, func(_, _, _, _ string) {})) {
			p.hideBuiltIn(codec.EventSpelling, c.Spot, "", left, right)
			*c.content[0], *c.content[1] = a, b
		}
	}
}

// withoutOpenComment decodes the events before such a comment. It returns any other content as it is.
func (p *pair) withoutOpenComment(c observe.Content) (_ observe.Content, comment string) {
	if c.Data != nil || c.Format != "" || c.Bytes.Len() > codec.MaxDecoded {
		return c, ""
	}
	text, err := c.Bytes.Bytes()
	events, last := codec.CutOpenComment(text)
	if err != nil || last == nil {
		return c, ""
	}
	decoded, _ := codec.Decode("text/event-stream", events, codec.DecodeOptions{Depth: p.options.Depth})
	if decoded.Data == nil {
		return c, ""
	}
	return observe.Content{Bytes: observe.NewBlob(events), Data: p.maskDecoded(decoded.Data, decoded.Format), Format: decoded.Format}, string(last)
}
