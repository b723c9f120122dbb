package source

import (
	"encoding/base64"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// nodeWeight is what an alias is charged for each node that it repeats, besides
// the text: a node costs far more to hold than the few bytes that spell it.
const nodeWeight = 32

func (f *File) parseYAML(limit int64) (*Node, error) {
	loader, err := yaml.NewLoader(strings.NewReader(f.Text))
	if err != nil {
		return nil, err
	}
	c := converter{file: f, limit: limit, anchors: map[*yaml.Node]anchor{}, loneTags: f.loneTags()}
	var root *Node
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, f.syntaxError(err)
		}
		if len(document.Content) == 0 {
			continue
		}
		n, err := c.convert(document.Content[0], 0)
		switch {
		case err != nil:
			return nil, err
		case n.IsNull():
		case root != nil:
			return nil, n.Errorf("a second YAML document starts here").Hint(`remove the "---" above, or move this part to a file of its own`)
		default:
			root = n
		}
	}
}

func (f *File) syntaxError(err error) error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return f.Errorf(0, 0, "invalid YAML: %v", err)
	}
	line, column := fault.Mark.Line, max(fault.Mark.Column, 1)
	if line == 0 {
		line, column = f.place(min(max(fault.Mark.Index, 0), len(f.Text)))
	}
	context, text := fault.ContextMsg, f.line(line)
	// What was never closed is best shown where it was opened.
	if strings.Contains(context, "quoted scalar") && strings.Contains(fault.Message, "unexpected") ||
		strings.Contains(context, "simple key") || strings.Contains(context, "flow") && fault.ContextMark.Line < line && !strings.Contains(text, "$") {
		if fault.ContextMark.Line > 0 {
			line, column = fault.ContextMark.Line, fault.ContextMark.Column
			text = f.line(line)
		}
	}
	remedy := "check the indentation, and quote text that holds punctuation"
	switch has := func(part string) bool { return strings.Contains(fault.Message, part) }; {
	case strings.Contains(context, "flow") && (strings.Contains(text, "${{") || strings.Contains(text, "$.")):
		remedy = `inside [...] or {...}, put a placeholder or a JSONPath in quotes: "${{ name }}", "$.a[0]"`
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		remedy = "indent with spaces, not tabs"
	case strings.HasPrefix(strings.TrimSpace(f.Text), "```"):
		remedy = fenceRemedy
	case strings.Contains(text+f.line(line-1)+f.line(fault.ContextMark.Line), "\u00a0"):
		remedy = "there is a no-break space (U+00A0) here or just above; replace it with a plain one"
	case has("cannot start any token"):
		remedy = `put this text in quotes, as in ["-", "%d", "@name"]`
	case has("escape"), has("hexdecimal"), has("hexadecimal"):
		remedy = `use single quotes, in which a backslash is plain text`
	case has("mapping values are not allowed"):
		remedy = `put text that holds ": " in quotes, or check the indentation`
	case has("anchor"), strings.Contains(context, "alias"):
		remedy = `put text that starts with "*" or "&" in quotes`
	case has("control characters"):
		remedy = `write it as an escape in double quotes, such as "\e"`
	case strings.Contains(context, "quoted scalar"):
		remedy = "close this quote"
	case strings.Contains(context, "simple key"):
		remedy = `a key needs a colon and a space after it; text that goes on from the line above needs more indentation`
	case strings.Contains(context, "flow"):
		remedy = "close the bracket, separate entries with commas, and quote text that holds punctuation"
	}
	return f.Errorf(line, column, "invalid YAML: %s", fault.Message).Hint("%s", remedy)
}

// loneTags finds the line and column of each "!" that stands alone. The parser
// drops such a tag without a trace, which would turn "! grep x" into "grep x".
func (f *File) loneTags() map[[2]int]bool {
	found := map[[2]int]bool{}
	for line := range f.Lines() {
		if !strings.Contains(line.Text+" ", "! ") {
			continue
		}
		text := []rune(line.Text + " ")
		for i, r := range text {
			if r == '!' && text[i+1] == ' ' {
				found[[2]int{line.Number, i + 1}] = true
			}
		}
	}
	return found
}

type anchor struct {
	node   *Node
	weight int64
}

type converter struct {
	file     *File
	anchors  map[*yaml.Node]anchor
	loneTags map[[2]int]bool
	// weight is that of all that was read; expanded, the part that aliases added.
	weight, expanded, limit int64
}

