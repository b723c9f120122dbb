package selftest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

// findings is what the mutants of one case showed.
type findings struct {
	mutants []Mutant
	vacuous []string
	notices []runner.Notice
}

func (f findings) fails(r *runner.Result) bool {
	quiet := r.Verdict == runner.Same || r.Verdict == runner.Passed || r.Verdict == runner.Skipped
	return !quiet || slices.ContainsFunc(f.notices, func(n runner.Notice) bool { return n.Exit != 0 }) ||
		slices.ContainsFunc(f.mutants, func(m Mutant) bool { return m.Status == Survived })
}

// exam puts one case to the test.
type exam struct {
	planner
	findings
	study *study
	trial *runner.Trial
	id    string
	// confirmed is set once the oracle has been run often enough to trust a survivor.
	confirmed bool
}

func (s *study) examine(ctx context.Context, index int, t *runner.Trial) (*runner.Result, findings) {
	c, hide := t.Case(), s.session.Masker().Text
	if t.Live() && !s.options.AllowLive && t.Skip(ctx) == "" {
		return &runner.Result{
			ID: hide(c.ID), Verdict: runner.Skipped, File: c.Position.File, Line: c.Position.Line,
			Tags: c.Tags, Surface: c.Surface, Family: c.Family, Severity: c.Severity, Differences: []runner.Difference{},
			Reason: `the case is live, and selftest would run it many times; "live: false" or --allow-live allows it`,
		}, findings{}
	}
	r := t.Judge(ctx)
	runs := s.takeRuns(t)
	// Where the oracle differs from itself, any mutant would seem to be caught.
	if r.Verdict != runner.Same && r.Verdict != runner.Passed {
		return r, findings{}
	}
	e := &exam{study: s, trial: t, id: r.ID, planner: planner{
		c: c, oracle: s.suite.Oracle, rules: c.Normalize, runs: runs,
		mask: s.session.Masker().For(runs[0]), store: t.Store(),
	}}
	if err := e.run(ctx, index); err != nil {
		r.Verdict, r.Reason = runner.Error, e.mask(err.Error())
	}
	return r, e.findings
}

func (e *exam) run(ctx context.Context, index int) error {
	if !e.c.ExpectOnly {
		if err := e.mutate(ctx); err != nil {
			return err
		}
	}
	for _, m := range e.study.own {
		if err := m.try(ctx, e, index); err != nil {
			return err
		}
	}
	return e.tryIdle(ctx)
}

func (e *exam) mutate(ctx context.Context) error {
	self, err := e.trial.Compare(ctx, e.runs[0], e.runs[0], e.rules)
	if err != nil {
		return err
	}
	e.normalized = self.Oracle
	targets := e.targets()
	if faithful, err := e.tryUnmutated(ctx, targets); !faithful {
		return err
	}

	// There is one mutant of each kind, and one more for each rule that hides that kind.
	const attempts = 3
	type kind struct {
		name string
		rule *normalize.Rule
	}
	tried, listed := map[kind]int{}, map[kind]int{}
	allowance := e.newAllowance()
	for _, t := range targets {
		if done := tried[kind{t.name, nil}] >= attempts; done && len(e.rules) == 0 || !allowance.admits(t, done) {
			continue
		}
		rule, worthwhile, err := e.rehearse(ctx, t)
		if err != nil {
			return err
		}
		k := kind{t.name, rule}
		if !worthwhile || tried[k] >= attempts {
			allowance.noteHidden(t, rule)
			continue
		}
		if stable, err := e.stable(ctx, t, rule); err != nil {
			return err
		} else if !stable {
			continue
		}
		m, err := e.launch(ctx, t, rule)
		if err != nil {
			return err
		}
		if m == nil {
			continue
		}
		// Of the inconclusive mutants of a kind, only the last is worth a line.
		if i, ok := listed[k]; ok {
			e.mutants[i] = *m
		} else {
			listed[k], e.mutants = len(e.mutants), append(e.mutants, *m)
		}
		if tried[k]++; m.Status != Inconclusive || m.Reason == reasonTimeout {
			tried[k] = attempts
		}
	}
	if e.untried > 0 {
		notice := runner.Notice{Kind: "untried", Text: fmt.Sprintf(
			"%s: %d changes that its rules may hide were not tried, so a survivor may have been missed; a case with less output tests them all", e.id, e.untried)}
		if e.study.options.Strict {
			notice.Exit = 1
		}
		e.notices = append(e.notices, notice)
	}
	return ctx.Err()
}

// shows reports whether a comparison has a difference where a target lies.
func (e *exam) shows(comparison runner.Comparison, t target) bool {
	return slices.ContainsFunc(comparison.Differences, func(d runner.Difference) bool {
		return d.Channel == t.channel && (t.step == anyStep || d.Step == e.runs[0].Steps[t.step].ID)
	})
}

