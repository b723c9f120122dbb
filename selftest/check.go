package selftest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/redact"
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
	passed := r.Verdict == runner.Same || r.Verdict == runner.Passed || r.Verdict == runner.Skipped
	return !passed || slices.ContainsFunc(f.notices, func(n runner.Notice) bool { return n.Exit != 0 }) ||
		slices.ContainsFunc(f.mutants, func(m Mutant) bool { return m.Status == Survived })
}

// caseCheck runs the mutants of one case.
type caseCheck struct {
	planner
	findings
	parent *suiteCheck
	trial  *runner.Trial
	id     string
	// confirmed is set once the oracle has been run often enough to trust a survivor.
	confirmed bool
	// masksPIDs is set once the wrapper has changed what a confined oracle does.
	masksPIDs bool
}

func (s *suiteCheck) checkCase(ctx context.Context, index int, t *runner.Trial) (*runner.Result, findings) {
	c := t.Case()
	if t.Live() && !s.options.AllowLive && t.Skip(ctx) == "" {
		r := &runner.Result{
			ID: c.ID, Verdict: runner.Skipped, File: c.Position.File, Line: c.Position.Line,
			Tags: c.Tags, Surface: c.Surface, Family: c.Family, Severity: c.Severity, Differences: []runner.Difference{},
			Reason: `the case is live, and selftest would run it many times; "live: false" or --allow-live allows it`,
		}
		redact.Fields(t.Masker(), r)
		return r, findings{}
	}
	r := t.Judge(ctx)
	runs := s.takeRuns(t)
	// Where the oracle differs from itself, any mutant would seem to be caught.
	if r.Verdict != runner.Same && r.Verdict != runner.Passed {
		return r, findings{}
	}
	cc := &caseCheck{parent: s, trial: t, id: r.ID, planner: planner{
		c: c, oracle: s.suite.Oracle, rules: c.Normalize, runs: runs,
		mask: s.session.Masker().For(runs[0]), store: t.Store(),
	}}
	if err := cc.run(ctx, index); err != nil {
		r.Verdict, r.Reason = runner.Error, cc.mask(err.Error())
	}
	return r, cc.findings
}

func (cc *caseCheck) run(ctx context.Context, index int) error {
	if !cc.c.ExpectOnly {
		if err := cc.mutate(ctx); err != nil {
			return err
		}
	}
	for _, m := range cc.parent.customs {
		if err := m.try(ctx, cc, index); err != nil {
			return err
		}
	}
	if cc.parent.tries != nil {
		return nil
	}
	return cc.tryIdle(ctx)
}

func (cc *caseCheck) mutate(ctx context.Context) error {
	self, err := cc.trial.Compare(ctx, cc.runs[0], cc.runs[0], cc.rules)
	if err != nil {
		return err
	}
	cc.normalized = self.Oracle
	targets := cc.targets()
	unmutated := sync.OnceValues(func() (bool, error) { return cc.tryUnmutated(ctx, targets) })
	if cc.parent.tries == nil {
		if same, err := unmutated(); !same {
			return err
		}
	}
	suspected := map[*normalize.Rule]bool{}

	// There is one mutant of each kind, and one more for each rule that hides that kind.
	const attempts = 3
	type kind struct {
		name string
		rule *normalize.Rule
	}
	tried, listed := map[kind]int{}, map[kind]int{}
	dryRuns := budget{shared: cc.dryRunLimit(), reserved: map[string]int{}, ignored: map[textKey]bool{}}
	for _, t := range targets {
		if done := tried[kind{t.name, nil}] >= attempts; done && len(cc.rules) == 0 || !dryRuns.spend(t, done) {
			continue
		}
		rule, worthwhile, err := cc.dryRun(ctx, t)
		if err != nil {
			return err
		}
		k := kind{t.name, rule}
		if !worthwhile || tried[k] >= attempts {
			dryRuns.noteHidden(t, rule)
			continue
		}
		// Noise that two runs show costs nothing, and so does not use up a rule's cases.
		if agree, _ := cc.stable(ctx, t, nil); !agree || !cc.parent.suspects(rule, t, !suspected[rule]) {
			continue
		}
		suspected[rule] = true
		if same, err := unmutated(); !same {
			return err
		}
		if stable, err := cc.stable(ctx, t, rule); err != nil {
			return err
		} else if !stable {
			continue
		}
		m, err := cc.launch(ctx, t, rule)
		if err != nil {
			return err
		}
		if m == nil {
			continue
		}
		// A later attempt replaces the inconclusive mutant of the same kind.
		if i, ok := listed[k]; ok {
			cc.mutants[i] = *m
		} else {
			listed[k], cc.mutants = len(cc.mutants), append(cc.mutants, *m)
		}
		if tried[k]++; m.Status != Inconclusive || m.Reason == reasonTimeout {
			tried[k] = attempts
		}
	}
	if untried := cc.untried + dryRuns.untried; untried > 0 {
		notice := runner.Notice{Kind: "untried", Text: fmt.Sprintf(
			"%s: %d changes that its rules may hide were not tried, so a survivor may have been missed; a case with less output tests them all", cc.id, untried)}
		if cc.parent.options.Strict {
			notice.Exit = 1
		}
		cc.notices = append(cc.notices, notice)
	}
	return ctx.Err()
}

