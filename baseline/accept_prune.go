package baseline

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/runner"
)

// Prune runs the selected cases and drops their fixed and expired entries. Only
// a run of the whole suite drops orphans too.
func Prune(ctx context.Context, suite *cases.Suite, options runner.Options) (*runner.Report, error) {
	b, err := Load(suite)
	if err != nil {
		return nil, err
	}
	report, err := runForBaseline(ctx, b, options, false)
	if err != nil {
		return nil, err
	}
	whole := len(report.Cases) == len(suite.Cases) && !report.Run.Partial && report.Run.Shard == nil
	var dropped []runner.StaleEntry
	err = updateEntries(suite.Dir, baselinePath(suite), func(entries []entry) []entry {
		entries, dropped = b.trim(entries, report, func(entry) bool { return true })
		if whole {
			state := b.runState(suite)
			entries = slices.DeleteFunc(entries, func(e entry) bool { return state(e) != "" })
			dropped, report.Stale = append(dropped, report.Stale...), nil
		}
		return entries
	})
	if err != nil {
		return nil, err
	}
	states := map[string][]string{}
	for _, e := range dropped {
		states[e.State] = append(states[e.State], e.Case)
	}
	for _, state := range []string{stateFixed, stateExpired, stateOrphaned} {
		if ids := states[state]; len(ids) > 0 {
			notify(report, "pruned", 0, "dropped %d %s from %s: %s", len(ids), state, shown(baselinePath(suite)), some(slices.Compact(ids)))
		}
	}
	if len(dropped) == 0 {
		notify(report, "pruned", 0, "nothing was dropped; the baseline is unchanged")
	}
	for _, r := range report.Cases {
		if r.Verdict == runner.Error {
			notify(report, "pruned", 2, "%s ended in an error, so its entries stay", r.ID)
		}
	}
	return report, nil
}

// trim drops the chosen entries that a run found stale, and takes them out of
// its report. One that was found less often than it says keeps the lower count.
func (b *Baseline) trim(entries []entry, report *runner.Report, chosen func(entry) bool) (kept []entry, dropped []runner.StaleEntry) {
	results := map[string]*runner.Result{}
	for _, r := range report.Cases {
		if r.Verdict != runner.Error && r.Verdict != runner.Skipped {
			results[r.ID] = r
		}
	}
	trimmed := map[string]bool{}
	for _, e := range entries {
		r := results[e.id]
		if e.suite == b.suite && r != nil && chosen(e) {
			i := slices.IndexFunc(r.Stale, func(s runner.StaleEntry) bool {
				return s.Fingerprint == e.fingerprint && s.State != stateChanged && s == e.stale(s.State)
			})
			if i >= 0 {
				if r.Stale[i].State == stateExpired {
					e.count = 0
				} else {
					e.count = min(e.count, timesPinned(r, e))
				}
				dropped, trimmed[e.id] = append(dropped, r.Stale[i]), true
				r.Stale = slices.Delete(r.Stale, i, i+1)
			}
		}
		if e.count > 0 {
			kept = append(kept, e)
		}
	}
	exact := map[[2]string]bool{}
	for _, e := range kept {
		exact[[2]string{e.id, e.fingerprint}] = exact[[2]string{e.id, e.fingerprint}] || e.suite == b.suite
	}
	// An entry that matched only through matchBesideFixes needs the fixed entry, which
	// was just dropped. Give it today's fingerprint, so that it still matches.
	for i := range kept {
		e := &kept[i]
		if !e.expectation || e.suite != b.suite || !trimmed[e.id] || timesPinned(results[e.id], *e) > 0 {
			continue
		}
		for _, f := range results[e.id].Failures {
			if key := [2]string{e.id, f.Fingerprint}; f.Pin != nil && *f.Pin == e.pin && !exact[key] && expect.SameBreach(e.fingerprint, f.Fingerprint) {
				e.fingerprint, e.right, exact[key] = f.Fingerprint, excerpt(f.Actual), true
				break
			}
		}
	}
	return kept, dropped
}

func timesPinned(r *runner.Result, e entry) int {
	n := 0
	tally := func(fingerprint string, pin *runner.Pin) {
		if fingerprint == e.fingerprint && pin != nil && pin.Reason == e.pin.Reason && pin.Expires == e.pin.Expires {
			n++
		}
	}
	for _, d := range r.Differences {
		tally(d.Fingerprint, d.Pin)
	}
	for _, f := range r.Failures {
		tally(f.Fingerprint, f.Pin)
	}
	return n
}

// dropReplaced drops the stale entries at the places of accepted ones, and leaves
// every other entry, with its reason, as it is.
func (b *Baseline) dropReplaced(entries, accepted []entry, report *runner.Report) (kept []entry, dropped []runner.StaleEntry) {
	replaced := map[[2]string]bool{}
	for _, e := range accepted {
		replaced[[2]string{e.id, e.place}], replaced[[2]string{e.id, e.fingerprint}] = true, true
	}
	return b.trim(entries, report, func(e entry) bool {
		return replaced[[2]string{e.id, e.place}] || replaced[[2]string{e.id, e.fingerprint}]
	})
}

// identity is what entries have in common that are one entry with a count.
func (e entry) identity() entry {
	return entry{suite: e.suite, id: e.id, fingerprint: e.fingerprint, pin: e.pin}
}

func addEntries(entries, accepted []entry) []entry {
	index := map[entry]int{}
	for i, e := range entries {
		index[e.identity()] = i
	}
	for _, e := range accepted {
		if i, ok := index[e.identity()]; ok {
			entries[i].count++
		} else {
			index[e.identity()] = len(entries)
			entries = append(entries, e)
		}
	}
	return entries
}
