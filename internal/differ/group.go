package differ

import (
	"cmp"
	"slices"
)

// Case is the differences of one case.
type Case struct {
	ID          string
	Differences []Difference
}

// Groups gathers the differences that are not pinned by their cause. First come
// the causes whose fix would clear the most cases, then those that the most
// cases have. It settles Group and AlsoIn of each difference, and may be called
// again when there are more cases.
func Groups(cases []Case) []Group {
	titles := settle(cases)
	groups := []Group{}
	place := map[string]int{}
	for _, c := range cases {
		var own []int
		for _, d := range c.Differences {
			if d.Pin != nil {
				continue
			}
			for _, id := range append([]string{d.Group}, d.AlsoIn...) {
				i, known := place[id]
				if !known {
					i, place[id] = len(groups), len(groups)
					groups = append(groups, Group{ID: id, Title: titles[id]})
				}
				if !slices.Contains(own, i) {
					own, groups[i].Cases = append(own, i), append(groups[i].Cases, c.ID)
				}
			}
		}
		if len(own) == 1 {
			groups[own[0]].Clears++
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Clears, a.Clears), cmp.Compare(len(b.Cases), len(a.Cases)))
	})
	return groups
}

// settle gives each difference that is not pinned its groups, and returns their
// titles: a group has that of its first case, unless it joins several causes.
func settle(cases []Case) map[string]string {
	var open []*Difference
	titles := map[string]string{}
	for _, c := range cases {
		for i := range c.Differences {
			d := &c.Differences[i]
			if d.Pin != nil {
				continue
			}
			if d.Likeness != nil {
				d.Group, d.AlsoIn = groupID(d.Likeness.Pattern), nil
				open = append(open, d)
			}
			if _, known := titles[d.Group]; !known && (d.Likeness == nil || len(d.Likeness.Parts) == 0 || d.Likeness.Parts[0] == d.Group) {
				titles[d.Group] = d.Cause
			}
		}
	}
	// A line has several causes if each of its changes also occurs alone.
	var whole, divided []*Difference
	unseen := func(id string) bool { return titles[id] == "" }
	for _, d := range open {
		if parts := d.Likeness.Parts; len(parts) > 0 && !slices.ContainsFunc(parts, unseen) {
			divided = append(divided, d)
		} else {
			whole = append(whole, d)
		}
	}
	joined := generalize(whole)
	settled := func(id string) string {
		key, ok := joined[id]
		if !ok {
			return id
		}
		titles[groupID(key)] = shorten(unmarked(key), titleBytes)
		return groupID(key)
	}
	for _, d := range whole {
		if d.Group = settled(d.Group); unseen(d.Group) {
			titles[d.Group] = d.Cause
		}
	}
	for _, d := range divided {
		d.Group = settled(d.Likeness.Parts[0])
		for _, part := range d.Likeness.Parts[1:] {
			if id := settled(part); !d.In(id) {
				d.AlsoIn = append(d.AlsoIn, id)
			}
		}
	}
	return titles
}

// In reports whether Groups has put d in the group with this id.
func (d Difference) In(id string) bool { return d.Group == id || slices.Contains(d.AlsoIn, id) }

// GroupIDs returns every id under which some run could list d.
func (d Difference) GroupIDs() []string {
	if d.Likeness == nil {
		return []string{d.Group}
	}
	return append(d.Likeness.wholeIDs(), d.Likeness.Parts...)
}

// CoveredBy reports whether the groups with these ids account for all of d. It
// needs no other difference, so an id means the same in every selection of cases.
func (d Difference) CoveredBy(ids []string) bool {
	named := func(id string) bool { return slices.Contains(ids, id) }
	if d.Likeness == nil {
		return named(d.Group)
	}
	parts := d.Likeness.Parts
	return slices.ContainsFunc(d.Likeness.wholeIDs(), named) ||
		len(parts) > 0 && !slices.ContainsFunc(parts, func(id string) bool { return !named(id) })
}
