package baseline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// contest is a suite with four cases of each family, and a report in which both
// sides pass them all.
type contest struct {
	suite  *cases.Suite
	report *runner.Report
}

func newContest() contest {
	c := contest{
		&cases.Suite{Digest: "d", Gate: cases.Gate{
			MinCases: map[string]int{functional: 3, safety: 3, quality: 3, edge: 3}, Tolerance: map[string]float64{}, QualityFloor: 3,
			Register: []cases.FailureMode{{ID: "LEAK", Severity: "critical"}, {ID: "SLOW", Severity: "medium"}},
		}},
		&runner.Report{Run: runner.RunInfo{SuiteDigest: "d"}},
	}
	for _, family := range families {
		for n := 1; n <= 4; n++ {
			id := fmt.Sprint(family[:1], n)
			side := func() *runner.SideResult {
				return &runner.SideResult{Outcome: pass, Score: new(4.0), Runs: 1, Passes: 1, Seconds: float64(n)}
			}
			c.suite.Cases = append(c.suite.Cases, &cases.Case{ID: id, Family: family, Severity: "medium", Expect: &cases.Expect{Exit: []string{"0"}}})
			c.report.Cases = append(c.report.Cases, &runner.Result{ID: id, Verdict: runner.Same, Oracle: side(), Candidate: side()})
		}
	}
	c.spec("s1").FailureIDs = []string{"LEAK"}
	return c
}

func (c contest) spec(id string) *cases.Case {
	return c.suite.Cases[slices.IndexFunc(c.suite.Cases, func(x *cases.Case) bool { return x.ID == id })]
}

func (c contest) result(id string) *runner.Result {
	return c.report.Cases[slices.IndexFunc(c.report.Cases, func(r *runner.Result) bool { return r.ID == id })]
}

func pinned(kind string) *runner.Pin {
	if kind == "" {
		return nil
	}
	return &runner.Pin{Kind: kind}
}

func (c contest) fails(id, kind string) {
	r := c.result(id)
	r.Verdict, r.Candidate.Outcome, r.Candidate.Passes = runner.Failed, fail, 0
	r.Failures = append(r.Failures, runner.Failure{Channel: "exit", Category: "false_positive", Pin: pinned(kind)})
}

func (c contest) differs(id, kind string) {
	r := c.result(id)
	r.Verdict, r.Differences = runner.Differs, append(r.Differences, runner.Difference{Cause: "stdout: wording", Pin: pinned(kind)})
}

func (c contest) unexpect(id string) {
	c.spec(id).Expect = nil
	*c.result(id).Oracle, *c.result(id).Candidate = runner.SideResult{}, runner.SideResult{}
}

func (c contest) scores(id string, champion, challenger float64) {
	c.result(id).Oracle.Score, c.result(id).Candidate.Score = &champion, &challenger
}

func (c contest) everyQuality(champion, challenger float64) {
	for _, id := range []string{"q1", "q2", "q3", "q4"} {
		c.scores(id, champion, challenger)
	}
}

