package baseline

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// A pin's fingerprint is made from text that the rules have rewritten, so a pin keeps
// the rules that it was made under. If today's observations still give its fingerprint
// under those, the difference is the same, and the pin can move to today's fingerprint.

// Repin runs the selected cases, and renews the fingerprints of the pins that only a
// change of rules has made stale. It pins nothing new.
func Repin(ctx context.Context, suite *cases.Suite, options runner.Options) (*runner.Report, error) {
	a := newAcceptor(suite, options, Acceptance{})
	var mu sync.Mutex
	var moves []move
	report, err := a.run(ctx, func(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
		found := a.moves(ctx, t, r, oracle, candidate)
		if len(found) == 0 {
			return
		}
		err := a.verify(ctx, t, convert(found, func(m move) finding { return m.to }), oracle, candidate)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			a.refusals[r.ID] = t.Masker().Text(err.Error())
			return
		}
		moves = append(moves, found...)
		for _, m := range found {
			if !m.to.expired(a.baseline.today) {
				*m.to.slot = new(m.to.pin)
			}
			r.Stale = slices.DeleteFunc(r.Stale, func(s runner.StaleEntry) bool { return m.replaces(s) })
		}
		settleVerdict(r)
	})
	if err != nil {
		return nil, err
	}
	err = updateEntries(suite.Dir, baselinePath(suite), func(entries []entry) []entry { return applyMoves(entries, moves, report) })
	if err != nil {
		return nil, err
	}
	a.addRefusals(report)
	notifyMoves(report, suite, moves)
	return report, nil
}

// move is a finding that takes over the pin of some entries.
type move struct {
	from []*entry
	to   finding
	// caseID is that of the finding, also when its entry is for all cases.
	caseID string
}

func (m move) replaces(s runner.StaleEntry) bool {
	return s.State == stateFixed && slices.ContainsFunc(m.from, func(e *entry) bool { return e.stale(s.State) == s })
}

// applyMoves replaces the old entries. One for all cases stays while a case that was
// not judged may need it.
func applyMoves(entries []entry, moves []move, report *runner.Report) []entry {
	old := map[entry]bool{}
	var own, shared []entry
	for _, m := range moves {
		for _, e := range m.from {
			old[*e] = e.id != allCases || slices.Contains(report.Stale, e.stale(stateFixed)) || old[*e]
		}
		report.Stale = slices.DeleteFunc(report.Stale, m.replaces)
		if e := m.to.entry; e.id == allCases {
			e.id = m.caseID
			shared = append(shared, e)
		} else {
			own = append(own, e)
		}
	}
	if len(shared) > 0 {
		shared = slices.DeleteFunc(forAllCases(shared, shared[0].inputs), func(e entry) bool {
			return slices.ContainsFunc(entries, func(have entry) bool { return have.identity() == e.identity() })
		})
	}
	return addEntries(slices.DeleteFunc(entries, func(e entry) bool { return old[e] }), slices.Concat(own, shared))
}

func notifyMoves(report *runner.Report, suite *cases.Suite, moves []move) {
	var left []string
	for _, r := range report.Cases {
		if (r.Verdict == runner.Differs || r.Verdict == runner.Failed) && slices.ContainsFunc(r.Stale, func(s runner.StaleEntry) bool { return s.State == stateFixed }) {
			left = append(left, r.ID)
		}
	}
	if len(left) > 0 {
		notify(report, "not-repinned", 0, "in %s a pin was not carried over, since the rules that it was made under do not show the same difference today: %s",
			phrase.Count(len(left), "case"), some(left))
	}
	if len(moves) == 0 {
		notify(report, "repinned", 0, "no pin was renewed, and the baseline is unchanged")
		return
	}
	ids := slices.Compact(slices.Sorted(slices.Values(convert(moves, func(m move) string { return m.caseID }))))
	notify(report, "repinned", 0, "renewed %s in %s, with the same kind, reason and expiry, in %s",
		phrase.Count(len(moves), "pin"), phrase.Count(len(ids), "case"), shown(baselinePath(suite)))
}

// moves returns the unpinned findings of a case that were pinned under earlier rules.
func (a *acceptor) moves(ctx context.Context, t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) (moves []move) {
	if r.Verdict != runner.Differs && r.Verdict != runner.Failed {
		return nil
	}
	entries := slices.DeleteFunc(slices.Clone(a.baseline.byCase[r.ID]), func(e *entry) bool {
		return !slices.ContainsFunc(r.Stale, func(s runner.StaleEntry) bool { return s.Fingerprint == e.fingerprint && s.State != stateChanged })
	})
	if entries = append(entries, a.baseline.byCase[allCases]...); len(entries) == 0 {
		return nil
	}
	open, _ := (&acceptor{}).findings(t, r, func(pin *runner.Pin) bool { return pin == nil })
	today := t.Masker().Text(cases.RulesText(t.Case().Normalize))
	for _, rules := range a.earlierRules(t.Case(), entries, today) {
		then, both := findingsUnder(ctx, t, rules, oracle, candidate), sync.OnceValue(func() []finding {
			return findingsUnder(ctx, t, slices.Concat(t.Case().Normalize, rules), oracle, candidate)
		})
		for _, m := range pairFindings(pinnedBy(entries, then, r), open, both) {
			old := m.from[0]
			m.caseID, m.to.suite, m.to.id, m.to.pin, m.to.count, m.to.inputs, m.to.rules = r.ID, old.suite, old.id, old.pin, 1, old.inputs, today
			moves = append(moves, m)
			open = slices.DeleteFunc(open, func(f finding) bool { return f.slot == m.to.slot })
		}
	}
	// verify wants the broken expectations last.
	slices.SortStableFunc(moves, func(x, y move) int { return strings.Compare(x.to.kind(), y.to.kind()) })
	return moves
}

