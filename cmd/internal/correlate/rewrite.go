package correlate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

// The places of a slot, as messages name them.
const (
	inPath   = "the path"
	inQuery  = "the parameter"
	inHeader = "the header"
	inBody   = "the body's"
)

// A slot is one value of a request, as it was sent.
type slot struct {
	place, name, text string
	// noun is the thing that the value belongs to.
	noun string
	// typed is set in JSON, where a placeholder keeps its type.
	typed, number bool
	links         []link
}

func (at slot) String() string {
	if at.name == "" && at.place == inBody {
		return "the body"
	}
	return strings.TrimSpace(at.place + " " + at.name)
}

func (at slot) isCredential() bool {
	return at.place != inPath && secret.IsCredential(at.name, at.text)
}

// A rewriter writes a request with placeholders for its links and its credentials.
type rewriter struct {
	redactor *secret.Redactor
	noun     string
	// linksOf is called for each slot, in the same order each time.
	linksOf func(slot) []link
	// leaks is set by a credential in bytes that can hold no placeholder.
	leaks bool
}

// rewrite returns the step of an exchange, without its cookies. ok is false if the
// step would hold a credential.
func (s *session) rewrite(x *exchange, linksOf func(slot) []link) (step cases.Step, ok bool) {
	w := &rewriter{redactor: s.redactor, noun: x.noun(), linksOf: linksOf}
	if step = x.step; step.RPC != nil {
		rpc := *step.RPC
		rpc.Headers, rpc.Messages = w.fields(inHeader, rpc.Headers), slices.Clone(rpc.Messages)
		for i, message := range rpc.Messages {
			rpc.Messages[i] = w.json(message)
		}
		step.RPC = &rpc
		return step, true
	}
	r := *step.Request
	if x.follows == nil || !strings.Contains(x.Target, "?") {
		r.Path, r.Query = w.text(inPath, "", r.Path), w.fields(inQuery, r.Query)
	}
	if x.follows != nil {
		r.Path, r.Query = x.follows.placeholder(), nil
	}
	r.Headers, r.Form, r.JSON = w.fields(inHeader, r.Headers), w.fields(inBody, r.Form), w.json(r.JSON)
	r.Multipart = slices.Clone(r.Multipart)
	for i, part := range r.Multipart {
		r.Multipart[i].Data, r.Multipart[i].Filename = w.data(part.Name, part.Data), w.redactor.ReplaceKnown(raw(part.Filename))
	}
	if r.Body != nil {
		r.Body = new(w.data("", *r.Body))
	}
	step.Request = &r
	return step, !w.leaks
}

// raw undoes placeholder.Literal.
func raw(literal string) string {
	text, _ := placeholder.Text(literal, nil)
	return text
}

func (o *offer) placeholder() string { return "${{ " + o.Name + " }}" }

func (w *rewriter) text(place, name, literal string) string {
	at := slot{place: place, name: raw(name), text: raw(literal), noun: w.noun}
	if links := w.linksOf(at); links != nil {
		return w.fill(at.text, links)
	}
	return w.redactor.Field(at.name, at.text)
}

func (w *rewriter) fill(text string, links []link) string {
	var out strings.Builder
	done := 0
	for _, l := range links {
		out.WriteString(w.redactor.Text(text[done:l.start]) + l.placeholder())
		done = l.end
	}
	return out.String() + w.redactor.Text(text[done:])
}

func (w *rewriter) fields(place string, fields []cases.Field) []cases.Field {
	fields = slices.Clone(fields)
	for i, f := range fields {
		fields[i] = cases.Field{Name: w.redactor.ReplaceKnown(raw(f.Name)), Value: w.text(place, f.Name, f.Value)}
	}
	return fields
}

func (w *rewriter) data(name string, data cases.Data) cases.Data {
	if data.Bytes == nil {
		return cases.Data{Text: w.text(inBody, name, data.Text)}
	}
	text := string(data.Bytes)
	w.leaks = w.leaks || placeholder.Names(w.redactor.Learner().Field(raw(name), text)) != nil || placeholder.Names(w.redactor.ReplaceKnown(text)) != nil
	return data
}

func (w *rewriter) json(literal *codec.Value) *codec.Value {
	if literal == nil {
		return nil
	}
	document := mapStrings(literal, raw)
	// The redactor returns a null as it is, so one stands in for each linked value.
	linked := map[*codec.Value]string{}
	var visit func(v *codec.Value, key, noun string)
	visit = func(v *codec.Value, key, noun string) {
		for _, item := range v.Items {
			visit(item, key, noun)
		}
		for _, m := range v.Members {
			visit(m.Value, m.Key, cmp.Or(nounOf(key), noun))
		}
		if v.Kind != codec.String && v.Kind != codec.Number {
			return
		}
		if links := w.linksOf(slot{place: inBody, name: key, text: v.Text, noun: noun, typed: true, number: v.Kind == codec.Number}); links != nil {
			linked[v] = w.fill(v.Text, links)
			*v = codec.Value{Kind: codec.Null}
		}
	}
	visit(document, "", w.noun)
	document = w.redactor.JSON("", document)
	for v, template := range linked {
		*v = *codec.NewString(template)
	}
	return document
}
