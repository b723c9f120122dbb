package runner

import (
	"bytes"
	"context"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
)

// The search for a rule goes over the runs many times. Where noise is all over a long content,
// the start shows enough of it: sampledItems of each list, or lines of a text.
const (
	plentyOfNoise = 50
	sampledAbove  = 8 << 10
	sampledItems  = 12
)

// suggest proposes rules for the noise between runs of the oracle.
func (j *judgement) suggest(ctx context.Context, runs []*Observation) {
	// The start of a shuffled list would not show that it has the same items.
	if len(j.result.Differences) >= plentyOfNoise && countBytes(runs[0]) != countBytes(runs[len(runs)-1]) {
		runs = j.startsOf(runs)
	}
	// After an error there are no rules, which the hint covers.
	rules, _, _ := j.session.masker.Infer(ctx, j.c.Normalize, runs, j.NormalizeOptions())
	if len(rules) == 0 {
		j.hint("two runs suggest no narrow rule for this noise; \"lockstep calibrate\" looks at more")
	}
	for _, rule := range rules {
		j.result.Suggested = append(j.result.Suggested, j.mask(rule.String()))
	}
}

// countBytes counts each byte value in the long contents of a run.
func countBytes(o *Observation) (counts [256]int) {
	for slot := range observe.Slots(o) {
		if isSampled(slot.Content) {
			text, _ := slot.Content.Bytes.Bytes()
			for _, b := range text {
				counts[b]++
			}
		}
	}
	return counts
}

func isSampled(c *observe.Content) bool {
	return c != nil && c.Bytes.Len() > sampledAbove && c.Bytes.Len() <= codec.MaxDecoded && !differ.IsBinary(c.Bytes)
}

// startsOf returns the runs with their long contents cut.
func (j *judgement) startsOf(runs []*Observation) (samples []*Observation) {
	for _, run := range runs {
		sample := observe.Clone(run)
		for slot := range observe.Slots(sample) {
			c := slot.Content
			if !isSampled(c) {
				continue
			}
			text, _ := c.Bytes.Bytes() // The comparison has read it already.
			data := c.Data.Clone()
			if data == nil {
				data, _ = codec.ParseJSON(text, j.session.suite.Limits.Depth)
			}
			if data != nil {
				keepFirstItems(data)
				if text = []byte(data.JSON()); c.Data != nil {
					c.Data = data
				}
			} else if lines := bytes.SplitAfterN(text, []byte("\n"), sampledItems+1); len(lines) > sampledItems {
				text = bytes.Join(lines[:sampledItems], nil)
			}
			c.Bytes = observe.NewBlob(text)
		}
		samples = append(samples, sample)
	}
	return samples
}

func keepFirstItems(v *codec.Value) {
	v.Items = v.Items[:min(len(v.Items), sampledItems)]
	for _, item := range v.Items {
		keepFirstItems(item)
	}
	for _, m := range v.Members {
		keepFirstItems(m.Value)
	}
}
