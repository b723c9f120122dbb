package normalize

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

const mcpServerName = "MCP server's name and version"

// mcpUncompared has the fields that are listed as hidden, with the name of their kind. One without
// a kind says how lockstep listened.
var mcpUncompared = map[string]string{
	observe.MCPServerField:    mcpServerName,
	observe.MCPUnsetField:     "MCP capability written as false or empty",
	observe.MCPCursorField:    "MCP cursors",
	observe.MCPStateField:     "state of MCP input_required",
	observe.MCPAnnouncedField: "MCP list_changed before the first call",
	observe.MCPTransportField: "",
	observe.MCPHeardField:     "",
}

// settleMCP applies the built-in equivalences of MCP, and lists what they hid.
func (p *pair) settleMCP(rules []*compiled) {
	var revisions, transports [2]string
	for side, o := range p.sides {
		revisions[side], transports[side] = observe.FirstHeader(o, observe.MCPRevisionField), observe.FirstHeader(o, observe.MCPTransportField)
	}
	if revisions[0] != "" && revisions[1] != "" {
		p.alignNotifications(transports)
	}
	for i := range max(len(p.sides[0].Steps), len(p.sides[1].Steps)) {
		var responses [2]*observe.Response
		at := observe.Spot{Channel: observe.ChannelResponse}
		for side, o := range p.sides {
			if i < len(o.Steps) {
				responses[side], at.Step = o.Steps[i].Response, o.Steps[i].ID
			}
		}
		for side, r := range responses {
			// A frozen reference without a handshake may be older than these fields.
			older := p.sides[1-side].Facts.Masked && !p.sides[side].Facts.Masked
			if r != nil && (responses[1-side] == nil || revisions[1-side] == "" && (revisions[side] != "" || older)) {
				p.dropLoneFields(at, side, r, responses[1-side] != nil)
			}
		}
		if responses[0] == nil || responses[1] == nil {
			continue
		}
		p.dropUncomparedFields(at, responses, rules)
		if slices.Contains(revisions[:], observe.MCPStatelessRevision) {
			p.settleStatelessReplies(at, responses)
		}
	}
}

// dropLoneFields removes the fields of a response that the other side has no way to have.
func (p *pair) dropLoneFields(at observe.Spot, side int, r *observe.Response, list bool) {
	var excerpts [2][]string
	r.Header = slices.DeleteFunc(r.Header, func(f observe.Field) bool {
		lone := strings.HasPrefix(f.Name, observe.MCPPrefix) || f.Name == observe.JSONRPCMalformedField
		if _, uncompared := mcpUncompared[f.Name]; lone && !uncompared {
			excerpts[side] = append(excerpts[side], f.Name+" "+f.Value)
		}
		return lone
	})
	if list && excerpts[side] != nil {
		p.hideBuiltIn("MCP handshake that only one side has", at, "", strings.Join(excerpts[0], ", "), strings.Join(excerpts[1], ", "))
	}
}

func (p *pair) dropUncomparedFields(at observe.Spot, responses [2]*observe.Response, rules []*compiled) {
	at.Part = observe.PartHeader
	for _, f := range slices.Concat(responses[0].Header, responses[1].Header) {
		kind, uncompared := mcpUncompared[f.Name]
		if !uncompared || kind != "" && slices.ContainsFunc(rules, func(r *compiled) bool { return namesHeader(r.CompareHeaders, f.Name) && r.covers(at) }) {
			continue
		}
		if a, b := observe.Joined(responses[0].Header, f.Name), observe.Joined(responses[1].Header, f.Name); kind != "" && a != b {
			p.hideBuiltIn(kind, at, f.Name, a, b)
		}
		for _, r := range responses {
			r.Header = slices.DeleteFunc(r.Header, func(other observe.Field) bool { return other.Name == f.Name })
		}
	}
}

