package runner

import (
	"context"
	"slices"
)

// ReadyToMask returns a raw run as it can be masked and kept: a database or an image that a
// mask would damage is replaced by its data, if the case's rules read it as data.
func (t *Trial) ReadyToMask(ctx context.Context, o *Observation) (*Observation, error) {
	return t.session.masker.ReadyToMask(ctx, t.c.Normalize, o, t.NormalizeOptions())
}

// adviseFormats points at the presets that fit the contents which differ.
func (j *judgement) adviseFormats(ctx context.Context) {
	if len(j.differing) == 0 || len(j.disagreed) == 0 || !slices.ContainsFunc(j.result.Differences, confirmed) {
		return
	}
	first := j.differing[0]
	raw, normalized := [2]*Observation{first.oracle, j.candidate[j.disagreed[0]]}, [2]*Observation{first.Oracle, first.Candidate}
	for _, hint := range j.session.masker.Advise(ctx, j.c.Normalize, raw, normalized, j.NormalizeOptions()) {
		j.hint("%s", readable(hint))
	}
}
