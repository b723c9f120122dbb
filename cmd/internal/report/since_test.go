package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/runner"
)

func lines(line int, oracle, candidate string) runner.Difference {
	d := prints("text", oracle, candidate)
	d.Line, d.Fingerprint = line, fmt.Sprint(line, oracle, candidate)
	return d
}

func TestSinceSortsEachChange(t *testing.T) {
	a, b := lines(1, "a\n", "A\n"), lines(5, "b\n", "B\n")
	pinned := func(d runner.Difference) runner.Difference { d.Pin = &todo; return d }
	noisy := func(d runner.Difference) runner.Difference { d.Noisy = true; return d }
	breaks := func(fingerprint string) *runner.Result {
		return with(result("c", runner.Failed), func(r *runner.Result) { r.Failures = []runner.Failure{{Channel: "exit", Fingerprint: fingerprint}} })
	}
	c := func(v runner.Verdict, d ...runner.Difference) *runner.Result { return result("c", v, d...) }
	for name, test := range map[string]struct {
		was, now *runner.Result
		change   string
		code     int
	}{
		"unchanged":            {c(runner.Differs, a), c(runner.Differs, a), "", 0},
		"fixed":                {c(runner.Differs, a), c(runner.Same), "fixed", 0},
		"a pin is fixed":       {c(runner.Known, pinned(a)), c(runner.Fixed), "fixed", 0},
		"pinned":               {c(runner.Differs, a), c(runner.Known, pinned(a)), "", 0},
		"a pin has expired":    {c(runner.Known, pinned(a)), c(runner.Differs, a), "regressed", 1},
		"broken":               {c(runner.Same), c(runner.Differs, a), "regressed", 1},
		"one more":             {c(runner.Differs, a), c(runner.Differs, a, b), "regressed", 1},
		"the same twice":       {c(runner.Differs, a), c(runner.Differs, a, a), "regressed", 1},
		"one for another":      {c(runner.Differs, a), c(runner.Differs, b), "regressed", 1},
		"one more, pinned":     {c(runner.Known, pinned(a)), c(runner.Known, pinned(a), pinned(b)), "regressed", 1},
		"one fewer":            {c(runner.Differs, a, b), c(runner.Differs, b), "", 0},
		"fewer lines missing":  {c(runner.Differs, lines(1, "a\nb\nc\n", "")), c(runner.Differs, lines(2, "b\nc\n", "")), "", 0},
		"more lines missing":   {c(runner.Differs, lines(2, "b\n", "")), c(runner.Differs, lines(1, "a\nb\n", "")), "regressed", 1},
		"a wrong line is lost": {c(runner.Differs, a), c(runner.Differs, lines(1, "a\n", "")), "regressed", 1},
		"other noise":          {c(runner.Noisy, noisy(a)), c(runner.Noisy, noisy(lines(1, "x\n", "y\n"))), "", 0},
		"another expectation":  {breaks("1"), breaks("2"), "regressed", 1},
		"the same expectation": {breaks("1"), breaks("1"), "", 0},
		"now an error":         {c(runner.Differs, a), c(runner.Error), "regressed", 1},
		"skipped is not fixed": {c(runner.Differs, a), c(runner.Skipped), "removed", 0},
		"new and failing":      {c(runner.Skipped), c(runner.Differs, a), "added", 1},
		"new and passing":      {result("other", runner.Skipped), c(runner.Same), "added", 0},
	} {
		d := document("run", result("steady", runner.Same), test.now)
		if err := d.CompareWith(document("run", result("steady", runner.Same), test.was)); err != nil {
			t.Fatal(err)
		}
		if change, code := d.changes()["c"], d.ExitCode(); change != test.change || code != test.code {
			t.Errorf("%s: the change is %q and the exit code %d, want %q and %d", name, change, code, test.change, test.code)
		}
		if fails := strings.Contains(render(t, TAP, d), "not ok"); fails != (test.code != 0) {
			t.Errorf("%s: TAP fails: %v", name, fails)
		}
	}
}

func TestEveryFormatHasTheChanges(t *testing.T) {
	a := lines(1, "a\n", "A\n")
	d := document("run", result("worse", runner.Differs, a), result("better", runner.Same), result("fresh", runner.Same), result("old", runner.Differs, a))
	if err := d.CompareWith(document("run", result("worse", runner.Same), result("better", runner.Differs, a), result("gone", runner.Same), result("old", runner.Differs, a))); err != nil {
		t.Fatal(err)
	}
	for name, write := range renderers {
		for _, word := range []string{"regressed", "fixed", "added", "removed", "gone"} {
			if text := render(t, write, d); !strings.Contains(text, word) && (name != "github" || word == "regressed") {
				t.Errorf("%s lacks %q:\n%s", name, word, text)
			}
		}
	}
	if junit := render(t, JUnit, d); !strings.Contains(junit, `failures="1"`) {
		t.Errorf("more than the regression fails:\n%s", junit)
	}
}

func TestSinceRefusesWhatCannotBeCompared(t *testing.T) {
	partial := with(document("run"), func(d *Document) { d.Run.Partial = true })
	for want, pair := range map[string][2]*Document{
		"may lack a regression": {partial, document("run")}, "would look new": {document("run"), partial},
		"one command": {document("run"), document("check")}, "not those of selftest": {document("selftest"), document("selftest")},
	} {
		if err := pair[0].CompareWith(pair[1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnEditedRuleIsNoRegression(t *testing.T) {
	ruled := func(id string, d ...runner.Difference) *runner.Result {
		return with(result(id, runner.Differs, d...), func(r *runner.Result) { r.RulesDigest = "1" })
	}
	raw, masked := lines(1, "a 17\n", "A 17\n"), lines(1, "a N\n", "A N\n")
	d := document("run", ruled("rewritten", masked), ruled("worse", masked, lines(9, "z\n", "")))
	d.Rules = []runner.RuleUse{{Rule: "numbers"}}
	if err := d.CompareWith(document("run", result("rewritten", runner.Differs, raw), result("worse", runner.Differs, raw))); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(d.Since.Regressed, len(d.Notices)); got != "[worse] 1" {
		t.Errorf("the regressed cases and the number of notices are %s", got)
	}
}
