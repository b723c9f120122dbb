package normalize

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// BuiltIn is the Rule of a Hidden entry for two spellings that count as equal
// without any rule. Its Reason names the kind, such as "number spelling".
const BuiltIn = "built-in equivalence"

const numberSpelling = "number_spelling"

// hideBuiltIn lists what a built-in equivalence hid, once for each place.
func (p *pair) hideBuiltIn(kind string, s observe.Spot, path, oracle, candidate string) {
	listed := 0
	for _, h := range p.hidden {
		if h.Rule == BuiltIn && h.Reason == kind && h.Channel == s.Channel {
			listed++
		}
	}
	if listed < hiddenPerChannel {
		p.hidden = append(p.hidden, Hidden{
			Rule: BuiltIn, Reason: kind, Channel: s.Channel, Step: s.Step, Path: observe.JoinWords(s.Path(), path),
			Oracle: oracle[:min(len(oracle), keptExcerpt)], Candidate: candidate[:min(len(candidate), keptExcerpt)],
		})
	}
}

// noteLayout lists the bodies, statuses and queries that hold the same data in other bytes.
// It runs before the rules, which write data anew.
func (p *pair) noteLayout() {
	p.dropOpenComments()
	for _, c := range p.contents(Rule{}, true) {
		if !c.paired() {
			continue
		}
		p.undoOtherDecoder(c)
		a, b := c.content[0], c.content[1]
		// A multipart body has its boundary listed, and the other kinds come after the rules.
		if a.Data == nil || b.Data == nil || a.Format == codec.FormatMultipart || a.Bytes.Equal(b.Bytes) || !a.Equal(*b) || a.Data.JSON() != b.Data.JSON() {
			continue
		}
		left, right := fmt.Sprintf("%d bytes", a.Bytes.Len()), fmt.Sprintf("%d bytes", b.Bytes.Len())
		// The bytes could hold a credential in an escape that no mask knows.
		if x, y := headOf(a.Bytes), headOf(b.Bytes); x != y && len(p.credentials.values) == 0 {
			const context = 20
			start := max(len(commonPrefix([]string{x, y}))-context, 0)
			left, right = x[start:], y[start:]
		}
		p.hideBuiltIn("body layout", c.Spot, "", left, right)
	}
	for i := range min(len(p.sides[0].Steps), len(p.sides[1].Steps)) {
		// No client shows the message of a call that succeeded.
		step := &p.sides[0].Steps[i]
		if a, b := step.Response, p.sides[1].Steps[i].Response; a != nil && b != nil && a.Code == "ok" && b.Code == "ok" && a.Message != b.Message {
			p.hideBuiltIn("message of an ok status", observe.Spot{Channel: observe.ChannelResponse, Step: step.ID}, "message", a.Message, b.Message)
			a.Message, b.Message = "", ""
		}
	}
	for i := range min(len(p.sides[0].Traffic), len(p.sides[1].Traffic)) {
		if a, b := p.sides[0].Traffic[i].Query, p.sides[1].Traffic[i].Query; !slices.Equal(a, b) && observe.EqualFields(a, b) {
			name := func(f observe.Field) string { return f.Name }
			p.hideBuiltIn("query order", observe.RequestSpot(i), "query", strings.Join(mapped(a, name), ", "), strings.Join(mapped(b, name), ", "))
		}
	}
}

// undoOtherDecoder compares a frozen XML body as bytes if the version that froze it
// decoded other bodies than this one does: malformed ones, and none in another charset.
func (p *pair) undoOtherDecoder(c counterparts) {
	frozen, live := c.content[0], c.content[1]
	if !p.sides[0].Facts.Masked || p.sides[1].Facts.Masked || (frozen.Data == nil) == (live.Data == nil) || frozen.Format+live.Format != codec.FormatXML {
		return
	}
	if frozen.Bytes.Equal(live.Bytes) || frozen.Data == nil && codec.XMLCharset([]byte(headOf(frozen.Bytes))) != "" {
		frozen.Data, live.Data = nil, nil
	}
}

// applyLater is the preset number_spelling. settleSpelling applies it after all other
// rules, since any of them may turn a content into data.
func (*pair) applyLater(*compiled) error { return nil }

// settleSpelling is the last step on data: it applies number_spelling, and lists the
// spellings that count as equal.
func (p *pair) settleSpelling(rules []*compiled) {
	// The rules may have removed what else differed.
	p.dropOpenComments()
	for _, c := range p.contents(Rule{}, true) {
		if !c.paired() || c.content[0].Data == nil || c.content[1].Data == nil {
			continue
		}
		a, b := c.content[0], c.content[1]
		wasEqual := a.Equal(*b)
		for i, r := range rules {
			if r.Preset == numberSpelling && r.covers(c.Spot) {
				p.matched[i], a.Data, b.Data = true, codec.ExactNumbers(a.Data), codec.ExactNumbers(b.Data)
			}
		}
		format := a.Format
		if format != b.Format {
			format = ""
		}
		// Outside a body, the order is hidden by the rule that made the content data.
		isBody := c.Channel == observe.ChannelTraffic || c.Channel == observe.ChannelResponse
		a.Data, b.Data = codec.Reconcile(a.Data, b.Data, format, func(kind, path, oracle, candidate string) {
			if isBody || kind != codec.MemberOrder {
				p.hideBuiltIn(kind, c.Spot, path, oracle, candidate)
			}
		})
		p.spellingDiffers = p.spellingDiffers || wasEqual && !a.Equal(*b)
	}
}
