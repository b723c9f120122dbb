package normalize

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// part is the kind of thing that stands at a spot.
type part uint8

const (
	partContent part = iota
	partNotifications
	partFileName
	partLinkTarget
	partURL
	partQuery
	partHeader
	partTrailer
	partMessage
	// partFixed is text that no rule may rewrite, though it can hold a secret.
	partFixed
)

// spot is a place in an observation.
type spot struct {
	channel, step string
	// name is that of the file or the observe script, or the request's number.
	name string
	part part
	// key is the name of a header or query parameter, or says what a URL part is.
	key string
}

// path describes the spot within its channel and step.
func (s spot) path() string {
	detail := [...]string{
		partNotifications: "notifications", partFileName: "name", partLinkTarget: "target",
		partQuery: "query", partHeader: "header", partTrailer: "trailer", partMessage: "message", partFixed: "",
	}[s.part]
	return joinWords(s.name, detail, s.key)
}

func (s spot) String() string { return joinWords(s.channel, s.path()) }

func joinWords(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}

// slot is a spot with what stands there: a text or a content.
type slot struct {
	spot
	text    *string
	content *observe.Content
}

// clone copies an observation so deeply that every slot may be assigned to.
// Blobs and values stay shared, and are never changed in place.
func clone(o *observe.Observation) *observe.Observation {
	c := *o
	c.Steps, c.Files, c.Traffic, c.State = slices.Clone(o.Steps), slices.Clone(o.Files), slices.Clone(o.Traffic), slices.Clone(o.State)
	for i := range c.Steps {
		if r := c.Steps[i].Response; r != nil {
			own := *r
			own.Header, own.Trailer = slices.Clone(r.Header), slices.Clone(r.Trailer)
			c.Steps[i].Response = &own
		}
	}
	for i := range c.Traffic {
		cloneFields(&c.Traffic[i])
	}
	c.Facts.Captures, c.Facts.Places = slices.Clone(o.Facts.Captures), slices.Clone(o.Facts.Places)
	c.Facts.Recording = cloneRecording(o.Facts.Recording)
	return &c
}

func cloneRecording(recording []observe.Exchange) []observe.Exchange {
	recording = slices.Clone(recording)
	for i := range recording {
		x := &recording[i]
		cloneFields(&x.Request)
		x.Header, x.Trailer = slices.Clone(x.Header), slices.Clone(x.Trailer)
	}
	return recording
}

func cloneFields(r *observe.Request) {
	r.Query, r.Header, r.Trailer = slices.Clone(r.Query), slices.Clone(r.Header), slices.Clone(r.Trailer)
}

// slots lists everything in an observation that can hold text, but for its
// facts. Equal observations give their slots in the same order, and the files,
// whose order may be an accident of their names, come last.
func slots(o *observe.Observation) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		v := visitor{yield: yield}
		for i := range o.Steps {
			v.step(&o.Steps[i])
		}
		for i := range o.Traffic {
			v.request(i, &o.Traffic[i])
		}
		for i := range o.State {
			v.content(spot{channel: observe.ChannelState, name: o.State[i].Name}, partContent, &o.State[i].Content)
		}
		for i := range o.Files {
			v.file(&o.Files[i])
		}
	}
}

type visitor struct {
	yield   func(slot) bool
	stopped bool
}

func (v *visitor) text(s spot, p part, key string, text *string) {
	if s.part, s.key = p, key; !v.stopped && (*text != "" || p == partHeader || p == partQuery) {
		v.stopped = !v.yield(slot{spot: s, text: text})
	}
}

func (v *visitor) content(s spot, p part, c *observe.Content) {
	if s.part = p; !v.stopped {
		v.stopped = !v.yield(slot{spot: s, content: c})
	}
}

