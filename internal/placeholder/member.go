package placeholder

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// Member returns the part of value at a path such as "user.tags[0]", or null.
func Member(value *codec.Value, path string) *codec.Value {
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		if index, err := strconv.Atoi(key); err == nil && value != nil && index >= 0 && index < len(value.Items) {
			value = value.Items[index]
		} else {
			value = value.Get(key)
		}
	}
	return cmp.Or(value, &codec.Value{Kind: codec.Null})
}
