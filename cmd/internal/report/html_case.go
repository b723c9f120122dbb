package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

type caseView struct {
	ID       string   `json:"id"`
	Verdict  string   `json:"verdict"`
	Tone     tone     `json:"tone"`
	Position string   `json:"position,omitempty"`
	Surface  string   `json:"surface,omitempty"`
	Family   string   `json:"family,omitempty"`
	Severity string   `json:"severity,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	Rerun    string   `json:"rerun,omitempty"`
	// Texts are the reason, hints, logs and the like, each under its title.
	Texts       []section     `json:"texts,omitempty"`
	Differences []pairView    `json:"differences,omitempty"`
	Failures    []pairView    `json:"failures,omitempty"`
	Quirks      []pairView    `json:"quirks,omitempty"`
	Hidden      []pairView    `json:"hidden,omitempty"`
	Files       []fileView    `json:"files,omitempty"`
	Traffic     []trafficView `json:"traffic,omitempty"`
}

// pairView is two texts to be shown side by side.
type pairView struct {
	Channel string       `json:"channel"`
	Place   string       `json:"place,omitempty"`
	Groups  []string     `json:"groups,omitempty"`
	Remarks []string     `json:"remarks,omitempty"`
	Absent  string       `json:"absent,omitempty"`
	Line    [2]int       `json:"line,omitzero"`
	Before  []string     `json:"before,omitempty"`
	Left    []markedLine `json:"left,omitempty"`
	Right   []markedLine `json:"right,omitempty"`
	After   []string     `json:"after,omitempty"`
}

// change says how a file or a request compares, and is empty if it agrees.
type change string

const (
	changed change = "changed"
	missing change = "missing"
	extra   change = "extra"
)

type fileView struct {
	Path   string `json:"path"`
	Change change `json:"change,omitempty"`
}

type trafficView struct {
	Oracle    *runner.Call `json:"oracle,omitempty"`
	Candidate *runner.Call `json:"candidate,omitempty"`
	Change    change       `json:"change,omitempty"`
}

func viewCase(r *runner.Result) caseView {
	v := caseView{
		ID: visible(r.ID), Verdict: string(r.Verdict), Tone: verdictTone(r.Verdict), Position: visible(position(r)),
		Surface: visible(r.Surface), Family: visible(r.Family), Severity: visible(r.Severity), Tags: each(r.Tags, visible),
		Rerun: pastable(r.Rerun), Failures: each(r.Failures, viewFailure), Quirks: each(r.Quirks, viewFailure),
	}
	oracle, candidate := cmp.Or(r.Oracle, &runner.SideResult{}), cmp.Or(r.Candidate, &runner.SideResult{})
	v.Texts = filled(
		section{Title: "Reason", Lead: visibleLines(r.Reason)},
		section{Title: "Rules that would quiet the noise", Lead: each(r.Suggested, visible)},
		section{Title: "Hints", Lead: each(r.Hints, visible)},
		section{Title: "Stale in the baseline", Lead: each(each(r.Stale, staleLine), visible)},
		section{Title: "Log of the oracle", Lead: visibleLines(strings.TrimLeft(oracle.Log, "\n"))},
		section{Title: "Log of the candidate", Lead: visibleLines(strings.TrimLeft(candidate.Log, "\n"))},
		section{Title: "Notes", Lead: visibleLines(r.Notes)},
		section{Title: "Next step", Lead: visibleLines(nextStep(r))},
	)
	steps := hasSteps(r)
	for _, d := range r.Differences {
		v.Differences = append(v.Differences, viewDifference(d, steps))
	}
	for _, h := range r.Hidden {
		why := "hidden by " + ruleText(h.Rule, h.Source, h.Reason)
		hidden := runner.Difference{Channel: h.Channel, Step: h.Step, Path: h.Path, Oracle: h.Oracle, Candidate: h.Candidate, Note: why}
		v.Hidden = append(v.Hidden, viewDifference(hidden, namedStep(h.Step)))
	}
	if r.Oracle != nil && r.Candidate != nil {
		v.Files = viewFiles(oracle.Files, candidate.Files, r.Differences)
		v.Traffic = viewTraffic(oracle.Traffic, candidate.Traffic, r.Differences)
	}
	return v
}

func viewDifference(d runner.Difference, withStep bool) pairView {
	pair := pairView{
		Channel: visible(d.Channel), Place: visible(place(d, withStep)), Remarks: each(remarks(d), visible),
		Absent: visible(d.Absent), Line: [2]int{d.Line, d.CandidateLine}, Before: visibleLines(d.Before), After: visibleLines(d.After),
	}
	pair.Left, pair.Right = markDifference(d)
	if d.Pin == nil && d.Group != "" {
		pair.Groups = each(append([]string{d.Group}, d.AlsoIn...), visible)
	}
	return pair
}

// viewFailure marks nothing: an expectation describes a text, and is not one.
func viewFailure(f runner.Failure) pairView {
	pair := viewDifference(runner.Difference{Channel: f.Channel, Step: f.Step, Path: f.Path, Note: categoryName(f.Category), Pin: f.Pin}, namedStep(f.Step))
	pair.Left, _ = markLines(f.Expected, "")
	_, pair.Right = markLines("", f.Actual)
	return pair
}

// absence returns the change of a difference that is about a whole file or request.
func absence(d runner.Difference) change {
	switch d.Absent {
	case "candidate":
		return missing
	case "oracle":
		return extra
	}
	return changed
}

// viewFiles takes changes from the differences alone, since an outline may be cut.
func viewFiles(oracle, candidate []string, differences []runner.Difference) []fileView {
	changes := map[string]change{}
	for _, path := range slices.Concat(oracle, candidate) {
		changes[strings.TrimSuffix(path, "/")] = ""
	}
	for _, d := range differences {
		if d.Channel != observe.ChannelFiles || d.Name == "" {
			continue
		}
		changes[d.Name] = changed
		if strings.TrimSuffix(d.Path, "/") == d.Name && d.Line == 0 {
			changes[d.Name] = absence(d)
		}
	}
	return each(slices.Sorted(maps.Keys(changes)), func(path string) fileView { return fileView{visible(path), changes[path]} })
}

// viewTraffic lines up the requests of the sides as their differences tell.
func viewTraffic(oracle, candidate []runner.Call, differences []runner.Difference) []trafficView {
	ofOracle, extras := map[int]change{}, map[int]bool{}
	for _, d := range differences {
		// The path of a whole request is its number, method and target.
		switch whole := len(strings.Fields(d.Path)) <= 3; {
		case d.Channel != observe.ChannelTraffic:
		case whole && absence(d) == extra:
			extras[d.Request-1] = true
		case whole:
			ofOracle[d.Request-1] = absence(d)
		default:
			ofOracle[d.Request-1] = changed
		}
	}
	show := func(call runner.Call) *runner.Call {
		call.Request = visible(call.Request)
		return &call
	}
	var rows []trafficView
	for i, j := 0, 0; i < len(oracle) || j < len(candidate); {
		var row trafficView
		switch {
		case j < len(candidate) && extras[j]:
			row = trafficView{Candidate: show(candidate[j]), Change: extra}
		case i == len(oracle):
			row = trafficView{Candidate: show(candidate[j])}
		case ofOracle[i] == missing || j == len(candidate):
			row = trafficView{Oracle: show(oracle[i]), Change: ofOracle[i]}
		default:
			row = trafficView{show(oracle[i]), show(candidate[j]), ofOracle[i]}
		}
		if row.Oracle != nil {
			i++
		}
		if row.Candidate != nil {
			j++
		}
		rows = append(rows, row)
	}
	return rows
}
