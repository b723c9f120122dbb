package secret

import (
	"encoding/base64"
	"strings"
)

// SchemeLength returns the length of a scheme such as "Bearer " at the start of a
// header's value, or 0. The credential follows it.
func SchemeLength(header, value string) int {
	word, rest, found := strings.Cut(value, " ")
	isWord := len(word) <= 20 && strings.Trim(word, base64Alphabet[:62]+"-") == ""
	if found && (strings.EqualFold(word, "bearer") || isWord && strings.HasSuffix(strings.ToLower(header), "authorization")) {
		return len(value) - len(strings.TrimLeft(rest, " "))
	}
	return 0
}

// BasicAuth returns the user and the password of a Basic credential. Where the
// password is empty, the user is the key, and is returned in its place.
func BasicAuth(value string) (user, password string, ok bool) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "basic") {
		return "", "", false
	}
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	user, password, ok = strings.Cut(string(decoded), ":")
	if password == "" {
		user, password = "", user
	}
	return user, password, ok && err == nil
}
