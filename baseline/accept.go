package baseline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// Acceptance says what [Accept] pins, and why.
type Acceptance struct {
	// Kind is "todo" (the default), "intended" or "oracle-bug". Expires, if set,
	// is the last day on which the pins count, as YYYY-MM-DD.
	Kind, Reason, Expires string
	// Groups, if any, are the ids of the only causes to pin.
	//
	// What is pinned already keeps its entry. But when Groups or the selection's
	// case patterns single out a case that has nothing new, a Kind or Expires
	// that is set replaces its pins.
	Groups []string
	// AllCases makes one entry of each distinct difference of the Groups, which pins it
	// in any case.
	AllCases bool
}

// Accept runs the selected cases and pins their differences and broken
// expectations. The report shows the cases as they stand afterwards, and has a
// notice with an exit code for each one that was refused.
func Accept(ctx context.Context, suite *cases.Suite, options runner.Options, what Acceptance) (*runner.Report, error) {
	if err := validPin(cmp.Or(what.Kind, kindTodo), what.Reason, what.Expires); err != nil {
		return nil, err
	}
	if what.Expires != "" && what.Expires < today() {
		return nil, fmt.Errorf("the expiry %s has passed, so nothing would be pinned", what.Expires)
	}
	if what.AllCases && len(what.Groups) == 0 {
		return nil, errors.New("--all-cases needs --group, to say which cause is accepted in every case")
	}
	a := newAcceptor(suite, options, what)
	report, err := a.run(ctx, func(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
		a.acceptCase(ctx, t, r, oracle, candidate)
	})
	if err == nil {
		a.acceptFormer(report)
		err = a.checkGroups()
	}
	if err != nil {
		return nil, err
	}
	b := a.baseline
	var replaced []runner.StaleEntry
	err = updateEntries(suite.Dir, baselinePath(suite), func(entries []entry) []entry {
		entries = slices.DeleteFunc(entries, func(e entry) bool {
			amended := e.suite == b.suite && a.amended[[2]string{e.id, e.fingerprint}]
			if amended {
				replaced = append(replaced, e.stale(stateChanged))
			}
			return amended
		})
		for i, e := range entries {
			if inputs, ok := a.renewed[[2]string{e.id, e.fingerprint}]; ok && e.suite == b.suite {
				entries[i].inputs = inputs
			}
		}
		accepted := a.notPinnedSince(b.entries, entries)
		entries, dropped := b.dropReplaced(entries, accepted, report)
		if replaced = append(replaced, dropped...); what.AllCases {
			accepted = forAllCases(accepted, sideInputs(suite, a.started))
			entries = slices.DeleteFunc(entries, func(e entry) bool {
				return e.id == allCases && e.suite == b.suite && slices.ContainsFunc(accepted, func(fresh entry) bool { return fresh.fingerprint == e.fingerprint })
			})
		}
		return addEntries(entries, accepted)
	})
	if err != nil {
		return nil, err
	}
	a.addNotices(report, replaced)
	return report, nil
}

func newAcceptor(suite *cases.Suite, options runner.Options, what Acceptance) *acceptor {
	return &acceptor{
		Acceptance: what, suite: suite, options: options, started: time.Now(),
		renewed: map[[2]string]string{}, refusals: map[string]string{}, found: map[string]bool{}, amended: map[[2]string]bool{},
	}
}

// run runs the cases against the baseline, and calls visit with each one.
func (a *acceptor) run(ctx context.Context, visit func(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation)) (_ *runner.Report, err error) {
	options := a.options
	options.Inspect = func(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
		if _, second := a.verifying.Load(t); second {
			return
		}
		visit(t, r, oracle, candidate)
		if a.options.Inspect != nil {
			a.options.Inspect(t, r, oracle, candidate)
		}
	}
	if a.baseline, err = Load(a.suite); err != nil {
		return nil, err
	}
	return runForBaseline(ctx, a.baseline, options, true)
}

