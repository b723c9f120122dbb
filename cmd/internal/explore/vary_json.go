package explore

import (
	"iter"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// deepestJSON is the nesting above which text is varied as text.
const deepestJSON = 100

// nodes yields v and all that it holds, parents first.
func nodes(v *codec.Value) iter.Seq[*codec.Value] {
	return func(yield func(*codec.Value) bool) {
		for queue := []*codec.Value{v}; len(queue) > 0 && yield(queue[0]); {
			queue = append(queue[1:], children(queue[0])...)
		}
	}
}

func children(v *codec.Value) []*codec.Value {
	list := slices.Clone(v.Items)
	for _, member := range v.Members {
		list = append(list, member.Value)
	}
	return list
}

// replaced returns a copy of root that has another value in target's place.
func replaced(root, target, with *codec.Value) *codec.Value {
	if root == target {
		return with
	}
	copied := *root
	copied.Items, copied.Members = slices.Clone(root.Items), slices.Clone(root.Members)
	for i, item := range copied.Items {
		copied.Items[i] = replaced(item, target, with)
	}
	for i, member := range copied.Members {
		copied.Members[i].Value = replaced(member.Value, target, with)
	}
	return &copied
}

// parseDocuments reads JSON or JSON Lines, and returns nil for other text. Lines
// of bare numbers are better varied as lines.
func parseDocuments(text string) []*codec.Value {
	if !strings.ContainsAny(text, `{["`) {
		return nil
	}
	if document, err := codec.ParseJSON([]byte(text), deepestJSON); err == nil {
		return []*codec.Value{document}
	}
	if lines, err := codec.ParseJSONLines([]byte(text), deepestJSON); err == nil {
		return lines.Items
	}
	return nil
}

func writeDocuments(documents []*codec.Value) string {
	var text strings.Builder
	for _, document := range documents {
		text.WriteString(document.JSON() + "\n")
	}
	return text.String()
}

func number(literal string) *codec.Value { return &codec.Value{Kind: codec.Number, Text: literal} }

// jsonVariations get a random node. Most of the time the node keeps its type.
var jsonVariations = []variation[*codec.Value]{
	{"vary a value", 1, (*generator).varyNode},
	{"another type", 0.15, func(g *generator, node *codec.Value) *codec.Value {
		return pick(g.Rand, []*codec.Value{
			{Kind: codec.Null}, {Kind: codec.Null}, codec.NewBool(g.oneIn(2)), number(pick(g.Rand, jsonNumbers)), codec.NewString(g.oddText()),
			codec.NewString(node.Plain()), codec.NewArray(), codec.NewObject(), codec.NewArray(node), codec.NewObject().Add("a", node),
		})
	}},
}

func (g *generator) varyJSON(root *codec.Value) *codec.Value {
	// A repeated item is one node in two places. In a copy each place has its own node.
	root = root.Clone()
	node := pick(g.Rand, slices.Collect(nodes(root)))
	return replaced(root, node, vary(g, jsonVariations, node))
}

func (g *generator) varyNode(node *codec.Value) *codec.Value {
	switch node.Kind {
	case codec.Number:
		if g.oneIn(4) {
			return number(g.nearNumber(node.Text))
		}
		return number(pick(g.Rand, jsonNumbers))
	case codec.String:
		return codec.NewString(g.varyString(node.Text))
	case codec.Array:
		return codec.NewArray(varyList(g, node.Items, func() *codec.Value { return g.sibling(node) })...)
	case codec.Object:
		members := varyList(g, node.Members, func() codec.Member {
			return codec.Member{Key: pick(g.Rand, []string{"a", "z", "B", "1", g.oddText(), g.corpus.tokens.pick(g.Rand)}), Value: g.sibling(node)}
		})
		return codec.NewObject(members...)
	}
	return codec.NewBool(node.Text != "true")
}

// sibling returns a value like those that a container holds.
func (g *generator) sibling(container *codec.Value) *codec.Value {
	if held := children(container); len(held) > 0 {
		return g.varyNode(pick(g.Rand, held))
	}
	return number("1")
}

func varyList[T any](g *generator, list []T, invent func() T) []T {
	list = slices.Clone(list)
	switch g.IntN(8) {
	case 0:
		return nil
	case 1, 2:
		return dropOne(g, list)
	case 3:
		return repeatOne(g, list)
	case 4:
		return swapTwo(g, list)
	}
	return insertOne(g, list, invent())
}

// varyFields varies a query or a form, whose names stay those of the seed.
func (g *generator) varyFields(fields *codec.Value) *codec.Value {
	members := slices.Clone(fields.Members)
	switch g.IntN(10) {
	case 0:
		members = dropOne(g, members)
	case 1:
		members = repeatOne(g, members)
	default:
		members = changeOne(g, members, func(m codec.Member) codec.Member {
			return codec.Member{Key: m.Key, Value: codec.NewString(g.varyString(m.Value.Text))}
		})
	}
	return codec.NewObject(members...)
}
