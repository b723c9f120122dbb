package shadow

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/correlate"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/stub"
)

// found is the file of --out. It is written whenever it changes, so a run that is killed leaves it.
type found struct {
	path    string
	suite   *liveSuite
	options correlate.Options
	mask    func(string) string

	// chosen are the examples that were last written, and variables those that their cases need.
	chosen    []*example
	written   int
	variables []string
	failure   error
}

// keep returns what a case needs of a request, or nothing if there is no file to write.
func (f *found) keep(c *cases.Case, request *stub.Proxied) (*cases.Case, *stub.Proxied) {
	if f.path == "" {
		return nil, nil
	}
	// The reply is read only for its status and its credentials.
	if len(request.Reply) > 64<<10 && c.Steps[0].RPC == nil {
		request.Reply = nil
	}
	return c, request
}

// choose returns an example for each group: one that differs, if not all are noisy.
func choose(groups []runner.Group, examples []*example) (chosen []*example) {
	byID := map[string]*example{}
	for _, e := range examples {
		if e.c != nil {
			byID[e.ID] = e
		}
	}
	for _, g := range groups {
		var best *example
		for _, id := range g.Cases {
			if e := byID[id]; e != nil && (best == nil || best.Verdict == runner.Noisy && e.Verdict == runner.Differs) {
				best = e
			}
		}
		if best != nil && !slices.Contains(chosen, best) {
			chosen = append(chosen, best)
		}
	}
	return chosen
}

func (f *found) write(groups []runner.Group, examples []*example) (err error) {
	chosen := choose(groups, examples)
	if len(chosen) == 0 || slices.Equal(chosen, f.chosen) && f.failure == nil {
		return nil
	}
	defer func() { f.chosen, f.failure = chosen, err }()
	requests := make([]*stub.Proxied, len(chosen))
	for i, e := range chosen {
		requests[i] = e.request
	}
	suite := *f.suite.Suite
	steps, variables, secrets, err := correlate.Singles(requests, f.options)
	if err != nil {
		return err
	}
	var list []*cases.Case
	for i, e := range chosen {
		if steps[i] == nil {
			continue
		}
		c := *e.c
		c.ID, c.Steps, c.Recheck, c.Notes = e.ID, []cases.Step{*steps[i]}, nil, causesOf(e.Result)
		// A read stays safe to repeat, although it carries a credential.
		if *c.Live || len(secrets)+len(suite.Secrets) == 0 {
			c.Live = nil
		}
		list = append(list, &c)
		e.Rerun = shell.Join([]string{"lockstep", "run", f.path, "--case", c.ID, "--keep", "out"}, shell.Readable)
	}
	suite.Secrets, f.variables, f.written = slices.Concat(suite.Secrets, secrets), variables, len(list)
	suite.Oracle.URL, suite.Candidate.URL = withoutUser(suite.Oracle.URL), withoutUser(suite.Candidate.URL)
	text, err := suite.Export(f.path, list, f.mask)
	if err != nil {
		return err
	}
	return atomicfile.Write(f.path, text)
}

// withoutUser drops a user and password that a URL spells out.
func withoutUser(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 && !strings.Contains(authority[:at], "${{") {
		return scheme + "://" + rest[at+1:]
	}
	return address
}

func causesOf(r *runner.Result) string {
	var titles []string
	for _, d := range r.Differences {
		if d.Pin == nil && !slices.Contains(titles, d.Cause) {
			titles = append(titles, d.Cause)
		}
	}
	return "Found in live traffic: " + phrase.List(titles, 3)
}

func (f *found) describe() string {
	if f.chosen == nil {
		return ""
	}
	text := "wrote " + phrase.Count(f.written, "case") + " to " + f.path
	if n := len(f.chosen) - f.written; n > 0 {
		text += ", and left out " + phrase.Count(n, "case") + " with a credential in a binary body"
	}
	if f.variables != nil {
		text += "; credentials were not written, so set these variables to run them: " + strings.Join(f.variables, ", ")
	}
	return text
}
