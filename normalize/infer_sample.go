package normalize

import (
	"bufio"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// maxSampleBytes bounds the contents in which tokens are looked for.
const maxSampleBytes = 8 << 20

// sampleKind says what can be done about a sample that varies.
type sampleKind uint8

const (
	// sampleText is a stream, a name or a header.
	sampleText sampleKind = iota
	// sampleLeaf is a string or a number in a document.
	sampleLeaf
	// sampleShuffled is a list, the traffic or a large text in more than one order.
	sampleShuffled
	// sampleBehaviour is something that no narrow rule should hide, such as an
	// exit code, the number of requests or the type of a value.
	sampleBehaviour
)

// sample is what each run has at one place.
type sample struct {
	observe.Spot
	kind sampleKind
	// jsonPath is the place within a document, and general the same with a star
	// for each index.
	jsonPath, general string
	texts             []string
	// items holds each run's list, for one that is shuffled.
	items [][]string
}

func (s *sample) varies() bool { return !allEqual(s.texts) }

func (s *sample) String() string {
	step := ""
	if s.Step != "" && s.Step != "1" {
		step = "of step " + s.Step
	}
	return observe.JoinWords(s.Spot.String(), s.jsonPath, step)
}

func allEqual[T comparable](list []T) bool {
	return !slices.ContainsFunc(list, func(item T) bool { return item != list[0] })
}

func mapped[T, U any](list []T, fn func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = fn(item)
	}
	return out
}

// shuffled reports whether lists hold the same items in more than one order.
func shuffled(lists [][]string) bool {
	join := func(list []string) string { return strings.Join(list, "\x00") }
	sorted := func(list []string) string { return join(slices.Sorted(slices.Values(list))) }
	return !allEqual(mapped(lists, join)) && allEqual(mapped(lists, sorted))
}

// sampleSet aligns several normalized runs, place by place.
type sampleSet struct {
	samples []*sample
	// pair gives access to the runs' facts, labels and credentials.
	pair *pair
}

func (v *sampleSet) add(s observe.Spot, kind sampleKind, texts []string) {
	v.samples = append(v.samples, &sample{Spot: s, kind: kind, texts: texts})
}

func (v *sampleSet) addRuns(runs []*Observation) error {
	v.addTraffic(runs)
	v.addCalls(runs)
	runs = v.addFileNames(runs)
	var order []repeatedSpot
	found := map[repeatedSpot][]observe.Slot{}
	for _, o := range runs {
		seen := map[observe.Spot]int{}
		for _, s := range slices.AppendSeq(numericSlots(o), observe.Slots(o)) {
			key := repeatedSpot{s.Spot, seen[s.Spot]}
			if seen[s.Spot]++; found[key] == nil {
				order = append(order, key)
			}
			found[key] = append(found[key], s)
		}
	}
	for _, key := range order {
		if err := v.addSlots(key.Spot, found[key], len(runs)); err != nil {
			return err
		}
	}
	return nil
}

// repeatedSpot tells apart the repeats of a header or a query parameter.
type repeatedSpot struct {
	observe.Spot
	repeat int
}

// numericSlots lists as slots what is compared but is not text.
func numericSlots(o *Observation) (list []observe.Slot) {
	add := func(s observe.Spot, key, text string) {
		s.Part, s.Key = observe.PartFixed, key
		list = append(list, observe.Slot{Spot: s, Text: &text})
	}
	for _, step := range o.Steps {
		add(observe.Spot{Channel: observe.ChannelExit, Step: step.ID}, "code", step.Exit.String())
		if step.Response != nil {
			add(observe.Spot{Channel: observe.ChannelResponse, Step: step.ID}, "status", strconv.Itoa(step.Response.Status))
		}
	}
	for _, f := range o.Files {
		add(observe.Spot{Channel: observe.ChannelFiles, Name: f.Path}, "mode", fmt.Sprintf("%s %o", f.Type, f.Mode))
	}
	return list
}

