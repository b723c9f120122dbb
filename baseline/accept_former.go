package baseline

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/runner"
)

// The first release listed a difference under its own cause even if it followed from a
// failure, and the ids that it printed must keep working. Such an id may also name a
// narrower group today, which is then the one that is meant. So it counts in its former
// sense only if no difference has it today, and that is known only after the last case.

// formerFinding is a difference that the chosen groups would have held in that release.
type formerFinding struct {
	entry
	result *runner.Result
	ids    []string
	// pinned is set if there is nothing left to do, and refusal if it cannot be pinned.
	pinned  bool
	refusal string
}

func (a *acceptor) formerFindings(ctx context.Context, t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) (list []formerFinding) {
	var open []finding
	for _, d := range r.Differences {
		own := d.ByItself()
		if d.Own == nil || !slices.ContainsFunc(own.GroupIDs(), func(id string) bool { return slices.Contains(a.Groups, id) }) {
			continue
		}
		f := formerFinding{result: r, ids: own.GroupIDs(), pinned: true}
		if !d.CoveredBy(a.Groups) {
			found, refusal := a.findings(t, &runner.Result{Differences: []runner.Difference{own}}, func(pin *runner.Pin) bool { return pin == nil })
			if f.refusal = refusal; len(found) > 0 {
				f.entry, f.pinned, open = found[0].entry, false, append(open, found...)
			}
		}
		list = append(list, f)
	}
	if len(open) == 0 {
		return list
	}
	if err := a.verify(ctx, t, open, oracle, candidate); err != nil {
		for i := range list {
			list[i].refusal = t.Masker().Text(err.Error())
		}
	}
	return list
}

// acceptFormer pins the former findings of the ids that no difference has today.
func (a *acceptor) acceptFormer(report *runner.Report) {
	gone := slices.DeleteFunc(slices.Clone(a.Groups), func(id string) bool { return a.found[id] })
	for _, f := range a.former {
		ids := slices.DeleteFunc(f.ids, func(id string) bool { return !slices.Contains(gone, id) })
		for _, id := range ids {
			a.found[id] = true
		}
		if len(ids) > 0 && f.refusal != "" {
			a.refusals[f.result.ID] = f.refusal
		} else if len(ids) > 0 && !f.pinned {
			a.accepted = append(a.accepted, f.entry)
			if at := slices.IndexFunc(f.result.Differences, func(d runner.Difference) bool { return d.Fingerprint == f.fingerprint && d.Pin == nil }); at >= 0 {
				f.result.Differences[at].Pin = &f.pin
				settleVerdict(f.result)
			}
		}
	}
	report.Tally()
}
