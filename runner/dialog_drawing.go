package runner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/terminal"
	"github.com/lockstep/lockstep/internal/textdiff"
	"github.com/lockstep/lockstep/normalize"
)

// A terminal is compared as it was rendered. This file accounts for the rest: other escape
// sequences, and text that was erased before the next input.

// drawnAt says where a terminal's transcript is: the index of a step, and its channel.
type drawnAt struct {
	step    int
	channel string
}

// The parts of a drawing, which has a field of Facts.Drawn for each.
const drawnEscapes, drawnErased, drawnLasting, drawnCut = "escapes", "erased", "lasting", "cut"

func (at drawnAt) field(part string) string {
	return fmt.Sprintf("%d %s %s", at.step, at.channel, part)
}

func (at drawnAt) content(o *Observation) *observe.Content {
	if at.channel == observe.ChannelStdout {
		return &o.Steps[at.step].Stdout
	}
	return &o.Steps[at.step].Stderr
}

// noteDrawing replaces what an earlier try of the step noted.
func noteDrawing(o *Observation, at drawnAt, d terminal.Drawing) {
	drawn := slices.DeleteFunc(o.Facts.Drawn, func(f observe.Field) bool { return strings.HasPrefix(f.Name, at.field("")) })
	add := func(part string, lines ...string) {
		if len(lines) > 0 {
			drawn = append(drawn, observe.Field{Name: at.field(part), Value: strings.Join(lines, "\n")})
		}
	}
	add(drawnEscapes, d.Escapes...)
	add(drawnErased, d.Erased...)
	if add(drawnLasting, d.Lasting...); d.Cut {
		add(drawnCut, "")
	}
	o.Facts.Drawn = drawn
}

// part returns the lines of a part of a drawing.
func (at drawnAt) part(o *Observation, part string) []string {
	for _, f := range o.Facts.Drawn {
		if f.Name == at.field(part) {
			return strings.Split(f.Value, "\n")
		}
	}
	return nil
}

// compareDrawings returns the observations with a remark in the transcript for each text
// that one side showed for long enough to be read, and the other never showed. How long
// a text was seen varies between runs, so it must not count where both have it. hidden
// lists the other differences in how the sides drew.
func (t *Trial) compareDrawings(oracle, candidate *Observation) (_, _ *Observation, hidden []normalize.Hidden, err error) {
	if len(oracle.Facts.Drawn)+len(candidate.Facts.Drawn) == 0 {
		return oracle, candidate, nil, nil
	}
	sides := [2]*Observation{observe.Clone(oracle), observe.Clone(candidate)}
	masks := [2]func(string) string{t.session.masker.For(oracle), t.session.masker.For(candidate)}
	masked := func(side int, lines []string) string { return masks[side](strings.Join(lines, "\n")) }
	for step := range min(len(oracle.Steps), len(candidate.Steps)) {
		// A step that was cut short differs anyway, and how much it drew is chance.
		if !oracle.Steps[step].Exit.Complete() || !candidate.Steps[step].Exit.Complete() {
			continue
		}
		for _, channel := range [...]string{observe.ChannelStdout, observe.ChannelStderr} {
			at := drawnAt{step, channel}
			var escapes, erased [2][]string
			var remarks [2]string
			for side, o := range sides {
				other := sides[1-side]
				known := at.part(other, drawnEscapes)
				escapes[side] = slices.DeleteFunc(at.part(o, drawnEscapes), func(name string) bool { return slices.Contains(known, name) })
				own, lasting := at.part(o, drawnErased), at.part(o, drawnLasting)
				if own == nil {
					continue
				}
				transcript, err := at.content(other).Bytes.Bytes()
				if err != nil {
					return nil, nil, nil, err
				}
				shown := masked(1-side, append(at.part(other, drawnErased), string(transcript)))
				for _, text := range own {
					switch {
					case strings.Contains(shown, masks[side](text)):
					case slices.Contains(lasting, text) && at.part(other, drawnCut) == nil:
						remarks[side] += terminal.Mark("shown for a while, then erased: "+text) + "\n"
					default:
						erased[side] = append(erased[side], text)
					}
				}
			}
			for side, o := range sides {
				if remarks[side] != "" {
					if err := appendText(t.store, at.content(o), remarks[side]); err != nil {
						return nil, nil, nil, err
					}
				}
			}
			list := func(kind string, only [2][]string) {
				const excerptBytes = 160
				excerpt := func(side int) string {
					return textdiff.Shorten(strings.ReplaceAll(masked(side, only[side]), "\n", " "), excerptBytes)
				}
				if len(only[0])+len(only[1]) > 0 {
					hidden = append(hidden, normalize.Hidden{
						Rule: normalize.BuiltIn, Reason: kind, Channel: channel, Step: oracle.Steps[step].ID, Oracle: excerpt(0), Candidate: excerpt(1),
					})
				}
			}
			list("escape sequences of a terminal", escapes)
			list("text that a terminal showed only briefly", erased)
		}
	}
	return sides[0], sides[1], hidden, nil
}
