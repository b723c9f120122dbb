// Package report renders the outcome of a run for people, programs and CI
// systems, and merges the reports of shards.
//
// It computes no verdict and no difference. What a program printed is not
// trusted, so each format escapes it. Text that is cut carries a note that says so.
package report

import (
	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

// Document is a run's report with the sections that some commands add to it.
type Document struct {
	*runner.Report
	Gate    *baseline.Decision `json:"gate,omitempty"`
	Mutants []selftest.Mutant  `json:"mutants,omitempty"`
	Scores  []selftest.Score   `json:"scores,omitempty"`
	Vacuous []string           `json:"vacuous,omitempty"`

	// path is the file that the document was read from, for messages.
	path string
}

// ExitCode returns the code with which the run exits.
func (d *Document) ExitCode() int {
	switch {
	case d.Gate != nil:
		return max(d.Gate.ExitCode(), d.noticeCode())
	case d.undecided():
		return 2
	case (d.Run.Command == "gate" || d.Run.Command == "accept") && !d.Run.Partial:
		// A case that differs fails neither: a gate's shard only gathers
		// evidence, and accept may have been asked to pin only some causes.
		return d.noticeCode()
	}
	return d.Report.ExitCode()
}

// undecided reports whether d holds the merged shards of a gate. Deciding from
// them takes the rules in the suite.
func (d *Document) undecided() bool {
	return d.Run.Command == "gate" && d.Gate == nil && d.Run.Shard == nil
}

func (d *Document) noticeCode() int {
	code := 0
	for _, n := range d.Notices {
		code = max(code, n.Exit)
	}
	return code
}
