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

// jsonMoves are given a random node. All but the rarest keep its type.
var jsonMoves = []move[*codec.Value]{
	{"vary a value", 1, (*inventor).varyNode},
	{"another type", 0.15, func(v *inventor, node *codec.Value) *codec.Value {
		return pick(v.Rand, []*codec.Value{
			{Kind: codec.Null}, {Kind: codec.Null}, codec.NewBool(v.oneIn(2)), number(pick(v.Rand, jsonNumbers)), codec.NewString(v.oddText()),
			codec.NewString(node.Plain()), codec.NewArray(), codec.NewObject(), codec.NewArray(node), codec.NewObject().Add("a", node),
		})
	}},
}

func (v *inventor) varyJSON(root *codec.Value) *codec.Value {
	// A copy has no node in two places, which a repeated item would be.
	root = root.Clone()
	node := pick(v.Rand, slices.Collect(nodes(root)))
	return replaced(root, node, vary(v, jsonMoves, node))
}

func (v *inventor) varyNode(node *codec.Value) *codec.Value {
	switch node.Kind {
	case codec.Number:
		if v.oneIn(4) {
			return number(v.nearNumber(node.Text))
		}
		return number(pick(v.Rand, jsonNumbers))
	case codec.String:
		return codec.NewString(v.varyString(node.Text))
	case codec.Array:
		return codec.NewArray(varyList(v, node.Items, func() *codec.Value { return v.sibling(node) })...)
	case codec.Object:
		members := varyList(v, node.Members, func() codec.Member {
			return codec.Member{Key: pick(v.Rand, []string{"a", "z", "B", "1", v.oddText(), v.corpus.tokens.pick(v.Rand)}), Value: v.sibling(node)}
		})
		return codec.NewObject(members...)
	}
	return codec.NewBool(node.Text != "true")
}

// sibling returns a value like those that a container holds.
func (v *inventor) sibling(container *codec.Value) *codec.Value {
	if held := children(container); len(held) > 0 {
		return v.varyNode(pick(v.Rand, held))
	}
	return number("1")
}

func varyList[T any](v *inventor, list []T, invent func() T) []T {
	list = slices.Clone(list)
	switch v.IntN(8) {
	case 0:
		return nil
	case 1, 2:
		return dropOne(v, list)
	case 3:
		return repeatOne(v, list)
	case 4:
		return swapTwo(v, list)
	}
	return insertOne(v, list, invent())
}

// varyFields varies a query or a form, whose names stay those of the seed.
func (v *inventor) varyFields(fields *codec.Value) *codec.Value {
	members := slices.Clone(fields.Members)
	switch v.IntN(10) {
	case 0:
		members = dropOne(v, members)
	case 1:
		members = repeatOne(v, members)
	default:
		members = changeOne(v, members, func(m codec.Member) codec.Member {
			return codec.Member{Key: m.Key, Value: codec.NewString(v.varyString(m.Value.Text))}
		})
	}
	return codec.NewObject(members...)
}
