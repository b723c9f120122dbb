package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

// applyPins sets the pins of the case's differences and failures.
func (j *judgement) applyPins(ctx context.Context) error {
	if err := j.matchBaseline(ctx); err != nil {
		return err
	}
	return j.matchClosedXZ(ctx)
}

// matchBaseline tries each way to match a pin. Most cases need only the first.
func (j *judgement) matchBaseline(ctx context.Context) error {
	r, baseline := j.result, j.session.options.Pins
	if baseline == nil {
		return nil
	}
	own := func(i int) string { return r.Differences[i].Fingerprint }
	j.matchPins(own)
	if !slices.ContainsFunc(r.Differences, unpinned) {
		return nil
	}
	if len(r.Stale) > 0 {
		if err := j.matchUnmasked(ctx); err != nil || !slices.ContainsFunc(r.Differences, unpinned) {
			return err
		}
	}
	_, accepting := baseline.(interface{ Accepting() })
	// A pin for all cases is stale in none of them.
	if shared, ok := baseline.(interface{ PinsAllCases() bool }); ok && shared.PinsAllCases() {
		accepting = true
	}
	if !accepting && len(r.Stale) == 0 || j.shown.Oracle == nil {
		return nil
	}
	// A fold changes when one of its differences is fixed, so pins are matched one by one.
	all, err := differ.Unfolded(j.shown.Oracle, j.shown.Candidate, j.given()...)
	if err != nil {
		return err
	}
	// What only a later repeat showed stays as it is.
	for _, d := range r.Differences {
		if !slices.ContainsFunc(j.shown.Differences, func(shown Difference) bool { return shown.Fingerprint == d.Fingerprint }) {
			all = append(all, d)
		}
	}
	r.Differences = all
	j.matchPins(own)
	return nil
}

// WithRules returns the trial as it would be with other rules, to judge its observations.
func (t *Trial) WithRules(rules []normalize.Rule) *Trial {
	other, c := *t, *t.c
	other.c, c.Normalize = &c, rules
	return &other
}

// matchPins matches the failures, and each difference by the given fingerprint or
// else by that of its fold.
func (j *judgement) matchPins(fingerprint func(i int) string) {
	r := j.result
	var fingerprints []string
	for i := range r.Differences {
		fingerprints = append(fingerprints, fingerprint(i))
	}
	for _, f := range r.Failures {
		fingerprints = append(fingerprints, f.Fingerprint)
	}
	folds := map[string]int{}
	for _, d := range r.Differences {
		// A fold of one difference has the fingerprint of that difference.
		if fold := differ.FoldFingerprint(d); fold != "" && fold != d.Fingerprint && folds[fold] == 0 {
			folds[fold] = len(fingerprints)
			fingerprints = append(fingerprints, fold)
		}
	}
	var pins []*Pin
	pins, r.Stale = j.session.options.Pins.Match(r.ID, fingerprints)
	for i := range r.Differences {
		d := &r.Differences[i]
		if d.Pin = pins[i]; d.Pin == nil && folds[differ.FoldFingerprint(*d)] > 0 {
			d.Pin = pins[folds[differ.FoldFingerprint(*d)]]
		}
	}
	for i := range r.Failures {
		r.Failures[i].Pin = pins[len(r.Differences)+i]
	}
}

// matchUnmasked matches the pins of older baselines, whose fingerprints were made
// from text that still held the credentials that a step sent, and from error details that were not decoded.
func (j *judgement) matchUnmasked(ctx context.Context) error {
	if len(j.oracle) == 0 {
		return nil
	}
	a, b := observe.WithoutDetails(j.oracle[0]), observe.WithoutDetails(j.candidate[0])
	if len(b.Facts.Sent) == 0 && a == j.oracle[0] && b == j.candidate[0] {
		return nil
	}
	oracle, candidate := *a, *b
	oracle.Facts.Sent, candidate.Facts.Sent = nil, nil
	old, err := j.Compare(ctx, &oracle, &candidate, j.c.Normalize)
	if r := j.result; err == nil && len(old.Differences) == len(r.Differences) {
		pinned := slices.Clone(r.Differences)
		j.matchPins(func(i int) string {
			if pinned[i].Pin != nil {
				return pinned[i].Fingerprint
			}
			return old.Differences[i].Fingerprint
		})
	}
	return err
}

// matchClosedXZ matches the pins of older baselines, in which the preset archives left xz as
// bytes. A pin that still matches those bytes holds for the differences inside them.
func (j *judgement) matchClosedXZ(ctx context.Context) error {
	r := j.result
	opens := slices.ContainsFunc(j.c.Normalize, func(rule normalize.Rule) bool { return rule.Preset == "archives" })
	if !opens || len(j.oracle) == 0 || len(r.Stale) == 0 || !slices.ContainsFunc(r.Differences, unpinned) {
		return nil
	}
	closed := *j.oracle[0]
	closed.Facts.ClosedXZ = true
	var found [2][]Difference
	for i, oracle := range [...]*Observation{&closed, j.oracle[0]} {
		c, err := j.Compare(ctx, oracle, j.candidate[0], j.c.Normalize)
		if err == nil {
			found[i], err = differ.Unfolded(c.Oracle, c.Candidate, j.given()...)
		}
		if err != nil {
			return err
		}
	}
	before, now := found[0], found[1]
	former := judgement{Trial: j.Trial, result: &Result{ID: r.ID, Differences: before}}
	former.matchPins(func(i int) string { return before[i].Fingerprint })
	has := func(list []Difference, d Difference) bool {
		return slices.ContainsFunc(list, func(other Difference) bool { return other.Fingerprint == d.Fingerprint })
	}
	for _, old := range before {
		if old.Pin == nil || has(now, old) {
			continue
		}
		for i, d := range r.Differences {
			inside := d.Channel == old.Channel && d.Step == old.Step && d.Request == old.Request && (d.Name == old.Name || strings.HasPrefix(d.Name, old.Name+"!/"))
			if inside && d.Pin == nil && has(now, d) && !has(before, d) {
				r.Differences[i].Pin = old.Pin
			}
		}
	}
	r.Stale = slices.DeleteFunc(r.Stale, func(s StaleEntry) bool { return s.State == "fixed" && !slices.Contains(former.result.Stale, s) })
	return nil
}
