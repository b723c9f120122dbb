package differ

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	excerptBytes = 2000
	// ellipsis stands wherever text was left out.
	ellipsis = "…"
)

// Excerpt returns the start of data as valid UTF-8, with any other byte written
// as \xNN, and reports whether it had to leave something out.
func Excerpt(data []byte) (text string, cut bool) {
	if len(data) <= excerptBytes {
		return readable(data), false
	}
	return readable(data[:runeStart(data, excerptBytes)]) + ellipsis, true
}

// runeStart moves offset back to the start of the character that it is in.
func runeStart[Text string | []byte](data Text, offset int) int {
	for i := offset; i >= 0 && i > offset-utf8.UTFMax; i-- {
		if i == len(data) || utf8.RuneStart(data[i]) {
			return i
		}
	}
	return offset
}

func readable(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var text strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, `\x%02x`, data[0])
		} else {
			text.Write(data[:size])
		}
		data = data[size:]
	}
	return text.String()
}

// Fingerprint returns a short digest of parts that is the same everywhere.
// Where one part ends and the next begins counts.
func Fingerprint(parts ...string) string {
	hash := sha256.New()
	var size [8]byte
	for _, part := range parts {
		binary.BigEndian.PutUint64(size[:], uint64(len(part)))
		hash.Write(size[:])
		io.WriteString(hash, part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
