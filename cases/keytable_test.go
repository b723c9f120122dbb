package cases

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/keys"
)

// The keys that the reader of their mapping handles itself. So do a case and an
// ask with the keys of their step.
var readByMapping = []string{
	"axis.rows", "step.input_file",
	"suite.$schema", "suite.version", "suite.include", "suite.defaults", "suite.cases",
	"case.use", "case.steps", "case.matrix", "step.id", "step.notes", "axis.glob", "axis.lines",
}

// The keys that are never written: they are applied when a suite is loaded, are
// written under another key, or belong to the gate, which is not exported.
var neverWritten = []string{
	"suite.$schema", "suite.version", "suite.include", "suite.defaults", "suite.cases", "suite.protos", "suite.gate", "suite.audit",
	"limits.cases", "case.use", "step.notes", "axis.glob", "axis.lines", "reply.message", "route.message",
	"gate.register", "gate.min_cases", "gate.tolerance", "gate.scores", "gate.margins", "gate.confidence", "gate.budgets", "axis.rows", "step.input_file",
}

// The fields that no entry of their table writes.
var fieldsWithoutWriter = []string{
	// Facts about where a value came from.
	"suite.Path", "suite.Dir", "suite.Sources", "suite.Digest", "case.Position", "rule.Source", "case.Candidate", "case.BaseID", "suite.Unchosen", "ask.History",
	// The name under which the mapping stands.
	"file.Path", "part.Name", "capture.Name", "answer.Name", "answer.Parse", "namedText.Name", "jsonMatcher.Path", "side.Name",
	// Written around the table, or only together with another field.
	"suite.Cases", "side.Frozen", "ask.Step", "case.Matrix", "jsonMatcher.Written",
	// See neverWritten.
	"suite.EnvFile", "suite.Stub", "suite.Rules", "suite.Gate", "suite.Audit", "waiver.Position", "limits.Cases", "gate.Register", "gate.MinCases", "gate.Tolerance", "gate.Scores",
	"gate.Margins", "gate.Confidence", "gate.Budgets",
}

type testedTable interface {
	testEntries(t *testing.T)
	testFields(t *testing.T)
}

func TestEachKeyHasAReaderASchemaAndAWriter(t *testing.T) {
	defineKeys()
	for _, table := range tables {
		table.(testedTable).testEntries(t)
	}
}

func TestEachFieldHasAKey(t *testing.T) {
	defineKeys()
	for _, table := range tables {
		table.(testedTable).testFields(t)
	}
}

func (table *keyTable[T]) testEntries(t *testing.T) {
	for i, k := range table.entries {
		id := table.name + "." + k.name
		if slices.Index(table.names, k.name) != i {
			t.Errorf("%s is defined twice", id)
		}
		if k.doc == "" || len(k.forms) == 0 || slices.Contains(k.forms, (*keys.Schema)(nil)) {
			t.Errorf("%s has no description or no schema", id)
		}
		if (table.name == "case" || table.name == "ask") && stepKeys.has(k.name) && k.read == nil && k.write == nil {
			continue
		}
		if want := !slices.Contains(readByMapping, id); (k.read != nil) != want {
			t.Errorf("%s: has a reader: %t, want %t", id, !want, want)
		}
		if want := !slices.Contains(neverWritten, id); (k.write != nil) != want {
			t.Errorf("%s: has a writer: %t, want %t", id, !want, want)
		}
	}
}

// testFields sets each field alone, which must change what the table writes.
func (table *keyTable[T]) testFields(t *testing.T) {
	write := func(field string) string {
		var value T
		if c, isCase := any(&value).(*Case); isCase {
			c.Steps = []Step{{}}
		}
		if field != "" {
			fill(reflect.ValueOf(&value).Elem().FieldByName(field))
		}
		return table.write(&encoder{path: func(path string) string { return path }}, &value).JSON()
	}
	for field := range reflect.TypeFor[T]().Fields() {
		id := table.name + "." + field.Name
		if field.IsExported() && !slices.Contains(fieldsWithoutWriter, id) && write(field.Name) == write("") {
			t.Errorf("no key writes the field %s", id)
		}
	}
}

// fill sets every part of v to something other than zero.
func fill(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[*Value]():
		v.Set(reflect.ValueOf(codec.NewInt(7)))
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(7, 0)))
	case v.Type() == reflect.TypeFor[expect.JSON]():
		fill(v.FieldByName("Equals")) // The type holds itself, through Text.
	case kind == reflect.String:
		v.SetString("7") // It is valid JSON too.
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case kind == reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fill(item)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("7"), item)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case v.CanInt():
		v.SetInt(1<<30 + 7) // suite_bytes is written only above its default.
	default:
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}
