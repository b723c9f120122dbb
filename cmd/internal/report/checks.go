package report

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

// checkStatus is what a CI system is told of a check.
type checkStatus int

const (
	succeeded checkStatus = iota
	skipped
	failed
	broken
)

func statusOfExit(code int) checkStatus {
	switch code {
	case 0:
		return succeeded
	case 1:
		return failed
	}
	return broken
}

// check is one test of a CI report: a case, a mutant, or a finding about the
// whole run. Its text is not yet escaped.
type check struct {
	class, name string
	status      checkStatus
	// kind is a word such as the verdict, and message a line that says why.
	kind, message string
	// result is nil for a check that is not a case.
	result *runner.Result
}

// checks returns a run as tests, of which one fails if and only if the run does.
// A CI system that reads only the report must not see a leak or a dead oracle
// as green, nor a promoted challenger as red.
func (d *Document) checks() iter.Seq[check] {
	return func(yield func(check) bool) {
		code, anyFailed := d.ExitCode(), false
		emit := func(c check) bool {
			if c.status >= failed && code == 0 {
				c.status, c.message = skipped, "does not fail this run: "+c.message
			}
			anyFailed = anyFailed || c.status >= failed
			return yield(c)
		}
		for _, r := range d.Cases {
			if !emit(d.caseCheck(r)) {
				return
			}
		}
		for _, c := range slices.Concat(d.mutantChecks(), d.runChecks()) {
			if !emit(c) {
				return
			}
		}
		if code != 0 && !anyFailed {
			yield(check{class: runClass, name: "exit code", status: statusOfExit(code), kind: "exit", message: fmt.Sprintf("the run exits %d", code)})
		}
	}
}

func (d *Document) caseCheck(r *runner.Result) check {
	c := check{class: cmp.Or(r.Surface, r.File, "cases"), name: r.ID, kind: string(r.Verdict), message: headline(r), result: r}
	switch {
	case r.Verdict == runner.Error:
		c.status = broken
	case Failing(r):
		c.status = failed
	case d.Run.Strict && (r.Verdict == runner.Skipped || r.Verdict == runner.Fixed || len(r.Stale) > 0):
		c.status, c.message = failed, "--strict does not allow this: "+c.message
	case r.Verdict == runner.Skipped:
		c.status = skipped
	}
	return c
}

// headline says in one line what is the matter with a case.
func headline(r *runner.Result) string {
	var parts []string
	if first, _, _ := strings.Cut(r.Reason, "\n"); first != "" {
		parts = append(parts, first)
	}
	for _, d := range r.Differences {
		cause := cmp.Or(d.Cause, d.Channel)
		if (d.Pin == nil || r.Verdict == runner.Known) && !slices.Contains(parts, cause) {
			parts = append(parts, cause)
		}
	}
	for _, f := range r.Failures {
		if f.Pin == nil || r.Verdict == runner.Known {
			parts = append(parts, failureLine(f))
		}
	}
	for _, entry := range r.Stale {
		parts = append(parts, staleLine(entry))
	}
	if len(parts) > 3 {
		parts = append(parts[:3], fmt.Sprintf("and %d more", len(parts)-3))
	}
	return strings.Join(parts, "; ")
}

func failureLine(f runner.Failure) string {
	return fmt.Sprintf("%s: expected %s, got %s", failurePlace(f), cell(f.Expected), cell(f.Actual))
}

func staleLine(entry runner.StaleEntry) string {
	return fmt.Sprintf("the baseline's entry for %s is %s", entry.Place, entry.State)
}

// runClass holds the checks that are about the run as a whole.
const runClass = "lockstep"

func (d *Document) mutantChecks() []check {
	var list []check
	for _, m := range d.Mutants {
		c := check{class: "mutants", name: "mutant " + m.Name, kind: string(m.Status), message: describeMutant(m)}
		if m.Case != "" && !m.Custom {
			c.name += " in " + m.Case
		}
		switch {
		case m.Status == selftest.Survived || m.Status == selftest.BlindSpot && d.Run.Strict:
			c.status = failed
		case m.Status == selftest.BlindSpot:
			c.status, c.message = skipped, "declared blind spot: "+c.message
		case m.Status == selftest.Inconclusive:
			c.status, c.message = skipped, m.Reason
		}
		list = append(list, c)
	}
	return numbered(list)
}

func (d *Document) runChecks() []check {
	var list []check
	for _, n := range d.notices() {
		if n.Exit > 0 {
			list = append(list, check{class: runClass, name: "lockstep: " + n.Kind, status: statusOfExit(n.Exit), kind: n.Kind, message: n.Text})
		}
	}
	if d.Run.Strict {
		for _, entry := range d.Stale {
			list = append(list, check{class: runClass, name: "lockstep: baseline of " + entry.Case, status: failed, kind: entry.State, message: staleLine(entry)})
		}
	}
	if g := d.Gate; g != nil {
		list = append(list, check{class: runClass, name: "lockstep: gate", status: statusOfExit(g.ExitCode()), kind: g.Decision, message: strings.Join(g.Reasons, "\n")})
	}
	return numbered(list)
}

// numbered makes the names unique, because GitLab keeps only the first test of a name.
func numbered(list []check) []check {
	seen := map[string]int{}
	for i, c := range list {
		if seen[c.name]++; seen[c.name] > 1 {
			list[i].name = fmt.Sprintf("%s (%d)", c.name, seen[c.name])
		}
	}
	return list
}

// detail returns the safe text that explains a check.
func (c check) detail() string {
	if c.result == nil {
		return Safe(c.message) + "\n"
	}
	return asText(excerpt, func(p *printer) { p.result(c.result, "") })
}

// summary returns a check's message as one visible line.
func (c check) summary() string {
	return shorten(visible(strings.ReplaceAll(strings.TrimSpace(c.message), "\n", " ")), 400)
}
