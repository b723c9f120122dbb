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
	"github.com/lockstep/lockstep/internal/differ"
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
	// candidates has the suite's candidates by name, if it has several.
	candidates      map[string]Side
	functionalCases func() int
	// reuse is set when a side keeps its server between cases.
	reuse bool
	// lateActivity holds the notices given so far about reused servers.
	lateActivity sync.Map
	// places are the texts that are masked in every case. A workspace adds its own.
	places []observe.Place

	root            *sandbox.Root
	workers         []*worker
	cores           *cores
	installedOracle func() *installedOracle
	authority       func() (*stub.Authority, error)
	rules           ruleUsage
	failures        oracleFailures
	journal         *journal
	panel           *expect.Panel
	keptOnce        sync.Once
	keptNames       distinctNames
	// recordings outlive their trials in a study, and so need a store that does.
	recordings     sync.Map
	recordingStore observe.Store

	// from names the stored run that is judged again. reused counts the cases that
	// came from a store.
	from        string
	reused      atomic.Int64
	storeFailed atomic.Bool

	mu         sync.Mutex
	workspaces []*workspace
	sides      []*liveSide
	notices    []Notice
	// runNotices are those that a store keeps for the run as a whole.
	runNotices []Notice
	uncalled   []string
	// unproxied lists the cases whose proxy got no request, and proxied is set once one got some.
	unproxied []string
	proxied   bool
	afterDue  bool
	closed    bool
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
	if options.Jobs <= 0 && !options.Replay {
		s.planOverlap()
	}
	list := s.Cases()
	results := make([]*Result, len(list))
	var (
		stop     atomic.Bool
		progress sync.Mutex
		done     int
	)
	err = s.each(ctx, list, &stop, func(ctx context.Context, i int, t *Trial) {
		r := t.Judge(ctx)
		r.Differences = differ.Fold(r.Differences)
		if ctx.Err() != nil && r.Verdict == Error {
			return
		}
		results[i] = r
		if options.FailFast && r.exitCode(options.Strict) != 0 || s.storeFailed.Load() {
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

		functionalCases: countFunctional(suite),
	}
	s.panel, s.installedOracle = s.newPanel(), sync.OnceValue(s.findInstalledOracle)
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
	if err := s.checkSecrets(); err != nil && !s.options.Replay {
		return err
	}
	if s.oracle, err = s.chooseSide(roleOracle, s.mode.oracle); err != nil {
		return err
	}
	if err := s.chooseCandidates(); err != nil {
		return err
	}
	if s.options.Replay {
		s.addWorkers()
		return s.openReplay()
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
	s.addWorkers()
	return s.beginStore()
}

func (s *Session) addWorkers() {
	for i := range s.options.Jobs {
		s.workers = append(s.workers, &worker{session: s, number: i + 1})
	}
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
		if s.options.Shard == nil || s.options.Shard.Has(s.suite.Cases[i].OracleID()) {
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
	if s.addNotice(notice) && !slices.Contains(unstoredNotices, kind) {
		s.runNotices = append(s.runNotices, notice)
	}
}

// notifyOfCase is notify for the first few cases that have a notice of some kind.
func (s *Session) notifyOfCase(id string, notice Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	told := 0
	for _, n := range s.notices {
		if n.Kind == notice.Kind {
			told++
		}
	}
	if notice.Text = "case " + id + ": " + notice.Text; told < 5 {
		s.addNotice(notice)
	}
}

// addNotice reports whether the notice is new. The caller holds the lock.
func (s *Session) addNotice(notice Notice) bool {
	if notice.Exit == ifStrict {
		if notice.Exit = 0; s.options.Strict {
			notice.Exit = 1
		}
	}
	if slices.Contains(s.notices, notice) {
		return false
	}
	s.notices = append(s.notices, notice)
	return true
}

// ifStrict is what notify takes as the exit code of a finding that fails only a strict
// run. A store keeps it as it is, for a later run that may be strict.
const ifStrict = -1

func (s *Session) strictExit() int { return ifStrict }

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

// Options says how to run a suite. The zero value compares every case.
type Options struct {
	// Command and Args name the run in its report.
	Command string
	Args    []string

	Selection cases.Selection
	Shard     *cases.Shard

	// Jobs defaults to the number of cores.
	Jobs int
	// Timeout and Recheck replace those of every case.
	Timeout time.Duration
	Recheck *int

	AllowLive, FailFast, Confine, Strict bool
	// SystemPIDs keeps the system's process ids under Confine, so that they vary as they do without it.
	SystemPIDs bool
	// Sanity puts the oracle on both sides.
	Sanity bool
	// Check runs the candidate alone, against each case's expectations.
	Check bool
	// OracleOnly neither builds nor needs the candidate.
	OracleOnly bool
	// Repeat honours the repeat of a live case too.
	Repeat bool
	// Runs, unless 0, replaces the repeat of every case.
	Runs int
	// Study is for a caller that runs a case many times and in any order: a
	// reused server is started afresh each time, and what an upstream answered
	// is kept for the whole session.
	Study bool
	// Keep is a folder for masked copies of what the sides did.
	Keep string
	// Store keeps every run of both sides, and supplies the cases that it has. With
	// Replay it supplies all of them, and neither a side nor a script of the suite's
	// own runs, except judges and filters.
	Store  Store
	Replay bool

	// Whole gives every result its inputs, and leaves them and its differences uncut.
	Whole bool

	// Oracle and Candidate stand in for the suite's sides.
	Oracle, Candidate Side
	Pins              Pins
	// Masker replaces that of the suite's secrets, and must know them all.
	Masker *normalize.Masker
	// OracleName is what scripts call the side in a suite whose oracle was replaced.
	OracleName string

	// Supervisor is the executable that launches the sides: any Go program that
	// imports this package. The default is a second copy of the running program,
	// in which the init functions of its other packages may run again.
	Supervisor string

	// Rerun returns the command line that runs one case again.
	Rerun func(caseID string) []string
	// Progress is called after each case of Run, by one goroutine at a time.
	Progress func(done, total int, r *Result)
	// Inspect is called when a case has been judged, with the raw observation
	// of each run of each side. Calls for different cases may overlap, and the
	// observations are freed on return.
	Inspect func(t *Trial, r *Result, oracle, candidate []*Observation)
}

// mode is what a run is for. Only Options.mode reads the flags that decide it.
type mode struct {
	// oracle and candidate name the side of the suite that takes each role. A role
	// with no name does not run.
	oracle, candidate string
	repeat, study     bool
}

func (o Options) mode() mode {
	m := mode{oracle: roleOracle, candidate: roleCandidate, repeat: o.Repeat, study: o.Study}
	if o.Check {
		m.oracle = ""
	}
	if o.OracleOnly {
		m.candidate = ""
	} else if o.Sanity {
		m.candidate = roleOracle
	}
	return m
}

// Side is anything that can be given a case.
type Side interface {
	Info() SideInfo
	// Observe runs the trial's case. An error means that there is nothing fair
	// to compare.
	Observe(ctx context.Context, t *Trial) (*Observation, error)
}

// Pins knows which differences and broken expectations are accepted.
type Pins interface {
	// Match returns a pin or nil for each fingerprint, and the case's entries
	// that pin nothing now.
	Match(caseID string, fingerprints []string) (pins []*Pin, stale []StaleEntry)
	// Orphans returns the entries for cases that the suite does not have.
	Orphans(suite *cases.Suite) []StaleEntry
}

const (
	roleOracle    = "oracle"
	roleCandidate = "candidate"

	defaultTimeout = 60 * time.Second
	// A case that allows its steps half a second still needs time to start a
	// server or to clean up.
	leastScriptTimeout = 10 * time.Second
	// A judge may be waiting for a language model.
	judgeTimeout = 5 * time.Minute
)
