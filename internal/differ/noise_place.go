package differ

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// markNoiseInPlace marks the differences of each channel that differs only in values
// which vary at the same place between the oracle's runs. Alignment cannot see that
// when a random value recurs on another line, since it pairs equal lines first.
func (c *comparison) markNoiseInPlace(differences []Difference, oracle, candidate, again *observe.Observation) error {
	if !slices.ContainsFunc(differences, func(d Difference) bool { return !d.Noisy }) {
		return nil
	}
	runs := [3]*observe.Observation{observe.Clone(oracle), observe.Clone(candidate), observe.Clone(again)}
	type section struct{ channel, step string }
	slots := map[section]*[3][]observe.Slot{}
	for i, o := range runs {
		// Random names are in a random order.
		slices.SortStableFunc(o.Files, func(a, b observe.File) int {
			return cmp.Or(cmp.Compare(withoutValues(a.Path), withoutValues(b.Path)), cmp.Compare(c.fileShape(a), c.fileShape(b)))
		})
		for s := range observe.Slots(o) {
			at := section{s.Channel, s.Step}
			slots[at] = cmp.Or(slots[at], new([3][]observe.Slot))
			slots[at][i] = append(slots[at][i], s)
		}
	}
	quieted := map[section]bool{}
	for at, list := range slots {
		if !slices.ContainsFunc(differences, func(d Difference) bool { return !d.Noisy && at == section{d.Channel, d.Step} }) ||
			!variesInPlace(c.tokensOf(list[0]), c.tokensOf(list[1]), c.tokensOf(list[2])) || len(list[0]) != len(list[1]) {
			continue
		}
		quieted[at] = true
		for i, s := range list[1] {
			if from := list[0][i]; s.Text != nil && from.Text != nil {
				*s.Text = *from.Text
			} else if s.Content != nil && from.Content != nil {
				*s.Content = *from.Content
			}
		}
	}
	if len(quieted) == 0 {
		return c.Err
	}
	// What is not text, such as a status or a mode, may still differ.
	slices.SortStableFunc(runs[1].Files, func(a, b observe.File) int { return cmp.Compare(a.Path, b.Path) })
	rest := comparison{given: c.given}
	left, err := rest.run(oracle, runs[1], nil)
	if err != nil {
		return err
	}
	for _, d := range left {
		delete(quieted, section{d.Channel, d.Step})
	}
	for i, d := range differences {
		differences[i].Noisy = d.Noisy || quieted[section{d.Channel, d.Step}]
	}
	return c.Err
}

// withoutValues leaves out the words that have a digit.
func withoutValues(text string) string {
	return strings.Join(slices.DeleteFunc(textdiff.Tokens(text), textdiff.HasDigit), "")
}

func (c *comparison) fileShape(f observe.File) string {
	text := string(c.Head(f.Content.Bytes, sniffBytes))
	return withoutValues(text) + "\x00" + text
}

// tokensOf returns the tokens of some slots, or nil if they are too large.
func (c *comparison) tokensOf(slots []observe.Slot) (tokens []string) {
	var add func(v *codec.Value)
	add = func(v *codec.Value) {
		if tokens = append(tokens, "\x00"+v.Kind.String()); v.Kind == codec.String {
			tokens = append(tokens, textdiff.Tokens(v.Text)...)
		} else {
			tokens = append(tokens, v.Text)
		}
		for _, item := range v.Items {
			add(item)
		}
		for _, m := range slices.SortedStableFunc(slices.Values(v.Members), func(a, b codec.Member) int { return cmp.Compare(a.Key, b.Key) }) {
			tokens = append(tokens, m.Key)
			add(m.Value)
		}
		tokens = append(tokens, "\x00")
	}
	size := int64(0)
	for _, s := range slots {
		if tokens = append(tokens, "\x00"+s.Key); s.Content == nil {
			tokens = append(tokens, textdiff.Tokens(*s.Text)...)
		} else if size += s.Content.Bytes.Len(); size > noiseBytes {
			return nil
		} else if s.Content.Data != nil {
			add(s.Content.Data)
		} else {
			tokens = append(tokens, textdiff.Tokens(string(c.Head(s.Content.Bytes, noiseBytes)))...)
		}
	}
	return tokens
}

// variesInPlace reports whether three lists of tokens line up, and the candidate's differ
// from the oracle's only in words that the second run changed too.
func variesInPlace(oracle, candidate, again []string) bool {
	if len(oracle) == 0 || len(candidate) != len(oracle) || len(again) != len(oracle) {
		return false
	}
	// The same tokens in another order are not random values, and a new one among them is a change.
	if slices.Equal(slices.Sorted(slices.Values(oracle)), slices.Sorted(slices.Values(again))) {
		return false
	}
	isValue := func(token string) bool {
		return token != "" && token[0] != 0 && strings.ContainsFunc(token, unicode.IsDigit)
	}
	for i, a := range oracle {
		b, second := candidate[i], again[i]
		if a == b || strings.Trim(a+b, " \t") == "" && i+1 < len(oracle) && len(candidate[i+1]) != len(oracle[i+1]) {
			continue // The second is the padding of a value whose width varies.
		}
		words := textdiff.IsWord(a) && textdiff.IsWord(b) && len(a) == len(b) && len(a) == len(second) && !(textdiff.IsNumber(a) && textdiff.IsNumber(second))
		if second == a || !(isValue(a) && isValue(b) && isValue(second)) && !(words && (isValue(a) || isValue(b) || isValue(second))) {
			return false
		}
	}
	return true
}
