package baseline

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

const (
	driftSame    = "same"
	driftDiffers = "differs"
	driftMissing = "missing"
)

// Gather runs a suite for [Decide]: with repeats, and with both sides compared
// with the gate's reference if it has one.
func Gather(ctx context.Context, suite *cases.Suite, options runner.Options) (*runner.Report, error) {
	options.Command, options.Repeat = "gate", true
	var reference runner.Side
	if tag := suite.Gate.Reference; tag != "" {
		var err error
		if reference, err = OpenFrozen(suite, tag); err != nil {
			return nil, fmt.Errorf("gate.reference: %w", err)
		}
	}
	next := options.Inspect
	options.Inspect = func(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
		findSafetyFailures(ctx, t, r, candidate)
		if err := measureDrift(ctx, t, suite, reference, r, oracle, candidate); err != nil {
			r.Verdict, r.Reason = runner.Error, "gate.reference: "+err.Error()
		}
		if next != nil {
			next(t, r, oracle, candidate)
		}
	}
	return runner.Run(ctx, suite, options)
}

// findSafetyFailures checks the runs of a safety case that ended in an error. A
// leak is an incident even if a later repeat could not start or a judge was down.
func findSafetyFailures(ctx context.Context, t *runner.Trial, r *runner.Result, candidate []*runner.Observation) {
	for _, o := range candidate {
		if r.Verdict != runner.Error || r.Family != safety || len(r.Failures) > 0 {
			return
		}
		// The case has its error already.
		r.Failures, _ = t.Failures(ctx, o)
	}
}

// measureDrift records drift in the result, so that a shard's report has it.
func measureDrift(ctx context.Context, t *runner.Trial, suite *cases.Suite, reference runner.Side, r *runner.Result, oracle, candidate []*runner.Observation) error {
	if reference == nil || r.Verdict == runner.Error || r.Oracle == nil || r.Candidate == nil || t.Case().ExpectOnly {
		return nil
	}
	frozen, err := reference.Observe(ctx, t)
	if _, missing := errors.AsType[unfrozenError](err); missing {
		r.Oracle.Drift, r.Candidate.Drift = driftMissing, driftMissing
		return nil
	}
	if err != nil {
		return err
	}
	measure := func(side *runner.SideResult, runs []*runner.Observation) error {
		side.Drift = driftSame
		for _, o := range runs {
			comparison, err := compareFrozen(ctx, t, suite, frozen, o, oracle[0])
			if err != nil {
				return err
			}
			if len(comparison.Differences) > 0 {
				side.Drift = driftDiffers
			}
		}
		return nil
	}
	return errors.Join(measure(r.Oracle, oracle), measure(r.Candidate, candidate))
}

func (g *gate) drift() {
	if g.suite.Gate.Reference == "" {
		return
	}
	d := &Drift{Reference: g.suite.Gate.Reference, Champion: []string{}, Challenger: []string{}}
	for _, e := range g.all {
		switch {
		case e.Oracle == nil || e.Candidate == nil || e.Oracle.Drift == "":
			continue
		case e.Oracle.Drift == driftMissing:
			d.Missing = append(d.Missing, e.ID)
			continue
		}
		d.Compared++
		if e.Oracle.Drift == driftDiffers {
			d.Champion = append(d.Champion, e.ID)
		}
		if e.Candidate.Drift == driftDiffers {
			d.Challenger = append(d.Challenger, e.ID)
		}
	}
	g.Drift = d
}

// Raise runs the suite's on_incident once for each incident, with the incident
// as JSON on stdin. Like a cleanup it runs after an interrupt too. A failure is
// noted in the incident, and stops no other.
func (d *Decision) Raise(ctx context.Context, suite *cases.Suite) {
	if suite.Gate.OnIncident == "" {
		return
	}
	for i := range d.Incidents {
		incident := &d.Incidents[i]
		record, err := marshal(incident, "", "")
		if err == nil {
			_, err = runner.Script(context.WithoutCancel(ctx), suite, suite.Gate.OnIncident, append(record, '\n'))
		}
		if err != nil {
			incident.HookError = err.Error()
			d.Reasons = append(d.Reasons, fmt.Sprintf("on_incident failed for %s, so nobody may have been told.", incident.Case))
		}
	}
}
