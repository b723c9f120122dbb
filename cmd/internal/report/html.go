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

	// The scripts share one scope, and only the last one starts anything.

	//go:embed page/elements.js
	elementsScript string
	//go:embed page/detail.js
	detailScript string
	//go:embed page/cases.js
	casesScript string
	//go:embed page/panels.js
	panelsScript string
	//go:embed page/address.js
	addressScript string
	//go:embed page/page.js
	pageScript string
)

// HTML writes the report as one page that needs no other file and no network.
//
// The page holds the run as JSON, and the script puts it on the page only as text. The
// page's policy allows nothing but that script and its style, so a mistake in
// escaping could still run no code and fetch nothing.
func HTML(w io.Writer, d *Document) error {
	script := "\n" + strings.Join([]string{elementsScript, detailScript, casesScript, panelsScript, addressScript, pageScript}, "\n")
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
	separator, changes := "\n", d.changes()
	for _, r := range d.Cases {
		view := viewCase(r, d.roleNames())
		view.Change = changes[r.ID]
		if err := writeValue(separator, view); err != nil {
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
	Roles    [2]string        `json:"roles"`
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

// masksTab is completed by the page, from what was hidden in each case.
const masksTab = "Masks"

type mutantView struct {
	Case    string          `json:"case"`
	Channel string          `json:"channel"`
	Status  selftest.Status `json:"status"`
	Text    string          `json:"text"`
}

func (d *Document) runView() runView {
	v := runView{Command: visible(d.title()), Status: d.status(), Tone: exitTone(d.ExitCode(), good), Counts: d.counts(), Sides: []sideView{}, Groups: []groupView{}}
	v.Headline, v.Channels, v.Verdicts = d.headlineShare(), observe.Channels, verdicts
	v.Roles = d.roleNames()
	for _, key := range sideKeys(d.Run) {
		role, name := v.Roles[0], strings.TrimPrefix(strings.TrimPrefix(key, "candidate"), ":")
		if key != "oracle" {
			role = cmp.Or(name, v.Roles[1])
		}
		if side := d.Run.Sides[key]; key == "oracle" || d.Run.Command != "selftest" {
			v.Sides = append(v.Sides, sideView{visible(role), visible(cmp.Or(side.Label, withoutFolders(side)))})
		}
	}
	for name, s := range d.surfaces() {
		v.Surfaces = append(v.Surfaces, shareView{Name: visible(name), Percent: s.percent(), share: s})
	}
	slices.SortFunc(v.Surfaces, func(a, b shareView) int { return strings.Compare(a.Name, b.Name) })
	for _, g := range d.groups() {
		v.Groups = append(v.Groups, groupView{visible(g.ID), visible(groupTitle(g)), len(g.Cases), g.Clears})
	}
	v.Banners = each(d.decision(), section.visible)
	for _, n := range d.notices() {
		s := section{Title: noticeLabel(n) + " " + n.Kind, Tone: exitTone(n.Exit, doubtful), Lead: strings.Split(strings.TrimSpace(n.Text), "\n")}
		v.Banners = append(v.Banners, s.visible())
	}
	for _, tab := range []tabView{
		{"Since", d.sinceSections()},
		{"Audit", d.auditSections()},
		{"Gate", d.gateSections()},
		{"Selftest", d.selftestSections()},
		{"Contracts", filled(d.disagreements(), d.quirks())},
		{masksTab, filled(d.idleRules())},
		{"Run", filled(d.record(), d.bothFailed(), d.skips(), d.hints(false), d.staleEntries())},
	} {
		if len(tab.Sections) > 0 || tab.Name == masksTab && len(v.Sides) > 1 {
			tab.Sections = each(tab.Sections, section.visible)
			v.Tabs = append(v.Tabs, tab)
		}
	}
	if d.Audit != nil {
		v.Offers = each(d.Audit.Surface, func(o Offer) Offer { return Offer{visible(o.Kind), visible(o.Name), visible(o.State), o.Cases} })
	}
	for _, m := range d.Mutants {
		if m.Custom {
			m.Channel = "custom"
		}
		v.Mutants = append(v.Mutants, mutantView{visible(m.Case), visible(m.Channel), m.Status, visible(strings.TrimSuffix(m.Name+": "+cmp.Or(describeMutant(m), m.Reason), ": "))})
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