// notPinnedSince returns what was accepted, without what another accept has pinned
// while this one ran.
func (a *acceptor) notPinnedSince(before, now []entry) []entry {
	added, day := map[[3]string]int{}, today()
	for sign, list := range map[int][]entry{-1: before, 1: now} {
		for _, e := range list {
			if !e.expired(day) && !(e.suite == suiteName(a.suite) && a.amended[[2]string{e.id, e.fingerprint}]) {
				added[[3]string{e.suite, e.id, e.fingerprint}] += sign * e.count
			}
		}
	}
	a.accepted = slices.DeleteFunc(a.accepted, func(e entry) bool {
		key := [3]string{e.suite, e.id, e.fingerprint}
		added[key]--
		return added[key] >= 0
	})
	return a.accepted
}

// runForBaseline runs a suite against its baseline, and fails if the run is not
// reliable enough to change the baseline.
func runForBaseline(ctx context.Context, b *Baseline, options runner.Options, accepting bool) (*runner.Report, error) {
	suite := b.source
	if suite.Path == "" || options.Sanity {
		return nil, errors.New("a baseline needs a suite file and a real candidate")
	}
	if options.Pins = b; options.Check {
		options.Pins = b.ForCheck()
	}
	if accepting {
		options.Pins = acceptingPins{options.Pins}
	}
	report, err := runner.Run(ctx, suite, options)
	if err == nil {
		err = unusable(ctx, report)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; the baseline is unchanged", err)
	}
	return report, nil
}

// acceptingPins makes a run list every difference, so that no pin is that of a summary.
type acceptingPins struct{ runner.Pins }

func (acceptingPins) Accepting() {}

// unusable returns an error if nothing from this run may be stored.
func unusable(ctx context.Context, report *runner.Report) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, notice := range report.Notices {
		if notice.Kind == "dead-oracle" || notice.Kind == "internal" {
			return errors.New(notice.Text)
		}
	}
	return nil
}

// acceptor gathers what one run accepts.
type acceptor struct {
	Acceptance
	suite    *cases.Suite
	options  runner.Options
	started  time.Time
	baseline *Baseline
	// verifying holds the trials of second sandboxes.
	verifying sync.Map

	mu       sync.Mutex
	accepted []entry
	// unpinned holds the differences as a run would group them.
	unpinned []differ.Case
	former   []formerFinding
	// refusals says by case id why something was not accepted.
	refusals map[string]string
	// found holds the groups that were seen, and amended the case and fingerprint
	// of each pin that is replaced.
	found   map[string]bool
	amended map[[2]string]bool
	// renewed holds the new inputs of each pin whose inputs had changed.
	renewed map[[2]string]string
}

// finding is a difference or a broken expectation, and where its pin goes.
type finding struct {
	entry
	slot **runner.Pin
	// credential is set when it shows a credential that nobody declared.
	credential bool
	// content names the stream, file or expectation that it is in. lines has, for text,
	// where it starts on each side and how many lines it has there.
	content string
	lines   [4]int
}

func showsCredential(a, b string) bool { return strings.Contains(a+b, "<credential") }

