package cases

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

type node = source.Node

// A decoder is what the readers of the key tables work with. It is built in
// layers: a nodeReader checks the shape of nodes, a textReader the placeholders
// in them, and a fileReader the files that they name. The decoder adds what the
// cases of a suite share.
//
// The first fault ends the work, so readers leave through fail instead of
// returning errors; every entry point defers catch. A key table calls a reader
// only for a key that is there. Of the methods, only raw, word and pairs take nil.
type decoder struct {
	fileReader
	// protos are the suite's own.
	protos []string
	// sideCaptures are the names that the sides' logins and ask capture, and their vars.
	sideCaptures []string
	// logins are the names of the sides' logins.
	logins []string

	stubs     memo[*stub.Config]
	routes    memo[stub.Route]
	rules     memo[normalize.Rule]
	ruleLists memo[[]normalize.Rule]
	expects   memo[*Expect]
	envs      memo[[]Variable]
	fileLists memo[[]File]
}

func newDecoder(suite *Suite) *decoder {
	defineKeys()
	return &decoder{fileReader: fileReader{textReader: textReader{suite: suite}, sources: map[string]bool{}}}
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

// A nodeReader checks the shape of nodes, and reads the scalars in which no
// placeholder expands.
type nodeReader struct {
	// owner names what is being read, such as `case "add"`.
	owner string
}

// errorf returns an error at n that names the case or side being read.
func (r *nodeReader) errorf(n *node, format string, args ...any) *Error {
	err := n.Errorf(format, args...)
	if r.owner != "" {
		err.Message += " in " + r.owner
	}
	return err
}

// check gives a position to the error of another package.
func (r *nodeReader) check(n *node, err error) {
	if err == nil {
		return
	}
	cause, next := remedy.Split(err)
	if r.owner != "" {
		cause = r.owner + ": " + cause
	}
	fail(n.Errorf("%s", cause).Hint("%s", next))
}

func (r *nodeReader) want(n *node, kind source.Kind, example string) {
	if n.Kind != kind {
		names := [...]string{source.Scalar: "a single value", source.List: "a list", source.Map: "a mapping"}
		fail(r.errorf(n, "expected %s but found %s", names[kind], names[n.Kind]).Hint("%s", example))
	}
}

// mapping checks that n is a mapping with none but these keys.
func (r *nodeReader) mapping(n *node, allowed []string) {
	if n.Kind != source.Map {
		r.want(n, source.Map, "write KEY: VALUE, with keys such as "+either(allowed[:min(len(allowed), 4)]))
	}
	for _, p := range n.Pairs {
		if !slices.Contains(allowed, p.Key.Text) {
			fail(r.errorf(p.Key, "unknown key %q", p.Key.Text).Hint("%s", suggestKey(p, allowed)))
		}
	}
}

// pairs returns the entries of a mapping whose keys are the user's to choose.
func (r *nodeReader) pairs(n *node) []source.Pair {
	if n == nil {
		return nil
	}
	r.want(n, source.Map, "write NAME: VALUE for each entry")
	return n.Pairs
}

// one returns the entry of n that has one of these keys, if there is any.
func (r *nodeReader) one(n *node, keys ...string) source.Pair {
	var found source.Pair
	for _, p := range n.Pairs {
		if !slices.Contains(keys, p.Key.Text) || isAbsent(p) {
			continue
		}
		if found.Key != nil {
			fail(r.errorf(p.Key, "%q and %q cannot stand together", found.Key.Text, p.Key.Text).Hint("keep one of %s", either(keys)))
		}
		found = p
	}
	return found
}

func (r *nodeReader) require(n *node, key, example string) *node {
	value := n.Get(key)
	if value == nil {
		fail(r.errorf(n, "the key %q is missing", key).Hint("add it, as in %s", example))
	}
	return value
}

// refuseKeys fails on the first of these keys that n sets to more than false.
func (r *nodeReader) refuseKeys(n *node, subject, remedy string, keys ...string) {
	for _, key := range keys {
		p := n.Find(key)
		if on, isBool := parseBool(p.Value); p.Key != nil && !isAbsent(p) && (on || !isBool || key == "stdin") {
			fail(r.errorf(p.Key, "%q does not apply to %s", key, subject).Hint("%s", remedy))
		}
	}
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

// written is Get for a key whose value counts even if it is null.
func written(n *node, key string) *node { return n.Find(key).Value }

// mappingAt returns a mapping of these entries that stands at the place of n.
func mappingAt(n *node, entries ...Field) *node {
	long := n.Derive(source.Map)
	for _, entry := range entries {
		long.Pairs = append(long.Pairs, source.Pair{Key: n.String(entry.Name), Value: n.String(entry.Value)})
	}
	return long
}

// isUnset tells the word null from "~" and nothing, which are taken as typed.
func isUnset(n *node) bool { return n.IsNull() && len(n.Text) == len("null") }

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

// raw reads a scalar as it was typed.
func (r *nodeReader) raw(n *node) string {
	if n == nil {
		return ""
	}
	r.want(n, source.Scalar, `write text here, in quotes if it holds ": " or starts with a bracket`)
	return n.Text
}

// word reads a scalar that cannot be empty.
func (r *nodeReader) word(n *node) string {
	if n != nil && strings.TrimSpace(r.raw(n)) == "" {
		fail(r.errorf(n, "empty text").Hint("give it a value, or remove it"))
	}
	return r.raw(n)
}

func (r *nodeReader) choice(n *node, what string, choices []string) string {
	text := strings.ToLower(r.raw(n))
	if !slices.Contains(choices, text) {
		fail(r.errorf(n, "unknown %s %q", what, n.Text).Hint("%s", suggest(text, choices)))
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

func (r *nodeReader) boolean(n *node) bool {
	value, ok := parseBool(n)
	if !ok {
		fail(r.errorf(n, "expected true or false").Hint("write true or false"))
	}
	return value
}

func (r *nodeReader) integer(n *node, least, most int) int {
	value, err := strconv.Atoi(strings.ReplaceAll(r.raw(n), "_", ""))
	if err != nil || value < least || value > most {
		remedy := fmt.Sprintf("write a whole number from %d to %d", least, most)
		if most == math.MaxInt {
			remedy = fmt.Sprintf("write a whole number, at least %d", least)
		}
		fail(r.errorf(n, "%q is not a number that fits here", n.Text).Hint("%s", remedy))
	}
	return value
}

func (r *nodeReader) count(n *node) int { return r.integer(n, 0, math.MaxInt) }

func (r *nodeReader) number(n *node, least, most float64) float64 {
	value, err := strconv.ParseFloat(r.raw(n), 64)
	if err != nil || !(value >= least && value <= most) {
		fail(r.errorf(n, "%q is not a number that fits here", n.Text).Hint("write a number from %v to %v", least, most))
	}
	return value
}

// delay reads a duration that may be zero. A bare number counts seconds.
func (r *nodeReader) delay(n *node) time.Duration {
	text := strings.ReplaceAll(r.raw(n), " ", "")
	if codec.IsNumber(text) {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		fail(r.errorf(n, "%q is not a duration", n.Text).Hint("write it as 500ms, 30s or 2m"))
	}
	return value
}

func (r *nodeReader) duration(n *node) time.Duration {
	value := r.delay(n)
	if value == 0 {
		fail(r.errorf(n, "a time limit of zero").Hint("give a longer one, such as 30s, or remove the key"))
	}
	return value
}

func (r *nodeReader) variableName(n *node) string {
	name := r.word(n)
	if strings.ContainsAny(name, "=$ \x00") {
		// What follows "=" may be a secret, so neither it nor the line is shown.
		before, _, _ := strings.Cut(name, "=")
		err := r.errorf(n, "%q is not just the name of a variable", before).Hint("give the name alone, such as API_TOKEN")
		if before != name {
			err.Source = ""
		}
		fail(err)
	}
	return name
}

func (r *nodeReader) version(root *node) {
	if n := root.Get("version"); n != nil && r.raw(n) != "1" {
		fail(n.Errorf("this file is of version %s, and this lockstep reads version 1", n.Text).Hint("install a newer lockstep, or write version: 1"))
	}
}

// synonyms gives the key for a word that other tools use.
var synonyms = map[string]string{
	"name": "id", "title": "id", "description": "notes", "comment": "notes",
	"cmd": "shell", "command": "shell", "run": "shell", "script": "shell",
	"argv": "args", "arguments": "args", "environment": "env", "tests": "cases",
	"teardown": "cleanup", "after": "cleanup", "before": "setup",
	"exit_code": "exit", "code": "exit", "url": "path", "content": "text", "regex": "matches",
	"champion": "oracle", "original": "oracle", "challenger": "candidate",
}

// suggestKey says what to write in place of a key that is not allowed.
func suggestKey(p source.Pair, allowed []string) string {
	key := p.Key.Text
	switch before, _, joined := strings.Cut(key, ":"); {
	case strings.Contains(key, "\u00a0"):
		return "it holds a no-break space (U+00A0); replace that with a plain one"
	case joined && slices.Contains(allowed, before):
		return "put a space after the colon"
	case slices.Contains(allowed, "defaults") && caseKeys.has(key):
		return `this is a key of a case: put it in one, or under "defaults"`
	case slices.Contains(allowed, "expect") && expectKeys.has(key):
		return `put it under "expect"`
	case slices.Contains(allowed, synonyms[key]):
		return fmt.Sprintf("did you mean %q?", synonyms[key])
	case slices.Contains(allowed, "stub") && stubKeys.has(key):
		return `put it under "stub"`
	case slices.Contains(allowed, "request") && requestKeys.has(key):
		return `put it under "request"`
	case slices.Contains(allowed, "eventually") && caseKeys.has(key):
		return "this is a key of the case, not of a step"
	case slices.Contains(allowed, "cases") && suiteKeys.has(key), slices.Contains(allowed, "steps") && suiteKeys.has(key):
		return "this key belongs at the top of the suite's own file"
	case keys.Nearest(key, allowed) != "":
	case p.Value.IsNull() && p.Value.Text == "":
		return `if this goes on from the value before it, put that value in quotes`
	case len(allowed) > 20:
		return `"lockstep schema" prints every key`
	}
	return suggest(key, allowed)
}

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
