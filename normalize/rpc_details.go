package normalize

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// An RPC's error details go through the masks and rules twice: as they were sent, and decoded in
// observe.DetailsField. Two sides agree if either form does. Only one form is left in the end.

// noDetails is the decoded form of a status that only repeats its code and message.
const noDetails = "[]"

// addErrorDetails decodes the details that were kept without the protos: those of a frozen
// reference from before DetailsField, and those that a script got through ${{ url }}.
func (p *pair) addErrorDetails() {
	for side, o := range p.sides {
		other := p.sides[1-side].Steps
		for i, step := range o.Steps[:min(len(o.Steps), len(other))] {
			r, theirs := step.Response, other[i].Response
			if o.Facts.Masked && r != nil && theirs != nil && valuesOf(r.Trailer, observe.DetailsField) == nil && valuesOf(theirs.Trailer, observe.DetailsField) != nil {
				code, _ := rpcwire.ParseCode(r.Code)
				r.Trailer = observe.WithDetails(r.Trailer, codec.Status{Code: code, Message: r.Message}, nil)
			}
		}
		for _, m := range messages(o) {
			if m.Channel == observe.ChannelTraffic && valuesOf(*m.fields, observe.GRPCDetailsField) != nil {
				status, _ := codec.TakeGRPCStatus(http.Header{"Grpc-Status": valuesOf(*m.fields, "grpc-status"), "Grpc-Message": valuesOf(*m.fields, "grpc-message")})
				*m.fields = observe.WithDetails(*m.fields, status, nil)
			}
		}
	}
}

// showErrorDetails puts the decoded details in the place of those that were sent.
func (p *pair) showErrorDetails(rules []*compiled) {
	pairs := p.pairedMessages()
	sent := make([][2][]observe.Field, len(pairs))
	for i, m := range pairs {
		sent[i] = [2][]observe.Field{slices.Clone(*m[0].fields), slices.Clone(*m[1].fields)}
	}
	for _, o := range p.sides {
		for _, m := range messages(o) {
			decoded := observe.Lookup(*m.fields, observe.DetailsField)
			m.set(observe.DetailsField)
			switch name := observe.SentDetails(*m.fields).Name; {
			case decoded == "" || name == "" || asksFor(rules, m.Spot, name):
			case decoded == noDetails:
				m.set(name)
			default:
				m.set(name, decoded)
			}
		}
	}
	for i, m := range pairs {
		for _, name := range [...]string{observe.GRPCDetailsField, observe.ConnectDetailsField} {
			if slices.Equal(valuesOf(sent[i][0], name), valuesOf(sent[i][1], name)) {
				m[1].set(name, valuesOf(*m[0].fields, name)...)
			}
		}
	}
}

// noteErrorDetails lists the details that agree only when decoded. It runs before the rules,
// which list what they hide themselves.
func (p *pair) noteErrorDetails(rules []*compiled) {
	for _, m := range p.pairedMessages() {
		var sent [2]observe.Field
		var decoded [2]string
		for side := range m {
			sent[side], decoded[side] = observe.SentDetails(*m[side].fields), observe.Lookup(*m[side].fields, observe.DetailsField)
			if sent[side].Name == "" {
				decoded[side] = noDetails
			}
		}
		s := m[0].Spot
		if s.Key = cmp.Or(sent[0].Name, sent[1].Name); sent[0] != sent[1] && decoded[0] != "" && decoded[0] == decoded[1] && !asksFor(rules, m[0].Spot, s.Key) {
			p.hideBuiltIn("error details encoding", s, "", sent[0].Value, sent[1].Value)
		}
	}
}
