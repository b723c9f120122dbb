package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// CasesOf returns the cases that have the cause with this id, in this run or in one of
// other cases. If there are none, it tries the causes that the first release gave.
func (d *Document) CasesOf(id string) []*runner.Result {
	having := func(has func(runner.Difference) bool) []*runner.Result {
		return filter(d.Cases, func(r *runner.Result) bool { return slices.ContainsFunc(r.Differences, has) })
	}
	if cases := having(func(d runner.Difference) bool { return d.In(id) || d.CoveredBy([]string{id}) }); len(cases) > 0 {
		return cases
	}
	return having(func(d runner.Difference) bool { return slices.Contains(d.ByItself().GroupIDs(), id) })
}

// Show prints some cases of d and cuts nothing. group is the cause that they share, or "".
func Show(w io.Writer, d *Document, cases []*runner.Result, group string, color bool) error {
	p := newPrinter(w, color, complete)
	if at := slices.IndexFunc(d.Groups, func(g runner.Group) bool { return g.ID == group }); at >= 0 {
		p.line(p.paint(bold, groupTitle(d.Groups[at])), "  ", p.paint(faint, fmt.Sprintf("[%s] %s", group, phrase.Count(len(cases), "case"))))
	}
	for _, r := range cases {
		p.block()
		p.result(r, "")
	}
	p.block()
	for _, n := range d.Notices {
		if n.Kind == "rebuilt" || n.Exit > 1 {
			p.notice(n)
		}
	}
	if n := d.Summary[string(runner.Error)]; n > 0 && group != "" {
		p.notice(runner.Notice{Text: phrase.Count(n, "case") + " could not be judged, and may have this cause too"})
	}
	return p.out.Flush()
}
