package cases

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// shortestSecret is the length from which a value is distinct enough to be
// looked for in other text, and to be masked in a run.
const shortestSecret = 8

// A vault keeps the credentials of a recording out of the cases made from it. It
// is shown the whole recording first, so that a value which is named as a
// credential in one place is also known where it stands bare.
type vault struct {
	// known maps each credential to the name under which it was first seen.
	known map[string]string
	// variables maps each credential that a case needs to its variable.
	variables map[string]string
	taken     map[string]bool
	// byPrefix finds the spellings of known credentials, longest first.
	byPrefix map[string][]spelling
}

type spelling struct{ text, name string }

func newVault() *vault {
	v := &vault{known: map[string]string{}}
	v.seal()
	return v
}

// learner returns a vault that teaches v, for text that will not be written.
func (v *vault) learner() *vault {
	return &vault{known: v.known, variables: map[string]string{}, taken: map[string]bool{}}
}

// nameWords splits "X-CSRFToken" or "apiKey" into lower-case words.
func nameWords(name string) []string {
	var spaced []rune
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced = append(spaced, ' ')
		}
		spaced, previous = append(spaced, unicode.ToLower(r)), r
	}
	return strings.FieldsFunc(string(spaced), func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// isCredential reports whether a header, parameter or key of this name holds one.
func isCredential(name, value string) bool {
	words := nameWords(name)
	if len(words) == 0 || value == "" || value == "true" || value == "false" || value == "null" {
		return false
	}
	joined, last := strings.Join(words, ""), words[len(words)-1]
	has := func(choices ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(choices, word) })
	}
	holds := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(joined, part) })
	}
	switch {
	case slices.Contains([]string{"type", "count", "length", "limit", "url", "uri", "name", "mode", "method", "ttl", "timeout", "expiry", "in", "at", "file", "tokens"}, last):
		return false
	case holds("pagetoken", "nexttoken", "continuationtoken", "idempotency", "publickey", "tokeniz", "secretar"):
		return false
	case holds("token", "secret", "password", "passwd", "passphrase", "passcode", "credential", "authorization", "authentication", "signature",
		"apikey", "accesskey", "privatekey", "subscriptionkey", "sessionid", "sessid", "csrf", "xsrf", "samlresponse", "codeverifier"):
		return true
	case has("auth", "pwd", "pass", "pin", "otp", "jwt", "bearer", "cookie", "sig", "sid", "session", "assertion", "cvv", "cvc"):
		return true
	}
	// These also have harmless uses, as a sort key or a country's code.
	return (last == "key" || joined == "code") && (words[0] == "x" || len(value) >= 12 && strings.ContainsAny(value, "0123456789"))
}

func (v *vault) learn(name, value string) {
	if _, seen := v.known[value]; !seen && len(value) >= shortestSecret {
		v.known[value] = name
	}
}

// seal ends the first pass, and forgets the variables that it handed out.
func (v *vault) seal() {
	v.variables, v.taken, v.byPrefix = map[string]string{}, map[string]bool{}, map[string][]spelling{}
	for _, value := range slices.Sorted(maps.Keys(v.known)) {
		escaped := codec.NewString(value).JSON()
		for _, text := range []string{
			value, url.QueryEscape(value), url.PathEscape(value), escaped[1 : len(escaped)-1],
			base64.RawStdEncoding.EncodeToString([]byte(value)), base64.RawURLEncoding.EncodeToString([]byte(value)),
		} {
			v.byPrefix[text[:shortestSecret]] = append(v.byPrefix[text[:shortestSecret]], spelling{text, v.known[value]})
		}
	}
	for _, list := range v.byPrefix {
		slices.SortStableFunc(list, func(a, b spelling) int { return len(b.text) - len(a.text) })
	}
}

// variable returns the placeholder that stands for a credential.
func (v *vault) variable(name, value string) string {
	v.learn(name, value)
	if v.variables[value] == "" {
		words := nameWords(cmp.Or(v.known[value], name))
		if len(words) > 1 && words[0] == "x" {
			words = words[1:]
		}
		base := strings.ToUpper(strings.Join(words, "_"))
		if !isVariableName(base) || base == "PWD" || len(base) > 40 {
			base = "CREDENTIAL"
		}
		free := base
		for n := 2; v.taken[free]; n++ {
			free = fmt.Sprintf("%s_%d", base, n)
		}
		v.taken[free], v.variables[value] = true, free
	}
	return "${{ env." + v.variables[value] + " }}"
}

// names returns the variables that the cases need, and those of them that are
// long enough to be declared as secrets.
func (v *vault) names() (all, secrets []string) {
	for value, name := range v.variables {
		if all = append(all, name); len(value) >= shortestSecret {
			secrets = append(secrets, name)
		}
	}
	slices.Sort(all)
	slices.Sort(secrets)
	return all, secrets
}