// rehearse returns the rule that would hide a target, if any. A target is not
// worthwhile if it would be no difference whatever the rules.
func (e *exam) rehearse(ctx context.Context, t target) (rule *normalize.Rule, worthwhile bool, err error) {
	original, changed := observe.Clone(e.runs[0]), observe.Clone(e.runs[0])
	t.rehearse(changed)
	// A database's files would cost every rehearsal a second, and decide none.
	for i, f := range original.Files {
		if f.Content.Bytes.Len() <= mutatedBytes {
			continue
		}
		if other := findFile(changed, f.Path); other != nil {
			original.Files[i].Content, other.Content = observe.Content{}, observe.Content{}
		}
	}
	hides := func(rules []normalize.Rule) bool {
		// A filter may refuse what a mutant makes. That is for the real one to show.
		comparison, err := e.trial.Compare(ctx, original, changed, rules)
		return err == nil && !e.shows(comparison, t)
	}
	if !hides(e.rules) {
		return nil, true, ctx.Err()
	}
	if len(e.rules) == 0 || hides(nil) {
		return nil, false, ctx.Err()
	}
	for i := range e.rules {
		if (rule == nil || declares(&e.rules[i], t)) && hides(e.rules[i:i+1]) {
			if rule = &e.rules[i]; declares(rule, t) {
				break
			}
		}
	}
	for i := 1; rule == nil; i++ {
		if i == len(e.rules) || hides(e.rules[:i]) {
			rule = &e.rules[i-1] // no rule hides it alone, and this one completes the work
		}
	}
	// These presets hide only what belongs to one run, which is noise by definition.
	return rule, rule.Preset != "now" && rule.Preset != "pid", ctx.Err()
}

// declares reports whether a rule owns up to hiding a target.
func declares(rule *normalize.Rule, t target) bool {
	// All that ansi can hide is an escape sequence, which is what it was asked to.
	if rule.Reason != "" || rule.Preset == "ansi" {
		return true
	}
	// To compare as data is to ignore white space, and a JSONPath rule implies that.
	asData := rule.Mask+rule.Ignore+rule.Unordered+rule.Tolerance != ""
	return t.order.Op == mutation.FinalNewline &&
		(asData || slices.Contains([]string{"trailing_space", "crlf", "sort_lines", "json", "yaml"}, rule.Preset))
}

// stable reports whether the oracle's runs agree on a target. Two runs may agree
// on a clock or a duration by chance, so it takes more to accuse a rule.
func (e *exam) stable(ctx context.Context, t target, rule *normalize.Rule) (bool, error) {
	agree := func() bool {
		first := t.read(e.runs[0])
		// A mask can only take a whole value, so any noise in the value calls for it.
		whole := rule != nil && rule.Mask != "" && t.field != nil
		return !slices.ContainsFunc(e.runs[1:], func(o *observe.Observation) bool { return t.read(o) != first || whole && !t.field(o) })
	}
	if rule == nil || declares(rule, t) || e.confirmed || t.order.Swap.Old == "" || !agree() {
		return agree(), nil
	}
	const (
		moreRuns = 6
		tick     = 1100 * time.Millisecond
	)
	e.confirmed = true
	for i := range moreRuns {
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(time.Until(e.runs[0].Facts.End.Add(tick * time.Duration(i) / (moreRuns - 1)))):
		}
		o, err := e.trial.Observe(ctx, e.study.session.Oracle())
		if err != nil {
			return false, err
		}
		e.runs = append(e.runs, o)
	}
	return agree(), nil
}

// tryUnmutated reports whether the machinery of the mutants changes nothing by itself.
func (e *exam) tryUnmutated(ctx context.Context, targets []target) (bool, error) {
	o, err := e.observe(ctx, func(step int) *mutation.Order {
		order := &mutation.Order{}
		for _, t := range targets {
			if t.step == step || e.resident() {
				order.Streams = append(order.Streams, t.order.Streams...)
			}
		}
		order.Streams = slices.Compact(slices.Sorted(slices.Values(order.Streams)))
		return order
	})
	if err != nil {
		return false, fmt.Errorf("with a wrapper that changes nothing: %w", err)
	}
	pair, _, err := normalize.RestoreZeros(e.store, e.rules, e.runs[0], o)
	if err != nil {
		return false, err
	}
	comparison, err := e.trial.Compare(ctx, pair[0], pair[1], e.rules)
	if err != nil {
		return false, err
	}
	if len(comparison.Differences) == 0 {
		e.runs = append(e.runs, o)
		return true, nil
	}
	d := comparison.Differences[0]
	e.notices = append(e.notices, runner.Notice{Kind: "wrapper-differs", Exit: 1, Text: fmt.Sprintf(
		"%s: a wrapper that changes nothing differs on %s (%.80q became %.80q), so no mutant was tried. "+
			"The oracle has noise that two runs did not show (\"lockstep calibrate\" finds it), or it depends on its parent process",
		e.id, strings.TrimSpace(d.Channel+" "+d.Path), d.Oracle, d.Candidate)})
	return false, nil
}

// tryIdle notes the case if a program that does nothing passes it.
func (e *exam) tryIdle(ctx context.Context) error {
	idle := &mutation.Order{Op: mutation.Idle}
	if e.oracle.Command == nil {
		idle.Op = mutation.EmptyResponse
	}
	o, err := e.observe(ctx, func(int) *mutation.Order { return idle })
	if err != nil {
		return ctx.Err() // a case that such a program cannot finish does not pass it
	}
	if !e.c.ExpectOnly {
		if comparison, err := e.trial.Compare(ctx, e.runs[0], o, e.rules); err != nil || len(comparison.Differences) > 0 {
			return ctx.Err()
		}
	}
	if failures, err := e.trial.Failures(ctx, o); err == nil && len(failures) == 0 {
		e.vacuous = append(e.vacuous, e.id)
	}
	return ctx.Err()
}
