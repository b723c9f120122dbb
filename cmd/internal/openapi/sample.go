package openapi

import (
	"math/big"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pb33f/libopenapi/datamodel"

	"github.com/lockstep/lockstep/internal/codec"
)

// Sample returns a valid value of a JSON Schema that stands by itself, such as the
// input of an MCP tool.
func Sample(jsonSchema *codec.Value) (*codec.Value, error) {
	info, err := datamodel.ExtractSpecInfoWithDocumentCheck(jsonSchema.AppendJSON(nil), true)
	if err != nil {
		return nil, err
	}
	doc, err := newDocument("the schema", "", info)
	if err != nil {
		return nil, err
	}
	return schemaOf(doc.root).sample(), nil
}

// sample returns a valid value: the description's own example if it has one. The
// same schema always gives the same value.
func (s schema) sample() *codec.Value {
	budget := mostValues
	return s.sampleWithin(nil, &budget)
}

// example returns the value that the description gives, or nil.
func (s schema) example() *codec.Value {
	first := func(list *codec.Value) *codec.Value {
		if list == nil || len(list.Items) == 0 {
			return nil
		}
		return list.Items[0]
	}
	for _, value := range []*codec.Value{s.data("const"), s.data("example"), s.data("x-example"), first(s.data("examples"))} {
		if value != nil && value.Kind != codec.Null {
			return s.retyped(value)
		}
	}
	return nil
}

// retyped corrects the common slip of an example 12345 for a string, or "10" for a number.
func (s schema) retyped(value *codec.Value) *codec.Value {
	switch kind := s.kind(); {
	case kind == "string" && (value.Kind == codec.Number || value.Kind == codec.Bool):
		return codec.NewString(value.Text)
	case (kind == "integer" || kind == "number") && codec.IsNumber(value.Text):
		return &codec.Value{Kind: codec.Number, Text: value.Text}
	case kind == "array" && value.Kind != codec.Array:
		return codec.NewArray(value)
	}
	return value
}

// choices returns the values of enum, but for null.
func (s schema) choices() []*codec.Value {
	if enum := s.data("enum"); enum != nil {
		return slices.DeleteFunc(enum.Items, func(v *codec.Value) bool { return v.Kind == codec.Null })
	}
	return nil
}

// sampleWithin makes a value that lies within values of the schemas outer.
func (s schema) sampleWithin(outer schema, budget *int) *codec.Value {
	*budget--
	if example := s.example(); example != nil {
		return example
	} else if value := s.data("default"); value != nil && value.Kind != codec.Null && (value.Kind != codec.String || value.Text != "") {
		return s.retyped(value)
	} else if choices := s.choices(); len(choices) > 0 {
		return s.retyped(choices[0])
	}
	// A schema that holds itself ends with an empty list or object.
	stop := *budget < 0 || len(s) > 0 && outer.holds(s[0])
	switch s.kind() {
	case "object":
		if stop {
			return codec.NewObject()
		}
		return s.sampleObject(outer, budget)
	case "array":
		inner := s.item(0)
		if stop || len(inner) > 0 && outer.holds(inner[0]) {
			return codec.NewArray()
		}
		least, _ := s.count("minItems")
		if most, bounded := s.count("maxItems"); !bounded || most > 0 {
			least = max(least, 1, len(s[0].get("prefixItems").items()))
		}
		return s.sampleList(least, outer, budget)
	case "integer", "number":
		return numberValue(s.sampleNumber())
	case "boolean":
		return codec.NewBool(true)
	}
	return codec.NewString(s.sampleText())
}

// sampleObject has the required members, and those that have an example. Made-up
// values for the others would often be refused, so they are used only if there
// would be no member at all.
func (s schema) sampleObject(outer schema, budget *int) *codec.Value {
	properties, object := s.writable(), codec.NewObject()
	least, _ := s.count("minProperties")
	add := func(wanted func(property) bool) {
		for _, p := range properties {
			if object.Get(p.name) == nil && wanted(p) {
				object.Add(p.name, p.schema.sampleWithin(slices.Concat(outer, s), budget))
			}
		}
	}
	if add(func(p property) bool { return p.required || p.schema.example() != nil }); len(object.Members) == 0 {
		add(func(p property) bool { return p.schema.kind() != "object" && p.schema.kind() != "array" })
	}
	add(func(property) bool { return len(object.Members) < max(least, 1) })
	return object
}

func (s schema) sampleList(length int, outer schema, budget *int) *codec.Value {
	list := codec.NewArray()
	for i := range length {
		inner := s.item(i)
		item := inner.sampleWithin(slices.Concat(outer, s), budget)
		if i > 0 && s.text("uniqueItems") == "true" {
			item = inner.another(item, i)
		}
		list.Items = append(list.Items, item)
	}
	return list
}

