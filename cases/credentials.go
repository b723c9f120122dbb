package cases

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

// A redactor keeps the credentials of a recording out of the cases made from it. It
// reads the whole recording first, so that a value which is named as a
// credential in one place is also known where it stands without a name.
type redactor struct {
	// known maps each credential to the name under which it was first seen.
	known map[string]string
	// variables maps each credential that a case needs to its variable.
	variables map[string]string
	taken     map[string]bool
	// byPrefix finds the spellings of known credentials, longest first.
	byPrefix map[string][]spelling
}

type spelling struct{ text, name string }

func newRedactor() *redactor {
	r := &redactor{known: map[string]string{}}
	r.endLearning()
	return r
}

// learner returns a redactor that shares what it learns with r, and
// reserves no variables in r. It is for text that will not be written.
func (r *redactor) learner() *redactor {
	return &redactor{known: r.known, variables: map[string]string{}, taken: map[string]bool{}}
}

func (r *redactor) learn(name, value string) {
	if _, seen := r.known[value]; !seen && len(value) >= secret.MinDistinct {
		r.known[value] = name
	}
}

// endLearning ends the first pass, and forgets the variables that it handed out.
func (r *redactor) endLearning() {
	r.variables, r.taken, r.byPrefix = map[string]string{}, map[string]bool{}, map[string][]spelling{}
	for _, value := range slices.Sorted(maps.Keys(r.known)) {
		for _, text := range secret.WholeSpellings(value) {
			r.byPrefix[text[:secret.MinDistinct]] = append(r.byPrefix[text[:secret.MinDistinct]], spelling{text, r.known[value]})
		}
	}
	for _, list := range r.byPrefix {
		slices.SortStableFunc(list, func(a, b spelling) int { return len(b.text) - len(a.text) })
	}
}

// variable returns the placeholder that stands for a credential.
func (r *redactor) variable(name, value string) string {
	r.learn(name, value)
	if r.variables[value] == "" {
		words := secret.Words(cmp.Or(r.known[value], name))
		if len(words) > 1 && words[0] == "x" {
			words = words[1:]
		}
		base := strings.ToUpper(strings.Join(words, "_"))
		if !isVariableName(base) || base == "PWD" || len(base) > 40 {
			base = "CREDENTIAL"
		}
		r.variables[value] = freeName(base, "_", r.taken)
	}
	return "${{ env." + r.variables[value] + " }}"
}

// names returns the variables that the cases need, and those of them that are
// long enough to be declared as secrets.
func (r *redactor) names() (all, secrets []string) {
	for value, name := range r.variables {
		if all = append(all, name); len(value) >= secret.MinDistinct {
			secrets = append(secrets, name)
		}
	}
	slices.Sort(all)
	slices.Sort(secrets)
	return all, secrets
}

// field returns what to write for the value of a named header, parameter or key.
func (r *redactor) field(name, value string) string {
	if !secret.IsCredential(name, value) {
		return r.text(value)
	}
	scheme, rest, _ := strings.Cut(value, " ")
	switch strings.ToLower(scheme) {
	case "basic":
		if pair, err := base64.StdEncoding.DecodeString(rest); err == nil {
			_, password, _ := strings.Cut(string(pair), ":")
			r.learn("password", password)
		}
		return scheme + " " + r.variable("basic auth", rest)
	case "bearer", "token":
		if rest != "" {
			return scheme + " " + r.variable("bearer token", rest)
		}
	}
	return r.variable(name, value)
}

// cookies returns one placeholder for a whole Cookie header. Headers that
// differ only in cookies that look harmless share it, since trackers change theirs
// on every request.
func (r *redactor) cookies(header string) string {
	var session []string
	for pair := range strings.SplitSeq(header, ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if r.cookie(name, value) {
			session = append(session, name+"="+value)
		}
	}
	slices.Sort(session)
	return r.variable("cookie", cmp.Or(strings.Join(session, "; "), header))
}

// cookie learns a cookie's value, and reports whether it is named as a credential.
func (r *redactor) cookie(name, value string) bool {
	named := secret.IsCookie(name, value)
	if named || len(value) >= 16 {
		r.learn(name, strings.Trim(value, `"`))
		if plain, err := url.QueryUnescape(value); err == nil {
			r.learn(name, plain)
		}
	}
	return named
}

// text returns free text as a template that holds no credential.
func (r *redactor) text(text string) string { return r.search(text, 0) }

func (r *redactor) search(text string, depth int) string {
	var out strings.Builder
	done := 0
	for name, at := range secret.NamedValues(text) {
		value := text[at[0]:at[1]]
		var written string
		if secret.IsCredential(name, value) {
			written = r.variable(name, value)
		} else if depth < 4 && len(value) >= secret.MinDistinct {
			// A harmless value, such as a URL, may hold a credential in turn.
			written = r.search(value, depth+1)
		}
		if placeholder.Names(written) != nil {
			out.WriteString(r.replaceKnown(text[done:at[0]]) + written)
			done = at[1]
		}
	}
	return out.String() + r.replaceKnown(text[done:])
}

// replaceKnown replaces the known credentials in text, whatever stands around them.
func (r *redactor) replaceKnown(text string) string {
	var out strings.Builder
	done := 0
	for i := 0; i+secret.MinDistinct <= len(text); i++ {
		for _, s := range r.byPrefix[text[i:i+secret.MinDistinct]] {
			if strings.HasPrefix(text[i:], s.text) {
				out.WriteString(placeholder.Literal(text[done:i]) + r.variable(s.name, s.text))
				done = i + len(s.text)
				i = done - 1
				break
			}
		}
	}
	return out.String() + placeholder.Literal(text[done:])
}

// json returns a document without its credentials. name is the key that it
// stands under.
func (r *redactor) json(name string, value *Value) *Value {
	switch value.Kind {
	case codec.String:
		return codec.NewString(r.field(name, value.Text))
	case codec.Number:
		if len(value.Text) >= 3 && secret.IsCredential(name, value.Text) || r.known[value.Text] != "" {
			return codec.NewString(r.variable(name, value.Text))
		}
	case codec.Array:
		out := codec.NewArray()
		for _, item := range value.Items {
			out.Items = append(out.Items, r.json(name, item))
		}
		return out
	case codec.Object:
		out := codec.NewObject()
		for _, m := range value.Members {
			// As in {"name": "password", "value": "..."} and {"token": {"value": "..."}}.
			meaning := m.Key
			if m.Key == "value" {
				meaning = cmp.Or(value.Get("name"), value.Get("key"), codec.NewString(name)).Text
			}
			out.Add(r.replaceKnown(m.Key), r.json(meaning, m.Value))
		}
		return out
	}
	return value
}
