package baseline

import (
	"slices"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

// allCases stands in place of the id in an entry that pins its difference in any case.
const allCases = "(all cases)"

// sharedUse is what one run has shown of the entries for all cases.
type sharedUse struct {
	// judged holds the ids of the cases that were matched, and found the fingerprints that matched.
	judged, found sync.Map
}

// PinsAllCases reports whether any entry is for all cases.
func (b *Baseline) PinsAllCases() bool { return len(b.byCase[allCases]) > 0 }

// matchShared pins what the case's own entries left, and returns the entries that
// matched although their inputs have changed.
func (b *Baseline) matchShared(caseID string, fingerprints []string, pins []*runner.Pin) (stale []runner.StaleEntry) {
	if !b.PinsAllCases() || b.checking {
		return nil
	}
	b.shared.judged.Store(caseID, true)
	for i, fingerprint := range fingerprints {
		for _, e := range b.sharedByFingerprint[fingerprint] {
			b.shared.found.Store(fingerprint, true)
			if e.expired(b.today) || pins[i] != nil {
				continue
			}
			names := changedInputs(b.source, nil, e.inputs)
			for j, left := i, e.count; j < len(pins) && left > 0; j++ {
				if fingerprints[j] == fingerprint && pins[j] == nil && slices.Index(fingerprints, fingerprint) == i {
					pins[j], left = e.pinFor(names), left-1
				}
			}
			if s := e.staleInputs(names); len(names) > 0 && !slices.Contains(stale, s) {
				stale = append(stale, s)
			}
		}
	}
	return stale
}

// sharedState returns the state of an entry for all cases, or "" if it is not stale.
// Only a run that judged every case can tell that the difference is gone.
func (b *Baseline) sharedState(suite *cases.Suite) func(entry) string {
	whole := sync.OnceValue(func() bool {
		judged := map[*cases.Case]bool{}
		for id := range b.shared.judged.Range {
			judged[b.cases[id.(string)]] = true
		}
		return !slices.ContainsFunc(suite.Cases, func(c *cases.Case) bool { return c.Skip == "" && !judged[c] })
	})
	return func(e entry) string {
		if e.expired(b.today) {
			return stateExpired
		}
		if _, found := b.shared.found.Load(e.fingerprint); !found && !b.checking && whole() {
			return stateFixed
		}
		return ""
	}
}
