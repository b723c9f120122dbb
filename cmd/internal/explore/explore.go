// Package explore searches for differences that no case of a suite shows, by varying
// the inputs of those cases. It knows nothing about any program.
//
// The search runs in rounds. A round invents inputs from the random seed and the
// results of earlier rounds, and runs them in parallel. It then reads the results in
// the order of invention, so the number of workers changes only the speed.
package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/runner"
)

const (
	// Rounds grow from firstRound to roundSize inputs, so that the first difference of a
	// slow program is reported early.
	firstRound, roundSize = 12, 48
	// When the time is up, shrinking goes on for a tenth as long, or this long.
	leastOvertime = 2 * time.Second
	// An invented input may take this many times as long as its seed, and at
	// least shortestTimeout.
	timeoutFactor   = 20
	shortestTimeout = time.Second
	// A timeout counts against the choices behind it as this many wasted runs.
	hangPenalty = 10
	// exhaustedAfter is how many rounds in a row may invent nothing new.
	exhaustedAfter = 20
)

// Options says how to search. At least one of Runs and Time must be set.
type Options struct {
	// Run is how cases are run. Its FailFast ends the search at the first finding.
	Run  runner.Options
	Seed uint64
	// Runs is how many inputs to invent, and Time how long to search.
	Runs int
	Time time.Duration
	// Progress is called after each round and each finding, with the results so far. An
	// error from it ends the search.
	Progress func(*Exploration) error
}

// Finding is a minimal input that shows a new cause.
type Finding struct {
	Case   *cases.Case
	Result *runner.Result

	oracleEnd *cases.Expect
}

// Exploration is what a search found.
type Exploration struct {
	Findings []Finding
	// Suite is the suite that was given, with the limits under which the
	// findings reproduce.
	Suite *cases.Suite
	// Report has a case for each finding. It is set when the search has ended.
	Report *runner.Report

	Seeds, Flags int
	// Runs counts the invented inputs that were tried. Of those, both sides
	// rejected Rejected, Discarded gave no fair comparison, and Repeated showed
	// only causes that were known.
	Runs, Rejected, Discarded, Repeated int
	// Noisy counts the differences that did not survive their confirmation.
	Noisy int
}

// Cases returns the findings as the cases of a suite. If the oracle rejects them all,
// one case gets that as its expectation. Otherwise "lockstep run" would report that
// the oracle does not work.
func (o *Exploration) Cases() []*cases.Case {
	var list []*cases.Case
	alive := slices.ContainsFunc(o.Findings, func(f Finding) bool { return f.Result.Oracle.Alive })
	for _, f := range o.Findings {
		c := *f.Case
		if !alive && len(o.Findings) > 2 && c.Expect == nil && f.oracleEnd != nil {
			c.Expect, alive = f.oracleEnd, true
		}
		list = append(list, &c)
	}
	return list
}

type search struct {
	options Options
	session *runner.Session
	// limits are the lower limits that invented inputs run under.
	limits      observe.Limits
	exploration *Exploration
	notices     []runner.Notice

	seeds  []*seed
	helps  []*help
	corpus *corpus
	tried  map[digest]bool
	// known holds the causes that are not new, and fromSuite those of them that the suite
	// showed. unconfirmed counts how often a cause gave no finding.
	known, fromSuite map[string]bool
	unconfirmed      map[string]int
	// found holds the causes that the findings show and the suite did not, and
	// postponed those that came up too late to be confirmed.
	found, postponed map[string]bool
	// triggers holds one for each finding, and one for each error group that the suite showed.
	triggers []trigger
	// alive is set when the oracle succeeded on a seed.
	alive bool
}

