package explore

import (
	"cmp"
	"context"
	"iter"
	"runtime"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/wire"
)

const (
	// shrinkEffort bounds the trials for one finding. One in which a side
	// hangs counts for many, since it takes the whole timeout.
	shrinkEffort = 1500
	hangEffort   = 300
	// mostCuts bounds the places at which a long list is cut at one size.
	mostCuts = 48
)

// shrink returns the smallest input that it can find for which holds is true.
// With an error it returns the smallest so far.
func (s *search) shrink(ctx context.Context, best specimen, holds func(best, other specimen) bool) (specimen, error) {
	k := shrinker{search: s, holds: holds, best: best, failed: map[digest]bool{}}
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
	holds  func(best, other specimen) bool
	best   specimen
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
		trials, err := k.search.try(ctx, batch)
		if err != nil || len(batch) == 0 {
			return -1, err
		}
		for i, in := range batch {
			if k.failed[in.digest()] {
				continue
			}
			if k.effort++; trials[i].hung {
				k.effort += hangEffort
			}
			if sp := (specimen{in, trials[i]}); k.holds(k.best, sp) {
				k.best = sp
				return positions[i], nil
			}
			if k.failed[in.digest()] = true; k.effort >= shrinkEffort {
				return -1, nil
			}
		}
	}
}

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
// then text with more of the plainest letter and digit. To lack a final newline
// costs more than to have one.
func simplerText(a, b string) bool {
	plain := func(text string) int { return strings.Count(text, "a") + strings.Count(text, "1") }
	size := func(text string) int {
		if text == "" || strings.HasSuffix(text, "\n") {
			return len(text)
		}
		return len(text) + 2
	}
	return cmp.Or(size(a)-size(b), plain(b)-plain(a)) < 0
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
		texts = append(texts, body+"\n")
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
			if plain == "" || prefix != "-" && (plain == "a" && !isNumeric(token) && token != "\n" || plain == "1" && isNumeric(token)) {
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
