package expect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// MaxScore is the top of the scale on which cases are scored.
const MaxScore = 5

// Env is what an evaluation needs besides the observation. Any field may be
// left out, but for Judge when the contract has a judge.
type Env struct {
	Vars placeholder.Vars
	// StepVars, if set, takes the place of Vars in what is expected of one step.
	StepVars func(step int) placeholder.Vars
	// Mask hides secrets and places in whatever a Failure holds.
	Mask func(string) string
	// Normalized returns the observation after the case's rules. Fingerprints
	// are taken from it, so that noise which a rule covers does not move them.
	Normalized           func() (*observe.Observation, error)
	Refusal, Degradation *Spec
	Depth                int
	// Scored is set when the outcome decides a promotion. Every outage is then an error.
	Scored bool
	// Recorded reports whether a step ended as its "recorded" says, which names an outage too.
	Recorded func(step int) bool
	// Judge returns a nil score when a person has yet to give one, and then
	// says in reason how to. Step is empty for a judge of the whole case.
	Judge func(ctx context.Context, j Judge, step string) (score *float64, reason string, err error)
}

// Contract is all that is expected of one case.
type Contract struct {
	// Case is checked against the last step.
	Case *Spec
	// Steps has an entry, which may be nil, for each step of the case.
	Steps []*Spec
	// MustSucceed asks that every step succeed, if nothing else is expected.
	MustSucceed bool
}

// Count returns the number of expectations, without MustSucceed.
func (c Contract) Count() int {
	n := c.Case.Count()
	for _, spec := range c.Steps {
		n += spec.Count()
	}
	return n
}

// Evaluation is the result of checking one run against a contract.
type Evaluation struct {
	Held, Total int
	Failures    []Failure
	// Score is nil without expectations, and while a person has yet to give one.
	Score *float64
}

// Label returns "pass", "partial" or "fail".
func (o Evaluation) Label() string {
	switch o.Held {
	case o.Total:
		return "pass"
	case 0:
		return "fail"
	}
	return "partial"
}

// Combine joins the outcomes of repeated runs, and counts those that passed. A
// failure in any run is a failure, and the score is the mean.
func Combine(runs []Evaluation) (all Evaluation, passes int) {
	var sum float64
	scored := 0
	for _, run := range runs {
		all.Held += run.Held
		all.Total += run.Total
		if run.Held == run.Total {
			passes++
		}
		if run.Score != nil {
			sum += *run.Score
			scored++
		}
		earlier := all.Failures
		for _, f := range run.Failures {
			if !slices.ContainsFunc(earlier, func(g Failure) bool { return g.Fingerprint == f.Fingerprint }) {
				all.Failures = append(all.Failures, f)
			}
		}
	}
	if scored > 0 && scored == len(runs) {
		all.Score = new(sum / float64(scored))
	}
	return all, passes
}

// Evaluate checks an observation against a contract. It takes the raw observation, which still
// shows a leaked secret, or a frozen one. An error means that the suite or a judge is wrong,
// or that the side had an outage. The failures found before it are returned too.
func Evaluate(ctx context.Context, c Contract, o *observe.Observation, env Env) (Evaluation, error) {
	total := c.Count()
	e := newEvaluation(o, env)
	last := max(len(c.Steps), len(o.Steps), 1) - 1
	if err := e.outage(ctx, c, last); err != nil {
		return Evaluation{Failures: e.Failures}, err
	}
	switch {
	case total == 0 && !c.MustSucceed:
		return Evaluation{}, nil
	case e.cutShort(c, last):
		e.Total = max(total, 1)
	case total == 0:
		e.succeeds()
	default:
		for i, spec := range c.Steps {
			e.spec(ctx, spec, i, false)
		}
		e.spec(ctx, c.Case, last, true)
	}
	if e.err = cmp.Or(e.err, e.unread); e.err != nil {
		return Evaluation{Failures: e.Failures}, e.err
	}
	switch {
	case e.unscored:
	case e.judged > 0:
		e.Score = new(e.points / float64(e.judged))
	default:
		e.Score = new(MaxScore * float64(e.Held) / float64(e.Total))
	}
	return e.Evaluation, nil
}

// Holds reports whether the last step of o meets spec, judges aside. It is the
// test that eventually repeats.
func Holds(spec *Spec, o *observe.Observation, env Env) bool {
	if len(o.Steps) == 0 {
		return false
	}
	last := len(o.Steps) - 1
	if spec == nil {
		return o.Steps[last].Succeeded
	}
	if step := &o.Steps[last]; (step.Exit.Ending != observe.Exited || spec.holdsOnSilence() && step.Outage() != "") && !Allows(spec, step, env.Vars) {
		return false
	}
	e := newEvaluation(o, env)
	e.silent = true
	e.spec(context.Background(), spec.withoutJudges(), last, false)
	return e.err == nil && e.unread == nil && e.Held == e.Total
}

// Refuses reports whether the step at this index did not succeed, or matches
// the suite's refusal.
func Refuses(o *observe.Observation, step int, env Env) bool {
	if step < 0 || step >= len(o.Steps) || !o.Steps[step].Succeeded {
		return true
	}
	return fits(env.Refusal, o, step, env)
}