// Run searches until its budget is spent or ctx is cancelled, and in either case
// returns what it has found.
func Run(ctx context.Context, suite *cases.Suite, options Options) (*Exploration, error) {
	s, err := open(ctx, suite, options)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	if err := s.runSeeds(ctx, suite); err != nil && ctx.Err() == nil {
		return nil, errors.Join(redact.Error(s.session.Masker().Text, err), s.session.Close())
	}
	within := deadlines{ctx, ctx, ctx}
	if options.Time > 0 {
		var stopSearch, stopShrinking context.CancelFunc
		end := started.Add(options.Time)
		within.search, stopSearch = context.WithDeadline(ctx, end)
		defer stopSearch()
		within.shrink, stopShrinking = context.WithDeadline(ctx, end.Add(max(options.Time/10, leastOvertime)))
		defer stopShrinking()
	}
	if err := s.rounds(within); err != nil && within.search.Err() == nil {
		s.notify("explore-failed", 2, "the search ended early: %v", err)
	} else if ctx.Err() == nil && len(s.seeds) > 0 {
		s.addWarnings()
	}
	return s.finish(ctx), nil
}

func open(ctx context.Context, suite *cases.Suite, options Options) (*search, error) {
	if err := checkOptions(suite, options); err != nil {
		return nil, err
	}
	limited := *suite
	limited.Limits = SmallLimits(suite.Limits)
	run := options.Run
	run.Study, run.FailFast, run.Recheck = true, false, nil
	session, err := runner.Open(ctx, &limited, run)
	if err != nil {
		return nil, err
	}
	return &search{
		options: options, session: session, limits: limited.Limits, exploration: &Exploration{Suite: suite}, corpus: newCorpus(),
		tried: map[digest]bool{}, known: map[string]bool{}, fromSuite: map[string]bool{}, unconfirmed: map[string]int{},
		found: map[string]bool{}, postponed: map[string]bool{},
	}, nil
}

// deadlines holds three contexts, each of which lasts longer than the one before.
type deadlines struct {
	// search limits the invention of inputs, and shrink their shrinking. Only an interrupt
	// ends confirm, so that the time limit loses no difference that was seen.
	search, shrink, confirm context.Context
}

// addWarnings adds a notice if the search was too weak for its result to be trusted.
func (s *search) addWarnings() {
	switch o := s.exploration; {
	case len(o.Findings) > 0:
	case o.Runs == o.Discarded:
		s.notify("explore-nothing", 2, "no invented input was compared, so the search says nothing; give it more --time or --runs")
	case !s.alive && o.Runs == o.Discarded+o.Rejected:
		s.notify("explore-dead", 2, "the oracle refused every seed and every variation, so the search says nothing; add a case on which it succeeds, also under --confine")
	}
	maps.DeleteFunc(s.postponed, func(cause string, _ bool) bool { return !s.isNew(cause) })
	if len(s.postponed) > 0 {
		s.notify("explore-postponed", 0, "the time ran out with more possible causes to confirm (%d); give it more --time", len(s.postponed))
	}
}

func checkOptions(suite *cases.Suite, options Options) error {
	if options.Runs <= 0 && options.Time <= 0 {
		return errors.New("a search needs a number of runs or a time")
	}
	for _, side := range []cases.Side{suite.Oracle, suite.Candidate} {
		if side.Frozen != "" {
			return fmt.Errorf("frozen:%s cannot answer an input that was never run; give the real program with --oracle or --candidate", side.Frozen)
		}
		if side.URL != "" && !options.Run.AllowLive {
			return errors.New("explore would send invented requests to a url side, which lockstep did not start; use \"serve\", or allow it with --allow-live")
		}
	}
	return nil
}

// SmallLimits lowers the limits that the suite has not set, so that an input
// such as a count of 2^31 costs little.
func SmallLimits(limits observe.Limits) observe.Limits {
	usual := observe.DefaultLimits()
	lower(&limits.OutputBytes, usual.OutputBytes, 8<<20)
	lower(&limits.FileBytes, usual.FileBytes, 64<<20)
	lower(&limits.FileCount, usual.FileCount, 5000)
	lower(&limits.Requests, usual.Requests, 2000)
	return limits
}

func lower[T comparable](limit *T, usual, small T) {
	if *limit == usual {
		*limit = small
	}
}

