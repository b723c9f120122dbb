package observe

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// The channels, as reports and rules name them.
const (
	ChannelExit     = "exit"
	ChannelStdout   = "stdout"
	ChannelStderr   = "stderr"
	ChannelFiles    = "files"
	ChannelTraffic  = "traffic"
	ChannelResponse = "response"
	ChannelState    = "state"
	ChannelCalls    = "calls"
)

// channel says where one channel is in an observation. Its functions get the
// index of a step if the scope is perStep, and otherwise 0.
type channel struct {
	name  string
	scope scope
	// walk visits every text and content. The spot has its channel and step set.
	walk func(w *walker, at Spot, o *Observation, step int)
	// unshare copies the lists and pointers that a shallow copy of o shares with
	// its original. It is nil if the channel has none.
	unshare func(o *Observation, step int)
	// clear removes all that the channel holds.
	clear func(o *Observation, step int)
}

// scope says what a channel belongs to, which decides its place in the walk.
type scope uint8

const (
	perStep scope = iota + 1
	perCase
	// perCaseLast is walked last. Labels are numbered in the order of the walk,
	// and the order of files can depend on random names.
	perCaseLast
)

// channels is the table of channels, in the order that reports use.
var channels = [...]channel{
	{
		name: ChannelExit, scope: perStep,
		walk:  func(w *walker, at Spot, o *Observation, i int) { w.text(at, PartFixed, "", &o.Steps[i].Exit.Detail) },
		clear: func(o *Observation, i int) { o.Steps[i].Exit = Exit{} },
	},
	{
		name: ChannelStdout, scope: perStep,
		walk:  func(w *walker, at Spot, o *Observation, i int) { w.content(at, PartContent, &o.Steps[i].Stdout) },
		clear: func(o *Observation, i int) { o.Steps[i].Stdout = Content{} },
	},
	{
		name: ChannelStderr, scope: perStep,
		walk:  func(w *walker, at Spot, o *Observation, i int) { w.content(at, PartContent, &o.Steps[i].Stderr) },
		clear: func(o *Observation, i int) { o.Steps[i].Stderr = Content{} },
	},
	{
		name: ChannelFiles, scope: perCaseLast,
		walk: func(w *walker, at Spot, o *Observation, _ int) {
			for i := range o.Files {
				w.file(at, &o.Files[i])
			}
		},
		unshare: func(o *Observation, _ int) { o.Files = slices.Clone(o.Files) },
		clear:   func(o *Observation, _ int) { o.Files = nil },
	},
	{
		name: ChannelTraffic, scope: perCase,
		walk: func(w *walker, _ Spot, o *Observation, _ int) {
			for i := range o.Traffic {
				w.request(RequestSpot(i), &o.Traffic[i])
			}
		},
		unshare: func(o *Observation, _ int) {
			o.Traffic = slices.Clone(o.Traffic)
			for i := range o.Traffic {
				o.Traffic[i].unshare()
			}
		},
		clear: func(o *Observation, _ int) { o.Traffic = nil },
	},
	{
		name: ChannelResponse, scope: perStep,
		walk: func(w *walker, at Spot, o *Observation, i int) { w.response(at, o.Steps[i].Response) },
		unshare: func(o *Observation, i int) {
			if shared := o.Steps[i].Response; shared != nil {
				r := *shared
				r.Header, r.Trailer = slices.Clone(r.Header), slices.Clone(r.Trailer)
				o.Steps[i].Response = &r
			}
		},
		clear: func(o *Observation, i int) { o.Steps[i].Response = nil },
	},
	{
		name: ChannelState, scope: perCase,
		walk: func(w *walker, at Spot, o *Observation, _ int) {
			for i := range o.State {
				at.Name = o.State[i].Name
				w.content(at, PartContent, &o.State[i].Content)
			}
		},
		unshare: func(o *Observation, _ int) { o.State = slices.Clone(o.State) },
		clear:   func(o *Observation, _ int) { o.State = nil },
	},
	{
		name: ChannelCalls, scope: perCase,
		walk: func(w *walker, _ Spot, o *Observation, _ int) {
			for i := range o.Calls {
				w.call(CallSpot(i), &o.Calls[i])
			}
		},
		unshare: func(o *Observation, _ int) { o.Calls = slices.Clone(o.Calls) },
		clear:   func(o *Observation, _ int) { o.Calls = nil },
	},
}

