package calibrate

import (
	"slices"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// Calibration is what a calibration found.
type Calibration struct {
	// Report has the verdict same for a case whose runs agree under its Suggested
	// rules, and noisy for one whose noise no narrow rule covers.
	Report *runner.Report
	// Rules has an entry, which may be empty, for each case that was calibrated.
	Rules map[string][]normalize.Rule
}

// Proposed counts the rules.
func (c *Calibration) Proposed() (n int) {
	for _, rules := range c.Rules {
		n += len(rules)
	}
	return n
}

// Sound reports whether the rules may replace older ones. An interrupted run
// or a dead oracle would make every case look free of noise, or leave it out.
func (c *Calibration) Sound() bool {
	return !c.Report.Run.Partial && len(c.Rules) > 0 &&
		!slices.ContainsFunc(c.Report.Notices, func(n runner.Notice) bool { return n.Kind == "dead-oracle" })
}

// Summary says in a few words what was proposed.
func (c *Calibration) Summary() string {
	cases := 0
	for _, rules := range c.Rules {
		cases += min(len(rules), 1)
	}
	if cases == 0 {
		return "no rule is proposed"
	}
	return phrase.Count(c.Proposed(), "rule") + " proposed for " + phrase.Count(cases, "case")
}
