// Package secret says what a credential is: which names hold one, which values
// look like one, how long one must be, and how programs spell one. The masking
// itself is in normalize.
package secret

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	// MinLength is the length below which a secret collides with ordinary text.
	MinLength = 6
	// MinDistinct is the same for a value that may be a word or a number, such as an
	// id, or a value that only its name marks as a credential.
	MinDistinct = 8
)

// A position is where the text of an entry must stand in a name.
type position uint8

const (
	whole position = iota + 1
	suffix
	anywhere
	anyWord
	lastWord
)

// An entry is a piece of a name, and where each of three readers looks for it. A
// reader whose position is 0 does not use the entry.
//
// The header and grant columns decide what a run masks. Fingerprints and frozen references are
// made from masked text, so changing them can invalidate stored files. The field column
// matches more, because a wrong match only adds a variable.
type entry struct {
	text string
	// header is for IsHeader, which reads "X_Api_Key" as "x-api-key". field is for
	// IsCredential and grant for IsGrant, which read it as "xapikey".
	header, field, grant position
}

// harmlessNames override credentialNames.
var harmlessNames = []entry{
	// These tokens are positions in a list or marks of a retry, and worth reading.
	{text: "page", header: anywhere},
	{text: "pagetoken", field: anywhere},
	{text: "nexttoken", field: anywhere},
	{text: "continuation", header: anywhere},
	{text: "continuationtoken", field: anywhere},
	{text: "idempotency", header: anywhere, field: anywhere},
	{text: "sync-token", header: anywhere},
	{text: "lock-token", header: anywhere},
	// These only look like the names of credentials.
	{text: "publickey", field: anywhere}, {text: "tokeniz", field: anywhere}, {text: "secretar", field: anywhere},
	// These describe a credential, as in "token_type" and "password_file".
	{text: "type", field: lastWord}, {text: "count", field: lastWord}, {text: "length", field: lastWord},
	{text: "limit", field: lastWord}, {text: "url", field: lastWord}, {text: "uri", field: lastWord},
	{text: "name", field: lastWord}, {text: "mode", field: lastWord}, {text: "method", field: lastWord},
	{text: "ttl", field: lastWord}, {text: "timeout", field: lastWord}, {text: "expiry", field: lastWord},
	{text: "in", field: lastWord}, {text: "at", field: lastWord}, {text: "file", field: lastWord},
	{text: "tokens", field: lastWord},
}

var credentialNames = []entry{
	{text: "authorization", header: suffix, field: anywhere},
	{text: "authentication", header: suffix, field: anywhere},
	{text: "auth", header: suffix, field: anyWord},
	{text: "token", header: suffix, field: anywhere},
	{text: "secret", header: suffix, field: anywhere},
	{text: "password", header: suffix, field: anywhere},
	{text: "jwt", header: suffix, field: anyWord},
	{text: "apikey", header: suffix, field: anywhere},
	{text: "cookie", header: whole, field: anyWord},

	{text: "set-cookie", header: whole}, {text: "api-key", header: suffix}, {text: "access-key", header: suffix},
	{text: "auth-key", header: suffix}, {text: "secret-key", header: suffix}, {text: "app-key", header: suffix},
	{text: "application-key", header: suffix}, {text: "subscription-key", header: suffix}, {text: "functions-key", header: suffix},

	{text: "passwd", field: anywhere}, {text: "passphrase", field: anywhere}, {text: "passcode", field: anywhere},
	{text: "credential", field: anywhere}, {text: "signature", field: anywhere}, {text: "accesskey", field: anywhere},
	{text: "privatekey", field: anywhere}, {text: "subscriptionkey", field: anywhere}, {text: "sessionid", field: anywhere},
	{text: "sessid", field: anywhere}, {text: "csrf", field: anywhere}, {text: "xsrf", field: anywhere},
	{text: "samlresponse", field: anywhere}, {text: "codeverifier", field: anywhere},
	{text: "pwd", field: anyWord}, {text: "pass", field: anyWord}, {text: "pin", field: anyWord}, {text: "otp", field: anyWord},
	{text: "bearer", field: anyWord}, {text: "sig", field: anyWord}, {text: "sid", field: anyWord}, {text: "session", field: anyWord},
	{text: "assertion", field: anyWord}, {text: "cvv", field: anyWord}, {text: "cvc", field: anyWord},

	{text: "accesstoken", grant: whole}, {text: "refreshtoken", grant: whole}, {text: "clientsecret", grant: whole},
}

