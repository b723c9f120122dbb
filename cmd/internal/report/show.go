package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// InGroup reports whether a difference of r has the cause with this id, in this
// run or in one of other cases.
func InGroup(r *runner.Result, id string) bool {
	return slices.ContainsFunc(r.Differences, func(d runner.Difference) bool {
		return d.In(id) || d.CoveredBy([]string{id}) || d.ByItself().CoveredBy([]string{id})
	})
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
