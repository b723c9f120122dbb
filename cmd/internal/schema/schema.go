// Package schema describes suite files and reports as JSON Schemas, for editors
// and for programs that read reports.
//
// The schemas follow draft 7, the one that editors know best. Whatever the
// loader accepts is valid. The converse does not hold: a schema cannot see a
// duplicate id or a missing file.
package schema

import (
	"encoding/json"
	"fmt"
	"io"
)

// Write prints the schema with the given name: "suite", "cases" or "report".
func Write(w io.Writer, name string) error {
	var root *node
	switch name {
	case "suite":
		root = suiteSchema()
	case "cases":
		root = caseFileSchema()
	case "report":
		root = reportSchema()
	default:
		return fmt.Errorf("there is no schema %q; choose suite, cases or report", name)
	}
	root.Schema = "http://json-schema.org/draft-07/schema#"
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(root)
}

// node is a schema. The zero node allows anything.
type node struct {
	Schema      string   `json:"$schema,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Ref         string   `json:"$ref,omitempty"`
	Type        []string `json:"type,omitempty"`
	Format      string   `json:"format,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Minimum     *int     `json:"minimum,omitempty"`
	AnyOf       []*node  `json:"anyOf,omitempty"`
	AllOf       []*node  `json:"allOf,omitempty"`
	Items       *node    `json:"items,omitempty"`
	Required    []string `json:"required,omitempty"`
	Properties  members  `json:"properties,omitempty"`
	Patterns    members  `json:"patternProperties,omitempty"`
	// Others is a *node, or false where no other key is allowed.
	Others      any     `json:"additionalProperties,omitempty"`
	Definitions members `json:"definitions,omitempty"`
}

type members map[string]*node

func typed(names ...string) *node { return &node{Type: names} }
func ref(name string) *node       { return &node{Ref: "#/definitions/" + name} }
func enum(values ...string) *node { return &node{Enum: values} }
func either(forms ...*node) *node { return &node{AnyOf: forms} }
func listOf(item *node) *node     { return &node{Type: []string{"array"}, Items: item} }
func mapOf(value *node) *node     { return &node{Type: []string{"object"}, Others: value} }
func oneOrMany(item *node) *node  { return either(item, listOf(item)) }
func atLeast(minimum int) *node   { return &node{Type: []string{"integer"}, Minimum: &minimum} }
func boolean() *node              { return typed("boolean") }
func anything() *node             { return &node{} }
func texts() *node                { return oneOrMany(text()) }

// text is any scalar, since the loader takes 010 and no as they are typed.
func text() *node { return typed("string", "number", "boolean", "null") }

// placeholder is a text that is checked only once it has been expanded.
func placeholder() *node { return &node{Type: []string{"string"}, Pattern: `\$\{\{`} }

// mapping allows only the given keys.
func mapping(keys members, required ...string) *node {
	return &node{Type: []string{"object"}, Properties: keys, Required: required, Others: false}
}

// key describes a key of a suite's mapping. Any may be null, which clears a default.
func key(description string, forms ...*node) *node {
	return &node{Description: description, AnyOf: append(forms, typed("null"))}
}
