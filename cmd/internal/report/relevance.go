package report

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

func isHeader(d runner.Difference) bool {
	return d.Channel == observe.ChannelResponse && strings.HasPrefix(d.Path, "header ")
}

// rankedGroups moves the causes that are only about headers after the others, but not
// after the remainders. It also returns how many come before them.
func (d *Document) rankedGroups() (ranked []runner.Group, main int) {
	beyondHeaders := map[string]bool{}
	for _, r := range d.Cases {
		for _, difference := range r.Differences {
			for _, id := range append([]string{difference.Group}, difference.AlsoIn...) {
				beyondHeaders[id] = beyondHeaders[id] || !isHeader(difference)
			}
		}
	}
	var parts [3][]runner.Group
	for _, g := range d.Groups {
		part := 0
		if g.Mixed {
			part = 2
		} else if !beyondHeaders[g.ID] {
			part = 1
		}
		parts[part] = append(parts[part], g)
	}
	return slices.Concat(parts[:]...), len(parts[0])
}

// exampleCount returns how many of the groups get an example. Past the first few, a
// header's title says enough.
func (d *Document) exampleCount(most int) int {
	const fewHeaders = 3
	groups, main := d.rankedGroups()
	if d.calibrating() {
		return 0
	} else if headers := len(filter(groups[main:], func(g runner.Group) bool { return !g.Mixed })); headers > fewHeaders {
		return min(main+fewHeaders, most)
	}
	return min(len(groups), most)
}

// groupTitle says of a remainder that it is one.
func groupTitle(g runner.Group) string {
	if g.Mixed {
		return g.Title + " (a remainder, which may have many causes)"
	}
	return g.Title
}

// noisyCases names the cases that need a rule and not a fix. A short report shows each anyway.
func (d *Document) noisyCases() section {
	s := section{Title: "Noisy: the oracle differs from itself", Tone: bad, Header: []string{"count", "rules that would quiet it", "cases"}}
	if d.calibrating() || len(d.failing()) <= brief.cases {
		return s
	}
	noisy := filter(d.Cases, func(r *runner.Result) bool {
		return slices.ContainsFunc(r.Differences, func(d runner.Difference) bool { return d.Noisy && d.Pin == nil })
	})
	rules := func(r *runner.Result) string { return cmp.Or(strings.Join(r.Suggested, ", "), "none found") }
	for _, list := range gather(noisy, rules) {
		s.add(strconv.Itoa(len(list)), rules(list[0]), phrase.List(ids(list), brief.rows))
	}
	s.Notes = []string{`"lockstep calibrate --write" looks at more runs, and writes the rules.`}
	return s
}

// headersLast orders differences for a reader. A new framework changes many headers,
// and they would push a wrong status or body out of sight.
func headersLast(list []runner.Difference) []runner.Difference {
	return append(filter(list, func(d runner.Difference) bool { return !isHeader(d) }), filter(list, isHeader)...)
}

// serverFault matches a status or an RPC code with which a server blames itself.
var serverFault = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(status )?(5[0-9][0-9]|internal|unknown|unavailable|data_loss)\b`)
})

// logHelps reports whether a side broke down. If it only gave another answer, its log
// rarely says more than that it started.
func logHelps(r *runner.Result, role string) bool {
	broke := func(channel, path, value string) bool {
		return channel == observe.ChannelExit && value != "0" && value != "" ||
			(path == "status" || path == "code") && serverFault().MatchString(value)
	}
	differs := func(d runner.Difference) bool {
		if role == "oracle" {
			return broke(d.Channel, d.Path, d.Oracle)
		}
		return broke(d.Channel, d.Path, d.Candidate)
	}
	fails := func(f runner.Failure) bool { return role != "oracle" && broke(f.Channel, f.Path, f.Actual) }
	return r.Verdict == runner.Error || slices.ContainsFunc(r.Differences, differs) || slices.ContainsFunc(r.Failures, fails)
}
