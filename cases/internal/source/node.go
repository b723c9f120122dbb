// Package source reads YAML, JSON and JSON Lines into one kind of tree, in
// which every scalar is as it was typed and every node knows its place.
package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Kind is the shape of a Node.
type Kind uint8

// The kinds of node.
const (
	Scalar Kind = iota
	List
	Map
)

// Node is a value in a file. Aliases make the tree share nodes, so a node must
// not be changed once it has been read.
type Node struct {
	Kind Kind
	// Quoted marks a scalar that can only be a string.
	Quoted bool
	// Flow marks a list or mapping that is written in brackets.
	Flow bool
	// Shared marks a node that many cases may reach, and is worth a cache.
	Shared bool
	// JSON marks a node that was read as JSON, where null is never text.
	JSON bool
	// Line and Column count from 1, the latter in characters.
	Line, Column int32
	File         *File

	Text  string
	Items []*Node
	Pairs []Pair
}

// Pair is one entry of a mapping. Its key is a scalar, and is not repeated.
type Pair struct {
	Key, Value *Node
}

// Find returns the entry of a mapping with this key, or a zero Pair.
func (n *Node) Find(key string) Pair {
	if n != nil {
		for _, p := range n.Pairs {
			if p.Key.Text == key {
				return p
			}
		}
	}
	return Pair{}
}

// Get returns the value of a key, or nil if the key is absent or null.
func (n *Node) Get(key string) *Node {
	if value := n.Find(key).Value; !value.IsNull() {
		return value
	}
	return nil
}

// IsNull reports whether n is nil or any spelling of null.
func (n *Node) IsNull() bool {
	if n == nil {
		return true
	}
	if n.Kind != Scalar || n.Quoted {
		return false
	}
	return n.Text == "" || n.Text == "~" || n.Text == "null" || n.Text == "Null" || n.Text == "NULL"
}

// Share marks n and everything in it as Shared.
func (n *Node) Share() {
	if n == nil || n.Shared {
		return
	}
	n.Shared = true
	for _, item := range n.Items {
		item.Share()
	}
	for _, p := range n.Pairs {
		p.Value.Share()
	}
}

// Derive returns an empty node of this kind, at n's place.
func (n *Node) Derive(kind Kind) *Node {
	return &Node{Kind: kind, Line: n.Line, Column: n.Column, File: n.File}
}

// String returns a string scalar at n's place.
func (n *Node) String(text string) *Node {
	s := n.Derive(Scalar)
	s.Text, s.Quoted = text, true
	return s
}

// Equal reports whether two trees say the same, wherever they stand.
func Equal(a, b *Node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Kind == b.Kind && a.Text == b.Text && a.Quoted == b.Quoted &&
		slices.EqualFunc(a.Items, b.Items, Equal) &&
		slices.EqualFunc(a.Pairs, b.Pairs, func(p, q Pair) bool { return p.Key.Text == q.Key.Text && Equal(p.Value, q.Value) })
}

// repeated returns an error for the first key that stands twice.
func repeated(pairs []Pair) error {
	seen := make(map[string]*Node, min(len(pairs), 8))
	for _, p := range pairs {
		if first := seen[p.Key.Text]; first != nil {
			return p.Key.Errorf("the key %q stands twice in one mapping", p.Key.Text).
				Hint("the first is on line %d; keep one of them", first.Line)
		}
		seen[p.Key.Text] = p.Key
	}
	return nil
}

// Error is a fault in a file, with its place and the next step.
type Error struct {
	File string
	// Line and Column are 0 for a fault of the whole file.
	Line, Column int
	Message      string
	// Source is the text of that line, unless it must not be shown.
	Source string
	Remedy string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return visible(strings.TrimSuffix(e.File+": "+e.Message+"; "+e.Remedy, "; "))
	}
	out := fmt.Sprintf("%s:%d:%d: %s", visible(e.File), e.Line, e.Column, visible(e.Message))
	if strings.TrimSpace(e.Source) == "" {
		return strings.TrimSuffix(out+"; "+visible(e.Remedy), "; ")
	}
	line, column := window([]rune(visible(e.Source)), max(e.Column-1, 0))
	number := strconv.Itoa(e.Line)
	return fmt.Sprintf("%s\n  %s | %s\n  %*s | %*s%s", out, number, line, len(number), "", column, "", strings.TrimSpace("^ "+visible(e.Remedy)))
}

// window cuts a long line down to the part around column.
func window(line []rune, column int) (string, int) {
	const before, width = 60, 120
	column = min(column, len(line))
	if len(line) > width && column > before {
		line, column = append([]rune("…"), line[column-before:]...), before+1
	}
	if len(line) > width {
		line = append(line[:width], '…')
	}
	return string(line), column
}

// visible keeps a file's text from commanding a terminal, one character for one.
func visible(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t', r == '\n':
			return ' '
		case unicode.IsControl(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Hint sets the remedy, and returns e.
func (e *Error) Hint(format string, args ...any) *Error {
	e.Remedy = fmt.Sprintf(format, args...)
	return e
}

// Errorf returns an error at n's place.
func (n *Node) Errorf(format string, args ...any) *Error {
	return n.File.Errorf(int(n.Line), int(n.Column), format, args...)
}

// Errorf returns an error at a place in f, or of all of f if line is 0.
func (f *File) Errorf(line, column int, format string, args ...any) *Error {
	return &Error{File: f.Name, Line: line, Column: column, Message: fmt.Sprintf(format, args...), Source: f.line(line)}
}

// ErrorAt returns an error at an offset into f's text.
func (f *File) ErrorAt(offset int, message string) *Error {
	line, column := f.place(min(max(offset, 0), len(f.Text)))
	return f.Errorf(line, column, "%s", message)
}