// Channels lists every channel in the order that reports use.
var Channels = func() []string {
	names := make([]string, len(channels))
	for i, c := range channels {
		names[i] = c.name
	}
	return names
}()

// apply calls a function of the channel for each step, or once for the case.
func (c *channel) apply(o *Observation, f func(o *Observation, step int)) {
	if c.scope != perStep {
		f(o, 0)
		return
	}
	for i := range o.Steps {
		f(o, i)
	}
}

// Clone copies an observation so deeply that the caller may assign to every
// slot and change every list. Blobs and values stay shared, so nobody may change
// those in place.
func Clone(o *Observation) *Observation {
	copied := *o
	copied.Steps = slices.Clone(o.Steps)
	for i := range channels {
		if c := &channels[i]; c.unshare != nil {
			c.apply(&copied, c.unshare)
		}
	}
	facts := &copied.Facts
	facts.Captures, facts.Places, facts.Recording = slices.Clone(facts.Captures), slices.Clone(facts.Places), CloneRecording(facts.Recording)
	facts.Drawn = slices.Clone(facts.Drawn)
	return &copied
}

// CloneRecording is Clone for a recording.
func CloneRecording(recording []Exchange) []Exchange {
	recording = slices.Clone(recording)
	for i := range recording {
		x := &recording[i]
		x.Request.unshare()
		x.Header, x.Trailer = slices.Clone(x.Header), slices.Clone(x.Trailer)
	}
	return recording
}

func (r *Request) unshare() {
	r.Query, r.Header, r.Trailer = slices.Clone(r.Query), slices.Clone(r.Header), slices.Clone(r.Trailer)
}

// Clear empties one of the Channels, in place.
func Clear(o *Observation, channel string) {
	c := &channels[slices.Index(Channels, channel)]
	c.apply(o, c.clear)
}

// Part is the kind of text or content at a Spot.
type Part uint8

// The parts. A slot of PartContent or PartNotifications has a content, and any
// other has a text.
const (
	PartContent Part = iota
	PartNotifications
	PartFileName
	PartLinkTarget
	PartURL
	PartQuery
	PartHeader
	PartTrailer
	PartMessage
	// PartFixed is text that no rule may rewrite, though it can hold a secret.
	PartFixed
)

// ChannelUpstream marks the slots of recorded replies. They are never compared,
// so it is not one of the Channels.
const ChannelUpstream = "upstream"

// Spot is a place in an observation.
type Spot struct {
	Channel, Step string
	// Name is that of the file or the observe script, or the number of the request or call.
	Name string
	Part Part
	// Key is the name of a header or query parameter, or says what a URL part is.
	Key string
}

// RequestSpot returns the spot of the request with an index.
func RequestSpot(i int) Spot { return Spot{Channel: ChannelTraffic, Name: "#" + strconv.Itoa(i+1)} }

// Path describes the spot within its channel and step.
func (s Spot) Path() string {
	part := [...]string{
		PartNotifications: "notifications", PartFileName: "name", PartLinkTarget: "target",
		PartQuery: "query", PartHeader: "header", PartTrailer: "trailer", PartMessage: "message", PartFixed: "",
	}[s.Part]
	return JoinWords(s.Name, part, s.Key)
}

func (s Spot) String() string { return JoinWords(s.Channel, s.Path()) }

// JoinWords joins the words that are not empty, as in the description of a spot.
func JoinWords(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}

// Slot is a spot with a pointer to what it holds: either Text or Content.
// Assign through it only in an observation from Clone.
type Slot struct {
	Spot
	Text    *string
	Content *Content
}

// Slots lists every text and content of every channel, except empty texts. Equal
// observations give their slots in the same order: step by step, then the
// channels of the whole case. It does not write to o.
func Slots(o *Observation) iter.Seq[Slot] {
	return func(yield func(Slot) bool) { (&walker{yield: yield}).observation(o) }
}

// ChannelSlots is Slots for one channel.
func ChannelSlots(o *Observation, channel string) iter.Seq[Slot] {
	return func(yield func(Slot) bool) { (&walker{yield: yield, only: channel}).observation(o) }
}

// FactSlots lists the texts and contents among the facts. It writes to them, so
// they must not be shared.
func FactSlots(f *Facts) iter.Seq[Slot] {
	return func(yield func(Slot) bool) { (&walker{yield: yield}).facts(f) }
}

