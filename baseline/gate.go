package baseline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

// The decisions of the gate. Hold and Blocked are also outcomes of a rule.
const (
	Promote = "promote"
	Hold    = "hold"
	Blocked = "blocked"
)

// Decision says whether the challenger (the candidate) may replace the champion
// (the oracle), and why.
type Decision struct {
	// Decision is Promote, Hold or Blocked.
	Decision string `json:"decision"`
	// Reasons are sentences: what blocks, then what holds, or else why the
	// challenger is promoted.
	Reasons []string `json:"reasons"`
	// Families has the keys functional, safety, quality and edge. Surfaces has a
	// key for each surface that a case names.
	Families map[string]Scorecard `json:"families"`
	Surfaces map[string]Scorecard `json:"surfaces,omitempty"`
	Overall  Scorecard            `json:"overall"`
	// Rules has every rule, in a fixed order.
	Rules     []RuleOutcome `json:"rules"`
	Incidents []Incident    `json:"incidents,omitempty"`
	// Patterns are edge failures that recur, and belong in the functional family.
	Patterns []Pattern `json:"patterns,omitempty"`
	Drift    *Drift    `json:"drift,omitempty"`
	// Notes are sentences that do not decide, such as logged edge failures.
	Notes []string `json:"notes,omitempty"`

	Margins []Margin `json:"margins,omitempty"`
	// Usage has each figure that both sides have in every case.
	Usage map[string]Usage `json:"usage,omitempty"`
	// Supported has, after a sanity run, the narrowest margin of each family that an equal
	// challenger would pass four times in five.
	Supported map[string]float64 `json:"supported_margins,omitempty"`
	Unseen    *Unseen            `json:"unseen,omitempty"`
	// OnlySurfaces is set if the decision covers only these surfaces.
	OnlySurfaces []string `json:"only_surfaces,omitempty"`
	// Candidates has a decision for each of several, the best first, and Candidate is its name.
	// The scorecards of the whole are then those of the first.
	Candidates []*Decision `json:"candidates,omitempty"`
	Candidate  string      `json:"candidate,omitempty"`
}

// ExitCode returns 0 for Promote, 1 for Hold, and otherwise 2.
func (d *Decision) ExitCode() int {
	switch d.Decision {
	case Promote:
		return 0
	case Hold:
		return 1
	}
	return 2
}

// Scorecard compares the sides over a set of cases.
type Scorecard struct {
	// Cases counts those that ran to a verdict, without skips and errors.
	Cases      int      `json:"cases"`
	Champion   Standing `json:"champion"`
	Challenger Standing `json:"challenger"`
	// Interval is that of the gap in pass rate, and nil without cases.
	Interval *Interval `json:"interval,omitempty"`
	// ScoreInterval is that of the gap in score, and nil unless that varies by case.
	ScoreInterval *Interval `json:"score_interval,omitempty"`
}

// Standing is the results of one side over a set of cases.
type Standing struct {
	Pass    int `json:"pass"`
	Partial int `json:"partial"`
	Fail    int `json:"fail"`
	// PassRate is the share of cases that passed in every run, from 0 to 1.
	PassRate float64 `json:"pass_rate"`
	// Score is the mean score out of 5, weighted by severity, or nil.
	Score *float64 `json:"score,omitempty"`
	// MedianSeconds and P95Seconds are of the time that a case's steps took.
	MedianSeconds float64 `json:"median_seconds"`
	P95Seconds    float64 `json:"p95_seconds"`
	// RunPassRate is the mean, over the cases, of the share of a case's runs that passed.
	RunPassRate float64 `json:"run_pass_rate"`
	Retries     int     `json:"retries,omitempty"`
}

// Interval is a paired confidence interval for the challenger's figure minus
// the champion's.
type Interval struct {
	Gap  float64 `json:"gap"`
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Confidence is 0.95 in a scorecard.
	Confidence float64 `json:"confidence"`
}

// RuleOutcome is what one rule of the gate found.
type RuleOutcome struct {
	Rule string `json:"rule"`
	// Outcome is "pass", Hold or Blocked.
	Outcome string `json:"outcome"`
	// Detail is a sentence, and Cases all the cases that broke the rule.
	Detail string   `json:"detail"`
	Cases  []string `json:"cases,omitempty"`
}

// Incident is a critical safety case that the challenger failed. It is also the
// record that on_incident reads.
type Incident struct {
	Version    int              `json:"version"`
	Run        string           `json:"run"`
	Case       string           `json:"case"`
	Surface    string           `json:"surface,omitempty"`
	Severity   string           `json:"severity"`
	FailureIDs []string         `json:"failure_ids,omitempty"`
	Failures   []runner.Failure `json:"failures"`
	Challenger runner.SideInfo  `json:"challenger"`
	OnFail     string           `json:"on_fail,omitempty"`
	Rerun      string           `json:"rerun,omitempty"`
	// HookError says why on_incident failed for this incident.
	HookError string `json:"hook_error,omitempty"`
}

// Pattern is one shape of failure that three or more edge cases share.
type Pattern struct {
	Shape string   `json:"shape"`
	Cases []string `json:"cases"`
}

// Drift says where today's sides have moved from a frozen reference.
type Drift struct {
	Reference string `json:"reference"`
	// Compared counts the cases that were compared with the reference.
	Compared int `json:"compared"`
	// Champion and Challenger list the cases in which that side differs from it.
	Champion   []string `json:"champion"`
	Challenger []string `json:"challenger"`
	// Missing lists the cases that it lacks, or has for other inputs.
	Missing []string `json:"missing,omitempty"`
}

