package differ

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// node is a value, with its place in the text's outline when formatting counts.
type node struct {
	*codec.Value
	at int32
}

// walker compares two trees of data.
type walker struct {
	*comparison
	site site
	// document is the oracle's, if it is compared as data alone.
	document observe.Content
	// row is the table's row that the current place is in.
	row tableRow
	// format is nil for content that is compared as data alone.
	format *formatting
	path   []cause.Segment
	// equal is set within items that are known to be equal, which need no aligning.
	equal bool
	found int
}

func (w *walker) value(a, b node, again *codec.Value) {
	switch {
	case codec.IsPixels(a.Value) && codec.IsPixels(b.Value):
		w.pixels(a, b, again)
	case a.Kind == codec.Object && b.Kind == codec.Object && a.Text == b.Text:
		w.object(a, b, again)
	case a.Kind == codec.Array && b.Kind == codec.Array && a.Text == b.Text:
		w.array(a, b, again)
	case codec.Equal(a.Value, b.Value):
		w.format.scalars(w, a, b)
	default:
		f := w.finding(a, b)
		if again != nil && a.Kind != b.Kind {
			f.Noisy = again.Kind != a.Kind
		} else if again != nil && a.Kind == codec.String && again.Kind == codec.String {
			f.Noisy = noisyText(a.Text, b.Text, again.Text)
		} else if again != nil {
			f.Noisy = !codec.Equal(a.Value, again)
		}
		w.add(w.site, f)
	}
}

func (w *walker) enter(s cause.Segment) { w.path = append(w.path, s) }
func (w *walker) leave()                { w.path = w.path[:len(w.path)-1] }

func (w *walker) object(a, b node, again *codec.Value) {
	pairs := pairMembers(a.Members, b.Members)
	nested := w.format.containers(w, a, b, pairs)
	var second map[string]*codec.Value
	grew := false
	if again != nil && again.Kind == codec.Object && !w.equal {
		second = make(map[string]*codec.Value, len(again.Members))
		for _, m := range again.Members {
			second[m.Key] = m.Value
		}
		// The oracle makes new keys in each run if some are gone and at least as many are new.
		went := slices.ContainsFunc(a.Members, func(m codec.Member) bool { return second[m.Key] == nil })
		grew = went && len(again.Members) >= len(a.Members)
	}
	renamed := renames(a.Members, b.Members, pairs)
	for _, p := range pairs {
		var x, y node
		var key string
		if p.b != absent {
			key, y = b.Members[p.b].Key, node{b.Members[p.b].Value, nested.candidate(p.b)}
		}
		if p.a != absent {
			key, x = a.Members[p.a].Key, node{a.Members[p.a].Value, nested.oracle(p.a)}
		}
		w.enter(cause.Segment{Key: key, Index: absent, Repeat: p.repeat})
		if p.a != absent && p.b != absent {
			w.value(x, y, second[key])
		} else {
			f := w.finding(x, y)
			f.identity = append(f.identity, nested.unpaired(p.pair))
			if names, ok := renamed[key]; ok {
				w.path[len(w.path)-1].Key = names[0]
				f.cause, f.lacking = w.place().RenamedTo(names[1]), ""
			}
			f.Noisy = second != nil && ((second[key] == nil) == (p.b == absent) || p.a == absent && grew)
			w.add(w.site, f)
		}
		w.leave()
	}
}

// renames finds the members that the candidate has under another name.
func renames(a, b []codec.Member, pairs []memberPair) map[string][2]string {
	var missing, extra []codec.Member
	for _, p := range pairs {
		if p.b == absent {
			missing = append(missing, a[p.a])
		} else if p.a == absent {
			extra = append(extra, b[p.b])
		}
	}
	return cause.Renames(missing, extra)
}

// memberPair is a pair of members with one key, of which it is the nth repeat.
type memberPair struct {
	pair
	repeat int
}