func (a *acceptor) acceptCase(ctx context.Context, t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
	if r.Verdict == runner.Error || r.Verdict == runner.Skipped {
		return
	}
	findings, refusal := a.findings(t, r, func(pin *runner.Pin) bool { return pin == nil })
	former := a.formerFindings(ctx, t, r, oracle, candidate)
	if len(findings) > 0 && len(a.options.Selection.Cases) == 0 {
		if old := a.reasonAtRisk(ctx, t, r, findings, oracle, candidate); old != nil {
			findings, refusal = nil, fmt.Sprintf("it would replace the reason %q (%s), of a pin that only a change of rules has made stale; "+
				"\"accept --repin\" keeps that, and naming the case with --case replaces it", old.Reason, old.Kind)
		}
	}
	if len(findings) > 0 {
		if err := a.verify(ctx, t, findings, oracle, candidate); err != nil {
			findings, refusal = nil, t.Masker().Text(err.Error())
		}
	} else if refusal == "" && len(a.Groups)+len(a.options.Selection.Cases) > 0 && a.Kind+a.Expires != "" {
		findings, _ = a.findings(t, r, func(pin *runner.Pin) bool { return pin != nil })
	}

	inputs := sync.OnceValue(func() string { return t.Masker().Text(pinInputs(a.suite, t.Case(), a.started)) })
	rules := sync.OnceValue(func() string { return t.Masker().Text(cases.RulesText(t.Case().Normalize)) })

	a.mu.Lock()
	defer a.mu.Unlock()
	r.Stale = slices.DeleteFunc(r.Stale, func(s runner.StaleEntry) bool {
		renew := s.State == stateChanged && len(a.Groups) == 0
		if renew && s.Case == allCases {
			a.renewed[[2]string{allCases, s.Fingerprint}] = sideInputs(a.suite, a.started)
		} else if renew {
			a.renewed[[2]string{r.ID, s.Fingerprint}] = inputs()
		}
		return renew
	})
	for _, d := range r.Differences {
		for _, id := range d.GroupIDs() {
			if slices.Contains(a.Groups, id) {
				a.found[id] = true
			}
		}
	}
	if len(a.Groups) > 0 {
		a.unpinned = append(a.unpinned, differ.Case{ID: r.ID, Differences: differ.Fold(r.Differences)})
	}
	if refusal != "" {
		a.refusals[r.ID] = refusal
	}
	complete := func(e entry) entry {
		e.suite, e.id, e.count, e.inputs, e.rules = suiteName(a.suite), r.ID, 1, inputs(), rules()
		e.pin = runner.Pin{Kind: cmp.Or(a.Kind, kindTodo), Reason: t.Masker().Text(a.Reason), Expires: a.Expires}
		return e
	}
	for _, f := range former {
		f.entry = complete(f.entry)
		a.former = append(a.former, f)
	}
	for _, f := range findings {
		e := complete(f.entry)
		if old := *f.slot; old != nil {
			e.pin.Kind = cmp.Or(a.Kind, old.Kind)
			a.amended[[2]string{r.ID, f.fingerprint}] = true
		}
		*f.slot = &e.pin
		a.accepted = append(a.accepted, e)
	}
	if len(findings) > 0 {
		settleVerdict(r)
	}
}

// reasonAtRisk returns a pin with another reason that Repin would give to one of the findings.
func (a *acceptor) reasonAtRisk(ctx context.Context, t *runner.Trial, r *runner.Result, findings []finding, oracle, candidate []*runner.Observation) *runner.Pin {
	for _, m := range a.moves(ctx, t, r, oracle, candidate) {
		if m.to.pin.Reason != t.Masker().Text(a.Reason) && !m.to.expired(a.baseline.today) && slices.ContainsFunc(findings, func(f finding) bool { return f.slot == m.to.slot }) {
			return &m.to.pin
		}
	}
	return nil
}

// settleVerdict gives the verdict of a case in which more has been pinned.
func settleVerdict(r *runner.Result) {
	switch {
	case slices.ContainsFunc(r.Differences, func(d runner.Difference) bool { return d.Pin == nil && !d.Noisy }):
	case slices.ContainsFunc(r.Differences, func(d runner.Difference) bool { return d.Pin == nil }):
		r.Verdict = runner.Noisy
	case slices.ContainsFunc(r.Failures, func(f runner.Failure) bool { return f.Pin == nil }):
		r.Verdict = runner.Failed
	default:
		r.Verdict = runner.Known
	}
}

// findings returns what is to be pinned in a case, and why the rest cannot be.
func (a *acceptor) findings(t *runner.Trial, r *runner.Result, wanted func(*runner.Pin) bool) (list []finding, refusal string) {
	place := func(channel, step, path string) string {
		if step != "" && len(t.Case().Steps) > 1 {
			channel = "step " + step + " " + channel
		}
		return strings.TrimSpace(channel + " " + path)
	}
	for i := range r.Differences {
		d := &r.Differences[i]
		switch where := place(d.Channel, d.Step, d.Path); {
		case !wanted(d.Pin) || len(a.Groups) > 0 && !d.CoveredBy(a.Groups):
		case d.Noisy:
			refusal = "the oracle differs from itself at " + where + `, and noise cannot be accepted; add a rule, or run "lockstep calibrate --write"`
		default:
			e := entry{place: where, left: excerpt(d.Oracle), right: excerpt(d.Candidate), fingerprint: d.Fingerprint}
			lines := [4]int{d.Line, d.CandidateLine, strings.Count(d.Oracle, "\n"), strings.Count(d.Candidate, "\n")}
			list = append(list, finding{e, &d.Pin, showsCredential(d.Oracle, d.Candidate), place(d.Channel, d.Step, d.Name), lines})
		}
	}
	for i := range r.Failures {
		switch f := &r.Failures[i]; {
		case !wanted(f.Pin) || len(a.Groups) > 0:
		case f.Unscored():
			refusal = "a missing score cannot be accepted; give the score"
		default:
			e := entry{place: place(f.Channel, f.Step, f.Path), left: excerpt(f.Expected), right: excerpt(f.Actual), expectation: true, fingerprint: f.Fingerprint}
			list = append(list, finding{e, &f.Pin, showsCredential(f.Expected, f.Actual), e.place + " " + f.Expected, [4]int{}})
		}
	}
	return list, refusal
}

