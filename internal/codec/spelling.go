package codec

import (
	"slices"
	"strconv"
	"strings"
)

// The kinds of spelling that Reconcile reports.
const (
	NumberSpelling = "number spelling"
	MemberOrder    = "member order"
	XMLPrefix      = "XML prefix"
	EventSpelling  = "event spelling"
)

// Spelling is what matters of how a value was written.
type Spelling struct {
	// exact is set on a number that equals only its own spelling.
	exact bool
	// These are for a YAML value and its key. Only Reconcile looks at them.
	reading, keyReading reading
}

// Equal lets go-cmp compare values, which it refuses to do with unexported fields.
func (s Spelling) Equal(other Spelling) bool { return s == other }

// ExactNumbers returns a copy of v in which a number equals only its own spelling.
func ExactNumbers(v *Value) *Value {
	v = v.Clone()
	markExact(v)
	return v
}

func markExact(v *Value) {
	v.Spelling.exact = true
	for i := range len(v.Items) + len(v.Members) {
		markExact(v.child(i))
	}
}

// Reconcile walks two documents of one format, at the places that both have, and
// tells hide of each value that is equal but spelled otherwise.
//
// It returns the documents as they are to be compared. In YAML, equal text that a reader
// takes as two types is made unequal, as are an integer and a float in TOML and SQLite. In XML, one name under two prefixes is made equal,
// and so is an event's retry with leading zeros.
// The decoders cannot do this, because pins and frozen references hold their output.
func Reconcile(a, b *Value, format string, hide func(kind, path, a, b string)) (_, _ *Value) {
	r := reconciler{hide: hide, path: []byte("$"), yaml: strings.HasPrefix(format, FormatYAML)}
	r.typed = format == FormatTOML || format == FormatSQLite
	if format == FormatSSE {
		b = reconcileRetries(a, b, hide)
	}
	// Multipart can hold XML.
	if r.xml = format == FormatXML || format == FormatMultipart; r.xml || r.yaml || r.typed {
		a, b = a.Clone(), b.Clone()
	}
	r.value(a, b)
	return a, b
}

type reconciler struct {
	hide      func(kind, path, a, b string)
	path      []byte
	yaml, xml bool
	// typed is set if the decoder gives each number of a type one spelling.
	typed bool
}

func (r *reconciler) value(a, b *Value) {
	if a.Kind != b.Kind {
		return
	}
	switch end := len(r.path); {
	case a.Kind == Object:
		r.object(a, b)
	case a.Kind == Array && len(a.Items) == len(b.Items):
		for i := range a.Items {
			r.path = append(strconv.AppendInt(append(r.path[:end], '['), int64(i), 10), ']')
			r.value(a.Items[i], b.Items[i])
		}
		r.path = r.path[:end]
	case a.Kind != Number || a.Text == b.Text || !Equal(a, b):
	case r.typed, r.yaml && isFloat(a.Text) != isFloat(b.Text):
		a.Spelling.exact, b.Spelling.exact = true, true
	default:
		r.hide(NumberSpelling, string(r.path), a.Text, b.Text)
	}
	x, y := a.Spelling.reading, b.Spelling.reading
	// Noise under a mask's label may have looked like a number by chance.
	if r.yaml && x != y && Equal(a, b) && (x == timestamp || y == timestamp || !strings.Contains(a.Text, "<")) {
		x.show(a)
		y.show(b)
	}
}

func isFloat(number string) bool { return strings.ContainsAny(number, ".eE") }

func (r *reconciler) object(a, b *Value) {
	if r.xml {
		r.qualifiedNames(a, b)
	}
	var places map[string][]int
	if !sameKeys(a.Members, b.Members) {
		places = make(map[string][]int, len(b.Members))
		for j, m := range b.Members {
			places[m.Key] = append(places[m.Key], j)
		}
	}
	end, last, ordered := len(r.path), 0, true
	for i, m := range a.Members {
		j := i
		if places != nil {
			queue := places[m.Key]
			if len(queue) == 0 {
				continue
			}
			j, places[m.Key] = queue[0], queue[1:]
		}
		ordered, last = ordered && j >= last, j
		other := b.Members[j].Value
		if r.yaml && m.Value.Spelling.keyReading != other.Spelling.keyReading {
			a.Members[i].Key += m.Value.Spelling.keyReading.suffix()
			b.Members[j].Key += other.Spelling.keyReading.suffix()
			continue
		}
		r.path = appendChild(r.path[:end], m.Key)
		r.value(m.Value, other)
	}
	if r.path = r.path[:end]; !ordered {
		r.hide(MemberOrder, string(r.path), keyList(a), keyList(b))
	}
}

func keyList(v *Value) string {
	keys := make([]string, len(v.Members))
	for i, m := range v.Members {
		keys[i] = m.Key
	}
	return strings.Join(keys, ", ")
}

// qualifiedNames gives the element b the prefixes of a, in the values that are one name.
func (r *reconciler) qualifiedNames(a, b *Value) {
	if !slices.ContainsFunc(a.Members, func(m Member) bool { return strings.HasPrefix(m.Key, bindingKey) }) {
		return
	}
	for _, m := range a.Members {
		binding, name := qualifiedName(a, m.Key)
		if binding < 0 {
			continue
		}
		if otherBinding, other := qualifiedName(b, m.Key); otherBinding >= 0 && name == other && m.Value.Text != b.Get(m.Key).Text {
			r.hide(XMLPrefix, ChildPath(string(r.path), m.Key), m.Value.Text, b.Get(m.Key).Text)
			b.Get(m.Key).Text, b.Members[otherBinding].Key = m.Value.Text, a.Members[binding].Key
		}
	}
}

// qualifiedName returns the index of the binding that a member's value uses, and the
// namespace and local part of that value. The index is -1 unless the value is known to be
// a name: any text may have a colon.
func qualifiedName(element *Value, key string) (binding int, name [2]string) {
	v := element.Get(key)
	if v == nil || v.Kind != String || strings.HasPrefix(key, "@xmlns") || key != textKey && !strings.HasPrefix(key, "@") {
		return -1, name
	}
	prefix, local, found := strings.Cut(strings.Trim(v.Text, xmlSpace), ":")
	if !found {
		prefix, local = "", prefix
	}
	binding = slices.IndexFunc(element.Members, func(m Member) bool { return m.Key == bindingKey+prefix })
	if binding < 0 {
		return -1, name
	}
	namespace := element.Members[binding].Value.Text
	if key != schemaTypeKey && (!found || !slices.Contains(nameNamespaces, namespace)) {
		return -1, name
	}
	return binding, [2]string{namespace, local}
}

// nameNamespaces hold names that are written as values: xs:string, soap:Server.
var nameNamespaces = []string{
	"http://www.w3.org/2001/XMLSchema", "http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope",
}
