package normalize

import (
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// allowExtra drops the members that only the candidate has, at or below the path.
// One that repeats a key of the oracle's stays: most readers would take its value.
func (p *pair) allowExtra(r *compiled) {
	p.pairMatches(r, func(s observe.Slot, path string, oracle, candidate *codec.Value) {
		p.changes.matched = true
		walkPaired(path, oracle, candidate, func(path string, oracle, candidate *codec.Value) {
			if oracle.Kind != codec.Object {
				return
			}
			known := make(map[string]bool, len(oracle.Members))
			for _, m := range oracle.Members {
				known[m.Key] = true
			}
			candidate.Members = slices.DeleteFunc(candidate.Members, func(m codec.Member) bool {
				if !known[m.Key] {
					p.changes.hide(s.Spot, codec.ChildPath(path, m.Key), "", m.Value.JSON())
				}
				return !known[m.Key]
			})
		})
	})
}

// ignoreType gives the candidate the oracle's value where one has it as a string.
func (p *pair) ignoreType(r *compiled) {
	p.pairMatches(r, func(s observe.Slot, path string, oracle, candidate *codec.Value) {
		p.changes.matched = p.changes.matched || oracle.Kind < codec.Array
		if p.closeness.differInType(oracle, candidate) {
			p.changes.hide(s.Spot, path, oracle.JSON(), candidate.JSON())
			*candidate = *oracle
		}
	})
}

// differInType reports whether one value is a number or a boolean, and the other is
// that value as a string. The text must be the same: the id 1 is not "1.0" in a URL.
func (c *closeness) differInType(oracle, candidate *codec.Value) bool {
	text, other := oracle, candidate
	if text.Kind != codec.String {
		text, other = other, text
	}
	if text.Kind != codec.String || other.Kind != codec.Number && other.Kind != codec.Bool {
		return false
	}
	tolerance := c.tolerance[oracle]
	return text.Text == other.Text || tolerance != nil && within(&codec.Value{Kind: codec.Number, Text: text.Text}, other, tolerance)
}