// settleStatelessReplies deals with what revision 2026-07-28 adds to a reply: the server's name
// in each result, and over HTTP a status that only repeats the error.
func (p *pair) settleStatelessReplies(at observe.Spot, responses [2]*observe.Response) {
	a, b := responses[0], responses[1]
	repeatsError := func(r *observe.Response) bool {
		return r.Body.Data.Get("error") != nil && r.Body.Data.Get("id") == nil && slices.Contains([]int{0, http.StatusBadRequest, http.StatusNotFound}, r.Status)
	}
	if a.Status != b.Status && min(a.Status, b.Status) == 0 && repeatsError(a) && repeatsError(b) {
		p.hideBuiltIn("HTTP status of an MCP error", at, "status", fmt.Sprint(a.Status), fmt.Sprint(b.Status))
		a.Status, b.Status = 0, 0
	}
	for _, contents := range [][2]*observe.Content{{&a.Body, &b.Body}, {&a.Notifications, &b.Notifications}} {
		x, xNames := withoutServerNames(contents[0].Data)
		y, yNames := withoutServerNames(contents[1].Data)
		if x == nil || y == nil || xNames == yNames || (x.Get("result") == nil) != (y.Get("result") == nil) {
			continue
		}
		p.hideBuiltIn(mcpServerName, at, "$.result._meta", xNames, yNames)
		*contents[0], *contents[1] = observe.DataContent(x, contents[0].Format), observe.DataContent(y, contents[1].Format)
	}
}

// withoutServerNames takes the server's description of itself out of a reply, or a list of them.
func withoutServerNames(data *codec.Value) (rest *codec.Value, names string) {
	if data != nil && data.Kind == codec.Array {
		rest = codec.NewArray()
		for _, item := range data.Items {
			item, name := withoutServerNames(item)
			rest.Items, names = append(rest.Items, item), names+name
		}
		return rest, names
	}
	result := data.Get("result")
	if info := result.Get("_meta").Get(observe.MCPServerInfo); info != nil {
		return codec.With(data, "result", observe.WithoutServerInfo(result)), info.JSON()
	}
	return data, ""
}

// alignNotifications makes a command's notifications comparable with those of the other side. It
// changes them only where that side cannot have the same, since pins hold their places.
func (p *pair) alignNotifications(transports [2]string) {
	announced := func(o *Observation) (all []string) {
		for _, step := range o.Steps {
			if step.Response != nil {
				all = append(all, observe.Joined(step.Response.Header, observe.MCPAnnouncedField))
			}
		}
		return slices.DeleteFunc(all, func(text string) bool { return text == "" })
	}
	mixed := transports[0] != transports[1]
	agree := slices.EqualFunc(p.sides[0].Steps, p.sides[1].Steps, func(a, b observe.Step) bool {
		return a.Response == nil || b.Response == nil || a.Response.Notifications.Equal(b.Response.Notifications)
	})
	if agree || !mixed && slices.Equal(announced(p.sides[0]), announced(p.sides[1])) {
		return
	}
	for side, o := range p.sides {
		for i := range o.Steps {
			if transports[side] == observe.MCPStdio {
				realign(o.Steps, i, mixed)
			}
		}
	}
}

// realign removes from a step the announcements that came before the first call. With move, it
// gives each other message that came between calls to the step that HTTP gives it to.
func realign(steps []observe.Step, i int, move bool) {
	r := steps[i].Response
	if r == nil || r.Notifications.Data == nil {
		return
	}
	items, announcements := r.Notifications.Data.Items, 0
	owners := slices.Repeat([]int{i}, len(items))
	unmarked := owners
	for _, f := range r.Header {
		var owner, count int
		if f.Name == observe.MCPAnnouncedField {
			announcements++
		} else if _, err := fmt.Sscan(f.Value, &owner, &count); err == nil && f.Name == observe.MCPHeardField && count <= len(unmarked) {
			if move && owner < i && canTakeMore(steps[owner].Response) {
				copy(unmarked, slices.Repeat([]int{owner}, count))
			}
			unmarked = unmarked[count:]
		}
	}
	if announcements == 0 && !slices.ContainsFunc(owners, func(owner int) bool { return owner != i }) {
		return
	}
	given := map[int][]*codec.Value{}
	for n, item := range items {
		if announcements > 0 && observe.IsListChanged(item) {
			announcements--
		} else {
			given[owners[n]] = append(given[owners[n]], item)
		}
	}
	r.Notifications = observe.Content{}
	for owner, more := range given {
		list := &steps[owner].Response.Notifications
		if list.Data != nil {
			more = slices.Concat(list.Data.Items, more)
		}
		*list = observe.DataContent(codec.NewArray(more...), codec.FormatJSON)
	}
}

// canTakeMore is false for notifications that are too large to be data.
func canTakeMore(r *observe.Response) bool {
	return r != nil && (r.Notifications.Data != nil || r.Notifications.Bytes.Len() == 0)
}
