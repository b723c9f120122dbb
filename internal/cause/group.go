package cause

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/internal/textdiff"
)

// Group is a set of differences with one cause.
type Group struct {
	ID    string   `json:"id"`
	Title string   `json:"title"`
	Cases []string `json:"cases"`
	// Clears counts the cases that have no other cause.
	Clears int `json:"clears"`
}

// Label is the cause of one difference as a report stores it.
type Label struct {
	// Group is the id of the cause, and Title its words in this case.
	Group, Title string
	// AlsoIn has the further groups of a line with several causes.
	AlsoIn   []string
	Likeness *Likeness
}

// Case is the labels of one case's differences.
type Case struct {
	ID     string
	Labels []Label
}

// Groups gathers labels by their cause, and sets their Group and AlsoIn. First
// come the causes whose fix would clear the most cases, then those that the most
// cases have.
func Groups(cases []Case) []Group {
	titles := assignGroups(cases)
	groups := []Group{}
	place := map[string]int{}
	for _, c := range cases {
		var own []int
		for _, l := range c.Labels {
			for _, id := range append([]string{l.Group}, l.AlsoIn...) {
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

// assignGroups gives each label its groups, and returns their titles. A group has the
// title of its first case, unless it joins several causes.
func assignGroups(cases []Case) map[string]string {
	var undecided []*Label
	titles := map[string]string{}
	for _, c := range cases {
		for i := range c.Labels {
			l := &c.Labels[i]
			if l.Likeness != nil {
				l.Group, l.AlsoIn = groupID(l.Likeness.Pattern), nil
				undecided = append(undecided, l)
			}
			if _, known := titles[l.Group]; !known && (l.Likeness == nil || len(l.Likeness.Parts) == 0 || l.Likeness.Parts[0] == l.Group) {
				titles[l.Group] = l.Title
			}
		}
	}
	// A line has several causes if each of its changes also occurs alone.
	var whole, divided []*Label
	unseen := func(id string) bool { return titles[id] == "" }
	for _, l := range undecided {
		if parts := l.Likeness.Parts; len(parts) > 0 && !slices.ContainsFunc(parts, unseen) {
			divided = append(divided, l)
		} else {
			whole = append(whole, l)
		}
	}
	joined := generalize(whole)
	finalID := func(id string) string {
		key, ok := joined[id]
		if !ok {
			return id
		}
		titles[groupID(key)] = textdiff.Shorten(unmarked(key), titleBytes)
		return groupID(key)
	}
	for _, l := range whole {
		if l.Group = finalID(l.Group); unseen(l.Group) {
			titles[l.Group] = l.Title
		}
	}
	for _, l := range divided {
		l.Group = finalID(l.Likeness.Parts[0])
		for _, part := range l.Likeness.Parts[1:] {
			if id := finalID(part); id != l.Group && !slices.Contains(l.AlsoIn, id) {
				l.AlsoIn = append(l.AlsoIn, id)
			}
		}
	}
	return titles
}
