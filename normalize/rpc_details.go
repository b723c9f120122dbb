package normalize

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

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
		addTrafficDetails(o)
	}
}

// addTrafficDetails decodes the details that a script got, so that the masks can read them.
func addTrafficDetails(o *Observation) {
	for _, m := range messages(o) {
		if m.Channel == observe.ChannelTraffic && valuesOf(*m.fields, observe.GRPCDetailsField) != nil && valuesOf(*m.fields, observe.DetailsField) == nil {
			status, _ := codec.TakeGRPCStatus(http.Header{"Grpc-Status": valuesOf(*m.fields, "grpc-status"), "Grpc-Message": valuesOf(*m.fields, "grpc-message")})
			*m.fields = observe.WithDetails(*m.fields, status, nil)
		}
	}
}

// withTrafficDetails is addTrafficDetails on a copy, for an observation that is to be kept.
func withTrafficDetails(o *Observation) *Observation {
	o = observe.Clone(o)
	addTrafficDetails(o)
	return o
}

// privateDetails returns a message's decoded details if a mask hid something private in them,
// or will: pending holds the credentials that are still in the clear, and may be nil.
func (m *masks) privateDetails(in message, pending *credentials) string {
	decoded := observe.Lookup(*in.fields, observe.DetailsField)
	if decoded == "" {
		return ""
	}
	has := func(label string) bool { return strings.Contains(decoded, label) }
	if slices.ContainsFunc([]string{"<" + secretLabel + ":", "<" + credentialLabel, mintedPrefix, issuedPrefix}, has) ||
		slices.ContainsFunc(m.patterns, func(p pattern) bool { return p.private && has("<"+p.label) }) ||
		pending != nil && len(pending.dictionary(anonymous).find(decoded, "")) > 0 {
		return decoded
	}
	return ""
}

// withholdDetails overwrites private details as they were sent. That form adds a layer of base64,
// under which the masks miss a secret that was already encoded. It gets the masked text, and not
// one label, because two sides agree if that form does.
func (m *masks) withholdDetails(o *Observation, pending *credentials) {
	for _, in := range messages(o) {
		if decoded := m.privateDetails(in, pending); decoded != "" {
			in.overwriteSentDetails(decoded)
		}
	}
}

func (m message) overwriteSentDetails(text string) {
	for i, f := range *m.fields {
		if f.Name == observe.GRPCDetailsField || f.Name == observe.ConnectDetailsField {
			(*m.fields)[i].Value = text
		}
	}
}

// withholdDetails does that for both sides, before anything can quote them. An older frozen
// reference may agree only in the form that was sent, so that agreement is carried over.
func (p *pair) withholdDetails() {
	for _, m := range p.pairedMessages() {
		if observe.SentDetails(*m[0].fields) != observe.SentDetails(*m[1].fields) {
			continue
		}
		if decoded := cmp.Or(p.masks.privateDetails(m[1], p.credentials), p.masks.privateDetails(m[0], p.credentials)); decoded != "" {
			m[0].set(observe.DetailsField, decoded)
			m[1].set(observe.DetailsField, decoded)
		}
	}
	for _, o := range p.sides {
		p.masks.withholdDetails(o, p.credentials)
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
