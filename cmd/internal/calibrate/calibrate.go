// Package calibrate runs the oracle repeatedly, and finds and verifies rules for
// its noise. It never runs the candidate.
package calibrate

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

const (
	// DefaultRuns finds output that has two equally likely values in 31 of 32 cases.
	DefaultRuns = 6
	// clockGap separates the first run of a case from the others, so that a clock
	// that shows seconds has moved.
	clockGap = 1100 * time.Millisecond
	// batchSize is how many cases share one wait, and how many first runs are held at once.
	batchSize = 500
	// maxRounds is how often rules are inferred again when fresh runs differ under them.
	maxRounds = 4
)

// Run calibrates the selected cases, inferring rules from so many runs of each
// and verifying them on as many more.
func Run(ctx context.Context, suite *cases.Suite, options runner.Options, runs int) (*Calibration, error) {
	if runs < 2 {
		return nil, errors.New("noise shows only between two or more runs")
	}
	if suite.Oracle.Frozen != "" {
		return nil, errors.New("a frozen oracle never varies; give --oracle the program itself")
	}
	options.OracleOnly, options.Study = true, true
	session, err := runner.Open(ctx, suite, options)
	if err != nil {
		return nil, err
	}
	c := &calibrator{session: session, options: options, runs: runs, rules: map[string][]normalize.Rule{}}
	for _, original := range session.Cases() {
		c.states = append(c.states, newCaseState(suite, original))
	}
	for states := range slices.Chunk(c.states, batchSize) {
		if err := c.runBatch(ctx, states); ctx.Err() != nil {
			break
		} else if err != nil {
			return nil, errors.Join(err, session.Close())
		}
	}
	results := make([]*runner.Result, len(c.states))
	for i, s := range c.states {
		if s.result.Verdict != "" {
			results[i] = s.result
		}
	}
	return &Calibration{Report: session.Finish(ctx, results), Rules: c.rules}, nil
}

type calibrator struct {
	session *runner.Session
	options runner.Options
	runs    int
	states  []*caseState
	// stopped is set by the first failure under FailFast.
	stopped atomic.Bool

	mu    sync.Mutex
	rules map[string][]normalize.Rule
	done  int
}

// caseState is one case under calibration.
type caseState struct {
	// c is a copy, whose rules follow what has been proposed: a replay matches
	// requests by them.
	c *cases.Case
	// given are the rules that the suite's author wrote.
	given  []normalize.Rule
	first  *runner.Observation
	result *runner.Result
}

func newCaseState(suite *cases.Suite, original *cases.Case) *caseState {
	c := *original
	c.Normalize = slices.DeleteFunc(slices.Clone(c.Normalize), func(r normalize.Rule) bool {
		return strings.HasPrefix(r.Source, filepath.Base(suite.NoisePath()))
	})
	return &caseState{c: &c, given: c.Normalize, result: &runner.Result{
		ID: c.ID, File: c.Position.File, Line: c.Position.Line, Tags: c.Tags, Surface: c.Surface,
		Family: c.Family, Severity: c.Severity, FailureIDs: c.FailureIDs, Differences: []runner.Difference{},
	}}
}

