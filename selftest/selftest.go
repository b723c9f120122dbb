package selftest

import (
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
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/runner"
)

// Run compares the oracle with itself, and then with mutants in each case in
// which it agrees with itself. own lists the user's mutants, each given as the
// flag --oracle would be. The suite's candidate and baseline play no part.
func Run(ctx context.Context, suite *cases.Suite, options runner.Options, own ...string) (*Outcome, error) {
	if suite.Oracle.Frozen != "" || options.Oracle != nil {
		return nil, errors.New("a frozen oracle cannot be run, and so cannot be mutated; give the real one with --oracle")
	}
	if slices.ContainsFunc(own, func(command string) bool { return strings.TrimSpace(command) == "" }) {
		return nil, errors.New("--mutant is empty; give the command or URL of a mutated oracle")
	}
	sockets, err := socketDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(sockets)

	s := &suiteCheck{suite: suite, options: options, sockets: sockets, runs: map[*runner.Trial][]*runner.Observation{}}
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
}

// socketDir makes a private folder whose path is short enough for Unix sockets.
func socketDir() (string, error) {
	const longestTemp = 64
	parent, err := filepath.Abs(os.TempDir())
	if err != nil || len(parent) > longestTemp {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "lockstep-mutants")
	if err != nil {
		return "", fmt.Errorf("making a folder for the mutants: %w", err)
	}
	return dir, nil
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
