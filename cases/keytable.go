package cases

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
)

// A keyTable states the keys of one mapping of a suite file. The loader's check,
// the JSON Schema and the writer all come from it, so a new key is a field of T
// and one entry.
//
// The entries stand in the order in which errors list them and the writer writes
// them. InputDigest hashes what is written, so keep their order, and write
// nothing for a key that is not set.
type keyTable[T any] struct {
	// name is the mapping's name in the schema.
	name    string
	entries []keyEntry[T]
	names   []string
	// alternatives are the keys of which a mapping may have only one.
	alternatives []string
}

// A keyEntry is one key of a mapping that is read into a T.
type keyEntry[T any] struct {
	name, doc string
	forms     []*keys.Schema
	// find returns the key's value in a mapping, or nil if it has none.
	find func(mapping *node, key string) *node
	// read is nil for a key that the mapping's own reader handles, and write for
	// one that is never written. A test lists both sorts.
	read  func(d *decoder, value *node, into *T)
	write func(e *encoder, from *T) *Value
	stage stage
	// example, unless empty, makes the key required and shows how to give it.
	example                    string
	isAlternative, writtenLast bool
}

// A stage says when a key is read. Most keys are read early. A mapping's reader
// works between the stages: a case, for one, reads its steps there, so that only
// its late keys can use what the steps capture.
type stage uint8

const (
	early stage = iota
	middle
	late
)

var (
	keysDefined sync.Once
	// tables holds every keyTable.
	tables []interface{ describe(keys.Members) }
)

// defineKeys fills the tables on first use. The binary is started again for each
// supervisor and shim, which must not pay for them.
func defineKeys() {
	keysDefined.Do(func() {
		defineContentKeys()
		defineExpectKeys()
		defineRuleKeys()
		defineStubKeys()
		defineStepKeys()
		defineCaseKeys()
		defineAuditKeys()
		defineSideKeys()
		defineGateKeys()
		defineSuiteKeys()
	})
}

func init() { keys.Mappings = describeTables }

func describeTables() keys.Members {
	defineKeys()
	all := keys.Members{}
	for _, table := range tables {
		table.describe(all)
	}
	return all
}

func (t *keyTable[T]) describe(all keys.Members) {
	properties := keys.Members{}
	for _, k := range t.entries {
		forms := k.forms
		if slices.Contains(typedCells, t.name+"."+k.name) {
			forms = append(slices.Clip(forms), keys.Placeholder)
		}
		properties[k.name] = keys.Key(k.doc, forms...)
	}
	all[t.name] = keys.Mapping(properties)
}

func (t *keyTable[T]) define(name string, entries ...keyEntry[T]) {
	t.name, tables = name, append(tables, t)
	t.add(entries...)
}

func (t *keyTable[T]) add(entries ...keyEntry[T]) {
	t.entries = append(t.entries, entries...)
	for _, k := range entries {
		if t.names = append(t.names, k.name); k.isAlternative {
			t.alternatives = append(t.alternatives, k.name)
		}
	}
}

func (t *keyTable[T]) has(name string) bool { return slices.Contains(t.names, name) }

// decode checks the keys of the mapping n, and reads the early ones.
func (t *keyTable[T]) decode(d *decoder, n *node, into *T) {
	d.mapping(n, t.names)
	d.one(n, t.alternatives...)
	t.read(d, n, into, early)
}

// read reads the keys of one stage. An absent key leaves its field as it is.
func (t *keyTable[T]) read(d *decoder, n *node, into *T, at stage) {
	for i := range t.entries {
		k := &t.entries[i]
		if k.stage != at || k.read == nil {
			continue
		}
		if value := k.find(n, k.name); value != nil {
			k.read(d, value, into)
		} else if k.example != "" {
			d.require(n, k.name, k.example)
		}
	}
}

// write returns the mapping of those keys that have a value.
func (t *keyTable[T]) write(e *encoder, from *T) *Value {
	defineKeys()
	out := codec.NewObject()
	for _, last := range []bool{false, true} {
		for i := range t.entries {
			if k := &t.entries[i]; k.write != nil && k.writtenLast == last {
				if value := k.write(e, from); value != nil {
					out.Add(k.name, value)
				}
			}
		}
	}
	return out
}

// asType returns the mapping as the type of another mapping's key.
func (t *keyTable[T]) asType() valueType[T] {
	read := func(d *decoder, n *node) (value T) {
		t.decode(d, n, &value)
		return value
	}
	return typeOf(read, func(e *encoder, value T) *Value { return t.write(e, &value) }, keys.Ref(t.name))
}

// asPointer is asType for a mapping that may be absent.
func (t *keyTable[T]) asPointer() valueType[*T] {
	return optional(t.asType()).reads(func(d *decoder, n *node) *T {
		value := new(T)
		t.decode(d, n, value)
		return value
	})
}

// field returns the entry of a key whose value is one field of a T.
func field[T, V any](name string, typ valueType[V], at func(*T) *V, doc string) keyEntry[T] {
	k := custom[T](name, doc, typ.forms...).reads(func(d *decoder, n *node, into *T) { *at(into) = typ.read(d, n) })
	if typ.write != nil {
		k.write = func(e *encoder, from *T) *Value { return typ.write(e, *at(from)) }
	}
	return k
}

// custom returns an entry that has no reader or writer yet.
func custom[T any](name, doc string, forms ...*keys.Schema) keyEntry[T] {
	return keyEntry[T]{name: name, doc: doc, forms: forms, find: (*node).Get}
}

// keysOf returns the entries of a table, for a T that holds a V and takes its
// keys as its own. Those that were alternatives are left to T's reader to check.
func keysOf[T, V any](table *keyTable[V], at func(*T) *V, when stage) []keyEntry[T] {
	var entries []keyEntry[T]
	for _, inner := range table.entries {
		k := custom[T](inner.name, inner.doc, inner.forms...).foundBy(inner.find).at(when)
		k.read = func(d *decoder, n *node, into *T) { inner.read(d, n, at(into)) }
		if inner.write != nil {
			k.write = func(e *encoder, from *T) *Value { return inner.write(e, at(from)) }
		}
		entries = append(entries, k)
	}
	return entries
}

func (k keyEntry[T]) reads(read func(*decoder, *node, *T)) keyEntry[T]   { k.read = read; return k }
func (k keyEntry[T]) writes(write func(*encoder, *T) *Value) keyEntry[T] { k.write = write; return k }
func (k keyEntry[T]) foundBy(find func(*node, string) *node) keyEntry[T] { k.find = find; return k }
func (k keyEntry[T]) at(when stage) keyEntry[T]                          { k.stage = when; return k }
func (k keyEntry[T]) required(example string) keyEntry[T]                { k.example = example; return k }
func (k keyEntry[T]) alternative() keyEntry[T]                           { k.isAlternative = true; return k }
func (k keyEntry[T]) last() keyEntry[T]                                  { k.writtenLast = true; return k }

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
	return typeOf((*decoder).protoFiles, (*encoder).protos, keys.Texts)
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
