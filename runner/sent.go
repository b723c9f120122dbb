package runner

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

// noteSent notes the credentials that a step is about to send, so that they are
// masked wherever the side repeats them.
func (r *runState) noteSent(step *cases.Step) {
	var headers, fields []cases.Field
	var documents []*codec.Value
	switch {
	case step.WebSocket != nil:
		r.noteSent(&cases.Step{Request: step.WebSocket.Handshake()})
		for _, a := range step.WebSocket.Messages {
			if m := a.Send; m != nil {
				r.noteSent(&cases.Step{Request: &cases.Request{JSON: m.Data(), Body: &cases.Data{Text: m.Text}}})
			}
		}
	case step.Request != nil:
		q := step.Request
		headers, fields, documents = q.Headers, slices.Concat(q.Query, q.Form), []*codec.Value{q.JSON}
		_, query, _ := strings.Cut(q.Path, "?")
		for pair := range strings.SplitSeq(query, "&") {
			name, value, _ := strings.Cut(pair, "=")
			fields = append(fields, cases.Field{Name: name, Value: value})
		}
		for _, part := range q.Multipart {
			fields = append(fields, cases.Field{Name: part.Name, Value: part.Data.Text})
		}
		if q.Body != nil {
			text, _ := placeholder.Text(q.Body.Text, r.lookup)
			for name, at := range secret.NamedValues(text) {
				fields = append(fields, cases.Field{Name: name, Value: placeholder.Literal(text[at[0]:at[1]])})
			}
		}
	case step.RPC != nil:
		headers, documents = step.RPC.Headers, step.RPC.Messages
	case step.Send != nil:
		documents = []*codec.Value{step.Send.Params}
	}
	r.noteURL()
	for _, f := range slices.Concat(r.side.config.Headers, headers, fields) {
		name, _ := placeholder.Text(f.Name, r.lookup)
		// A placeholder without a value fails the step, which then sends nothing.
		value, _ := placeholder.Text(f.Value, r.lookup)
		r.noteField(name, value, !placeholder.Has(f.Value))
	}
	for _, document := range documents {
		r.noteMembers("", document)
	}
}

func (r *runState) noteURL() {
	template := r.side.config.URL
	if !strings.ContainsAny(template, "@$") {
		return
	}
	text, _ := placeholder.Text(template, r.lookup)
	if u, err := url.Parse(text); err == nil && u.User != nil {
		// Without a password, the user is the key.
		password, _ := u.User.Password()
		password = cmp.Or(password, u.User.Username())
		r.noteField("password", password, strings.Contains(template, password))
	}
}

func (r *runState) noteMembers(name string, template *codec.Value) {
	if template == nil {
		return
	}
	if template.Kind == codec.String {
		value, err := placeholder.JSON(template, r.lookup)
		if err == nil && value.Kind == codec.String {
			r.noteField(name, value.Text, !placeholder.Has(template.Text))
		} else if err == nil {
			r.noteMembers(name, value)
		}
	}
	for _, item := range template.Items {
		r.noteMembers(name, item)
	}
	for _, m := range template.Members {
		r.noteMembers(m.Key, m.Value)
	}
}

// noteCookies notes the cookies that a reply sets, which later steps send.
func (r *runState) noteCookies(response *observe.Response) {
	if response == nil {
		return
	}
	for _, f := range response.Header {
		if f.Name != "set-cookie" {
			continue
		}
		if cookie, err := http.ParseSetCookie(f.Value); err == nil {
			r.noteField("cookie", cookie.Name+"="+cookie.Value, false)
		}
	}
}

// noteField notes a value if it is a credential. One that is written in the suite is
// often a word, as in "Bearer invalid", and masking that would spoil the messages.
func (r *runState) noteField(name, value string, written bool) {
	isWord := func(text string) bool {
		return len(text) < 16 && (len(text) < secret.MinDistinct || !strings.ContainsAny(text, "0123456789"))
	}
	note := func(name, value string) {
		sent := observe.Field{Name: name, Value: value}
		if r.mustAgreeOn(value) {
			sent.Name = ""
		}
		if !(written && isWord(value)) && !slices.Contains(r.o.Facts.Sent, sent) {
			r.o.Facts.Sent = append(r.o.Facts.Sent, sent)
		}
	}
	switch {
	case len(value) < secret.MinLength:
	case strings.EqualFold(name, "cookie"):
		for pair := range strings.SplitSeq(value, ";") {
			if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); secret.IsCookie(name, value) || !isWord(value) {
				note(name, strings.Trim(value, `"`))
			}
		}
	case secret.IsHeader(name) || secret.IsCredential(name, value):
		note(name, value[secret.SchemeLength(name, value):])
		if _, password, ok := secret.BasicAuth(value); ok {
			note("password", password)
		}
	}
}

// mustAgreeOn reports whether value is a capture of the case on which the sides must
// agree. A frozen reference has to keep such a value.
func (r *runState) mustAgreeOn(value string) bool {
	return slices.ContainsFunc(r.o.Facts.Captures, func(c observe.Capture) bool {
		return !c.Volatile && c.Value.Plain() == value && slices.ContainsFunc(r.c.Steps, func(step cases.Step) bool {
			return slices.ContainsFunc(step.Capture, func(own cases.Capture) bool { return own.Name == c.Name })
		})
	})
}

// shareSecrets makes what is secret in one run of the case secret in all. A side
// whose capture found nothing may still print the value that the other captured.
func (t *Trial) shareSecrets(o *Observation) {
	if o == nil {
		return
	}
	for _, other := range t.observed {
		share(o.Facts, &other.Facts)
		share(other.Facts, &o.Facts)
	}
	t.observed = append(t.observed, o)
}

func share(from observe.Facts, to *observe.Facts) {
	add := func(value string) {
		if !slices.ContainsFunc(to.Sent, func(f observe.Field) bool { return f.Value == value }) {
			to.Sent = append(to.Sent, observe.Field{Value: value})
		}
	}
	for _, sent := range from.Sent {
		add(sent.Value)
	}
	for _, c := range from.Captures {
		if c.Secret && !from.Masked {
			add(c.Value.Plain())
		}
	}
}

// holdsSecret reports whether text holds a secret, a secret capture or a credential that was sent.
func (r *runState) holdsSecret(text string) bool {
	secrets := &Observation{Facts: observe.Facts{Captures: r.o.Facts.Captures, Sent: r.o.Facts.Sent}}
	return r.session.masker.For(secrets)(text) != text
}
