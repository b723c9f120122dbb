package cases

import (
	"strconv"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
)

// A valueType says how one sort of value is read and written, and which forms
// the schema allows for it. write returns nil for a value that is not set.
type valueType[V any] struct {
	read  func(*decoder, *node) V
	write func(*encoder, V) *Value
	forms []*keys.Schema
}

func typeOf[V any](read func(*decoder, *node) V, write func(*encoder, V) *Value, forms ...*keys.Schema) valueType[V] {
	return valueType[V]{read, write, forms}
}

// scalar returns the type of a string that is given as one scalar.
func scalar(read func(*decoder, *node) string, write func(*encoder, string) *Value) valueType[string] {
	return typeOf(read, write, keys.Text)
}

// The types that many keys have. Each is named after the method that reads it.
func textType() valueType[string]    { return scalar((*decoder).text, (*encoder).text) }
func wordType() valueType[string]    { return scalar((*decoder).word, (*encoder).plain) }
func rawType() valueType[string]     { return scalar((*decoder).raw, (*encoder).label) }
func pathType() valueType[string]    { return scalar((*decoder).jsonPath, (*encoder).text) }
func patternType() valueType[string] { return scalar((*decoder).pattern, (*encoder).verbatim) }
func filledType() valueType[string]  { return scalar((*decoder).filled, (*encoder).verbatim) }
func scriptType() valueType[string]  { return scalar((*decoder).script, (*encoder).verbatim) }
func suiteScriptType() valueType[string] {
	return scalar((*decoder).suiteScript, (*encoder).suiteScript)
}
func jsonType() valueType[string] { return typeOf((*decoder).json, (*encoder).json, keys.Anything) }
func anyType() valueType[*Value]  { return typeOf((*decoder).value, (*encoder).value, keys.Anything) }
func switchType() valueType[bool] {
	return typeOf((*decoder).boolean, (*encoder).switched, keys.Boolean)
}
func delayType() valueType[time.Duration] {
	return typeOf((*decoder).delay, (*encoder).duration, keys.Duration)
}
func durationType() valueType[time.Duration] {
	return typeOf((*decoder).duration, (*encoder).duration, keys.Duration)
}
func headersType() valueType[[]Field] {
	return typeOf((*decoder).headers, (*encoder).fields, keys.MapOf(keys.Texts))
}
func protosType() valueType[[]string] {
	return typeOf((*decoder).protoFiles, (*encoder).files, keys.Texts)
}
func variablesType() valueType[[]string] {
	return many(scalar((*decoder).variableName, (*encoder).plain))
}

// optionalBoolType and optionalCountType tell false and 0 from an absent key.
func optionalBoolType() valueType[*bool] {
	return optional(switchType().writes(func(_ *encoder, on bool) *Value { return codec.NewBool(on) }))
}

func optionalCountType() valueType[*int] {
	return optional(typeOf((*decoder).count, func(_ *encoder, n int) *Value { return integer(n) }, keys.AtLeast(0)))
}

func integerType(least, most int) valueType[int] {
	read := func(d *decoder, n *node) int { return d.integer(n, least, most) }
	return typeOf(read, func(_ *encoder, n int) *Value { return ifSet(n, integer) }, keys.AtLeast(least))
}

func scoreType() valueType[float64] {
	read := func(d *decoder, n *node) float64 { return d.number(n, 0, 5) }
	return typeOf(read, func(e *encoder, score float64) *Value { return e.numeral(strconv.FormatFloat(score, 'f', -1, 64)) }, keys.Typed("number"))
}

// choiceType takes one of some words, and does not write the usual one.
func choiceType(what, usual string, choices ...string) valueType[string] {
	read := func(d *decoder, n *node) string { return d.choice(n, what, choices) }
	return typeOf(read, func(_ *encoder, text string) *Value { return unless(text, usual) }, keys.Enum(choices...))
}

// many returns the type of a list, for which a single item may stand.
func many[V any](item valueType[V]) valueType[[]V] {
	read := func(d *decoder, n *node) []V { return each(n, func(n *node) V { return item.read(d, n) }) }
	write := func(e *encoder, values []V) *Value {
		return list(values, func(value V) *Value { return item.write(e, value) })
	}
	return typeOf(read, write, keys.OneOrMany(item.schema()))
}

func optional[V any](typ valueType[V]) valueType[*V] {
	read := func(d *decoder, n *node) *V { return new(typ.read(d, n)) }
	write := func(e *encoder, value *V) *Value {
		if value == nil {
			return nil
		}
		return typ.write(e, *value)
	}
	return typeOf(read, write, typ.forms...)
}

func (t valueType[V]) reads(read func(*decoder, *node) V) valueType[V]    { t.read = read; return t }
func (t valueType[V]) writes(write func(*encoder, V) *Value) valueType[V] { t.write = write; return t }
func (t valueType[V]) as(forms ...*keys.Schema) valueType[V]              { t.forms = forms; return t }

// orShort lets a scalar, which read reads, stand for a mapping.
func (t valueType[V]) orShort(read func(*decoder, *node) V) valueType[V] {
	return t.as(keys.Text, t.schema()).reads(func(d *decoder, n *node) V {
		if n.Kind == source.Scalar {
			return read(d, n)
		}
		return t.read(d, n)
	})
}

// withNames reads the value with only these built-in placeholders in scope.
func (t valueType[V]) withNames(names ...string) valueType[V] {
	return t.reads(func(d *decoder, n *node) V {
		defer d.fix(names)()
		return t.read(d, n)
	})
}

func (t valueType[V]) schema() *keys.Schema {
	if len(t.forms) == 1 {
		return t.forms[0]
	}
	return keys.Either(t.forms...)
}
