package runner

import (
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

type (
	// Observation is one run of one case on one side.
	Observation = observe.Observation
	// Difference is one place at which the sides disagree.
	Difference = differ.Difference
	// Group is a set of differences with one cause.
	Group = differ.Group
	// Pin is the reason for which a difference is accepted.
	Pin = differ.Pin
	// Failure is one broken expectation.
	Failure = expect.Failure
)

// Verdict is the outcome of a case.
type Verdict string

// The verdicts.
const (
	Same    Verdict = "same"
	Passed  Verdict = "passed"
	Known   Verdict = "known"
	Fixed   Verdict = "fixed"
	Skipped Verdict = "skipped"
	Differs Verdict = "differs"
	Noisy   Verdict = "noisy"
	Failed  Verdict = "failed"
	Error   Verdict = "error"
)

// Report is the outcome of a run. All of its text is masked.
type Report struct {
	Version int     `json:"version"`
	Run     RunInfo `json:"run"`
	// Summary has a count for every verdict, "total", and "both_failed" unless that is 0.
	Summary map[string]int `json:"summary"`
	Cases   []*Result      `json:"cases"`
	Groups  []Group        `json:"groups"`
	// Rules lists the rules of the cases that were compared.
	Rules []RuleUse `json:"rules,omitempty"`
	// Stale lists baseline entries for cases that the suite no longer has.
	Stale []StaleEntry `json:"stale,omitempty"`
	// Notices are findings about the run as a whole.
	Notices []Notice `json:"notices,omitempty"`
}

// RunInfo says what was run, and how.
type RunInfo struct {
	Command string `json:"command"`
	// Args is the command line, without the program's name.
	Args        []string            `json:"args,omitempty"`
	ID          string              `json:"id"`
	Lockstep    string              `json:"lockstep"`
	Platform    string              `json:"platform"`
	Suite       string              `json:"suite"`
	SuiteDigest string              `json:"suite_digest"`
	Sides       map[string]SideInfo `json:"sides"`
	// Inputs has, for a shard, the digest of each variable and file that the run depends on.
	Inputs    map[string]string `json:"inputs,omitempty"`
	Selection cases.Selection   `json:"selection"`
	Shard     *cases.Shard      `json:"shard"`
	// SuiteCases counts the suite's cases, and Selected those that the selection
	// chose over all shards.
	SuiteCases int  `json:"suite_cases"`
	Selected   int  `json:"selected"`
	Strict     bool `json:"strict,omitempty"`
	Sanity     bool `json:"sanity,omitempty"`
	// From names the stored run that was judged again.
	From string `json:"from,omitempty"`
	// Repeat is the value of --repeat.
	Repeat int `json:"repeat,omitempty"`
	// Partial is set when cases were left out by an interrupt or --fail-fast.
	Partial bool      `json:"partial"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
}

// SideOf returns the "oracle" or the "candidate" of a case. Among Sides, one of several
// candidates has the key "candidate:NAME".
func (i *RunInfo) SideOf(r *Result, role string) (SideInfo, bool) {
	if role == roleCandidate {
		role = candidateKey(r.CandidateName)
	}
	side, ok := i.Sides[role]
	return side, ok
}

// SideInfo identifies a side.
type SideInfo struct {
	Label string `json:"label,omitempty"`
	// Kind is "command", "serve", "url" or "frozen".
	Kind   string `json:"kind"`
	Target string `json:"target"`
	// Digest is that of the executable, and of the files on its command line.
	Digest    string            `json:"digest,omitempty"`
	Artifacts map[string]string `json:"artifacts,omitempty"`
}

// Notice is a finding about a whole run, and the least exit code it calls for.
type Notice struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
	Exit int    `json:"exit"`
}

// RuleUse says whether a rule found anything to work on, and in how many cases
// it hid a difference.
type RuleUse struct {
	Rule    string `json:"rule"`
	Source  string `json:"source"`
	Matched bool   `json:"matched"`
	Hid     int    `json:"hid"`
}

// StaleEntry is a baseline entry that no longer pins anything.
type StaleEntry struct {
	Case string `json:"case"`
	// State is "fixed", "expired", "orphaned" or "changed".
	State       string `json:"state"`
	Place       string `json:"place"`
	Fingerprint string `json:"fingerprint"`
	Pin         Pin    `json:"pin"`
}

// Result is the outcome of one case.
type Result struct {
	ID string `json:"id"`
	// Index is the case's place in the suite, from 0.
	Index int `json:"index"`
	// CandidateName says which of the suite's candidates the case ran on.
	CandidateName string  `json:"candidate_name,omitempty"`
	Verdict       Verdict `json:"verdict"`
	// BothFailed is set when the sides agree although a step failed on both, and
	// neither "expect" nor "recorded" says that it should.
	BothFailed bool `json:"both_failed,omitempty"`
	// Outage is set with BothFailed if the failure was an outage, such as "status 503".
	Outage string `json:"outage,omitempty"`
	// Reason explains a skip or an error.
	Reason     string   `json:"reason"`
	File       string   `json:"file,omitempty"`
	Line       int      `json:"line,omitempty"`
	Tags       []string `json:"tags,omitempty"`
	Surface    string   `json:"surface,omitempty"`
	Family     string   `json:"family"`
	Severity   string   `json:"severity"`
	FailureIDs []string `json:"failure_ids,omitempty"`

	// Inputs are set for a case that needs attention, is known or has a score.
	Inputs      []InputPart  `json:"inputs,omitempty"`
	Differences []Difference `json:"differences"`
	// RulesDigest names the rules under which a case with differences was compared.
	RulesDigest string `json:"rules_digest,omitempty"`
	// Failures are the candidate's broken expectations, and Quirks the oracle's.
	Failures []Failure `json:"failures,omitempty"`
	Quirks   []Failure `json:"quirks,omitempty"`
	// Tolerated counts the candidate's wrong runs in a case that passes by min_passes.
	Tolerated int `json:"tolerated,omitempty"`
	// Broken is the number of runs after which a gate took the case for broken: the challenger
	// failed them all, and chance does not explain that the champion did not.
	Broken int `json:"broken,omitempty"`
	// Oracle and Candidate are nil for a side that did not run.
	Oracle    *SideResult `json:"oracle,omitempty"`
	Candidate *SideResult `json:"candidate,omitempty"`

	Hidden []normalize.Hidden `json:"hidden,omitempty"`
	Stale  []StaleEntry       `json:"stale,omitempty"`
	// Suggested holds rules, as YAML, that would quiet the oracle's noise.
	Suggested []string `json:"suggested,omitempty"`
	// Hints are remarks such as the nearest route to an unanswered request.
	Hints []string `json:"hints,omitempty"`
	// Notes, OnFail and Rerun are set for a case that needs attention. Rerun is
	// a shell command, already quoted.
	Notes   string  `json:"notes,omitempty"`
	OnFail  string  `json:"on_fail,omitempty"`
	Rerun   string  `json:"rerun,omitempty"`
	Seconds float64 `json:"seconds"`
}

// SideResult is how one side fared in a case.
type SideResult struct {
	// Outcome is "pass", "partial" or "fail" for a case with expectations, and
	// Score then the mean over its runs, or nil if a person has yet to give one.
	Outcome string   `json:"outcome,omitempty"`
	Score   *float64 `json:"score,omitempty"`
	// Runs counts the runs that were held against expectations, and Passes those
	// in which all held.
	Runs   int `json:"runs,omitempty"`
	Passes int `json:"passes,omitempty"`
	// Agreement is the share of the candidate's runs that agreed with the oracle's, if there were several.
	Agreement *float64 `json:"agreement,omitempty"`
	// Metrics has the mean of each of ask.metrics over the runs. If the gate budgets them,
	// a command also has "cpu" in seconds and "memory" in bytes.
	Metrics map[string]float64 `json:"metrics,omitempty"`
	Retries int                `json:"retries,omitempty"`
	// Alive is set when a step succeeded, or failed as "expect" or "recorded" says.
	Alive bool `json:"alive"`
	// Uncalled is set when expectations were held against shell scripts that never
	// ran the side.
	Uncalled bool `json:"uncalled,omitempty"`
	// Seconds is the mean time of the steps of one run.
	Seconds float64 `json:"seconds"`
	// Drift is "same", "differs" or "missing" when a gate has a reference.
	Drift string `json:"drift,omitempty"`
	// Outputs, Files, Traffic and Log are outlines, kept for a case that has Inputs.
	Outputs []Output `json:"outputs,omitempty"`
	Files   []string `json:"files,omitempty"`
	Traffic []Call   `json:"traffic,omitempty"`
	Log     string   `json:"log,omitempty"`
}

// Call is one request of a side's traffic.
type Call struct {
	Request string  `json:"request"`
	Status  int     `json:"status"`
	Seconds float64 `json:"seconds"`
	// Text has the query, the headers and the body, and Note says if that was cut.
	Text string `json:"text,omitempty"`
	Note string `json:"note,omitempty"`
}