// earlierRules returns the lists of rules under which these entries may have been made.
// For an entry that names none, those are no rules, and today's without any one of them.
func (a *acceptor) earlierRules(c *cases.Case, entries []*entry, today string) (lists [][]normalize.Rule) {
	seen := map[string]bool{today: true}
	add := func(text string, rules []normalize.Rule) {
		if !seen[text] {
			seen[text], lists = true, append(lists, rules)
		}
	}
	for _, e := range entries {
		if seen[e.rules] {
			continue
		}
		if rules, err := a.suite.ParseRules(baselinePath(a.suite), e.rules); err == nil {
			add(e.rules, rules)
		}
		for i := 0; i < len(c.Normalize) && e.rules == ""; i++ {
			fewer := slices.Delete(slices.Clone(c.Normalize), i, i+1)
			add(cases.RulesText(fewer), fewer)
		}
	}
	return lists
}

// findingsUnder returns what the first runs of a case show under other rules. Rules that
// fail today, such as a filter that is gone, show nothing.
func findingsUnder(ctx context.Context, t *runner.Trial, rules []normalize.Rule, oracle, candidate []*runner.Observation) []finding {
	var r runner.Result
	if len(oracle) > 0 && !t.Case().ExpectOnly {
		if compared, err := t.Compare(ctx, oracle[0], candidate[0], rules); err == nil {
			r.Differences, _ = differ.Unfolded(compared.Oracle, compared.Candidate)
		}
	}
	r.Failures, _ = t.WithRules(rules).Failures(ctx, candidate[0])
	list, _ := (&acceptor{}).findings(t, &r, func(*runner.Pin) bool { return true })
	return list
}

// earlierFinding is a finding under earlier rules, with the entry that pins it, if any.
type earlierFinding struct {
	finding
	entry *entry
}

// pinnedBy matches findings with entries. It leaves out what is the same under today's rules.
func pinnedBy(entries []*entry, then []finding, r *runner.Result) (list []earlierFinding) {
	unchanged, used := map[string]int{}, map[*entry]int{}
	for _, d := range r.Differences {
		unchanged[d.Fingerprint]++
	}
	for _, f := range r.Failures {
		unchanged[f.Fingerprint]++
	}
	for _, f := range then {
		old := earlierFinding{finding: f}
		i := slices.IndexFunc(entries, func(e *entry) bool { return e.fingerprint == f.fingerprint && used[e] < e.count })
		if i >= 0 {
			old.entry = entries[i]
			used[old.entry]++
		}
		// An unpinned finding that stays must still be told from the others.
		if unchanged[f.fingerprint]--; unchanged[f.fingerprint] < 0 || i < 0 {
			list = append(list, old)
		}
	}
	return list
}

// pairFindings says which of today's open findings take over a pin, in one stream,
// file or expectation at a time. both has the findings under the earlier rules and
// today's together: one that it lacks was hidden then, and so was never accepted.
func pairFindings(then []earlierFinding, open []finding, both func() []finding) (moves []move) {
	var done []string
	for _, first := range then {
		if first.entry == nil || slices.Contains(done, first.content) {
			continue
		}
		done = append(done, first.content)
		olds := slices.DeleteFunc(slices.Clone(then), func(f earlierFinding) bool { return f.content != first.content })
		news := slices.DeleteFunc(slices.Clone(open), func(f finding) bool {
			return f.content != first.content || !slices.ContainsFunc(both(), f.isAt)
		})
		// What was unpinned then and has the same fingerprint now is accounted for.
		olds = slices.DeleteFunc(olds, func(old earlierFinding) bool {
			i := slices.IndexFunc(news, func(f finding) bool { return old.entry == nil && f.fingerprint == old.fingerprint })
			if i >= 0 {
				news = slices.Delete(news, i, i+1)
			}
			return i >= 0
		})
		onePin := !slices.ContainsFunc(olds, func(f earlierFinding) bool {
			return f.entry == nil || f.entry.pin != first.entry.pin || f.entry.id != first.entry.id
		})
		for i, f := range news {
			switch at := slices.IndexFunc(olds, func(old earlierFinding) bool { return f.lines[0] == 0 && old.place == f.place }); {
			case onePin:
				moves = append(moves, move{from: convert(olds, func(old earlierFinding) *entry { return old.entry }), to: f})
			case len(olds) == len(news) && olds[i].place == f.place:
				at = i
				fallthrough
			case at >= 0:
				if olds[at].entry != nil {
					moves = append(moves, move{from: []*entry{olds[at].entry}, to: f})
				}
			}
		}
	}
	return moves
}

// isAt reports whether two findings are one, or have the same place and extent.
func (f finding) isAt(other finding) bool {
	return f.fingerprint == other.fingerprint || f.content == other.content && f.place == other.place && f.lines == other.lines
}

func (f finding) kind() string {
	if f.expectation {
		return "expectation"
	}
	return "difference"
}
