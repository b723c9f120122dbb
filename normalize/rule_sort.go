package normalize

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
)

func permuted[T any](items []T, order []int) []T {
	out := slices.Clone(items)
	for i, from := range order {
		out[i] = items[from]
	}
	return out
}

// noteOrder notes how a side's items were moved. A sort hid something if it
// moved those of the two sides differently.
func (l *changeLog) noteOrder(side int, s observe.Spot, path, excerpt string, order []int) {
	var digest uint64
	for to, from := range order {
		if to != from {
			digest = maphash.Comparable(digestSeed, [3]uint64{digest, uint64(to), uint64(from)})
		}
	}
	l.note(side, s, path, excerpt, digest, "sorted")
}

// textOrder sorts texts first by what is not a random id, so that the ids come
// in the same order on both sides.
func textOrder(texts []string) []int {
	return orderBy(texts, func(text string) string {
		if key := withoutUUIDs(text); key != text {
			return key + "\x00" + text
		}
		return text
	})
}

// narrowed limits an order to the items that the rule's "matching" finds. Any other item
// keeps its place, and no item passes it.
func (r *compiled) narrowed(order []int, text func(i int) string) []int {
	if r.pattern == nil {
		return order
	}
	type key struct {
		// stretch counts the items before this one that keep their place.
		stretch int
		group   string
		place   int
	}
	keys, stretch := make([]key, len(order)), 0
	for place, i := range order {
		keys[i].place = place
	}
	for i := range keys {
		item := text(i)
		switch found := r.pattern.FindStringIndex(item); {
		case found == nil:
			keys[i].stretch = stretch + 1
			stretch += 2
		case found[1] < len(item):
			keys[i] = key{stretch, item[found[0]:found[1]], i}
		default:
			keys[i].stretch = stretch
		}
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := keys[i], keys[j]
		return cmp.Or(a.stretch-b.stretch, cmp.Compare(a.group, b.group), a.place-b.place, i-j)
	})
	return order
}

// itemText is what "matching" sees of an item of a list: its JSON, with sorted keys.
func itemText(v *codec.Value) string {
	var sorted func(v *codec.Value) *codec.Value
	sorted = func(v *codec.Value) *codec.Value {
		out := *v
		if v.Kind == codec.Number {
			out.Text = withoutTrailingZeros(v.Text)
		}
		out.Items = mapped(v.Items, sorted)
		out.Members = mapped(orderBy(v.Members, func(m codec.Member) string { return m.Key }), func(i int) codec.Member {
			return codec.Member{Key: v.Members[i].Key, Value: sorted(v.Members[i].Value)}
		})
		return &out
	}
	return sorted(v).JSON()
}

// requestOutline is what "matching" sees of a request: its method, URL and the start of its body.
func requestOutline(r observe.Request) string {
	text, separator := observe.RequestLine(r), "?"
	for _, i := range orderBy(r.Query, func(f observe.Field) string { return f.Name }) {
		text, separator = text+separator+r.Query[i].Name+"="+r.Query[i].Value, "&"
	}
	body := headOf(r.Body.Bytes)
	if r.Body.Data != nil {
		body = itemText(r.Body.Data)
	}
	return strings.ReplaceAll(observe.JoinWords(text, body), "\n", " ")
}

// hasLines reports whether data was read from one record on each line.
func hasLines(c observe.Content) bool {
	return c.Format == codec.FormatJSONLines || c.Format == codec.FormatNDJSON
}

