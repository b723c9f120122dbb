package explore

import (
	"cmp"
	"context"
	"iter"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/wire"
)

const (
	// shrinkEffort bounds the trials for one finding. One in which a side
	// hangs counts for many, since it takes the whole timeout.
	shrinkEffort = 1500
	hangEffort   = 150
	// mostCuts bounds the places at which a long list is cut at one size.
	mostCuts = 48
)

// shrink returns the smallest input that it can find with the same cause. With
// an error it returns the smallest so far.
//
// Workers try the next few simplifications at once, but only the first that
// works counts, so the result is that of trying them one by one.
func (s *search) shrink(ctx context.Context, in *input, cause string) (*input, error) {
	width := cmp.Or(s.options.Run.Jobs, runtime.GOMAXPROCS(0))
	failed := map[digest]bool{}
	effort := 0
	// After a success the search goes on from the same position, which mostly
	// names the next part of the input. It ends after a pass without one.
	for position, progressed := 0, false; ; {
		var batch []*input
		var positions []int
		next, stop := iter.Pull2(numbered(simplifications(in), position))
		success := false
		for !success && effort < shrinkEffort {
			for batch, positions = batch[:0], positions[:0]; len(batch) < width; {
				at, simpler, ok := next()
				if !ok {
					break
				}
				if d := simpler.digest(); !failed[d] && !slices.ContainsFunc(batch, func(other *input) bool { return other.digest() == d }) {
					batch, positions = append(batch, simpler), append(positions, at)
				}
			}
			trials, err := s.try(ctx, batch)
			if err != nil {
				stop()
				return in, err
			}
			if len(batch) == 0 {
				break
			}
			for i := 0; i < len(batch) && !success && effort < shrinkEffort; i++ {
				if effort++; trials[i].hung {
					effort += hangEffort
				}
				if success = slices.Contains(trials[i].causes, cause); success {
					in, position, progressed = batch[i], positions[i], true
				} else {
					failed[batch[i].digest()] = true
				}
			}
		}
		stop()
		if effort >= shrinkEffort || !success && !progressed {
			return in, nil
		}
		if !success {
			position, progressed = 0, false
		}
	}
}

// numbered yields the inputs from a position on, each with its own.
func numbered(inputs iter.Seq[*input], from int) iter.Seq2[int, *input] {
	return func(yield func(int, *input) bool) {
		at := -1
		for in := range inputs {
			if at++; at >= from && !yield(at, in) {
				return
			}
		}
	}
}

// simplifications yields inputs that are simpler than in, the boldest first.
func simplifications(in *input) iter.Seq[*input] {
	return func(yield func(*input) bool) {
		for _, fine := range []bool{false, true} {
			for slot, value := range in.values {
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
// then text with more of the plainest letter and digit.
func simplerText(a, b string) bool {
	plain := func(text string) int { return strings.Count(text, "a") + strings.Count(text, "1") }
	return cmp.Or(len(a)-len(b), plain(b)-plain(a)) < 0
}

// simplerValues drops whole parts of a value, or with fine simplifies within them.
func simplerValues(f form, v *wire.Value, fine bool) (values []*wire.Value) {
	if f == formBytes {
		for _, text := range simplerContents(v.Text, fine) {
			values = append(values, wire.NewString(text))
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

func simplerNodes(node *wire.Value, f form, fine bool) (values []*wire.Value) {
	switch {
	case !fine:
		for _, items := range cuts(node.Items) {
			values = append(values, wire.NewArray(items...))
		}
		for _, members := range cuts(node.Members) {
			values = append(values, wire.NewObject(members...))
		}
		if f == formJSON {
			values = append(values, children(node)...)
		}
	case node.Kind == wire.String:
		for _, text := range simplerStrings(node.Text, f == formWords) {
			values = append(values, wire.NewString(text))
		}
	case node.Kind == wire.Number:
		for _, text := range simplerStrings(node.Text, false) {
			if wire.IsNumber(text) {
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
		_, size := utf8.DecodeLastRuneInString(body)
		texts = append(texts, body[:len(body)-size]+"\n")
	}
	return texts
}

func simplerStrings(text string, isArgument bool) (texts []string) {
	// A shortened flag is another flag, or an abbreviation that hides which was meant.
	prefix := ""
	if isArgument && strings.HasPrefix(text, "--") {
		name, _, paired := strings.Cut(text, "=")
		if !paired {
			return nil
		}
		prefix = name + "="
	} else if isArgument && isFlag(text) && !wire.IsNumber(text) {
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
			if plain == "" || prefix != "-" && (plain == "a" && isWord(token) || plain == "1" && isNumeric(token)) {
				texts = append(texts, strings.Join(replaceAll(tokens, token, plain), ""))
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
