package normalize

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
)

// preset is a rule that a suite gives by its name alone.
type preset struct {
	name  string
	phase phase
	apply func(p *pair, r *compiled) error
	// finder is set for a preset that looks at one text at a time.
	finder func(runs []observe.Facts) finder
	hides  Hides
	// channel is set for a preset that can apply to only one.
	channel string
	// rank is the place, from 1, at which Infer tries the preset on a text that
	// varies. Narrower presets come first. At 0 it is not tried in that way.
	rank int
}

// phase says when a rule applies. See schedule. The zero value is the place of the
// rule in its list.
type phase uint8

const (
	// beforeMasks is before the always-on masks and all other rules.
	beforeMasks phase = iota + 1
	// readingBytes is before the masks too, in order with the filters that read binary content.
	readingBytes
	// beforePaths is as written, or before the first rule with a JSONPath if that is earlier.
	beforePaths
	// sorting is as written and again after the other rules, because a list that
	// was sorted by a value is out of order once that value is masked.
	sorting
	// afterSorting is as written, but every sort applies just before it.
	afterSorting
)

// Hides says what a preset can hide, which tells a selftest whether the preset is
// to blame for a change that it hid. The zero value is part of the output's content.
type Hides struct {
	// RunOnly is set if all that it hides belongs to one run, as a process id does.
	RunOnly bool
	// Styling is set if all that it hides is how a terminal shows the text.
	Styling bool
	// WhiteSpace is set if it is meant to ignore white space, among other things.
	WhiteSpace bool
	// Packing is set if all that it hides is how an archive, a database or an image was packed.
	Packing bool
}

// presetTable lists the presets in the order that messages and the schema use.
var presetTable = sync.OnceValue(func() []preset {
	var formats []preset
	for f := range codec.Presets() {
		formats = append(formats, formatPreset(f))
	}
	return slices.Concat([]preset{
		{name: "now", apply: (*pair).labelNow, finder: findNow, hides: Hides{RunOnly: true}},
		{name: "timestamp", apply: (*pair).labelMatches, finder: findTimestamps, rank: 4},
		{name: "duration", apply: (*pair).labelMatches, finder: inAnyRun(findDurations), rank: 5},
		{name: "pid", apply: (*pair).labelMatches, finder: findPIDs, hides: Hides{RunOnly: true}, rank: 1},
		{name: "address", apply: (*pair).labelMatches, finder: inAnyRun(findAddresses), rank: 3},
		// Ids are numbered by first appearance, which means nothing in an unordered list.
		{name: "uuid", phase: afterSorting, apply: (*pair).numberUUIDs, finder: inAnyRun(findUUIDs), rank: 2},
	}, formats, []preset{
		{name: numberSpelling, apply: (*pair).applyLater},
		{name: "archives", phase: beforeMasks, apply: (*pair).openArchives, hides: Hides{Packing: true}},
		{name: "ansi", apply: (*pair).removeStyling, finder: inAnyRun(findEscapeSequences), hides: Hides{Styling: true}},
		{name: "crlf", apply: (*pair).removeWhiteSpace, finder: inAnyRun(findCarriageReturns), hides: Hides{WhiteSpace: true}},
		{name: "trailing_space", apply: (*pair).removeWhiteSpace, finder: inAnyRun(findTrailingSpace), hides: Hides{WhiteSpace: true}},
		{name: "sort_lines", phase: sorting, apply: (*pair).sortLines, hides: Hides{WhiteSpace: true}},
		{name: "unordered_traffic", phase: sorting, apply: (*pair).sortTraffic, channel: observe.ChannelTraffic},
		{name: unorderedCalls, phase: sorting, apply: (*pair).sortCalls, channel: observe.ChannelCalls},
	})
})

func formatPreset(f *codec.Format) preset {
	if f.Binary() {
		return preset{name: f.Name, phase: readingBytes, apply: func(p *pair, r *compiled) error { return p.decodeBinary(r, f) }, hides: Hides{Packing: true}}
	}
	text := preset{name: f.Name, apply: func(p *pair, r *compiled) error { return p.decodeAs(r.Rule, f) }, hides: Hides{WhiteSpace: true}}
	// Pins depend on the place that json and yaml have had among the rules.
	if f.Name != codec.FormatJSON && f.Name != codec.FormatYAML {
		text.phase = beforePaths
	}
	return text
}

// Presets lists the names that Rule.Preset may have.
func Presets() []string { return mapped(presetTable(), func(p preset) string { return p.name }) }

// presetNamed returns the zero preset for a name that is not in the table.
func presetNamed(name string) preset {
	for _, p := range presetTable() {
		if p.name == name {
			return p
		}
	}
	return preset{}
}

// Hides returns what the rule's preset can hide, or the zero value if it has none.
func (r Rule) Hides() Hides { return presetNamed(r.Preset).hides }

// inAnyRun is for a finder that needs no facts of the runs.
func inAnyRun(find finder) func([]observe.Facts) finder {
	return func([]observe.Facts) finder { return find }
}

// labelMatches is for a finder whose labels begin with the name of its preset.
func (p *pair) labelMatches(r *compiled) error {
	return p.rewriteBoth(r.covers, p.labelled(r.preset.finder(p.runs), r.Preset))
}

// removeWhiteSpace changes only contents: in a file name or a header, white space
// is not layout.
func (p *pair) removeWhiteSpace(r *compiled) error {
	find := r.preset.finder(p.runs)
	// The end of a string in data is not the end of a line.
	inData := func(text, key string) []edit { return find(text[:strings.LastIndexByte(text, '\n')+1], key) }
	return p.rewriteText(r, func(s observe.Slot) finder {
		switch {
		case s.Part != observe.PartContent:
			return nil
		case s.Content.Data != nil:
			return inData
		}
		return find
	})
}

// rewriteText applies the finder that is chosen for each slot, if any. It leaves out
// binary content, in which the bytes of a line end or an escape sequence are data.
func (p *pair) rewriteText(r *compiled, choose func(observe.Slot) finder) error {
	p.credentials.addRewritten(r.preset.finder(p.runs))
	for side, o := range p.sides {
		for s := range observe.Slots(o) {
			if s.Part == observe.PartFixed || !r.covers(s.Spot) || s.Content != nil && s.Content.Data == nil && differ.IsBinary(s.Content.Bytes) {
				continue
			}
			if find := choose(s); find != nil {
				if err := p.rewriteSlot(s, find, p.changes.editHook(side)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// removeStyling masks secrets again afterwards, because an escape sequence inside
// a secret, as grep prints around a match, hid it from the always-on masks.
func (p *pair) removeStyling(r *compiled) error {
	if err := p.rewriteText(r, func(observe.Slot) finder { return findEscapeSequences }); err != nil {
		return err
	}
	secrets := newDictionary(slices.DeleteFunc(slices.Clone(p.masks.patterns), func(p pattern) bool { return !p.private }))
	if len(secrets.patterns) == 0 {
		return nil
	}
	find := secrets.counting(p.masks.spellings).find
	return errors.Join(p.rewrite(0, r.covers, find), p.rewrite(1, r.covers, find))
}
