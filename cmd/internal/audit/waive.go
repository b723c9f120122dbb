package audit

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
)

// waive marks the findings that the suite accepts, and reports each waiver that has none.
func (a *auditor) waive() {
	for _, w := range a.suite.Audit.Waive {
		used := false
		for i := range a.found.Findings {
			f := &a.found.Findings[i]
			if waives(w, f.Kind, append([]string{f.Subject}, f.Aliases...)) {
				f.Waived, f.Reason, used = true, w.Reason, true
			}
		}
		if !used && !a.run.Run.Partial {
			exit := 0
			if a.Run.Strict {
				exit = 1
			}
			a.notify("unused-waiver", exit, "%s:%d: the waiver of %s waives nothing; remove it, or spell its subject as the finding does", w.Position.File, w.Position.Line, w.Subject)
		}
	}
}

func waives(w cases.Waiver, kind string, names []string) bool {
	pattern := regexp.MustCompile("^(?s)" + strings.ReplaceAll(regexp.QuoteMeta(w.Subject), `\*`, ".*") + "$")
	return (w.Kind == "" || w.Kind == kind) && slices.ContainsFunc(names, pattern.MatchString)
}
