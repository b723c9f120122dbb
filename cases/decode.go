package cases

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/wire"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

type node = source.Node

// A decoder turns nodes into the types of a suite. The first fault ends the
// work, so its methods leave through fail instead of returning errors; every
// entry point defers catch.
//
// Its readers take the mapping's value as it is found: nil, for an absent key,
// gives the zero value.
type decoder struct {
	suite *Suite
	// owner names what is being read, such as `case "add"`.
	owner string
	scope scope
	// protos are the suite's own.
	protos []string
	// perCombination holds the checks of the current case that need the values
	// of its matrix.
	perCombination []func(placeholder.Vars)
	sources        map[string]bool

	stubs   memo[*stub.Config]
	routes  memo[stub.Route]
	rules   memo[normalize.Rule]
	lists   memo[[]normalize.Rule]
	expects memo[*Expect]
	envs    memo[[]Variable]
	entries memo[[]File]
}

func newDecoder(suite *Suite) *decoder {
	return &decoder{suite: suite, sources: map[string]bool{}}
}

type bailout struct{ err error }

func fail(err error) { panic(bailout{err}) }

func must[T any](value T, err error) T {
	if err != nil {
		fail(err)
	}
	return value
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case bailout:
		*err = r.err
	default:
		panic(r)
	}
}

// A memo keeps what a shared node decoded to, so that 100,000 cases hold one
// copy of their defaults.
type memo[T any] map[*node]T

func (m *memo[T]) get(d *decoder, n *node, decode func(*node) T) T {
	value, known := (*m)[n]
	if known || n == nil {
		return value
	}
	before := d.scope.hits
	value = decode(n)
	// What uses a case's own names must be checked against each case.
	if n.Shared && d.scope.hits == before {
		if *m == nil {
			*m = memo[T]{}
		}
		(*m)[n] = value
	}
	return value
}

// errorf returns an error at n that names the case or side being read.
func (d *decoder) errorf(n *node, format string, args ...any) *Error {
	err := n.Errorf(format, args...)
	if d.owner != "" {
		err.Message += " in " + d.owner
	}
	return err
}

var remedyPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`; (.)|: ((?:use|give|write|say|put|to ask|did you) )`)
})

// check gives a position to the verdict of another package, and sets its remedy
// apart from its cause.
func (d *decoder) check(n *node, err error) {
	if err == nil {
		return
	}
	cause, remedy := err.Error(), ""
	if at := remedyPattern().FindStringSubmatchIndex(cause); at != nil {
		cause, remedy = cause[:at[0]], cause[max(at[2], at[4]):]
	}
	if d.owner != "" {
		cause = d.owner + ": " + cause
	}
	fail(n.Errorf("%s", cause).Hint("%s", remedy))
}

func (d *decoder) want(n *node, kind source.Kind, example string) {
	if n.Kind != kind {
		names := [...]string{source.Scalar: "a single value", source.List: "a list", source.Map: "a mapping"}
		fail(d.errorf(n, "expected %s but found %s", names[kind], names[n.Kind]).Hint("%s", example))
	}
}

// mapping checks that n is a mapping with none but these keys.
func (d *decoder) mapping(n *node, allowed []string) {
	if n.Kind != source.Map {
		d.want(n, source.Map, "write KEY: VALUE, with keys such as "+either(allowed[:min(len(allowed), 4)]))
	}
	for _, p := range n.Pairs {
		if !slices.Contains(allowed, p.Key.Text) {
			fail(d.errorf(p.Key, "unknown key %q", p.Key.Text).Hint("%s", suggestKey(p, allowed)))
		}
	}
}

// pairs returns the entries of a mapping whose keys are the user's to choose.
func (d *decoder) pairs(n *node) []source.Pair {
	if n == nil {
		return nil
	}
	d.want(n, source.Map, "write NAME: VALUE for each entry")
	return n.Pairs
}

