package shadow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/correlate"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/stub"
)

// A run may last for days, so it keeps only examples: a few of each cause or error, of
// so many causes for each verdict, and some more of the requests that pass.
const (
	examplesOfCause = 3
	mostCauses      = 200
	passingExamples = 50
)

// A kind is the results that one example can stand for.
type kind struct {
	verdict runner.Verdict
	// key is the id of a cause, an error, or for a result that passes whether the oracle worked.
	key string
}

// An example is a result that the report lists.
type example struct {
	*runner.Result
	// c and request are kept for the first example of a cause.
	c       *cases.Case
	request *stub.Proxied
}

type tally struct {
	// leftMu is all that a client waits for.
	leftMu sync.Mutex
	left   correlate.Counts

	mu       sync.Mutex
	verdicts map[string]int
	compared int
	requests map[kind]int
	kept     map[kind][]*example
	kinds    map[runner.Verdict]int
	examples []*example
	// ids has the examples that do not pass.
	ids map[string]bool
	// groups are those of the examples so far.
	groups map[string]bool
	found  *found
	say    func(string)
}

func newTally(f *found, say func(string)) *tally {
	return &tally{
		verdicts: map[string]int{}, requests: map[kind]int{}, kept: map[kind][]*example{}, kinds: map[runner.Verdict]int{},
		ids: map[string]bool{}, groups: map[string]bool{}, found: f, say: say,
	}
}

func (t *tally) leaveOut(reason string) {
	t.leftMu.Lock()
	defer t.leftMu.Unlock()
	t.left.Add(reason, 1)
}

func differs(r *runner.Result) bool { return r.Verdict == runner.Differs || r.Verdict == runner.Noisy }

// kindsOf returns a kind for each cause of a result.
func (t *tally) kindsOf(r *runner.Result) (kinds []kind) {
	if r.Verdict == runner.Error {
		return []kind{{r.Verdict, r.Reason}}
	} else if !differs(r) {
		return []kind{{r.Verdict, fmt.Sprint(r.Oracle != nil && r.Oracle.Alive, r.Outage)}}
	}
	for _, d := range r.Differences {
		k := kind{r.Verdict, d.Group}
		// Causes that differ only in data are one, once enough of them were seen.
		if d.Likeness != nil {
			ids := cause.WholeIDs(d.Likeness)
			if i := slices.IndexFunc(ids, func(id string) bool { return t.groups[id] }); i >= 0 {
				k.key = ids[i]
			}
		}
		if d.Pin == nil && !slices.Contains(kinds, k) {
			kinds = append(kinds, k)
		}
	}
	return kinds
}

func (t *tally) add(r *runner.Result, c *cases.Case, request *stub.Proxied) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.compared++
	if t.verdicts[string(r.Verdict)]++; r.BothFailed {
		t.verdicts["both_failed"]++
	}
	room := examplesOfCause
	if !report.Failing(r) {
		room = passingExamples
	}
	e, wanted, isNew := &example{Result: r}, false, false
	for _, k := range t.kindsOf(r) {
		if t.requests[k] == 0 && t.kinds[k.verdict] >= mostCauses {
			t.requests[kind{}]++
			continue
		}
		if t.requests[k]++; t.requests[k] == 1 {
			t.kinds[k.verdict]++
			isNew = true
		}
		if kept := t.kept[k]; len(kept) < room && (t.requests[k] == 1 || !t.ids[r.ID] && !slices.ContainsFunc(kept, func(e *example) bool { return e.ID == r.ID })) {
			t.kept[k], wanted = append(kept, e), true
		}
	}
	if !wanted {
		return
	}
	if t.examples = append(t.examples, e); !report.Failing(r) {
		return
	}
	// One request may differ in two ways at two times.
	for id, n := r.ID, 2; t.ids[r.ID]; n++ {
		r.ID = fmt.Sprint(id, "-", n)
	}
	t.ids[r.ID] = true
	r.Hints = slices.DeleteFunc(r.Hints, func(hint string) bool { return strings.HasPrefix(hint, "the case is live") })
	if isNew && differs(r) {
		e.c, e.request = t.found.keep(c, request)
		t.regroup(r)
	} else if isNew {
		reason, _, _ := strings.Cut(r.Reason, "\n")
		t.say(fmt.Sprintf("%s  %s: %s", r.Verdict, r.ID, reason))
	}
}

