package normalize

import (
	"iter"

	"github.com/lockstep/lockstep/internal/observe"
)

// This file gives the walk of package observe short names.

const (
	partContent  = observe.PartContent
	partFileName = observe.PartFileName
	partURL      = observe.PartURL
	partQuery    = observe.PartQuery
	partHeader   = observe.PartHeader
	partTrailer  = observe.PartTrailer
	partFixed    = observe.PartFixed
)

// spot is an observe.Spot.
type spot struct {
	channel, step, name string
	part                observe.Part
	key                 string
}

func spotOf(s observe.Spot) spot { return spot{s.Channel, s.Step, s.Name, s.Part, s.Key} }

func (s spot) Path() string { return observe.Spot{Name: s.name, Part: s.part, Key: s.key}.Path() }

func (s spot) String() string { return observe.JoinWords(s.channel, s.Path()) }

func requestSpot(i int) spot { return spotOf(observe.RequestSpot(i)) }

// slot is an observe.Slot.
type slot struct {
	spot
	text    *string
	content *observe.Content
}

func slotsOf(list iter.Seq[observe.Slot]) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		list(func(s observe.Slot) bool { return yield(slot{spotOf(s.Spot), s.Text, s.Content}) })
	}
}

func slots(o *Observation) iter.Seq[slot]       { return slotsOf(observe.Slots(o)) }
func everySlot(o *Observation) iter.Seq[slot]   { return slotsOf(observe.AllSlots(o)) }
func factSlots(f *observe.Facts) iter.Seq[slot] { return slotsOf(observe.FactSlots(f)) }

func clone(o *Observation) *Observation { return observe.Clone(o) }

func cloneRecording(r []observe.Exchange) []observe.Exchange { return observe.CloneRecording(r) }
