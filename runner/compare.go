package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"

	"github.com/lockstep/lockstep/normalize"
)

// compareTimes is Compare, but runs a side again if a time under `now` has fewer digits
// there: a library may have dropped trailing zeros. Only the precision is taken from
// the second run. Everything else is compared from the first.
func (j *judgement) compareTimes(ctx context.Context, oracle, candidate *Observation) (Comparison, error) {
	rules, s := j.c.Normalize, j.session
	comparison, err := j.Compare(ctx, oracle, candidate, rules)
	if err != nil || len(comparison.Differences) == 0 {
		return comparison, err
	}
	pair := []*Observation{oracle, candidate}
	padded, uneven, err := normalize.RestoreZeros(j.store, rules, pair...)
	if err != nil || !uneven {
		return comparison, err
	}
	if j.rechecks() == 0 || s.reuse || s.live(j.c) && !j.allowLive() {
		j.hint("a time is more precise on one side, and the case was not run again to see whether zeros were dropped from its fraction; " +
			`if they may be, follow "now" with {replace: '(<now:[^>]*ss)(\.f+)?', with: '${1}'}`)
		return comparison, nil
	}
	for i, side := range [...]Side{s.oracle, j.candidateSide()} {
		if padded[i] == pair[i] {
			continue
		}
		again, err := j.Observe(ctx, side)
		if again == nil {
			return comparison, err
		}
		j.cleanupErr = errors.Join(j.cleanupErr, err)
		restored, _, err := normalize.RestoreZeros(j.store, rules, pair[i], again)
		if err != nil {
			return comparison, err
		}
		pair[i] = restored[0]
	}
	return j.Compare(ctx, pair[0], pair[1], rules)
}

// Comparison is what two observations come to under a list of rules.
type Comparison struct {
	Differences []Difference
	Hidden      []normalize.Hidden
	// Oracle and Candidate are the observations after masks and rules.
	Oracle, Candidate *Observation

	matched []bool
}

// Compare masks two observations, applies rules and says where they differ.
func (t *Trial) Compare(ctx context.Context, oracle, candidate *Observation, rules []normalize.Rule) (Comparison, error) {
	comparison, err := t.compareAll(ctx, oracle, candidate, rules)
	if err != nil {
		return comparison, err
	}
	return t.compareWithUnchecked(ctx, [2]*Observation{oracle, candidate}, rules, comparison)
}

func (t *Trial) compareAll(ctx context.Context, oracle, candidate *Observation, rules []normalize.Rule) (Comparison, error) {
	oracle, candidate, drawn, err := t.compareDrawings(oracle, candidate)
	if err != nil {
		return Comparison{}, err
	}
	applied, err := t.session.masker.Apply(ctx, rules, oracle, rebased(oracle, candidate), t.NormalizeOptions())
	if err != nil {
		return Comparison{}, t.session.redactError(err)
	}
	comparison := Comparison{Hidden: append(applied.Hidden, drawn...), Oracle: applied.Oracle, Candidate: applied.Candidate, matched: applied.Matched}
	if observe.Equal(applied.Oracle, applied.Candidate) {
		return comparison, nil
	}
	if comparison.Differences, err = differ.Compare(applied.Oracle, applied.Candidate, t.given()...); err != nil {
		return Comparison{}, t.session.redactError(err)
	}
	if len(comparison.Differences) == 0 {
		return Comparison{}, fmt.Errorf("the sides differ, but lockstep could not say where; please report this")
	}
	return comparison, nil
}

// rebased returns the candidate with the oracle's base path in place of its own,
// in the headers that link by path alone. A mask cannot do that: a path such as
// /v2 is ordinary data elsewhere, and one of the bases is often empty.
func rebased(oracle, candidate *Observation) *Observation {
	to, from := oracle.Facts.BasePath, candidate.Facts.BasePath
	if to == from {
		return candidate
	}
	moved := observe.Clone(candidate)
	for i := range min(len(oracle.Steps), len(moved.Steps)) {
		theirs, response := oracle.Steps[i].Response, moved.Steps[i].Response
		if theirs == nil || response == nil {
			continue
		}
		for j, field := range response.Header {
			// Both sides may link to the same place outside their bases.
			if field.Name != "location" && field.Name != "content-location" || slices.Contains(theirs.Header, field) {
				continue
			}
			alike := func(f observe.Field) bool { return f.Name == field.Name && isBelow(f.Value, to) }
			if isBelow(field.Value, from) && slices.ContainsFunc(theirs.Header, alike) {
				response.Header[j].Value = to + field.Value[len(from):]
			}
		}
	}
	return moved
}

// isBelow reports whether link is a path at or under base.
func isBelow(link, base string) bool {
	rest, ok := strings.CutPrefix(link, base)
	return ok && strings.HasPrefix(link, "/") && !strings.HasPrefix(link, "//") && (rest == "" || strings.ContainsAny(rest[:1], "/?#"))
}

// plainlyEqual reports whether two observations agree without masks, rules or built-in
// equivalences. A frozen observation has labels in place of its paths and secrets. A live
// side that prints the label itself is not equal to it.
func plainlyEqual(a, b *Observation) bool {
	return observe.Equal(a, b) && spelledAlike(a, b) && slices.Equal(a.Facts.Drawn, b.Facts.Drawn) && (a.Facts.Masked == b.Facts.Masked || !mayHoldLabel(a))
}

// spelledAlike is for equal observations, whose data can still be written in two ways.
func spelledAlike(a, b *Observation) bool {
	alike := func(x, y observe.Content) bool { return x.Data == nil || x.Bytes.Equal(y.Bytes) }
	return slices.EqualFunc(a.Steps, b.Steps, func(x, y observe.Step) bool {
		return alike(x.Stdout, y.Stdout) &&
			(x.Response == nil || alike(x.Response.Body, y.Response.Body) && alike(x.Response.Notifications, y.Response.Notifications))
	}) && slices.EqualFunc(a.Traffic, b.Traffic, func(x, y observe.Request) bool {
		return alike(x.Body, y.Body) && slices.Equal(x.Query, y.Query)
	}) && slices.EqualFunc(a.Files, b.Files, func(x, y observe.File) bool { return alike(x.Content, y.Content) }) &&
		slices.EqualFunc(a.State, b.State, func(x, y observe.State) bool { return alike(x.Content, y.Content) })
}

// mayHoldLabel is false only for the commonest observation: short, plain text on
// stdout and stderr. That is enough to keep a frozen run cheap.
func mayHoldLabel(o *Observation) bool {
	for slot := range observe.Slots(o) {
		c := slot.Content
		if slot.Channel != observe.ChannelStdout && slot.Channel != observe.ChannelStderr || c == nil || c.Data != nil || c.Bytes.Len() > 64<<10 {
			return true
		}
		if text, err := c.Bytes.Bytes(); err != nil || !utf8.Valid(text) || bytes.ContainsAny(text, "<\x00") {
			return true
		}
	}
	return false
}
