package audit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

const (
	// Each case runs leastRuns times on each side, and costRuns times if it seems too slow.
	leastRuns, costRuns = 4, 9
	// Smaller gaps are within the noise of starting a process.
	leastTimeGap, leastMemoryGap = 10 * time.Millisecond, 8 << 20

	liveAdvice = `"live: false" or --allow-live allows it`
)

// compare runs the suite as "lockstep run" does, with more repeats.
func (a *auditor) compare(ctx context.Context) (err error) {
	suite := new(*a.suite)
	suite.Cases = nil
	for _, c := range a.suite.Cases {
		repeated := *c
		repeated.Repeat = max(c.Repeat, leastRuns)
		suite.Cases = append(suite.Cases, &repeated)
	}
	var readCoverage func(context.Context) ([]byte, error)
	if suite.Oracle.Coverage != nil && a.Run.Confine {
		a.notChecked(kindUncovered, "a confined oracle cannot keep its measurements; audit without --confine")
	} else if suite.Oracle.Coverage != nil {
		dir, err := os.MkdirTemp("", "lockstep-coverage")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		suite, readCoverage = runner.Covered(suite, dir)
	}
	once, options := 0, a.Run
	options.Progress = func(done, total int, _ *runner.Result) { a.Progress(done, total, "comparing") }
	options.Inspect = func(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
		judged := r.Verdict != runner.Error && r.Verdict != runner.Skipped
		if judged && len(oracle) > 1 {
			a.checkSteady(ctx, t, r.ID, oracle, candidate)
			a.checkCost(ctx, t, r.ID, oracle, candidate)
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.results[t.Case().ID] = r; judged && len(oracle) <= 1 {
			once++
		}
	}
	if a.run, err = runner.Run(ctx, suite, options); err != nil {
		return err
	}
	if once > 0 {
		a.notChecked(kindFlaky, "%s may change something, and ran only once; %s", phrase.Count(once, "case"), liveAdvice)
		if a.suite.Audit.MaxSlowdown > 0 {
			a.notChecked(kindSlower, "%s may change something, and ran only once; %s", phrase.Count(once, "case"), liveAdvice)
		}
	}
	a.readVerdicts()
	if readCoverage != nil && ctx.Err() == nil {
		if err := a.checkCoverage(readCoverage(ctx)); err != nil {
			a.notify("coverage-failed", 2, "the oracle's coverage report: %v", err)
		}
	}
	return nil
}

// readVerdicts adds the findings that the run itself shows.
func (a *auditor) readVerdicts() {
	const (
		fix  = `"lockstep run" shows the differences; fix the candidate, or pin what is meant with "lockstep accept --kind intended"`
		todo = `fix the candidate, or change the pin's kind to "intended"`
	)
	for _, g := range a.run.Groups {
		f := report.Finding{Kind: kindDiffers, Subject: g.Title, Aliases: []string{g.ID}, Cases: g.Cases, Advice: fix}
		if !slices.ContainsFunc(a.run.Cases, func(r *runner.Result) bool { return r.Verdict == runner.Differs && slices.Contains(g.Cases, r.ID) }) {
			f.Detail, f.Advice = "the oracle is noisy here", `"lockstep calibrate --write" finds a rule for noise`
		}
		a.add(f)
	}
	for _, r := range a.run.Cases {
		add := func(kind, subject, detail, advice string) {
			a.add(report.Finding{Kind: kind, Subject: subject, Cases: []string{r.ID}, Detail: detail, Advice: advice})
		}
		for _, d := range r.Differences {
			if d.Pin != nil && d.Pin.Kind == "todo" {
				add(kindDiffers, cmp.Or(d.Cause, d.Channel), "pinned as todo: "+d.Pin.Reason, todo)
			}
		}
		for _, f := range r.Failures {
			if subject := observe.JoinWords("expect:", f.Channel, f.Path); f.Pin == nil {
				add(kindDiffers, subject, "the candidate breaks an expectation", fix)
			} else if f.Pin.Kind == "todo" {
				add(kindDiffers, subject, "pinned as todo: "+f.Pin.Reason, todo)
			}
		}
		if r.BothFailed {
			add(kindBothFailed, r.ID, "", `make the case succeed, or say how it should fail with "expect" or "recorded"`)
		}
		if r.Verdict == runner.Skipped {
			add(kindSkipped, r.ID, r.Reason, "make the case run, or remove it")
		}
	}
}

// variation returns where the runs of one side differ from each other, or "".
func variation(ctx context.Context, t *runner.Trial, runs ...*runner.Observation) (string, error) {
	for _, again := range runs[1:] {
		if observe.Equal(runs[0], again) {
			continue
		}
		comparison, err := t.Compare(ctx, runs[0], again, t.Case().Normalize)
		if err != nil {
			return "", err
		} else if len(comparison.Differences) > 0 {
			return observe.JoinWords(comparison.Differences[0].Channel, comparison.Differences[0].Path), nil
		}
	}
	return "", nil
}

func (a *auditor) checkSteady(ctx context.Context, t *runner.Trial, id string, oracle, candidate []*runner.Observation) {
	// Such a case says that its runs need not agree.
	if t.Case().ExpectOnly {
		return
	}
	if place, _ := variation(ctx, t, candidate...); place != "" {
		if noise, err := variation(ctx, t, oracle...); noise == "" && err == nil {
			a.add(report.Finding{
				Kind: kindFlaky, Subject: id, Cases: []string{id}, Detail: fmt.Sprintf("%s varies in %d runs", place, len(candidate)),
				Advice: `look for a race, a clock or an unordered map; "lockstep run --case ID --repeat 20" shows it again`,
			})
		}
	}
}

// A cost is one thing that a run spends.
type cost struct {
	name     string
	of       func(*runner.Observation) float64
	leastGap float64
	text     func(float64) string
}

var costs = []cost{
	{"time", elapsed, float64(leastTimeGap), func(n float64) string { return time.Duration(n).Round(100 * time.Microsecond).String() }},
	{"memory", func(o *runner.Observation) float64 { return float64(o.Facts.PeakMemory) }, leastMemoryGap, func(n float64) string { return fmt.Sprintf("%.0f MiB", n/(1<<20)) }},
}

func elapsed(o *runner.Observation) (sum float64) {
	for _, step := range o.Steps {
		sum += float64(step.Elapsed)
	}
	return sum
}

// excess describes a cost that is past the limit. A busy machine only adds to a run's
// cost, so the candidate's best run is held against the oracle's median one.
func (c cost) excess(limit float64, oracle, candidate []*runner.Observation) string {
	sorted := func(runs []*runner.Observation) (values []float64) {
		for _, o := range runs {
			values = append(values, c.of(o))
		}
		slices.Sort(values)
		return values
	}
	usual, best := sorted(oracle)[len(oracle)/2], sorted(candidate)[0]
	if usual == 0 || best <= limit*usual || best-usual < c.leastGap {
		return ""
	}
	return fmt.Sprintf("%.1fx the %s: %s against %s", best/usual, c.name, c.text(best), c.text(usual))
}

func (a *auditor) checkCost(ctx context.Context, t *runner.Trial, id string, oracle, candidate []*runner.Observation) {
	limit := a.suite.Audit.MaxSlowdown
	for _, c := range costs {
		for limit > 0 && c.excess(limit, oracle, candidate) != "" && len(oracle) < costRuns {
			original, port := t.Sides()
			first, errFirst := t.Observe(ctx, original)
			second, errSecond := t.Observe(ctx, port)
			if errFirst != nil || errSecond != nil {
				break
			}
			oracle, candidate = append(slices.Clip(oracle), first), append(slices.Clip(candidate), second)
		}
		if detail := c.excess(limit, oracle, candidate); limit > 0 && detail != "" {
			a.add(report.Finding{Kind: kindSlower, Subject: id, Cases: []string{id}, Detail: detail, Advice: `profile the candidate, or raise "max_slowdown"`})
			return
		}
	}
}

// mutate finds the rules that would hide a bug.
func (a *auditor) mutate(ctx context.Context) error {
	suite := new(*a.suite)
	suite.Cases = slices.DeleteFunc(a.ran(), func(c *cases.Case) bool { return len(c.Normalize) == 0 || c.ExpectOnly })
	if len(suite.Cases) == 0 {
		return nil
	}
	options := a.study()
	options.Progress = func(done, total int, _ *runner.Result) { a.Progress(done, total, "trying mutants") }
	tested, err := selftest.Survivors(ctx, suite, options)
	if err != nil {
		return err
	}
	for _, m := range tested.Mutants {
		if m.Status == selftest.Survived || m.Status == selftest.BlindSpot && a.Run.Strict {
			a.add(report.Finding{
				Kind: kindSurvivor, Subject: m.HiddenBy, Aliases: []string{m.Source}, Cases: []string{m.Case}, Detail: m.Source + " hides this change: " + cmp.Or(m.Change, m.Name),
				Advice: `narrow the rule, or give it a "reason" to declare the blind spot; "lockstep selftest" lists every mutant`,
			})
		}
	}
	if n := tested.Report.Summary[string(runner.Skipped)]; n > 0 {
		a.notChecked(kindSurvivor, "%s may change something, and had no mutants; %s", phrase.Count(n, "case"), liveAdvice)
	}
	if n := len(suite.Cases) - tested.Report.Summary[string(runner.Skipped)] - tested.Report.Summary[string(runner.Same)]; n > 0 {
		a.notChecked(kindSurvivor, `in %s the oracle does not agree with itself; "lockstep selftest" shows why`, phrase.Count(n, "case"))
	}
	for _, n := range tested.Report.Notices {
		if n.Kind == "untried" || n.Kind == "wrapper-differs" {
			a.notChecked(kindSurvivor, "%s", n.Text)
		}
	}
	return nil
}
