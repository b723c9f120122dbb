package cases

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/internal/keys"
)

// Selection chooses cases. Within a field any entry may match; all the fields
// that are set must.
type Selection struct {
	Cases    []string `json:"case,omitempty"`
	Tags     []string `json:"tag,omitempty"`
	SkipTags []string `json:"skip_tag,omitempty"`
	Families []string `json:"family,omitempty"`
	Surfaces []string `json:"surface,omitempty"`
	// Failed, unless nil, holds the only ids that may be chosen.
	Failed []string `json:"failed,omitempty"`
}

// Shard is part Index, from 1, of Count.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Select returns the indexes into Cases of those that sel chooses. A pattern,
// tag, family or surface that no case has is an error, since it is most likely
// a slip; that the fields leave no case between them is not.
func (s *Suite) Select(sel Selection) ([]int, error) {
	filters := []struct {
		flag    string
		wanted  []string
		of      func(*Case) []string
		exclude bool
	}{
		{"case", sel.Cases, func(c *Case) []string { return []string{c.ID} }, false},
		{"tag", sel.Tags, func(c *Case) []string { return c.Tags }, false},
		{"skip-tag", sel.SkipTags, func(c *Case) []string { return c.Tags }, true},
		{"family", sel.Families, func(c *Case) []string { return []string{c.Family} }, false},
		{"surface", sel.Surfaces, func(c *Case) []string { return []string{c.Surface} }, false},
	}
	dropped := make([]bool, len(s.Cases))
	for _, f := range filters {
		if len(f.wanted) == 0 {
			continue
		}
		holders := map[string][]int{}
		for i, c := range s.Cases {
			for _, name := range f.of(c) {
				holders[name] = append(holders[name], i)
			}
		}
		delete(holders, "")
		hit := make([]bool, len(s.Cases))
		for _, pattern := range f.wanted {
			found := matching(pattern, holders, f.flag == "case")
			// To skip a tag that no case has is harmless, unless it is a slip for one that some have.
			if len(found) == 0 && (!f.exclude || keys.Nearest(pattern, slices.Collect(maps.Keys(holders))) != "" || strings.Contains(pattern, ",")) {
				return nil, noneMatch(f.flag, pattern, holders)
			}
			for _, i := range found {
				hit[i] = true
			}
		}
		for i := range dropped {
			dropped[i] = dropped[i] || hit[i] == f.exclude
		}
	}
	failed := map[string]bool{}
	for _, id := range sel.Failed {
		failed[id] = true
	}
	var chosen []int
	for i, c := range s.Cases {
		if !dropped[i] && (sel.Failed == nil || failed[c.ID]) {
			chosen = append(chosen, i)
		}
	}
	return chosen, nil
}

// matching returns the holders of the name that pattern is, or else of those
// that it matches as a glob.
func matching(pattern string, holders map[string][]int, ids bool) []int {
	if exact := holders[pattern]; exact != nil {
		return exact
	}
	// A candidate's name ends an id, after the values of any matrix.
	if at := strings.LastIndex(pattern, "[candidate="); ids && at > 0 {
		ofCandidate := map[string][]int{}
		for name, indexes := range holders {
			if base, ok := strings.CutSuffix(name, pattern[at:]); ok {
				ofCandidate[base] = indexes
			}
		}
		if found := matching(pattern[:at], ofCandidate, true); found != nil {
			return found
		}
	}
	// In a matrix id the brackets are text, so they are tried as that too.
	bracketed := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(pattern)
	matches := func(pattern, name string) bool {
		ok, _ := doublestar.Match(pattern, name)
		return ok
	}
	flat := strings.NewReplacer("/", "\x00")
	var found []int
	for name, indexes := range holders {
		match := matches(pattern, name)
		if base, values, matrix := strings.Cut(name, "["); ids && matrix && !match {
			// A "/" in a value does not start a level of the id.
			head, tail, _ := strings.Cut(bracketed, `\[`)
			match = matches(pattern, base) || tail != "" && matches(head, base) && matches(flat.Replace(tail), flat.Replace(values)) ||
				matches(pattern, base+"["+flat.Replace(values)) || strings.HasPrefix(name, pattern+"[candidate=")
		}
		if match {
			found = append(found, indexes...)
		}
	}
	return found
}

func noneMatch(flag, pattern string, holders map[string][]int) error {
	names := slices.Sorted(maps.Keys(holders))
	remedy := `"lockstep list" shows the cases`
	if nearest := keys.Nearest(pattern, names); nearest != "" {
		remedy = fmt.Sprintf("did you mean %q?", nearest)
	} else if flag != "case" && len(names) > 0 {
		remedy = suggest(pattern, names)
	} else if deeper := strings.TrimRight(pattern, "/*") + "/**"; len(matching(deeper, holders, true)) > 0 {
		remedy = fmt.Sprintf("did you mean %q?", deeper)
	}
	return fmt.Errorf("--%s %q matches no case; %s", flag, pattern, remedy)
}

// ParseShard reads "I/N", where I counts from 1.
func ParseShard(text string) (Shard, error) {
	first, second, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(first)
	count, countErr := strconv.Atoi(second)
	if indexErr != nil || countErr != nil || index < 1 || index > count {
		return Shard{}, fmt.Errorf("invalid shard %q; write I/N with I from 1 to N, such as 1/4", text)
	}
	return Shard{Index: index, Count: count}, nil
}

// Has reports whether a case is in the shard. That depends on its id alone, so
// adding a case moves no other. The zero Shard has every case.
func (s Shard) Has(id string) bool {
	if s.Count < 1 {
		return true
	}
	sum := sha256.Sum256([]byte(id))
	return binary.BigEndian.Uint64(sum[:])%uint64(s.Count) == uint64(s.Index-1)
}
