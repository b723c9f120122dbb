package codec

import (
	"maps"
	"slices"
)

// MethodNames returns the names of all methods, sorted.
func (s *Schema) MethodNames() []string {
	if s == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(s.methods))
}