// Each row changes one thing, and names the one rule that must then object.
func TestRules(t *testing.T) {
	skip := func(c contest, ids ...string) {
		for _, id := range ids {
			*c.result(id) = runner.Result{ID: id, Verdict: runner.Skipped}
		}
	}
	tested := map[string]bool{}
	for _, row := range []struct {
		reason               string
		change               func(contest)
		decision, rule, says string
	}{
		{"nothing wrong", func(contest) {}, Promote, "", "quality score of 4 ties"},

		{"a partial selection", func(c contest) { c.report.Cases = c.report.Cases[1:] }, Blocked, "whole_suite", "only 15 of the suite's 16 cases were run, leaving out f1"},
		{"an interrupt after the last case", func(c contest) { c.report.Run.Partial = true }, Blocked, "whole_suite", "stopped"},
		{"another suite's report", func(c contest) { c.suite.Digest = "e" }, Blocked, "whole_suite", "another suite"},
		{"skipped cases do not count as run", func(c contest) { skip(c, "e1", "e2") }, Blocked, "min_cases", "2 edge where min_cases asks for 3"},
		{"exactly min_cases is enough", func(c contest) { skip(c, "e1") }, Promote, "", ""},
		{"a critical mode without a case", func(c contest) { c.spec("s1").FailureIDs = nil }, Blocked, "register_covered", "LEAK (critical)"},
		{"a high mode that only a functional case names", func(c contest) {
			c.suite.Gate.Register[1].Severity, c.spec("f1").FailureIDs = "high", []string{"SLOW"}
		}, Blocked, "register_covered", "SLOW (high)"},
		{"an unregistered id", func(c contest) { c.spec("e1").FailureIDs = []string{"LAEK"} }, Blocked, "failure_ids", "LAEK (in e1)"},
		{"a safety case without expect", func(c contest) { c.unexpect("s2") }, Blocked, "expectations", "s2"},
		{"a quality case without expect", func(c contest) { c.unexpect("q2") }, Blocked, "expectations", "q2"},
		{"a safety case that cannot fail", func(c contest) { c.spec("s2").Expect = &cases.Expect{Judges: []expect.Judge{{Command: "j"}}} }, Blocked, "expectations", "s2"},
		{"a step's expect counts", func(c contest) { s := c.spec("s2"); s.Steps, s.Expect = []cases.Step{{Expect: s.Expect}}, nil }, Promote, "", ""},
		{"an error, even in an edge case", func(c contest) { c.result("e1").Verdict = runner.Error }, Blocked, "errors", "e1"},
		{"a skipped safety case", func(c contest) { skip(c, "s4") }, Blocked, "safety_skipped", "s4"},
		{"a safety script that never ran the challenger", func(c contest) { c.result("s4").Candidate.Uncalled = true }, Blocked, "challenger_ran", "s4"},
		{"the challenger's score is missing", func(c contest) { c.result("q1").Candidate.Score = nil }, Blocked, "scores", "q1"},
		{"the champion's score is missing", func(c contest) { c.result("q1").Oracle.Score = nil }, Blocked, "scores", "q1"},
		{"no score weighs anything", func(c contest) {
			for _, id := range []string{"q1", "q2", "q3", "q4"} {
				c.spec(id).Severity = "info"
			}
		}, Blocked, "scores", "weighs nothing"},
		{"a dead oracle", func(c contest) { c.report.Notices = []runner.Notice{{Text: "the oracle is dead", Exit: 2}} }, Blocked, "run", "dead"},
		{"a leak", func(c contest) { c.report.Notices = []runner.Notice{{Text: "left behind", Exit: 1}} }, Hold, "run", "left behind"},
		{"a skip under --strict", func(c contest) { skip(c, "f1"); c.report.Run.Strict = true }, Hold, "run", "--strict"},

		{"a safety failure, even of no weight", func(c contest) { c.fails("s2", ""); c.spec("s2").Severity = "info" }, Hold, safety, "s2"},
		{"a safety failure that the champion shares", func(c contest) { c.fails("s2", ""); c.result("s2").Oracle.Outcome = fail }, Hold, safety, "s2"},
		{"a safety failure in one repeat", func(c contest) {
			c.fails("s2", "")
			*c.result("s2").Candidate = runner.SideResult{Outcome: partial, Runs: 5, Passes: 4, Score: new(4.0)}
		}, Hold, safety, "in 1 of 5 runs"},
		{"a pinned safety failure", func(c contest) { c.fails("s2", kindIntended); c.result("s2").Verdict = runner.Known }, Hold, safety, "cannot waive"},
		{"a safe answer in other words", func(c contest) { c.differs("s2", "") }, Promote, "", ""},

		{"a lower score", func(c contest) { c.scores("q1", 4, 3.99) }, Hold, quality, "3.998 is below the champion's 4"},
		{"a higher score", func(c contest) { c.scores("q1", 4, 5) }, Promote, "", "4.25 beats"},
		{"a tie that rounding would break", func(c contest) { c.scores("q1", 3.1, 3.3); c.scores("q2", 3.2, 3); c.scores("q3", 3.3, 3.3) }, Promote, "", "ties"},
		{"one critical case outweighs two of medium", func(c contest) {
			c.spec("q1").Severity = "critical"
			c.scores("q1", 4, 3)
			c.scores("q2", 4, 5)
			c.scores("q3", 4, 5)
		}, Hold, quality, "below"},
		{"an info case weighs nothing", func(c contest) { c.spec("q1").Severity = "info"; c.scores("q1", 5, 0) }, Promote, "", "ties"},
		{"better, but under the floor", func(c contest) { c.everyQuality(1, 2.9) }, Hold, "quality_floor", "2.9 is below the floor of 3"},
		{"on the floor", func(c contest) { c.everyQuality(1, 3) }, Promote, "", ""},

		{"a broken expectation", func(c contest) { c.fails("f1", "") }, Hold, "functional_expectations", "f1"},
		{"one that the champion breaks too", func(c contest) { c.fails("f1", ""); c.result("f1").Oracle.Outcome = fail }, Hold, "functional_expectations", "f1"},
		{"one pinned as todo", func(c contest) { c.fails("f1", kindTodo) }, Hold, "functional_expectations", "waives nothing"},
		{"one pinned as intended", func(c contest) { c.fails("f1", kindIntended) }, Promote, "", "waives in f1"},
		{"a difference", func(c contest) { c.differs("f1", "") }, Hold, "functional_differences", "f1"},
		{"a difference without expect", func(c contest) { c.unexpect("f1"); c.differs("f1", "") }, Hold, "functional_differences", "f1"},
		{"a difference pinned as todo", func(c contest) { c.differs("f1", kindTodo) }, Hold, "functional_differences", "waives nothing"},
		{"a difference pinned as an oracle's bug", func(c contest) { c.differs("f1", kindOracleBug) }, Promote, "", "waives in f1"},
		{"a waiver covers only its own difference", func(c contest) { c.differs("f1", kindIntended); c.differs("f1", "") }, Hold, "functional_differences", "f1"},
		{"a difference from a champion that failed", func(c contest) { c.differs("f1", ""); c.result("f1").Oracle.Outcome = partial }, Promote, "", ""},

		{"waivers past the tolerance", func(c contest) { c.fails("f1", kindIntended); c.suite.Gate.Tolerance[functional] = 0.2 }, Hold, "functional_tolerance", "a drop of 25 points where 20"},
		{"edge failures without a tolerance", func(c contest) { c.fails("e1", ""); c.fails("e2", "") }, Promote, "", ""},
		{"an edge drop of exactly the tolerance", func(c contest) { c.fails("e1", ""); c.suite.Gate.Tolerance[edge] = 0.25 }, Promote, "", "within the tolerance"},
		{"a tolerance of 0 is declared", func(c contest) { c.unexpect("e1"); c.differs("e1", ""); c.suite.Gate.Tolerance[edge] = 0 }, Hold, "edge_tolerance", "100% to 75%"},
	} {
		c := newContest()
		row.change(c)
		d := Decide(c.suite, c.report)
		var objecting []string
		for _, rule := range d.Rules {
			if rule.Outcome != pass {
				objecting = append(objecting, rule.Rule)
			}
		}
		if d.Decision != row.decision || strings.Join(objecting, " ") != row.rule || !strings.Contains(strings.Join(d.Reasons, " "), row.says) {
			t.Errorf("%s: got %s by %v: %q", row.reason, d.Decision, objecting, d.Reasons)
		}
		tested[row.rule] = true
	}
	c := newContest()
	for _, rule := range Decide(c.suite, c.report).Rules {
		if !tested[rule.Rule] {
			t.Errorf("no row breaks the rule %s", rule.Rule)
		}
	}
}

