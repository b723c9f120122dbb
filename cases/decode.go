package cases

import (
	"regexp"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/placeholder"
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
