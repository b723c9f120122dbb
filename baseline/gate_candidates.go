package baseline

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

// decideEach decides for each of a suite's candidates, and ranks them. The decision as a whole
// is the worst of theirs, so that its exit code never passes a candidate that failed.
func decideEach(suite *cases.Suite, report *runner.Report) *Decision {
	var all []*Decision
	for _, side := range suite.Candidates {
		one, _ := suite.WithCandidate(side.Name) // The name is the suite's own.
		d := decide(one, report, confidenceOf(suite))
		d.Candidate, all = side.Name, append(all, d)
	}
	score := func(d *Decision) float64 { return *cmp.Or(d.Families[quality].Challenger.Score, new(0.0)) }
	order := []string{Promote, Blocked, Hold}
	slices.SortStableFunc(all, func(a, b *Decision) int {
		return cmp.Or(slices.Index(order, a.Decision)-slices.Index(order, b.Decision),
			cmp.Compare(b.Overall.Challenger.RunPassRate, a.Overall.Challenger.RunPassRate), cmp.Compare(score(b), score(a)),
			cmp.Compare(a.Overall.Challenger.MedianSeconds, b.Overall.Challenger.MedianSeconds))
	})
	whole := &Decision{Decision: Promote, Candidates: all, Families: all[0].Families, Overall: all[0].Overall, OnlySurfaces: suite.Gate.Surfaces}
	for _, d := range all {
		if d.ExitCode() > whole.ExitCode() {
			whole.Decision = d.Decision
		}
		outcome, detail := d.Decision, fmt.Sprintf("%s: %s.", d.Candidate, d.Decision)
		if outcome == Promote {
			outcome = pass
		}
		whole.Rules, whole.Reasons = append(whole.Rules, RuleOutcome{Rule: "candidate " + d.Candidate, Outcome: outcome, Detail: detail}), append(whole.Reasons, detail)
		for _, reason := range d.Reasons {
			whole.Reasons = append(whole.Reasons, d.Candidate+": "+reason)
		}
		whole.Incidents = append(whole.Incidents, d.Incidents...)
	}
	return whole
}
