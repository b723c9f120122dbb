package secret

import (
	"regexp"
	"strings"
	"sync"
)

// Argument returns what to write for a word of a command line, given the word before
// it. A word that names a file, as after --key, is not the credential itself.
func (r *Redactor) Argument(previous, word string, isFile bool) string {
	if isFile {
		return r.Text(word)
	}
	return r.Field(OptionName(previous, word), word)
}

// netrcPassword matches the one common file that puts no sign before a credential.
var netrcPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\bpassword\s+(\S+)`) })

// LearnFile notes the credentials that only the name of their file gives away.
func (r *Redactor) LearnFile(name, content string) {
	if strings.HasSuffix(name, "netrc") {
		for _, found := range netrcPassword().FindAllStringSubmatch(content, -1) {
			r.Learn("password", found[1])
		}
	}
}

// HasPrivateKey reports whether content holds a key in the PEM or PGP form.
func HasPrivateKey(content string) bool {
	return strings.Contains(content, "PRIVATE KEY-----") || strings.Contains(content, "PRIVATE KEY BLOCK-----")
}
