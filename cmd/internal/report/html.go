package report

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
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
	Command  string       `json:"command"`
	Sides    []sideView   `json:"sides"`
	Status   string       `json:"status"`
	Tone     tone         `json:"tone"`
	Counts   string       `json:"counts"`
	Verdicts []string     `json:"verdicts"`
	Channels []string     `json:"channels"`
	Headline *shareView   `json:"headline,omitempty"`
	Surfaces []shareView  `json:"surfaces,omitempty"`
	Groups   []groupView  `json:"groups"`
	Banners  []section    `json:"banners,omitempty"`
	Tabs     []tabView    `json:"tabs"`
	Mutants  []mutantView `json:"mutants,omitempty"`
}

type sideView struct {
	Role string `json:"role"`
	Name string `json:"name"`
}

type shareView struct {
	Name    string `json:"name"`
	Percent string `json:"percent"`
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
	v.Headline, v.Channels = d.headlineShare(), observe.Channels
	for _, role := range roles {
		if side, ok := d.Run.Sides[role]; ok && (role == "oracle" || d.Run.Command != "selftest") {
			v.Sides = append(v.Sides, sideView{role, visible(sideName(side))})
		}
	}
	for _, verdict := range verdicts {
		v.Verdicts = append(v.Verdicts, string(verdict))
	}
	for name, s := range d.surfaces() {
		v.Surfaces = append(v.Surfaces, shareView{visible(name), s.percent(), s})
	}
	slices.SortFunc(v.Surfaces, func(a, b shareView) int { return strings.Compare(a.Name, b.Name) })
	for _, g := range d.groups() {
		v.Groups = append(v.Groups, groupView{visible(g.ID), visible(g.Title), len(g.Cases), g.Clears})
	}
	if s, ok := d.decision(); ok {
		v.Banners = append(v.Banners, s.visible())
	}
	for _, n := range d.notices() {
		s := section{Title: noticeLabel(n) + " " + n.Kind, Tone: exitTone(n.Exit, doubtful), Lead: strings.Split(strings.TrimSpace(n.Text), "\n")}
		v.Banners = append(v.Banners, s.visible())
	}
	for _, tab := range []tabView{
		{"Gate", d.gateSections()},
		{"Selftest", d.selftestSections()},
		{"Contracts", filled(d.disagreements(), d.quirks())},
		{"Masks", filled(d.ruleUse(), d.idleRules())},
		{"Run", filled(d.record(), d.skips(), d.hints(false), d.staleEntries())},
	} {
		if len(tab.Sections) > 0 {
			tab.Sections = each(tab.Sections, section.visible)
			v.Tabs = append(v.Tabs, tab)
		}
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
		name, s = "of mutants caught", share{s.Agree + score.Caught, s.Ran + score.Total}
	}
	if s.Ran == 0 {
		return nil
	}
	return &shareView{name, s.percent(), s}
}

func sideName(side runner.SideInfo) string {
	if side.Label != "" {
		return side.Label
	}
	return withoutFolders(side)
}

func (s section) visible() section {
	all := func(texts []string) []string { return each(texts, visible) }
	return section{Title: visible(s.Title), Tone: s.Tone, Lead: all(s.Lead), Header: all(s.Header), Rows: each(s.Rows, all), Notes: all(s.Notes)}
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