// excerpt shortens masked text to what a reviewer reads at a glance.
func excerpt(masked string) string {
	const most = 200
	if runes := []rune(masked); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return masked
}

// addRefusals gives one notice for each reason, since many cases may share it.
func (a *acceptor) addRefusals(report *runner.Report) {
	var reasons []string
	ids := map[string][]string{}
	for _, r := range report.Cases {
		if r.Verdict == runner.Error {
			notify(report, "refused", 2, "%s was not accepted: an error cannot be", r.ID)
		} else if refusal := a.refusals[r.ID]; refusal != "" {
			if ids[refusal] = append(ids[refusal], r.ID); len(ids[refusal]) == 1 {
				reasons = append(reasons, refusal)
			}
		}
	}
	const most = 5
	for _, reason := range reasons {
		for _, id := range ids[reason][:min(len(ids[reason]), most)] {
			notify(report, "refused", 1, "%s was not accepted: %s", id, reason)
		}
		if rest := ids[reason][min(len(ids[reason]), most):]; len(rest) > 0 {
			notify(report, "refused", 1, "the same holds for %s: %s", phrase.Count(len(rest), "more case"), some(rest))
		}
	}
}

func (a *acceptor) addNotices(report *runner.Report, replaced []runner.StaleEntry) {
	a.addRefusals(report)
	changed := map[string]bool{}
	for _, e := range a.accepted {
		changed[e.id] = true
	}
	var unwaived []string
	for _, r := range report.Cases {
		if changed[r.ID] && r.Family == safety && len(r.Failures) > 0 {
			unwaived = append(unwaived, r.ID)
		}
	}
	if len(unwaived) > 0 {
		notify(report, "safety-pinned", 0, "the gate waives no safety failure, and still holds on %s", some(unwaived))
	}
	if len(a.renewed) > 0 {
		notify(report, "accepted", 0, "renewed %s whose inputs had changed, with the same kind and reason", phrase.Count(len(a.renewed), "pin"))
	}
	if len(a.accepted) == 0 && len(a.renewed) > 0 {
		return
	}
	if len(a.accepted) == 0 {
		notify(report, "accepted", 0, "nothing new was accepted, and the baseline is unchanged; to change the kind or expiry of a pin, name it with --case or --group")
		return
	}
	a.noteReplaced(report, replaced)
	if len(a.Groups) > 0 {
		notify(report, "pinned-texts", 0, "%s", describeTexts(a.accepted))
	}
	notify(report, "accepted", 0, "accepted %s in %s as %s, in %s", phrase.Count(len(a.accepted), "finding"), phrase.Count(len(changed), "case"), a.accepted[0].pin.Kind, shown(baselinePath(a.suite)))
}

func notify(report *runner.Report, kind string, exit int, format string, args ...any) {
	report.Notices = append(report.Notices, runner.Notice{Kind: kind, Exit: exit, Text: fmt.Sprintf(format, args...)})
}

