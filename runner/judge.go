package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/redact"
)

// judgement holds the runs of a case while its verdict is worked out.
type judgement struct {
	*Trial
	result *Result
	// oracle and candidate hold a raw observation for each run.
	oracle, candidate []*Observation
	// shown is the comparison whose observations a report outlines.
	shown Comparison
	// differing holds each run that found a difference which no earlier run did.
	differing []differingRun
	// disagreed and failed hold the numbers, from 0, of the candidate's runs that had a difference
	// or broke an expectation.
	disagreed, failed []int
	// cleanupErr is a failed cleanup, or an oracle that did not end as recorded: the
	// sides can still be compared, but the case cannot pass.
	cleanupErr error
}

// differingRun is one run of both sides, whose differences are Result.Differences[from:to].
type differingRun struct {
	Comparison
	oracle   *Observation
	from, to int
}

// Judge runs the case on both sides and gives its verdict.
func (t *Trial) Judge(ctx context.Context) *Result {
	started := time.Now()
	c := t.c
	j := &judgement{Trial: t, result: &Result{
		// Pins are stored under the masked id.
		ID: t.session.masker.Text(c.ID), File: c.Position.File, Line: c.Position.Line, Tags: c.Tags, Surface: c.Surface,
		Family: c.Family, Severity: c.Severity, FailureIDs: c.FailureIDs, Differences: []Difference{}, CandidateName: c.Candidate,
	}}
	r := j.result
	if err := errors.Join(guard(func() error { return j.decideWithStore(ctx) }), j.cleanupErr); err != nil {
		r.Verdict, r.Reason, r.BothFailed, r.Outage = Error, j.mask(err.Error()), false, ""
	}
	r.Seconds = time.Since(started).Seconds()
	if err := guard(func() error { return j.publish(ctx) }); err != nil {
		r.Verdict, r.Reason = Error, strings.TrimSpace(r.Reason+"\n"+j.mask(err.Error()))
	}
	redact.Fields(t.session.masker, r)
	j.save(ctx)
	return r
}

// guard turns a panic into an error, so that it costs one case and not the run.
func guard(fn func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.New(panicText(cause))
		}
	}()
	return fn()
}

func panicText(cause any) string {
	return fmt.Sprintf("lockstep panicked; please report this: %v\n%s", cause, debug.Stack())
}

// mask hides whatever any run of the case makes secret.
func (j *judgement) mask(text string) string {
	for _, o := range slices.Concat(j.oracle, j.candidate) {
		if len(o.Facts.Captures)+len(o.Facts.Sent) > 0 {
			text = j.session.masker.For(o)(text)
		}
	}
	return j.session.masker.Text(text)
}

func (j *judgement) decide(ctx context.Context) error {
	r, s := j.result, j.session
	if reason := j.Skip(ctx); reason != "" {
		r.Verdict, r.Reason = Skipped, reason
		return ctx.Err()
	}
	// Neither side runs unless both can, since a run may not be free of effects.
	for _, side := range s.sides {
		if side.startErr != nil && j.uses(side) {
			return side.startErr
		}
	}
	if err := j.observeBoth(ctx); err != nil {
		return err
	}
	compared := s.oracle != nil && !j.c.ExpectOnly
	if compared {
		if err := j.compareSteps(ctx); err != nil {
			return err
		}
		if err := j.compare(ctx); err != nil {
			return err
		}
	}
	if err := j.checkExpectations(ctx); err != nil {
		return err
	}
	j.applyMinPasses()
	if err := j.applyPins(ctx); err != nil {
		return err
	}
	if err := j.runFurther(ctx); err != nil {
		return err
	}
	if err := j.recheck(ctx); err != nil {
		return err
	}
	r.Verdict = verdict(r, compared)
	return j.noteAgreedFailure()
}

// repeats returns how often each side runs.
func (j *judgement) repeats() int {
	s := j.session
	times := max(cmp.Or(s.options.Runs, j.c.Repeat), 1)
	switch {
	case times == 1 || s.mode.repeat:
	case s.mode.study:
		return 1
	case !s.repeatable(j.c) && !j.allowLive():
		j.hint("the case is live or may change a reused server, so it ran once and not %d times; \"live: false\" or --allow-live allows more", times)
		return 1
	}
	return times
}

