package cases

import (
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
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
	if n != nil && !placeholder.Has(text) {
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
	if n != nil && !placeholder.Has(text) {
		_, err := codec.ParsePath(text)
		r.check(n, err)
	}
	return text
}

// value reads any data, with placeholders in its strings and keys.
func (r *textReader) value(n *node) *Value {
	if n == nil {
		return nil
	}
	return convert(n, r.text, func(n *node) *Value {
		if value := typed(n); value != nil {
			return value
		}
		return codec.NewString(r.text(n))
	})
}

func convert(n *node, key func(*node) string, scalar func(*node) *Value) *Value {
	switch n.Kind {
	case source.List:
		return codec.NewArray(each(n, func(item *node) *Value { return convert(item, key, scalar) })...)
	case source.Map:
		object := codec.NewObject()
		for _, p := range n.Pairs {
			object.Add(key(p.Key), convert(p.Value, key, scalar))
		}
		return object
	}
	return scalar(n)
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
func (r *textReader) json(n *node) string {
	if n == nil {
		return ""
	}
	return r.value(n).JSON()
}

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
