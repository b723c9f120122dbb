// Package selftest checks that a suite finds no difference between the oracle and
// itself, and that it would catch a bug. It runs mutants of the oracle through the
// same runner, masks and differ as a candidate.
package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/internal/wrapper"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// Run compares the oracle with itself, and then with mutants in each case in
// which it agrees with itself. own lists the user's mutants, each given as the
// flag --oracle would be. The suite's candidate and baseline play no part.
func Run(ctx context.Context, suite *cases.Suite, options runner.Options, own ...string) (*Outcome, error) {
	return run(ctx, &suiteCheck{suite: suite, options: options}, own)
}

// Survivors is a quick Run. It tries only the mutants that a rule seems to hide, in a
// few cases for each rule. Its scores and its exit code mean nothing.
func Survivors(ctx context.Context, suite *cases.Suite, options runner.Options) (*Outcome, error) {
	return run(ctx, &suiteCheck{suite: suite, options: options, tries: map[string]int{}}, nil)
}

func run(ctx context.Context, s *suiteCheck, own []string) (*Outcome, error) {
	suite, options := s.suite, s.options
	if suite.Oracle.Frozen != "" || options.Oracle != nil {
		return nil, errors.New("a frozen oracle cannot be run, and so cannot be mutated; give the real one with --oracle")
	}
	if slices.ContainsFunc(own, func(command string) bool { return strings.TrimSpace(command) == "" }) {
		return nil, errors.New("--mutant is empty; give the command or URL of a mutated oracle")
	}
	sockets, err := wrapper.SocketDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(sockets)

	s.sockets, s.runs = sockets, map[*runner.Trial][]*runner.Observation{}
	options.Command, options.Sanity, options.Study = "selftest", true, true
	options.Candidate, options.Pins, options.Inspect = nil, nil, s.inspect
	if s.session, err = runner.Open(ctx, suite, options); err != nil {
		return nil, err
	}
	s.openCustom(own)

	list := s.session.Cases()
	results, perCase := make([]*runner.Result, len(list)), make([]findings, len(list))
	var stop atomic.Bool
	err = s.session.Each(ctx, list, func(ctx context.Context, i int, t *runner.Trial) {
		if stop.Load() {
			return
		}
		r, found := s.checkCase(ctx, i, t)
		if ctx.Err() != nil {
			return
		}
		results[i], perCase[i] = r, found
		if options.FailFast && found.fails(r) {
			stop.Store(true)
		}
		s.progress(len(list), r)
	})
	if err != nil && ctx.Err() == nil {
		s.notices = append(s.notices, runner.Notice{Kind: "internal", Exit: 2, Text: err.Error()})
	}
	return s.outcome(s.session.Finish(ctx, results), perCase), nil
}

// suiteCheck is the state of one selftest.
type suiteCheck struct {
	suite   *cases.Suite
	options runner.Options
	session *runner.Session
	customs []*customMutant
	notices []runner.Notice

	sockets  string
	launches atomic.Int64

	mu sync.Mutex
	// runs keeps the oracle's runs of a trial between inspect and checkCase.
	runs map[*runner.Trial][]*runner.Observation
	done int
	// tries is set under Survivors. It counts the cases in which each rule was suspected.
	tries map[string]int
}

// mostTries bounds those cases, since each may wait a second to tell a clock from a constant.
const mostTries = 12

