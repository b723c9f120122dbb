package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/explore"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/cmd/internal/usage"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

const (
	// mostCommands and helpBytes bound the help that is read.
	mostCommands, helpBytes = 400, 256 << 10

	unconfinedAdvice = "--unconfined allows that on a machine that you can throw away"
)

// A commandLine is the state of the vary pass.
type commandLine struct {
	*auditor
	session *runner.Session
	// mayInvent is set if invented arguments can do no harm, or the user allows them.
	mayInvent bool
	program   *usage.Command
	// features has each subcommand before its options.
	features []*feature
}

// A feature is a subcommand, or one of a command's options.
type feature struct {
	command *usage.Command
	// option is nil for the subcommand itself.
	option  *usage.Flag
	subject string
	users   []*watchedCase
	// succeeded is set once the oracle has succeeded with it, and effective once leaving it out changed a result.
	succeeded, effective bool
	// untried is set if a case that uses it could not be run without it.
	untried bool
}

func (f *feature) name() string {
	if f.option == nil {
		return f.command.Name()
	}
	return strings.TrimSpace(f.command.Name() + " " + f.option.Subject())
}

func (f *feature) isIn(call usage.Call) bool {
	if f.option != nil {
		return call.Has(f.option)
	}
	return slices.Equal(call.Command.Path[:min(len(call.Command.Path), len(f.command.Path))], f.command.Path)
}

func (f *feature) isTested() bool {
	return f.users != nil && (f.option == nil || f.untried || f.succeeded && f.effective)
}

// vary runs all that no case says, which may do what no case would: a program that
// does not know --help, or that has lost its --dry-run, just goes ahead.
func (a *auditor) vary(ctx context.Context) (err error) {
	takesArguments := a.stepsOf(cases.KindArgs, nil)+a.stepsOf(cases.KindShell, nil) > 0 && a.suite.Oracle.Command != nil
	if !takesArguments && (!a.Close || a.proposals == nil) {
		return nil
	}
	suite, options := new(*a.suite), a.study()
	suite.Limits = explore.SmallLimits(suite.Limits)
	options.Confine = options.Confine || !a.Unconfined && (suite.Oracle.URL == "" || suite.Candidate.URL == "")
	l := &commandLine{auditor: a, mayInvent: true, program: &usage.Command{}}
	if l.session, err = runner.Open(ctx, suite, options); errors.Is(err, errors.ErrUnsupported) {
		if a.Close {
			a.notify("audit-out", 2, "--out runs invented inputs, and %v; %s", err, unconfinedAdvice)
		}
		options.Confine, l.mayInvent = false, false
		l.session, err = runner.Open(ctx, suite, options)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.session.Close()) }()
	if takesArguments {
		if err := l.check(ctx); err != nil {
			return err
		}
	}
	if !a.Close || !l.mayInvent {
		return nil
	}
	return errors.Join(l.closeGaps(ctx), a.closeProposals(ctx, l.session))
}

func (l *commandLine) check(ctx context.Context) error {
	if err := l.readHelp(ctx); err != nil {
		return err
	}
	l.findUsers()
	if err := l.tryWithout(ctx); err != nil {
		return err
	}
	l.report()
	return l.watchUnreached(ctx)
}

// readHelp asks the program for its help, and then each subcommand, a level at a time.
func (l *commandLine) readHelp(ctx context.Context) error {
	asked := 0
	for level := []*usage.Command{l.program}; len(level) > 0; {
		if asked += len(level); asked > mostCommands {
			l.notChecked(kindUnreached, "flags: the oracle has more than %d subcommands, and the deepest were not asked for help", mostCommands)
			return nil
		}
		for _, form := range [][2][]string{{nil, {"--help"}}, {{"help"}, nil}, {nil, {"-h"}}} {
			var list []*cases.Case
			pending := slices.DeleteFunc(slices.Clone(level), func(c *usage.Command) bool {
				return c.HasHelp || !l.mayInvent && (c.Parent != nil || !slices.Contains(form[1], "--help"))
			})
			for _, c := range pending {
				list = append(list, l.inventedCase("help", cases.Step{Args: slices.Concat(form[0], c.Path, form[1])}))
			}
			texts := make([]string, len(list))
			if err := l.each(ctx, l.session, "reading help", list, func(i int, t *runner.Trial) { texts[i] = l.printed(ctx, t) }); err != nil {
				return err
			}
			for i, c := range pending {
				c.Read(texts[i])
			}
		}
		var next []*usage.Command
		for _, c := range level {
			next = append(next, c.Subcommands...)
		}
		level = next
	}
	return nil
}

