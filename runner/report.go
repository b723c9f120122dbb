package runner

import (
	"bytes"
	"cmp"
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/normalize"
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
	s.checkOracle(ctx, report)
	if ctx.Err() != nil {
		report.Run.Partial = true
		s.notify("interrupted", 2, "the run was interrupted")
	}
	if err := s.closeWorkspaces(); err != nil {
		s.notify("sandbox", 2, "%v", err)
	}
	s.checkLeaks(ctx)
	s.reportUncalled()
	s.reportUnproxied()
	if n := len(s.journal.abandoned()); n > 0 {
		s.notify("pending-cleanup", 0, "%d cleanups of a killed run are pending; \"lockstep cleanup\" runs them", n)
	}
	if err := s.Close(); err != nil {
		s.notify("after", 2, "%v", err)
	}
	if s.options.Pins != nil {
		report.Stale = s.options.Pins.Orphans(s.suite)
	}
	s.finishStore(report)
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
		Sides:       s.sideInfos(),
		From:        s.from,
		Inputs:      s.shardInputs(),
		Selection:   s.options.Selection,
		Shard:       s.options.Shard,
		SuiteCases:  len(s.suite.Cases),
		Selected:    s.selected,
		Strict:      s.options.Strict,
		Sanity:      s.options.Sanity,
		Repeat:      s.options.Runs,
		Started:     s.started.UTC(),
	}
	for _, arg := range s.options.Args {
		info.Args = append(info.Args, hideUserinfo(arg))
	}
	return info
}

func (s *Session) checkLeaks(ctx context.Context) {
	// There is nothing to check if the before script did not finish.
	if s.suite.LeakCheck == "" || s.workers == nil || s.options.Replay {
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

const noticeNothing = "nothing-ran"

// Tally works out Summary, Groups and the notices that follow from the cases.
func (r *Report) Tally() {
	r.Summary = map[string]int{"total": len(r.Cases)}
	for _, verdict := range []Verdict{Same, Passed, Known, Fixed, Skipped, Differs, Noisy, Failed, Error} {
		r.Summary[string(verdict)] = 0
	}
	var differing []differ.Case
	for _, c := range r.Cases {
		r.Summary[string(c.Verdict)]++
		if c.Verdict == Differs || c.Verdict == Noisy {
			differing = append(differing, differ.Case{ID: c.ID, Differences: c.Differences})
		}
		if c.BothFailed {
			r.Summary["both_failed"]++
		}
	}
	r.Groups = append([]Group{}, differ.Groups(differing)...)

	r.Notices = slices.DeleteFunc(r.Notices, func(n Notice) bool {
		return n.Kind == noticeNothing || n.Kind == noticeEquivalences || n.Kind == noticeOutage
	})
	if r.Run.Shard == nil && len(r.Cases) > 0 && r.Summary[string(Skipped)] == len(r.Cases) {
		r.Notices = append(r.Notices, Notice{Kind: noticeNothing, Exit: 2, Text: "every selected case was skipped, so nothing was compared"})
	}
	r.tallyOracle()
	r.Notices = slices.Concat(r.Notices, r.outageNotices(), equivalenceNotices(r.Cases))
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

// ruleUsage counts what each rule did in a session.
type ruleUsage struct {
	mu   sync.Mutex
	uses map[ruleKey]*RuleUse
}

type ruleKey struct{ source, text string }

// mustRun reports whether rules must run even on equal observations: to learn
// whether one ever matches, or because a filter that fails is an error.
func (l *ruleUsage) mustRun(rules []normalize.Rule) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(rules, func(rule normalize.Rule) bool {
		use := l.uses[ruleKey{rule.Source, rule.String()}]
		return use == nil || !use.Matched || rule.Filter != ""
	})
}

func (l *ruleUsage) note(rules []normalize.Rule, comparison Comparison, masker *normalize.Masker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.uses == nil {
		l.uses = map[ruleKey]*RuleUse{}
	}
	for i, rule := range rules {
		key := ruleKey{rule.Source, rule.String()}
		use := l.uses[key]
		if use == nil {
			use = &RuleUse{Rule: masker.Text(key.text), Source: key.source}
			l.uses[key] = use
		}
		use.Matched = use.Matched || i < len(comparison.matched) && comparison.matched[i]
		if slices.ContainsFunc(comparison.Hidden, func(h normalize.Hidden) bool { return h.Source == use.Source && h.Rule == use.Rule }) {
			use.Hid++
		}
	}
}

func (l *ruleUsage) list() []RuleUse {
	var uses []RuleUse
	for _, use := range l.uses {
		uses = append(uses, *use)
	}
	slices.SortFunc(uses, func(a, b RuleUse) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Rule, b.Rule)) })
	return uses
}

const modulePath = "github.com/lockstep/lockstep"

// version is set by the linker in a release build.
var version string

// Version returns the version of lockstep.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if module.Path == modulePath && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return "devel"
}
