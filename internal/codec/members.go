package codec

import "slices"

// Without returns an object that has the members of v, except those with these keys.
func Without(v *Value, keys ...string) *Value {
	return NewObject(slices.DeleteFunc(slices.Clone(v.Members), func(m Member) bool { return slices.Contains(keys, m.Key) })...)
}

// With returns an object that has the members of v, and value as the member named key. A
// member that v has keeps its place. v may be nil.
func With(v *Value, key string, value *Value) *Value {
	object := NewObject()
	if v != nil {
		object.Members = slices.Clone(v.Members)
	}
	for i, m := range slices.Backward(object.Members) {
		if m.Key == key {
			object.Members[i].Value = value
			return object
		}
	}
	return object.Add(key, value)
}