// field returns what to write for the value of a named header, parameter or key.
func (v *vault) field(name, value string) string {
	if !isCredential(name, value) {
		return v.text(value)
	}
	scheme, rest, _ := strings.Cut(value, " ")
	switch strings.ToLower(scheme) {
	case "basic":
		if pair, err := base64.StdEncoding.DecodeString(rest); err == nil {
			_, password, _ := strings.Cut(string(pair), ":")
			v.learn("password", password)
		}
		return scheme + " " + v.variable("basic auth", rest)
	case "bearer", "token":
		if rest != "" {
			return scheme + " " + v.variable("bearer token", rest)
		}
	}
	return v.variable(name, value)
}

// cookies returns one placeholder for a whole Cookie header. Headers that
// differ only in cookies that look harmless share it, since trackers change theirs
// on every request.
func (v *vault) cookies(header string) string {
	var session []string
	for pair := range strings.SplitSeq(header, ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if v.cookie(name, value) {
			session = append(session, name+"="+value)
		}
	}
	slices.Sort(session)
	return v.variable("cookie", cmp.Or(strings.Join(session, "; "), header))
}

// cookie learns a cookie's value, and reports whether it is named as a credential.
func (v *vault) cookie(name, value string) bool {
	named := isCredential(name, value) || strings.Contains(strings.ToLower(name), "sess")
	if named || len(value) >= 16 {
		v.learn(name, strings.Trim(value, `"`))
		if plain, err := url.QueryUnescape(value); err == nil {
			v.learn(name, plain)
		}
	}
	return named
}

// embedded finds a name and a value in free text: in XML, after a scheme's
// colon in a URL, or on either side of "=" or ":". A JWT, or a key with a
// well-known prefix, needs no name.
var embedded = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`<(?:\w+:)?([\w.-]+)(?: [^<>]*)?>([^<>]+)</` +
		`|://[^\s:/@]*():([^\s/@]+)@` +
		`|([\w.-]+)\\?["']?[ \t]*[=:][ \t]*(?:\\?"([^"\\]+)|'([^']+)|(?:(?:Bearer|Basic|Token) )?([^\s&;,"'<>{}\[\]\\/][^\s&;,"'<>{}\[\]\\]*))` +
		`|()\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:sk[-_]|rk_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AKIA|AIza)[\w-]{16,})`)
})

// text returns free text as a template that holds no credential.
func (v *vault) text(text string) string { return v.search(text, 0) }

func (v *vault) search(text string, depth int) string {
	var out strings.Builder
	done := 0
	for _, at := range embedded().FindAllStringSubmatchIndex(text, -1) {
		var groups [][2]int
		for i := 2; i < len(at); i += 2 {
			if at[i] >= 0 {
				groups = append(groups, [2]int{at[i], at[i+1]})
			}
		}
		name, value := text[groups[0][0]:groups[0][1]], text[groups[1][0]:groups[1][1]]
		if name == "" {
			name = map[bool]string{true: "password", false: "token"}[strings.HasPrefix(text[at[0]:], "://")]
		}
		var written string
		if isCredential(name, value) {
			written = v.variable(name, value)
		} else if depth < 4 && len(value) >= shortestSecret {
			// A harmless value, such as a URL, may hold a credential in turn.
			written = v.search(value, depth+1)
		}
		if placeholder.Names(written) != nil {
			out.WriteString(v.bare(text[done:groups[1][0]]) + written)
			done = groups[1][1]
		}
	}
	return out.String() + v.bare(text[done:])
}

// bare replaces the known credentials in text, whatever stands around them.
func (v *vault) bare(text string) string {
	var out strings.Builder
	done := 0
	for i := 0; i+shortestSecret <= len(text); i++ {
		for _, s := range v.byPrefix[text[i:i+shortestSecret]] {
			if strings.HasPrefix(text[i:], s.text) {
				out.WriteString(placeholder.Literal(text[done:i]) + v.variable(s.name, s.text))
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
func (v *vault) json(name string, value *Value) *Value {
	switch value.Kind {
	case codec.String:
		return codec.NewString(v.field(name, value.Text))
	case codec.Number:
		if len(value.Text) >= 3 && isCredential(name, value.Text) || v.known[value.Text] != "" {
			return codec.NewString(v.variable(name, value.Text))
		}
	case codec.Array:
		out := codec.NewArray()
		for _, item := range value.Items {
			out.Items = append(out.Items, v.json(name, item))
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
			out.Add(v.bare(m.Key), v.json(meaning, m.Value))
		}
		return out
	}
	return value
}
