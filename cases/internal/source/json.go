package source

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
)

// maxDepth bounds the recursion of everything that walks a tree.
const maxDepth = 2000

const fenceRemedy = "remove the Markdown fence around the file's content"

// Line is a line of a file that is not blank.
type Line struct {
	Number int
	Text   string
}

// Lines yields the lines of f that are not blank, without their ends.
func (f *File) Lines() iter.Seq[Line] {
	return func(yield func(Line) bool) {
		number := 0
		for text := range strings.SplitSeq(f.Text, "\n") {
			number++
			if strings.TrimSpace(text) != "" && !yield(Line{number, text}) {
				return
			}
		}
	}
}

// ParseJSON reads f as one JSON value.
func (f *File) ParseJSON() (*Node, error) {
	return f.parseJSON(Line{1, f.Text}, "a file with a case on each line needs the extension .jsonl")
}

// ParseLine reads one line of JSON Lines.
func (f *File) ParseLine(line Line) (*Node, error) {
	// Files that were joined with cat keep their byte order marks.
	line.Text = strings.TrimPrefix(line.Text, "\ufeff")
	return f.parseJSON(line, "write one case on each line, with no comma after it")
}

func (f *File) parseJSON(from Line, surplus string) (*Node, error) {
	p := jsonParser{file: f, text: from.Text, line: int32(from.Number), column: 1}
	root, err := p.value(0)
	if p.skipSpace(); err == nil && p.at < len(p.text) {
		return nil, p.fault("more text follows the JSON value", surplus)
	}
	return root, err
}

type jsonParser struct {
	file *File
	text string
	at   int
	// column is that of the offset counted, so a long line is counted only once.
	line, column int32
	counted      int
}

func (p *jsonParser) node() *Node {
	p.column += int32(utf8.RuneCountInString(p.text[p.counted:p.at]))
	p.counted = p.at
	return &Node{JSON: true, Line: p.line, Column: p.column, File: p.file}
}

func (p *jsonParser) fault(message, remedy string) error {
	rest := p.text[p.at:]
	switch {
	case rest == "" && IsLines(p.file.Path):
		message, remedy = "the line ends too soon", "in JSON Lines each case stands whole on one line"
	case rest == "":
		message, remedy = "the file ends too soon", "close every string and bracket; was the file cut short?"
	case strings.HasPrefix(rest, "```"):
		remedy = fenceRemedy
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"), rest[0] == '#':
		message, remedy = "a comment", "remove it, or write the file as YAML"
	}
	return p.node().Errorf("invalid JSON: %s", message).Hint("%s", remedy)
}

func (p *jsonParser) skipSpace() {
	for ; p.at < len(p.text); p.at++ {
		switch p.text[p.at] {
		case '\n':
			p.line, p.column, p.counted = p.line+1, 1, p.at+1
		case ' ', '\t', '\r':
		default:
			return
		}
	}
}

// next reports whether c is the next character that is not a space.
func (p *jsonParser) next(c byte) bool {
	p.skipSpace()
	return p.at < len(p.text) && p.text[p.at] == c
}

func (p *jsonParser) take(c byte) bool {
	found := p.next(c)
	if found {
		p.at++
	}
	return found
}

func (p *jsonParser) value(depth int) (*Node, error) {
	p.skipSpace()
	n := p.node()
	switch {
	case depth > maxDepth:
		return nil, tooDeep(n)
	case p.next('"'):
		return n, p.string(n)
	case p.take('['):
		n.Kind, n.Flow = List, true
		return n, p.entries(']', func() error {
			item, err := p.value(depth + 1)
			n.Items = append(n.Items, item)
			return err
		})
	case p.take('{'):
		n.Kind, n.Flow = Map, true
		if err := p.entries('}', func() error { return p.member(n, depth) }); err != nil {
			return nil, err
		}
		return n, repeated(n.Pairs)
	}
	n.Text = p.text[p.at:]
	if end := strings.IndexAny(n.Text, ",]} \t\r\n"); end >= 0 {
		n.Text = n.Text[:end]
	}
	if n.Text != "true" && n.Text != "false" && n.Text != "null" && !codec.IsNumber(n.Text) {
		return nil, p.fault("expected a value", "write a number, true, false, null, or text in double quotes")
	}
	p.at += len(n.Text)
	return n, nil
}

func tooDeep(n *Node) error {
	return n.Errorf("values are nested more than %d deep", maxDepth).Hint("keep such data in a file of its own, and give it as {file: PATH}")
}

func (p *jsonParser) entries(closer byte, entry func() error) error {
	for first := true; !p.take(closer); first = false {
		if !first && !p.take(',') {
			return p.fault(`expected "," or "`+string(closer)+`"`, "add the missing comma or bracket before this")
		}
		if p.next(closer) {
			return p.fault("a comma follows the last entry", "remove the comma before this")
		}
		if err := entry(); err != nil {
			return err
		}
	}
	return nil
}

func (p *jsonParser) member(n *Node, depth int) error {
	if !p.next('"') {
		return p.fault("expected a key", "write the key in double quotes")
	}
	key := p.node()
	if err := p.string(key); err != nil {
		return err
	}
	if !p.take(':') {
		return p.fault(`expected ":"`, "put a colon between the key and its value")
	}
	value, err := p.value(depth + 1)
	n.Pairs = append(n.Pairs, Pair{key, value})
	return err
}

func (p *jsonParser) string(n *Node) error {
	start, escaped := p.at, false
	for p.at++; p.at < len(p.text) && p.text[p.at] >= ' '; p.at++ {
		switch p.text[p.at] {
		case '\\':
			escaped = true
			p.at = min(p.at+1, len(p.text)-1)
		case '"':
			p.at++
			n.Quoted, n.Text = true, p.text[start+1:p.at-1]
			if escaped {
				value, err := codec.ParseJSON([]byte(p.text[start:p.at]), 1)
				if err != nil {
					return n.Errorf("invalid JSON: the string has an unknown escape").Hint(`write a backslash as \\`)
				}
				n.Text = value.Text
			}
			return nil
		}
	}
	return p.fault("the string is not closed, or holds a control character", `close it, or write \n, \t or \u001b`)
}
