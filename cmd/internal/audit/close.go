package audit

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/explore"
	"github.com/lockstep/lockstep/cmd/internal/usage"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner"
)

const (
	// Each gap gets mostAttempts inputs, in rounds of roundSize. Once one closes it, a few
	// more rounds look for an input on which the candidate also differs.
	mostAttempts, roundSize, extraRounds = 120, 6, 2
	steadyRuns                           = 10
	// helpTimeout is for a case that has no seed to say how long the oracle takes.
	helpTimeout = 10 * time.Second
)

// sampleLines hold what many flags act on: case, numbers, fields, blanks, repeats and accents.
var sampleLines = []string{"b 10", "B 9", "a,2", " a:1", "a,2", "", "é\t-1.5", "1K", "Feb", "Jan", "v1.10", "v1.9", "_c"}

// inventedCase returns a case in the surroundings of one of the suite's.
func (a *auditor) inventedCase(subject string, steps ...cases.Step) *cases.Case {
	at := slices.IndexFunc(a.watched, func(w *watchedCase) bool {
		return !w.live && w.Cleanup == "" && !slices.ContainsFunc(w.Steps, func(step cases.Step) bool { return step.Capture != nil })
	})
	from := a.watched[max(at, 0)].Case
	for i := range steps {
		steps[i].ID = fmt.Sprint(i + 1)
	}
	c := &cases.Case{
		ID: caseID(subject), Family: "functional", Severity: "medium", Steps: steps, Timeout: max(from.Timeout, helpTimeout),
		Files: from.Files, Fixtures: from.Fixtures, Env: from.Env, Matrix: from.Matrix, Normalize: a.suite.Rules,
		Commands: from.Commands,
	}
	if at >= 0 {
		c.Prepare, c.Setup, c.Observe, c.Live, c.PassEnv = from.Prepare, from.Setup, from.Observe, from.Live, from.PassEnv
	}
	if from.Stub != nil {
		c.Stub = new(*from.Stub)
		c.Stub.Upstream, c.Stub.UpstreamAnyHost = "", false
	}
	return c
}

func caseID(subject string) string {
	return "audit/" + strings.Join(strings.FieldsFunc(subject, func(r rune) bool { return strings.ContainsRune(" -/{}*?[]$", r) }), "-")
}

// keep adds the cases that close a gap, or notes that there are none.
func (a *auditor) keep(subject string, list ...*cases.Case) {
	list = slices.DeleteFunc(list, func(c *cases.Case) bool { return c == nil })
	if len(list) == 0 {
		a.stillOpen = append(a.stillOpen, subject)
	}
	for _, c := range list {
		id := caseID(subject)
		c.ID, c.Notes = id, "Reaches "+subject+"."
		for n := 2; slices.ContainsFunc(slices.Concat(a.suite.Cases, a.closing), func(other *cases.Case) bool { return other.ID == c.ID }); n++ {
			c.ID = fmt.Sprintf("%s-%d", id, n)
		}
		a.closing = append(a.closing, c)
	}
}

func (a *auditor) reportStillOpen() {
	if a.stillOpen != nil {
		a.notify("audit-out", 0, "no input was found for %s; write those cases by hand", phrase.List(a.stillOpen, 20))
	}
}

// A search invents inputs that use a feature.
type search struct {
	*commandLine
	varier *explore.Varier
	// seeds end in a step with arguments. seconds is how long each takes.
	seeds   []*cases.Case
	seconds map[*cases.Case]float64
}

func (l *commandLine) newSearch() *search {
	s := &search{commandLine: l, seconds: map[*cases.Case]float64{}}
	// The best seeds succeed and agree, so that a new case shows only what is new.
	var others []*cases.Case
	for _, w := range l.watched {
		r, seed := l.results[w.ID], w.Case
		if w.live || r.Oracle == nil || w.launches == nil {
			continue
		}
		// A script's last call stands for the script.
		if last := w.Steps[len(w.Steps)-1]; last.Kind() != cases.KindArgs {
			seed = new(*w.Case)
			seed.Steps = []cases.Step{{ID: "1", Stdin: last.Stdin}}
			for _, arg := range w.launches[len(w.launches)-1].args {
				seed.Steps[0].Args = append(seed.Steps[0].Args, placeholder.Literal(arg))
			}
		}
		if s.seconds[seed] = r.Oracle.Seconds; w.launches[len(w.launches)-1].texts(failed) == nil && r.Verdict == runner.Same {
			s.seeds = append(s.seeds, seed)
		} else {
			others = append(others, seed)
		}
	}
	if s.seeds == nil {
		s.seeds = others
	}
	if s.seeds == nil {
		s.seeds = []*cases.Case{l.inventedCase("seed", cases.Step{})}
	}
	s.varier = explore.NewVarier(l.suite, s.seeds)
	return s
}