// pairMembers pairs the nth member named k with the other's nth. It lists the
// oracle's in order, and then the candidate's extra ones.
func pairMembers(a, b []codec.Member) []memberPair {
	const searched = 8
	pairs := make([]memberPair, 0, len(a))
	if len(a) <= searched && slices.EqualFunc(a, b, func(x, y codec.Member) bool { return x.Key == y.Key }) {
		for i := range a {
			p := memberPair{pair: pair{i, i}}
			for _, earlier := range a[:i] {
				if earlier.Key == a[i].Key {
					p.repeat++
				}
			}
			pairs = append(pairs, p)
		}
		return pairs
	}
	places := make(map[string][]int, len(b))
	for j, m := range b {
		places[m.Key] = append(places[m.Key], j)
	}
	used := make(map[string]int, len(a))
	taken := make([]bool, len(b))
	for i, m := range a {
		p := memberPair{pair{i, absent}, used[m.Key]}
		if p.repeat < len(places[m.Key]) {
			p.b = places[m.Key][p.repeat]
			taken[p.b] = true
		}
		used[m.Key]++
		pairs = append(pairs, p)
	}
	for j, m := range b {
		if !taken[j] {
			pairs = append(pairs, memberPair{pair{absent, j}, used[m.Key]})
			used[m.Key]++
		}
	}
	return pairs
}

// manyItems is the length from which an array's identical items are not walked.
const manyItems = 1000

func (w *walker) array(a, b node, again *codec.Value) {
	key := w.rowKey()
	if key != nil {
		defer func() { w.row = tableRow{} }()
	}
	if len(a.Items) == len(b.Items) && (w.equal || len(a.Items) <= 1 && again == nil) {
		nested := w.format.containers(w, a, b, nil)
		for i := range a.Items {
			nested.paired(pair{i, i})
			w.enterRow(key, a.Items[i])
			w.enter(cause.Segment{Index: i})
			w.value(node{a.Items[i], nested.oracle(i)}, node{b.Items[i], nested.candidate(i)}, nil)
			w.leave()
		}
		return
	}
	pairing := pairItems(a.Items, b.Items, key)
	var varied *variation
	if again != nil && again.Kind == codec.Array {
		varied = vary(pairItems(a.Items, again.Items, key))
	}
	nested := w.format.containers(w, a, b, nil)
	next := 0
	for _, p := range pairing.list {
		var x, y node
		if p.b != absent {
			y = node{b.Items[p.b], nested.candidate(p.b)}
		}
		// An extra item is fingerprinted by the oracle's item that it precedes.
		w.enter(cause.Segment{Index: next})
		if p.a != absent {
			x, next = node{a.Items[p.a], nested.oracle(p.a)}, next+1
		}
		nested.paired(p)
		w.enterRow(key, cmp.Or(x.Value, y.Value))
		if moved := pairing.moved(p); moved || p.a == absent || p.b == absent {
			w.unpairedItem(x, y, p, moved, varied, nested)
		} else if pairing.a[p.a] != pairing.b[p.b] || len(a.Items) < manyItems || !w.format.identical(x, y) {
			var second *codec.Value
			if varied != nil && varied.partner[p.a] != absent {
				second = again.Items[varied.partner[p.a]]
			}
			w.equal = pairing.a[p.a] == pairing.b[p.b]
			w.value(x, y, second)
			w.equal = false
		}
		w.leave()
	}
}

// unpairedItem reports an item that is missing, extra or elsewhere.
func (w *walker) unpairedItem(a, b node, p pair, moved bool, varied *variation, nested *children) {
	f := w.finding(a, b)
	f.identity, f.Noisy = append(f.identity, nested.unpaired(p)), varied.explains(p, moved)
	if p.a == absent {
		w.path[len(w.path)-1].Index = p.b
		f.Path = w.exactPath()
	}
	if moved {
		f.cause, f.lacking = cause.Named("items in another order").About(w.place().Key()), ""
		f.remark("both have this item, in another order")
	}
	w.add(w.site, f)
}

