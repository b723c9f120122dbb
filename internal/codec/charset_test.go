package codec

import "testing"

func TestDecodeCharset(t *testing.T) {
	const refused = "(refused)"
	for _, row := range []struct{ reason, contentType, body, want string }{
		{"nothing is declared", "text/plain", "caf\xe9", "caf\xe9"},
		{"UTF-8 by another name", "text/plain; charset=utf8", "café", "café"},
		{"Latin-1", `text/html; Charset="ISO-8859-1"`, "caf\xe9", "café"},
		{"UTF-16", "text/plain; charset=utf-16le", "h\x00i\x00", "hi"},
		{"Shift JIS", "text/plain; charset=Shift_JIS", "\x93\xfa", "日"},
		{"half a character", "text/plain; charset=Shift_JIS", "\x93", refused},
		{"an unknown name", "text/plain; charset=other", "a", refused},
	} {
		got, err := DecodeCharset(row.contentType, []byte(row.body))
		if err != nil {
			got = []byte(refused)
		}
		if string(got) != row.want {
			t.Errorf("%s: got %q, want %q", row.reason, got, row.want)
		}
	}
}