func (v *visitor) fields(s spot, p part, fields []observe.Field) {
	for _, i := range orderBy(fields, func(f observe.Field) string { return f.Name }) {
		v.text(s, partFixed, "", &fields[i].Name)
		v.text(s, p, fields[i].Name, &fields[i].Value)
	}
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

func (v *visitor) step(step *observe.Step) {
	v.text(spot{channel: observe.ChannelExit, step: step.ID}, partFixed, "", &step.Exit.Detail)
	v.content(spot{channel: observe.ChannelStdout, step: step.ID}, partContent, &step.Stdout)
	v.content(spot{channel: observe.ChannelStderr, step: step.ID}, partContent, &step.Stderr)
	if r := step.Response; r != nil {
		s := spot{channel: observe.ChannelResponse, step: step.ID}
		v.text(s, partFixed, "", &r.Code)
		v.text(s, partMessage, "", &r.Message)
		v.fields(s, partHeader, r.Header)
		v.content(s, partContent, &r.Body)
		v.content(s, partNotifications, &r.Notifications)
		v.fields(s, partTrailer, r.Trailer)
	}
}

func requestSpot(i int) spot {
	return spot{channel: observe.ChannelTraffic, name: "#" + strconv.Itoa(i+1)}
}

func (v *visitor) request(i int, r *observe.Request) {
	s := requestSpot(i)
	for _, text := range [...]*string{&r.Method, &r.Fault, &r.Nearest} {
		v.text(s, partFixed, "", text)
	}
	v.text(s, partURL, "origin", &r.Origin)
	v.text(s, partURL, "path", &r.Path)
	v.fields(s, partQuery, r.Query)
	v.fields(s, partHeader, r.Header)
	v.content(s, partContent, &r.Body)
	v.fields(s, partTrailer, r.Trailer)
}

func (v *visitor) file(f *observe.File) {
	s := spot{channel: observe.ChannelFiles, name: f.Path}
	v.text(s, partFileName, "", &f.Path)
	v.text(s, partLinkTarget, "", &f.Target)
	if f.Type == observe.Regular {
		v.content(s, partContent, &f.Content)
	}
}

// factSlots lists the texts among an observation's facts.
func factSlots(f *observe.Facts) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		v := visitor{yield: yield}
		v.text(spot{}, partFixed, "", &f.Log)
		for i := range f.Recording {
			v.request(i, &f.Recording[i].Request)
			v.reply(&f.Recording[i])
		}
		for i := range f.Captures {
			c := observe.Content{Data: f.Captures[i].Value}
			v.content(spot{}, partContent, &c)
			f.Captures[i].Value = c.Data
		}
	}
}

// channelUpstream marks the slots of recorded replies, which are never compared.
const channelUpstream = "upstream"

func (v *visitor) reply(x *observe.Exchange) {
	s := spot{channel: channelUpstream}
	body := observe.Content{Bytes: x.Body}
	v.fields(s, partHeader, x.Header)
	v.content(s, partContent, &body)
	v.fields(s, partTrailer, x.Trailer)
	x.Body = body.Bytes
}

// everySlot lists what is compared, and then the facts.
func everySlot(o *observe.Observation) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		for s := range slots(o) {
			if !yield(s) {
				return
			}
		}
		factSlots(&o.Facts)(yield)
	}
}

// valueWitness is a witness that is also told the JSONPath of the text.
type valueWitness func(path, old string, e edit)

// valueRewriter applies a finder to the keys, strings and numbers of a document.
type valueRewriter struct {
	find finder
	saw  valueWitness
	// trail leads from the root to the value in hand. A path is written out only
	// when something is found there.
	trail []hop
	edits int
}

// hop is a step to a member, or with an index of at least 0 to an item.
type hop struct {
	key   string
	index int
}

func (w *valueRewriter) text(text, key string) string {
	edits := w.find(text, key)
	w.edits += len(edits)
	if len(edits) == 0 || w.saw == nil {
		return applyEdits(text, edits, nil)
	}
	path := "$"
	for _, h := range w.trail {
		if h.index < 0 {
			path = codec.ChildPath(path, h.key)
		} else {
			path += "[" + strconv.Itoa(h.index) + "]"
		}
	}
	return applyEdits(text, edits, func(old string, e edit) { w.saw(path, old, e) })
}

// value returns v itself if nothing in it changed, and otherwise a copy.
func (w *valueRewriter) value(v *codec.Value, key string) *codec.Value {
	before, out := w.edits, *v
	switch v.Kind {
	case codec.String:
		out.Text = w.text(v.Text, key)
	case codec.Number:
		out.Text = w.text(withoutTrailingZeros(v.Text), key)
	}
	for i, item := range v.Items {
		w.trail = append(w.trail, hop{index: i})
		if changed := w.value(item, key); changed != item {
			out.Items = own(out.Items, v.Items)
			out.Items[i] = changed
		}
		w.trail = w.trail[:len(w.trail)-1]
	}
	for i, m := range v.Members {
		changed := codec.Member{Key: w.text(m.Key, "")}
		w.trail = append(w.trail, hop{key: changed.Key, index: -1})
		if changed.Value = w.value(m.Value, m.Key); changed != m {
			out.Members = own(out.Members, v.Members)
			out.Members[i] = changed
		}
		w.trail = w.trail[:len(w.trail)-1]
	}
	if w.edits == before {
		return v
	}
	result := out
	return &result
}

// own returns list, or a copy of it while it still is the shared original.
func own[T any](list, shared []T) []T {
	if &list[0] == &shared[0] {
		return slices.Clone(shared)
	}
	return list
}

// withoutTrailingZeros makes 1.50 and 1.5, which are equal, look alike to a rule.
func withoutTrailingZeros(number string) string {
	if !strings.Contains(number, ".") || strings.ContainsAny(number, "eE<") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}

// setData replaces a content's data, and its bytes with them.
func setData(c *observe.Content, v *codec.Value) {
	c.Data = v
	if c.Format != formatLines || v.Text != "" {
		c.Bytes = observe.NewBlob(v.AppendJSON(nil))
		return
	}
	var lines []byte
	for _, item := range v.Items {
		lines = append(item.AppendJSON(lines), '\n')
	}
	c.Bytes = observe.NewBlob(lines)
}
