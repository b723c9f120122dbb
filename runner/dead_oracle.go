package runner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/lockstep/lockstep/cases"
)

const (
	noticeDead = "dead-oracle"
	// noticeWorks and noticeUnproven are given when the oracle failed in every case
	// of a part of the suite, and is not taken for dead.
	noticeWorks    = "oracle-works"
	noticeUnproven = "oracle-unproven"

	// leastDeadCases is the number of failures from which the oracle can be called dead.
	leastDeadCases = 3
	// mostControls bounds the other cases that are run to see whether the oracle works.
	mostControls = 10

	deadRemedy = `Check its command and environment; if the cases are meant to fail, say so with "expect: {exit: N}" or "status", or with "recorded"`
	deadText   = "the oracle is dead: it succeeded in no case, so agreeing with it shows nothing. " + deadRemedy
)

func oracleAlive(r *Result) bool { return r.Oracle != nil && r.Oracle.Alive }

// tallyOracle settles the notices about the oracle. The cases of one shard can
// overrule the notice of another.
func (r *Report) tallyOracle() {
	has := func(kind string) bool {
		return slices.ContainsFunc(r.Notices, func(n Notice) bool { return n.Kind == kind })
	}
	keep := ""
	switch whole := len(r.Cases) == r.Run.SuiteCases; {
	case slices.ContainsFunc(r.Cases, oracleAlive):
	case whole && len(r.Cases) >= leastDeadCases && slices.ContainsFunc(r.Cases, func(c *Result) bool { return c.Oracle != nil }):
		r.Notices, keep = append(r.Notices, Notice{Kind: noticeDead, Exit: 2, Text: deadText}), noticeDead
	case whole:
	case has(noticeWorks):
		keep = noticeWorks
	case has(noticeDead):
		keep = noticeDead
	default:
		keep = noticeUnproven
		for i, n := range r.Notices {
			if n.Kind == keep && r.Run.Strict && len(r.Cases) >= leastDeadCases {
				r.Notices[i].Exit = 1
			}
		}
	}
	r.Notices = slices.DeleteFunc(r.Notices, func(n Notice) bool {
		if n.Kind == keep {
			keep = ""
			return false
		}
		return n.Kind == noticeDead || n.Kind == noticeWorks || n.Kind == noticeUnproven
	})
}

// checkOracle tells a dead oracle from a selection that holds only error cases. If
// the oracle failed in every case that ran, it runs alone on some of the other cases.
func (s *Session) checkOracle(ctx context.Context, report *Report) {
	failures := 0
	for _, r := range report.Cases {
		if r.Oracle != nil && r.Verdict != Error {
			failures++
		}
	}
	// The results of explore are not the suite's cases.
	if failures == 0 || report.Run.Partial || s.options.Command == "explore" ||
		len(s.indexes) == len(s.suite.Cases) || slices.ContainsFunc(report.Cases, oracleAlive) {
		return
	}
	controls, untried := s.controls()
	for _, c := range controls {
		alive, failed := false, false
		err := s.Each(ctx, []*cases.Case{c}, func(ctx context.Context, _ int, t *Trial) {
			if (!s.options.Replay || t.loadTape() == nil) && t.skip(ctx) == "" {
				o, _ := t.Observe(ctx, s.oracle)
				alive, failed = o != nil && t.Alive(o), o != nil && o.Incomplete() == nil
			}
		})
		if alive {
			s.notify(noticeWorks, 0, "the oracle failed in every selected case, so it was also run on case %q, where it works", c.ID)
			return
		}
		// Each further case could take as long as this one did to time out.
		if err != nil || !failed {
			untried = true
			break
		}
		failures++
	}
	if failures >= leastDeadCases && (!untried || s.failures.alike()) {
		s.notify(noticeDead, 2, "%s", deadText)
		return
	}
	s.notify(noticeUnproven, 0, "the oracle failed in every selected case, and no other case showed that it works. %s", deadRemedy)
}

// controls returns cases that did not run and may, spread over the suite. untried is
// set if it leaves any out: live cases, those of --skip-tag, or some of too many.
func (s *Session) controls() (list []*cases.Case, untried bool) {
	// The patterns were checked when the session opened.
	allowed, _ := s.suite.Select(cases.Selection{SkipTags: s.options.Selection.SkipTags})
	frozen := s.oracle.Info().Kind == "frozen" || s.options.Replay
	for i, c := range s.suite.Cases {
		_, ran := slices.BinarySearch(s.indexes, i)
		_, isAllowed := slices.BinarySearch(allowed, i)
		switch {
		case ran || c.Skip != "":
		case frozen || isAllowed && s.repeatable(c):
			list = append(list, c)
		default:
			untried = true
		}
	}
	if len(list) <= mostControls {
		return list, untried
	}
	spread := make([]*cases.Case, mostControls)
	for i := range spread {
		spread[i] = list[i*(len(list)-1)/(mostControls-1)]
	}
	return spread, true
}

// noteFailure remembers how the oracle's first step failed, until one run shows it alive.
func (t *Trial) noteFailure(o *Observation) {
	s := t.session
	if len(s.indexes) == len(s.suite.Cases) || len(o.Steps) == 0 || s.failures.varied.Load() {
		return
	}
	// Refusals often have one wording.
	if t.Alive(o) || t.mustRefuse(0) {
		s.failures.varied.Store(true)
		return
	}
	step := &o.Steps[0]
	said := step.Stdout.Bytes
	if step.Response != nil {
		said = step.Response.Body.Bytes
	}
	sum := sha256.Sum256(fmt.Append(nil, endingOf(step), tailOf(s.masker.For(o), said, step.Stderr.Bytes)))
	if !s.failures.first.CompareAndSwap(nil, &sum) && *s.failures.first.Load() != sum {
		s.failures.varied.Store(true)
	}
}

// oracleFailures knows whether the oracle always failed with the same ending and
// output. A program that fails before it reads its input does that.
type oracleFailures struct {
	first  atomic.Pointer[[sha256.Size]byte]
	varied atomic.Bool
}

func (f *oracleFailures) alike() bool { return !f.varied.Load() }
