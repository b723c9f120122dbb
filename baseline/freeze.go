package baseline

import (
	"bytes"
	"cmp"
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
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// Freeze runs the oracle on the selected cases and stores its observations under
// a tag, which it replaces only with force. In the report a case that was frozen
// has passed, and one that was refused is an error. A case that is not frozen now
// keeps the record that it had.
func Freeze(ctx context.Context, suite *cases.Suite, options runner.Options, tag string, force bool) (*runner.Report, error) {
	a, err := newReference(suite, tag)
	if err != nil {
		return nil, err
	}
	if suite.Oracle.Frozen != "" {
		return nil, fmt.Errorf("the oracle is frozen:%s, and cannot be run; give the real one with --oracle", suite.Oracle.Frozen)
	}
	if err := a.mayReplace(force); err != nil {
		return nil, err
	}
	options.OracleOnly, options.Pins = true, nil
	session, err := runner.Open(ctx, suite, options)
	if err != nil {
		return nil, err
	}
	f := &freezer{suite: suite, options: options, oracle: session.Oracle(), started: time.Now(), pendingReference: newPendingReference()}
	defer f.store.Close()
	results, err := f.run(ctx, session)
	report := session.Finish(ctx, results)
	if err == nil {
		err = unusable(ctx, report)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was frozen", err)
	}
	if len(f.records) == 0 {
		notify(report, "frozen", 0, "nothing was frozen")
		return report, nil
	}
	current := reportedIDs(suite)
	kept, err := a.commit(f.pendingReference, f.oracle.Info(), force, func(id string) bool { return current[id] != nil })
	if err != nil {
		return nil, err
	}
	var noisy []string
	for _, r := range report.Cases {
		if r.Verdict == runner.Passed && len(r.Hints) > 0 {
			noisy = append(noisy, r.ID)
		}
	}
	if len(noisy) > 0 {
		notify(report, "frozen", 0, "the oracle is noisy in %s, which will differ from the reference until a rule covers the noise; \"lockstep calibrate\" proposes rules", some(noisy))
	}
	if len(kept) > 0 {
		notify(report, "frozen", 0, "the earlier record stays for %s: %s", phrase.Count(len(kept), "case"), some(kept))
	}
	notify(report, "frozen", 0, "froze %s in %s; compare with --oracle frozen:%s", phrase.Count(len(f.records), "case"), shown(a.index), tag)
	return report, nil
}

// freezer fills a pending reference with one run of the oracle.
type freezer struct {
	*pendingReference
	suite   *cases.Suite
	options runner.Options
	oracle  runner.Side
	started time.Time
}

func (f *freezer) run(ctx context.Context, session *runner.Session) ([]*runner.Result, error) {
	list := session.Cases()
	results := make([]*runner.Result, len(list))
	var mu sync.Mutex
	var stopped atomic.Bool
	done := 0
	err := session.Each(ctx, list, func(ctx context.Context, i int, t *runner.Trial) {
		if stopped.Load() {
			return
		}
		r := f.judge(ctx, t)
		mu.Lock()
		defer mu.Unlock()
		results[i], done = r, done+1
		stopped.CompareAndSwap(false, f.options.FailFast && r.Verdict == runner.Error)
		if f.options.Progress != nil {
			f.options.Progress(done, len(list), r)
		}
	})
	return results, err
}

func (f *freezer) judge(ctx context.Context, t *runner.Trial) *runner.Result {
	started, c, mask := time.Now(), t.Case(), t.Masker().Text
	r := &runner.Result{
		ID: mask(c.ID), Verdict: runner.Skipped, Reason: t.Skip(ctx), File: c.Position.File, Line: c.Position.Line,
		Tags: c.Tags, Surface: c.Surface, Family: c.Family, Severity: c.Severity, FailureIDs: c.FailureIDs,
		Differences: []runner.Difference{},
	}
	var runs []*runner.Observation
	if r.Reason == "" {
		o, err := t.Observe(ctx, f.oracle)
		if o != nil {
			runs, mask, r.Oracle = append(runs, o), t.Masker().For(o), summarize(t, o)
		}
		if err == nil {
			err = f.freeze(ctx, t, o, r)
		}
		if r.Verdict = runner.Passed; err != nil {
			r.Verdict, r.Reason = runner.Error, "not frozen: "+mask(err.Error())
		}
	}
	r.Seconds = time.Since(started).Seconds()
	t.Keep(runs, nil)
	if f.options.Inspect != nil {
		f.options.Inspect(t, r, runs, nil)
	}
	return r
}

// summarize says enough of a run for a report to tell whether the oracle is dead.
func summarize(t *runner.Trial, o *runner.Observation) *runner.SideResult {
	summary := &runner.SideResult{Alive: t.Alive(o)}
	for _, step := range o.Steps {
		summary.Seconds += step.Elapsed.Seconds()
	}
	return summary
}

func (f *freezer) freeze(ctx context.Context, t *runner.Trial, o *runner.Observation, r *runner.Result) error {
	c := t.Case()
	if step := o.Incomplete(); step != nil && !c.ExpectOnly {
		return fmt.Errorf("the oracle did not finish step %s (%s)", step.ID, step.Exit)
	}
	inputs, err := f.suite.InputDigest(c)
	if err != nil {
		return err
	}
	var elsewhere *runner.Observation
	if !c.ExpectOnly && mayRepeat(t, f.suite, f.options) {
		if failure := t.Elsewhere(ctx, func(other *runner.Trial) { elsewhere, err = other.Observe(ctx, f.oracle) }); failure != nil || err != nil {
			return fmt.Errorf("in a second sandbox, %w", errors.Join(failure, err))
		}
	}
	frozen, err := f.mask(ctx, t, o, elsewhere)
	if err != nil {
		return err
	}
	noisy := false
	if elsewhere != nil {
		noisy, err = f.verify(ctx, t, frozen, o, elsewhere)
	}
	// The times in prepared files are kept with them, and so are no noise.
	if err == nil && !noisy && !c.ExpectOnly && c.Prepare == "" {
		noisy, err = showsClock(ctx, t, o)
	}
	if err != nil {
		return err
	}
	if noisy {
		r.Hints = []string{"the oracle's output varies here, and no rule covers that yet"}
	}
	return f.add(r.ID, inputs, f.suite.DependencyDigests(f.suite.Dependencies(c), f.started), frozen)
}

// mask returns what may be stored of o. A second run, if there is one, shows
// which credentials the oracle mints.
func (f *freezer) mask(ctx context.Context, t *runner.Trial, o, second *runner.Observation) (*runner.Observation, error) {
	o, err := t.ReadyToMask(ctx, o)
	if err != nil {
		return nil, err
	}
	frozen, withheld, err := t.Masker().Freeze(t.Store(), o, normalize.FreezeOptions{Literal: f.suite.HasLiteral, Again: second})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(f.checkReplay(t, frozen, o), checkPrepared(ctx, t, o.Facts.Prepared)); err != nil {
		return nil, err
	}
	// The step during which a request arrived can differ from run to run.
	for i := range frozen.Traffic {
		frozen.Traffic[i].During = ""
	}
	// A filter reads binary content with the places put back.
	if !slices.ContainsFunc(t.Case().Normalize, func(r normalize.Rule) bool { return r.Filter != "" }) {
		frozen.Facts.Places = storedPlaces(frozen.Facts.Places)
	}
	if len(withheld) == 0 || t.Case().ExpectOnly {
		return frozen, nil
	}
	// What was withheld equals nothing, which does no harm only if a rule ignores it.
	self, err := t.Compare(ctx, frozen, o, t.Case().Normalize)
	if err == nil && len(self.Differences) > 0 {
		err = undeclared(withheld)
	}
	return frozen, err
}

// checkReplay refuses a recording whose replay would hand a side a label in place of a secret.
func (f *freezer) checkReplay(t *runner.Trial, frozen, o *runner.Observation) error {
	if len(f.suite.Secrets) == 0 || len(frozen.Facts.Recording) == 0 {
		return nil
	}
	replay, err := t.Masker().Restore(t.Store(), frozen.Facts.Recording, o.Facts.Places)
	if err != nil {
		return err
	}
	for i, exchange := range replay {
		body, err := exchange.Body.Bytes()
		real, realErr := o.Facts.Recording[i].Body.Bytes()
		if err := errors.Join(err, realErr); err != nil {
			return err
		}
		for _, name := range f.suite.Secrets {
			if label := []byte("<secret:" + name + ":"); bytes.Contains(body, label) && !bytes.Contains(real, label) {
				return fmt.Errorf("the upstream's reply to %s holds the secret %s in a form that a replay cannot put back; answer that request with a route of the stub",
					observe.RequestLine(exchange.Request), name)
			}
		}
	}
	return nil
}

// checkPrepared refuses prepared files that hold a secret, since they are stored as they are.
func checkPrepared(ctx context.Context, t *runner.Trial, made *observe.Prepared) error {
	if made == nil || !t.Masker().HasSecrets() {
		return nil
	}
	// A database may hold a secret in pieces, which are whole only once it is read.
	ready, err := t.ReadyToMask(ctx, &runner.Observation{Files: made.Files})
	if err != nil {
		return err
	}
	for _, file := range slices.Concat(made.Files, ready.Files) {
		masked, err := t.Mask(&runner.Observation{Files: []observe.File{file}})
		if err != nil {
			return err
		}
		if !masked.Files[0].Equal(file) {
			return fmt.Errorf(`%s holds a secret, and a frozen reference keeps all that "prepare" leaves; write that file in "setup"`, file.Path)
		}
	}
	return nil
}

// storedPlaces keeps every label, but not the text of the places that end with the
// run: no later side can print those, and they would only clutter a review.
func storedPlaces(places []observe.Place) []observe.Place {
	var root string
	for _, place := range places {
		if place.Label == "<sandbox>" {
			root = filepath.Dir(place.Text) + "/"
		}
	}
	var kept []observe.Place
	for _, place := range places {
		if strings.HasPrefix(place.Label, "<") || root != "" && strings.HasPrefix(place.Text, root) {
			place.Text = ""
		}
		if !slices.Contains(kept, place) {
			kept = append(kept, place)
		}
	}
	return kept
}

// compareFrozen compares a frozen observation with o. That run was served the replies
// in recorded and not the frozen ones, so it holds real tokens. They first get the
// same placeholders as the frozen ones.
func compareFrozen(ctx context.Context, t *runner.Trial, suite *cases.Suite, frozen, o, recorded *runner.Observation) (runner.Comparison, error) {
	if len(recorded.Facts.Recording) > 0 && !o.Facts.Masked {
		served := *o
		served.Facts.Recording = recorded.Facts.Recording
		var err error
		if o, _, err = t.Masker().Freeze(t.Store(), &served, normalize.FreezeOptions{Literal: suite.HasLiteral, Again: frozen}); err != nil {
			return runner.Comparison{}, err
		}
	}
	return t.Compare(ctx, frozen, o, t.Case().Normalize)
}

// verify compares a run in a second sandbox with the frozen observation, as a later
// run will be compared. A difference that also shows in the first sandbox is noise,
// which a rule can cover later. Any other depends on the place, and is an error.
func (f *freezer) verify(ctx context.Context, t *runner.Trial, frozen, first, elsewhere *runner.Observation) (noisy bool, err error) {
	moved, err := compareFrozen(ctx, t, f.suite, frozen, elsewhere, first)
	if err != nil || len(moved.Differences) == 0 {
		return false, err
	}
	again, err := t.Observe(ctx, f.oracle)
	if err != nil {
		return false, fmt.Errorf("on a third run, %w", err)
	}
	stayed, err := compareFrozen(ctx, t, f.suite, frozen, again, first)
	if err == nil && len(stayed.Differences) > 0 {
		err = differ.MarkNoise(moved.Differences, moved.Oracle, moved.Candidate, stayed.Candidate)
	}
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(moved.Differences, func(d runner.Difference) bool { return !d.Noisy })
	if i < 0 {
		return true, nil
	}
	d, remedy := moved.Differences[i], "add a rule that masks this"
	if t.Case().Prepare != "" {
		remedy += `, or keep the sandbox's path out of the binary files that "prepare" writes`
	}
	return false, fmt.Errorf("its result depends on the place: in a second sandbox, %s was %q and not %q; %s",
		strings.TrimSpace(d.Channel+" "+d.Path), excerpt(d.Candidate), excerpt(d.Oracle), remedy)
}
