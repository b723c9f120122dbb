package codec

import (
	"bytes"
	"fmt"
	"mime"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// DecodeCharset returns a body as UTF-8, read as a browser reads the charset that its
// content type declares. A body that declares none, or UTF-8, is returned as it is.
// An unknown charset is an error, and so are bytes that the charset does not have.
func DecodeCharset(contentType string, body []byte) ([]byte, error) {
	_, parameters, _ := mime.ParseMediaType(contentType) // A malformed type declares nothing.
	name := parameters["charset"]
	if name == "" {
		return body, nil
	}
	charset, _ := htmlindex.Get(name) // It is nil for an unknown name.
	return toUTF8(charset, name, body)
}

// UTF16Readings returns the Latin text that a reader of UTF-16 finds in data, in either
// byte order. Any two bytes are some character, so the others become line breaks.
func UTF16Readings(data []byte) (texts [][]byte) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		text, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data) // It replaces what it cannot read.
		texts = append(texts, bytes.Map(func(r rune) rune {
			if r > 0xFF {
				return '\n'
			}
			return r
		}, text))
	}
	return texts
}

func toUTF8(charset encoding.Encoding, name string, data []byte) ([]byte, error) {
	switch charset {
	case nil:
		return nil, fmt.Errorf("unknown charset %q", name)
	case unicode.UTF8:
		return data, nil
	}
	// A decoder gives U+FFFD for every bad byte, which would make different bytes equal.
	text, err := charset.NewDecoder().Bytes(data)
	if err != nil || bytes.ContainsRune(text, utf8.RuneError) {
		return nil, fmt.Errorf("not valid in the charset %q", name)
	}
	return text, nil
}