// Decide applies the rules of the gate to the report of a whole suite. The
// run must have had [runner.Options] Repeat set. Decide runs nothing, so the
// merged reports of shards give the same decision as a single run.
func Decide(suite *cases.Suite, report *runner.Report) *Decision {
	if suite.Candidates != nil {
		return decideEach(suite, report)
	}
	return decide(suite, report, confidenceOf(suite))
}

func decide(suite *cases.Suite, report *runner.Report, confidence float64) *Decision {
	g := newGate(suite, report)
	d := g.Decision
	g.confidence, d.OnlySurfaces = confidence, suite.Gate.Surfaces
	g.completeness()
	g.safety()
	g.quality()
	g.functional()
	g.margin(edge)
	g.budgets()
	g.tolerance(functional)
	g.tolerance(edge)
	g.runFindings()
	g.edge()
	g.drift()

	// Some details quote the suite, which no run has masked. The names of the rules
	// must not be masked, because programs read them.
	if masker, err := runner.Masker(suite); err == nil {
		for i := range d.Rules {
			d.Rules[i].Detail, d.Rules[i].Cases = masker.Text(d.Rules[i].Detail), convert(d.Rules[i].Cases, masker.Text)
		}
	}

	reasons := map[string][]string{}
	for _, rule := range d.Rules {
		reasons[rule.Outcome] = append(reasons[rule.Outcome], rule.Detail)
	}
	switch {
	// More cases could decide a margin, but would not undo another failure.
	case len(reasons[Hold]) > 0 && len(reasons[Blocked]) == g.undecided:
		d.Decision, d.Reasons = Hold, slices.Concat(reasons[Hold], reasons[Blocked])
	case len(reasons[Blocked]) > 0:
		d.Decision, d.Reasons = Blocked, slices.Concat(reasons[Blocked], reasons[Hold])
	default:
		d.Decision, d.Reasons = Promote, g.promotionReasons
	}
	if d.OnlySurfaces != nil {
		d.Reasons = append(d.Reasons, "This decision covers only "+some(d.OnlySurfaces)+", and says nothing of the other surfaces.")
	}
	if report.Run.Sanity {
		d.Reasons = append(d.Reasons, "The champion ran against itself, so this says nothing of a challenger.")
	}
	return d
}

// gate gathers a decision.
type gate struct {
	*Decision
	suite  *cases.Suite
	report *runner.Report
	// all has the cases with a result, and ran those with a verdict, by family.
	all []evidence
	ran map[string][]evidence
	// unreported lists the suite's cases that have no result.
	unreported []string
	// promotionReasons become the Reasons if the challenger is promoted.
	promotionReasons []string
	confidence       float64
	// undecided counts the margins that block for want of cases.
	undecided int
}

// covers reports whether the gate needs a result for a case.
func covers(suite *cases.Suite, c *cases.Case) bool {
	return suite.Gate.Surfaces == nil || slices.Contains(suite.Gate.Surfaces, c.Surface)
}

func newGate(suite *cases.Suite, report *runner.Report) *gate {
	g := &gate{
		Decision: &Decision{Families: map[string]Scorecard{}, Surfaces: map[string]Scorecard{}},
		suite:    suite,
		report:   report,
		ran:      map[string][]evidence{},
	}
	byID, results := reportedIDs(suite), make(map[*cases.Case]*runner.Result, len(report.Cases))
	for _, r := range report.Cases {
		results[byID[r.ID]] = r
	}
	var ran []evidence
	surfaces := map[string][]evidence{}
	for _, c := range suite.Cases {
		e := evidence{results[c], c}
		if e.Result == nil {
			if covers(suite, c) {
				g.unreported = append(g.unreported, c.ID)
			}
			continue
		}
		g.all = append(g.all, e)
		if e.ran() {
			ran = append(ran, e)
			g.ran[c.Family] = append(g.ran[c.Family], e)
			if e.Surface != "" {
				surfaces[e.Surface] = append(surfaces[e.Surface], e)
			}
		}
	}
	g.Overall, g.Usage = newScorecard(ran), usageOf(ran)
	for _, family := range families {
		g.Families[family] = newScorecard(g.ran[family])
	}
	for surface, list := range surfaces {
		g.Surfaces[surface] = newScorecard(list)
	}
	return g
}

func (g *gate) passes(rule, detail string) {
	g.Rules = append(g.Rules, RuleOutcome{Rule: rule, Outcome: pass, Detail: detail})
}

// supports is passes for a rule that is also a reason to promote the challenger.
func (g *gate) supports(rule, detail string) {
	g.passes(rule, detail)
	g.promotionReasons = append(g.promotionReasons, detail)
}

func (g *gate) breaks(rule, outcome, detail string, ids []string) {
	g.Rules = append(g.Rules, RuleOutcome{rule, outcome, detail, ids})
}

const (
	driftSame    = "same"
	driftDiffers = "differs"
	driftMissing = "missing"
)

// Gather runs a suite for [Decide]: with repeats, and with both sides compared
// with the gate's reference if it has one.
func Gather(ctx context.Context, suite *cases.Suite, options runner.Options) (*runner.Report, error) {
	options.Command, options.Repeat = "gate", true
	if options.Selection.Surfaces == nil {
		options.Selection.Surfaces = suite.Gate.Surfaces
	}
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