// addTraffic looks at the requests as a whole, and leaves out the details of
// those that cannot be lined up.
func (v *sampleSet) addTraffic(runs []*Observation) {
	s := observe.Spot{Channel: observe.ChannelTraffic, Part: observe.PartFixed}
	counts := mapped(runs, func(o *Observation) string { return strconv.Itoa(len(o.Traffic)) })
	if !allEqual(counts) {
		s.Key = "count"
		v.add(s, sampleBehaviour, counts)
		for _, o := range runs {
			o.Traffic = nil
		}
		return
	}
	withQuery := func(r observe.Request) string { return observe.RequestLine(r) + fmt.Sprint(r.Query) }
	for _, text := range [...]func(observe.Request) string{requestText, withQuery, observe.RequestLine} {
		if lists := mapped(runs, func(o *Observation) []string { return mapped(o.Traffic, text) }); shuffled(lists) {
			s.Key = "order"
			v.add(s, sampleShuffled, mapped(lists, func(list []string) string { return strings.Join(list, "\n") }))
			v.samples[len(v.samples)-1].items = mapped(runs, func(o *Observation) []string { return mapped(o.Traffic, requestOutline) })
			return
		}
	}
}

// addFileNames lines up the names that not every run has, and returns the runs
// without those files.
func (v *sampleSet) addFileNames(runs []*Observation) []*Observation {
	inRuns := map[string]int{}
	for _, o := range runs {
		for _, f := range o.Files {
			inRuns[f.Path]++
		}
	}
	unmatched := make([][]string, len(runs))
	for i, o := range runs {
		o.Files = slices.DeleteFunc(o.Files, func(f observe.File) bool {
			if inRuns[f.Path] < len(runs) {
				unmatched[i] = append(unmatched[i], f.Path)
			}
			return inRuns[f.Path] < len(runs)
		})
	}
	s := observe.Spot{Channel: observe.ChannelFiles, Part: observe.PartFileName}
	if counts := mapped(unmatched, func(names []string) string { return strconv.Itoa(len(names)) }); !allEqual(counts) {
		v.add(observe.Spot{Channel: s.Channel, Part: observe.PartFixed, Key: "count"}, sampleBehaviour, counts)
		return runs
	}
	words := map[string]int{}
	for _, names := range unmatched {
		for _, word := range slices.Compact(slices.Sorted(slices.Values(splitWords(strings.Join(names, "/"))))) {
			words[word]++
		}
	}
	for i, names := range unmatched {
		unmatched[i] = permuted(names, orderBy(names, func(name string) string {
			stable := slices.DeleteFunc(splitWords(name), func(word string) bool { return words[word] < len(runs) })
			return strconv.Itoa(strings.Count(name, "/")) + strings.Join(stable, "/")
		}))
	}
	for n := range unmatched[0] {
		v.add(s, sampleText, mapped(unmatched, func(names []string) string { return names[n] }))
	}
	return runs
}

func (v *sampleSet) addSlots(s observe.Spot, list []observe.Slot, runs int) error {
	absent := []string{"present", "absent"}
	switch {
	case len(list) < runs:
		v.add(s, sampleBehaviour, absent)
	case s.Part == observe.PartFixed:
		v.add(s, sampleBehaviour, mapped(list, func(s observe.Slot) string { return *s.Text }))
	case list[0].Text != nil:
		v.add(s, sampleText, mapped(list, func(s observe.Slot) string { return *s.Text }))
	case !allEqual(mapped(list, func(s observe.Slot) bool { return s.Content.Data == nil })):
		v.add(s, sampleBehaviour, absent)
	case list[0].Content.Data != nil:
		v.addValues(sample{Spot: s, kind: sampleLeaf, jsonPath: "$", general: "$"}, mapped(list, func(s observe.Slot) *codec.Value { return s.Content.Data }))
	case slices.ContainsFunc(list, func(s observe.Slot) bool { return s.Content.Bytes.Len() > maxSampleBytes }):
		kind := sampleBehaviour
		if allEqual(mapped(list, func(s observe.Slot) uint64 { return digestLines(s.Content.Bytes) })) {
			kind = sampleShuffled
		}
		v.add(s, kind, mapped(list, func(s observe.Slot) string { return contentText(*s.Content) }))
	default:
		texts := make([]string, runs)
		for i, s := range list {
			data, err := s.Content.Bytes.Bytes()
			if err != nil {
				return err
			}
			texts[i] = string(data)
		}
		v.add(s, sampleText, texts)
	}
	return nil
}

// digestLines is the same for the same lines in any order. It ignores a read
// error, which can only cause a worse proposal.
func digestLines(blob observe.Blob) (sum uint64) {
	lines := bufio.NewScanner(blob.Reader())
	lines.Buffer(nil, maxSampleBytes)
	for lines.Scan() {
		sum += maphash.Bytes(digestSeed, lines.Bytes())
	}
	return sum
}

