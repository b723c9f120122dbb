package codec

import (
	"slices"
	"strconv"

	"github.com/theory/jsonpath/spec"
)

// Span is where a value that a Path selects stands in a JSON text.
type Span struct {
	Start, End int
	Kind       Kind
}

// Spans is Select without a tree, which for a large document takes many times its memory. It
// leaves out a match within another, and gives found the path of each, which is valid only during
// the call. It reports false if the text is not one JSON value, or if the path needs a tree,
// as a filter, a slice or an index from the end does.
func (p *Path) Spans(text string, maxDepth int, found func(span Span, path []byte)) bool {
	for _, segment := range p.segments {
		for _, selector := range segment.Selectors() {
			switch selector := selector.(type) {
			case spec.Name, spec.WildcardSelector:
			case spec.Index:
				if selector < 0 {
					return false
				}
			default:
				return false
			}
		}
	}
	s := spanScanner{Scanner: NewScanner(text, maxDepth), segments: p.segments, found: found, path: []byte("$"), states: []int{0}}
	s.value(0)
	return s.Finish() == nil
}

// spanScanner keeps its states and path as selection does.
type spanScanner struct {
	Scanner
	segments []*spec.Segment
	found    func(Span, []byte)
	path     []byte
	states   []int
}

// value reads a value whose states are those from first on. With none it only checks the text.
func (s *spanScanner) value(first int) {
	kind, _ := s.Value()
	start, end, pathEnd := s.Start, len(s.states), len(s.path)
	matched := slices.Contains(s.states[first:], len(s.segments))
	if matched {
		first = end
	}
	for i := 0; kind == Array || kind == Object; i++ {
		key, more := "", false
		if kind == Array {
			more = s.NextItem()
		} else {
			key, more = s.NextKey()
		}
		if !more {
			break
		}
		for _, state := range s.states[first:end] {
			if s.segments[state].IsDescendant() && !slices.Contains(s.states[end:], state) {
				s.states = append(s.states, state)
			}
			if selectsChild(s.segments[state], kind, key, i) && !slices.Contains(s.states[end:], state+1) {
				s.states = append(s.states, state+1)
			}
		}
		if len(s.states) > end && kind == Object {
			s.path = appendChild(s.path, key)
		} else if len(s.states) > end {
			s.path = append(strconv.AppendInt(append(s.path, '['), int64(i), 10), ']')
		}
		s.value(end)
		s.states, s.path = s.states[:end], s.path[:pathEnd]
	}
	if matched && !s.Failed() {
		s.found(Span{start, s.End, kind}, s.path)
	}
}

func selectsChild(segment *spec.Segment, parent Kind, key string, index int) bool {
	return slices.ContainsFunc(segment.Selectors(), func(selector spec.Selector) bool {
		switch selector := selector.(type) {
		case spec.Name:
			return parent == Object && string(selector) == key
		case spec.Index:
			return parent == Array && int(selector) == index
		}
		return true
	})
}
