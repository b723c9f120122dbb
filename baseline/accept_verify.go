package baseline

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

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
// reused server has no second one, whatever is allowed.
func mayRepeat(t *runner.Trial, suite *cases.Suite, options runner.Options) bool {
	return !t.Live() || options.AllowLive && !suite.Oracle.Reuse && !suite.Candidate.Reuse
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
	for _, f := range findings {
		if !f.expectation && !slices.ContainsFunc(timeless.Differences, func(d runner.Difference) bool { return d.Fingerprint == f.fingerprint }) {
			return fmt.Errorf(`%s holds the time of the run, which is noise; add the rule "now"`, f.place)
		}
	}
	return nil
}

// withNow returns a case's rules with the preset now on every channel. One that
// the case has is widened, as a second would rewrite the labels of the first.
func withNow(c *cases.Case) []normalize.Rule {
	rules := slices.Clone(c.Normalize)
	i := slices.IndexFunc(rules, func(rule normalize.Rule) bool { return rule.Preset == "now" })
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
