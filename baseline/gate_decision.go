package baseline

import "github.com/lockstep/lockstep/runner"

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
}

// Interval is a paired confidence interval for the challenger's figure minus
// the champion's.
type Interval struct {
	Gap  float64 `json:"gap"`
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Confidence is 0.95.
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