// one returns the entry of n that has one of these keys, if there is any.
func (d *decoder) one(n *node, keys ...string) source.Pair {
	var found source.Pair
	for _, p := range n.Pairs {
		if !slices.Contains(keys, p.Key.Text) || isAbsent(p) {
			continue
		}
		if found.Key != nil {
			fail(d.errorf(p.Key, "%q and %q cannot stand together", found.Key.Text, p.Key.Text).Hint("keep one of %s", either(keys)))
		}
		found = p
	}
	return found
}

// isAbsent reports whether an entry only says that there is nothing. Where any
// data may stand, a null that is spelled out is data.
func isAbsent(p source.Pair) bool {
	switch p.Key.Text {
	case "json", "input", "equals":
		return p.Value.IsNull() && p.Value.Text == ""
	case "text", "stdin", "contains", "not_contains", "matches", "not_matches":
		return p.Value.IsNull() && (p.Value.Text == "" || p.Value.JSON)
	}
	return p.Value.IsNull()
}

// given is Get for a key under which null or "~" can be data.
func given(n *node, key string) *node {
	if p := n.Find(key); p.Key != nil && !isAbsent(p) {
		return p.Value
	}
	return nil
}

func (d *decoder) require(n *node, key, example string) *node {
	value := n.Get(key)
	if value == nil {
		fail(d.errorf(n, "the key %q is missing", key).Hint("add it, as in %s", example))
	}
	return value
}

// items reads a list, for which a single entry may stand.
func items(n *node) []*node {
	switch {
	case n == nil:
		return nil
	case n.Kind == source.List:
		return n.Items
	}
	return []*node{n}
}

func each[T any](n *node, decode func(*node) T) []T {
	list := items(n)
	if len(list) == 0 {
		return nil
	}
	out := make([]T, len(list))
	for i, item := range list {
		out[i] = decode(item)
	}
	return out
}

func optional[T any](n *node, decode func(*node) T) *T {
	if n == nil {
		return nil
	}
	return new(decode(n))
}

// raw reads a scalar as it was typed.
func (d *decoder) raw(n *node) string {
	if n == nil {
		return ""
	}
	d.want(n, source.Scalar, `write text here, in quotes if it holds ": " or starts with a bracket`)
	return n.Text
}

// word reads a scalar that cannot be empty.
func (d *decoder) word(n *node) string {
	if n != nil && strings.TrimSpace(d.raw(n)) == "" {
		fail(d.errorf(n, "empty text").Hint("give it a value, or remove it"))
	}
	return d.raw(n)
}

// text reads a scalar in which placeholders expand.
func (d *decoder) text(n *node) string {
	text := d.raw(n)
	d.checkNames(n, text)
	return text
}

// filled is text that cannot be empty.
func (d *decoder) filled(n *node) string {
	d.word(n)
	return d.text(n)
}

// argument is text that is handed to the operating system.
func (d *decoder) argument(n *node) string {
	if strings.Contains(d.raw(n), "\x00") {
		fail(d.errorf(n, "a NUL byte cannot be passed to a program").Hint("give such bytes on stdin or in a file"))
	}
	return d.text(n)
}

func (d *decoder) choice(n *node, what string, choices []string) string {
	text := strings.ToLower(d.raw(n))
	if n != nil && !slices.Contains(choices, text) {
		fail(d.errorf(n, "unknown %s %q", what, n.Text).Hint("%s", suggest(text, choices)))
	}
	return text
}