// finds reports whether text stands at this position in a name or its words.
func (p position) finds(text, name string, words []string) bool {
	switch p {
	case whole:
		return name == text
	case suffix:
		return strings.HasSuffix(name, text)
	case anywhere:
		return strings.Contains(name, text)
	case anyWord:
		return slices.Contains(words, text)
	case lastWord:
		return words[len(words)-1] == text
	}
	return false
}

// IsHeader reports whether a run masks the value of this header, declared or not.
func IsHeader(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	listed := func(e entry) bool { return e.header != 0 && e.header.finds(e.text, name, nil) }
	return slices.ContainsFunc(credentialNames, listed) && !slices.ContainsFunc(harmlessNames, listed)
}

// IsGrant reports whether OAuth hands out a credential under this name.
func IsGrant(name string) bool {
	name = strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
	return slices.ContainsFunc(credentialNames, func(e entry) bool { return e.grant.finds(e.text, name, nil) })
}

// IsCredential reports whether a variable, flag, header, parameter or member with
// this name and value must be kept out of a case file.
func IsCredential(name, value string) bool {
	words := Words(name)
	if len(words) == 0 || value == "" || value == "true" || value == "false" || value == "null" {
		return false
	}
	joined := strings.Join(words, "")
	listed := func(e entry) bool { return e.field.finds(e.text, joined, words) }
	// These also have harmless uses, as a sort key or a country's code.
	likely := (words[len(words)-1] == "key" || joined == "code") && (words[0] == "x" || len(value) >= 12 && strings.ContainsAny(value, "0123456789"))
	return (likely || slices.ContainsFunc(credentialNames, listed)) && !slices.ContainsFunc(harmlessNames, listed)
}

// IsCookie is IsCredential for a cookie.
func IsCookie(name, value string) bool {
	return IsCredential(name, value) || strings.Contains(strings.ToLower(name), "sess")
}

// Words splits "X-CSRFToken" or "apiKey" into lower-case words.
func Words(name string) []string {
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

// Each alternative of namedValue has one group for the name and one that matches
// for the value.
var namedValue = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`<(?:\w+:)?([\w.-]+)(?: [^<>]*)?>([^<>]+)</` +
		`|://[^\s:/@]*():([^\s/@]+)@` +
		`|([\w.-]+)\\?["']?[ \t]*[=:][ \t]*(?:\\?"([^"\\]+)|'([^']+)|(?:(?:Bearer|Basic|Token) )?([^\s&;,"'<>{}\[\]\\/][^\s&;,"'<>{}\[\]\\]*))` +
		`|()\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:sk[-_]|rk_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AKIA|AIza)[\w-]{16,})`)
})

// NamedValues yields the name, start and end of each value in free text, for
// IsCredential to judge: an XML element, or what follows "=" or ":". Some values are
// known by their form alone. The password in a URL gets the name "password", and a
// JWT or a key with a well-known prefix gets "token".
func NamedValues(text string) iter.Seq2[string, [2]int] {
	return func(yield func(string, [2]int) bool) {
		for _, at := range namedValue().FindAllStringSubmatchIndex(text, -1) {
			groups := slices.DeleteFunc(at[2:], func(offset int) bool { return offset < 0 })
			name := text[groups[0]:groups[1]]
			if strings.HasPrefix(text[at[0]:], "://") {
				name = "password"
			} else if name == "" {
				name = "token"
			}
			if !yield(name, [2]int(groups[2:])) {
				return
			}
		}
	}
}
