package cases

import (
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
)

// value reads any data, with placeholders in its strings and keys.
func (d *decoder) value(n *node) *Value {
	if n == nil {
		return nil
	}
	return convert(n, d.text, func(n *node) *Value {
		if value := typed(n); value != nil {
			return value
		}
		return codec.NewString(d.text(n))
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
