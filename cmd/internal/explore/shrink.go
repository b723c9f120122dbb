package explore

import (
	"cmp"
	"context"
	"iter"
	"runtime"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

const (
	// shrinkEffort limits the runs for one finding. A run in which a side hangs counts as
	// hangEffort runs, since it takes the whole timeout.
	shrinkEffort = 1500
	hangEffort   = 300
	// A difference between two refusals matters least, so it gets little of the time.
	refusalEffort = 60
)

// shrink returns the smallest input that it can find for which holds is true.
// With an error it returns the smallest so far.
func (s *search) shrink(ctx context.Context, best triedInput, holds func(best, other triedInput) bool) (triedInput, error) {
	k := shrinker{search: s, holds: holds, best: best, failed: map[digest]bool{}}
	if best.rejected() {
		k.effort = shrinkEffort - refusalEffort
	}
	for {
		// After a success the pass goes on from the same position, which then mostly
		// names the next part of the input. The last pass is one without a success.
		before := k.best.input
		for position := 0; position >= 0 && k.effort < shrinkEffort; {
			var err error
			if position, err = k.improve(ctx, position); err != nil {
				return k.best, err
			}
		}
		if k.best.input == before {
			return k.best, nil
		}
	}
}

type shrinker struct {
	search *search
	holds  func(best, other triedInput) bool
	best   triedInput
	failed map[digest]bool
	effort int
}

// improve takes the first simplification from a position on that holds, and
// returns its position, or -1. Workers try the next few at once, but only the
// first counts, so the result is that of trying them one by one.
func (k *shrinker) improve(ctx context.Context, from int) (int, error) {
	width := cmp.Or(k.search.options.Run.Jobs, runtime.GOMAXPROCS(0))
	next, stop := iter.Pull(simplifications(k.best.input))
	defer stop()
	for position := 0; ; {
		var batch []*input
		var positions []int
		for ; len(batch) < width; position++ {
			simpler, ok := next()
			if !ok {
				break
			}
			if position >= from && !k.failed[simpler.digest()] {
				batch, positions = append(batch, simpler), append(positions, position)
			}
		}
		pairs, err := k.search.try(ctx, batch)
		if err != nil || len(batch) == 0 {
			return -1, err
		}
		for i, in := range batch {
			if k.failed[in.digest()] {
				continue
			}
			if k.effort++; pairs[i].hung {
				k.effort += hangEffort
			}
			if tried := (triedInput{in, pairs[i]}); k.holds(k.best, tried) {
				k.best = tried
				return positions[i], nil
			}
			if k.failed[in.digest()] = true; k.effort >= shrinkEffort {
				return -1, nil
			}
		}
	}
}

// mostCuts bounds the places at which a long list is cut at one size.
const mostCuts = 48

// simplifications yields inputs that are simpler than in, the largest cuts first.
func simplifications(in *input) iter.Seq[*input] {
	return func(yield func(*input) bool) {
		for part, value := range in.values {
			if in.seed.parts[part].shape != shapePresence || value == absent {
				continue
			}
			if less := in.with(part, absent); len(less.toCase("", 0).Steps) > 0 && !yield(less) {
				return
			}
		}
		for _, fine := range []bool{false, true} {
			for part, value := range in.values {
				if !in.has(part) {
					continue
				}
				before := in.encoded(part)
				for _, simpler := range simplerValues(in.seed.parts[part].shape, value, fine) {
					changed := in.with(part, simpler)
					if simplerText(changed.encoded(part), before) && changed.valid(part) && !yield(changed) {
						return
					}
				}
			}
		}
	}
}

// simplerText is a strict order, so that shrinking ends. Shorter text is simpler, then
// text with more integerEdges, then text with more of "a" and "1". A missing final
// newline counts as two bytes.
func simplerText(a, b string) bool {
	plain := func(text string) int { return strings.Count(text, "a") + strings.Count(text, "1") }
	edges := func(text string) (n int) {
		for _, edge := range integerEdges {
			n += strings.Count(text, edge)
		}
		return n
	}
	size := func(text string) int {
		if text == "" || strings.HasSuffix(text, "\n") {
			return len(text)
		}
		return len(text) + 2
	}
	return cmp.Or(size(a)-size(b), edges(b)-edges(a), plain(b)-plain(a)) < 0
}

// simplerValues drops whole parts of a value, or with fine simplifies within them.
func simplerValues(sh shape, v *codec.Value, fine bool) (values []*codec.Value) {
	if sh == shapeBytes {
		for _, text := range simplerContents(v.Text, fine) {
			values = append(values, codec.NewString(text))
		}
		return values
	}
	v = v.Clone()
	count := 0
	for node := range nodes(v) {
		if count++; count > 4*mostCuts {
			break
		}
		for _, simpler := range simplerNodes(node, sh, fine) {
			values = append(values, replaced(v, node, simpler))
		}
	}
	return values
}

func simplerNodes(node *codec.Value, sh shape, fine bool) (values []*codec.Value) {
	switch {
	case !fine:
		for _, items := range cuts(node.Items) {
			values = append(values, codec.NewArray(items...))
		}
		for _, members := range cuts(node.Members) {
			values = append(values, codec.NewObject(members...))
		}
		if sh == shapeJSON {
			values = append(values, children(node)...)
		}
	case node.Kind == codec.String:
		for _, text := range simplerStrings(node.Text, sh == shapeWords) {
			values = append(values, codec.NewString(text))
		}
	case node.Kind == codec.Number:
		for _, text := range simplerStrings(node.Text, false) {
			if codec.IsNumber(text) {
				values = append(values, number(text))
			}
		}
	case sh == shapeJSON:
		values = append(values, number("1"))
	}
	return values
}

func simplerContents(text string, fine bool) (texts []string) {
	if !fine {
		texts = joined(cuts(splitLines(text)))
	}
	documents := parseDocuments(text)
	for i, document := range documents[:min(len(documents), mostCuts)] {
		for _, simpler := range simplerValues(shapeJSON, document, fine) {
			texts = append(texts, writeDocuments(slices.Replace(slices.Clone(documents), i, i+1, simpler)))
		}
	}
	if !fine {
		return texts
	}
	// The final newline stays, so that a case lacks one only where that matters.
	body, ended := strings.CutSuffix(text, "\n")
	for _, simpler := range simplerStrings(body, false) {
		if ended {
			simpler += "\n"
		}
		texts = append(texts, simpler)
	}
	if !ended && len(body) > 0 {
		texts = append(texts, body+"\n")
	}
	return texts
}

// integerEdges say more about a bug than a number with digits cut out.
var integerEdges = []string{"65536", "2147483648", "4294967296", "9007199254740993", "9223372036854775808", "18446744073709551616"}

func simplerStrings(text string, isArgument bool) (texts []string) {
	// A shortened flag is another flag, or an abbreviation that hides which was meant.
	prefix := ""
	if isArgument && strings.HasPrefix(text, "--") {
		name, _, paired := strings.Cut(text, "=")
		if !paired {
			return nil
		}
		prefix = name + "="
	} else if isArgument && isFlag(text) && !codec.IsNumber(text) {
		if prefix = "-"; len(text) == 2 {
			return nil
		}
	}
	text = text[len(prefix):]
	tokens := tokenize(text)
	texts = joined(cuts(tokens))
	// Change every copy of a token at once, since a bug may need two equal lines.
	for _, token := range slices.Compact(slices.Sorted(slices.Values(tokens[:min(len(tokens), mostCuts)]))) {
		for _, plain := range []string{"", "a", "1"} {
			if plain == "" || prefix != "-" && (plain == "a" && !isNumeric(token) && token != "\n" || plain == "1" && isNumeric(token)) {
				texts = append(texts, replaceAll(tokens, token, plain))
			}
		}
		for _, edge := range integerEdges {
			if isNumeric(token) && len(edge) <= len(token) {
				texts = append(texts, replaceAll(tokens, token, edge))
			}
		}
	}
	if !placeholder.Has(text) {
		texts = append(texts, joined(cuts(strings.Split(text, "")))...)
	}
	for i := range texts {
		texts[i] = prefix + texts[i]
	}
	return texts
}

func replaceAll(tokens []string, old, with string) string {
	tokens = slices.Clone(tokens)
	for i, token := range tokens {
		if token == old {
			tokens[i] = with
		}
	}
	return strings.Join(tokens, "")
}

// cuts returns copies of list that each lack one range: all of it, then halves,
// quarters and so on. Short ranges start anywhere, since a flag and its value, or a
// pair of brackets, can only be removed together.
func cuts[T any](list []T) (shorter [][]T) {
	for size := len(list); size > 0; {
		step := size
		if size <= 3 {
			step = 1
		}
		// A long list is nearly always one long run, which any cut shortens alike.
		most := mostCuts
		if len(list) > 8*mostCuts {
			most = 4
		}
		step = max(step, len(list)/most)
		for start := 0; start+size <= len(list); start += step {
			shorter = append(shorter, slices.Concat(list[:start], list[start+size:]))
		}
		if size <= 4 {
			size--
		} else {
			size = max(size/2, 3)
		}
	}
	return shorter
}

func joined(lists [][]string) (texts []string) {
	for _, list := range lists {
		texts = append(texts, strings.Join(list, ""))
	}
	return texts
}