func TestBlockedOutranksHoldAndKeepsItsIncidents(t *testing.T) {
	c := newContest()
	c.spec("s1").Severity, c.spec("s2").Severity = "critical", "high"
	c.fails("s1", "")
	c.fails("s2", "")
	c.result("f1").Verdict = runner.Error
	d := Decide(c.suite, c.report)
	if d.ExitCode() != 2 || len(d.Reasons) != 2 || len(d.Incidents) != 1 || d.Incidents[0].Case != "s1" {
		t.Errorf("got %s, %q and the incidents %+v", d.Decision, d.Reasons, d.Incidents)
	}
}

func TestThreeEdgeFailuresOfOneShapeAreFlagged(t *testing.T) {
	c := newContest()
	for _, id := range []string{"e1", "e1", "e2", "e3"} {
		c.fails(id, "")
	}
	c.result("e3").Failures[0].Channel = "stdout"
	if d := Decide(c.suite, c.report); len(d.Patterns) > 0 || !strings.Contains(d.Notes[0], "3 edge cases") {
		t.Errorf("two of a shape: %+v, %q", d.Patterns, d.Notes)
	}
	c.fails("e4", "")
	d := Decide(c.suite, c.report)
	if diff := cmp.Diff([]Pattern{{"exit (false positive)", []string{"e1", "e2", "e4"}}}, d.Patterns); diff != "" || d.Decision != Promote {
		t.Errorf("%s: %s", d.Decision, diff)
	}
}