// verify returns why pins for these findings would not hold on the next run, or
// must not be written down.
func (a *acceptor) verify(ctx context.Context, t *runner.Trial, findings []finding, oracle, candidate []*runner.Observation) error {
	if err := a.checkCredentials(t, findings, slices.Concat(oracle, candidate)); err != nil {
		return err
	}
	if err := checkClock(ctx, t, findings, oracle, candidate); err != nil {
		return err
	}
	if !mayRepeat(t, a.suite, a.options) {
		return nil
	}
	if findings[len(findings)-1].expectation {
		// Only a run in another second shows whether the time reaches a fingerprint.
		if clock, err := showsClock(ctx, t, candidate[0]); err != nil {
			return err
		} else if clock {
			time.Sleep(time.Until(candidate[0].Facts.End.Truncate(time.Second).Add(time.Second)))
		}
	}
	var second *runner.Result
	err := t.Elsewhere(ctx, func(other *runner.Trial) {
		a.verifying.Store(other, true)
		defer a.verifying.Delete(other)
		second = other.Judge(ctx)
	})
	if err != nil {
		return err
	}
	if second.Verdict == runner.Error {
		return fmt.Errorf("in a second sandbox it ended in an error: %s", second.Reason)
	}
	again := map[string]int{}
	for _, d := range second.Differences {
		if d.Pin == nil && !d.Noisy {
			again[d.Fingerprint]++
		}
	}
	for _, f := range second.Failures {
		if f.Pin == nil {
			again[f.Fingerprint]++
		}
	}
	for _, f := range findings {
		if again[f.fingerprint]--; again[f.fingerprint] < 0 {
			return fmt.Errorf("%s came out otherwise in a second sandbox, so it depends on the place or varies between runs; add a rule that masks what varies", f.place)
		}
	}
	return nil
}

// checkCredentials refuses to pin a credential of unknown origin. Its value may
// not be stored, so the pin would accept any other in its place.
func (a *acceptor) checkCredentials(t *runner.Trial, findings []finding, runs []*runner.Observation) error {
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.credential }) {
		return nil
	}
	for _, o := range runs {
		if o.Facts.Masked {
			continue
		}
		_, withheld, err := t.Masker().Freeze(t.Store(), o, normalize.FreezeOptions{Literal: a.suite.HasLiteral})
		if err != nil {
			return err
		}
		if len(withheld) > 0 {
			return undeclared(withheld)
		}
	}
	return nil
}

func undeclared(headers []string) error {
	return fmt.Errorf(`the header %s holds a credential that is neither declared nor written in the suite; pass it in a variable listed under "secrets"`, strings.Join(headers, " and "))
}

// mayRepeat reports whether a case may be run again in a second sandbox. A
// reused server has no second one, whatever is allowed, and neither has a stored run.
func mayRepeat(t *runner.Trial, suite *cases.Suite, options runner.Options) bool {
	return !options.Replay && (!t.Live() || options.AllowLive && !suite.Oracle.Reuse && !suite.Candidate.Reuse)
}

// checkClock finds a difference that holds the time of the run. Its pin would
// not match later, and a second run within the same second would not show that.
func checkClock(ctx context.Context, t *runner.Trial, findings []finding, oracle, candidate []*runner.Observation) error {
	if len(oracle) != 1 || len(candidate) != 1 || findings[0].expectation {
		return nil
	}
	timeless, err := t.Compare(ctx, oracle[0], candidate[0], withNow(t.Case()))
	if err != nil {
		return err
	}
	all, err := differ.Unfolded(timeless.Oracle, timeless.Candidate)
	if err != nil {
		return err
	}
	stays := map[string]bool{}
	for _, d := range all {
		stays[d.Fingerprint] = true
	}
	for _, f := range findings {
		if !f.expectation && !stays[f.fingerprint] {
			return fmt.Errorf(`%s holds the time of the run, which is noise; add the rule "now"`, f.place)
		}
	}
	return nil
}

// withNow returns a case's rules with the preset now on every channel. One that
// the case has is widened, as a second would rewrite the labels of the first.
func withNow(c *cases.Case) []normalize.Rule {
	rules := slices.Clone(c.Normalize)
	i := slices.IndexFunc(rules, func(rule normalize.Rule) bool { return rule.Preset == "now" && rule.Offset == "" })
	if i < 0 {
		return append(rules, normalize.Rule{Preset: "now"})
	}
	rules[i].In = nil
	return rules
}

// showsClock reports whether o holds the time of its run, where the case's rules
// do not mask it.
func showsClock(ctx context.Context, t *runner.Trial, o *runner.Observation) (bool, error) {
	ruled, err := t.Compare(ctx, o, o, t.Case().Normalize)
	if err != nil {
		return false, err
	}
	timeless, err := t.Compare(ctx, o, o, withNow(t.Case()))
	return err == nil && !observe.Equal(ruled.Oracle, timeless.Oracle), err
}