// runBatch runs every case once, and then each again once its first run is old
// enough. So the whole batch waits only once.
func (c *calibrator) runBatch(ctx context.Context, states []*caseState) (err error) {
	kept := new(observe.Store)
	defer func() { err = errors.Join(err, kept.Close()) }()
	phases := [...]func(context.Context, *caseState, *runner.Trial) error{
		func(ctx context.Context, s *caseState, t *runner.Trial) error { return c.begin(ctx, s, t, kept) },
		c.complete,
	}
	for _, phase := range phases {
		states = slices.DeleteFunc(slices.Clone(states), func(s *caseState) bool { return s.result.Verdict != "" })
		list := make([]*cases.Case, len(states))
		for i, s := range states {
			list[i] = s.c
		}
		err := c.session.Each(ctx, list, func(ctx context.Context, i int, t *runner.Trial) {
			if c.stopped.Load() {
				return
			}
			s, started := states[i], time.Now()
			err := phase(ctx, s, t)
			s.result.Seconds += time.Since(started).Seconds()
			if err != nil && ctx.Err() == nil {
				s.result.Verdict, s.result.Reason = runner.Error, c.session.Masker().For(s.first)(err.Error())
			}
			if s.result.Verdict != "" {
				c.publish(s)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *calibrator) publish(s *caseState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, mask := s.result, c.session.Masker().Text
	r.ID, s.first = mask(r.ID), nil
	if r.ID != s.c.ID && len(s.c.Normalize) > len(s.given) {
		r.Verdict, r.Reason = runner.Error, "its id holds a secret, so rules cannot be saved under it; give the case another id"
	}
	if r.Verdict == runner.Same || r.Verdict == runner.Noisy {
		c.rules[s.c.ID] = s.c.Normalize[len(s.given):]
		for _, rule := range c.rules[s.c.ID] {
			r.Suggested = append(r.Suggested, mask(rule.String()))
		}
	}
	if c.options.FailFast && (r.Verdict == runner.Noisy || r.Verdict == runner.Error) {
		c.stopped.Store(true)
	}
	if c.done++; c.options.Progress != nil {
		c.options.Progress(c.done, len(c.states), r)
	}
}

func (c *calibrator) begin(ctx context.Context, s *caseState, t *runner.Trial, kept *observe.Store) error {
	reason := t.Skip(ctx)
	switch {
	case reason != "":
	case s.c.ExpectOnly:
		reason = `it has "compare: false", so its noise does not count`
	case t.Live() && !c.options.AllowLive:
		reason = `it is live, and would be run many times; "live: false" or --allow-live allows it`
	}
	if reason != "" {
		if ctx.Err() == nil {
			s.result.Verdict, s.result.Reason = runner.Skipped, reason
		}
		return nil
	}
	runs, err := c.observe(ctx, s, t, 1)
	if err == nil {
		s.first, err = moveTo(kept, runs[0])
	}
	return err
}

// observe returns n fresh runs of the oracle.
func (c *calibrator) observe(ctx context.Context, s *caseState, t *runner.Trial, n int) (runs []*runner.Observation, err error) {
	for range n {
		o, err := t.Observe(ctx, c.session.Oracle())
		if err != nil {
			return nil, err
		}
		if s.result.Oracle == nil {
			s.result.Oracle = &runner.SideResult{}
		}
		if step := o.Incomplete(); step != nil {
			return nil, errors.New(c.session.Masker().For(o)(fmt.Sprintf("oracle: step %s did not run to its end: %s", step.ID, step.Exit)))
		}
		s.result.Oracle.Alive = s.result.Oracle.Alive || t.Alive(o)
		runs = append(runs, o)
	}
	return runs, nil
}

func (c *calibrator) complete(ctx context.Context, s *caseState, t *runner.Trial) error {
	// What "prepare" makes is the same for both sides of a case, and so is no noise.
	t.StartLike(s.first)
	runs, err := c.sample(ctx, s, t)
	if err != nil {
		return err
	}
	var uncovered []string
	var differences []runner.Difference
	for round, settled := 0, s.given; round < maxRounds; round++ {
		var proposed []normalize.Rule
		if proposed, uncovered, err = c.session.Masker().Infer(ctx, settled, runs, t.NormalizeOptions()); err != nil {
			return err
		}
		s.c.Normalize = slices.Concat(settled, proposed)
		if differences, err = firstDifferences(ctx, t, runs, s.c.Normalize); err != nil {
			return err
		}
		// A replay refused noisy requests that it can match now, so what followed
		// them in the runs so far says little.
		refused := len(differences) > 0 && s.c.Stub != nil && (s.c.Stub.Upstream != "" || s.c.Stub.UpstreamAnyHost)
		if len(proposed) == 0 || len(differences) > 0 && !refused {
			break
		}
		fresh, err := c.observe(ctx, s, t, c.runs)
		if err != nil {
			return err
		}
		if refused {
			runs, settled = nil, s.c.Normalize
		}
		runs = append(runs, fresh...)
		if differences, err = firstDifferences(ctx, t, append(runs[:1:1], fresh...), s.c.Normalize); err != nil {
			return err
		}
		if len(differences) == 0 {
			break
		}
	}
	s.conclude(differences, uncovered)
	slices.SortFunc(runs, func(a, b *runner.Observation) int { return a.Facts.Start.Compare(b.Facts.Start) })
	if t.Keep(runs, nil); c.options.Inspect != nil {
		c.options.Inspect(t, s.result, runs, nil)
	}
	return nil
}

// sample returns runs that are spread over more than a second, and all in one
// place, as the two sides of a case are.
func (c *calibrator) sample(ctx context.Context, s *caseState, t *runner.Trial) ([]*runner.Observation, error) {
	if err := waitUntil(ctx, s.first.Facts.End.Add(clockGap)); err != nil {
		return nil, err
	}
	runs, err := c.observe(ctx, s, t, c.runs-1)
	if err != nil {
		return nil, err
	}
	all := append(runs, s.first)
	if slices.Equal(s.first.Facts.Places, runs[0].Facts.Places) {
		return all, nil
	}
	// The first run was in another worker's sandbox. Use it only if it shows no new
	// difference, since one could be due to the place, such as a hash of the path.
	var rules []normalize.Rule
	if len(runs) > 1 {
		if rules, _, err = c.session.Masker().Infer(ctx, s.given, runs, t.NormalizeOptions()); err != nil {
			return nil, err
		}
	}
	differences, err := firstDifferences(ctx, t, []*runner.Observation{runs[0], s.first}, slices.Concat(s.given, rules))
	if err != nil || len(differences) == 0 {
		return all, err
	}
	if err := waitUntil(ctx, runs[0].Facts.End.Add(clockGap)); err != nil {
		return nil, err
	}
	late, err := c.observe(ctx, s, t, 1)
	return append(runs, late...), err
}

func (s *caseState) conclude(differences []runner.Difference, uncovered []string) {
	r := s.result
	if r.Verdict = runner.Same; len(differences) == 0 {
		return
	}
	r.Verdict, r.Differences, r.Notes = runner.Noisy, differences, s.c.Notes
	for i := range differences {
		differences[i].Noisy = true
	}
	r.Reason = "the rules that were found did not hold on fresh runs"
	if len(uncovered) > 0 {
		r.Reason = "no narrow rule covers the noise in " + strings.Join(uncovered, ", ")
	}
	r.Hints = append(r.Hints, `both sides above are runs of the oracle: make it deterministic (a seed, a fixed clock), write a rule with a reason, or use "compare: false" with "expect"`)
}

// firstDifferences compares the first run with each of the others, until one differs.
func firstDifferences(ctx context.Context, t *runner.Trial, runs []*runner.Observation, rules []normalize.Rule) ([]runner.Difference, error) {
	runs, _, err := normalize.RestoreZeros(t.Store(), rules, runs...)
	if err != nil {
		return nil, err
	}
	for _, run := range runs[1:] {
		if observe.Equal(runs[0], run) {
			continue
		}
		if comparison, err := t.Compare(ctx, runs[0], run, rules); err != nil || len(comparison.Differences) > 0 {
			return comparison.Differences, err
		}
	}
	return nil, nil
}

func waitUntil(ctx context.Context, when time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(when)):
		return nil
	}
}

// moveTo returns a copy of what is compared in an observation, with its blobs
// in a store that outlives the trial.
func moveTo(store *observe.Store, o *runner.Observation) (moved *runner.Observation, err error) {
	moved = observe.Clone(o)
	moved.Facts.Recording = nil
	slots := slices.Collect(observe.Slots(moved))
	if made := o.Facts.Prepared; made != nil {
		moved.Facts.Prepared = &observe.Prepared{Files: slices.Clone(made.Files), Places: made.Places}
		slots = slices.AppendSeq(slots, observe.Slots(&observe.Observation{Files: moved.Facts.Prepared.Files}))
	}
	for _, s := range slots {
		if c := s.Content; c != nil && c.Bytes.Len() > 0 {
			if c.Bytes, err = store.Save(c.Bytes.Reader()); err != nil {
				return nil, err
			}
		}
	}
	return moved, nil
}

// Calibration is what a calibration found.
type Calibration struct {
	// Report has the verdict same for a case whose runs agree under its Suggested
	// rules, and noisy for one whose noise no narrow rule covers.
	Report *runner.Report
	// Rules has an entry, which may be empty, for each case that was calibrated.
	Rules map[string][]normalize.Rule
}

// Proposed counts the rules.
func (c *Calibration) Proposed() (n int) {
	for _, rules := range c.Rules {
		n += len(rules)
	}
	return n
}

// Sound reports whether the rules may replace older ones. An interrupted run
// or a dead oracle would make every case look free of noise, or leave it out.
func (c *Calibration) Sound() bool {
	return !c.Report.Run.Partial && len(c.Rules) > 0 &&
		!slices.ContainsFunc(c.Report.Notices, func(n runner.Notice) bool { return n.Kind == "dead-oracle" })
}

// Summary says in a few words what was proposed.
func (c *Calibration) Summary() string {
	cases := 0
	for _, rules := range c.Rules {
		cases += min(len(rules), 1)
	}
	if cases == 0 {
		return "no rule is proposed"
	}
	return phrase.Count(c.Proposed(), "rule") + " proposed for " + phrase.Count(cases, "case")
}
