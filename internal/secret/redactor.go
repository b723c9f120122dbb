package secret

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// A Redactor keeps the credentials of a recording out of the cases made from it. It
// reads the whole recording first, so that a value which is named as a
// credential in one place is also known where it stands without a name.
type Redactor struct {
	// Harmless, unless nil, picks the values that stay although their name is a credential's.
	Harmless func(value string) bool
	// Off makes Field, Text and JSON only escape, for a caller that redacts later.
	Off bool

	// known maps each credential to the name under which it was first seen.
	known map[string]string
	// variables maps each credential that a case needs to its variable.
	variables map[string]string
	// taken has each variable that is in use, and the last number that was put after it.
	taken map[string]int
	// byPrefix finds the spellings of known credentials, longest first.
	byPrefix map[string][]knownText
}

type knownText struct{ text, name string }

// NewRedactor returns a Redactor that knows no credential yet.
func NewRedactor() *Redactor {
	r := &Redactor{known: map[string]string{}}
	r.EndLearning()
	return r
}

// Learner returns a redactor that shares what it learns with r, and
// reserves no variables in r. It is for text that will not be written.
func (r *Redactor) Learner() *Redactor {
	return &Redactor{Harmless: r.Harmless, known: r.known, variables: map[string]string{}, taken: map[string]int{}}
}

// Learn notes a credential, so that it is also found where it has no name.
func (r *Redactor) Learn(name, value string) {
	if _, seen := r.known[value]; !seen && len(value) >= MinDistinct {
		r.known[value] = name
	}
}

// EndLearning ends the first pass, and forgets the variables that it handed out.
func (r *Redactor) EndLearning() {
	r.variables, r.taken, r.byPrefix = map[string]string{}, map[string]int{}, map[string][]knownText{}
	for _, value := range slices.Sorted(maps.Keys(r.known)) {
		for _, text := range WholeSpellings(value) {
			r.byPrefix[text[:MinDistinct]] = append(r.byPrefix[text[:MinDistinct]], knownText{text, r.known[value]})
		}
	}
	for _, list := range r.byPrefix {
		slices.SortStableFunc(list, func(a, b knownText) int { return len(b.text) - len(a.text) })
	}
}

// Variable returns the placeholder that stands for a credential.
func (r *Redactor) Variable(name, value string) string {
	r.Learn(name, value)
	if r.variables[value] == "" {
		words := Words(cmp.Or(r.known[value], name))
		if len(words) > 1 && words[0] == "x" {
			words = words[1:]
		}
		base := strings.ToUpper(strings.Join(words, "_"))
		if !syntax.ValidName(base) || base == "PWD" || len(base) > 40 {
			base = "CREDENTIAL"
		}
		free := base
		for r.taken[free] > 0 {
			r.taken[base]++
			free = base + "_" + strconv.Itoa(r.taken[base])
		}
		r.variables[value], r.taken[free] = free, 1
	}
	return "${{ env." + r.variables[value] + " }}"
}

// Names returns the variables that the cases need, and those of them that are
// long enough to be declared as secrets.
func (r *Redactor) Names() (all, secrets []string) {
	for value, name := range r.variables {
		if all = append(all, name); len(value) >= MinDistinct {
			secrets = append(secrets, name)
		}
	}
	slices.Sort(all)
	slices.Sort(secrets)
	return all, secrets
}

// Values maps each variable that the cases need to its credential.
func (r *Redactor) Values() map[string]string {
	values := map[string]string{}
	for value, name := range r.variables {
		values[name] = value
	}
	return values
}

func (r *Redactor) isCredential(name, value string) bool {
	return !r.Off && IsCredential(name, value) && (r.Harmless == nil || !r.Harmless(value))
}

