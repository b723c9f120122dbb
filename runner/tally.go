package runner

import (
	"slices"

	"github.com/lockstep/lockstep/internal/differ"
)

const (
	noticeDead    = "dead-oracle"
	noticeNothing = "nothing-ran"
)

// Tally works out Summary, Groups and the notices that follow from the cases.
func (r *Report) Tally() {
	r.Summary = map[string]int{"total": len(r.Cases)}
	for _, verdict := range []Verdict{Same, Passed, Known, Fixed, Skipped, Differs, Noisy, Failed, Error} {
		r.Summary[string(verdict)] = 0
	}
	var differing []differ.Case
	oracleRan, oracleAlive := false, false
	for _, c := range r.Cases {
		r.Summary[string(c.Verdict)]++
		if c.Verdict == Differs || c.Verdict == Noisy {
			differing = append(differing, differ.Case{ID: c.ID, Differences: c.Differences})
		}
		if c.Oracle != nil {
			oracleRan = true
			oracleAlive = oracleAlive || c.Oracle.Alive
		}
	}
	r.Groups = append([]Group{}, differ.Groups(differing)...)

	r.Notices = slices.DeleteFunc(r.Notices, func(n Notice) bool { return n.Kind == noticeDead || n.Kind == noticeNothing })
	if r.Run.Shard == nil && len(r.Cases) > 0 && r.Summary[string(Skipped)] == len(r.Cases) {
		r.Notices = append(r.Notices, Notice{Kind: noticeNothing, Exit: 2, Text: "every selected case was skipped, so nothing was compared"})
	}
	if len(r.Cases) >= 3 && len(r.Cases) == r.Run.SuiteCases && oracleRan && !oracleAlive {
		r.Notices = append(r.Notices, Notice{Kind: noticeDead, Exit: 2, Text: "the oracle is dead: it succeeded in no case, so agreeing with it shows nothing. " +
			"Check its command and environment; if the cases are meant to fail, say so with \"expect: {exit: N}\" or \"status\""})
	}
}

// ExitCode returns 0 if the run passed, 1 if it found something, and 2 if it
// could not compare fairly.
func (r *Report) ExitCode() int {
	code := 0
	for _, c := range r.Cases {
		code = max(code, c.exitCode(r.Run.Strict))
	}
	for _, notice := range r.Notices {
		code = max(code, notice.Exit)
	}
	if r.Run.Strict && len(r.Stale) > 0 {
		code = max(code, 1)
	}
	if r.Run.Partial && code == 0 {
		return 2
	}
	return code
}

func (r *Result) exitCode(strict bool) int {
	switch r.Verdict {
	case Differs, Noisy, Failed:
		return 1
	case Same, Passed, Known, Fixed, Skipped:
		if strict && (r.Verdict == Fixed || r.Verdict == Skipped || len(r.Stale) > 0) {
			return 1
		}
		return 0
	}
	return 2
}
