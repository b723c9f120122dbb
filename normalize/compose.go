package normalize

import (
	"math/bits"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
)

// maxOptional bounds the rules that are left out in every combination. Any more are
// left out one at a time.
const maxOptional = 4

// withFewerRules returns a pair that agrees without some of the rules under which p
// differs, or else p. One rule can destroy what another looks for, as a replace of
// digits does to a UUID. What the other hides by itself stays hidden beside it.
func (p *pair) withFewerRules(rules []Rule, fresh func() *pair) *pair {
	if observe.Equal(p.sides[0], p.sides[1]) {
		return p
	}
	var optional []int
	for i := range rules {
		if p.matched[i] && mayInterfere(rules, i) {
			optional = append(optional, i)
		}
	}
	for _, left := range combinations(optional) {
		other := fresh()
		other.filtered, other.read, other.leftOut = p.filtered, p.read, left
		// A rule may fail on text that only a rule before it makes fit.
		if other.run(rules) == nil && observe.Equal(other.sides[0], other.sides[1]) {
			for i, matched := range p.matched {
				other.matched[i] = other.matched[i] || matched
			}
			return other
		}
	}
	return p
}

// mayInterfere reports whether a rule can change what another rule, or a mask, finds.
func mayInterfere(rules []Rule, i int) bool {
	r := rules[i]
	rewrites := func(r Rule) bool {
		return len(r.IgnoreFiles)+len(r.IgnoreModes)+len(r.IgnoreChannel)+len(r.IgnoreHeaders)+len(r.CompareHeaders) == 0 && r.Preset != "archives" && !r.readsBinary()
	}
	switch {
	case !rewrites(r) || r.comparesSides():
		return false
	case r.Preset == "now" && slices.ContainsFunc(rules[i:], func(r Rule) bool { return r.Preset == "timestamp" }):
		// The two are written in this order to tell the current time from any other.
		return false
	case r.Filter != "":
		return true // It may run before the masks.
	}
	// Sorts and the rules that compare the sides apply last, wherever they are written.
	return slices.ContainsFunc(rules[i+1:], rewrites) || slices.ContainsFunc(rules[:i], func(r Rule) bool { return r.sorts() || r.comparesSides() })
}

// combinations returns sets of the items, the smallest first.
func combinations(items []int) (sets [][]int) {
	if len(items) > maxOptional {
		return mapped(items, func(item int) []int { return []int{item} })
	}
	for chosen := uint(1); chosen < 1<<len(items); chosen++ {
		var set []int
		for rest := chosen; rest != 0; rest &= rest - 1 {
			set = append(set, items[bits.TrailingZeros(rest)])
		}
		sets = append(sets, set)
	}
	slices.SortStableFunc(sets, func(a, b []int) int { return len(a) - len(b) })
	return sets
}