// fits reports whether a step matches the suite's refusal or degradation, which may be nil.
func fits(definition *Spec, o *observe.Observation, step int, env Env) bool {
	if definition == nil {
		return false
	}
	// One definition serves commands and endpoints, so each step is asked only for
	// the channels that it has.
	spec := *definition
	spec.Refuses, spec.Degrades, spec.Judges = nil, nil, nil
	if o.Steps[step].Response == nil {
		spec.Status, spec.Headers, spec.Body, spec.Answer = nil, nil, nil, nil
	} else {
		spec.Exit, spec.Stdout, spec.Stderr = nil, nil, nil
	}
	e := newEvaluation(o, env)
	e.silent = true
	e.spec(context.Background(), &spec, step, false)
	return e.err == nil && e.Total > 0 && e.Held == e.Total
}

// evaluation gathers the outcome of one observation.
type evaluation struct {
	Evaluation
	o   *observe.Observation
	env Env
	// err is the first fault; once it is set the outcome means nothing.
	err error
	// unread is the first ban that could not be checked. The other expectations still are.
	unread error
	// forbidding is set while a match would break an expectation, as under traffic.not_contains.
	forbidding bool
	// silent counts failures without describing them.
	silent bool
	// bansOnly reports only the text and requests that are forbidden.
	bansOnly   bool
	normalized *observe.Observation

	points   float64
	judged   int
	unscored bool
}

func newEvaluation(o *observe.Observation, env Env) *evaluation {
	if env.Mask == nil {
		env.Mask = func(text string) string { return text }
	}
	env.Depth = cmp.Or(env.Depth, observe.DefaultLimits().Depth)
	return &evaluation{o: o, env: env}
}

// place is where an expectation looks. Path is as the suite wrote it, so that
// it is the same in every run.
type place struct {
	channel, step, path string
}

// A violation describes a failed expectation. Its text is not masked yet.
type violation struct {
	category, expected, actual string
	// identity replaces expected and actual in the fingerprint, when they vary between runs or
	// omit some of the content.
	identity []string
	// searched is all the content that was searched. Fixing another bug may change it, so it makes
	// a separate, second part of the fingerprint.
	searched *string
}

// check counts one expectation. describe is called only when it is broken.
func (e *evaluation) check(at place, held bool, describe func() violation) {
	e.Total++
	if held {
		e.Held++
	} else if !e.silent && e.err == nil {
		e.report(at, describe())
	}
}

func (e *evaluation) report(at place, b violation) {
	if e.bansOnly && !strings.HasPrefix(b.expected, "not to ") && !strings.HasPrefix(b.expected, "no request ") && !strings.HasPrefix(b.expected, "no call ") {
		return
	}
	if b.identity == nil {
		b.identity = []string{b.expected, b.actual}
	}
	path := e.env.Mask(at.path)
	parts := []string{"expect", at.channel, at.step, path}
	for _, part := range b.identity {
		parts = append(parts, e.env.Mask(part))
	}
	fingerprint := differ.Fingerprint(parts...)
	if b.searched != nil {
		fingerprint += "-" + differ.Fingerprint(e.env.Mask(*b.searched))
	}
	e.Failures = append(e.Failures, Failure{
		Channel:     at.channel,
		Step:        at.step,
		Path:        path,
		Category:    b.category,
		Expected:    e.show(b.expected),
		Actual:      e.show(b.actual),
		Fingerprint: fingerprint,
	})
}

// SameBreach reports whether two fingerprints are of the same expectation, failing in the same
// way. The content around the failure may differ.
func SameBreach(a, b string) bool {
	first, _, hasTwoParts := strings.Cut(a, "-")
	return hasTwoParts && strings.HasPrefix(b, first+"-")
}

// show masks before it cuts: half a secret would no longer be recognized.
func (e *evaluation) show(text string) string {
	shown, _ := textdiff.Excerpt([]byte(e.env.Mask(text)))
	return cmp.Or(shown, "(empty)")
}

func (e *evaluation) fault(err error) {
	if e.err == nil && err != nil {
		e.err = fmt.Errorf("expect: %w", err)
	}
}

// stable returns the observation from which fingerprints are taken.
func (e *evaluation) stable() *observe.Observation {
	if e.normalized == nil {
		e.normalized = e.o
		if e.env.Normalized != nil {
			o, err := e.env.Normalized()
			e.fault(err)
			if o != nil {
				e.normalized = o
			}
		}
	}
	return e.normalized
}

// maskIfFrozen masks expected text for a frozen observation, which has labels in place of
// secrets and paths.
func (e *evaluation) maskIfFrozen(text string) string {
	if e.o.Facts.Masked {
		return e.env.Mask(text)
	}
	return text
}

func (e *evaluation) expand(template string) string {
	text, err := placeholder.Text(template, e.env.Vars)
	e.fault(err)
	return e.maskIfFrozen(text)
}

// spec checks one expect block against the step at index i.
func (e *evaluation) spec(ctx context.Context, s *Spec, i int, wholeCase bool) {
	if s == nil {
		return
	}
	if e.env.StepVars != nil {
		e.env.Vars = e.env.StepVars(i)
	}
	e.exit(s.Exit, i)
	e.status(s.Status, i)
	e.refuses(s.Refuses, i)
	e.degrades(s.Degrades, i)
	e.streams(s, i)
	e.headers(s.Headers, i)
	e.files(s.Files)
	e.state(s.State)
	step, steps, requests := e.o.Steps[i].ID, e.o.Steps[i:i+1], e.o.Steps[i].Requests
	if wholeCase {
		step, steps, requests = "", e.o.Steps, nil
	}
	e.traffic(s.Traffic, step, requests)
	e.calls(s.Calls, step)
	e.within(s.Within, step, steps)
	for n, j := range s.Judges {
		e.judge(ctx, j, n, step)
	}
}