// printed returns the oracle's output, masked, since it ends up in cases.
func (l *commandLine) printed(ctx context.Context, t *runner.Trial) string {
	o, err := t.Observe(ctx, l.session.Oracle())
	if err == nil {
		o, err = t.Mask(o)
	}
	if err != nil {
		return ""
	}
	stdout, _ := o.Steps[0].Stdout.Bytes.Head(helpBytes)
	stderr, _ := o.Steps[0].Stderr.Bytes.Head(helpBytes)
	return string(stdout) + "\n" + string(stderr)
}

// findUsers lists the features, with the cases that use each.
func (l *commandLine) findUsers() {
	var silent []string
	spellings := map[string]int{}
	// A flag in the side's own command is in every case, and cannot be left out.
	always := l.program.Parse(slices.DeleteFunc(slices.Clone(l.suite.Oracle.Command), func(word string) bool { return !usage.IsFlag(word) }))
	l.program.Walk(func(c *usage.Command) {
		if c.Parent != nil {
			l.features = append(l.features, &feature{command: c, subject: c.Name()})
		}
		for _, option := range c.Options {
			if !always.Has(option) {
				l.features = append(l.features, &feature{command: c, option: option})
				spellings[option.Subject()]++
			}
		}
		if !c.HasHelp && c.Parent != nil {
			silent = append(silent, c.Name())
		} else if c.Partial {
			l.notChecked(kindUnreached, "flags: the help of %s says that it does not list them all", cmp.Or(c.Name(), "the oracle"))
		}
	})
	switch {
	case !l.program.HasHelp:
		l.notChecked(kindUnreached, "flags and subcommands: the oracle prints no help that lists them")
	case silent != nil && l.mayInvent:
		l.notChecked(kindUnreached, "flags: the oracle prints no help for %s", phrase.List(silent, 5))
	case silent != nil:
		l.notChecked(kindUnreached, "the flags of subcommands: asking for them needs --confine, which is not available here; %s", unconfinedAdvice)
	}
	for _, f := range l.features {
		if f.subject = f.name(); f.option != nil && spellings[f.option.Subject()] == 1 {
			f.subject = f.option.Subject()
		}
	}
	for _, w := range l.watched {
		for _, launch := range w.launches {
			call := l.program.Parse(launch.args)
			// Help does not run the subcommand.
			if slices.Contains(launch.args, "--help") {
				continue
			}
			for _, f := range l.features {
				if !f.isIn(call) {
					continue
				}
				if f.users == nil || f.users[len(f.users)-1] != w {
					f.users = append(f.users, w)
				}
				f.succeeded = f.succeeded || !w.live && launch.texts(failed) == nil
			}
		}
	}
}

// tryWithout leaves each option out of its cases, until one of them shows an effect.
func (l *commandLine) tryWithout(ctx context.Context) error {
	// Each round takes twice as many cases, since most options show an effect in their first.
	for from, size := 0, 1; ; from, size = from+size, 2*size {
		var features []*feature
		var list []*cases.Case
		for _, f := range l.features {
			if f.option == nil || f.effective || from >= len(f.users) {
				continue
			}
			for _, w := range f.users[from:min(from+size, len(f.users))] {
				if w.live || !l.mayInvent {
					f.untried = true
				} else {
					features, list = append(features, f), append(list, w.Case)
				}
			}
		}
		if from >= len(l.watched) {
			return nil
		}
		effects := make([]effect, len(list))
		err := l.each(ctx, l.session, "leaving flags out", list, func(i int, t *runner.Trial) { effects[i] = l.effectOf(ctx, t, features[i].option, nil) })
		if err != nil {
			return err
		}
		for i, e := range effects {
			// Confinement may keep a case from working.
			r := l.results[list[i].ID]
			features[i].untried = features[i].untried || e.unknown || r.Oracle != nil && r.Oracle.Alive != e.alive
			features[i].effective = features[i].effective || e.changes
		}
	}
}

