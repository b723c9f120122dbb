package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

// uncheckedFields are what a reference of format version 1 did not record of a reply.
var uncheckedFields = []string{observe.MalformedField, observe.InterimField, observe.AfterReplyField}

// compareWithUnchecked compares again without those fields, if one side is such a reference and the
// other has them. The frozen program may have had them too, so they are a notice and no difference.
func (t *Trial) compareWithUnchecked(ctx context.Context, pair [2]*Observation, rules []normalize.Rule, first Comparison) (Comparison, error) {
	live := slices.IndexFunc(pair[:], func(o *Observation) bool { return !o.Facts.Unchecked })
	if live < 0 || !pair[1-live].Facts.Unchecked {
		return first, nil
	}
	var hidden []normalize.Hidden
	for _, d := range first.Differences {
		_, name, _ := strings.Cut(d.Path, " ")
		if d.Channel == observe.ChannelResponse && slices.Contains(uncheckedFields, name) {
			hidden = append(hidden, normalize.Hidden{
				Rule: normalize.BuiltIn, Reason: "what the frozen reference did not record",
				Channel: d.Channel, Step: d.Step, Path: d.Path, Oracle: d.Oracle, Candidate: d.Candidate,
			})
		}
	}
	if hidden == nil {
		return first, nil
	}
	pair[live] = observe.Clone(pair[live])
	isUnchecked := func(f observe.Field) bool { return slices.Contains(uncheckedFields, f.Name) }
	for _, step := range pair[live].Steps {
		if r := step.Response; r != nil {
			r.Header, r.Trailer = slices.DeleteFunc(r.Header, isUnchecked), slices.DeleteFunc(r.Trailer, isUnchecked)
		}
	}
	t.session.notifyOfCase(t.c.ID, Notice{Kind: "old-reference", Exit: ifStrict, Text: fmt.Sprintf(
		"the frozen reference does not tell whether its reply also had the %s (%s); freeze it again", hidden[0].Path, hidden[0].Oracle+hidden[0].Candidate)})
	comparison, err := t.compareAll(ctx, pair[0], pair[1], rules)
	comparison.Hidden = append(comparison.Hidden, hidden...)
	return comparison, err
}