// sortLines keeps a final newline, since its presence is not a matter of order.
func (p *pair) sortLines(r *compiled) error {
	for side, o := range p.sides {
		for s := range observe.Slots(o) {
			c := s.Content
			if c == nil || !r.covers(s.Spot) || c.Bytes.Len() == 0 {
				continue
			}
			if c.Data != nil {
				if hasLines(*c) {
					records := *c.Data
					p.sortArray(r, side, s.Spot, "", &records)
					setData(c, &records)
				}
				continue
			}
			if differ.IsBinary(c.Bytes) {
				continue
			}
			data, err := c.Bytes.Bytes()
			if err != nil {
				return err
			}
			text, ended := strings.CutSuffix(string(data), "\n")
			lines := strings.Split(text, "\n")
			if len(lines) == 1 {
				continue
			}
			order := r.narrowed(textOrder(lines), func(i int) string { return lines[i] })
			p.changes.noteOrder(side, s.Spot, "", text, order)
			sorted := io.Reader(strings.NewReader(strings.Join(permuted(lines, order), "\n")))
			if ended {
				sorted = io.MultiReader(sorted, strings.NewReader("\n"))
			}
			if c.Bytes, err = p.masks.store.Save(sorted); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pair) sortPath(r *compiled) error {
	isList := func(m codec.Match) bool { return m.Value.Kind == codec.Array }
	err := p.decode(r.Rule, p.parseJSON, func(c observe.Content) bool { return slices.ContainsFunc(selectIn(c, r.path), isList) })
	if err != nil {
		return err
	}
	for side := range p.sides {
		p.editMatches(side, r.Rule, r.path, func(s observe.Spot, matches []codec.Match) {
			// Inner lists come first, because their order decides that of outer ones.
			for _, m := range slices.Backward(matches) {
				if isList(m) {
					p.sortArray(r, side, s, m.Path, m.Value)
				}
			}
		})
	}
	return nil
}

// sortKey orders values so that those which differ only in random ids, or
// slightly in numbers, get the same place on both sides.
type sortKey struct {
	// shape is the value without its numbers and ids.
	shape     []byte
	numbers   []float64
	canonical string
}

func (k *sortKey) add(v *codec.Value) {
	k.shape = append(k.shape, byte(v.Kind))
	if v.Kind == codec.Number && codec.IsNumber(v.Text) {
		n, _ := strconv.ParseFloat(v.Text, 64) // Out of range gives an infinity, which sorts well.
		k.numbers = append(k.numbers, n)
	} else if v.Kind != codec.Null {
		k.shape = append(k.shape, withoutUUIDs(v.Text)...)
	}
	for _, item := range v.Items {
		k.add(item)
	}
	for _, i := range orderBy(v.Members, func(m codec.Member) string { return m.Key }) {
		k.shape = append(k.shape, withoutUUIDs(v.Members[i].Key)...)
		k.add(v.Members[i].Value)
	}
}

func (p *pair) sortArray(r *compiled, side int, s observe.Spot, path string, v *codec.Value) {
	keys, order := make([]sortKey, len(v.Items)), make([]int, len(v.Items))
	for i, item := range v.Items {
		order[i], keys[i].canonical = i, codec.Canonical(item)
		keys[i].add(item)
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := &keys[i], &keys[j]
		return cmp.Or(slices.Compare(a.shape, b.shape), slices.Compare(a.numbers, b.numbers), cmp.Compare(a.canonical, b.canonical))
	})
	order = r.narrowed(order, func(i int) string { return itemText(v.Items[i]) })
	p.changes.noteOrder(side, s, path, v.JSON(), order)
	v.Items = permuted(v.Items, order)
}

func (p *pair) sortTraffic(r *compiled) error {
	for side, o := range p.sides {
		if len(o.Traffic) < 2 {
			continue
		}
		order := r.narrowed(textOrder(mapped(o.Traffic, requestText)), func(i int) string { return requestOutline(o.Traffic[i]) })
		outline := strings.Join(mapped(o.Traffic[:min(len(o.Traffic), 20)], observe.RequestLine), ", ")
		p.changes.noteOrder(side, observe.Spot{Channel: observe.ChannelTraffic}, "", outline, order)
		o.Traffic = permuted(o.Traffic, order)
	}
	return nil
}

// requestText is the same for equal requests, and only for them. Headers come
// last, so that a difference in one seldom changes a request's place in a sort.
func requestText(r observe.Request) string {
	var out strings.Builder
	fields := func(list []observe.Field) {
		for _, i := range orderBy(list, func(f observe.Field) string { return f.Name }) {
			fmt.Fprintf(&out, "%q=%q", list[i].Name, list[i].Value)
		}
		out.WriteByte('\n')
	}
	fmt.Fprintf(&out, "%q %q %q", r.Origin, r.Path, r.Method)
	fields(r.Query)
	out.WriteString(contentText(r.Body))
	fields(joinedLists(r.Header))
	fields(r.Trailer)
	out.WriteString(r.Fault)
	return out.String()
}

// contentText is the same for equal contents, in every process. Beyond its
// first bytes it is a digest.
func contentText(c observe.Content) string {
	if c.Data != nil {
		return "data " + codec.Canonical(c.Data) + "\n"
	}
	text := fmt.Sprintf("bytes %q", headOf(c.Bytes))
	if c.Bytes.Len() > keptExcerpt {
		text += stableDigest(c.Bytes.Reader())
	}
	return text + "\n"
}

// sortFiles puts files back in the order of their paths. Files that a mask has
// given one name are ordered by what they hold, and numbered from the second.
func sortFiles(o *Observation) {
	byPath := func(a, b observe.File) int { return cmp.Compare(a.Path, b.Path) }
	for again := true; again; {
		again = false
		slices.SortStableFunc(o.Files, byPath)
		for start, end := 0, 0; start < len(o.Files); start = end {
			for end < len(o.Files) && o.Files[end].Path == o.Files[start].Path {
				end++
			}
			if end-start == 1 {
				continue
			}
			group := o.Files[start:end]
			copy(group, permuted(group, orderBy(group, fileText)))
			for i := 1; i < len(group); i++ {
				group[i].Path += "#" + strconv.Itoa(i+1)
			}
			again = true
		}
	}
}

func fileText(f observe.File) string {
	return fmt.Sprintf("%s %s %o %q", f.Type, contentText(f.Content), f.Mode, f.Target)
}

// orderBy returns the indexes of items, in the stable order of their keys.
func orderBy[T any](items []T, key func(T) string) []int {
	order, keys := make([]int, len(items)), make([]string, len(items))
	for i, item := range items {
		order[i], keys[i] = i, key(item)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(keys[a], keys[b]) })
	return order
}
