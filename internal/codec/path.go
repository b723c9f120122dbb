package codec

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"

	"github.com/lockstep/lockstep/internal/remedy"
)

// Path is a JSONPath query (RFC 9535). It is safe for concurrent use.
type Path struct {
	text     string
	segments []*spec.Segment
}

// Match is a value that a Path selected, and where it stands.
type Match struct {
	// Parent is nil for the root. Index is the place in its Items or Members.
	Value, Parent *Value
	Index         int
	Path          string
}

var pathParser = sync.OnceValue(func() *jsonpath.Parser { return jsonpath.NewParser() })

// ParsePath reads a JSONPath. Its error suggests the right spelling for the
// usual mistakes.
func ParsePath(expr string) (*Path, error) {
	parsed, err := pathParser().Parse(expr)
	if err == nil {
		return &Path{text: expr, segments: parsed.Query().Segments()}, nil
	}
	err = fmt.Errorf("invalid JSONPath %q: %s", expr, strings.TrimPrefix(err.Error(), "jsonpath: "))
	if repaired := repairPath(expr); repaired != "" {
		return nil, remedy.Add(err, "write %s", repaired)
	}
	return nil, err
}

var dottedName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\.\.?[^.\[\]*]+`) })

// repairPath adds a missing "$", and brackets to names that need them. It
// returns "" unless that makes the path valid.
func repairPath(expr string) string {
	switch {
	case expr == "" || expr == ".":
		return "$"
	case expr[0] == '.' || expr[0] == '[':
		expr = "$" + expr
	case expr[0] != '$':
		expr = "$." + expr
	}
	expr = dottedName().ReplaceAllStringFunc(expr, func(step string) string {
		name := strings.TrimLeft(step, ".")
		if isPlainName(name) {
			return step
		}
		descent := ""
		if strings.HasPrefix(step, "..") {
			descent = ".."
		}
		if skipDigits(name, 0) == len(name) {
			return descent + "[" + name + "]"
		}
		return ChildPath(descent, name)
	})
	if _, err := pathParser().Parse(expr); err != nil {
		return ""
	}
	return expr
}

// String returns the path as it was written.
func (p *Path) String() string { return p.text }

// Singular reports whether the path names one place, as $.a[0] does and $.a[*]
// does not.
func (p *Path) Singular() bool { return spec.Query(true, p.segments...).Singular() != nil }

// ChildPath returns the path of an object's member: $.id, or $['content-type'].
func ChildPath(parent, key string) string { return string(appendChild([]byte(parent), key)) }

func appendChild(path []byte, key string) []byte {
	if isPlainName(key) {
		return append(append(path, '.'), key...)
	}
	return append(appendQuoted(append(path, '['), key, '\''), ']')
}

func isPlainName(key string) bool {
	for i := range len(key) {
		c := key[i]
		if letter := 'a' <= c|0x20 && c|0x20 <= 'z'; !letter && c != '_' && (i == 0 || !isDigit(c)) {
			return false
		}
	}
	return key != ""
}

// Select returns the matches in document order, each once, and a parent before
// its children. A name matches every duplicate of its key. Comparisons inside a
// filter use float64.
func (p *Path) Select(root *Value) []Match {
	if root == nil {
		return nil
	}
	s := selection{segments: p.segments, root: root, path: []byte("$"), states: []int{0}}
	s.visit(Match{Value: root}, 0)
	return s.matches
}

// Query returns the values that RFC 9535 lists, in its order: $[2,0] gives the third item
// and then the first, and $[0,0] gives one item twice. It fails on a list that grows
// far beyond the document, as it can with several descents.
func (p *Path) Query(root *Value) ([]*Value, error) {
	if root == nil {
		return nil, nil
	}
	s, nodes := selection{root: root}, []*Value{root}
	left := budget(2 * maxValues)
	for _, segment := range p.segments {
		var next []*Value
		var visit func(v *Value) error
		visit = func(v *Value) error {
			size := len(v.Items) + len(v.Members)
			if left.spend(size*len(segment.Selectors())) != nil {
				return fmt.Errorf("the JSONPath %s visits too many values; make it narrower", p)
			}
			for _, selector := range segment.Selectors() {
				first := len(next)
				for i := range size {
					if s.selects(selector, v, i) {
						next = append(next, v.child(i))
					}
				}
				if slice, ok := selector.(spec.SliceSelector); ok && slice.Step() < 0 {
					slices.Reverse(next[first:])
				}
			}
			for i := 0; i < size && segment.IsDescendant(); i++ {
				if err := visit(v.child(i)); err != nil {
					return err
				}
			}
			return nil
		}
		for _, v := range nodes {
			if err := visit(v); err != nil {
				return nil, err
			}
		}
		nodes = next
	}
	return nodes, nil
}

// A selection walks the document once, carrying for each value the numbers of
// the segments that could apply to it. The library's own evaluator would need a
// copy of the document for each query, and loses order and duplicate keys.
type selection struct {
	segments []*spec.Segment
	root     *Value
	matches  []Match

	// Both are stacks that grow with the walk.
	path   []byte
	states []int

	// converted holds containers as the library's filters need them.
	converted map[*Value]any
}

// visit takes a value whose states, in rising order, are those from first on.
func (s *selection) visit(at Match, first int) {
	end, pathEnd, v := len(s.states), len(s.path), at.Value
	if s.states[end-1] == len(s.segments) {
		at.Path = string(s.path)
		s.matches = append(s.matches, at)
		if first == end-1 {
			return
		}
	}
	for i := range len(v.Items) + len(v.Members) {
		for _, state := range s.states[first:end] {
			if state == len(s.segments) {
				break
			}
			segment := s.segments[state]
			if segment.IsDescendant() && (len(s.states) == end || s.states[len(s.states)-1] != state) {
				s.states = append(s.states, state)
			}
			if slices.ContainsFunc(segment.Selectors(), func(selector spec.Selector) bool { return s.selects(selector, v, i) }) {
				s.states = append(s.states, state+1)
			}
		}
		if len(s.states) == end {
			continue
		}
		if v.Kind == Object {
			s.path = appendChild(s.path, v.Members[i].Key)
		} else {
			s.path = append(strconv.AppendInt(append(s.path, '['), int64(i), 10), ']')
		}
		s.visit(Match{Value: v.child(i), Parent: v, Index: i}, end)
		s.path, s.states = s.path[:pathEnd], s.states[:end]
	}
}

func (v *Value) child(i int) *Value {
	if v.Kind == Object {
		return v.Members[i].Value
	}
	return v.Items[i]
}

func (s *selection) selects(selector spec.Selector, parent *Value, i int) bool {
	switch selector := selector.(type) {
	case spec.Name:
		return parent.Kind == Object && parent.Members[i].Key == string(selector)
	case spec.WildcardSelector:
		return true
	case spec.Index:
		return parent.Kind == Array && (i == int(selector) || i == len(parent.Items)+int(selector))
	case spec.SliceSelector:
		return parent.Kind == Array && inSlice(selector, len(parent.Items), i)
	case *spec.FilterSelector:
		return s.passes(selector, parent.child(i))
	}
	return false
}

func inSlice(slice spec.SliceSelector, length, i int) bool {
	lower, upper := slice.Bounds(length)
	step := slice.Step()
	if step < 0 {
		return lower < i && i <= upper && (upper-i)%step == 0
	}
	return lower <= i && i < upper && (i-lower)%step == 0
}

func (s *selection) passes(filter *spec.FilterSelector, v *Value) (passed bool) {
	// The library panics on some operands that are absent, which the RFC says
	// make a test false.
	defer func() {
		if recover() != nil {
			passed = false
		}
	}()
	if s.converted == nil {
		s.converted = map[*Value]any{}
	}
	return filter.Eval(s.convert(v), s.convert(s.root))
}

func (s *selection) convert(v *Value) any {
	switch v.Kind {
	case Null:
		return nil
	case Bool:
		return v.Text == "true"
	case String:
		return v.Text
	case Number:
		if !IsNumber(v.Text) {
			return v.Text
		}
		f, _ := strconv.ParseFloat(v.Text, 64) // Out of range is an infinity, which still orders.
		return f
	}
	if done, ok := s.converted[v]; ok {
		return done
	}
	if v.Kind == Array {
		items := make([]any, len(v.Items))
		for i, item := range v.Items {
			items[i] = s.convert(item)
		}
		s.converted[v] = items
		return items
	}
	members := make(map[string]any, len(v.Members))
	for _, m := range v.Members {
		members[m.Key] = s.convert(m.Value)
	}
	s.converted[v] = members
	return members
}

// NeededNames returns member names, of plain letters and digits, without which the path selects nothing.
func (p *Path) NeededNames() (names []string) {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	for _, segment := range p.segments {
		if selectors := segment.Selectors(); len(selectors) == 1 {
			if name, ok := selectors[0].(spec.Name); ok && strings.Trim(string(name), plain) == "" {
				names = append(names, string(name))
			}
		}
	}
	return names
}
