package differ

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/observe"
)

// record is a flat set of named values, such as headers or a file's metadata.
type record map[string][]string

func fieldRecord(fields []observe.Field) record {
	r := make(record, len(fields))
	for _, f := range fields {
		r[f.Name] = append(r[f.Name], f.Value)
	}
	return r
}

// text shows the values of a name, or is nil if there are none. Repeated values
// are quoted, so that they cannot be taken for one value with a comma.
func (r record) text(name string) *string {
	values, ok := r[name]
	if !ok {
		return nil
	}
	if len(values) == 1 {
		return &values[0]
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return new(strings.Join(quoted, ", "))
}

// fieldsKey is the same for lists of fields that are equal, and only for them.
func fieldsKey(fields []observe.Field) string {
	var key strings.Builder
	byName := func(a, b observe.Field) int { return strings.Compare(a.Name, b.Name) }
	for _, f := range slices.SortedStableFunc(slices.Values(fields), byName) {
		key.WriteString(strconv.Itoa(len(f.Name)) + ":" + f.Name + strconv.Itoa(len(f.Value)) + ":" + f.Value)
	}
	return key.String()
}

// change is a name under which two records differ.
type change struct {
	name              string
	oracle, candidate *string
}

// changes lists where two records differ, sorted by name.
func changes(a, b record) []change {
	if maps.EqualFunc(a, b, slices.Equal) {
		return nil
	}
	reporter := changeReporter{a: a, b: b}
	// go-cmp aligns slices by a seed from the clock, so it is not let into them.
	cmp.Equal(a, b, cmp.Comparer(slices.Equal[[]string]), cmp.Reporter(&reporter))
	return reporter.changes
}

type changeReporter struct {
	a, b    record
	path    cmp.Path
	changes []change
}

func (r *changeReporter) PushStep(step cmp.PathStep) { r.path = append(r.path, step) }
func (r *changeReporter) PopStep()                   { r.path = r.path[:len(r.path)-1] }

func (r *changeReporter) Report(result cmp.Result) {
	if entry, ok := r.path.Last().(cmp.MapIndex); ok && !result.Equal() {
		name := entry.Key().String()
		r.changes = append(r.changes, change{name, r.a.text(name), r.b.text(name)})
	}
}

// record adds a finding for each change, after explain has given it a cause.
func (c *comparison) record(s site, a, b record, again *record, explain func(name string, f *finding)) {
	for _, ch := range changes(a, b) {
		f := valueFinding(ch.oracle, ch.candidate)
		f.Path = ch.name
		f.identity = append(f.identity, ch.name, strconv.Itoa(len(b[ch.name])))
		f.Noisy = again != nil && noisyValue(ch.oracle, ch.candidate, again.text(ch.name))
		explain(ch.name, &f)
		c.add(s, f)
	}
}

// fields compares headers, trailers or query parameters, as kind says.
func (c *comparison) fields(s site, kind string, a, b []observe.Field, again *[]observe.Field) {
	if slices.Equal(a, b) {
		return
	}
	second := part(again, func(fields *[]observe.Field) *record { return new(fieldRecord(*fields)) })
	c.record(s.within(kind), fieldRecord(a), fieldRecord(b), second, func(name string, f *finding) {
		// One piece of code tends to set a field for every route, so the route is no part of the cause.
		f.cause = named(join(f.presence(), kind+" "+name))
	})
}

func index[T any](items []T, name func(*T) string) map[string]*T {
	byName := make(map[string]*T, len(items))
	for i := range items {
		byName[name(&items[i])] = &items[i]
	}
	return byName
}

// byName pairs the items of two lists that are sorted by name, with nil for
// one that is absent.
func byName[T any](a, b []T, name func(*T) string) iter.Seq2[*T, *T] {
	return func(yield func(*T, *T) bool) {
		for len(a)+len(b) > 0 {
			var x, y *T
			if len(b) == 0 || len(a) > 0 && name(&a[0]) <= name(&b[0]) {
				x, a = &a[0], a[1:]
			}
			if len(b) > 0 && (x == nil || name(x) == name(&b[0])) {
				y, b = &b[0], b[1:]
			}
			if !yield(x, y) {
				return
			}
		}
	}
}
