package explore

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/usage"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Varier gives a search with another goal the variations of this one. It is not
// safe for concurrent use.
type Varier struct {
	corpus *corpus
	seeds  map[*cases.Case]*seed
}

// NewVarier returns a Varier of cases whose last step has arguments.
func NewVarier(suite *cases.Suite, list []*cases.Case) *Varier {
	v := &Varier{corpus: newCorpus(), seeds: map[*cases.Case]*seed{}}
	for _, c := range list {
		sd := &seed{c: c}
		sd.original = &input{seed: sd}
		sd.findParts(suite)
		v.seeds[c] = sd
		v.corpus.addSeed(sd.original)
	}
	return v
}

// Variation is a case that is being varied.
type Variation struct{ g *generator }

// Start begins a variation of one of the Varier's cases.
func (v *Varier) Start(c *cases.Case, random *rand.Rand) Variation {
	return Variation{&generator{Rand: random, corpus: v.corpus, in: v.seeds[c].original}}
}

// Args returns the arguments of the last step.
func (v Variation) Args() []string { return wordsOf(v.g.in.values[v.g.in.seed.argsPart()]) }

// SetArgs replaces the arguments of the last step.
func (v Variation) SetArgs(args []string) {
	v.g.in = v.g.in.with(v.g.in.seed.argsPart(), wordsValue(args))
}

// VaryArgs makes one change to the arguments, which are those of command.
func (v Variation) VaryArgs(command *usage.Command) {
	h := &help{subcommand: command.Path}
	for _, f := range command.Options {
		h.flags = append(h.flags, &flag{Flag: f})
	}
	v.g.in.seed.help = h
	part := v.g.in.seed.argsPart()
	v.keep(part, v.g.in.with(part, v.g.varyPart(part)))
}

// VaryContent makes one change to a stdin or a file, which may be to add words as lines.
func (v Variation) VaryContent(words []string) {
	const tries = 20
	for range tries {
		part := v.g.pickPart()
		if v.g.in.seed.parts[part].shape != shapeBytes {
			continue
		}
		value := v.g.varyPart(part)
		if len(words) > 0 && parseDocuments(v.g.in.values[part].Text) == nil && v.g.oneIn(3) {
			value.Text = placeholder.Literal(strings.Join(swapTwo(v.g, slices.Clone(words)), "\n")+"\n") + v.g.in.values[part].Text
		}
		v.keep(part, v.g.in.with(part, value))
		return
	}
}

// keep takes a changed input unless it is invalid, or much larger than a reader needs.
func (v Variation) keep(part int, changed *input) {
	const mostGrowth = 250
	if changed.valid(part) && changed.size() <= changed.seed.original.size()+mostGrowth {
		v.g.in = changed
	}
}

// Spell returns a flag with invented operands.
func (v Variation) Spell(f *usage.Flag) []string {
	return f.Spell(func() string { return v.g.operand(&flag{Flag: f}) }, f.Optional && v.g.oneIn(2))
}

// Case returns the case as it is now, without its expectations. A timeout of 0 keeps its own.
func (v Variation) Case(id string, timeout time.Duration) *cases.Case {
	return v.g.in.toCase(id, timeout)
}

// Timeout returns how long an invented input may take, if its seed took this many seconds.
func Timeout(seconds float64) time.Duration {
	return max(shortestTimeout, time.Duration(seconds*timeoutFactor)*time.Second)
}
