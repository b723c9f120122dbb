package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

func TestPageInABrowser(t *testing.T) {
	b := startBrowser(t)

	t.Run("a case shows all that is known of it", func(t *testing.T) {
		b.open(t, everyVerdict(), "")
		b.expect(`all("#status, .figure")`, "error,28.5%")
		b.expect(`all("#detail h2")`, "add/empty-title")
		b.expect(`all(".pair:nth-child(3) mark")`, `17,18,·\r`)
		b.expect(`all(".tree li:has(> .badge)")`, "debug.logextra,notes.txtchanged")
		b.expect(`all("#detail tbody td")`, "GET /v1/me  200,,missing,show,POST /v1/notes  201,POST /v1/notes  201,changed,show")
		b.expect(`all(".track > *").length`, "3")
		b.expect(`all(".rerun pre")`, "lockstep run --case add/empty-title --keep out")
		b.expect(`one(".banner").textContent.includes("box b1")`, "true")
	})

	t.Run("an address names a case, here one in which a mask hid something", func(t *testing.T) {
		b.open(t, everyVerdict(), "#case=list")
		b.expect(`all("#detail h2, .pair p .muted")`, "list,hidden by now (lockstep.yaml:4)")
	})

	t.Run("ten thousand cases by keyboard", func(t *testing.T) {
		b.open(t, crowd(10_000), "")
		b.expect(`all("#causes .ranking > button").length`, "3")
		b.expect(`all("body *").length < 1000`, "true")
		b.press("j", "j", "k")
		b.expect(`all("#detail h2") + location.hash`, "case-00002#case=case-00002")
		b.press("n")
		b.expect(`all("#count")`, "5,000 of 10,000 cases, cause e21")
		b.press("Escape", "/", "n", "9", "9", "9", "8")
		b.expect(`all("#count, #detail h2")`, "1 of 10,000 cases,case-09998")
		b.press("Escape", "End")
		b.expect(`all(".row[aria-selected=true] code, #detail h2")`, "case-09996,case-09996")
		b.eval(`one(".legend .same").click()`)
		b.eval(`one("#summary .ranking button").click()`)
		b.expect(`all("#count") + one("#facet").value`, "833 of 10,000 casessurface: admin")
	})

	t.Run("the address holds the view, and the history the earlier ones", func(t *testing.T) {
		const screen = `[one("#search").value, one("#verdict").value, all("#count, #detail h2")]`
		b.open(t, crowd(40), "")
		b.press("/", "m", "a", "d", "e", "Enter")
		b.eval(`one(".legend .differs").click()`)
		b.press("j", "j")
		b.expect(screen, "made,differs,10 of 40 cases,case-00010")
		hash := b.eval(`location.hash`)
		b.expect(`await back()`, "#case=case-00006&search=made&verdict=differs")
		b.expect(screen, "made,differs,10 of 40 cases,case-00006")
		b.expect(`[await back(), await back(), await back()]`, "#case=case-00002&search=made&verdict=differs,#case=case-00002&search=made,")
		b.expect(screen, ",,40 of 40 cases,case-00001")
		b.eval(`await back(1)`)
		b.expect(screen, "made,,10 of 40 cases,case-00002")

		b.open(t, crowd(40), hash)
		b.expect(screen, "made,differs,10 of 40 cases,case-00010")
		b.press("Escape")
		b.expect(`location.hash + all("#detail h2")`, "#case=case-00010case-00010")
		b.eval(`one("#causes button").click()`)
		b.expect(`location.hash + all("#detail h2")`, "#case=case-00001&group=e21case-00001")

		b.open(t, crowd(4), "#case=gone")
		b.expect(`all("#detail")`, `This report has no case "gone".`)
	})

	t.Run("steps show their requests and whole replies, and a search finds them", func(t *testing.T) {
		d := everyVerdict()
		r := d.Cases[1]
		r.Inputs = []runner.InputPart{{Step: "1", Kind: "request", Text: "POST /tasks"}, {Step: "2", Kind: "request", Text: "POST /tasks/7/done"}}
		r.Differences[0].Step, r.Candidate.Traffic[0].Text, r.Oracle.Traffic[1].Text = "2", "new body", "old body"
		r.Oracle.Outputs = []runner.Output{{Step: "2", Channel: "response", Text: "409 done already"}}
		b.open(t, d, "")
		b.expect(`all(".step > b, .step pre, .pair:first-child code")`, "step 1,POST /tasks,step 2,POST /tasks/7/done,step 2,POST /tasks/7/done")
		b.expect(`(one(".step summary").click(), await settled(), all(".both pre, .both i"))`, "409 done already,nothing")
		b.expect(`(one("#detail tr:last-child .link").click(), all(".scroll + div pre"))`, "old body,new body")
		for _, words := range []string{"7/done", "2+became+0", "%23+notes"} {
			b.open(t, d, "#search="+words)
			b.expect(`all("#count, #detail h2")`, "1 of 8 cases,add/empty-title")
		}
	})

	t.Run("the masks are listed, or said to have hidden nothing", func(t *testing.T) {
		d := everyVerdict()
		d.Cases[1].Hidden = []normalize.Hidden{{Rule: "volatile capture", Channel: "files", Path: "a.txt", Oracle: "n1"}}
		b.open(t, d, "#tab=Masks")
		b.expect(`all("#masks td")`, "1 case,now (lockstep.yaml:4),list,1 case,volatile capture,add/empty-title")
		b.eval(`one("#masks tr:last-child .link").click()`)
		b.expect(`all("#count") + all(".pair i").at(-1)`, "1 of 8 casesnone")
		b.open(t, crowd(4), "#tab=Masks")
		b.expect(`all("#masks p")`, "No mask hid a difference in this run.")
	})

	t.Run("a quality case shows both replies and scores", func(t *testing.T) {
		d := gated(baseline.Hold)
		r := d.Cases[0]
		r.Family, r.Oracle.Score, r.Candidate.Score = "quality", new(5.0), new(2.0)
		r.Oracle.Outputs, r.Candidate.Outputs = []runner.Output{{Step: "1", Text: "Sorry."}}, []runner.Output{{Step: "1", Text: "No."}}
		b.open(t, d, "#case=plain")
		b.expect(`(await settled(), all("#sides dt, #detail td, .both pre"))`, "champion,challenger,champion,,5.00,challenger,,2.00,Sorry.,No.")
	})

	t.Run("a narrow window has whole titles, and brings the case into view", func(t *testing.T) {
		b.call("Emulation.setDeviceMetricsOverride", `{"width": 400, "height": 700, "deviceScaleFactor": 1, "mobile": false}`, nil)
		defer b.call("Emulation.clearDeviceMetricsOverride", "{}", nil)
		d := everyVerdict()
		d.Groups[0].Title = strings.Repeat("a long title ", 10)
		b.open(t, d, "")
		b.expect(`[...document.querySelectorAll("html, #causes .clipped")].every((e) => e.scrollWidth <= e.clientWidth)`, "true")
		b.eval(`one("#verdict").focus()`)
		b.press("j")
		b.expect(`all("#detail h2") + (one("#detail h2").getBoundingClientRect().bottom < innerHeight)`, "clocktrue")
	})

	t.Run("a comparison opens on its changes", func(t *testing.T) {
		d := document("run", result("a", runner.Differs, exits("0", "1")))
		if err := d.CompareWith(document("run", result("a", runner.Same))); err != nil {
			t.Fatal(err)
		}
		b.open(t, d, "")
		b.expect(`all("#status, #panel td")`, "regressed,regressed,a,differs: exit: 0 became 1")
	})

	t.Run("the theme follows the system until it is switched", func(t *testing.T) {
		const background = `getComputedStyle(document.body).backgroundColor`
		b.open(t, crowd(4), "")
		b.call("Emulation.setEmulatedMedia", `{"features": [{"name": "prefers-color-scheme", "value": "dark"}]}`, nil)
		b.expect(background, "rgb(15, 19, 24)")
		b.press("t")
		b.expect(background, "rgb(244, 245, 247)")
	})

	t.Run("a gate opens on its scorecard", func(t *testing.T) {
		b.open(t, gated(baseline.Hold), "")
		b.expect(`all(".banner h2, #panel section:first-child h2, #panel .badge")`, "gate: hold,Scorecard,hold,pass")
	})

	t.Run("a selftest opens on its matrix", func(t *testing.T) {
		b.open(t, selftested(), "")
		b.expect(`all(".figure")`, "33.3%")
		b.expect(`all("#matrix td")`, "add,1/1,0/2,quiet,?,")
		b.expect(`(one("#matrix td:nth-child(3) button").click(), all("#matrix h3, #matrix h3 + * td .badge"))`, "Mutants of add,survived,blind spot")
		b.expect(`(one("#matrix .link").click(), all("#detail .heading .badge"))`, "survived")
		b.press("2")
		b.eval(`one("#matrix tr:last-child .link").click()`)
		b.expect(`all("#detail h2") + one("#cases").hidden`, "quietfalse")
	})

	t.Run("hostile output stays text", func(t *testing.T) {
		b.open(t, attacked(), "")
		for _, text := range hostile {
			b.expect(`all("#detail h2")`, visible(text))
			b.expect(`all("script, img, a").length`, "2")
			b.press("j")
		}
		for tab := range 4 {
			b.press(fmt.Sprint(tab + 1))
			b.expect(`all("script, img, a").length + " " + (document.title === "owned")`, "2 false")
		}
	})

	t.Run("a run without cases", func(t *testing.T) {
		b.open(t, document("run"), "")
		b.press("j", "n", "c")
		b.expect(`all("#detail")`, "No case matches.")
	})
}
