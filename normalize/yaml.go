package normalize

import (
	"bytes"
	"errors"
	"io"
	"math/big"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lockstep/lockstep/internal/codec"
)

// parseYAML reads documents that are mappings or lists. Nearly any text is a
// YAML scalar, and reading it as one would fold its line breaks away.
func (p *pair) parseYAML(text []byte, many bool) (*codec.Value, string) {
	// Aliases can make a small text stand for a huge tree.
	r := yamlReader{budget: 100_000 + 10*len(text), maxDepth: p.options.Depth}
	documents := codec.NewArray()
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil || len(document.Content) != 1 || document.Content[0].Kind == yaml.ScalarNode {
			return nil, ""
		}
		if documents.Items = append(documents.Items, r.value(document.Content[0], 1)); r.budget < 0 {
			return nil, ""
		}
	}
	switch {
	case len(documents.Items) == 0:
		return nil, ""
	case len(documents.Items) == 1 && !many:
		return documents.Items[0], formatYAML
	}
	return documents, formatDocuments
}

type yamlReader struct {
	// budget counts the nodes that may yet be read, and is negative after a failure.
	budget, maxDepth int
}

func (r *yamlReader) value(n *yaml.Node, depth int) *codec.Value {
	if r.budget--; r.budget < 0 || depth > r.maxDepth {
		r.budget = -1
		return &codec.Value{}
	}
	var v *codec.Value
	switch n.Kind {
	case yaml.AliasNode:
		return r.value(n.Alias, depth+1)
	case yaml.SequenceNode:
		v = codec.NewArray()
		for _, item := range n.Content {
			v.Items = append(v.Items, r.value(item, depth+1))
		}
	case yaml.MappingNode:
		v = r.mapping(n, depth)
	default:
		v = yamlScalar(n)
	}
	if !slices.Contains([]string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp"}, n.ShortTag()) {
		return codec.NewObject().Add(n.ShortTag(), v)
	}
	return v
}

func (r *yamlReader) mapping(n *yaml.Node, depth int) *codec.Value {
	v := codec.NewObject()
	var merged []codec.Member
	for i := 0; i+1 < len(n.Content); i += 2 {
		value := r.value(n.Content[i+1], depth+1)
		if n.Content[i].ShortTag() == "!!merge" && (value.Kind == codec.Object || value.Kind == codec.Array) {
			for _, source := range append(value.Items, value) {
				merged = append(merged, source.Members...)
			}
			continue
		}
		key := r.value(n.Content[i], depth+1)
		if key.Kind != codec.String {
			key = codec.NewString("? " + key.JSON()) // The keys 1 and "1" differ.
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

func yamlScalar(n *yaml.Node) *codec.Value {
	switch n.ShortTag() {
	case "!!null":
		return &codec.Value{Kind: codec.Null}
	case "!!bool":
		return codec.NewBool(strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		// Readers disagree on whether 010 is eight or ten, so it equals only itself.
		text := strings.TrimPrefix(n.Value, "+")
		if whole, ok := new(big.Int).SetString(text, 0); ok && !isDigit(at(strings.TrimPrefix(strings.TrimPrefix(text, "-"), "0"), 0)) {
			text = whole.String()
		} else if strings.HasPrefix(text, ".") && isDigit(at(text, 1)) {
			text = "0" + text
		}
		return &codec.Value{Kind: codec.Number, Text: text}
	}
	return codec.NewString(n.Value)
}