func (j *judgement) observeBoth(ctx context.Context) error {
	s := j.session
	for range j.repeats() {
		var first, second observation
		together := j.waitsTogether()
		if together {
			first, second = j.observeTogether(ctx)
		} else if s.oracle != nil {
			first.o, first.err = j.Observe(ctx, s.oracle)
		}
		if s.oracle != nil {
			o, err := j.addRun(first, &j.oracle, &j.result.Oracle)
			if err != nil {
				return err
			}
			// Expectations can be checked on an oracle that did not finish, but nothing can be
			// compared with it.
			if !j.c.ExpectOnly {
				if err := j.incompleteOracle(o); err != nil {
					return err
				}
			}
		}
		if !together {
			second.o, second.err = j.Observe(ctx, j.candidateSide())
		}
		if _, err := j.addRun(second, &j.candidate, &j.result.Candidate); err != nil {
			return err
		}
	}
	return nil
}

func (j *judgement) addRun(run observation, runs *[]*Observation, summary **SideResult) (*Observation, error) {
	o, err := run.o, run.err
	if o == nil {
		return nil, err
	}
	// Each repeat may give the same error.
	if err != nil && (j.cleanupErr == nil || !strings.Contains(j.cleanupErr.Error(), err.Error())) {
		j.cleanupErr = errors.Join(j.cleanupErr, err)
	}
	*runs = append(*runs, o)
	if *summary == nil {
		*summary = &SideResult{}
	}
	sum, seconds := *summary, 0.0
	for _, step := range o.Steps {
		seconds += step.Elapsed.Seconds()
	}
	sum.addUsage(o, len(*runs), j.measuresProcesses(o))
	sum.Alive = sum.Alive || j.Alive(o)
	sum.Seconds += (seconds - sum.Seconds) / float64(len(*runs))
	return o, nil
}

func (j *judgement) incompleteOracle(o *Observation) error {
	step := o.Incomplete()
	if step == nil {
		return nil
	}
	var why string
	switch step.Exit.Ending {
	case observe.TimedOut:
		var timeout time.Duration
		if n := len(o.Steps) - 1; n < len(j.c.Steps) {
			timeout = j.timeout(&j.c.Steps[n])
		}
		why = fmt.Sprintf("timed out after %v; raise \"timeout\" if it needs longer", timeout)
	case observe.OverLimit:
		why = fmt.Sprintf("passed the limit %s; raise it under \"limits\" in the suite", step.Exit.Detail)
	default:
		why = step.Exit.Detail
	}
	if v := j.runs[o]; v != nil {
		why += v.tail(step.Stdout.Bytes, step.Stderr.Bytes)
	}
	return fmt.Errorf("oracle: step %s: %s", step.ID, why)
}

func (j *judgement) compare(ctx context.Context) error {
	r, rules := j.result, j.c.Normalize
	// all sums up the runs, so that a rule is credited once for the case.
	all, compared := Comparison{matched: make([]bool, len(rules))}, false
	for i, oracle := range j.oracle {
		equal := plainlyEqual(oracle, j.candidate[i])
		// Most cases end here, without masks or rules having been run.
		if equal && !j.session.rules.mustRun(rules) {
			continue
		}
		comparison, err := j.compareTimes(ctx, oracle, j.candidate[i])
		if err != nil {
			return err
		}
		if equal {
			comparison.Differences, comparison.Hidden = nil, nil
		}
		compared, all.Hidden = true, append(all.Hidden, comparison.Hidden...)
		for n := range min(len(rules), len(comparison.matched)) {
			all.matched[n] = all.matched[n] || comparison.matched[n]
		}
		if len(comparison.Differences) > 0 {
			j.disagreed = append(j.disagreed, i)
		}
		known := len(r.Differences)
		if known == 0 {
			j.shown = comparison
			if len(comparison.Differences) > 0 || len(r.Hidden) == 0 {
				r.Hidden = comparison.Hidden
			}
		}
		r.Differences = union(r.Differences, comparison.Differences, func(d Difference) string { return d.Fingerprint })
		if len(r.Differences) > known {
			j.differing = append(j.differing, differingRun{comparison, oracle, known, len(r.Differences)})
		}
	}
	if n := len(j.candidate); n > 1 {
		r.Candidate.Agreement = new(1 - float64(len(j.disagreed))/float64(n))
	}
	if compared {
		j.session.rules.note(rules, all, j.session.masker)
	}
	return nil
}

