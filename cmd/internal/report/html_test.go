package report

import (
	"fmt"
	"testing"

	"github.com/lockstep/lockstep/baseline"
)

func TestPageInABrowser(t *testing.T) {
	b := startBrowser(t)

	t.Run("a case shows all that is known of it", func(t *testing.T) {
		b.open(t, everyVerdict(), "")
		b.expect(`all("#status, .figure")`, "error,28.5%")
		b.expect(`all("#detail h2")`, "add/empty-title")
		b.expect(`all(".pair:nth-child(3) mark")`, `17,18,·\r`)
		b.expect(`all(".tree li:has(> .badge)")`, "debug.logextra,notes.txtchanged")
		b.expect(`all("#detail tbody td")`, "GET /v1/me  200,,missing,POST /v1/notes  201,POST /v1/notes  201,changed")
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
		b.expect(`all("#matrix td")`, "add,1/1,0/2,quiet,0/1,")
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