// addValues adds the leaves of documents, as far down as their shapes agree.
func (v *sampleSet) addValues(s sample, values []*codec.Value) {
	first := values[0]
	if shapes := mapped(values, shapeOf); !allEqual(shapes) {
		s.kind, s.texts = sampleBehaviour, shapes
		v.samples = append(v.samples, &s)
		return
	}
	if len(first.Items)+len(first.Members) == 0 || codec.IsPixels(first) {
		// Equal numbers may be written differently.
		s.texts = mapped(values, func(value *codec.Value) string {
			if codec.Equal(value, first) {
				return first.Text
			}
			return value.Text
		})
		if first.Kind == codec.Bool || codec.IsPixels(first) {
			s.kind = sampleBehaviour
		}
		v.samples = append(v.samples, &s)
		return
	}
	if first.Kind == codec.Array {
		v.addItems(s, values)
		return
	}
	sorted := mapped(values, func(value *codec.Value) []codec.Member {
		return permuted(value.Members, orderBy(value.Members, func(m codec.Member) string { return m.Key }))
	})
	for i, m := range sorted[0] {
		child := s
		child.jsonPath, child.general = codec.ChildPath(s.jsonPath, m.Key), codec.ChildPath(s.general, m.Key)
		v.addValues(child, mapped(sorted, func(members []codec.Member) *codec.Value { return members[i].Value }))
	}
}

func shapeOf(v *codec.Value) string {
	keys := mapped(v.Members, func(m codec.Member) string { return m.Key })
	slices.Sort(keys)
	return fmt.Sprintf("%s %d %q", v.Kind, len(v.Items), keys)
}

// addItems takes a list for shuffled if its items, or any field of them, come
// in more than one order. Such a field only moved, so it must not be masked.
func (v *sampleSet) addItems(s sample, lists []*codec.Value) {
	column := func(of func(*codec.Value) *codec.Value) [][]string {
		return mapped(lists, func(list *codec.Value) []string {
			return mapped(list.Items, func(item *codec.Value) string {
				if value := of(item); value != nil {
					return codec.Canonical(value)
				}
				return ""
			})
		})
	}
	var moved []string
	whole := column(func(item *codec.Value) *codec.Value { return item })
	if shuffled(whole) {
		moved = append(moved, s.general+"[*]")
	}
	for _, m := range lists[0].Items[0].Members {
		if shuffled(column(func(item *codec.Value) *codec.Value { return item.Get(m.Key) })) {
			moved = append(moved, codec.ChildPath(s.general+"[*]", m.Key))
		}
	}
	if len(moved) > 0 {
		order := s
		order.kind, order.texts = sampleShuffled, mapped(whole, func(items []string) string { return strings.Join(items, ",") })
		order.items = mapped(lists, func(list *codec.Value) []string { return mapped(list.Items, itemText) })
		v.samples = append(v.samples, &order)
	}
	start := len(v.samples)
	for i := range lists[0].Items {
		child := s
		child.jsonPath, child.general = s.jsonPath+"["+strconv.Itoa(i)+"]", s.general+"[*]"
		v.addValues(child, mapped(lists, func(list *codec.Value) *codec.Value { return list.Items[i] }))
	}
	for _, leaf := range v.samples[start:] {
		if leaf.kind == sampleLeaf && slices.ContainsFunc(moved, func(path string) bool {
			rest, below := strings.CutPrefix(leaf.general, path)
			return below && !isWord(at(rest, 0))
		}) {
			leaf.kind = sampleBehaviour
		}
	}
}

// tally counts the matches of a finder.
type tally struct {
	// varying matches differ between runs, and stable ones do not.
	varying, stable int
	// shuffled is set when the matches are the same but for their order.
	shuffled bool
}

func (v *sampleSet) tally(find finder, accepts func(*sample) bool) (t tally) {
	for _, s := range v.samples {
		if s.kind > sampleLeaf || !accepts(s) {
			continue
		}
		if !s.varies() {
			t.stable += len(find(s.texts[0], s.Key+s.Name))
			continue
		}
		matches := mapped(s.texts, func(text string) []string {
			return mapped(find(text, s.Key+s.Name), func(e edit) string { return text[e.start:e.end] })
		})
		if !allEqual(mapped(matches, func(list []string) int { return len(list) })) {
			continue
		}
		t.shuffled = t.shuffled || shuffled(matches)
		for i := range matches[0] {
			if allEqual(mapped(matches, func(list []string) string { return list[i] })) {
				t.stable++
			} else {
				t.varying++
			}
		}
	}
	return t
}
