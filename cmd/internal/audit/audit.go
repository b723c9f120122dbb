// Package audit says whether the original can be deleted: what the suite never
// reaches, and what else stands in the way.
//
// It has four passes, each a session of its own:
//
//	compare  runs the cases repeatedly, for differences, flakiness, cost and coverage
//	watch    runs each side once under the tracer, for the files and arguments in use
//	vary     runs invented inputs, confined: requests for help, and flags left out or added
//	mutate   tries the mutants that the suite's rules would hide
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/openapi"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/internal/wrapper"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// The kinds of finding. cases.FindingKinds has their order.
const (
	kindDiffers    = "differs"
	kindUsesOracle = "uses_oracle"
	kindUnreached  = "unreached"
	kindNoEffect   = "no_effect"
	kindBothFailed = "both_failed"
	kindSurvivor   = "survivor"
	kindFlaky      = "flaky"
	kindSkipped    = "skipped"
	kindSlower     = "slower"
	kindUncovered  = "uncovered"
)

// Options say how to audit.
type Options struct {
	Run runner.Options
	// Close asks for cases that close what is unreached or has no effect.
	Close bool
	// Unconfined lets invented inputs run without confinement.
	Unconfined bool
	// Progress is called by one goroutine at a time.
	Progress func(done, total int, label string)
}

// An auditor is one audit.
type auditor struct {
	Options
	suite  *cases.Suite
	masker *normalize.Masker
	// sockets is the folder through which probes report.
	sockets string
	probes  atomic.Int64

	run *runner.Report
	// results has the result of each case by the suite's spelling of its id.
	results map[string]*runner.Result
	// watched has what the watch pass saw of each case, in the suite's order.
	watched []*watchedCase
	oracle  identity
	routes  *openapi.Description
	// proposals would reach what a service offers. stillOpen names the gaps that no invented input closed.
	proposals []proposal
	stillOpen []string

	mu      sync.Mutex
	found   report.Audit
	closing []*cases.Case
}

// Run audits a suite. The cases close its gaps, if the options ask for them.
func Run(ctx context.Context, suite *cases.Suite, options Options) (_ *report.Document, _ []*cases.Case, err error) {
	a := &auditor{Options: options, suite: suite, results: map[string]*runner.Result{}}
	if err := a.prepare(); err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(a.sockets)
	if err := a.compare(ctx); err != nil {
		return nil, nil, err
	}
	// The sides are built now, unless a build belongs to one run.
	a.suite = new(*suite)
	for _, side := range []*cases.Side{&a.suite.Oracle, &a.suite.Candidate} {
		if !slices.Contains(placeholder.Names(side.Build), "run") {
			side.Build = ""
		}
	}
	for _, pass := range []func(context.Context) error{a.watch, a.vary, a.mutate} {
		if ctx.Err() != nil || len(a.ran()) == 0 {
			break
		}
		if err := pass(ctx); err != nil && ctx.Err() == nil {
			a.notify("audit-failed", 2, "%v", err)
			break
		}
	}
	a.reportStillOpen()
	a.run.Run.Partial = a.run.Run.Partial || ctx.Err() != nil
	a.run.Run.Seconds = time.Since(a.run.Run.Started).Seconds()
	return a.conclude(), a.closing, nil
}

// prepare refuses, before anything runs, what could not give a fair audit.
func (a *auditor) prepare() (err error) {
	for _, side := range []cases.Side{a.suite.Oracle, a.suite.Candidate} {
		if side.Frozen != "" {
			return fmt.Errorf("frozen:%s cannot be asked what it offers, or be watched; give the real program with --oracle or --candidate", side.Frozen)
		}
	}
	if a.suite.Audit.MinCoverage > 0 && a.suite.Oracle.Coverage == nil {
		return errors.New(`"min_coverage" needs a way to measure it; give the oracle a "coverage"`)
	}
	if a.masker, err = runner.Masker(a.suite); err != nil {
		return err
	}
	if a.routes, err = loadRoutes(a.suite); err != nil {
		return err
	}
	a.sockets, err = wrapper.SocketDir()
	return err
}

// study returns the options of a pass that judges no case.
func (a *auditor) study() runner.Options {
	options := a.Run
	options.Study, options.Keep, options.Pins, options.Progress = true, "", nil, nil
	return options
}

// ran returns the cases on which the sides were compared or checked.
func (a *auditor) ran() []*cases.Case {
	return slices.DeleteFunc(slices.Clone(a.suite.Cases), func(c *cases.Case) bool {
		r := a.results[c.ID]
		return r == nil || r.Verdict == runner.Skipped || r.Verdict == runner.Error
	})
}

// each is Session.Each with progress.
func (a *auditor) each(ctx context.Context, s *runner.Session, label string, list []*cases.Case, fn func(int, *runner.Trial)) error {
	done := 0
	return s.Each(ctx, list, func(_ context.Context, i int, t *runner.Trial) {
		fn(i, t)
		a.mu.Lock()
		defer a.mu.Unlock()
		done++
		a.Progress(done, len(list), label)
	})
}

func (a *auditor) add(f report.Finding) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.found.Findings = append(a.found.Findings, f)
}

func (a *auditor) notChecked(kind, format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if gap := (report.Unchecked{Kind: kind, Reason: fmt.Sprintf(format, args...)}); !slices.Contains(a.found.NotChecked, gap) {
		a.found.NotChecked = append(a.found.NotChecked, gap)
	}
}

func (a *auditor) notify(kind string, exit int, format string, args ...any) {
	a.run.Notices = append(a.run.Notices, runner.Notice{Kind: kind, Exit: exit, Text: a.masker.Text(fmt.Sprintf(format, args...))})
}

// conclude orders the findings, applies the waivers and decides.
func (a *auditor) conclude() *report.Document {
	found, kinds := &a.found, cases.FindingKinds()
	found.Findings = a.merged(found.Findings)
	slices.SortStableFunc(found.Findings, func(x, y report.Finding) int {
		return cmp.Or(slices.Index(kinds, x.Kind)-slices.Index(kinds, y.Kind), len(y.Cases)-len(x.Cases))
	})
	slices.SortStableFunc(found.NotChecked, func(x, y report.Unchecked) int { return slices.Index(kinds, x.Kind) - slices.Index(kinds, y.Kind) })
	a.waive()
	redact.Fields(a.masker, found)
	d := &report.Document{Report: a.run, Audit: found}
	found.Ready = d.ExitCode() == 0
	return d
}

// merged joins the findings that have one kind and subject. Workers find them in any
// order, so the suite's order decides which one gives the words.
func (a *auditor) merged(findings []report.Finding) []report.Finding {
	index := map[string]int{}
	for _, r := range a.run.Cases {
		index[r.ID] = r.Index
	}
	first := func(f report.Finding) int {
		if len(f.Cases) == 0 {
			return len(a.suite.Cases)
		}
		return index[f.Cases[0]]
	}
	slices.SortStableFunc(findings, func(x, y report.Finding) int { return first(x) - first(y) })
	merged, at := []report.Finding{}, map[[2]string]int{}
	for _, f := range findings {
		key := [2]string{f.Kind, f.Subject}
		if i, seen := at[key]; seen {
			merged[i].Cases = slices.Compact(append(merged[i].Cases, f.Cases...))
			continue
		}
		at[key], f.Cases = len(merged), append([]string{}, f.Cases...)
		merged = append(merged, f)
	}
	return merged
}
