package cause

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/textdiff"
)

// Group is a set of differences with one cause.
type Group struct {
	ID    string   `json:"id"`
	Title string   `json:"title"`
	Cases []string `json:"cases"`
	// Clears counts the cases that have no other cause.
	Clears int `json:"clears"`
	// Mixed is set for a remainder: differences that name no cause, and may have many.
	Mixed bool `json:"mixed,omitempty"`
}

// Label is the cause of one difference as a report stores it.
type Label struct {
	// Group is the id of the cause, and Title its words in this case.
	Group, Title string
	// AlsoIn has the further groups of a line with several causes.
	AlsoIn   []string
	Likeness *Likeness
	// Text is what each side had.
	Text [2]string
}

// Case is the labels of one case's differences.
type Case struct {
	ID     string
	Labels []Label
}

// Groups gathers labels by their cause, and sets their Group and AlsoIn. First
// come the causes whose fix would clear the most cases, then those that the most
// cases have. Remainders come last.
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
	mixed := remainders(cases)
	for i := range groups {
		groups[i].Mixed = mixed[groups[i].ID]
	}
	slices.SortStableFunc(groups, func(a, b Group) int {
		return cmp.Or(falseFirst(a.Mixed, b.Mixed), cmp.Compare(b.Clears, a.Clears), cmp.Compare(len(b.Cases), len(a.Cases)))
	})
	return groups
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// remainders returns the groups that have a vague cause, and cases that differ in several
// ways. Where the sides print words of the input, a few ways are still likely to be one cause.
func remainders(cases []Case) map[string]bool {
	const several, many = 3, 10
	// ways has, for each group, whether each of its ways is free of the input's words.
	ways := map[string]map[string]bool{}
	for _, c := range cases {
		texts, echoes := map[string][]string{}, map[string]bool{}
		for _, l := range c.Labels {
			if l.Likeness != nil && l.Likeness.Vague && l.Group == groupID(l.Likeness.Pattern) {
				texts[l.Group], echoes[l.Group] = append(texts[l.Group], l.Text[:]...), echoes[l.Group] || l.Likeness.echoes()
			}
		}
		for id, list := range texts {
			if ways[id] == nil {
				ways[id] = map[string]bool{}
			}
			way := Digest(list...)
			ways[id][way] = ways[id][way] || !echoes[id]
		}
	}
	mixed := map[string]bool{}
	for id, set := range ways {
		mixed[id] = len(set) >= many || textdiff.Tally(slices.Collect(maps.Values(set)))[true] >= several
	}
	return mixed
}

// readings returns the key by which each label is grouped. That is its literal reading, if
// the words of the inputs made one text read in several ways.
func readings(cases []Case) func(*Likeness) string {
	first, split := map[string]string{}, map[string]bool{}
	for _, c := range cases {
		for _, l := range c.Labels {
			id, literal := l.Group, l.Group
			if l.Likeness != nil {
				id, literal = groupID(l.Likeness.Pattern), groupID(l.Likeness.literal())
			}
			first[literal] = cmp.Or(first[literal], id)
			split[literal] = split[literal] || first[literal] != id
		}
	}
	return func(l *Likeness) string {
		if split[groupID(l.literal())] {
			return l.literal()
		}
		return l.Pattern
	}
}

// assignGroups gives each label its groups, and returns their titles. A group has the
// title of its first case, unless it joins several causes.
func assignGroups(cases []Case) map[string]string {
	var undecided []*Label
	titles, pattern := map[string]string{}, readings(cases)
	for _, c := range cases {
		for i := range c.Labels {
			l := &c.Labels[i]
			if l.Likeness != nil {
				l.Group, l.AlsoIn = groupID(pattern(l.Likeness)), nil
				undecided = append(undecided, l)
			}
			if l.Likeness == nil || len(l.Likeness.Parts) == 0 || l.Likeness.Parts[0] == l.Group {
				titles[l.Group] = commonTitle(titles[l.Group], l.Title)
			}
		}
	}
	// A line has several causes if each of its changes also occurs alone.
	var whole, divided []*Label
	unseen := func(id string) bool { return titles[id] == "" }
	for _, l := range undecided {
		if parts := l.Likeness.Parts; len(parts) > 0 && !slices.ContainsFunc(parts, unseen) && pattern(l.Likeness) == l.Likeness.Pattern {
			divided = append(divided, l)
		} else {
			whole = append(whole, l)
		}
	}
	joined := generalize(whole, pattern)
	finalID := func(id string) string {
		key, ok := joined[id]
		if !ok {
			return id
		}
		titles[groupID(key)] = textdiff.Shorten(unmarked(key), titleBytes)
		return groupID(key)
	}
	for _, l := range whole {
		l.Group = finalID(l.Group)
		titles[l.Group] = commonTitle(titles[l.Group], l.Title)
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

// commonTitle keeps the first title of a group, less what does not hold for the next.
func commonTitle(first, next string) string {
	ending := func(title string) string { return strings.SplitN(title, ", ", 2)[0] }
	if first != "" && ending(first) != ending(next) {
		return withoutEnding(first)
	}
	return cmp.Or(first, next)
}
