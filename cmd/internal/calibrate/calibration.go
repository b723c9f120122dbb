package calibrate

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// Calibration is what a calibration found.
type Calibration struct {
	// Report has the verdict same for a case that is quiet under its Suggested
	// rules, and noisy for one that no narrow rule quiets.
	Report *runner.Report
	// Rules has an entry, which may be empty, for each case that was calibrated.
	Rules map[string][]normalize.Rule
}

// Proposed counts the rules.
func (o *Calibration) Proposed() (n int) {
	for _, rules := range o.Rules {
		n += len(rules)
	}
	return n
}

// Sound reports whether the rules may replace older ones. An interrupted run
// or a dead oracle would make every case look quiet, or leave it out.
func (o *Calibration) Sound() bool {
	return !o.Report.Run.Partial && len(o.Rules) > 0 &&
		!slices.ContainsFunc(o.Report.Notices, func(n runner.Notice) bool { return n.Kind == "dead-oracle" })
}

// Summary says in a few words what was proposed.
func (o *Calibration) Summary() string {
	cases := 0
	for _, rules := range o.Rules {
		cases += min(len(rules), 1)
	}
	if cases == 0 {
		return "no rule is proposed"
	}
	return count(o.Proposed(), "rule") + " proposed for " + count(cases, "case")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
