package explore

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

const (
	largestCorpus = 4000
	// largestParent keeps a long line from being copied into all later inputs.
	largestParent = 2 << 10
	largestPool   = 2000
)

// choiceStats counts how often a choice led to something other than a rejection or a
// known difference. That rate decides how often the choice is made again.
type choiceStats struct{ uses, useful int }

func (r *choiceStats) note(useful bool) {
	if r.uses++; useful {
		r.useful++
	}
}

// weight never reaches 0: what is rejected in one place may work in another.
func (r *choiceStats) weight() float64 {
	rate := float64(r.useful+1) / float64(r.uses+1)
	return max(rate*rate, 0.01)
}

// pickWeighted returns a random element of a list that is not empty.
func pickWeighted[T any](random *rand.Rand, list []T, weight func(T) float64) T {
	for {
		if item := pick(random, list); random.Float64() < weight(item) {
			return item
		}
	}
}

func pick[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }

// parent is an input from which others are made.
type parent struct {
	*input
	choiceStats
}

// corpus holds the seeds, and the inputs on which the oracle did something new.
type corpus struct {
	seeds, added []*parent
	behaviours   map[string]bool
	// variations holds the statistics of each variation, by name.
	variations map[string]*choiceStats

	// words, tokens and lines are the seeds' own, for recombining.
	words, tokens, lines pool
}

// pool is a set with a fixed order.
type pool struct {
	list []string
	has  map[string]bool
}

func newPool() pool { return pool{has: map[string]bool{}} }

func (p *pool) add(texts ...string) {
	for _, text := range texts {
		if !p.has[text] && len(p.list) < largestPool && len(text) < largestParent {
			p.has[text], p.list = true, append(p.list, text)
		}
	}
}

func (p *pool) pick(random *rand.Rand) string {
	if len(p.list) == 0 {
		return "a"
	}
	return pick(random, p.list)
}

func newCorpus() *corpus {
	return &corpus{behaviours: map[string]bool{}, variations: map[string]*choiceStats{}, words: newPool(), tokens: newPool(), lines: newPool()}
}

func (c *corpus) addSeed(in *input) {
	c.seeds = append(c.seeds, &parent{input: in})
	for i, v := range in.values {
		if in.seed.parts[i].shape == shapeBytes {
			c.lines.add(splitLines(v.Text)...)
			continue
		}
		for node := range nodes(v) {
			if node.Kind == codec.String {
				c.words.add(node.Text)
				c.tokens.add(tokenize(node.Text)...)
			}
		}
	}
}

// offer keeps an input if the oracle's behaviour on it is new, for its seed or
// for any flag that it has.
func (c *corpus) offer(in *input, behaviour string) {
	if len(c.added) == largestCorpus || in.size() > in.seed.original.size()+largestParent {
		return
	}
	contexts := []string{in.seed.c.ID}
	for _, word := range in.arguments() {
		if isFlag(word) {
			contexts = append(contexts, flagName(word))
		}
	}
	fresh := false
	for _, context := range contexts {
		key := context + "\x00" + behaviour
		fresh, c.behaviours[key] = fresh || !c.behaviours[key], true
	}
	if fresh {
		c.added = append(c.added, &parent{input: &input{seed: in.seed, values: in.values}})
	}
}

// pick prefers the seeds, recent additions, and parents whose children were useful.
func (c *corpus) pick(random *rand.Rand) *parent {
	list := c.added
	switch n := random.IntN(4); {
	case n == 0 || len(list) == 0:
		list = c.seeds
	case n == 1:
		list = list[max(0, len(list)-32):]
	}
	return pickWeighted(random, list, (*parent).weight)
}

func (c *corpus) statsOf(name string) *choiceStats {
	if c.variations[name] == nil {
		c.variations[name] = &choiceStats{}
	}
	return c.variations[name]
}

// splitLines keeps each line's ending.
func splitLines(text string) []string { return slices.Collect(strings.Lines(text)) }
