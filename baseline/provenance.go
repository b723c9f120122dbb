package baseline

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

const provenanceVersion = 1

// provenanceBytes is the most of one stream, file or body that a line holds.
const provenanceBytes = 1 << 20

// Provenance writes a JSON line for each case and side of a run. Give its Inspect
// to [runner.Options], and Close it with the run's report.
type Provenance struct {
	w     io.Writer
	suite *cases.Suite

	// The inputs and outputs wait in the store until Close, because the lines are
	// written in the suite's order and with the final verdicts.
	store   observe.Store
	mu      sync.Mutex
	details map[[2]string]observe.Blob
	err     error
}

// NewProvenance returns a Provenance that writes to w when it is closed.
func NewProvenance(w io.Writer, suite *cases.Suite) *Provenance {
	return &Provenance{w: w, suite: suite, details: map[[2]string]observe.Blob{}}
}

// provenanceDetail is what a report does not keep of a case.
type provenanceDetail struct {
	Started      time.Time       `json:"started,omitzero"`
	Finished     time.Time       `json:"finished,omitzero"`
	InputsDigest string          `json:"inputs_digest,omitempty"`
	Inputs       json.RawMessage `json:"inputs,omitempty"`
	Outputs      json.RawMessage `json:"outputs,omitempty"`
	Rules        []string        `json:"rules"`
	Evaluator    []string        `json:"evaluator"`
	Used         *provenanceUse  `json:"used,omitempty"`
}

type provenanceLine struct {
	Version     int             `json:"version"`
	RunID       string          `json:"run_id"`
	RecordID    string          `json:"record_id"`
	Lockstep    string          `json:"lockstep"`
	Command     string          `json:"command"`
	Suite       string          `json:"suite"`
	SuiteDigest string          `json:"suite_digest"`
	Case        string          `json:"case"`
	Family      string          `json:"family"`
	Severity    string          `json:"severity"`
	Side        string          `json:"side"`
	Program     runner.SideInfo `json:"program"`
	provenanceDetail
	Seconds     float64             `json:"seconds"`
	Verdict     runner.Verdict      `json:"verdict"`
	Reason      string              `json:"reason,omitempty"`
	Outcome     string              `json:"outcome,omitempty"`
	Score       *float64            `json:"score"`
	Failures    []runner.Failure    `json:"failures,omitempty"`
	Differences []runner.Difference `json:"differences"`
	Hidden      []normalize.Hidden  `json:"hidden,omitempty"`
}

type provenanceRun struct {
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	expect.Transcript
}

// Inspect keeps the masked inputs and outputs of a case.
func (p *Provenance) Inspect(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
	// A value that is a credential in any run is masked in every line.
	mask := func(text string) string {
		for _, o := range slices.Concat(oracle, candidate) {
			text = t.Masker().For(o)(text)
		}
		return t.Masker().Text(text)
	}
	for side, runs := range map[string][]*runner.Observation{"oracle": oracle, "candidate": candidate} {
		detail, err := p.describe(t, runs, mask, len(oracle) > 0 && len(candidate) > 0)
		data, marshalErr := marshal(detail, "", "")
		blob, saveErr := p.store.Save(bytes.NewReader(data))
		p.mu.Lock()
		p.details[[2]string{r.ID, side}] = blob
		p.err = cmp.Or(p.err, err, marshalErr, saveErr)
		p.mu.Unlock()
	}
}

func (p *Provenance) describe(t *runner.Trial, runs []*runner.Observation, mask func(string) string, both bool) (d provenanceDetail, err error) {
	c := t.Case()
	d.Rules = convert(c.Normalize, func(rule normalize.Rule) string { return mask(rule.String()) })
	if len(runs) == 0 {
		return d, nil
	}
	d.Evaluator = evaluators(c, both, mask)
	d.Started, d.Finished = runs[0].Facts.Start.UTC(), runs[len(runs)-1].Facts.End.UTC()
	// An input that cannot be read has already made the case an error.
	d.InputsDigest, _ = p.suite.InputDigest(c)
	var outputs []provenanceRun
	use := provenanceUse{Env: t.Variables(runs[0])}
	for _, o := range runs {
		masked, err := t.Mask(o)
		if err != nil {
			return d, err
		}
		transcript, err := expect.Transcribe(masked, provenanceBytes)
		if err != nil {
			return d, err
		}
		use.add(o, masked, mask)
		outputs = append(outputs, provenanceRun{o.Facts.Start.UTC(), o.Facts.End.UTC(), transcript})
	}
	if len(use.Env)+len(use.Asked)+len(use.Models)+len(use.Prompts)+len(use.Tools) > 0 {
		d.Used = &use
	}
	if d.Outputs, err = marshal(outputs, "", ""); err != nil {
		return d, err
	}
	d.Inputs, err = marshal(t.Inputs(runs[0]), "", "")
	return d, err
}

func evaluators(c *cases.Case, both bool, mask func(string) string) []string {
	var list []string
	if both && !c.ExpectOnly {
		list = append(list, "compare")
	}
	for _, judge := range judges(c) {
		list = append(list, "judge: "+mask(cmp.Or(judge.Command, "human")))
	}
	if expectations(c) > len(judges(c)) {
		list = append(list, "expect")
	}
	return list
}

// Close writes the lines of the report's cases. A case that Inspect did not see,
// as in merged shards, has no inputs and outputs.
func (p *Provenance) Close(report *runner.Report) error {
	defer p.store.Close()
	if p.err != nil {
		return p.err
	}
	out := bufio.NewWriter(p.w)
	for _, r := range report.Cases {
		for _, side := range []string{"oracle", "candidate"} {
			if _, present := report.Run.SideOf(r, side); !present {
				continue
			}
			line, err := p.line(&report.Run, r, side)
			data, marshalErr := marshal(line, "", "")
			if err := errors.Join(err, marshalErr); err != nil {
				return err
			}
			out.Write(append(data, '\n')) // Flush returns any error.
		}
	}
	return out.Flush()
}

func (p *Provenance) line(run *runner.RunInfo, r *runner.Result, side string) (provenanceLine, error) {
	line := provenanceLine{
		Version: provenanceVersion, RunID: run.ID, RecordID: differ.Fingerprint(run.ID, r.ID, side), Lockstep: run.Lockstep,
		Command: run.Command, Suite: run.Suite, SuiteDigest: run.SuiteDigest, Case: r.ID, Family: r.Family, Severity: r.Severity,
		Side: side, Verdict: r.Verdict, Reason: r.Reason, Failures: r.Quirks, Differences: []runner.Difference{},
	}
	line.Program, _ = run.SideOf(r, side)
	result := r.Oracle
	if side == "candidate" {
		result, line.Failures, line.Hidden = r.Candidate, r.Failures, r.Hidden
		line.Differences = append(line.Differences, r.Differences...)
	}
	if result != nil {
		line.Seconds, line.Outcome, line.Score = result.Seconds, result.Outcome, result.Score
	}
	data, err := p.details[[2]string{r.ID, side}].Bytes()
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &line.provenanceDetail)
	}
	line.Rules, line.Evaluator = append([]string{}, line.Rules...), append([]string{}, line.Evaluator...)
	return line, err
}
