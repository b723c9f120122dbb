package normalize

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"io"
	"strings"
	"testing"
)

const base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

func TestSecretsOfUnusualShapes(t *testing.T) {
	const pem = "-----BEGIN KEY-----\nAAAAbbbbCCCCdddd\nEEEEffffGGGGhhhh\n-----END KEY-----\n"
	for _, c := range []struct{ reason, secret, text, want string }{
		{"a key with other line endings", pem, strings.ReplaceAll(pem, "\n", "\r\n"), "-----BEGIN KEY-----\r\n<secret:K:part1>\r\n<secret:K:part2>\r\n-----END KEY-----\r\n"},
		{"a line of it in a log", pem, "debug: EEEEffffGGGGhhhh", "debug: <secret:K:part2>"},
		{"all of it is one label", pem, pem, "<secret:K>"},
		{"a shell's trace", "it's secret", `+ login 'it'\''s secret'`, "+ login '<secret:K:quoted>'"},
		{"Python's ascii()", "pä€😀word", `p\xe4\u20ac\U0001f600word`, "<secret:K:json+escaped>"},
		{"Rust's escapes", "pä😀word", `p\u{e4}\u{1f600}word`, "<secret:K:escaped>"},
		{"CSV", `say "when"`, `1,"say ""when"""`, `1,"<secret:K:quoted>"`},
		{"sent unescaped in a query", "ab+cd/%41=", "ab cd/A=", "<secret:K:decoded>"},
		{"cut in two by a query", "first-half-of&the-other-half", "t: first-half-of", "t: <secret:K:part1>"},
		{"the password of a URL", "postgres://app:long%2Fpassword@localhost/db", "long/password for localhost", "<secret:K:part1> for localhost"},
		{"the key in a JSON object", `{"type":"service_account","private_key":"0123456789abc"}`, "service_account 0123456789abc", "service_account <secret:K:part1>"},
		{"a short part is an ordinary word", "postgres://postgres:postgres@db/app", "postgres", "postgres"},
	} {
		if got := must(NewMasker([]Secret{{"K", c.secret}})).Text(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", c.reason, got, c.want)
		}
	}
}

func TestASecretThatColourSplitIsMaskedOnceWhole(t *testing.T) {
	out := apply(t, withPassword, presets("ansi"), printed(password[:5]+"\x1b[1m"+password[5:]), printed(password))
	if !out.same() {
		t.Errorf("got\n%s", dump(out.Oracle))
	}
}

func TestSecretsInOtherCompressedFiles(t *testing.T) {
	deflated := func(text string) string {
		var out bytes.Buffer
		w := zlib.NewWriter(&out)
		must(io.WriteString(w, text))
		must(0, w.Close())
		return out.String()
	}
	m := must(NewMasker([]Secret{{"K", "hunter2222"}}))
	for format, packed := range map[string]string{
		"zlib":  deflated("key hunter2222"),
		"bzip2": string(must(hex.DecodeString("425a68393141592653597fbe73da000004d9804000400010000249162020003100d34d041a069a050e78e62290f1772453850907fbe73da0"))),
	} {
		kept := must(m.Mask(nil, wrote("f", packed)))
		a := must(m.masksOf(nil, 0, nil).open(kept.Files[0].Content.Bytes))
		if got := string(must(a.members[0].Content.Bytes.Bytes())); got != "key <secret:K>" {
			t.Errorf("%s: kept %q", format, got)
		}
	}
	checkVerdicts(t, m, []verdictCase{
		{"text that begins as zlib does", presets("archives"), printed("x^2 + y^2 = 1"), printed("x^2 + y^2 = 2"), false},
		{"what follows a zlib stream", presets("archives"), printed(deflated("text") + "a"), printed(deflated("text") + "b"), false},
	})
}