func parseBool(n *node) (value, ok bool) {
	if n == nil || n.Kind != source.Scalar {
		return false, false
	}
	switch strings.ToLower(n.Text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

func (d *decoder) boolean(n *node) bool {
	value, ok := parseBool(n)
	if n != nil && !ok {
		fail(d.errorf(n, "expected true or false").Hint("write true or false"))
	}
	return value
}

func (d *decoder) integer(n *node, least, most int) int {
	if n == nil {
		return 0
	}
	value, err := strconv.Atoi(strings.ReplaceAll(d.raw(n), "_", ""))
	if err != nil || value < least || value > most {
		remedy := fmt.Sprintf("write a whole number from %d to %d", least, most)
		if most == math.MaxInt {
			remedy = fmt.Sprintf("write a whole number, at least %d", least)
		}
		fail(d.errorf(n, "%q is not a number that fits here", n.Text).Hint("%s", remedy))
	}
	return value
}

func (d *decoder) count(n *node) int { return d.integer(n, 0, math.MaxInt) }

func (d *decoder) number(n *node, least, most float64) float64 {
	value, err := strconv.ParseFloat(d.raw(n), 64)
	if err != nil || !(value >= least && value <= most) {
		fail(d.errorf(n, "%q is not a number that fits here", n.Text).Hint("write a number from %v to %v", least, most))
	}
	return value
}

// delay reads a duration that may be zero. A bare number counts seconds.
func (d *decoder) delay(n *node) time.Duration {
	if n == nil {
		return 0
	}
	text := strings.ReplaceAll(d.raw(n), " ", "")
	if wire.IsNumber(text) {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		fail(d.errorf(n, "%q is not a duration", n.Text).Hint("write it as 500ms, 30s or 2m"))
	}
	return value
}

func (d *decoder) duration(n *node) time.Duration {
	value := d.delay(n)
	if n != nil && value == 0 {
		fail(d.errorf(n, "a time limit of zero").Hint("give a longer one, such as 30s, or remove the key"))
	}
	return value
}

func (d *decoder) pattern(n *node) string {
	text := d.text(n)
	if n != nil && !placeholder.Has(text) {
		if text == "" {
			d.word(n)
		}
		if _, err := regexp.Compile(text); err != nil {
			cause := strings.TrimPrefix(err.Error(), "error parsing regexp: ")
			fail(d.errorf(n, "invalid regular expression (%s)", cause).Hint("use RE2 syntax, which has no lookaround or backreferences"))
		}
	}
	return text
}

func (d *decoder) jsonPath(n *node) string {
	text := d.filled(n)
	if n != nil && !placeholder.Has(text) {
		_, err := wire.ParsePath(text)
		d.check(n, err)
	}
	return text
}

// value reads any data, with placeholders in its strings and keys.
func (d *decoder) value(n *node) *Value {
	if n == nil {
		return nil
	}
	return convert(n, d.text, func(n *node) *Value {
		if value := typed(n); value != nil {
			return value
		}
		return wire.NewString(d.text(n))
	})
}

func convert(n *node, key func(*node) string, scalar func(*node) *Value) *Value {
	switch n.Kind {
	case source.List:
		return wire.NewArray(each(n, func(item *node) *Value { return convert(item, key, scalar) })...)
	case source.Map:
		object := wire.NewObject()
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
		return &Value{Kind: wire.Null}
	}
	switch n.Text {
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return wire.NewBool(strings.EqualFold(n.Text, "true"))
	}
	digits, negative := strings.CutPrefix(n.Text, "-")
	if strings.HasPrefix(digits, ".") {
		digits = "0" + digits
	}
	if negative {
		digits = "-" + digits
	}
	if wire.IsNumber(digits) {
		return &Value{Kind: wire.Number, Text: digits}
	}
	return nil
}

// json reads any data as JSON text.
func (d *decoder) json(n *node) string {
	if n == nil {
		return ""
	}
	return d.value(n).JSON()
}

// fields reads names with a value or a list of values each; null leaves one out.
func (d *decoder) fields(n *node) []Field {
	var fields []Field
	for _, p := range d.pairs(n) {
		if isUnset(p.Value) {
			continue
		}
		for _, item := range items(p.Value) {
			fields = append(fields, Field{Name: d.text(p.Key), Value: d.text(item)})
		}
	}
	return fields
}

// isUnset tells the word null from "~" and nothing, which are taken as typed.
func isUnset(n *node) bool { return n.IsNull() && len(n.Text) == len("null") }

func either(choices []string) string {
	if len(choices) < 2 {
		return strings.Join(choices, "")
	}
	return strings.Join(choices[:len(choices)-1], ", ") + " or " + choices[len(choices)-1]
}

func suggest(word string, choices []string) string {
	if nearest := keys.Nearest(word, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(choices) > 20 {
		return "use one such as " + either(choices[:8])
	}
	return "use " + cmp.Or(either(choices), "another")
}
