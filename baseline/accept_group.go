package baseline

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// checkGroups refuses a group that no difference has, and one that holds whatever
// fitted no cause: one reason cannot be true of all that.
func (a *acceptor) checkGroups() error {
	for _, id := range a.Groups {
		if !a.found[id] {
			return fmt.Errorf("no difference has the group %q, so nothing was accepted; \"lockstep run\" shows the groups", id)
		}
	}
	slices.SortFunc(a.unpinned, func(x, y differ.Case) int { return cmp.Compare(x.ID, y.ID) })
	for _, g := range differ.Groups(a.unpinned) {
		if g.Mixed && slices.Contains(a.Groups, g.ID) && len(g.Cases) > 1 && len(a.options.Selection.Cases) == 0 {
			return fmt.Errorf("the group %s (%s) is mixed: its %s share no cause, so nothing was accepted; read them with \"lockstep show\", and name those to accept with --case",
				g.ID, g.Title, phrase.Count(len(g.Cases), "case"))
		}
	}
	return nil
}

// forAllCases returns an entry for each distinct difference. It counts as often as
// the case that has it most often.
func forAllCases(accepted []entry, inputs string) (shared []entry) {
	counts, most := map[[2]string]int{}, map[string]int{}
	for _, e := range accepted {
		key := [2]string{e.id, e.fingerprint}
		if counts[key]++; counts[key] > most[e.fingerprint] {
			most[e.fingerprint]++
			e.id, e.inputs = allCases, inputs
			shared = append(shared, e)
		}
	}
	return shared
}

// describeTexts lists the distinct texts of some entries, the commonest first.
func describeTexts(entries []entry) string {
	const most = 50
	counts := map[string]int{}
	var texts []string
	for _, e := range entries {
		text := fmt.Sprintf("%s: oracle %s, candidate %s", e.place, strconv.Quote(e.left), strconv.Quote(e.right))
		if counts[text]++; counts[text] == 1 {
			texts = append(texts, text)
		}
	}
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	lines := []string{"pinned " + phrase.Count(len(texts), "distinct text") + ":"}
	for _, text := range texts[:min(len(texts), most)] {
		lines = append(lines, fmt.Sprintf("%4d  %s", counts[text], text))
	}
	if len(texts) > most {
		lines = append(lines, fmt.Sprintf("and %d more, which the baseline lists", len(texts)-most))
	}
	return strings.Join(lines, "\n")
}

// noteReplaced names each reason that new pins have taken the place of.
func (a *acceptor) noteReplaced(report *runner.Report, dropped []runner.StaleEntry) {
	cases := map[runner.Pin][]string{}
	var pins []runner.Pin
	for _, e := range dropped {
		if e.Pin.Reason == a.accepted[0].pin.Reason {
			continue
		}
		if cases[e.Pin] == nil {
			pins = append(pins, e.Pin)
		}
		cases[e.Pin] = append(cases[e.Pin], e.Case)
	}
	for _, pin := range pins {
		notify(report, "replaced", 0, "replaced the reason %q (%s) in %s", pin.Reason, pin.Kind, some(slices.Compact(cases[pin])))
	}
}
