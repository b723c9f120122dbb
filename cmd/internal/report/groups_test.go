package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/runner"
)

func TestWhatRepeatsIsToldOnce(t *testing.T) {
	repeated := func(command string, n int, verdict runner.Verdict, change func(i int, r *runner.Result)) *Document {
		var results []*runner.Result
		for i := range n {
			results = append(results, result(fmt.Sprint("c", i), verdict))
			change(i, results[i])
		}
		return document(command, results...)
	}
	reasons := func(i int, r *runner.Result) {
		r.Reason = fmt.Sprintf("oracle: setup failed (exit 3)\nno row for %s", strings.Repeat("x", i))
	}
	for _, test := range []struct {
		reason   string
		document *Document
		counts   map[string]int
	}{
		{"one error with the data of each case", repeated("run", 2000, runner.Error, reasons),
			map[string]int{"reason:": 1, "and 1996 more": 1, "parity": 0}},
		{"one error in a few cases", repeated("run", 5, runner.Error, reasons), map[string]int{"reason:": 1, "c1, c2, c3": 1}},
		{"two errors with one first line", repeated("run", 50, runner.Error, func(i int, r *runner.Result) { reasons(i%2, r) }), map[string]int{"reason:": 2}},
		{"one broken expectation with a value for each case", repeated("check", 50, runner.Failed, func(i int, r *runner.Result) {
			r.Failures = []runner.Failure{{Channel: "stdout", Category: "value", Expected: fmt.Sprint(i), Actual: "x"}}
		}), map[string]int{"again:": 1}},
		{"advice that alternates", repeated("run", 6, runner.Differs, func(i int, r *runner.Result) {
			r.Differences, r.OnFail = []runner.Difference{exits("0", "1")}, fmt.Sprint("advice ", i%2)
		}), map[string]int{"next:": 2}},
		{"a candidate that is right is not to be fixed", repeated("gate", 1, runner.Differs, func(_ int, r *runner.Result) {
			r.Differences, r.OnFail = []runner.Difference{exits("1", "0")}, "fix the candidate"
			r.Quirks = []runner.Failure{{Channel: "exit", Expected: "0", Actual: "1"}}
		}), map[string]int{"fix the candidate": 0, "oracle-bug": 2}},
		{"noise has no causes to fix", repeated("calibrate", 50, runner.Noisy, func(i int, r *runner.Result) {
			r.Differences = []runner.Difference{prints(fmt.Sprint("g", i), "a\n", "b\n")}
		}), map[string]int{"cause": 0, "lockstep calibrate": 0, "also:": 1}},
	} {
		text := render(t, renderers["terminal"], test.document)
		for part, want := range test.counts {
			if got := strings.Count(text, part); got != want {
				t.Errorf("%s: %q stands %d times, want %d:\n%s", test.reason, part, got, want, text)
			}
		}
	}
}
