// Package wire decodes bodies into data that can be compared exactly.
package wire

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
	// Text is a string's content or the literal of a number or boolean. A mask
	// may put a label such as "<masked>" here on any kind, so that the value is
	// hidden while its type still counts.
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