// another returns the nth value after a sample.
func (s schema) another(sample *codec.Value, n int) *codec.Value {
	if choices := s.choices(); len(choices) > 0 {
		return choices[n%len(choices)]
	} else if number, ok := codec.Decimal(sample); ok {
		return numberValue(number.Add(number, new(big.Rat).Mul(s.step(), big.NewRat(int64(n), 1))))
	} else if sample.Kind == codec.String {
		return codec.NewString(sample.Text + strconv.Itoa(n))
	}
	return sample
}

// sampleNumber returns the valid number that is nearest to 1.
func (s schema) sampleNumber() *big.Rat {
	number := big.NewRat(1, 1)
	if s.number("multipleOf") != nil {
		number = s.step()
	}
	if least := s.least(); least != nil && number.Cmp(least) < 0 {
		return least
	} else if most := s.most(); most != nil && number.Cmp(most) > 0 {
		return most
	}
	return number
}

// formatSample returns a value of a string's format, or "". Hosts are reserved
// ones, in case a server calls them.
func formatSample(format string) string {
	switch format {
	case "date":
		return "2020-01-02"
	case "date-time":
		return "2020-01-02T03:04:05Z"
	case "time":
		return "03:04:05Z"
	case "duration":
		return "P1D"
	case "email", "idn-email":
		return "ada@example.invalid"
	case "hostname", "idn-hostname":
		return "example.invalid"
	case "uri", "url", "iri", "uri-reference":
		return "https://example.invalid/a"
	case "ipv4":
		return "192.0.2.1"
	case "ipv6":
		return "2001:db8::1"
	case "uuid":
		return "00000000-0000-4000-8000-000000000001"
	case "byte":
		return "ZXhhbXBsZQ=="
	case "int32", "int64", "uint64":
		return "1"
	}
	return ""
}

func (s schema) sampleText() string {
	text := formatSample(s.text("format"))
	if text == "" || !s.allows(text) {
		text = "example"
		if least, _ := s.count("minLength"); least > len(text) {
			text = resized(text, least)
		} else if most, bounded := s.count("maxLength"); bounded && most < len(text) {
			text = resized(text, most)
		}
	}
	parsed, err := syntax.Parse(s.text("pattern"), syntax.Perl)
	if err != nil || s.allows(text) {
		return text
	}
	least, _ := s.count("minLength")
	for repeats := 1; repeats <= max(least, 1); repeats++ {
		if text = spell(parsed, repeats); s.allows(text) {
			break
		}
	}
	return text
}

// allows checks a string's length and pattern. A pattern that Go cannot read allows any.
func (s schema) allows(text string) bool {
	least, _ := s.count("minLength")
	most, bounded := s.count("maxLength")
	pattern, err := regexp.Compile(s.text("pattern"))
	length := utf8.RuneCountInString(text)
	return length >= least && (!bounded || length <= most) && (err != nil || pattern.MatchString(text))
}

// resized cuts text to a length, or repeats its last character.
func resized(text string, length int) string {
	runes := []rune(text)
	if len(runes) == 0 {
		runes = []rune("a")
	}
	for len(runes) < length {
		runes = append(runes, runes[len(runes)-1])
	}
	return string(runes[:length])
}

// spell returns a text that matches a pattern, with this many rounds of each * and +.
func spell(pattern *syntax.Regexp, repeats int) string {
	switch pattern.Op {
	case syntax.OpLiteral:
		return string(pattern.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "a"
	case syntax.OpCharClass:
		return spellClass(pattern.Rune)
	case syntax.OpCapture, syntax.OpAlternate:
		return spell(pattern.Sub[0], repeats)
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		rounds := max(repeats, pattern.Min)
		if pattern.Op == syntax.OpRepeat && pattern.Max >= 0 {
			rounds = min(rounds, pattern.Max)
		}
		once := spell(pattern.Sub[0], repeats)
		return strings.Repeat(once, min(rounds, longest/max(len(once), 1)+1))
	case syntax.OpConcat:
		var text strings.Builder
		for _, part := range pattern.Sub {
			text.WriteString(spell(part, repeats))
		}
		return text.String()
	}
	return ""
}

// spellClass picks a character from pairs of bounds, and prefers a plain one.
func spellClass(bounds []rune) string {
	for _, plain := range "a1A" {
		for pair := range slices.Chunk(bounds, 2) {
			if pair[0] <= plain && plain <= pair[1] {
				return string(plain)
			}
		}
	}
	return string(bounds[:min(len(bounds), 1)])
}
