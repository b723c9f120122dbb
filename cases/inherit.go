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

// merge returns base overridden by over. Both stand at a dotted path of a case:
// mappings merge, rules come after, routes come first, and all else replaces.
func merge(base, over *node, path string) *node {
	if base.IsNull() || over.IsNull() {
		return over
	}
	switch path {
	case "normalize":
		return concat(over, items(base), items(over))
	case "stub.routes":
		return concat(over, items(over), items(base))
	}
	if strings.HasPrefix(path, "commands.") {
		return concat(over, items(over), items(base))
	}
	if base.Kind != source.Map || over.Kind != source.Map || isAtom(path, base, over) {
		return over
	}
	find := over.Find
	if strings.HasSuffix(path, "headers") {
		find = func(key string) source.Pair {
			if i := slices.IndexFunc(over.Pairs, func(p source.Pair) bool { return strings.EqualFold(p.Key.Text, key) }); i >= 0 {
				return over.Pairs[i]
			}
			return source.Pair{}
		}
	}
	merged := over.Derive(source.Map)
	merged.Pairs = make([]source.Pair, 0, len(base.Pairs)+len(over.Pairs))
	var taken []*node
	for _, inherited := range base.Pairs {
		key := inherited.Key.Text
		p := find(key)
		if p.Key == nil {
			if !isDisplaced(path, inherited, over) {
				merged.Pairs = append(merged.Pairs, inherited)
			}
			continue
		}
		if path == "" && isTemplate(inherited) && !p.Value.IsNull() {
			p.Value = kindOf(key).longForm(p.Value)
		}
		p.Value = merge(inherited.Value, p.Value, strings.TrimPrefix(path+"."+key, "."))
		merged.Pairs, taken = append(merged.Pairs, p), append(taken, p.Key)
	}
	for _, p := range over.Pairs {
		if !slices.Contains(taken, p.Key) {
			merged.Pairs = append(merged.Pairs, p)
		}
	}
	return merged
}

func concat(at *node, first, second []*node) *node {
	list := at.Derive(source.List)
	list.Items = slices.Concat(first, second)
	return list
}

// isAtom reports whether the mapping at path is one value in several keys, such
// as {file: a}, which would turn into nonsense if it were merged with {text: b}.
func isAtom(path string, base, over *node) bool {
	first, rest, _ := strings.Cut(path, ".")
	switch first {
	case "stdin", "signal", "recorded":
		return true
	case "files", "capture", "matrix":
		return rest != ""
	case "request":
		return rest == "body" || strings.HasPrefix(rest, "multipart.")
	case "expect":
		return strings.Contains(rest, ".json.$") || base.Get("absent") != nil || over.Get("absent") != nil
	}
	return false
}

// isDisplaced reports whether over chooses another of the alternatives to which
// an inherited entry belongs.
func isDisplaced(path string, inherited source.Pair, over *node) bool {
	var alternatives []string
	switch path {
	case "":
		alternatives = actionKeys
		if isTemplate(inherited) && over.Get("steps") != nil {
			return false
		}
	case "request":
		alternatives = requestKeys.alternatives
	case "rpc":
		alternatives = rpcKeys.alternatives
	}
	return slices.Contains(alternatives, inherited.Key.Text) &&
		slices.ContainsFunc(alternatives, func(key string) bool { return given(over, key) != nil })
}

// isTemplate reports whether an entry is an action that names no target, such as
// a request without a path. It only gives its other keys to actions that do.
func isTemplate(p source.Pair) bool {
	kind := kindOf(p.Key.Text)
	return kind != nil && kind.target != "" && p.Value.Kind == source.Map && p.Value.Get(kind.target) == nil
}
