package codec

import (
	"strings"
)

// ParseJSON reads exactly one JSON value, nested at most maxDepth deep (1,000
// if that is 0). It keeps what encoding/json folds away: duplicate keys, number
// literals, and lone surrogates, which it stores in their three-byte form.
// Invalid UTF-8 and trailing text are errors.
func ParseJSON(data []byte, maxDepth int) (*Value, error) {
	return ParseJSONText(string(data), maxDepth)
}

// ParseJSONText is ParseJSON without a copy: the tree's strings are parts of text.
func ParseJSONText(text string, maxDepth int) (*Value, error) {
	p := parser{Scanner: NewScanner(text, maxDepth)}
	v := p.value()
	if err := p.Finish(); err != nil {
		return nil, err
	}
	return v, nil
}

// ParseJSONLines reads one value from each line that is not blank, into an
// array. Text without any value is an error.
func ParseJSONLines(data []byte, maxDepth int) (*Value, error) {
	whole := string(data)
	p := parser{Scanner: NewScanner("", maxDepth)}
	list := NewArray()
	for line := range strings.SplitSeq(whole, "\n") {
		// Offsets count from the start of the whole text.
		end := p.pos + len(line)
		p.text = whole[:end]
		if p.skipSpace(); p.pos < end {
			list.Items = append(list.Items, p.value())
			if err := p.Finish(); err != nil {
				return nil, err
			}
		}
		p.pos = end + 1
	}
	if len(list.Items) == 0 {
		return nil, &SyntaxError{Offset: len(whole), Fault: NoValue, Problem: "there is no value"}
	}
	return list, nil
}

// parser builds the tree of a JSON text.
type parser struct {
	Scanner
	// Values are allocated in blocks that double in size.
	free      []Value
	blockSize int
	// The children of the containers that are open, innermost last.
	items   []*Value
	members []Member
}

func (p *parser) value() *Value {
	if len(p.free) == 0 {
		p.blockSize = min(max(4, 2*p.blockSize), 1024)
		p.free = make([]Value, p.blockSize)
	}
	v := &p.free[0]
	p.free = p.free[1:]
	switch v.Kind, v.Text = p.Value(); v.Kind {
	case Array:
		start := len(p.items)
		for p.NextItem() {
			item := p.value()
			p.items = append(p.items, item)
		}
		v.Items, p.items = append(v.Items, p.items[start:]...), p.items[:start]
	case Object:
		start := len(p.members)
		for key, ok := p.NextKey(); ok; key, ok = p.NextKey() {
			member := Member{key, p.value()}
			p.members = append(p.members, member)
		}
		v.Members, p.members = append(v.Members, p.members[start:]...), p.members[:start]
	}
	return v
}