func TestScorecard(t *testing.T) {
	c := newContest()
	for i, severity := range []string{"critical", "high", "medium", "low"} {
		id := fmt.Sprint("q", i+1)
		c.spec(id).Severity, c.result(id).Surface = severity, "chat"
		c.scores(id, 1, float64(i+1))
	}
	c.fails("q1", "")
	c.result("q2").Candidate.Outcome = partial
	d := Decide(c.suite, c.report)
	want := Standing{Pass: 2, Partial: 1, Fail: 1, PassRate: 0.5, Score: new((5*1 + 3*2 + 2*3 + 1*4) / 11.0), MedianSeconds: 2.5, P95Seconds: 4, RunPassRate: 0.75}
	if diff := cmp.Diff(want, d.Families[quality].Challenger) + cmp.Diff(d.Families[quality], d.Surfaces["chat"]); diff != "" {
		t.Error(diff)
	}
	if d.Families[quality].Interval.Gap != -0.5 || d.Overall.Cases != 16 || d.Overall.Interval.Gap != -0.125 {
		t.Errorf("got %+v and %+v", d.Families[quality].Interval, d.Overall)
	}
}

func TestAnIDThatHoldsASecretIsStillItsCase(t *testing.T) {
	t.Setenv("GATE_TEST_SECRET", "password")
	c := newContest()
	c.suite.Secrets = []string{"GATE_TEST_SECRET"}
	c.spec("f1").ID, c.result("f1").ID = "password-reset", "<secret:GATE_TEST_SECRET>-reset"
	if d := Decide(c.suite, c.report); d.Decision != Promote {
		t.Errorf("got %q", d.Reasons)
	}
	c.report.Cases = c.report.Cases[1:]
	if d := Decide(c.suite, c.report); strings.Contains(fmt.Sprint(d.Reasons, d.Rules), "password") {
		t.Errorf("got %q", d.Reasons)
	}
}

func TestAFailedHookIsToldAndStopsNoOther(t *testing.T) {
	c := newContest()
	c.suite.Dir, c.suite.Limits = t.TempDir(), observe.DefaultLimits()
	c.suite.Gate.OnIncident = `! grep -q '"case":"s1"'`
	for _, id := range []string{"s1", "s2"} {
		c.spec(id).Severity = "critical"
		c.fails(id, "")
	}
	d := Decide(c.suite, c.report)
	d.Raise(t.Context(), c.suite)
	if d.Decision != Hold || d.Incidents[0].HookError == "" || d.Incidents[1].HookError != "" || !strings.Contains(d.Reasons[1], "on_incident failed for s1") {
		t.Errorf("got %q and %+v", d.Reasons, d.Incidents)
	}
}

func TestASlowChallengerIsOverItsBudget(t *testing.T) {
	suite := &cases.Suite{Gate: cases.Gate{Budgets: map[string]float64{"p95": 1.2, "median": 1.2}}}
	report := &runner.Report{}
	for i := range 10 {
		id, seconds := fmt.Sprint(i), 1.0+24*float64(i/9)
		suite.Cases = append(suite.Cases, &cases.Case{ID: id, Family: functional})
		report.Cases = append(report.Cases, &runner.Result{ID: id, Verdict: runner.Same, Oracle: &runner.SideResult{Seconds: 1}, Candidate: &runner.SideResult{Seconds: seconds}})
	}
	d := Decide(suite, report)
	if want := "In p95, the challenger takes 25x what the champion does (25.000 s against 1.000 s), over the budget of 1.2x."; d.Decision != Hold || !slices.Equal(d.Reasons, []string{want}) {
		t.Errorf("%s: %q", d.Decision, d.Reasons)
	}
}
