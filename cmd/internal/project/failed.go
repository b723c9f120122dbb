package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

// FailedIn returns the ids of the cases that did not pass in a JSON report. They are
// those that failed, and those that the report's selection chooses but the report
// lacks: cases that the run did not reach, those of other shards, and new ones.
func (p *Project) FailedIn(path string) ([]string, error) {
	earlier, err := report.Read(path)
	if err != nil {
		return nil, err
	}
	results := map[string]*runner.Result{}
	for _, r := range earlier.Cases {
		results[r.ID] = r
	}
	due := p.dueIn(earlier.Run)
	var ids []string
	known := false
	for i, c := range p.Suite.Cases {
		r := results[p.Masker.Text(c.ID)]
		known = known || r != nil
		if _, isDue := slices.BinarySearch(due, i); r == nil && isDue || r != nil && report.Failing(r) {
			ids = append(ids, c.ID)
		}
	}
	if earlier.Run.SuiteDigest != p.Suite.Digest && (!known && len(results) > 0 || p.isAnotherFile(earlier.Run.Suite)) {
		return nil, fmt.Errorf("%s is the report of another suite (%s); run this suite with --json, and give that report", path, earlier.Run.Suite)
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("no case failed in %s, so there is nothing to run", path)
	}
	return ids, nil
}

// dueIn returns the indexes of the cases that the selection of an earlier run chooses today.
func (p *Project) dueIn(run runner.RunInfo) []int {
	selection := run.Selection
	// A list of ids cannot tell a case that passed before from one that is new.
	if run.SuiteDigest != p.Suite.Digest {
		selection.Failed = nil
	}
	due, err := p.Suite.Select(selection)
	if err != nil {
		// The selection names a tag or a case that has gone. The empty one cannot fail.
		due, _ = p.Suite.Select(cases.Selection{})
	}
	return due
}

// isAnotherFile reports whether path cannot be this suite's file. A path that leads
// nowhere may be this file as another folder or machine named it.
func (p *Project) isAnotherFile(path string) bool {
	if filepath.Base(path) != filepath.Base(p.Suite.Path) {
		return true
	}
	_, err := os.Stat(path)
	return err == nil && RealPath(path) != RealPath(p.Suite.Path)
}
