package codec

import (
	"slices"
	"strconv"
	"strings"
)

// Equal reports whether two values mean the same. The order of distinct keys is
// ignored, while duplicate keys and their order count; numbers compare by exact
// decimal value, and labels by their text. Nil equals only nil.
func Equal(a, b *Value) bool {
	if a == b {
		return true
	}
	if a == nil || b == nil || a.Kind != b.Kind || len(a.Items) != len(b.Items) || len(a.Members) != len(b.Members) {
		return false
	}
	if a.Text != b.Text && a.canonicalText() != b.canonicalText() {
		return false
	}
	for i, item := range a.Items {
		if !Equal(item, b.Items[i]) {
			return false
		}
	}
	left, right := a.Members, b.Members
	if !sameKeys(left, right) {
		if left, right = sortedMembers(left), sortedMembers(right); !sameKeys(left, right) {
			return false
		}
	}
	for i, m := range left {
		if !Equal(m.Value, right[i].Value) {
			return false
		}
	}
	return true
}

func (v *Value) canonicalText() string {
	switch {
	case v.Kind == Number:
		return canonicalNumber(v.Text)
	case v.Kind == Null && v.Text == "null":
		return ""
	}
	return v.Text
}

func sameKeys(a, b []Member) bool {
	return slices.EqualFunc(a, b, func(x, y Member) bool { return x.Key == y.Key })
}

func sortedMembers(members []Member) []Member {
	byKey := func(a, b Member) int { return strings.Compare(a.Key, b.Key) }
	if slices.IsSortedFunc(members, byKey) {
		return members
	}
	members = slices.Clone(members)
	slices.SortStableFunc(members, byKey)
	return members
}

// Hash is alike for Equal values, and the same in every process. It is not
// cryptographic: confirm a match with Equal.
func Hash(v *Value) uint64 {
	if v == nil {
		return 0
	}
	h := hashText(uint64(v.Kind)+1, v.canonicalText())
	for _, item := range v.Items {
		h = scramble(h ^ Hash(item))
	}
	// A sum ignores the order of keys without sorting them.
	var sum uint64
	for _, m := range v.Members {
		sum += hashText(Hash(m.Value), m.Key)
	}
	return scramble(h + sum)
}

// hashText is FNV-1a from a seed.
func hashText(seed uint64, text string) uint64 {
	h := scramble(seed)
	for i := range len(text) {
		h = (h ^ uint64(text[i])) * 0x100000001b3
	}
	return scramble(h)
}

// scramble is a step of SplitMix64.
func scramble(h uint64) uint64 {
	h += 0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// Canonical returns text that Equal values share with no others. It reads like
// JSON with sorted keys, but is meant as a key and not for display.
func Canonical(v *Value) string { return string(appendCanonical(nil, v)) }

func appendCanonical(out []byte, v *Value) []byte {
	if v == nil {
		return out
	}
	switch text := v.canonicalText(); {
	case v.Kind == String:
		return strconv.AppendQuote(out, text)
	case v.Kind == Null && text == "":
		return append(out, "null"...)
	case v.Kind == Bool && (text == "true" || text == "false"), v.Kind == Number && IsNumber(text):
		return append(out, text...)
	case text != "" || v.Kind < String:
		out = strconv.AppendQuote(append(out, v.Kind.String()...), text)
	}
	switch v.Kind {
	case Array:
		out = append(out, '[')
		for i, item := range v.Items {
			out = appendCanonical(appendBreak(out, i > 0, -1), item)
		}
		out = append(out, ']')
	case Object:
		out = append(out, '{')
		for i, m := range sortedMembers(v.Members) {
			out = strconv.AppendQuote(appendBreak(out, i > 0, -1), m.Key)
			out = appendCanonical(append(out, ':'), m.Value)
		}
		out = append(out, '}')
	}
	return out
}