// regroup tells of the causes that r is the first to have, and saves a case for each cause.
func (t *tally) regroup(r *runner.Result) {
	var differing []differ.Case
	for _, e := range t.examples {
		if differs(e.Result) {
			differing = append(differing, differ.Case{ID: e.ID, Differences: e.Differences})
		}
	}
	groups := differ.Groups(differing)
	for _, g := range groups {
		if !t.groups[g.ID] && g.Cases[0] == r.ID {
			t.say(fmt.Sprintf("%s  %s: %s [%s]", r.Verdict, r.ID, g.Title, g.ID))
		}
		t.groups[g.ID] = true
	}
	if err := t.found.write(groups, t.examples); err != nil && t.found.failure == nil {
		t.say("--out: " + err.Error())
	}
}

// counts returns the totals so far.
func (t *tally) counts() *report.Shadow {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leftMu.Lock()
	defer t.leftMu.Unlock()
	s := &report.Shadow{Requests: t.compared, Compared: t.compared, Verdicts: maps.Clone(t.verdicts), NotCompared: map[string]int{}, Causes: map[string]int{}}
	for reason, n := range t.left.By {
		s.Requests, s.NotCompared[reason] = s.Requests+n, n
	}
	return s
}

func (t *tally) status() (compared int, summary string) {
	s := t.counts()
	return s.Compared, s.String()
}

// report ends the session. Nothing may be added any more.
func (t *tally) report(session *runner.Session, strict bool) *report.Document {
	var results []*runner.Result
	for _, e := range t.examples {
		if report.Failing(e.Result) || !t.ids[e.ID] {
			t.ids[e.ID], results = true, append(results, e.Result)
		}
	}
	doc := &report.Document{Report: session.Finish(context.Background(), results), Shadow: t.counts()}
	for i, r := range doc.Cases {
		r.Index = i
	}
	// The suite's own cases did not run, so nothing is known of their pins.
	doc.Stale, doc.Run.SuiteCases, doc.Run.Selected = nil, len(doc.Cases), len(doc.Cases)
	doc.Tally()
	notify := func(kind string, exit int, text string) {
		doc.Notices = append(doc.Notices, runner.Notice{Kind: kind, Exit: exit, Text: text})
	}
	for _, line := range t.left.Lines() {
		exit := 0
		if strict && (strings.HasPrefix(line, "dropped") || strings.Contains(line, observe.Unreached)) {
			exit = 1
		}
		notify("not-compared", exit, line)
	}
	if t.compared == 0 {
		notify("nothing-compared", 2, "no request was compared; send reads to the proxy's address")
	}
	if n := t.requests[kind{}]; n > 0 {
		notify("many-causes", 0, fmt.Sprintf("%s had causes beyond the first %d, of which no example is kept", phrase.Count(n, "request"), mostCauses))
	}
	t.countCauses(doc)
	if len(doc.Groups) > 0 {
		var counts []string
		for _, g := range doc.Groups {
			counts = append(counts, fmt.Sprintf("%d [%s]", doc.Shadow.Causes[g.ID], g.ID))
		}
		notify("cause-counts", 0, "requests by cause: "+phrase.List(counts, 10))
	}
	if err := t.found.write(doc.Groups, t.examples); err != nil {
		notify("out", 2, "--out: "+err.Error())
	} else if text := t.found.describe(); text != "" {
		notify("out", 0, text)
	}
	return doc
}

// countCauses gives each kind's requests to the group that its first example ended in.
func (t *tally) countCauses(doc *report.Document) {
	for k, kept := range t.kept {
		if !differs(kept[0].Result) {
			continue
		}
		id := ""
		for _, d := range kept[0].Differences {
			if d.Group == k.key || d.Likeness != nil && slices.Contains(cause.WholeIDs(d.Likeness), k.key) {
				id = cmp.Or(id, d.Group)
			}
		}
		doc.Shadow.Causes[cmp.Or(id, k.key)] += t.requests[k]
	}
}