// differsAt reports whether a comparison has a difference on a target's channel and step.
func (cc *caseCheck) differsAt(comparison runner.Comparison, t target) bool {
	return slices.ContainsFunc(comparison.Differences, func(d runner.Difference) bool {
		return d.Channel == t.channel && (t.step == anyStep || d.Step == cc.runs[0].Steps[t.step].ID)
	})
}

// declares reports whether a rule states that it hides a target, which makes a
// surviving mutant a blind spot. A preset for styling or white space needs no reason
// for hiding just that.
func declares(rule *normalize.Rule, t target) bool {
	// A comparison as data ignores white space, and a JSONPath rule compares as data.
	asData := rule.Mask+rule.Ignore+rule.Unordered+rule.Tolerance != ""
	hidesNewline := t.spec.Op == mutation.FinalNewline && (asData || rule.Hides().WhiteSpace)
	return rule.Reason != "" || rule.Hides().Styling || hidesNewline
}

// stable reports whether the oracle's runs agree on a target. Two runs may agree on a
// clock or a duration by chance, so it makes more runs before a rule is reported for
// hiding a token.
func (cc *caseCheck) stable(ctx context.Context, t target, rule *normalize.Rule) (bool, error) {
	agree := func() bool {
		first := t.read(cc.runs[0])
		// A mask replaces a whole value, so noise anywhere in the value justifies it.
		whole := rule != nil && rule.Mask != "" && t.hasField != nil
		return !slices.ContainsFunc(cc.runs[1:], func(o *observe.Observation) bool { return t.read(o) != first || whole && !t.hasField(o) })
	}
	if rule == nil || declares(rule, t) || cc.confirmed || t.spec.Swap.Old == "" || !agree() {
		return agree(), nil
	}
	const (
		moreRuns = 6
		tick     = 1100 * time.Millisecond
	)
	cc.confirmed = true
	for i := range moreRuns {
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(time.Until(cc.runs[0].Facts.End.Add(tick * time.Duration(i) / (moreRuns - 1)))):
		}
		o, err := cc.trial.Observe(ctx, cc.parent.session.Oracle())
		if err != nil {
			return false, err
		}
		cc.runs = append(cc.runs, o)
	}
	return agree(), nil
}

// tryUnmutated reports whether the oracle behaves the same when the wrapper and the
// proxies change nothing.
func (cc *caseCheck) tryUnmutated(ctx context.Context, targets []target) (bool, error) {
	o, err := cc.observe(ctx, func(step int) *mutation.Spec {
		spec := &mutation.Spec{}
		for _, t := range targets {
			if t.step == step || cc.keepsRunning() {
				spec.Streams = append(spec.Streams, t.spec.Streams...)
			}
		}
		spec.Streams = slices.Compact(slices.Sorted(slices.Values(spec.Streams)))
		return spec
	})
	if err != nil {
		return false, fmt.Errorf("with a wrapper that changes nothing: %w", err)
	}
	pair, _, err := normalize.RestoreZeros(cc.store, cc.rules, cc.runs[0], o)
	if err != nil {
		return false, err
	}
	comparison, err := cc.trial.Compare(ctx, pair[0], pair[1], cc.rules)
	if err != nil {
		return false, err
	}
	if len(comparison.Differences) == 0 {
		cc.runs = append(cc.runs, o)
		return true, nil
	}
	if cc.maskPIDs() {
		return cc.tryUnmutated(ctx, targets)
	}
	d := comparison.Differences[0]
	cc.notices = append(cc.notices, runner.Notice{Kind: "wrapper-differs", Exit: 1, Text: fmt.Sprintf(
		"%s: a wrapper that changes nothing differs on %s (%.80q became %.80q), so no mutant was tried. "+
			"The oracle has noise that two runs did not show (\"lockstep calibrate\" finds it), or it depends on its parent process",
		cc.id, observe.JoinWords(d.Channel, d.Path), d.Oracle, d.Candidate)})
	return false, nil
}

