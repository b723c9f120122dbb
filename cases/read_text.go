package cases

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// A textReader reads the values in which placeholders expand, and checks each
// placeholder against the names in scope.
type textReader struct {
	nodeReader
	suite *Suite
	scope scope
	// perCombination holds the checks of the current case that need the values
	// of its matrix.
	perCombination []func(placeholder.Vars)
}

// text reads a scalar in which placeholders expand.
func (r *textReader) text(n *node) string {
	text := r.raw(n)
	r.checkNames(n, text)
	return text
}

// filled is text that cannot be empty.
func (r *textReader) filled(n *node) string {
	r.word(n)
	return r.text(n)
}

// argument is text that is handed to the operating system.
func (r *textReader) argument(n *node) string {
	if strings.Contains(r.raw(n), "\x00") {
		fail(r.errorf(n, "a NUL byte cannot be passed to a program").Hint("give such bytes on stdin or in a file"))
	}
	return r.text(n)
}

// label reads text that only the matrix can fill in.
func (r *textReader) label(n *node) string {
	text := r.word(n)
	for _, name := range placeholder.Names(text) {
		if !r.scope.inMatrix(name) {
			fail(r.errorf(pointAt(n, name), "${{ %s }} is not a matrix name", name).Hint("only those have a value when the suite is read"))
		}
	}
	return text
}

// script reads a script. A cleanup or a step runs it in the sandbox.
func (r *textReader) script(n *node) string {
	script := r.argument(n)
	if placeholder.Has(script) {
		_, _, err := placeholder.Script(script, func(string) (*Value, bool) { return codec.NewInt(0), true })
		r.check(n, err)
	}
	return script
}

func (r *textReader) pattern(n *node) string {
	text := r.text(n)
	if !placeholder.Has(text) {
		if text == "" {
			r.word(n)
		}
		if _, err := regexp.Compile(text); err != nil {
			cause := strings.TrimPrefix(err.Error(), "error parsing regexp: ")
			fail(r.errorf(n, "invalid regular expression (%s)", cause).Hint("use RE2 syntax, which has no lookaround or backreferences"))
		}
	}
	return text
}

func (r *textReader) jsonPath(n *node) string {
	text := r.filled(n)
	if !placeholder.Has(text) {
		_, err := codec.ParsePath(text)
		r.check(n, err)
	}
	return text
}

// value reads any data, with placeholders in its strings and keys.
func (r *textReader) value(n *node) *Value { return convert(n, r.text, typed) }

// convert reads a key with text, and also a scalar for which scalar returns nil.
func convert(n *node, text func(*node) string, scalar func(*node) *Value) *Value {
	switch n.Kind {
	case source.List:
		return codec.NewArray(each(n, func(item *node) *Value { return convert(item, text, scalar) })...)
	case source.Map:
		object := codec.NewObject()
		for _, p := range n.Pairs {
			object.Add(text(p.Key), convert(p.Value, text, scalar))
		}
		return object
	}
	if value := scalar(n); value != nil {
		return value
	}
	return codec.NewString(text(n))
}

// typed returns the value of a scalar that is not a string. What YAML reads as
// a number but JSON cannot spell, such as 010 or 0x1F, stays a string.
func typed(n *node) *Value {
	if n.Quoted {
		return nil
	}
	if n.IsNull() {
		return &Value{Kind: codec.Null}
	}
	switch n.Text {
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return codec.NewBool(strings.EqualFold(n.Text, "true"))
	}
	digits, negative := strings.CutPrefix(n.Text, "-")
	if strings.HasPrefix(digits, ".") {
		digits = "0" + digits
	}
	if negative {
		digits = "-" + digits
	}
	if codec.IsNumber(digits) {
		return &Value{Kind: codec.Number, Text: digits}
	}
	return nil
}

// json reads any data as JSON text.
func (r *textReader) json(n *node) string { return r.value(n).JSON() }

// fields reads names with a value or a list of values each; null leaves one out.
func (r *textReader) fields(n *node) []Field {
	var fields []Field
	for _, p := range r.pairs(n) {
		if isUnset(p.Value) {
			continue
		}
		for _, item := range items(p.Value) {
			fields = append(fields, Field{Name: r.text(p.Key), Value: r.text(item)})
		}
	}
	return fields
}

func (r *textReader) headers(n *node) []Field {
	fields := r.fields(n)
	for _, p := range r.pairs(n) {
		if !placeholder.Has(p.Key.Text) && !httpguts.ValidHeaderFieldName(p.Key.Text) {
			fail(r.errorf(p.Key, "%q is not a header's name", p.Key.Text).Hint(`use letters, digits and "-"`))
		}
		for _, value := range items(p.Value) {
			if !httpguts.ValidHeaderFieldValue(value.Text) {
				fail(r.errorf(value, "the header %s holds a line break or a control character", p.Key.Text).Hint("write it on one line"))
			}
		}
	}
	return fields
}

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
	return s.open || s.inMatrix(name) || slices.Contains(s.captured, name) ||
		// Older suites have a matrix or a capture of this name, so it is not reserved.
		name == "url" && slices.Contains(s.fixed, "port")
}

func (r *textReader) checkNames(n *node, text string) {
	if !placeholder.Has(text) {
		return
	}
	r.check(n, placeholder.Check(text))
	for _, name := range placeholder.Names(text) {
		if name == "worker" {
			r.suite.namesWorker = true
		}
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
		case strings.HasPrefix(name, "vars."):
			err.Hint("give each side vars: {%s: VALUE}", bare)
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
