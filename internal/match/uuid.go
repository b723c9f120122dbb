// Package match recognises requests by pattern, and UUIDs and dates in text.
package match

import (
	"iter"
	"strings"
)

// NilUUID is what a program prints when it forgot to make an id.
const NilUUID = "00000000-0000-0000-0000-000000000000"

// UUIDs yields the start and end of each UUID in text that accept takes. They do
// not overlap. A nil accept takes all.
func UUIDs(text string, accept func(start, end int) bool) iter.Seq2[int, int] {
	const firstDash = 8
	return func(yield func(start, end int) bool) {
		for start := 0; start+len(NilUUID) <= len(text); start++ {
			dash := strings.IndexByte(text[start+firstDash:], '-')
			start += dash
			end := start + len(NilUUID)
			if dash < 0 || end > len(text) {
				return
			}
			if IsUUID(text[start:end]) && (accept == nil || accept(start, end)) {
				if !yield(start, end) {
					return
				}
				start = end - 1
			}
		}
	}
}

// IsUUID reports whether all of text is a UUID, in either letter case.
func IsUUID(text string) bool {
	if len(text) != len(NilUUID) {
		return false
	}
	for i := range len(NilUUID) {
		c := text[i]
		isHex := '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f'
		if NilUUID[i] == '-' && c != '-' || NilUUID[i] != '-' && !isHex {
			return false
		}
	}
	return true
}
