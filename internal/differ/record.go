package differ

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
)

// The flat records that go-cmp compares. It reports fields in the order in which
// they are declared, and a difference's path is the field's name in lower case.
type (
	statusLine struct {
		Code, Message string
		Status        int
	}
	requestLine  struct{ Fault, Method, Origin, Path string }
	fileMetadata struct{ Mode, Target, Mtime, Hardlink string }
	// fieldMap holds headers, trailers or query parameters. Its names come sorted.
	fieldMap map[string][]string
)

type record interface {
	observe.Exit | statusLine | requestLine | fileMetadata | fieldMap
}

func statusLineOf(r *observe.Response) *statusLine { return &statusLine{r.Code, r.Message, r.Status} }
func requestLineOf(r *observe.Request) *requestLine {
	return &requestLine{r.Fault, r.Method, r.Origin, r.Path}
}
func metadataOf(f *observe.File) *fileMetadata {
	link := "a file of its own"
	if f.HardLink != "" {
		link = "a hard link to " + f.HardLink
	}
	return &fileMetadata{mode(f), f.Target, f.Modified, link}
}

func fieldMapOf(fields *[]observe.Field) *fieldMap {
	m := make(fieldMap, len(*fields))
	for _, f := range *fields {
		m[f.Name] = append(m[f.Name], f.Value)
	}
	return &m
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

// change is a field in which two records differ. A side that lacks it has nil.
type change struct {
	name              string
	oracle, candidate *string
	// count is the number of values that the candidate has.
	count int
}

// changes lists the fields in which two records differ.
func changes[R record](a, b *R) []change {
	var reporter changeReporter
	// go-cmp aligns slices by a seed from the clock, so a list of values is compared whole.
	cmp.Equal(*a, *b, cmp.Comparer(slices.Equal[[]string]), cmp.Reporter(&reporter))
	return reporter.changes
}

// changeReporter needs only the last step of a path, since records are flat.
type changeReporter struct {
	step    cmp.PathStep
	changes []change
}

func (r *changeReporter) PushStep(step cmp.PathStep) { r.step = step }
func (r *changeReporter) PopStep()                   {}

func (r *changeReporter) Report(result cmp.Result) {
	if result.Equal() {
		return
	}
	var ch change
	switch step := r.step.(type) {
	case cmp.StructField:
		ch.name = strings.ToLower(step.Name())
	case cmp.MapIndex:
		ch.name = step.Key().String()
	}
	a, b := r.step.Values()
	ch.oracle, _ = fieldText(a)
	ch.candidate, ch.count = fieldText(b)
	r.changes = append(r.changes, ch)
}

// fieldText shows the values of a field, and counts them. Repeated values are
// quoted, so that they cannot be taken for one value with a comma.
func fieldText(field reflect.Value) (text *string, count int) {
	if !field.IsValid() {
		return nil, 0
	}
	values, isList := reflect.TypeAssert[[]string](field)
	if !isList {
		return new(fmt.Sprint(field)), 1
	}
	if len(values) == 1 {
		return &values[0], 1
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return new(strings.Join(quoted, ", ")), len(values)
}

// compareRecords adds a finding for each change. explain gives it a cause.
func compareRecords[R record](c *comparison, s site, a, b, again *R, explain func(name string, f *finding)) {
	var varied map[string]*change
	if again != nil {
		varied = index(changes(a, again), func(ch *change) string { return ch.name })
	}
	for _, ch := range changes(a, b) {
		f := valueFinding(ch.oracle, ch.candidate)
		f.Path = ch.name
		f.identity = append(f.identity, ch.name, strconv.Itoa(ch.count))
		if second := varied[ch.name]; second != nil {
			f.Noisy = noisyValue(ch.oracle, ch.candidate, second.candidate)
		}
		explain(ch.name, &f)
		c.add(s, f)
	}
}

// fields compares headers, trailers or query parameters, as kind says.
func (c *comparison) fields(s site, kind string, a, b []observe.Field, again *[]observe.Field) {
	compareRecords(c, s.within(kind), fieldMapOf(&a), fieldMapOf(&b), part(again, fieldMapOf), func(name string, f *finding) {
		// One piece of code often sets a field for every route, so the cause leaves out the route.
		f.cause = cause.Named(observe.JoinWords(f.presence(), kind+" "+name))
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
