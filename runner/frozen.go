package runner

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/observe"
)

// plainlyEqual reports whether two observations agree without masks or rules. A
// frozen one has labels where its places and secrets were, and a side that prints
// such a label has not done the same.
func plainlyEqual(a, b *Observation) bool {
	return observe.Equal(a, b) && (a.Facts.Masked == b.Facts.Masked || !mayHoldLabel(a))
}

// mayHoldLabel clears only the commonest kind of observation, two short texts for
// each step, which is enough to keep a frozen run cheap.
func mayHoldLabel(o *Observation) bool {
	suspect := func(c observe.Content) bool {
		if c.Data != nil || c.Bytes.Len() > 64<<10 {
			return true
		}
		text, err := c.Bytes.Bytes()
		return err != nil || !utf8.Valid(text) || bytes.ContainsAny(text, "<\x00")
	}
	return len(o.Files)+len(o.Traffic)+len(o.State) > 0 || slices.ContainsFunc(o.Steps, func(s observe.Step) bool {
		return s.Response != nil || s.Exit.Detail != "" || suspect(s.Stdout) || suspect(s.Stderr)
	})
}
