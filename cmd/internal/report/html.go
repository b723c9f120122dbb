package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

var (
	//go:embed page/page.html
	pageTemplate string
	//go:embed page/page.css
	pageStyle string

	// The scripts share one scope, and each uses only those before it.

	//go:embed page/elements.js
	elementsScript string
	//go:embed page/detail.js
	detailScript string
	//go:embed page/cases.js
	casesScript string
	//go:embed page/page.js
	pageScript string
)

// HTML writes the report as one page that needs no other file and no network.
//
// The page holds the run as JSON, and the script puts it on the page only as text. The
// page's policy allows nothing but that script and its style, so a mistake in
// escaping could still run no code and fetch nothing.
func HTML(w io.Writer, d *Document) error {
	script := "\n" + strings.Join([]string{elementsScript, detailScript, casesScript, pageScript}, "\n")
	fill := strings.NewReplacer(
		"{{title}}", html.EscapeString(escapeCI(visible(d.title()+": "+d.status()))),
		"{{counts}}", html.EscapeString(d.counts()),
		"{{policy}}", fmt.Sprintf("default-src 'none'; base-uri 'none'; img-src data:; style-src %s; script-src %s", policyHash(pageStyle), policyHash(script)),
		"{{style}}", pageStyle,
		"{{script}}", script,
	)
	head, tail, _ := strings.Cut(pageTemplate, "{{data}}")
	out := bufio.NewWriter(w)
	fill.WriteString(out, head)
	writeValue := func(before string, value any) error {
		text, err := encode(value, "")
		out.WriteString(before + strings.ReplaceAll(text, "<", `\u003c`))
		return err
	}
	if err := writeValue(`{"run":`, d.runView()); err != nil {
		return err
	}
	out.WriteString(`,"cases":[`)
	separator := "\n"
	for _, r := range d.Cases {
		if err := writeValue(separator, viewCase(r)); err != nil {
			return err
		}
		separator = ",\n"
	}
	out.WriteString("]}")
	fill.WriteString(out, tail)
	return out.Flush()
}

func policyHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// runView is all that the page shows beside its cases. Like every view it holds
// only visible text; page/elements.js describes the same types to the script.
type runView struct {
	Command  string           `json:"command"`
	Sides    []sideView       `json:"sides"`
	Status   string           `json:"status"`
	Tone     tone             `json:"tone"`
	Counts   string           `json:"counts"`
	Verdicts []runner.Verdict `json:"verdicts"`
	Channels []string         `json:"channels"`
	Headline *shareView       `json:"headline,omitempty"`
	Surfaces []shareView      `json:"surfaces,omitempty"`
	Groups   []groupView      `json:"groups"`
	Banners  []section        `json:"banners,omitempty"`
	Tabs     []tabView        `json:"tabs"`
	Mutants  []mutantView     `json:"mutants,omitempty"`
	Offers   []Offer          `json:"offers,omitempty"`
}

type sideView struct {
	Role string `json:"role"`
	Name string `json:"name"`
}

type shareView struct {
	Name    string `json:"name"`
	Percent string `json:"percent"`
	// Remark follows the counts.
	Remark string `json:"remark,omitempty"`
	share
}

type groupView struct {
	ID     string `json:"id"`
	Title  string `json:"title"`
	Cases  int    `json:"cases"`
	Clears int    `json:"clears"`
}

type tabView struct {
	Name     string    `json:"name"`
	Sections []section `json:"sections"`
}

type mutantView struct {
	Case    string          `json:"case"`
	Channel string          `json:"channel"`
	Status  selftest.Status `json:"status"`
	Text    string          `json:"text"`
}

func (d *Document) runView() runView {
	v := runView{Command: visible(d.title()), Status: d.status(), Tone: exitTone(d.ExitCode(), good), Counts: d.counts(), Sides: []sideView{}, Groups: []groupView{}}
	v.Headline, v.Channels, v.Verdicts = d.headlineShare(), observe.Channels, verdicts
	for _, role := range roles {
		if side, ok := d.Run.Sides[role]; ok && (role == "oracle" || d.Run.Command != "selftest") {
			v.Sides = append(v.Sides, sideView{role, visible(cmp.Or(side.Label, withoutFolders(side)))})
		}
	}
	for name, s := range d.surfaces() {
		v.Surfaces = append(v.Surfaces, shareView{Name: visible(name), Percent: s.percent(), share: s})
	}
	slices.SortFunc(v.Surfaces, func(a, b shareView) int { return strings.Compare(a.Name, b.Name) })
	for _, g := range d.groups() {
		v.Groups = append(v.Groups, groupView{visible(g.ID), visible(g.Title), len(g.Cases), g.Clears})
	}
	v.Banners = each(d.decision(), section.visible)
	for _, n := range d.notices() {
		s := section{Title: noticeLabel(n) + " " + n.Kind, Tone: exitTone(n.Exit, doubtful), Lead: strings.Split(strings.TrimSpace(n.Text), "\n")}
		v.Banners = append(v.Banners, s.visible())
	}
	for _, tab := range []tabView{
		{"Audit", d.auditSections()},
		{"Gate", d.gateSections()},
		{"Selftest", d.selftestSections()},
		{"Contracts", filled(d.disagreements(), d.quirks())},
		{"Masks", filled(d.ruleUse(), d.idleRules())},
		{"Run", filled(d.record(), d.bothFailed(), d.skips(), d.hints(false), d.staleEntries())},
	} {
		if len(tab.Sections) > 0 {
			tab.Sections = each(tab.Sections, section.visible)
			v.Tabs = append(v.Tabs, tab)
		}
	}
	if d.Audit != nil {
		v.Offers = each(d.Audit.Surface, func(o Offer) Offer { return Offer{visible(o.Kind), visible(o.Name), visible(o.State), o.Cases} })
	}
	for _, m := range d.Mutants {
		if !m.Custom {
			v.Mutants = append(v.Mutants, mutantView{visible(m.Case), visible(m.Channel), m.Status, visible(m.Name + ": " + describeMutant(m))})
		}
	}
	return v
}

// headlineShare returns the one figure that sums up the run, if there is one.
func (d *Document) headlineShare() *shareView {
	name, s := d.parityName(), d.parity()
	for _, score := range d.Scores {
		name, s = "of mutants caught", share{Agree: s.Agree + score.Caught, Ran: s.Ran + score.Total}
	}
	if s.Ran == 0 {
		return nil
	}
	return &shareView{name, s.percent(), agreedFailures(s.BothFailed), s}
}

func (s section) visible() section {
	all := func(texts []string) []string { return each(texts, visible) }
	return section{Title: visible(s.Title), Tone: s.Tone, Lead: all(s.Lead), Header: all(s.Header), Rows: each(s.Rows, all), Notes: all(s.Notes)}
}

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
	if r.BothFailed {
		v.Mark = bothFailedMark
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
	v.Inputs = each(r.Inputs, func(in runner.InputPart) textView {
		return viewText(inputPlace(in, steps)+" "+in.Kind, in.Text, in.Note)
	})
	v.Differences = each(r.Differences, func(d runner.Difference) pairView { return viewDifference(d, steps) })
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
