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
	// onceNames are those that have a value outside any sandbox.
	onceNames = []string{"suite", "run", "side"}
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

func (d *decoder) setScope(s scope) {
	s.hits = d.scope.hits
	d.scope = s
}

// allow adds fixed names until the function that it returns is called.
func (d *decoder) allow(names ...string) (restore func()) {
	before := d.scope.fixed
	d.scope.fixed = slices.Concat(before, names)
	return func() { d.scope.fixed = before }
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

func (d *decoder) checkNames(n *node, text string) {
	if !placeholder.Has(text) {
		return
	}
	d.check(n, placeholder.Check(text))
	for _, name := range placeholder.Names(text) {
		if d.scope.knows(name) {
			continue
		}
		known := slices.Concat(d.scope.captured, d.scope.fixed)
		for _, b := range d.scope.matrix {
			known = append(known, b.Name)
		}
		known = slices.DeleteFunc(known, func(name string) bool { return strings.HasSuffix(name, ".") })
		at := pointAt(n, name)
		err := d.errorf(at, "unknown placeholder ${{ %s }}", name)
		switch bare := name[strings.IndexByte(name, '.')+1:]; {
		case slices.Contains(d.scope.later, name):
			err = d.errorf(at, "${{ %s }} is used before it is captured", name).Hint("use it in a step after the one that captures it")
		case slices.Contains(builtinNames, name):
			err = d.errorf(at, "${{ %s }} has no value at this place", name).Hint("%s", suggest("", append(known, "env.NAME")))
		case strings.HasPrefix(name, "matrix.") && d.scope.inMatrix(bare):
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
func (d *decoder) declare(n *node) string {
	name := d.word(n)
	first, _, _ := strings.Cut(name, ".")
	if slices.Contains(builtinNames, name) || first == "env" && name != first {
		fail(d.errorf(n, "${{ %s }} already has a meaning", name).Hint("choose another name"))
	}
	if strings.ContainsAny(name, "{}$=,[] \t\n") {
		fail(d.errorf(n, "%q cannot name a placeholder", name).Hint(`use letters, digits, "_" and "-"`))
	}
	return name
}

// whenKnown calls check with the expansion of text, if that needs no more than
// the suite's folder and the matrix: now, or once for each combination.
func (d *decoder) whenKnown(text string, check func(string)) {
	expand := func(matrix placeholder.Vars) {
		if expanded, err := placeholder.Text(text, d.suite.staticVars(matrix)); err == nil {
			check(expanded)
		}
	}
	if slices.ContainsFunc(placeholder.Names(text), d.scope.inMatrix) {
		d.perCombination = append(d.perCombination, expand)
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