// Field returns what to write for the value of a named header, parameter or key.
func (r *Redactor) Field(name, value string) string {
	if !r.isCredential(name, value) {
		return r.Text(value)
	}
	scheme, rest, _ := strings.Cut(value, " ")
	switch strings.ToLower(scheme) {
	case "basic":
		if pair, err := base64.StdEncoding.DecodeString(rest); err == nil {
			_, password, _ := strings.Cut(string(pair), ":")
			r.Learn("password", password)
		}
		return scheme + " " + r.Variable("basic auth", rest)
	case "bearer", "token":
		if rest != "" {
			return scheme + " " + r.Variable("bearer token", rest)
		}
	}
	return r.Variable(name, value)
}

// Cookies returns one placeholder for a whole Cookie header. Headers that
// differ only in cookies that look harmless share it, since trackers change theirs
// on every request.
func (r *Redactor) Cookies(header string) string {
	var session []string
	for pair := range strings.SplitSeq(header, ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if r.Cookie(name, value) {
			session = append(session, name+"="+value)
		}
	}
	slices.Sort(session)
	return r.Variable("cookie", cmp.Or(strings.Join(session, "; "), header))
}

// Cookie learns a cookie's value, and reports whether it is named as a credential.
func (r *Redactor) Cookie(name, value string) bool {
	named := IsCookie(name, value)
	if named || len(value) >= 16 {
		r.Learn(name, strings.Trim(value, `"`))
		if plain, err := url.QueryUnescape(value); err == nil {
			r.Learn(name, plain)
		}
	}
	return named
}

// Text returns free text as a template that holds no credential.
func (r *Redactor) Text(text string) string { return r.search(text, 0) }

func (r *Redactor) search(text string, depth int) string {
	// Most values are short words, in which the search would find nothing.
	if r.Off || len(text) < 16 && !strings.ContainsAny(text, "=:<") {
		return r.ReplaceKnown(text)
	}
	var out strings.Builder
	done := 0
	for name, at := range NamedValues(text) {
		value := text[at[0]:at[1]]
		var written string
		if r.isCredential(name, value) {
			written = r.Variable(name, value)
		} else if depth < 4 && len(value) >= MinDistinct {
			// A harmless value, such as a URL, may hold a credential in turn.
			written = r.search(value, depth+1)
		}
		if placeholder.Names(written) != nil {
			out.WriteString(r.ReplaceKnown(text[done:at[0]]) + written)
			done = at[1]
		}
	}
	return out.String() + r.ReplaceKnown(text[done:])
}

// ReplaceKnown replaces the known credentials in text, whatever stands around them.
func (r *Redactor) ReplaceKnown(text string) string {
	var out strings.Builder
	done := 0
	for i := 0; i+MinDistinct <= len(text); i++ {
		for _, s := range r.byPrefix[text[i:i+MinDistinct]] {
			if strings.HasPrefix(text[i:], s.text) {
				out.WriteString(placeholder.Literal(text[done:i]) + r.Variable(s.name, s.text))
				done = i + len(s.text)
				i = done - 1
				break
			}
		}
	}
	return out.String() + placeholder.Literal(text[done:])
}

// JSON returns a document without its credentials. name is the key that it
// stands under.
func (r *Redactor) JSON(name string, value *codec.Value) *codec.Value {
	switch value.Kind {
	case codec.String:
		return codec.NewString(r.Field(name, value.Text))
	case codec.Number:
		if len(value.Text) >= 3 && !r.Off && IsCredential(name, value.Text) || r.known[value.Text] != "" {
			return codec.NewString(r.Variable(name, value.Text))
		}
	case codec.Array:
		out := codec.NewArray()
		for _, item := range value.Items {
			out.Items = append(out.Items, r.JSON(name, item))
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
			out.Add(r.ReplaceKnown(m.Key), r.JSON(meaning, m.Value))
		}
		return out
	}
	return value
}

// OptionName returns the name of the option to which word is the value, if any.
func OptionName(previous, word string) string {
	switch {
	case !strings.HasPrefix(previous, "-"), strings.Contains(previous, "="), strings.HasPrefix(word, "-"):
		return ""
	case (previous == "-u" || previous == "--user") && strings.Contains(word, ":"):
		return "user password"
	}
	return previous
}