func (s *search) rounds(within deadlines) error {
	for invented, emptyRounds := uint64(0), 0; len(s.seeds) > 0 && !s.enough(); {
		size := min(max(s.exploration.Runs, firstRound), roundSize)
		if err := s.enableFlags(within.search, size/inputsPerFlag); err != nil {
			return err
		}
		if s.options.Runs > 0 {
			size = min(size, s.options.Runs-s.exploration.Runs)
		}
		var inputs []*input
		for attempts := 0; len(inputs) < size && attempts < 10*roundSize; attempts++ {
			invented++
			if in := s.invent(invented); in != nil && !s.tried[in.digest()] {
				s.tried[in.digest()] = true
				inputs = append(inputs, in)
			}
		}
		if emptyRounds++; len(inputs) > 0 {
			emptyRounds = 0
		} else if emptyRounds == exhaustedAfter {
			s.notify("explore-exhausted", 0, "the seeds allow no more variations")
			return nil
		}
		pairs, runErr := s.try(within.search, inputs)
		if err := s.learn(within, inputs, pairs); err != nil || runErr != nil {
			return cmp.Or(err, runErr)
		}
		if err := s.progress(); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) enough() bool {
	return s.options.Runs > 0 && s.exploration.Runs >= s.options.Runs || s.options.Run.FailFast && len(s.exploration.Findings) > 0
}

func (s *search) progress() error {
	if s.options.Progress == nil {
		return nil
	}
	return s.options.Progress(s.exploration)
}

// learn updates the corpus from a round, and turns its new causes into findings.
func (s *search) learn(within deadlines, inputs []*input, pairs []pairResult) error {
	for i, t := range pairs {
		if !t.ran {
			continue
		}
		in, o := inputs[i], s.exploration
		tried := triedInput{in, t}
		o.Runs++
		useful := false
		switch {
		case t.discarded:
			o.Discarded++
		case tried.rejected():
			o.Rejected++
		case !slices.ContainsFunc(t.causes, func(cause string) bool { return !slices.Contains(in.seed.causes, cause) }):
			// Only an input without a difference of its own is a good parent: the
			// children of any other would show that difference again.
			useful = true
			if t.accepted {
				s.corpus.offer(in, t.behaviour)
			}
		case !slices.ContainsFunc(t.causes, s.isNew) || s.explained(tried):
			o.Repeated++
		}
		for _, cause := range t.causes {
			if !s.isNew(cause) || s.explained(tried) || within.confirm.Err() != nil || s.options.Run.FailFast && len(o.Findings) > 0 {
				continue
			}
			// Only the first finding may exceed the time limit, since it decides the exit code.
			if within.shrink.Err() != nil && len(o.Findings) > 0 {
				s.postponed[cause] = true
				continue
			}
			useful = true
			if err := s.confirmAndShrink(within, tried, cause); err != nil {
				return err
			}
		}
		in.noteResult(useful)
		for i := 0; t.hung && i < hangPenalty; i++ {
			in.noteResult(false)
		}
	}
	return nil
}

func (s *search) isNew(cause string) bool { return !s.known[cause] }

func (s *search) notify(kind string, exit int, format string, args ...any) {
	s.notices = append(s.notices, runner.Notice{Kind: kind, Exit: exit, Text: fmt.Sprintf(format, args...)})
}

func (s *search) finish(ctx context.Context) *Exploration {
	o := s.exploration
	var results []*runner.Result
	for i, f := range o.Findings {
		f.Result.Index = i
		results = append(results, f.Result)
	}
	s.notify("explore", 0, "inputs tried: %d (seeds: %d, flags: %d, --seed %d); rejected by both sides: %d, of a known cause: %d, noise: %d, without a fair comparison: %d",
		o.Runs, o.Seeds, o.Flags, s.options.Seed, o.Rejected, o.Repeated, o.Noisy, o.Discarded)
	o.Report = s.session.Finish(ctx, results)
	// The report's cases are not the suite's, so what follows from their number
	// or from the baseline does not apply.
	o.Report.Run.SuiteCases, o.Report.Stale, o.Report.Rules = 0, nil, nil
	o.Report.Notices = slices.DeleteFunc(o.Report.Notices, func(n runner.Notice) bool { return n.Kind == "side-not-called" })
	redact.Fields(s.session.Masker(), &s.notices)
	o.Report.Notices = append(o.Report.Notices, s.notices...)
	o.Report.Tally()
	return o
}