// union adds the items of found that known lacks. An item that occurs in every repeat
// is listed only as often as it occurs in one.
func union[T Difference | Failure](known, found []T, fingerprint func(T) string) []T {
	if len(known) == 0 && len(found) > 0 {
		return found
	}
	seen := map[string]int{}
	for _, item := range known {
		seen[fingerprint(item)]++
	}
	for _, item := range found {
		if seen[fingerprint(item)]--; seen[fingerprint(item)] < 0 {
			known = append(known, item)
		}
	}
	return known
}

func unpinned(d Difference) bool { return d.Pin == nil }

func confirmed(d Difference) bool { return d.Pin == nil && !d.Noisy }

func noisy(d Difference) bool { return d.Noisy }

// extraRechecks are added to the default once the oracle has shown noise.
const extraRechecks = 4

// rechecks returns how often the case asks to be run again.
func (j *judgement) rechecks() int {
	times := 1
	for _, set := range []*int{j.c.Recheck, j.session.options.Recheck} {
		if set != nil {
			times = *set
		}
	}
	return times
}

// recheck runs the oracle again, to see whether it differs from itself where
// the candidate differs from it.
func (j *judgement) recheck(ctx context.Context) error {
	s, r, times := j.session, j.result, j.rechecks()
	if !slices.ContainsFunc(r.Differences, unpinned) || times == 0 || j.underMargin() || s.reuse || s.oracle.Info().Kind == "frozen" {
		return nil
	}
	if s.live(j.c) && !j.allowLive() {
		j.hint("the case is live, so the oracle was not run again to look for noise; \"live: false\" or --allow-live allows it")
		return nil
	}
	runs := slices.Clone(j.oracle)
	for _, repeat := range j.oracle {
		if err := j.markNoise(ctx, repeat); err != nil {
			return err
		}
	}
	// An oracle that is noisy in one place may have repeated a small random value in another.
	extra := 0
	if j.c.Recheck == nil && s.options.Recheck == nil {
		extra = extraRechecks
	}
	for done := 0; done < times && slices.ContainsFunc(r.Differences, confirmed); done++ {
		again, err := j.Observe(ctx, s.oracle)
		// A stored run has the extra rechecks only if its own verdict needed them.
		if errors.Is(err, errNotStored) && done >= j.rechecks() {
			break
		}
		if again != nil {
			j.cleanupErr = errors.Join(j.cleanupErr, err)
			err = j.incompleteOracle(again)
		}
		if err != nil {
			return fmt.Errorf("on the recheck, %w", err)
		}
		if !observe.Equal(j.oracle[0], again) {
			runs = append(runs, again)
		}
		if err := j.markNoise(ctx, again); err != nil {
			return err
		}
		if extra > 0 && slices.ContainsFunc(r.Differences, noisy) {
			extra, times = extra-1, times+1
		}
	}
	if slices.ContainsFunc(r.Differences, noisy) {
		j.suggest(ctx, runs)
	}
	return nil
}

// markNoise marks the differences that lie where again, another run of the oracle,
// differs from the oracle. Each is judged against the run that found it, so that
// noise in one run cannot excuse a wrong result in another.
func (j *judgement) markNoise(ctx context.Context, again *Observation) error {
	for _, run := range j.differing {
		differences := j.result.Differences[run.from:run.to]
		if again == run.oracle || !slices.ContainsFunc(differences, confirmed) || observe.Equal(run.oracle, again) {
			continue
		}
		self, err := j.session.masker.Apply(ctx, j.c.Normalize, run.oracle, again, j.NormalizeOptions())
		if err != nil {
			return err
		}
		if observe.Equal(self.Oracle, self.Candidate) {
			continue
		}
		if err := differ.MarkNoise(differences, run.Oracle, run.Candidate, self.Candidate, j.given()...); err != nil {
			return err
		}
	}
	return nil
}

func verdict(r *Result, compared bool) Verdict {
	switch {
	case slices.ContainsFunc(r.Differences, confirmed):
		return Differs
	case slices.ContainsFunc(r.Differences, unpinned):
		return Noisy
	case slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Pin == nil }):
		return Failed
	case len(r.Differences)+len(r.Failures) > 0:
		return Known
	case len(r.Stale) > 0:
		return Fixed
	case compared:
		return Same
	}
	return Passed
}