func (c *converter) convert(y *yaml.Node, depth int) (*Node, error) {
	n := &Node{Line: int32(y.Line), Column: int32(y.Column), File: c.file, Flow: y.Style&yaml.FlowStyle != 0}
	if depth > maxDepth {
		return nil, tooDeep(n)
	}
	if y.Kind == yaml.AliasNode {
		return c.alias(y, n)
	}
	before := c.weight
	c.weight += nodeWeight + int64(len(y.Value))
	var err error
	switch y.Kind {
	case yaml.SequenceNode:
		n.Kind, n.Items = List, make([]*Node, len(y.Content))
		for i := 0; i < len(y.Content) && err == nil; i++ {
			n.Items[i], err = c.convert(y.Content[i], depth+1)
			// The parser's nodes are large: let each go once it has been read.
			y.Content[i] = nil
		}
	case yaml.MappingNode:
		err = c.mapping(y, n, depth)
	default:
		n.Text = y.Value
		n.Quoted = y.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle|yaml.LiteralStyle|yaml.FoldedStyle) != 0
	}
	if err == nil && y.Style&yaml.TaggedStyle != 0 {
		err = applyTag(y.Tag, n)
	} else if err == nil && n.Kind == Scalar && c.loneTags[[2]int{y.Line, y.Column}] {
		err = applyTag("!", n)
	}
	if err != nil {
		return nil, err
	}
	if y.Anchor != "" {
		if n.IsNull() && n.Text == "" {
			return nil, n.Errorf("YAML reads &%s as an anchor of nothing", y.Anchor).Hint(`put text that starts with "&" in quotes`)
		}
		n.Share()
		c.anchors[y] = anchor{n, c.weight - before}
	}
	return n, nil
}

func (c *converter) alias(y *yaml.Node, at *Node) (*Node, error) {
	target, done := c.anchors[y.Alias]
	if !done {
		return nil, at.Errorf("the alias *%s stands inside its own anchor", y.Value).Hint("a value cannot contain itself")
	}
	c.weight += target.weight
	if c.expanded += target.weight; c.expanded > c.limit {
		return nil, at.Errorf("aliases expand this file past the limit suite_bytes (%d)", c.limit).
			Hint(`share keys through "defaults" or "use", or raise it under "limits"`)
	}
	return target.node, nil
}

func applyTag(tag string, n *Node) error {
	switch tag {
	case "!!str":
		n.Quoted = true
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Text), ""))
		if err != nil {
			return n.Errorf("the !!binary value is not base64").Hint("encode the bytes with the base64 command")
		}
		n.Text, n.Quoted = string(data), true
	case "!!int", "!!float", "!!bool", "!!null":
		n.Quoted = false
	case "!!map", "!!seq", "!!merge":
	default:
		return n.Errorf("YAML reads %q as a tag, and would drop it", tag).Hint(`put text that starts with "!" in quotes`)
	}
	return nil
}

func (c *converter) mapping(y *yaml.Node, n *Node, depth int) error {
	n.Kind, n.Pairs = Map, make([]Pair, 0, len(y.Content)/2)
	for i := 0; i+1 < len(y.Content); i += 2 {
		key, err := c.convert(y.Content[i], depth+1)
		if err != nil {
			return err
		}
		if key.Kind != Scalar {
			return key.Errorf("a key must be text").Hint(`put text that starts with a bracket in quotes; a placeholder is written "${{ name }}"`)
		}
		value, err := c.convert(y.Content[i+1], depth+1)
		if err != nil {
			return err
		}
		n.Pairs = append(n.Pairs, Pair{key, value})
	}
	if err := repeated(n.Pairs); err != nil {
		return err
	}
	return applyMerge(n)
}

// applyMerge replaces a "<<" key with the entries that it names. The mapping's
// own entries win, and then those of the earlier source.
func applyMerge(n *Node) error {
	merge := n.Find("<<")
	if merge.Key == nil || merge.Key.Quoted {
		return nil
	}
	sources := []*Node{merge.Value}
	if merge.Value.Kind == List {
		sources = merge.Value.Items
	}
	taken := map[string]bool{}
	for _, p := range n.Pairs {
		taken[p.Key.Text] = true
	}
	var pairs []Pair
	for _, from := range sources {
		if from.Kind != Map {
			return merge.Key.Errorf(`"<<" merges only mappings`).Hint("give it an alias of a mapping, or a list of them")
		}
		for _, p := range from.Pairs {
			if !taken[p.Key.Text] {
				taken[p.Key.Text] = true
				pairs = append(pairs, p)
			}
		}
	}
	for _, p := range n.Pairs {
		if p.Key != merge.Key {
			pairs = append(pairs, p)
		}
	}
	n.Pairs = pairs
	return nil
}
