package cases

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

var (
	builtinNames = []string{"stub", "port", "cwd", "home", "suite", "side", "worker", "run"}
	// onceNames are those that have a value outside any sandbox, and suiteNames
	// those that have one outside any side.
	onceNames  = []string{"suite", "run", "side"}
	suiteNames = []string{"suite", "run"}
)

// A scope holds the placeholder names that may stand in what is being read.
// Those that start with "env." always may.
type scope struct {
	// fixed names do not depend on the case. One that ends in "." is a prefix.
	fixed []string
	// matrix has the first value of each of the case's matrix names.
	matrix   []Binding
	captured []string
	// later names are captured by the case, but only after this place.
	later []string
	// open accepts any name, for defaults that are read without a case.
	open bool
	// hits counts the uses of names that are not fixed.
	hits int
}

func (r *textReader) setScope(s scope) {
	s.hits = r.scope.hits
	r.scope = s
}

// fix replaces the fixed names until the function that it returns is called.
func (r *textReader) fix(names []string) (restore func()) {
	before := r.scope.fixed
	r.scope.fixed = names
	return func() { r.scope.fixed = before }
}

// allow is fix for names that are added.
func (r *textReader) allow(names ...string) (restore func()) {
	return r.fix(slices.Concat(r.scope.fixed, names))
}

func lookup(bindings []Binding) placeholder.Vars {
	return func(name string) (*Value, bool) {
		for _, b := range bindings {
			if b.Name == name {
				return b.Value, true
			}
		}
		return nil, false
	}
}

func (s *scope) inMatrix(name string) bool {
	_, found := lookup(s.matrix)(name)
	return found
}

func (s *scope) knows(name string) bool {
	covers := func(fixed string) bool {
		if strings.HasSuffix(fixed, ".") {
			return len(name) > len(fixed) && strings.HasPrefix(name, fixed)
		}
		return name == fixed
	}
	if covers("env.") || slices.ContainsFunc(s.fixed, covers) {
		return true
	}
	s.hits++
	return s.open || s.inMatrix(name) || slices.Contains(s.captured, name)
}

func (r *textReader) checkNames(n *node, text string) {
	if !placeholder.Has(text) {
		return
	}
	r.check(n, placeholder.Check(text))
	for _, name := range placeholder.Names(text) {
		if r.scope.knows(name) {
			continue
		}
		known := slices.Concat(r.scope.captured, r.scope.fixed)
		for _, b := range r.scope.matrix {
			known = append(known, b.Name)
		}
		known = slices.DeleteFunc(known, func(name string) bool { return strings.HasSuffix(name, ".") })
		at := pointAt(n, name)
		err := r.errorf(at, "unknown placeholder ${{ %s }}", name)
		switch bare := name[strings.IndexByte(name, '.')+1:]; {
		case slices.Contains(r.scope.later, name):
			err = r.errorf(at, "${{ %s }} is used before it is captured", name).Hint("use it in a step after the one that captures it")
		case slices.Contains(builtinNames, name):
			err = r.errorf(at, "${{ %s }} has no value at this place", name).Hint("%s", suggest("", append(known, "env.NAME")))
		case strings.HasPrefix(name, "matrix.") && r.scope.inMatrix(bare):
			err.Hint("did you mean %q?", bare)
		case keys.Nearest(name, known) != "":
			err.Hint("%s", suggest(name, known))
		case strings.HasPrefix(name, "secrets."), name == strings.ToUpper(name):
			err.Hint("did you mean %q?", "env."+bare)
		default:
			err.Hint("capture it in an earlier step, add it to the matrix, or write $${{ for the text itself")
		}
		fail(err)
	}
}

// pointAt returns n, moved to the placeholder of this name within its text.
func pointAt(n *node, name string) *node {
	lines := strings.SplitN(n.File.Text[n.File.Offset(int(n.Line)):], "\n", strings.Count(n.Text, "\n")+3)
	for i, line := range lines[:max(len(lines)-1, 1)] {
		text := []rune(line)
		start := 0
		if i == 0 {
			start = min(max(int(n.Column)-1, 0), len(text))
		}
		for _, written := range []string{"${{ " + name + " }}", "${{" + name + "}}"} {
			if before, _, found := strings.Cut(string(text[start:]), written); found {
				at := n.Derive(source.Scalar)
				at.Line, at.Column = n.Line+int32(i), int32(start+len([]rune(before))+1)
				return at
			}
		}
	}
	return n
}

// declare checks a name that a matrix or a capture brings in.
func (r *textReader) declare(n *node) string {
	name := r.word(n)
	first, _, _ := strings.Cut(name, ".")
	if slices.Contains(builtinNames, name) || first == "env" && name != first {
		fail(r.errorf(n, "${{ %s }} already has a meaning", name).Hint("choose another name"))
	}
	if strings.ContainsAny(name, "{}$=,[] \t\n") {
		fail(r.errorf(n, "%q cannot name a placeholder", name).Hint(`use letters, digits, "_" and "-"`))
	}
	return name
}

// whenKnown calls check with the expansion of text, if that needs no more than
// the suite's folder and the matrix: now, or once for each combination.
func (r *textReader) whenKnown(text string, check func(string)) {
	expand := func(matrix placeholder.Vars) {
		if expanded, err := placeholder.Text(text, r.suite.staticVars(matrix)); err == nil {
			check(expanded)
		}
	}
	if slices.ContainsFunc(placeholder.Names(text), r.scope.inMatrix) {
		r.perCombination = append(r.perCombination, expand)
	} else {
		expand(lookup(nil))
	}
}

// staticVars knows the names whose values are settled before anything runs.
func (s *Suite) staticVars(matrix placeholder.Vars) placeholder.Vars {
	return func(name string) (*Value, bool) {
		if name == "suite" {
			return codec.NewString(s.Dir), true
		}
		return matrix(name)
	}
}
