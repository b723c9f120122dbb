// Package explore searches for differences that no case of a suite shows, by
// varying the inputs of those cases. It knows nothing about any program.
//
// The search goes in rounds. A round's inputs are invented from the random seed
// and from what earlier rounds taught, run in parallel, and then studied in the
// order of their invention. So the number of workers changes only the speed.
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
	"github.com/lockstep/lockstep/runner"
)

const (
	// Rounds grow from firstRound to roundSize inputs, so that a slow program's
	// first difference is studied early.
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
	// Progress is called after each round and each finding, with the outcome so
	// far. An error from it ends the search.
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

// Cases returns the findings as the cases of a suite. If the oracle refuses them
// all, one says that this is meant, or a run would take the oracle for dead.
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
	// limits are the small ones of invented inputs.
	limits  observe.Limits
	outcome *Exploration
	notices []runner.Notice

	seeds  []*seed
	helps  []*help
	corpus *corpus
	tried  map[digest]bool
	// known holds the causes that are not new, and given those of them that the
	// suite showed. doubts counts how often others came to nothing.
	known, given map[string]bool
	doubts       map[string]int
	// found holds the causes that the findings show and the suite did not, and
	// postponed those that came up too late to be confirmed.
	found, postponed map[string]bool
	// triggers are those of the findings, and the complaints that the suite showed.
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
	if err := s.sow(ctx, suite); err != nil && ctx.Err() == nil {
		return nil, errors.Join(err, s.session.Close())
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
		s.qualify()
	}
	return s.finish(ctx), nil
}

func open(ctx context.Context, suite *cases.Suite, options Options) (*search, error) {
	if err := refuse(suite, options); err != nil {
		return nil, err
	}
	limited := *suite
	limited.Limits = smallLimits(suite.Limits)
	run := options.Run
	run.Study, run.FailFast, run.Recheck = true, false, nil
	session, err := runner.Open(ctx, &limited, run)
	if err != nil {
		return nil, err
	}
	return &search{
		options: options, session: session, limits: limited.Limits, outcome: &Exploration{Suite: suite}, corpus: newCorpus(),
		tried: map[digest]bool{}, known: map[string]bool{}, given: map[string]bool{}, doubts: map[string]int{},
		found: map[string]bool{}, postponed: map[string]bool{},
	}, nil
}

// deadlines are nested: each context outlasts the one before.
type deadlines struct {
	// search bounds the invention of inputs, and shrink their shrinking. Only an
	// interrupt ends confirm, so that a difference once seen is not lost to the clock.
	search, shrink, confirm context.Context
}

// qualify says where the findings, or their absence, mean less than they seem to.
func (s *search) qualify() {
	switch o := s.outcome; {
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

func refuse(suite *cases.Suite, options Options) error {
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

// smallLimits lowers the limits that the suite has not set, so that an input
// such as a count of 2^31 costs little.
func smallLimits(limits observe.Limits) observe.Limits {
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
	for invented, barren := uint64(0), 0; len(s.seeds) > 0 && !s.enough(); {
		size := min(max(s.outcome.Runs, firstRound), roundSize)
		if err := s.admitFlags(within.search, size/inputsPerFlag); err != nil {
			return err
		}
		if s.options.Runs > 0 {
			size = min(size, s.options.Runs-s.outcome.Runs)
		}
		var inputs []*input
		for attempts := 0; len(inputs) < size && attempts < 10*roundSize; attempts++ {
			invented++
			if in := s.invent(invented); in != nil && !s.tried[in.digest()] {
				s.tried[in.digest()] = true
				inputs = append(inputs, in)
			}
		}
		if barren++; len(inputs) > 0 {
			barren = 0
		} else if barren == exhaustedAfter {
			s.notify("explore-exhausted", 0, "the seeds allow no more variations")
			return nil
		}
		trials, runErr := s.try(within.search, inputs)
		if err := s.study(within, inputs, trials); err != nil || runErr != nil {
			return cmp.Or(err, runErr)
		}
		if err := s.progress(); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) enough() bool {
	return s.options.Runs > 0 && s.outcome.Runs >= s.options.Runs || s.options.Run.FailFast && len(s.outcome.Findings) > 0
}

func (s *search) progress() error {
	if s.options.Progress == nil {
		return nil
	}
	return s.options.Progress(s.outcome)
}

// study learns from a round, and turns its new causes into findings.
func (s *search) study(within deadlines, inputs []*input, trials []trial) error {
	for i, t := range trials {
		if !t.ran {
			continue
		}
		in, o := inputs[i], s.outcome
		sp := specimen{in, t}
		o.Runs++
		useful := false
		switch {
		case t.unfair:
			o.Discarded++
		case sp.rejected():
			o.Rejected++
		case !slices.ContainsFunc(t.causes, func(cause string) bool { return !slices.Contains(in.seed.causes, cause) }):
			// Only an input without a difference of its own is a good parent: the
			// children of any other would show that difference again.
			useful = true
			if t.accepted {
				s.corpus.offer(in, t.behaviour)
			}
		case !slices.ContainsFunc(t.causes, s.isNew) || s.explained(sp):
			o.Repeated++
		}
		for _, cause := range t.causes {
			if !s.isNew(cause) || s.explained(sp) || within.confirm.Err() != nil || s.options.Run.FailFast && len(o.Findings) > 0 {
				continue
			}
			// Only the first finding is worth any overtime: it decides the exit code.
			if within.shrink.Err() != nil && len(o.Findings) > 0 {
				s.postponed[cause] = true
				continue
			}
			useful = true
			if err := s.pursue(within, sp, cause); err != nil {
				return err
			}
		}
		in.credit(useful)
		for i := 0; t.hung && i < hangPenalty; i++ {
			in.credit(false)
		}
	}
	return nil
}

func (s *search) isNew(cause string) bool { return !s.known[cause] }

func (s *search) notify(kind string, exit int, format string, args ...any) {
	s.notices = append(s.notices, runner.Notice{Kind: kind, Exit: exit, Text: s.session.Masker().Text(fmt.Sprintf(format, args...))})
}

func (s *search) finish(ctx context.Context) *Exploration {
	o := s.outcome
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
	o.Report.Notices = append(o.Report.Notices, s.notices...)
	o.Report.Tally()
	return o
}
