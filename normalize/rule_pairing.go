package normalize

import (
	"math/big"
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// pairingBudget bounds the pairs of values that are compared to line up one case's lists.
const pairingBudget = 4_000_000

// closeness tells whether two values agree under the rules that compare the sides. A sort
// cannot line such values up: two items whose numbers are close may sort either way.
type closeness struct {
	// The keys are the oracle's values: those that have a tolerance, unordered lists,
	// values whose type is ignored, and objects that may gain members.
	tolerance           map[*codec.Value]*big.Rat
	free, untyped, open map[*codec.Value]bool
	// reach is set for a string that has a tolerance.
	reach  map[*codec.Value]reach
	budget int
}

// pairUnordered gives each item of the candidate's unordered lists and requests the
// place of an item of the oracle's that it is close to, if every item has one.
func (p *pair) pairUnordered(rules []*compiled) {
	c := &closeness{map[*codec.Value]*big.Rat{}, map[*codec.Value]bool{}, map[*codec.Value]bool{}, map[*codec.Value]bool{}, map[*codec.Value]reach{}, pairingBudget}
	p.closeness = c
	if !slices.ContainsFunc(rules, func(r *compiled) bool { return r.sorts() || r.IgnoreType != "" }) || observe.Equal(p.sides[0], p.sides[1]) {
		return
	}
	for s := range observe.Slots(p.sides[0]) {
		for _, r := range rules {
			if s.Content != nil && s.Content.Data != nil && r.covers(s.Spot) {
				c.add(r, s)
			}
		}
	}
	a, b := p.sides[0].Traffic, p.sides[1].Traffic
	if len(a) == len(b) && slices.ContainsFunc(rules, func(r *compiled) bool { return r.Preset == "unordered_traffic" && r.Matching == "" }) {
		head := func(r observe.Request) string {
			if r.Body.Data != nil {
				r.Body = observe.Content{}
			}
			return requestText(r)
		}
		headsA, headsB := mapped(a, head), mapped(b, head)
		fits := func(i, j int) bool {
			x, y := a[i].Body.Data, b[j].Body.Data
			return headsA[i] == headsB[j] && (x == nil && y == nil || c.aligned(x, y) != nil)
		}
		if order := c.match(len(a), fits); order != nil {
			p.sides[1].Traffic = permuted(b, order)
		}
	}
	for _, both := range p.alignedContents(Rule{}) {
		if both.paired() {
			if v := c.aligned(both.content[0].Data, both.content[1].Data); v != nil {
				setData(both.content[1], v)
			}
		}
	}
}

func (c *closeness) add(r *compiled, s observe.Slot) {
	switch content := *s.Content; {
	case r.Tolerance != "" && r.Preset == "":
		for _, m := range r.selected(content) {
			eachValue(m.Value, func(v *codec.Value) {
				if old := c.tolerance[v]; v.Kind < codec.Array && (old == nil || old.Cmp(r.tolerance) < 0) {
					c.tolerance[v], c.reach[v] = r.tolerance, r.reachIn(s)
				}
			})
		}
	case r.IgnoreType != "":
		for _, m := range r.selected(content) {
			c.untyped[m.Value] = true
		}
	case r.AllowExtra != "":
		for _, m := range r.selected(content) {
			eachValue(m.Value, func(v *codec.Value) { c.open[v] = v.Kind == codec.Object })
		}
	case r.Matching != "":
	case r.Unordered != "":
		for _, m := range r.selected(content) {
			c.free[m.Value] = true
		}
	case r.Preset == "sort_lines" && hasLines(content):
		c.free[content.Data] = true
	}
}

func eachValue(v *codec.Value, visit func(*codec.Value)) {
	visit(v)
	for _, item := range v.Items {
		eachValue(item, visit)
	}
	for _, m := range v.Members {
		eachValue(m.Value, visit)
	}
}

// aligned returns b with its unordered lists in the order of a's, or nil if the two are not close.
func (c *closeness) aligned(a, b *codec.Value) *codec.Value {
	switch c.budget--; {
	case a == nil || b == nil:
		return nil
	case c.untyped[a] && c.differInType(a, b):
		return b
	case a.Kind != b.Kind || len(a.Items) != len(b.Items) || len(a.Members) != len(b.Members) && !c.open[a]:
		return nil
	case c.reach[a].takes(a, b):
		if withCloseNumbers(a.Text, b.Text, c.tolerance[a], func(_, _ string) {}) == a.Text {
			return b
		}
		return nil
	case len(a.Items)+len(a.Members) == 0:
		if codec.Equal(a, b) || c.open[a] && a.Text == b.Text || c.tolerance[a] != nil && within(a, b, c.tolerance[a]) {
			return b
		}
		return nil
	}
	out := *b
	out.Items, out.Members = slices.Clone(b.Items), slices.Clone(b.Members)
	if c.free[a] {
		order := c.match(len(a.Items), func(i, j int) bool { return c.aligned(a.Items[i], b.Items[j]) != nil })
		if order == nil {
			return nil
		}
		out.Items = permuted(b.Items, order)
	}
	for i, item := range a.Items {
		if out.Items[i] = c.aligned(item, out.Items[i]); out.Items[i] == nil {
			return nil
		}
	}
	missing := len(a.Members)
	for i, partner := range partners(a, b) {
		if m := &out.Members[i]; partner != nil {
			if m.Value, missing = c.aligned(partner, m.Value), missing-1; m.Value == nil {
				return nil
			}
		}
	}
	if missing > 0 {
		return nil
	}
	return &out
}

// match returns a partner j for each of n items i, or nil if there is no such pairing.
// It finds augmenting paths, and tries the nearest places first, since the items are sorted.
func (c *closeness) match(n int, fits func(i, j int) bool) []int {
	partner, owner, visited := make([]int, n), slices.Repeat([]int{-1}, n), make([]int, n)
	var place func(i, round int) bool
	place = func(i, round int) bool {
		for step := 0; step < 2*n && c.budget > 0; step++ {
			j := i + (step+1)/2*(1-step%2*2)
			if j < 0 || j >= n || visited[j] == round || !fits(i, j) {
				continue
			}
			if visited[j] = round; owner[j] < 0 || place(owner[j], round) {
				partner[i], owner[j] = j, i
				return true
			}
		}
		return false
	}
	var waiting []int
	for i := range n {
		if fits(i, i) {
			partner[i], owner[i] = i, i
		} else {
			waiting = append(waiting, i)
		}
	}
	for _, i := range waiting {
		if !place(i, i+1) {
			return nil
		}
	}
	return partner
}

// within reports whether two values are numbers that are at most so far apart.
func within(a, b *codec.Value, tolerance *big.Rat) bool {
	x, isNumber := codec.Decimal(a)
	y, alsoNumber := codec.Decimal(b)
	if !isNumber || !alsoNumber {
		return false
	}
	gap := new(big.Rat).Sub(x, y)
	return gap.Abs(gap).Cmp(tolerance) <= 0
}
