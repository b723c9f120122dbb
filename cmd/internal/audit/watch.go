package audit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/runner"
)

// A watchedCase is a case with the launches of its oracle.
type watchedCase struct {
	*cases.Case
	// id is masked.
	id       string
	launches []launch
	// live is set if the case was not run again. Its launches then come from its text.
	live bool
}

// watch runs each case once more on each side, under the tracer.
func (a *auditor) watch(ctx context.Context) (err error) {
	s, err := runner.Open(ctx, a.suite, a.study())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	a.oracle = identify(ctx, a.suite, s.Program(s.Oracle()), s.Oracle().Info().Target)
	watchCandidate := a.canWatchCandidate(s)
	list := a.ran()
	a.watched = make([]*watchedCase, len(list))
	err = a.each(ctx, s, "watching the sides", list, func(i int, t *runner.Trial) {
		w := &watchedCase{Case: list[i], id: a.results[list[i].ID].ID, live: t.Live() && !a.Run.AllowLive}
		if a.watched[i] = w; w.live {
			w.launches = a.writtenLaunches(w.Case)
			return
		}
		if a.suite.Oracle.URL == "" {
			o, launches, err := a.observe(ctx, s, t, s.Oracle(), func(args []string) order { return order{Args: args, Watch: true} })
			if w.launches = launches; err != nil || o.Incomplete() != nil {
				a.notChecked(kindUnreached, "the oracle did not finish case %s under the tracer, so it may look for more settings files", w.id)
			}
		}
		if watchCandidate && !a.watchCandidate(ctx, s, t, []string{w.id}, "") && a.results[w.ID].Verdict == runner.Same {
			a.notChecked(kindUsesOracle, "the candidate did not finish case %s under the tracer", w.id)
		}
	})
	if err != nil {
		return err
	}
	if n := len(slices.DeleteFunc(slices.Clone(a.watched), func(w *watchedCase) bool { return !w.live })); n > 0 && watchCandidate {
		a.notChecked(kindUsesOracle, "%s may change something, and did not run again under the tracer; %s", phrase.Count(n, "case"), liveAdvice)
	}
	a.checkSettings()
	return a.checkService(ctx, s)
}

func (a *auditor) canWatchCandidate(s *runner.Session) bool {
	switch oracle, candidate := s.Oracle().Info(), s.Candidate().Info(); {
	case candidate.Kind == "url" && oracle.Target == candidate.Target:
		a.add(report.Finding{Kind: kindUsesOracle, Subject: oracle.Target, Detail: "both sides are this server", Advice: "give the address of the port as the candidate"})
	case candidate.Kind == "url":
		a.notChecked(kindUsesOracle, `lockstep does not start the candidate, and so cannot trace it; give it as "serve"`)
	case a.oracle.isEmpty():
		a.notChecked(kindUsesOracle, `the oracle's command does not show which files are its own; list them under its "artifacts"`)
	default:
		return true
	}
	return false
}

// watchCandidate reports whether the candidate finished the trial's case. when ends the
// detail of a finding.
func (a *auditor) watchCandidate(ctx context.Context, s *runner.Session, t *runner.Trial, ids []string, when string) bool {
	o, launches, err := a.observe(ctx, s, t, s.Candidate(), func(args []string) order { return order{Args: args, Watch: true, Oracle: &a.oracle} })
	for _, l := range launches {
		for _, reason := range l.texts(notTraced) {
			a.notChecked(kindUsesOracle, "%s", reason)
		}
		for _, use := range l.texts(usedOracle) {
			subject, how, _ := strings.Cut(use, "\x00")
			if o != nil {
				how = a.masker.For(o)(how)
			}
			a.add(report.Finding{
				Kind: kindUsesOracle, Subject: subject, Aliases: []string{filepath.Base(subject)}, Cases: ids, Detail: "the candidate " + how + when,
				Advice: "port what the candidate leaves to the original; it breaks when that is deleted",
			})
		}
	}
	return err == nil && o.Incomplete() == nil
}

// matrixOf gives the placeholders of a case's matrix, and "1" for any other.
func matrixOf(c *cases.Case) placeholder.Vars {
	return func(name string) (*cases.Value, bool) {
		for _, b := range c.Matrix {
			if b.Name == name {
				return b.Value, true
			}
		}
		return codec.NewString("1"), true
	}
}

