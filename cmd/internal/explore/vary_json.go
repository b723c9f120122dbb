package explore

import (
	"iter"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/wire"
)

// deepestJSON is the nesting above which text is varied as text.
const deepestJSON = 100

// nodes yields v and all that it holds, parents first.
func nodes(v *wire.Value) iter.Seq[*wire.Value] {
	return func(yield func(*wire.Value) bool) {
		for queue := []*wire.Value{v}; len(queue) > 0 && yield(queue[0]); {
			queue = append(queue[1:], children(queue[0])...)
		}
	}
}

func children(v *wire.Value) []*wire.Value {
	list := slices.Clone(v.Items)
	for _, member := range v.Members {
		list = append(list, member.Value)
	}
	return list
}

// replaced returns a copy of root that has another value in target's place.
func replaced(root, target, with *wire.Value) *wire.Value {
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
func parseDocuments(text string) []*wire.Value {
	if !strings.ContainsAny(text, `{["`) {
		return nil
	}
	if document, err := wire.ParseJSON([]byte(text), deepestJSON); err == nil {
		return []*wire.Value{document}
	}
	if lines, err := wire.ParseJSONLines([]byte(text), deepestJSON); err == nil {
		return lines.Items
	}
	return nil
}

func writeDocuments(documents []*wire.Value) string {
	var text strings.Builder
	for _, document := range documents {
		text.WriteString(document.JSON() + "\n")
	}
	return text.String()
}

func number(literal string) *wire.Value { return &wire.Value{Kind: wire.Number, Text: literal} }

// jsonMoves are given a random node. All but the rarest keep its type.
var jsonMoves = []move[*wire.Value]{
	{"vary a value", 1, (*inventor).varyNode},
	{"another type", 0.15, func(v *inventor, node *wire.Value) *wire.Value {
		return pick(v.Rand, []*wire.Value{
			{Kind: wire.Null}, {Kind: wire.Null}, wire.NewBool(v.oneIn(2)), number(pick(v.Rand, jsonNumbers)), wire.NewString(v.oddText()),
			wire.NewString(node.Plain()), wire.NewArray(), wire.NewObject(), wire.NewArray(node), wire.NewObject().Add("a", node),
		})
	}},
}

func (v *inventor) varyJSON(root *wire.Value) *wire.Value {
	// A copy has no node in two places, which a repeated item would be.
	root = root.Clone()
	node := pick(v.Rand, slices.Collect(nodes(root)))
	return replaced(root, node, vary(v, jsonMoves, node))
}

func (v *inventor) varyNode(node *wire.Value) *wire.Value {
	switch node.Kind {
	case wire.Number:
		if v.oneIn(4) {
			return number(v.nearNumber(node.Text))
		}
		return number(pick(v.Rand, jsonNumbers))
	case wire.String:
		return wire.NewString(v.varyString(node.Text))
	case wire.Array:
		return wire.NewArray(varyList(v, node.Items, func() *wire.Value { return v.sibling(node) })...)
	case wire.Object:
		members := varyList(v, node.Members, func() wire.Member {
			return wire.Member{Key: pick(v.Rand, []string{"a", "z", "B", "1", v.oddText(), v.corpus.tokens.pick(v.Rand)}), Value: v.sibling(node)}
		})
		return wire.NewObject(members...)
	}
	return wire.NewBool(node.Text != "true")
}

// sibling returns a value like those that a container holds.
func (v *inventor) sibling(container *wire.Value) *wire.Value {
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
func (v *inventor) varyFields(fields *wire.Value) *wire.Value {
	members := slices.Clone(fields.Members)
	switch v.IntN(10) {
	case 0:
		members = dropOne(v, members)
	case 1:
		members = repeatOne(v, members)
	default:
		members = changeOne(v, members, func(m wire.Member) wire.Member {
			return wire.Member{Key: m.Key, Value: wire.NewString(v.varyString(m.Value.Text))}
		})
	}
	return wire.NewObject(members...)
}
