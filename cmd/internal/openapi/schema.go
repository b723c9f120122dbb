package openapi

import (
	"math/big"
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
)

// A schema is all the parts that apply to one value: the schema as written, each
// part of its allOf, and the first choice of its oneOf and anyOf. The first part
// that has a keyword gives it.
type schema []node

func schemaOf(nodes ...node) (s schema) {
	for _, n := range nodes {
		s = s.with(n)
	}
	return s
}

func (s schema) with(n node) schema {
	if !n.exists() || s.holds(n) {
		return s
	}
	s = append(s, n)
	for _, part := range n.get("allOf").items() {
		s = s.with(part)
	}
	for _, key := range []string{"oneOf", "anyOf"} {
		choices := n.get(key).items()
		// A subtype that extends its union is itself the choice.
		if i := slices.IndexFunc(choices, func(c node) bool { return c.get("type").text() != "null" }); i >= 0 && !slices.ContainsFunc(choices, s.holds) {
			s = s.with(choices[i])
		}
	}
	return s
}

func (s schema) holds(n node) bool {
	return slices.ContainsFunc(s, func(part node) bool { return part.yaml == n.yaml })
}

// data returns the value of a keyword, or nil.
func (s schema) data(key string) *codec.Value {
	for _, part := range s {
		if value := part.data(key); value != nil {
			return value
		}
	}
	return nil
}

func (s schema) text(key string) string {
	if value := s.data(key); value != nil {
		return value.Text
	}
	return ""
}

func (s schema) number(key string) *big.Rat {
	number, _ := codec.Decimal(s.data(key))
	return number
}

// longest bounds the strings and lists that are made to fit a length.
const longest = 10_000

// count returns a keyword such as maxLength, if it is small enough to be tried.
func (s schema) count(key string) (int, bool) {
	n := s.number(key)
	if n == nil || !n.IsInt() || n.Sign() < 0 || n.Cmp(big.NewRat(longest, 1)) > 0 {
		return 0, false
	}
	return int(n.Num().Int64()), true
}

// kind returns the type, or the one that the other keywords imply.
func (s schema) kind() string {
	if kind := s.data("type"); kind != nil {
		for _, name := range append(kind.Items, kind) {
			if name.Kind == codec.String && name.Text != "null" {
				return name.Text
			}
		}
	}
	has := func(key string) bool { return slices.ContainsFunc(s, func(n node) bool { return n.get(key).exists() }) }
	switch {
	case has("properties"), has("additionalProperties"):
		return "object"
	case has("items"), has("prefixItems"):
		return "array"
	case has("minimum"), has("maximum"):
		return "number"
	}
	return ""
}

func (s schema) isFile() bool {
	return s.kind() == "file" || s.text("format") == "binary" || s.text("contentMediaType") == "application/octet-stream"
}

// item returns the schema of a list's item.
func (s schema) item(position int) (item schema) {
	for _, part := range s {
		if prefix := part.get("prefixItems").items(); position < len(prefix) {
			item = item.with(prefix[position])
		} else {
			item = item.with(part.get("items"))
		}
	}
	return item
}

// A property is a member that an object may have.
type property struct {
	name     string
	schema   schema
	required bool
}

func (s schema) properties() (all []property) {
	named := func(name string) *property {
		i := slices.IndexFunc(all, func(p property) bool { return p.name == name })
		if i < 0 {
			i, all = len(all), append(all, property{name: name})
		}
		return &all[i]
	}
	for _, part := range s {
		for name, member := range part.get("properties").entries(func(string) bool { return true }) {
			p := named(name)
			p.schema = p.schema.with(member)
		}
	}
	for _, part := range s {
		for _, name := range part.get("required").items() {
			named(name.text()).required = true
		}
	}
	return all
}

// writable returns the properties that a request may have.
func (s schema) writable() []property {
	return slices.DeleteFunc(s.properties(), func(p property) bool { return p.schema.text("readOnly") == "true" })
}

// step returns the distance between neighbouring valid numbers. Where there is
// none, it is a distance that is small for most uses.
func (s schema) step() *big.Rat {
	if step := s.number("multipleOf"); step != nil && step.Sign() > 0 {
		return step
	} else if s.kind() == "integer" {
		return big.NewRat(1, 1)
	}
	return big.NewRat(1, 100)
}

// least and most return the lowest and the highest valid number, or nil.
func (s schema) least() *big.Rat { return s.bound("minimum", "exclusiveMinimum", 1) }
func (s schema) most() *big.Rat  { return s.bound("maximum", "exclusiveMaximum", -1) }

// bound reads a bound, from which the valid numbers lie in the direction of sign.
func (s schema) bound(inclusiveKey, exclusiveKey string, sign int64) *big.Rat {
	// Up to 3.0 the exclusive key is a switch, and from 3.1 a number.
	bound, exclusive := s.number(inclusiveKey), s.text(exclusiveKey) == "true"
	if other := s.number(exclusiveKey); other != nil {
		bound, exclusive = other, true
	}
	if bound == nil || !exclusive && s.kind() != "integer" && s.number("multipleOf") == nil {
		return bound
	}
	steps := new(big.Rat).Quo(bound, s.step())
	// Div rounds down, which is already inwards from a maximum.
	whole := new(big.Int).Div(steps.Num(), steps.Denom())
	if steps.IsInt() && exclusive || !steps.IsInt() && sign > 0 {
		whole.Add(whole, big.NewInt(sign))
	}
	return steps.Mul(steps.SetInt(whole), s.step())
}

func numberValue(n *big.Rat) *codec.Value {
	digits, _ := n.FloatPrec()
	return &codec.Value{Kind: codec.Number, Text: n.FloatString(digits)}
}
