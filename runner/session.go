package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
	"github.com/lockstep/lockstep/stub"
)

// Session is a suite that is ready to run: its sides are built, and its before
// script has run. It ends with Finish or Close.
type Session struct {
	suite   *cases.Suite
	options Options
	mode    mode
	id      string
	started time.Time
	masker  *normalize.Masker
	// path is the PATH of every sandbox.
	path string

	// indexes are the places in the suite of the cases of this shard.
	indexes  []int
	selected int

	oracle, candidate Side
	// reuse is set when a side keeps its server between cases.
	reuse bool
	// lateActivity holds the notices given so far about reused servers.
	lateActivity sync.Map
	// places are the texts that are masked in every case. A workspace adds its own.
	places []observe.Place

	root      *sandbox.Root
	workers   []*worker
	authority func() (*stub.Authority, error)
	rules     ruleUsage
	journal   *journal
	panel     *expect.Panel
	// recordings outlive their trials in a study, and so need a store that does.
	recordings     sync.Map
	recordingStore observe.Store

	mu         sync.Mutex
	workspaces []*workspace
	sides      []*liveSide
	notices    []Notice
	uncalled   []string
	afterDue   bool
	closed     bool
}

// Run judges the selected cases of a suite. When ctx is cancelled it stops,
// runs the cleanups, and returns a report marked partial.
func Run(ctx context.Context, suite *cases.Suite, options Options) (*Report, error) {
	s, err := newSession(suite, options)
	if err != nil {
		return nil, err
	}
	// Even an interrupted build ends in a report, or an old report could be mistaken for
	// the result of this run.
	if err := s.open(ctx); errors.Is(err, context.Canceled) {
		s.resolveSides()
		s.warnIfIdentical()
		return s.Finish(ctx, nil), nil
	} else if err != nil {
		return nil, s.abandon(err)
	}
	s.warnIfIdentical()
	list := s.Cases()
	results := make([]*Result, len(list))
	var (
		stop     atomic.Bool
		progress sync.Mutex
		done     int
	)
	err = s.each(ctx, list, &stop, func(ctx context.Context, i int, t *Trial) {
		r := t.Judge(ctx)
		if ctx.Err() != nil && r.Verdict == Error {
			return
		}
		results[i] = r
		if options.FailFast && r.exitCode(options.Strict) != 0 {
			stop.Store(true)
		}
		if options.Progress != nil {
			progress.Lock()
			defer progress.Unlock()
			done++
			options.Progress(done, len(list), r)
		}
	})
	if err != nil && ctx.Err() == nil {
		s.notify("internal", 2, "%v", err)
	}
	return s.Finish(ctx, results), nil
}

// Open selects the cases, checks the secrets, builds the sides and runs the
// suite's before script.
func Open(ctx context.Context, suite *cases.Suite, options Options) (*Session, error) {
	s, err := newSession(suite, options)
	if err != nil {
		return nil, err
	}
	if err := s.open(ctx); err != nil {
		return nil, s.abandon(err)
	}
	s.warnIfIdentical()
	return s, nil
}

// abandon closes a session that could not be opened, and returns why, masked.
func (s *Session) abandon(err error) error {
	return s.redactError(errors.Join(err, s.Close()))
}

func newSession(suite *cases.Suite, options Options) (*Session, error) {
	s := &Session{
		suite:     suite,
		options:   options,
		mode:      options.mode(),
		id:        newRunID(),
		started:   time.Now(),
		path:      sandboxPath(),
		authority: sync.OnceValues(stub.NewAuthority),
		journal:   newJournal(suite),
	}
	s.panel = s.newPanel()
	s.options.Command = cmp.Or(options.Command, "run")
	if options.Jobs <= 0 {
		s.options.Jobs = runtime.GOMAXPROCS(0)
	}
	var err error
	if s.masker = options.Masker; s.masker == nil {
		s.masker, err = Masker(suite)
	}
	return s, err
}

// newRunID starts with a letter, so that it can name a database or a host.
func newRunID() string { return "r" + strings.ToLower(rand.Text()[:11]) }

func (s *Session) open(ctx context.Context) (err error) {
	if err := s.selectCases(); err != nil {
		return err
	}
	if err := s.checkSecrets(); err != nil {
		return err
	}
	if err := s.chooseSides(); err != nil {
		return err
	}
	if s.options.Confine {
		if err := sandbox.CanConfine(s.options.Supervisor); err != nil {
			return fmt.Errorf("--confine is not available here: %w", err)
		}
	}
	if s.root, err = sandbox.NewRoot(); err != nil {
		return err
	}
	if err := s.buildSides(ctx); err != nil {
		return err
	}
	s.afterDue = true
	if err := s.runSuiteScript(ctx, "before", s.suite.Before, ""); err != nil {
		return err
	}
	s.resolveSides()
	for i := range s.options.Jobs {
		s.workers = append(s.workers, &worker{session: s, number: i + 1})
	}
	return nil
}

func (s *Session) selectCases() error {
	chosen, err := s.suite.Select(s.options.Selection)
	if err != nil {
		return err
	}
	if len(chosen) == 0 {
		return errors.New("no case is selected, so nothing would be compared; \"lockstep list\" shows the cases")
	}
	s.selected = len(chosen)
	for _, i := range chosen {
		if s.options.Shard == nil || s.options.Shard.Has(s.suite.Cases[i].ID) {
			s.indexes = append(s.indexes, i)
		}
	}
	return nil
}

// Cases returns the selected cases, in the suite's order.
func (s *Session) Cases() []*cases.Case {
	list := make([]*cases.Case, len(s.indexes))
	for i, index := range s.indexes {
		list[i] = s.suite.Cases[index]
	}
	return list
}

// Oracle returns the oracle, or nil under Check.
func (s *Session) Oracle() Side { return s.oracle }

// Candidate returns the candidate, or nil under OracleOnly.
func (s *Session) Candidate() Side { return s.candidate }

// Masker returns the masker of the suite's secrets.
func (s *Session) Masker() *normalize.Masker { return s.masker }

// notify adds a notice to the report, unless it has that one already.
func (s *Session) notify(kind string, exit int, format string, args ...any) {
	notice := Notice{Kind: kind, Exit: exit, Text: fmt.Sprintf(format, args...)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.notices, notice) {
		s.notices = append(s.notices, notice)
	}
}

// strictExit is the exit code of a finding that fails only a strict run.
func (s *Session) strictExit() int {
	if s.options.Strict {
		return 1
	}
	return 0
}

// Close stops everything that the session started and runs the suite's after
// script. It does nothing after Finish.
func (s *Session) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	errs := []error{s.closeWorkspaces()}
	for _, side := range s.sides {
		side.closeClients()
	}
	if s.afterDue {
		errs = append(errs, s.runSuiteScript(context.Background(), "after", s.suite.After, ""))
	}
	if s.root != nil {
		errs = append(errs, s.root.Close())
	}
	s.journal.tidy()
	return s.redactError(errors.Join(append(errs, s.recordingStore.Close())...))
}