// attempt returns the nth input for a feature. Later ones are further from their seed.
func (s *search) attempt(f *feature, n int) *cases.Case {
	random := rand.New(rand.NewPCG(crc64.Checksum([]byte(f.name()), crc64.MakeTable(crc64.ISO)), uint64(n)))
	argsOf := func(c *cases.Case) []string { return c.Steps[len(c.Steps)-1].Args }
	owner := &feature{command: f.command}
	seeds := slices.DeleteFunc(slices.Clone(s.seeds), func(c *cases.Case) bool { return !owner.isIn(s.program.Parse(argsOf(c))) })
	if len(seeds) == 0 {
		seeds = s.seeds
	}
	seed := seeds[random.IntN(len(seeds))]
	if n < min(len(seeds), roundSize) {
		seed = seeds[n]
	}
	v := s.varier.Start(seed, random)
	if call := s.program.Parse(v.Args()); !owner.isIn(call) {
		// Operands of another subcommand are the best guess at what this one takes.
		operands := slices.DeleteFunc(slices.Clone(call.Args[call.Start:]), usage.IsFlag)
		v.SetArgs(slices.Concat(f.command.Path, [][]string{nil, operands, {"1"}}[n%3]))
	}
	for range min(n/roundSize, 1+random.IntN(6)) {
		if random.IntN(3) == 0 {
			v.VaryArgs(s.program.Parse(v.Args()).Command)
		} else {
			v.VaryContent(sampleLines)
		}
	}
	if call := s.program.Parse(v.Args()); f.option != nil && (!call.Has(f.option) || n%2 == 1) {
		args, words := call.Without(f.option), v.Spell(f.option)
		for i := 1; i < len(words); i++ {
			if usage.IsFlag(words[i]) {
				words[i] = "a"
			}
		}
		v.SetArgs(slices.Insert(args, s.program.Parse(args).Start, words...))
	}
	return v.Case(caseID(f.name()), explore.Timeout(s.seconds[seed]))
}

// A gap is a feature that is not tested, with the best inputs so far.
type gap struct {
	*feature
	// effect shows that the feature changes the result. success is needed too if that is a failure.
	effect, success *cases.Case
	// differs is set if the candidate differs on effect.
	differs bool
	// rounds counts those since the gap was closed.
	rounds int
}

func (g *gap) isClosed() bool { return g.effect != nil && (g.succeeded || g.success != nil) }

// closeGaps looks for a case for each subcommand and flag that is not tested.
func (l *commandLine) closeGaps(ctx context.Context) error {
	var gaps []*gap
	for _, f := range l.features {
		if !f.isTested() && !l.isWaived(f) {
			gaps = append(gaps, &gap{feature: f})
		}
	}
	search := l.newSearch()
	for n := 0; n < mostAttempts; n += roundSize {
		var owners []*gap
		var list []*cases.Case
		for _, g := range gaps {
			if g.isClosed() {
				g.rounds++
			}
			for i := 0; i < roundSize && !(g.isClosed() && g.differs) && g.rounds <= extraRounds; i++ {
				owners, list = append(owners, g), append(list, search.attempt(g.feature, n+i))
			}
		}
		found := make([]gap, len(list))
		err := l.each(ctx, l.session, fmt.Sprintf("closing gaps, round %d", n/roundSize+1), list, func(i int, t *runner.Trial) { found[i] = l.try(ctx, t, owners[i].feature) })
		if err != nil {
			return err
		}
		for i, g := range owners {
			if g.success == nil {
				g.success = found[i].success
			}
			if found[i].effect != nil && (g.effect == nil || found[i].differs && !g.differs) {
				g.effect, g.differs = found[i].effect, found[i].differs
				// One case can show both.
				g.success = cmp.Or(found[i].success, g.success)
			}
		}
	}
	closed := slices.DeleteFunc(slices.Clone(gaps), func(g *gap) bool { return !g.isClosed() })
	var list []*cases.Case
	for _, g := range closed {
		list = append(list, g.effect)
	}
	err := l.each(ctx, l.session, "confirming the new cases", list, func(i int, t *runner.Trial) {
		if !l.isSteady(ctx, t) {
			closed[i].effect = nil
		}
	})
	if err != nil {
		return err
	}
	for _, g := range gaps {
		switch {
		case !g.isClosed():
			l.keep(g.name())
		case g.succeeded || g.success == g.effect:
			l.keep(g.name(), g.effect)
		default:
			l.keep(g.name(), g.effect, g.success)
		}
	}
	return nil
}

// try says what one invented input shows of a feature.
func (l *commandLine) try(ctx context.Context, t *runner.Trial, f *feature) (g gap) {
	var seen *runner.Observation
	// An input that the oracle refuses shows only that it was invented badly.
	accepts := func(o *runner.Observation) bool {
		seen = o
		return !explore.Rejects(&o.Steps[len(o.Steps)-1]) && o.Steps[len(o.Steps)-1].Outage() == ""
	}
	steps := t.Case().Steps
	if !f.isIn(l.program.Parse(steps[len(steps)-1].Args)) {
		return g
	}
	e := l.effectOf(ctx, t, f.option, accepts)
	if e.unknown || !accepts(seen) {
		return g
	}
	c := withEnding(t.Case(), seen)
	// The short timeout was only for the search.
	if c.Timeout = 0; e.succeeded {
		g.success = c
	}
	if e.changes || f.option == nil && e.succeeded {
		g.effect, g.differs = c, t.Judge(ctx).Verdict == runner.Differs
	}
	return g
}

// isSteady reports whether the oracle always gives one result. Two lines that are
// shuffled come out in the same order every other time.
func (l *commandLine) isSteady(ctx context.Context, t *runner.Trial) bool {
	var runs []*runner.Observation
	for range steadyRuns {
		o, err := t.Observe(ctx, l.session.Oracle())
		if err != nil {
			return false
		}
		runs = append(runs, o)
	}
	noise, err := variation(ctx, t, runs...)
	return noise == "" && err == nil
}

func (l *commandLine) isWaived(f *feature) bool {
	names := []string{f.subject, f.name(), f.command.Name()}
	if f.option != nil {
		names = append(names, f.option.Names...)
	}
	return slices.ContainsFunc(l.suite.Audit.Waive, func(w cases.Waiver) bool { return waives(w, kindUnreached, names) || waives(w, kindNoEffect, names) })
}
