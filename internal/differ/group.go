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
// cases have. A group's title is that of its first case.
func Groups(cases []Case) []Group {
	groups := []Group{}
	place := map[string]int{}
	for _, c := range cases {
		var own []int
		for _, d := range c.Differences {
			if d.Pin != nil {
				continue
			}
			i, known := place[d.Group]
			if !known {
				i, place[d.Group] = len(groups), len(groups)
				groups = append(groups, Group{ID: d.Group, Title: d.Cause})
			}
			if !slices.Contains(own, i) {
				own, groups[i].Cases = append(own, i), append(groups[i].Cases, c.ID)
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