// suspects reports whether a mutant that rule hides is worth running. first is set for
// the rule's first mutant in a case.
func (s *suiteCheck) suspects(rule *normalize.Rule, t target, first bool) bool {
	if s.tries == nil {
		return true
	} else if rule == nil || declares(rule, t) && !s.options.Strict {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if first {
		s.tries[rule.String()]++
	}
	return s.tries[rule.String()] <= mostTries
}

func (s *suiteCheck) newSocket() string {
	return filepath.Join(s.sockets, strconv.FormatInt(s.launches.Add(1), 36))
}

func (s *suiteCheck) inspect(t *runner.Trial, r *runner.Result, oracle, candidate []*runner.Observation) {
	// The oracle is on both sides, so a failed expectation is only a quirk of the oracle.
	if r.Failures = nil; r.Verdict == runner.Failed {
		if r.Verdict = runner.Same; t.Case().ExpectOnly {
			r.Verdict = runner.Passed
		}
	}
	if s.options.Inspect != nil {
		s.options.Inspect(t, r, oracle, candidate)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs[t] = slices.Concat(oracle, candidate)
}

func (s *suiteCheck) takeRuns(t *runner.Trial) []*runner.Observation {
	s.mu.Lock()
	defer s.mu.Unlock()
	runs := s.runs[t]
	delete(s.runs, t)
	return runs
}

func (s *suiteCheck) progress(total int, r *runner.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done++; s.options.Progress != nil {
		s.options.Progress(s.done, total, r)
	}
}

func (s *suiteCheck) outcome(report *runner.Report, perCase []findings) *Outcome {
	o := &Outcome{Report: report}
	// The other notices and the mutants are masked where they are made, because only
	// a case knows its secret captures.
	redact.Fields(s.session.Masker(), &s.notices)
	report.Notices = append(report.Notices, s.notices...)
	for _, found := range perCase {
		o.Mutants = append(o.Mutants, found.mutants...)
		o.Vacuous = append(o.Vacuous, found.vacuous...)
		report.Notices = append(report.Notices, found.notices...)
	}
	for _, m := range s.customs {
		o.Mutants = append(o.Mutants, m.best)
	}
	o.Mutants = Conclude(report, o.Mutants)
	o.Scores = Scores(o.Mutants)
	return o
}

// Status is the result of one mutant.
type Status string

// The statuses.
const (
	// Caught is a difference on the mutated channel.
	Caught Status = "caught"
	// Survived is a change that the suite did not see.
	Survived Status = "survived"
	// BlindSpot is a survivor that the suite declares: the rule that hid it has
	// a reason, or is a whitespace preset that hid whitespace.
	BlindSpot Status = "blind_spot"
	// Inconclusive is a mutant that timed out, could not start, or made no change.
	Inconclusive Status = "inconclusive"
)

// Mutant is one changed oracle, and whether the suite caught it.
type Mutant struct {
	// Name is the kind of change, such as "stdout-digit", or a user's command.
	Name string `json:"name"`
	// Channel and Case say where the change was made. For a user's command they
	// are those of its first difference, and empty if there was none.
	Channel string `json:"channel"`
	Case    string `json:"case"`
	Caught  bool   `json:"caught"`
	// HiddenBy is the rule that hid the change, and Source where it is written.
	HiddenBy string `json:"hidden_by"`
	Source   string `json:"source,omitempty"`
	Status   Status `json:"status"`
	// Custom marks a command that the user gave.
	Custom bool `json:"custom,omitempty"`
	// Change says what was changed, such as `line 2: "17" became "18"`.
	Change string `json:"change,omitempty"`
	// Reason is the reason of a blind spot's rule, or says why a mutant was inconclusive.
	Reason string `json:"reason,omitempty"`
}

// Score counts the conclusive mutants of one channel.
type Score struct {
	// Channel is "custom" for the user's own mutants.
	Channel    string `json:"channel"`
	Total      int    `json:"total"`
	Caught     int    `json:"caught"`
	Survived   int    `json:"survived"`
	BlindSpots int    `json:"blind_spots"`
}

// Outcome is the result of a selftest.
type Outcome struct {
	// Report compares the oracle with itself. Every other failure of the selftest is one
	// of its notices, so its exit code is that of the whole selftest.
	Report  *runner.Report
	Mutants []Mutant
	Scores  []Score
	// Vacuous lists the cases that a program which does nothing would pass.
	Vacuous []string
}

// The kinds of the notices that follow from the mutants.
const (
	noticeSurvivors  = "mutants-survived"
	noticeBlindSpots = "blind-spots"
	noticeCustom     = "mutant-not-caught"
	noticeNoneCaught = "no-mutant-caught"
)

// Conclude returns the mutants of a run, or of all its shards, in the order of
// its cases and with each of the user's own once. It replaces the notices of
// report that follow from them.
func Conclude(report *runner.Report, mutants []Mutant) []Mutant {
	index := make(map[string]int, len(report.Cases))
	for _, r := range report.Cases {
		index[r.ID] = r.Index
	}
	byCase := func(a, b Mutant) int { return index[a.Case] - index[b.Case] }
	var generated, own []Mutant
	for _, m := range mutants {
		if m.Custom {
			own = append(own, m)
		} else {
			generated = append(generated, m)
		}
	}
	slices.SortStableFunc(generated, byCase)
	slices.SortStableFunc(own, func(a, b Mutant) int { return cmp.Or(cmp.Compare(a.Name, b.Name), rank(b)-rank(a), byCase(a, b)) })
	own = slices.CompactFunc(own, func(a, b Mutant) bool { return a.Name == b.Name })
	mutants = slices.Concat(generated, own)

	report.Notices = slices.DeleteFunc(report.Notices, func(n runner.Notice) bool {
		return slices.Contains([]string{noticeSurvivors, noticeBlindSpots, noticeCustom, noticeNoneCaught}, n.Kind)
	})
	notify := func(kind, format string, args ...any) {
		report.Notices = append(report.Notices, runner.Notice{Kind: kind, Exit: 1, Text: fmt.Sprintf(format, args...)})
	}
	if n := count(generated, Survived); n > 0 {
		notify(noticeSurvivors, "%s survived; narrow the rule that hid it, or give that rule a \"reason\" to declare the blind spot", phrase.Count(n, "mutant"))
	}
	// Another shard may catch a custom mutant that this shard missed.
	if report.Run.Shard != nil {
		own = nil
	}
	if n := count(generated, BlindSpot) + count(own, BlindSpot); n > 0 && report.Run.Strict {
		notify(noticeBlindSpots, "%s fell in a declared blind spot, which --strict does not allow", phrase.Count(n, "mutant"))
	}
	for _, m := range own {
		switch m.Status {
		case Survived:
			notify(noticeCustom, "the mutant %s survived: no case differs; add one that reaches its change", m.Name)
		case Inconclusive:
			notify(noticeCustom, "the mutant %s was not caught: %s", m.Name, m.Reason)
		}
	}
	if count(mutants, Caught) == 0 && report.Run.Shard == nil {
		notify(noticeNoneCaught, "no mutant was caught, so nothing shows that this suite would catch a bug")
	}
	return mutants
}

func count(mutants []Mutant, status Status) (n int) {
	for _, m := range mutants {
		if m.Status == status {
			n++
		}
	}
	return n
}

// custom replaces the channel in the score of the user's own mutants.
const custom = "custom"

// Scores counts mutants by channel, in the order that reports use. It leaves
// out a channel that has no conclusive mutant.
func Scores(mutants []Mutant) []Score {
	var scores []Score
	for _, channel := range slices.Concat(observe.Channels, []string{custom}) {
		scored := slices.DeleteFunc(slices.Clone(mutants), func(m Mutant) bool { return m.scoredAs() != channel })
		score := Score{Channel: channel, Caught: count(scored, Caught), Survived: count(scored, Survived), BlindSpots: count(scored, BlindSpot)}
		if score.Total = score.Caught + score.Survived + score.BlindSpots; score.Total > 0 {
			scores = append(scores, score)
		}
	}
	return scores
}

func (m Mutant) scoredAs() string {
	if m.Custom {
		return custom
	}
	return m.Channel
}
