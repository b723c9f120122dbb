package explore

import (
	"iter"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// generator makes one input.
type generator struct {
	*rand.Rand
	corpus *corpus
	in     *input
	// choices holds the statistics of each choice that it has made.
	choices []*choiceStats
}

// variation is one way to vary a T. It may return the T unchanged.
type variation[T any] struct {
	name string
	// share, up to 1, is how often it is chosen while it does well.
	share float64
	apply func(*generator, T) T
}

func vary[T any](g *generator, variations []variation[T], value T) T {
	m := pickWeighted(g.Rand, variations, func(m variation[T]) float64 { return m.share * g.corpus.statsOf(m.name).weight() })
	g.choices = append(g.choices, g.corpus.statsOf(m.name))
	return m.apply(g, value)
}

// invent returns the nth input of the search, or nil if it is invalid. Each input has
// its own random source, so that a chance event, such as a timeout on a busy machine,
// changes few later inputs.
func (s *search) invent(n uint64) *input {
	g := &generator{Rand: rand.New(rand.NewPCG(s.options.Seed, n*0x9e3779b97f4a7c15)), corpus: s.corpus}
	from := s.corpus.pick(g.Rand)
	g.in, g.choices = from.input, []*choiceStats{&from.choiceStats}
	for range pick(g.Rand, []int{1, 1, 1, 2, 2, 3, 4}) {
		part := g.pickPart()
		if g.in = g.in.with(part, g.varyPart(part)); !g.in.valid(part) {
			return nil
		}
	}
	g.in.choices = g.choices
	return g.in
}

// pickPart picks a random part. It rarely picks an empty stdin or file.
func (g *generator) pickPart() int {
	for {
		part := g.IntN(len(g.in.values))
		unused := g.in.seed.parts[part].shape == shapeBytes && g.in.values[part].Text == ""
		if g.in.has(part) && (!unused || g.oneIn(8)) {
			return part
		}
	}
}

func (g *generator) varyPart(part int) *codec.Value {
	value := g.in.values[part]
	switch g.in.seed.parts[part].shape {
	case shapeWords:
		return wordsValue(vary(g, argumentVariations, wordsOf(value)))
	case shapeBytes:
		return codec.NewString(g.varyContent(value.Text))
	case shapeFields:
		return g.varyFields(value)
	}
	return g.varyJSON(value)
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// The list functions change the list in place, and accept an empty list.

func dropOne[T any](g *generator, list []T) []T {
	if len(list) == 0 {
		return list
	}
	i := g.IntN(len(list))
	return slices.Delete(list, i, i+1)
}

func repeatOne[T any](g *generator, list []T) []T {
	if len(list) == 0 {
		return list
	}
	i := g.IntN(len(list))
	return slices.Insert(list, pick(g.Rand, []int{i, g.IntN(len(list) + 1)}), list[i])
}

func swapTwo[T any](g *generator, list []T) []T {
	if len(list) > 1 {
		i, j := g.IntN(len(list)), g.IntN(len(list))
		list[i], list[j] = list[j], list[i]
	}
	return list
}

func insertOne[T any](g *generator, list []T, items ...T) []T {
	return slices.Insert(list, g.IntN(len(list)+1), items...)
}

func changeOne[T any](g *generator, list []T, change func(T) T) []T {
	if len(list) > 0 {
		i := g.IntN(len(list))
		list[i] = change(list[i])
	}
	return list
}

var argumentVariations = []variation[[]string]{
	{"add a flag", 1, (*generator).addFlag},
	{"vary an argument", 0.8, (*generator).varyArgument},
	{"drop an argument", 0.2, dropOne[string]},
	{"repeat an argument", 0.1, repeatOne[string]},
	{"reorder arguments", 0.1, swapTwo[string]},
	{"join flags", 0.05, (*generator).joinFlags},
	{"add a seed's argument", 0.2, func(g *generator, args []string) []string { return insertOne(g, args, g.corpus.words.pick(g.Rand)) }},
	{"use a seed's argument", 0.2, func(g *generator, args []string) []string {
		return changeOne(g, args, func(string) string { return g.corpus.words.pick(g.Rand) })
	}},
	{"add an odd argument", 0.1, func(g *generator, args []string) []string {
		return insertOne(g, args, pick(g.Rand, []string{"", "-", "--", "missing", ".", g.fileName(), g.number(), g.oddText()}))
	}},
	{"recombine arguments", 0.2, func(g *generator, args []string) []string {
		other := g.corpus.pick(g.Rand)
		part := other.seed.argsPart()
		if part < 0 {
			return args
		}
		theirs := wordsOf(other.values[part])
		return append(theirs[:g.IntN(len(theirs)+1)], args[g.IntN(len(args)+1):]...)
	}},
}

func (g *generator) addFlag(args []string) []string {
	h := g.in.seed.help
	if len(h.flags) == 0 {
		return g.varyArgument(args)
	}
	f := pickWeighted(g.Rand, h.flags, (*flag).weight)
	g.choices = append(g.choices, &f.choiceStats)
	words := f.Spell(func() string { return g.operand(f) }, g.oneIn(2))
	if g.oneIn(6) {
		return append(args, words...)
	}
	return slices.Insert(args, min(len(h.subcommand), len(args)), words...)
}

func (g *generator) operand(f *flag) string {
	switch n := g.IntN(12); {
	case n < 6 && len(f.Choices) > 0:
		return pick(g.Rand, f.Choices)
	case n < 2 || n == 6 || n == 7:
		return pick(g.Rand, []string{"0", "1", "1", "2", "2", "3", "4", "8"})
	case n == 2:
		return pick(g.Rand, []string{"1,1", "2,2", "1,2", "2,1", "1.2", "1-2", "2-", "-2", "1:2"})
	case n == 3 || n == 8:
		return pick(g.Rand, []string{",", ":", " ", "\t", "a", ".", "", "%s", "\\n", "é"})
	case n == 4:
		return g.corpus.words.pick(g.Rand)
	case n == 9:
		return g.fileName()
	case n == 10:
		return g.seedToken()
	}
	return g.number()
}

// fileName returns the name of one of the seed's files, or of a new one.
func (g *generator) fileName() string {
	if files := g.in.seed.c.Files; len(files) > 0 && !g.oneIn(3) {
		return pick(g.Rand, files).Path
	}
	return "out"
}

// varyArgument leaves a flag's name as it is: to misspell one only gets the
// input rejected.
func (g *generator) varyArgument(args []string) []string {
	start := 0
	if h := g.in.seed.help; len(args) > len(h.subcommand) {
		start = len(h.subcommand)
	}
	for range len(args) * 2 {
		i := start + g.IntN(len(args)-start)
		name := ""
		if isFlag(args[i]) && !codec.IsNumber(args[i]) {
			if name = flagName(args[i]); name == args[i] {
				continue
			}
			if strings.HasPrefix(args[i], name+"=") {
				name += "="
			}
		}
		args[i] = name + g.varyString(args[i][len(name):])
		break
	}
	return args
}

// joinFlags writes -a -b as -ab.
func (g *generator) joinFlags(args []string) []string {
	for i := 1; i < len(args); i++ {
		if a, b := args[i-1], args[i]; isFlag(a) && len(a) == 2 && isFlag(b) && b[1] != '-' {
			return slices.Replace(args, i-1, i+1, a+b[1:])
		}
	}
	return args
}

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
			return codec.Member{Key: pick(g.Rand, []string{"a", "z", "B", "1", g.oddText(), g.seedToken()}), Value: g.sibling(node)}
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
