// Package keys holds what the suite loader and the schema command share about the
// keys of a suite file: the parts from which their JSON Schema is built. It also
// finds the key that a misspelt one was meant to be.
package keys

import "slices"

// Mappings returns the schema of each mapping of a suite file, by name. Package
// cases, which has the key tables, sets it so that it need not export them.
var Mappings func() Members

// SuiteFiles are the names of a folder's suite. The first that exists is taken.
var SuiteFiles = []string{"lockstep.yaml", "lockstep.yml", "lockstep.json"}

// Included lists the keys of a suite that an included file may have too.
var Included = []string{"$schema", "version", "defaults", "cases"}

// Schema is a JSON Schema. The zero Schema allows anything.
type Schema struct {
	Draft       string    `json:"$schema,omitempty"`
	Title       string    `json:"title,omitempty"`
	Description string    `json:"description,omitempty"`
	Ref         string    `json:"$ref,omitempty"`
	Type        []string  `json:"type,omitempty"`
	Format      string    `json:"format,omitempty"`
	Enum        []string  `json:"enum,omitempty"`
	Pattern     string    `json:"pattern,omitempty"`
	Minimum     *int      `json:"minimum,omitempty"`
	AnyOf       []*Schema `json:"anyOf,omitempty"`
	AllOf       []*Schema `json:"allOf,omitempty"`
	Items       *Schema   `json:"items,omitempty"`
	Required    []string  `json:"required,omitempty"`
	Properties  Members   `json:"properties,omitempty"`
	Patterns    Members   `json:"patternProperties,omitempty"`
	// Others is a *Schema, or false where no other key is allowed.
	Others      any     `json:"additionalProperties,omitempty"`
	Definitions Members `json:"definitions,omitempty"`
}

// Members holds schemas by name.
type Members map[string]*Schema

// The schemas of simple values. They are shared, and must not be changed.
var (
	Anything = &Schema{}
	Null     = &Schema{Type: []string{"null"}}
	Boolean  = &Schema{Type: []string{"boolean"}}
	// Text is any scalar, since the loader takes 010 and no as they are typed.
	Text  = &Schema{Type: []string{"string", "number", "boolean", "null"}}
	Texts = &Schema{AnyOf: []*Schema{Text, {Type: []string{"array"}, Items: Text}}}
	// Duration is a number of seconds, or a text such as 2s.
	Duration = &Schema{Type: []string{"string", "number"}}
	// Placeholder is a text that is checked only once it has been expanded.
	Placeholder = &Schema{Type: []string{"string"}, Pattern: `\$\{\{`}
)

// RefPrefix starts the Ref of a schema that stands for a definition.
const RefPrefix = "#/definitions/"

func Typed(names ...string) *Schema   { return &Schema{Type: names} }
func Ref(name string) *Schema         { return &Schema{Ref: RefPrefix + name} }
func Enum(values ...string) *Schema   { return &Schema{Enum: values} }
func Either(forms ...*Schema) *Schema { return &Schema{AnyOf: forms} }
func ListOf(item *Schema) *Schema     { return &Schema{Type: []string{"array"}, Items: item} }
func MapOf(value *Schema) *Schema     { return &Schema{Type: []string{"object"}, Others: value} }
func OneOrMany(item *Schema) *Schema  { return Either(item, ListOf(item)) }
func AtLeast(minimum int) *Schema     { return &Schema{Type: []string{"integer"}, Minimum: &minimum} }

// Mapping allows only the given keys.
func Mapping(properties Members) *Schema {
	return &Schema{Type: []string{"object"}, Properties: properties, Others: false}
}

// Key describes a key of a suite's mapping. Any may be null, which clears a default.
func Key(description string, forms ...*Schema) *Schema {
	return &Schema{Description: description, AnyOf: append(slices.Clip(forms), Null)}
}
