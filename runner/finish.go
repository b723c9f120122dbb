package runner

import (
	"bytes"
	"context"
	"runtime"
	"time"

	"github.com/lockstep/lockstep/internal/redact"
)

// Finish runs the suite's leak check and after script, closes the session and
// returns its report. results is parallel to Cases, with nil for a case that
// was not reached; it is nil as a whole for a command that judges no case.
func (s *Session) Finish(ctx context.Context, results []*Result) *Report {
	report := &Report{Version: 1, Run: s.runInfo(), Cases: make([]*Result, 0, len(results))}
	for i, r := range results {
		if r == nil {
			report.Run.Partial = true
			continue
		}
		if i < len(s.indexes) && s.suite.Cases[s.indexes[i]].ID == r.ID {
			r.Index = s.indexes[i]
		}
		// In place, since the caller may keep the result.
		redact.Fields(s.masker, r)
		report.Cases = append(report.Cases, r)
	}
	if ctx.Err() != nil {
		report.Run.Partial = true
		s.notify("interrupted", 2, "the run was interrupted")
	}
	if err := s.closeWorkspaces(); err != nil {
		s.notify("sandbox", 2, "%v", err)
	}
	s.checkLeaks(ctx)
	s.reportUncalled()
	if n := len(s.journal.abandoned()); n > 0 {
		s.notify("pending-cleanup", 0, "%d cleanups of a killed run are pending; \"lockstep cleanup\" runs them", n)
	}
	if err := s.Close(); err != nil {
		s.notify("after", 2, "%v", err)
	}
	if s.options.Pins != nil {
		report.Stale = s.options.Pins.Orphans(s.suite)
	}
	report.Rules = s.rules.list()
	report.Notices = s.notices
	report.Run.Seconds = time.Since(s.started).Seconds()
	report.Tally()
	redact.Fields(s.masker, report)
	return report
}

func (s *Session) runInfo() RunInfo {
	info := RunInfo{
		Command:     s.options.Command,
		ID:          s.id,
		Lockstep:    Version(),
		Platform:    runtime.GOOS + "/" + runtime.GOARCH,
		Suite:       s.suite.Path,
		SuiteDigest: s.suite.Digest,
		Sides:       map[string]SideInfo{},
		Selection:   s.options.Selection,
		Shard:       s.options.Shard,
		SuiteCases:  len(s.suite.Cases),
		Selected:    s.selected,
		Strict:      s.options.Strict,
		Sanity:      s.options.Sanity,
		Started:     s.started.UTC(),
	}
	for _, arg := range s.options.Args {
		info.Args = append(info.Args, hideUserinfo(arg))
	}
	if s.oracle != nil {
		info.Sides[roleOracle] = s.oracle.Info()
	}
	if s.candidate != nil {
		info.Sides[roleCandidate] = s.candidate.Info()
	}
	return info
}

func (s *Session) checkLeaks(ctx context.Context) {
	// Until before has run through, there is nothing to ask.
	if s.suite.LeakCheck == "" || s.workers == nil {
		return
	}
	if s.options.Shard != nil {
		s.notify("leak-check-skipped", 0, "leak_check was skipped, since other shards may still be running; \"lockstep cleanup\" runs it")
		return
	}
	out, err := s.hostScript(s.suite.LeakCheck, s.variables("")).logged(context.WithoutCancel(ctx))
	switch {
	case err != nil:
		s.notify("leak-check-failed", 2, "leak_check failed: %v%s", err, tail(out, s.masker.Text))
	case len(bytes.TrimSpace(out)) > 0:
		s.notify("leak", 1, "leak_check found something left behind:%s", tail(out, s.masker.Text))
	}
}