// tryIdle lists the case as vacuous if a program that does nothing passes it.
func (cc *caseCheck) tryIdle(ctx context.Context) error {
	idle := &mutation.Spec{Op: mutation.Idle}
	if cc.oracle.Command == nil {
		idle.Op = mutation.EmptyResponse
	}
	o, err := cc.observe(ctx, func(int) *mutation.Spec { return idle })
	if err != nil {
		return ctx.Err() // a case that such a program cannot finish does not pass it
	}
	if !cc.c.ExpectOnly {
		if comparison, err := cc.trial.Compare(ctx, cc.runs[0], o, cc.rules); err != nil || len(comparison.Differences) > 0 {
			return ctx.Err()
		}
	}
	if failures, err := cc.trial.Failures(ctx, o); err == nil && len(failures) == 0 {
		cc.vacuous = append(cc.vacuous, cc.id)
	}
	return ctx.Err()
}

// reservedDryRuns lets each kind of mutant look for a target that no rule hides, even
// when the shared dry runs are used up.
const reservedDryRuns = 20

// budget limits the dry runs of a case.
type budget struct {
	shared   int
	reserved map[string]int
	// untried counts the targets that the rules seem to hide, and that spend refused.
	untried int
	// ignored holds the texts that a rule ignores completely. More of their tokens would
	// only give the same result.
	ignored map[textKey]bool
}

type textKey struct {
	mutant, file string
	step         int
}

// spend takes one dry run for t, and reports whether there was one. done says that t's
// kind already has a mutant that no rule hides.
func (b *budget) spend(t target, done bool) bool {
	switch {
	case b.ignored[textKey{t.name, t.spec.File, t.step}]:
		return false
	case !done && (b.reserved[t.name] == 0 || !t.maybeHidden && b.reserved[t.name] < reservedDryRuns):
		b.reserved[t.name]++
	case b.shared > 0:
		b.shared--
	default:
		if t.maybeHidden {
			b.untried++
		}
		return false
	}
	return true
}

func (b *budget) noteHidden(t target, rule *normalize.Rule) {
	if rule != nil && len(rule.IgnoreFiles)+len(rule.IgnoreChannel) > 0 {
		b.ignored[textKey{t.name, t.spec.File, t.step}] = true
	}
}

// dryRunLimit returns the number of shared dry runs. Each reads all the output of the
// case, so a large output gets fewer.
func (cc *caseCheck) dryRunLimit() int {
	o := cc.runs[0]
	size := int64(1 + 100*len(o.Files) + 1000*len(o.Traffic))
	for s := range observe.Slots(o) {
		// State and notifications are usually small, and a dry run skips large files.
		if s.Content == nil || s.Channel == observe.ChannelState || s.Part == observe.PartNotifications {
			continue
		}
		if n := s.Content.Bytes.Len(); n <= mutatedBytes || s.Channel != observe.ChannelFiles {
			size += n
		}
	}
	most := int64(5000)
	if slices.ContainsFunc(cc.rules, func(r normalize.Rule) bool { return r.Filter != "" }) {
		most = 100
	}
	return int(min(most, max(10, 64<<20/size)))
}

// dryRun applies a target to a copy of the oracle's run, and returns the rule that
// would hide it, if any. A target is not worthwhile if it makes no difference even
// without rules.
func (cc *caseCheck) dryRun(ctx context.Context, t target) (rule *normalize.Rule, worthwhile bool, err error) {
	original, changed := observe.Clone(cc.runs[0]), observe.Clone(cc.runs[0])
	t.apply(changed)
	// A file this large gets no content mutant, and would slow every dry run by a second.
	for i, f := range original.Files {
		if f.Content.Bytes.Len() <= mutatedBytes {
			continue
		}
		if other := findFile(changed, f.Path); other != nil {
			original.Files[i].Content, other.Content = observe.Content{}, observe.Content{}
		}
	}
	hides := func(rules []normalize.Rule) bool {
		// A filter may fail on the changed text. The real mutant then reports that.
		comparison, err := cc.trial.Compare(ctx, original, changed, rules)
		return err == nil && !cc.differsAt(comparison, t)
	}
	if !hides(cc.rules) {
		return nil, true, ctx.Err()
	}
	if len(cc.rules) == 0 || hides(nil) {
		return nil, false, ctx.Err()
	}
	for i := range cc.rules {
		// The token is in an archive's own headers, such as a member's date, and not in a member.
		if cc.rules[i].Hides().Packing && hides(cc.rules[i:i+1]) {
			return nil, false, ctx.Err()
		}
		if (rule == nil || declares(&cc.rules[i], t)) && hides(cc.rules[i:i+1]) {
			if rule = &cc.rules[i]; declares(rule, t) {
				break
			}
		}
	}
	for i := 1; rule == nil; i++ {
		if i == len(cc.rules) || hides(cc.rules[:i]) {
			rule = &cc.rules[i-1] // no rule hides it alone, and this one completes the work
		}
	}
	// What belongs to one run only, such as a process id, is always noise.
	return rule, !rule.Hides().RunOnly, ctx.Err()
}
