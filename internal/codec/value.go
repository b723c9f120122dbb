// Package codec turns bodies, streams and files into data that can be compared
// exactly, and writes data as JSON and YAML. format.go lists the formats.
//
// A decoder fails on whatever it cannot keep, and the caller then compares bytes.
// A lenient decoder would make a broken reply equal to a good one.
package codec

import "strconv"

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
	clone.Kind, clone.Text = v.Kind, v.Text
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
