package codec

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/big"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

var errNotYAML = errors.New("not YAML that holds a mapping or a list")

func decodeYAML(text []byte, o DecodeOptions) (*Value, error) {
	documents, err := readYAML(text, o.Depth, 1)
	if err != nil {
		return nil, err
	}
	return documents.Items[0], nil
}

func decodeYAMLDocuments(text []byte, o DecodeOptions) (*Value, error) {
	return readYAML(text, o.Depth, math.MaxInt)
}

// readYAML lists from one to most documents, each a mapping or a list. Nearly
// any text is a YAML scalar, and reading it as one would drop its line breaks.
func readYAML(text []byte, depth, most int) (*Value, error) {
	// Aliases can make a small text stand for a huge tree.
	r := yamlReader{budget: 100_000 + 10*len(text), maxDepth: depth}
	documents := NewArray()
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) && len(documents.Items) > 0 {
			return documents, nil
		}
		if err != nil || len(documents.Items) == most || len(document.Content) != 1 || document.Content[0].Kind == yaml.ScalarNode {
			return nil, errNotYAML
		}
		if documents.Items = append(documents.Items, r.value(document.Content[0], 1)); r.budget < 0 {
			return nil, errTooBigForData
		}
	}
}

type yamlReader struct {
	// budget counts the nodes that may yet be read, and is negative after a failure.
	budget, maxDepth int
}

func (r *yamlReader) value(n *yaml.Node, depth int) *Value {
	if r.budget--; r.budget < 0 || depth > r.maxDepth {
		r.budget = -1
		return &Value{}
	}
	var v *Value
	switch n.Kind {
	case yaml.AliasNode:
		return r.value(n.Alias, depth+1)
	case yaml.SequenceNode:
		v = NewArray()
		for _, item := range n.Content {
			v.Items = append(v.Items, r.value(item, depth+1))
		}
	case yaml.MappingNode:
		v = r.mapping(n, depth)
	default:
		v = scalarValue(n)
	}
	if !slices.Contains([]string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp"}, n.ShortTag()) {
		return NewObject().Add(n.ShortTag(), v)
	}
	return v
}

func (r *yamlReader) mapping(n *yaml.Node, depth int) *Value {
	v := NewObject()
	var merged []Member
	for i := 0; i+1 < len(n.Content); i += 2 {
		value := r.value(n.Content[i+1], depth+1)
		if n.Content[i].ShortTag() == "!!merge" && (value.Kind == Object || value.Kind == Array) {
			for _, source := range append(value.Items, value) {
				merged = append(merged, source.Members...)
			}
			continue
		}
		key := r.value(n.Content[i], depth+1)
		if key.Kind != String {
			key = NewString("? " + key.JSON()) // The keys 1 and "1" differ.
		}
		v.Add(key.Text, value)
	}
	for _, m := range merged {
		if v.Get(m.Key) == nil {
			v.Add(m.Key, m.Value)
		}
	}
	return v
}

func scalarValue(n *yaml.Node) *Value {
	switch n.ShortTag() {
	case "!!null":
		return &Value{Kind: Null}
	case "!!bool":
		return NewBool(strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		// Readers disagree on whether 010 is eight or ten, so it equals only itself.
		text := strings.TrimPrefix(n.Value, "+")
		afterZero := strings.TrimPrefix(strings.TrimPrefix(text, "-"), "0")
		if whole, ok := new(big.Int).SetString(text, 0); ok && skipDigits(afterZero, 0) == 0 {
			text = whole.String()
		} else if strings.HasPrefix(text, ".") && skipDigits(text, 1) > 1 {
			text = "0" + text
		}
		return &Value{Kind: Number, Text: text}
	}
	return NewString(n.Value)
}
