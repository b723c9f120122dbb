package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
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
	// Mark stands beside the id.
	Mark string `json:"mark,omitempty"`
	// Change is the list of Since that has the case.
	Change string `json:"change,omitempty"`
	// Scores has a row for each side that a gate has scored.
	Scores [][]string `json:"scores,omitempty"`
	Steps  []stepView `json:"steps,omitempty"`
	// Texts are the reason, hints, logs and the like, each under its title.
	Texts       []section     `json:"texts,omitempty"`
	Inputs      []textView    `json:"inputs,omitempty"`
	Differences []pairView    `json:"differences,omitempty"`
	Failures    []pairView    `json:"failures,omitempty"`
	Quirks      []pairView    `json:"quirks,omitempty"`
	Hidden      []pairView    `json:"hidden,omitempty"`
	Files       []fileView    `json:"files,omitempty"`
	Traffic     []trafficView `json:"traffic,omitempty"`
}

// stepView is what one step gave to the sides, and all that each gave back.
type stepView struct {
	Name    string        `json:"name"`
	Inputs  []textView    `json:"inputs,omitempty"`
	Outputs [2][]textView `json:"outputs"`
}

// textView is a text of any number of lines under a label.
type textView struct {
	Label string `json:"label"`
	Text  string `json:"text"`
	Note  string `json:"note,omitempty"`
}

func viewText(label, text, note string) textView {
	return textView{visible(strings.TrimSpace(label)), strings.Join(visibleLines(text), "\n"), visible(note)}
}

// pairView is two texts to be shown side by side.
type pairView struct {
	Channel string `json:"channel"`
	Place   string `json:"place,omitempty"`
	// Request is the first line of the step's input, and Mask what hid the pair.
	Request string       `json:"request,omitempty"`
	Mask    string       `json:"mask,omitempty"`
	Groups  []string     `json:"groups,omitempty"`
	Remarks []string     `json:"remarks,omitempty"`
	Absent  string       `json:"absent,omitempty"`
	Line    [2]int       `json:"line,omitzero"`
	Before  []string     `json:"before,omitempty"`
	Left    []markedLine `json:"left,omitempty"`
	Right   []markedLine `json:"right,omitempty"`
	After   []string     `json:"after,omitempty"`
	// Pictures are PNG files: each side's frame, and where they differ.
	Pictures [][]byte `json:"pictures,omitempty"`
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

func viewCase(r *runner.Result, names [2]string) caseView {
	v := caseView{
		ID: visible(r.ID), Verdict: string(r.Verdict), Tone: verdictTone(r.Verdict), Position: visible(position(r)),
		Surface: visible(r.Surface), Family: visible(r.Family), Severity: visible(r.Severity), Tags: each(r.Tags, visible),
		Rerun: pastable(r.Rerun), Failures: each(r.Failures, viewFailure), Quirks: each(r.Quirks, viewFailure),
	}
	if r.BothFailed {
		v.Mark = bothFailedMark
	}
	oracle, candidate := cmp.Or(r.Oracle, &runner.SideResult{}), cmp.Or(r.Candidate, &runner.SideResult{})
	v.Texts = filled(
		section{Title: "Reason", Lead: visibleLines(r.Reason)},
		section{Title: "Rules that would quiet the noise", Lead: each(r.Suggested, visible)},
		section{Title: "Hints", Lead: visibleLines(strings.Join(r.Hints, "\n"))},
		section{Title: "Stale in the baseline", Lead: each(each(r.Stale, staleLine), visible)},
		section{Title: "Log of the " + names[0], Lead: visibleLines(strings.TrimLeft(oracle.Log, "\n"))},
		section{Title: "Log of the " + names[1], Lead: visibleLines(strings.TrimLeft(candidate.Log, "\n"))},
		section{Title: "Notes", Lead: visibleLines(r.Notes)},
		section{Title: "Next step", Lead: visibleLines(nextStep(r))},
	)
	steps := hasSteps(r)
	for _, in := range r.Inputs {
		if in.Step == "" {
			v.Inputs = append(v.Inputs, viewText(in.Kind+" "+in.Name, in.Text, in.Note))
		}
	}
	v.Steps = viewSteps(r.Inputs, [2][]runner.Output{oracle.Outputs, candidate.Outputs})
	for i, side := range []*runner.SideResult{oracle, candidate} {
		if side.Score != nil && r.Family == "quality" {
			v.Scores = append(v.Scores, []string{names[i], side.Outcome, fmt.Sprintf("%.2f", *side.Score)})
		}
	}
	v.Differences = each(r.Differences, func(d runner.Difference) pairView {
		pair := viewDifference(d, steps)
		if at := slices.IndexFunc(r.Inputs, func(in runner.InputPart) bool { return in.Step == d.Step }); at >= 0 && steps && d.Step != "" {
			first, _, _ := strings.Cut(r.Inputs[at].Text, "\n")
			pair.Request = cell(first)
		}
		return pair
	})
	v.Hidden = each(r.Hidden, viewHidden)
	if r.Oracle != nil && r.Candidate != nil {
		v.Files = viewFiles(oracle.Files, candidate.Files, r.Differences)
		v.Traffic = viewTraffic(oracle.Traffic, candidate.Traffic, r.Differences)
	}
	return v
}

func viewSteps(inputs []runner.InputPart, outputs [2][]runner.Output) (steps []stepView) {
	step := func(id string) *stepView {
		at := slices.IndexFunc(steps, func(s stepView) bool { return s.Name == visible(id) })
		if at < 0 {
			at, steps = len(steps), append(steps, stepView{Name: visible(id), Outputs: [2][]textView{{}, {}}})
		}
		return &steps[at]
	}
	for _, in := range inputs {
		if in.Step != "" {
			s := step(in.Step)
			s.Inputs = append(s.Inputs, viewText(in.Kind, in.Text, in.Note))
		}
	}
	for side, list := range outputs {
		for _, out := range list {
			s := step(out.Step)
			s.Outputs[side] = append(s.Outputs[side], viewText(out.Channel, out.Text, out.Note))
		}
	}
	return steps
}

func viewHidden(h normalize.Hidden) pairView {
	if strings.Contains(h.Rule, "reason: ") {
		h.Reason = ""
	}
	mask := ruleText(h.Rule, h.Source, h.Reason)
	d := runner.Difference{Channel: h.Channel, Step: h.Step, Path: h.Path, Oracle: h.Oracle, Candidate: h.Candidate, Note: "hidden by " + mask}
	// A mask notes even an empty file with some words, so no text means that there was nothing.
	if h.Oracle == "" && h.Candidate != "" {
		d.Absent = "oracle"
	} else if h.Candidate == "" && h.Oracle != "" {
		d.Absent = "candidate"
	}
	pair := viewDifference(d, namedStep(h.Step))
	pair.Mask = visible(mask)
	return pair
}

func viewDifference(d runner.Difference, withStep bool) pairView {
	pair := pairView{
		Channel: visible(d.Channel), Place: visible(place(d, withStep)), Remarks: each(remarks(d), visible),
		Absent: visible(d.Absent), Line: [2]int{d.Line, d.CandidateLine}, Before: visibleLines(d.Before), After: visibleLines(d.After),
	}
	pair.Left, pair.Right = markDifference(d)
	if p := d.Pictures; p != nil {
		pair.Pictures = [][]byte{p.Oracle, p.Candidate, p.Difference}
	}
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
		call.Request, call.Text, call.Note = visible(call.Request), strings.Join(visibleLines(call.Text), "\n"), visible(call.Note)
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