// writtenLaunches returns the calls that a case's text shows.
func (a *auditor) writtenLaunches(c *cases.Case) (launches []launch) {
	for _, step := range c.Steps {
		if args, err := placeholder.Args(step.Args, matrixOf(c)); step.Kind() == cases.KindArgs && err == nil {
			launches = append(launches, launch{args: args})
		}
		script, _ := placeholder.Text(step.Shell, matrixOf(c))
		for _, args := range shell.Calls(script, cmp.Or(a.suite.Program, a.Run.OracleName)) {
			launches = append(launches, launch{args: args})
		}
	}
	return launches
}

var (
	// In the working directory, most missing files are the case's own data.
	likeSettings = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|/)\.[^/]|(rc|\.(toml|ya?ml|ini|conf|cfg|config|properties)|(config|settings)\.json)$`)
	})
	// Interpreters and system libraries look for these, whatever the program.
	ofRuntime = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|/)(\.cache|\.local/(lib|bin|share/gem)|__pycache__|pyvenv\.cfg|\.?node_(modules|libraries)|\.gem|\.gemrc|\.terminfo|\.hotspot\w*|` +
			`\.pyenv|\.python-version|\.ruby-version|\.tool-versions|\.zshenv|\.bashrc|\.Renviron|\.Rprofile|\.bunfig\.toml|bunfig\.toml|\.config/fish|\.git)(/|$)`)
	})
)

// settingsName returns the key of "files" for a path that may hold settings, or "".
func settingsName(path, home, cwd string) string {
	name, inHome := strings.CutPrefix(path, home+"/")
	if inHome && home != "" {
		name = "~/" + name
	} else if name, inHome = strings.CutPrefix(path, cwd+"/"); !inHome || !likeSettings().MatchString(name) {
		return ""
	}
	if ofRuntime().MatchString(name) {
		return ""
	}
	return name
}

// checkSettings reports the files that the oracle looked for, and found in no case.
func (a *auditor) checkSettings() {
	missed, had, traced := map[string][]string{}, map[string][]string{}, false
	for _, w := range a.watched {
		traced = traced || !w.live
		for _, file := range w.Files {
			had[filepath.Clean(file.Path)] = append(had[filepath.Clean(file.Path)], w.id)
		}
		for _, l := range w.launches {
			for _, reason := range l.texts(notTraced) {
				a.notChecked(kindUnreached, "settings files: %s", reason)
			}
			for kind, into := range map[eventKind]map[string][]string{missedFile: missed, hadFile: had} {
				for _, name := range l.texts(kind) {
					into[name] = append(into[name], w.id)
				}
			}
		}
	}
	if !traced && a.suite.Oracle.URL == "" {
		a.notChecked(kindUnreached, "settings files: every case may change something, and none ran again under the tracer; %s", liveAdvice)
	}
	names := slices.Concat(slices.Collect(maps.Keys(missed)), slices.Collect(maps.Keys(had)))
	for _, name := range slices.Sorted(maps.Keys(missed)) {
		// A folder counts by the files in it.
		if !slices.ContainsFunc(names, func(inner string) bool { return strings.HasPrefix(inner, name+"/") }) {
			a.offer(offer{kind: "settings file", subject: name, cases: had[name], detail: "the oracle looks for this file, and no case has it",
				advice: `add a case with this file under "files", and with settings in it that change the result`})
		}
	}
}

// An offer is one thing that the oracle can be given, with the cases that give it.
type offer struct {
	kind, subject string
	// name is for the map of the surface, if it is not the subject.
	name           string
	aliases, cases []string
	detail, advice string
	// implied is set if another finding already stands for this one.
	implied bool
}

const closeAdvice = `add a case, or let "lockstep audit --out FILE" write one; waive it if the port drops it on purpose`

// offer adds to the surface, and reports what no case reaches.
func (a *auditor) offer(o offer) {
	state := report.Reached
	if len(o.cases) == 0 {
		state = kindUnreached
	}
	if len(o.cases) == 0 && !o.implied {
		a.add(report.Finding{Kind: kindUnreached, Subject: o.subject, Aliases: o.aliases, Detail: o.detail, Advice: cmp.Or(o.advice, closeAdvice)})
	}
	a.found.Surface = append(a.found.Surface, report.Offer{Kind: o.kind, Name: cmp.Or(o.name, o.subject), State: state, Cases: len(slices.Compact(slices.Sorted(slices.Values(o.cases))))})
}
