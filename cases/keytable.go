package cases

import (
	"slices"
	"sync"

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
		properties[k.name] = keys.Key(k.doc, k.forms...)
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