// AllSlots is Slots and then FactSlots.
func AllSlots(o *Observation) iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		w := &walker{yield: yield}
		w.observation(o)
		w.facts(&o.Facts)
	}
}

// ReplySlots lists the replies of a recording, and writes to them as FactSlots does.
func ReplySlots(recording []Exchange) iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		w := walker{yield: yield}
		for i := range recording {
			w.reply(&recording[i])
		}
	}
}

type walker struct {
	yield func(Slot) bool
	// only limits the walk to one channel, if it is set.
	only    string
	stopped bool
}

func (w *walker) observation(o *Observation) {
	for i := range o.Steps {
		w.channels(o, perStep, i, o.Steps[i].ID)
	}
	w.channels(o, perCase, 0, "")
	w.channels(o, perCaseLast, 0, "")
}

func (w *walker) channels(o *Observation, scope scope, step int, id string) {
	for i := range channels {
		if c := &channels[i]; c.scope == scope && (w.only == "" || w.only == c.name) {
			c.walk(w, Spot{Channel: c.name, Step: id}, o, step)
		}
	}
}

// text skips an empty text, except the value of a header or query parameter.
func (w *walker) text(at Spot, part Part, key string, text *string) {
	if at.Part, at.Key = part, key; !w.stopped && (*text != "" || part == PartHeader || part == PartQuery) {
		w.stopped = !w.yield(Slot{Spot: at, Text: text})
	}
}

func (w *walker) content(at Spot, part Part, c *Content) {
	if at.Part = part; !w.stopped {
		w.stopped = !w.yield(Slot{Spot: at, Content: c})
	}
}

// fields goes by name, since the order between names is not compared.
func (w *walker) fields(at Spot, part Part, fields []Field) {
	sorted := make([]*Field, len(fields))
	for i := range fields {
		sorted[i] = &fields[i]
	}
	slices.SortStableFunc(sorted, func(a, b *Field) int { return strings.Compare(a.Name, b.Name) })
	for _, f := range sorted {
		w.text(at, PartFixed, "", &f.Name)
		w.text(at, part, f.Name, &f.Value)
	}
}

func (w *walker) response(at Spot, r *Response) {
	if r == nil {
		return
	}
	w.text(at, PartFixed, "", &r.Code)
	w.text(at, PartMessage, "", &r.Message)
	w.fields(at, PartHeader, r.Header)
	w.content(at, PartContent, &r.Body)
	w.content(at, PartNotifications, &r.Notifications)
	w.fields(at, PartTrailer, r.Trailer)
}

func (w *walker) request(at Spot, r *Request) {
	for _, text := range [...]*string{&r.Method, &r.Fault, &r.Nearest} {
		w.text(at, PartFixed, "", text)
	}
	w.text(at, PartURL, "origin", &r.Origin)
	w.text(at, PartURL, "path", &r.Path)
	w.fields(at, PartQuery, r.Query)
	w.fields(at, PartHeader, r.Header)
	w.content(at, PartContent, &r.Body)
	w.fields(at, PartTrailer, r.Trailer)
}

func (w *walker) file(at Spot, f *File) {
	at.Name = f.Path
	w.text(at, PartFileName, "", &f.Path)
	w.text(at, PartLinkTarget, "", &f.Target)
	w.text(at, PartLinkTarget, "", &f.HardLink)
	w.text(at, PartFixed, "mtime", &f.Modified)
	if f.Type == Regular {
		w.content(at, PartContent, &f.Content)
	}
}

func (w *walker) facts(f *Facts) {
	w.text(Spot{}, PartFixed, "", &f.Log)
	for i := range f.Drawn {
		w.text(Spot{}, PartFixed, "", &f.Drawn[i].Value)
	}
	for i := range f.Recording {
		w.request(RequestSpot(i), &f.Recording[i].Request)
		w.reply(&f.Recording[i])
	}
	for i := range f.Captures {
		value := Content{Data: f.Captures[i].Value}
		w.content(Spot{}, PartContent, &value)
		f.Captures[i].Value = value.Data
	}
}

func (w *walker) reply(x *Exchange) {
	at := Spot{Channel: ChannelUpstream}
	body := Content{Bytes: x.Body}
	w.fields(at, PartHeader, x.Header)
	w.content(at, PartContent, &body)
	w.fields(at, PartTrailer, x.Trailer)
	x.Body = body.Bytes
}
