package explore

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// mostCuts bounds the places at which a long list is cut at one size.
const mostCuts = 48

// simplifications yields inputs that are simpler than in, the boldest first.
func simplifications(in *input) iter.Seq[*input] {
	return func(yield func(*input) bool) {
		for slot, value := range in.values {
			if in.seed.slots[slot].form != formPresence || value == absent {
				continue
			}
			if less := in.with(slot, absent); len(less.toCase("", 0).Steps) > 0 && !yield(less) {
				return
			}
		}
		for _, fine := range []bool{false, true} {
			for slot, value := range in.values {
				if !in.has(slot) {
					continue
				}
				before := in.encoded(slot)
				for _, simpler := range simplerValues(in.seed.slots[slot].form, value, fine) {
					changed := in.with(slot, simpler)
					if simplerText(changed.encoded(slot), before) && changed.valid(slot) && !yield(changed) {
						return
					}
				}
			}
		}
	}
}

// simplerText is the order that makes shrinking end: shorter text is simpler, and
// then text with more integer edges, and with more of the plainest letter and
// digit. To lack a final newline costs more than to have one.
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
func simplerValues(f form, v *codec.Value, fine bool) (values []*codec.Value) {
	if f == formBytes {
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
		for _, simpler := range simplerNodes(node, f, fine) {
			values = append(values, replaced(v, node, simpler))
		}
	}
	return values
}

func simplerNodes(node *codec.Value, f form, fine bool) (values []*codec.Value) {
	switch {
	case !fine:
		for _, items := range cuts(node.Items) {
			values = append(values, codec.NewArray(items...))
		}
		for _, members := range cuts(node.Members) {
			values = append(values, codec.NewObject(members...))
		}
		if f == formJSON {
			values = append(values, children(node)...)
		}
	case node.Kind == codec.String:
		for _, text := range simplerStrings(node.Text, f == formWords) {
			values = append(values, codec.NewString(text))
		}
	case node.Kind == codec.Number:
		for _, text := range simplerStrings(node.Text, false) {
			if codec.IsNumber(text) {
				values = append(values, number(text))
			}
		}
	case f == formJSON:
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
		for _, simpler := range simplerValues(formJSON, document, fine) {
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
	// What must agree between two places, such as twin lines, changes in both at once.
	for _, token := range slices.Compact(slices.Sorted(slices.Values(tokens[:min(len(tokens), mostCuts)]))) {
		for _, plain := range []string{"", "a", "1"} {
			if plain == "" || prefix != "-" && (plain == "a" && !isNumeric(token) && token != "\n" || plain == "1" && isNumeric(token)) {
				texts = append(texts, strings.Join(replaceAll(tokens, token, plain), ""))
			}
		}
		for _, edge := range integerEdges {
			if isNumeric(token) && len(edge) <= len(token) {
				texts = append(texts, strings.Join(replaceAll(tokens, token, edge), ""))
			}
		}
	}
	if !strings.Contains(text, "${{") {
		texts = append(texts, joined(cuts(strings.Split(text, "")))...)
	}
	for i := range texts {
		texts[i] = prefix + texts[i]
	}
	return texts
}

func replaceAll(tokens []string, old, with string) []string {
	tokens = slices.Clone(tokens)
	for i, token := range tokens {
		if token == old {
			tokens[i] = with
		}
	}
	return tokens
}

// cuts returns list less one stretch: all of it, then halves, quarters and so
// on. Short stretches start anywhere, since a flag and its value or a pair of
// brackets can only go together.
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

func joined(lists [][]string) []string {
	texts := make([]string, len(lists))
	for i, list := range lists {
		texts[i] = strings.Join(list, "")
	}
	return texts
}
