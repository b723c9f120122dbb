package selftest

import (
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

// Confined runs have equal process ids, so a case that prints one needs no rule. But the
// wrapper takes ids of its own, and every mutant of such a case would seem to be caught.

// maskPIDs hides the process ids of the case's runs from now on. It reports whether that is new.
func (cc *caseCheck) maskPIDs() bool {
	if !cc.parent.options.Confine || cc.masksPIDs {
		return false
	}
	cc.masksPIDs = true
	cc.rules = append(slices.Clip(cc.rules), normalize.Rule{Preset: "pid", Reason: "a mutant has other process ids than the oracle"})
	return true
}

// claimPIDs counts a run's whole span as its own. No other program shares a confined side's ids.
func (cc *caseCheck) claimPIDs(o *observe.Observation) {
	for pid := o.Facts.PIDSpan[0]; cc.masksPIDs && pid > 0 && pid <= o.Facts.PIDSpan[1]; pid++ {
		o.Facts.PIDs = append(o.Facts.PIDs, pid)
	}
}
