package cases

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
)

// checkCase checks a case as it is written, and makes it the owner of errors.
func (l *loader) checkCase(n *node) {
	l.owner = ""
	l.want(n, source.Map, "write a case as {id: NAME, args: [...]}")
	if id := n.Get("id"); id != nil {
		l.owner = fmt.Sprintf("case %q", l.word(id))
	}
	l.mapping(n, caseKeys.names)
	l.require(n, "id", "id: sorts-numbers")
	checkAction(l.decoder, n)
}

// inherit returns own, the case of entry i, merged with all that it inherits.
func (l *loader) inherit(i int, own *node) *node {
	chain, defaults := []*node{own}, []*node{l.entries[i].defaults}
	visited := map[int]bool{i: true}
	owner := l.owner
	for use := own.Get("use"); use != nil; use = chain[len(chain)-1].Get("use") {
		base := l.used(use)
		if visited[base] {
			fail(l.errorf(use, `"use: %s" goes round in a circle`, use.Text).Hint("let one of these cases stand on its own"))
		}
		if len(chain) > 100 {
			fail(l.errorf(use, `"use" goes through more than 100 cases`).Hint("start from a case nearer the root"))
		}
		visited[base] = true
		if chain = append(chain, l.entries[base].tree()); !slices.Contains(defaults, l.entries[base].defaults) {
			defaults = append(defaults, l.entries[base].defaults)
		}
		l.checkCase(chain[len(chain)-1])
	}
	l.owner = owner
	merged := l.defaults
	for _, layer := range slices.Backward(append(chain, defaults...)) {
		if layer != nil {
			merged = merge(merged, layer, "")
		}
	}
	return merged
}

func (l *loader) used(use *node) int {
	if l.written == nil {
		l.written = map[string]int{}
		for i := range slices.Backward(l.entries) {
			if id := l.entries[i].tree().Get("id"); id != nil {
				l.written[id.Text] = i
			}
		}
	}
	i, found := l.written[l.word(use)]
	if !found {
		err := l.errorf(use, "there is no case %q to use", use.Text).Hint("give the id of a case in the suite or in a file that it includes")
		if nearest := keys.Nearest(use.Text, slices.Sorted(maps.Keys(l.written))); nearest != "" {
			err.Hint("did you mean %q?", nearest)
		}
		fail(err)
	}
	// Its tree is now wanted more than once.
	l.entries[i].node = l.entries[i].tree()
	l.entries[i].node.Share()
	return i
}

// manyCases is the number from which cases are counted before they are made.
const manyCases = 20_000

// countFrom refuses matrices that pass a limit only together, or by the length
// of their ids, before they take the memory.
func (l *loader) countFrom(first int) {
	s, owner, documents := l.suite, l.owner, l.suite.documents
	room := s.Limits.Cases - len(s.Cases)
	// An id of a usual length is free, however many there are.
	const usualID = 200
	spare := float64(s.Limits.SuiteBytes)
	for i := first; i < len(l.entries); i++ {
		own := l.entries[i].tree()
		l.checkCase(own)
		if room < 1 {
			fail(l.matrices.tooManyCases(own))
		}
		n, idBytes := size(l.matrices.read(l.inherit(i, own).Get("matrix"), room))
		if spare -= float64(n) * max(0, idBytes-usualID); spare < 0 {
			fail(l.errorf(own, "the ids of this matrix pass the limit suite_bytes (%d)", s.Limits.SuiteBytes).Hint(`write long values as {id: NAME, text: ...}, or raise it under "limits"`))
		}
		room -= n
	}
	l.owner, s.documents, l.counted = owner, documents, true
}

// addCases adds the case of entry i, or those of its matrix.
func (l *loader) addCases(i int) {
	s, own := l.suite, l.entries[i].tree()
	l.checkCase(own)
	n := l.inherit(i, own)
	room := s.Limits.Cases - len(s.Cases)
	if room < 1 {
		fail(l.matrices.tooManyCases(own))
	}
	axes := l.matrices.read(n.Get("matrix"), room)
	if count, idBytes := size(axes); axes != nil && !l.counted && (len(s.Cases)+count > manyCases || float64(count)*idBytes > 1<<20) {
		l.countFrom(i)
	}
	l.setScope(scope{fixed: builtinNames, matrix: firstBindings(axes), captured: slices.Clip(l.sideCaptures)})
	l.perCombination = nil
	add := func(c *Case) {
		if first := l.ids[c.ID]; first != nil {
			fail(own.Get("id").Errorf("duplicate id %q", c.ID).Hint("the first is at %s:%d; give each case its own", first.Position.File, first.Position.Line))
		}
		if rules := l.noise[c.ID]; rules != nil {
			c.Normalize = slices.Concat(c.Normalize, rules)
		}
		l.ids[c.ID] = c
		s.Cases = append(s.Cases, c)
	}
	c := readCase(l.decoder, n, own)
	if axes != nil {
		l.matrices.expand(c, axes, add)
		return
	}
	c.ID = strings.ReplaceAll(c.ID, "$${{", "${{")
	add(c)
}
