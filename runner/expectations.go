package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// contract returns what the case expects, and whether that is anything.
func (t *Trial) contract() (expect.Contract, bool) {
	contract := expect.Contract{Case: t.c.Expect, MustSucceed: t.session.mode.oracle == "" || t.c.ExpectOnly}
	stated := t.c.Expect != nil
	for _, step := range t.c.Steps {
		stated = stated || step.Expect != nil
		contract.Steps = append(contract.Steps, step.Expect)
	}
	return contract, stated || contract.MustSucceed
}

// Failures returns the expectations that an observation of this trial breaks:
// with an error, those that were found before it.
func (t *Trial) Failures(ctx context.Context, o *Observation) ([]Failure, error) {
	contract, stated := t.contract()
	if !stated {
		return nil, nil
	}
	j := &judgement{Trial: t, result: &Result{ID: t.session.masker.Text(t.c.ID)}}
	return j.evaluate(ctx, contract, roleCandidate, []*Observation{o}, &SideResult{})
}

// checkExpectations evaluates the case's expectations on each run of each side.
func (j *judgement) checkExpectations(ctx context.Context) (err error) {
	j.noteProxyUse()
	defer func() { err = cmp.Or(err, j.checkTunnels()) }()
	contract, stated := j.contract()
	if !stated && !j.scored(roleOracle) {
		return nil
	}
	r := j.result
	if r.Quirks, err = j.evaluate(ctx, contract, roleOracle, j.oracle, r.Oracle); err != nil {
		return err
	}
	r.Failures, err = j.evaluate(ctx, contract, roleCandidate, j.candidate, r.Candidate)
	return err
}

// scored reports whether an outage of this side could mislead the gate. One of the
// champion lowers the bar. One of the challenger in a functional or edge case counts against it.
func (t *Trial) scored(role string) bool {
	return t.session.options.Command == "gate" && (role == roleOracle || t.c.Family == "safety" || t.c.Family == "quality")
}

func (j *judgement) evaluate(ctx context.Context, contract expect.Contract, role string, runs []*Observation, summary *SideResult) ([]Failure, error) {
	if len(runs) == 0 {
		return nil, nil
	}
	var evaluations []expect.Evaluation
	for i, o := range runs {
		vars := j.sideVariables(role, o)
		env := j.expectEnv(vars, o)
		env.Scored = j.scored(role)
		env.StepVars = func(i int) placeholder.Vars { return j.underLogin(j.loginOf(&j.c.Steps[i]), vars) }
		env.Recorded = func(i int) bool { return j.c.Steps[i].Recorded != nil && j.endsAsRecorded(o, i) }
		env.Normalized = sync.OnceValues(func() (*Observation, error) {
			result, err := j.session.masker.Apply(ctx, j.c.Normalize, o, o, j.NormalizeOptions())
			return result.Oracle, err
		})
		env.Judge = func(ctx context.Context, judge expect.Judge, step string) (*float64, string, error) {
			masked, err := j.Mask(o)
			if err != nil {
				return nil, "", err
			}
			subject := expect.Subject{ID: j.result.ID, Notes: j.mask(j.c.Notes), Inputs: j.Inputs(o), Side: role, Step: step, Normalized: env.Normalized}
			if role == roleOracle {
				subject.ID = j.session.masker.Text(j.c.OracleID())
			}
			return j.session.panel.Score(context.WithValue(ctx, judgeVariables{}, vars), judge, subject, masked)
		}
		result, err := expect.Evaluate(ctx, contract, o, env)
		if err != nil {
			found, _ := expect.Combine(append(evaluations, result))
			if _, ok := errors.AsType[*expect.OutageError](err); ok {
				return found.Failures, fmt.Errorf("%s: %s", role, env.Mask(err.Error()))
			}
			return found.Failures, fmt.Errorf("%s: expect: %s", role, env.Mask(err.Error()))
		}
		if result.Total == 0 {
			continue
		}
		if v := j.runs[o]; v != nil && !v.called {
			summary.Uncalled = true
		}
		if role == roleCandidate && result.Held < result.Total {
			j.failed = append(j.failed, i)
		}
		evaluations = append(evaluations, result)
	}
	if len(evaluations) == 0 {
		return nil, nil
	}
	all, passes := expect.Combine(evaluations)
	summary.Outcome, summary.Score, summary.Runs, summary.Passes = all.Label(), all.Score, len(runs), passes
	return all.Failures, nil
}

func (t *Trial) expectEnv(vars placeholder.Vars, o *Observation) expect.Env {
	s := t.session
	masker := sync.OnceValue(func() func(string) string {
		if !o.Facts.Masked {
			return s.masker.For(o)
		}
		// The expectations of a frozen side were expanded with the paths of this run.
		today := *o
		today.Facts.Places = s.places
		return s.masker.For(&today)
	})
	return expect.Env{
		Vars:        vars,
		Mask:        func(text string) string { return masker()(text) },
		Refusal:     s.suite.Refusal,
		Degradation: s.suite.Degradation,
		Depth:       s.suite.Limits.Depth,
	}
}

// judgeVariables is the context key of the placeholders for a judge's script:
// one panel serves every case, so that it reads people's scores once.
type judgeVariables struct{}

func (s *Session) newPanel() *expect.Panel {
	return &expect.Panel{
		Dir:        s.suite.Dir,
		ScoresPath: s.suite.Gate.Scores,
		Run: func(ctx context.Context, script string, stdin []byte) ([]byte, error) {
			return s.hostScript(script, ctx.Value(judgeVariables{}).(placeholder.Vars)).exchange(ctx, judgeTimeout, stdin)
		},
	}
}
