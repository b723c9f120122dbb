package observe

import "slices"

// The channels, as reports and rules name them.
const (
	ChannelExit     = "exit"
	ChannelStdout   = "stdout"
	ChannelStderr   = "stderr"
	ChannelFiles    = "files"
	ChannelTraffic  = "traffic"
	ChannelResponse = "response"
	ChannelState    = "state"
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
