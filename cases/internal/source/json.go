package source

import (
	"cmp"
	"iter"
	"math"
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

// parseJSON gives afterValue as the remedy for text that follows the value.
func (f *File) parseJSON(from Line, afterValue string) (*Node, error) {
	// The reader checks the depth itself, as the YAML reader does.
	r := jsonReader{Scanner: codec.NewScanner(from.Text, math.MaxInt), file: f, text: from.Text, line: int32(from.Number), column: 1}
	root, err := r.value(0)
	if err != nil {
		return nil, err
	}
	if syntax := r.Finish(); syntax != nil {
		return nil, r.explain(syntax.Fault, syntax.Offset, afterValue)
	}
	return root, nil
}

// jsonReader makes nodes of the scanner's tokens.
type jsonReader struct {
	codec.Scanner
	file *File
	text string
	// line and column are the place of the offset counted. Nodes come in order,
	// so the text is counted only once.
	line, column int32
	counted      int
}

func (r *jsonReader) nodeAt(offset int) *Node {
	for ; r.counted < offset; r.counted++ {
		if c := r.text[r.counted]; c == '\n' {
			r.line, r.column = r.line+1, 1
		} else if utf8.RuneStart(c) {
			r.column++
		}
	}
	return &Node{JSON: true, Line: r.line, Column: r.column, File: r.file}
}

// value leaves the errors of the scanner to its Finish.
func (r *jsonReader) value(depth int) (*Node, error) {
	kind, text := r.Value()
	n := r.nodeAt(r.Start)
	switch {
	case depth > maxDepth:
		return nil, tooDeep(n)
	case kind == codec.String:
		n.Text, n.Quoted = text, true
	case kind == codec.Array:
		for n.Kind, n.Flow = List, true; r.NextItem(); {
			item, err := r.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Items = append(n.Items, item)
		}
	case kind == codec.Object:
		n.Kind, n.Flow = Map, true
		for name, ok := r.NextKey(); ok; name, ok = r.NextKey() {
			key := r.nodeAt(r.Start)
			key.Text, key.Quoted = name, true
			value, err := r.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Pairs = append(n.Pairs, Pair{key, value})
		}
		if !r.Failed() {
			return n, repeated(n.Pairs)
		}
	case !r.Failed() && r.End < len(r.text) && strings.IndexByte(",]} \t\r\n", r.text[r.End]) < 0:
		// 10ms is text without its quotes, and not a number that lacks a comma.
		return nil, r.explain(codec.NoValue, r.Start, "")
	default:
		n.Text = r.text[r.Start:r.End]
	}
	return n, nil
}

func tooDeep(n *Node) error {
	return n.Errorf("values are nested more than %d deep", maxDepth).Hint("keep such data in a file of its own, and give it as {file: PATH}")
}

var jsonFaults = [...]struct{ message, remedy string }{
	codec.NoValue:       {"expected a value", "write a number, true, false, null, or text in double quotes"},
	codec.NoKey:         {"expected a key", "write the key in double quotes"},
	codec.NoColon:       {`expected ":"`, "put a colon between the key and its value"},
	codec.NoArrayComma:  {`expected "," or "]"`, "add the missing comma or bracket before this"},
	codec.NoObjectComma: {`expected "," or "}"`, "add the missing comma or bracket before this"},
	codec.BadString:     {"the string is not closed, or holds a control character", `close it, or write \n, \t or \u001b`},
	codec.BadEscape:     {"the string has an unknown escape", `write a backslash as \\`},
	codec.TrailingText:  {message: "more text follows the JSON value"},
}

// explain words a fault for the person who wrote the file.
func (r *jsonReader) explain(fault codec.Fault, offset int, afterValue string) error {
	message, remedy := jsonFaults[fault].message, cmp.Or(jsonFaults[fault].remedy, afterValue)
	if fault == codec.BadEscape {
		// Point at the string, unless the text was cut inside it.
		if strings.Contains(r.text[offset:], `"`) {
			offset = r.Start
		} else {
			offset = len(r.text)
		}
	}
	rest := r.text[offset:]
	afterComma := strings.HasSuffix(strings.TrimSpace(r.text[:offset]), ",")
	switch {
	case rest == "" && IsLines(r.file.Path):
		message, remedy = "the line ends too soon", "in JSON Lines each case stands whole on one line"
	case rest == "":
		message, remedy = "the file ends too soon", "close every string and bracket; was the file cut short?"
	case strings.HasPrefix(rest, "```"):
		remedy = fenceRemedy
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"), rest[0] == '#':
		message, remedy = "a comment", "remove it, or write the file as YAML"
	case afterComma && (fault == codec.NoValue && rest[0] == ']' || fault == codec.NoKey && rest[0] == '}'):
		message, remedy = "a comma follows the last entry", "remove the comma before this"
	}
	return r.nodeAt(offset).Errorf("invalid JSON: %s", message).Hint("%s", remedy)
}