// An effect is what leaving an option out of one case does.
type effect struct {
	changes bool
	// unknown is set if the oracle did not finish, or differs from itself.
	unknown bool
	// alive and succeeded are about the run with the option.
	alive, succeeded bool
}

// effectOf runs the trial's case with and without an option. worthwhile, unless nil, sees the first run.
func (l *commandLine) effectOf(ctx context.Context, t *runner.Trial, option *usage.Flag, worthwhile func(*runner.Observation) bool) (e effect) {
	run := func(change func([]string) []string) (*runner.Observation, error) {
		o, _, err := l.observe(ctx, l.session, t, l.session.Oracle(), func(args []string) order { return order{Args: change(args)} })
		return o, err
	}
	with, err := run(slices.Clone)
	if err != nil || with.Incomplete() != nil {
		return effect{unknown: true}
	}
	if e = (effect{alive: t.Alive(with), succeeded: with.Steps[len(with.Steps)-1].Succeeded}); worthwhile != nil && !worthwhile(with) {
		return e
	}
	without, err := run(func(args []string) []string { return l.program.Parse(args).Without(option) })
	// A script of the case that now fails shows an effect too.
	if err == nil {
		if place, err := variation(ctx, t, with, without); place == "" && err == nil {
			return e
		}
	}
	if again, err := run(slices.Clone); err == nil {
		noise, err := variation(ctx, t, with, again)
		e.changes = noise == "" && err == nil
	}
	e.unknown = !e.changes
	return e
}

func (l *commandLine) report() {
	var untried []string
	unreached := map[*usage.Command]bool{}
	for _, f := range l.features {
		o := offer{kind: "subcommand", subject: f.subject, name: f.name(), detail: "no case runs this subcommand"}
		for _, w := range f.users {
			o.cases = append(o.cases, w.id)
		}
		// One finding stands for a subcommand with all that lies below it.
		o.implied = unreached[f.command] || unreached[f.command.Parent]
		if f.option == nil {
			unreached[f.command] = f.users == nil
			l.offer(o)
			continue
		}
		o.kind, o.aliases, o.detail = "flag", append([]string{f.name()}, f.option.Names...), strings.Join(strings.Fields(f.option.Description), " ")
		if f.command.Parent != nil {
			o.detail = strings.TrimSuffix("of "+f.command.Name()+": "+o.detail, ": ")
		}
		switch l.offer(o); {
		case f.users == nil, f.succeeded && f.effective:
		case f.untried:
			untried = append(untried, f.subject)
		default:
			detail := "the oracle does the same without it"
			if !f.succeeded {
				detail = "the oracle only ever fails with it"
			}
			l.found.Surface[len(l.found.Surface)-1].State = kindNoEffect
			l.add(report.Finding{Kind: kindNoEffect, Subject: f.subject, Aliases: o.aliases, Cases: o.cases, Detail: detail, Advice: closeAdvice})
		}
	}
	if untried != nil && !l.mayInvent {
		l.notChecked(kindNoEffect, "leaving a flag out needs --confine, which is not available here; %s", unconfinedAdvice)
	} else if untried != nil {
		l.notChecked(kindNoEffect, "%s: the cases with it are live, noisy, or do not work confined; --allow-live and --unconfined run more of them", phrase.List(untried, 5))
	}
}

// watchUnreached gives the candidate each feature that no case does. That is where a
// port is most likely to call the original.
func (l *commandLine) watchUnreached(ctx context.Context) error {
	if !l.mayInvent || l.oracle.isEmpty() {
		return nil
	}
	var gaps []*feature
	var list []*cases.Case
	search := l.newSearch()
	for _, f := range l.features {
		if f.users == nil {
			gaps, list = append(gaps, f), append(list, search.attempt(f, 0))
		}
	}
	return l.each(ctx, l.session, "watching the candidate", list, func(i int, t *runner.Trial) {
		l.watchCandidate(ctx, l.session, t, nil, fmt.Sprintf(" when it is given %s", gaps[i].name()))
	})
}