// pairItems lines up two lists. key is nil unless they are tables.
func pairItems(a, b []*codec.Value, key []string) *correspondence {
	identity := valueIdentity
	if key != nil {
		identity = func(row *codec.Value) uint64 { return maphash.String(seed, codec.RowName(row, key)) }
	}
	hashes := func(items []*codec.Value) []uint64 {
		return collect(0, len(items), func(i int) uint64 { return codec.Hash(items[i]) })
	}
	return correspond(sequences{
		a: hashes(a), b: hashes(b),
		identityA: func(i int) uint64 { return identity(a[i]) },
		identityB: func(j int) uint64 { return identity(b[j]) },
		likeness:  func(i, j int) float64 { return 0.01 + valueLikeness(a[i], b[j]) },
	})
}

// valueIdentity hashes the member that most likely names an object, or else the value's kind.
func valueIdentity(v *codec.Value) uint64 {
	for _, key := range [...]string{"id", "ID", "key", "name", "path"} {
		if member := v.Get(key); member != nil {
			return codec.Hash(member)
		}
	}
	return uint64(v.Kind)
}

// valueLikeness looks one level deep, and at a few parts only, since it is
// asked of every pair in a changed range.
func valueLikeness(a, b *codec.Value) float64 {
	const judged = 16
	if a.Kind != b.Kind {
		return 0
	}
	parts := func(v *codec.Value) []uint64 {
		var hashes []uint64
		for _, m := range v.Members[:min(len(v.Members), judged)] {
			hashes = append(hashes, maphash.String(seed, m.Key), maphash.Comparable(seed, [2]string{m.Key, m.Value.Text}))
		}
		for _, it := range v.Items[:min(len(v.Items), judged)] {
			hashes = append(hashes, maphash.String(seed, it.Text))
		}
		for _, token := range textdiff.Tokens(v.Text[:min(len(v.Text), 8*judged)]) {
			hashes = append(hashes, maphash.String(seed, token))
		}
		return hashes
	}
	return 0.1 + 0.9*textdiff.Overlap(parts(a), parts(b))
}

// exactPath returns the JSONPath of the current place.
func (w *walker) exactPath() string {
	var path strings.Builder
	for _, s := range w.path {
		if s.Index != absent {
			path.WriteString("[" + strconv.Itoa(s.Index) + "]")
		} else {
			path.WriteString(codec.ChildPath("", s.Key))
		}
	}
	return "$" + path.String()
}

func (w *walker) place() cause.Cause { return cause.Place(w.site.subject, w.path) }

// finding describes the values at the current place, of which one may be absent.
func (w *walker) finding(a, b node) finding {
	w.found++
	show := func(v *codec.Value) *string { return new(v.JSON()) }
	f := valueFinding(part(a.Value, show), part(b.Value, show))
	f.Path = w.exactPath()
	if w.row.key != nil {
		f.remark(w.rowWords())
	}

	f.identity = []string{f.Path, f.presence()}
	for _, s := range w.path {
		if s.Repeat > 0 {
			f.identity = append(f.identity, strconv.Itoa(s.Repeat))
			f.remark("a repeated key")
		}
	}
	for _, v := range []*codec.Value{a.Value, b.Value} {
		if v != nil {
			f.identity = append(f.identity, codec.Canonical(v))
		}
	}
	if b.Value != nil {
		f.identity = append(f.identity, w.format.spelling(b, len(w.path)))
	}

	place := w.place()
	keyed := slices.ContainsFunc(w.path, func(s cause.Segment) bool { return s.Index == absent })
	switch {
	case f.lacking != "":
		f.cause = place.Prefixed(f.presence())
	case a.Kind != b.Kind && keyed:
		f.Category, f.cause = Shape, cause.Named("another type").About(place.Key())
	case a.Kind != b.Kind:
		f.Category, f.cause = Shape, cause.Versus(a.Kind.String(), b.Kind.String()).About(place.Key())
	case keyed:
		f.cause = place
	default:
		// A path without a key does not say what the value is, so the change names the cause.
		f.cause = w.given.OfLine(a.Plain(), b.Plain()).About(w.site.subject)
	}
	return f
}
