// Package codec turns bodies, streams and files into data that can be compared
// exactly, and writes data as JSON and YAML. format.go lists the formats.
//
// A decoder fails on whatever it cannot keep, and the caller then compares bytes.
// A lenient decoder would make a broken reply equal to a good one.
package codec

import (
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds are those of JSON; every other format is mapped onto them.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

var kindNames = [...]string{"null", "boolean", "number", "string", "array", "object"}

func (k Kind) String() string { return kindNames[k] }

// Value is a document tree that loses nothing a comparison could need:
// numbers keep their literal, objects their order and duplicate keys, and
// strings any bytes.
type Value struct {
	Kind Kind
	// Spelling is set by lockstep while it compares. Leave it zero.
	Spelling Spelling `json:"-"`
	// Text is a string's content or the literal of a number or boolean. A mask
	// may put a label such as "<masked>" here on any kind, so that the value is
	// hidden while its type still counts. A list with a label is compared by that alone.
	Text    string
	Items   []*Value
	Members []Member
}

// Member is one key of an object.
type Member struct {
	Key   string
	Value *Value
}

// NewString returns a string Value.
func NewString(text string) *Value { return &Value{Kind: String, Text: text} }

// Get returns the last member named key, or nil.
func (v *Value) Get(key string) *Value {
	if v == nil {
		return nil
	}
	for i := len(v.Members) - 1; i >= 0; i-- {
		if v.Members[i].Key == key {
			return v.Members[i].Value
		}
	}
	return nil
}

// NewInt returns a number Value.
func NewInt(n int64) *Value { return &Value{Kind: Number, Text: strconv.FormatInt(n, 10)} }

// NewBool returns a boolean Value.
func NewBool(b bool) *Value { return &Value{Kind: Bool, Text: strconv.FormatBool(b)} }

// NewArray returns an array Value.
func NewArray(items ...*Value) *Value { return &Value{Kind: Array, Items: items} }

// NewObject returns an object Value.
func NewObject(members ...Member) *Value { return &Value{Kind: Object, Members: members} }

// Add appends a member to an object, and returns the object.
func (v *Value) Add(key string, value *Value) *Value {
	v.Members = append(v.Members, Member{Key: key, Value: value})
	return v
}

// Clone returns a copy that shares nothing that can be changed.
func (v *Value) Clone() *Value {
	if v == nil {
		return nil
	}
	clone := new(Value)
	v.copyTo(clone)
	return clone
}

func (v *Value) copyTo(clone *Value) {
	*clone = *v
	clone.Items, clone.Members = nil, nil
	if len(v.Items) > 0 {
		values := make([]Value, len(v.Items))
		clone.Items = make([]*Value, len(v.Items))
		for i, item := range v.Items {
			item.copyTo(&values[i])
			clone.Items[i] = &values[i]
		}
	}
	if len(v.Members) > 0 {
		values := make([]Value, len(v.Members))
		clone.Members = make([]Member, len(v.Members))
		for i, m := range v.Members {
			m.Value.copyTo(&values[i])
			clone.Members[i] = Member{Key: m.Key, Value: &values[i]}
		}
	}
}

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
	if a.isLabelledList() {
		return true
	}
	left, right := a.Members, b.Members
	if !sameKeys(left, right) {
		if left, right = sortedMembers(left), sortedMembers(right); !sameKeys(left, right) {
			return false
		}
	}
	return slices.EqualFunc(a.Items, b.Items, Equal) &&
		slices.EqualFunc(left, right, func(x, y Member) bool { return Equal(x.Value, y.Value) })
}

func (v *Value) isLabelledList() bool { return v.Kind == Array && v.Text != "" }

// comparedItems leaves out the samples behind the label of an image's pixels.
func (v *Value) comparedItems() []*Value {
	if v.isLabelledList() {
		return nil
	}
	return v.Items
}

func (v *Value) canonicalText() string {
	switch {
	case v.Kind == Number && !v.Spelling.exact:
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
	for _, item := range v.comparedItems() {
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
		for i, item := range v.comparedItems() {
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

// Arithmetic on a number costs time and memory by its digits and its exponent.
const maxDecimalDigits = 10_000

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func skipDigits(s string, i int) int {
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

// numberLength returns the length of the JSON number that starts s, or 0.
func numberLength(s string) int {
	start := 0
	if strings.HasPrefix(s, "-") {
		start++
	}
	i := skipDigits(s, start)
	if i == start || s[start] == '0' && i > start+1 {
		return 0
	}
	if i < len(s) && s[i] == '.' {
		start = i + 1
		if i = skipDigits(s, start); i == start {
			return 0
		}
	}
	if i < len(s) && (s[i] == 'e' || s[i] == 'E') {
		start = i + 1
		if start < len(s) && (s[start] == '+' || s[start] == '-') {
			start++
		}
		if i = skipDigits(s, start); i == start {
			return 0
		}
	}
	return i
}

// IsNumber reports whether text is a JSON number.
func IsNumber(text string) bool { return text != "" && numberLength(text) == len(text) }

// canonicalNumber gives one spelling to all literals of one value: significant
// digits, then any exponent. It returns a label as it is.
func canonicalNumber(text string) string {
	if !IsNumber(text) {
		return text
	}
	mantissa, exponent := text, "0"
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		mantissa, exponent = text[:i], text[i+1:]
	} else if text[len(text)-1] != '0' && !strings.Contains(text, ".") {
		return text
	}
	sign := ""
	if mantissa[0] == '-' {
		sign, mantissa = "-", mantissa[1:]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	shift := int64(len(digits) - len(significant) - len(fraction))
	if e, err := strconv.ParseInt(exponent, 10, 62); err == nil {
		exponent = strconv.FormatInt(e+shift, 10)
	} else if len(exponent) <= maxDecimalDigits {
		e, _ := new(big.Int).SetString(exponent, 10)
		exponent = e.Add(e, big.NewInt(shift)).String()
	} else {
		return text
	}
	if exponent == "0" {
		return sign + significant
	}
	return sign + significant + "e" + exponent
}

// Decimal returns a number's exact value. It reports false for anything else,
// for a mask's label, and beyond 10,000 digits or an exponent of that size.
func Decimal(v *Value) (*big.Rat, bool) {
	if v == nil || v.Kind != Number || !IsNumber(v.Text) {
		return nil, false
	}
	text := canonicalNumber(v.Text)
	if len(text) > maxDecimalDigits {
		return nil, false
	}
	if i := strings.IndexByte(text, 'e'); i >= 0 {
		if e, err := strconv.Atoi(text[i+1:]); err != nil || e > maxDecimalDigits || e < -maxDecimalDigits {
			return nil, false
		}
	}
	return new(big.Rat).SetString(text)
}
