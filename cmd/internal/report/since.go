package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// Since lists the cases that have changed since an earlier report. A skipped case
// counts as absent, so that skipping one is never taken for fixing it.
type Since struct {
	Fixed     []string `json:"fixed"`
	Regressed []string `json:"regressed"`
	Added     []string `json:"added"`
	Removed   []string `json:"removed"`

	// gained says what is new in each regressed case.
	gained map[string]string
}

// CompareWith sets Since from an earlier report of the same command.
func (d *Document) CompareWith(old *Document) error {
	switch {
	case d.Run.Command != old.Run.Command:
		return fmt.Errorf("%s was written by \"lockstep %s\", and the new report by \"lockstep %s\"; compare two reports of one command", old.name(), old.Run.Command, d.Run.Command)
	case !slices.Contains([]string{"run", "check", "gate"}, d.Run.Command):
		return fmt.Errorf("only reports of run, check and gate can be compared, not those of %s", d.Run.Command)
	case old.Run.Partial:
		return fmt.Errorf("%s is partial, so the cases that it did not reach would look new; give the report of a whole run", old.name())
	case d.Run.Partial:
		return fmt.Errorf("%s is partial, so it may lack a regression; give the report of a whole run", d.name())
	}
	ran := func(r *runner.Result) bool { return r.Verdict != runner.Skipped }
	before := map[string]*runner.Result{}
	for _, r := range filter(old.Cases, ran) {
		before[r.ID] = r
	}
	s := &Since{Fixed: []string{}, Regressed: []string{}, Added: []string{}, gained: map[string]string{}}
	// A report of the first release has no digest of a case's rules, and so seems to have none.
	edited, byPlace := !slices.Equal(ruleTexts(d), ruleTexts(old)), 0
	for _, r := range filter(d.Cases, ran) {
		was := before[r.ID]
		delete(before, r.ID)
		if was == nil {
			s.Added = append(s.Added, r.ID)
			continue
		}
		unchanged := remainsOf
		if edited && was.RulesDigest != r.RulesDigest && len(was.Differences) > 0 && len(r.Differences) > 0 {
			unchanged, byPlace = samePlace, byPlace+1
		}
		if worse := regression(was, r, unchanged); worse != "" {
			s.Regressed, s.gained[r.ID] = append(s.Regressed, r.ID), worse
		} else if agrees(r) && !agrees(was) {
			s.Fixed = append(s.Fixed, r.ID)
		}
	}
	s.Removed = ids(filter(old.Cases, func(r *runner.Result) bool { return before[r.ID] != nil }))
	if d.Since = s; byPlace > 0 {
		d.Notices = append(d.Notices, runner.Notice{Kind: "rules-changed", Text: fmt.Sprintf(
			"the rules of %s have changed, so their differences were matched by place and not by text; for an exact answer, judge the earlier run again with --from",
			phrase.Count(byPlace, "differing case"))})
	}
	if errs := d.Summary[string(runner.Error)]; errs > 0 && errs == len(filter(d.Cases, ran)) {
		d.Notices = append(d.Notices, runner.Notice{Kind: "nothing-compared", Exit: 2, Text: "every case that ran is an error, so a regression could not show"})
	}
	return nil
}

func ruleTexts(d *Document) []string {
	return slices.Sorted(slices.Values(each(d.Rules, func(use runner.RuleUse) string { return use.Rule })))
}

// regression says how a case has become worse, or returns "". unchanged decides for
// two differences whose fingerprints are not the same.
func regression(was, now *runner.Result, unchanged func(d, old runner.Difference) bool) string {
	gained := runner.Result{Verdict: runner.Known}
	left := slices.Clone(was.Differences)
	for _, d := range now.Differences {
		if at := slices.IndexFunc(left, func(old runner.Difference) bool { return old.Fingerprint == d.Fingerprint }); at >= 0 {
			left = slices.Delete(left, at, at+1)
		} else {
			gained.Differences = append(gained.Differences, d)
		}
	}
	gained.Differences = slices.DeleteFunc(gained.Differences, func(d runner.Difference) bool {
		return slices.ContainsFunc(left, func(old runner.Difference) bool { return unchanged(d, old) })
	})
	gained.Failures = filter(now.Failures, func(f runner.Failure) bool {
		return !slices.ContainsFunc(was.Failures, func(old runner.Failure) bool { return old.Fingerprint == f.Fingerprint })
	})
	if why := headline(&gained); why != "" {
		return why
	}
	if Failing(now) && !Failing(was) || now.Verdict == runner.Error && was.Verdict != runner.Error {
		return strings.TrimSuffix(fmt.Sprintf("was %s; %s", was.Verdict, headline(now)), "; ")
	}
	return ""
}

// samePlace reports whether d lies where old did.
func samePlace(d, old runner.Difference) bool {
	last := func(d runner.Difference) int { return d.Line + strings.Count(d.Oracle, "\n") }
	return d.Channel == old.Channel && d.Step == old.Step && d.Path == old.Path && d.Line <= last(old) && old.Line <= last(d)
}

// remainsOf reports whether d is nothing new beside old, although its fingerprint is
// another: noise at the same place, or lines that a partial fix has left.
func remainsOf(d, old runner.Difference) bool {
	if !samePlace(d, old) || d.Noisy || old.Noisy {
		return samePlace(d, old) && d.Noisy && old.Noisy
	}
	within := func(part, whole string) bool { return strings.Contains("\n"+whole, "\n"+part) }
	fewer := strings.Count(d.Oracle, "\n") < strings.Count(old.Oracle, "\n") || old.Oracle == "" && len(d.Candidate) < len(old.Candidate)
	return d.Line > 0 && d.Note+old.Note == "" && fewer && within(d.Oracle, old.Oracle) && within(d.Candidate, old.Candidate)
}

// worsened returns the cases that fail a comparison with an earlier report.
func (d *Document) worsened() []*runner.Result {
	changes := d.changes()
	return filter(d.Cases, func(r *runner.Result) bool {
		return changes[r.ID] == "regressed" || changes[r.ID] == "added" && Failing(r)
	})
}

// sinceCode is the exit code of a comparison. A run that was not fair shows no regression either.
func (d *Document) sinceCode() int {
	switch {
	case d.noticeCode() > 1:
		return 2
	case len(d.worsened()) > 0:
		return 1
	}
	return 0
}

// changes says for each changed case in which list it is. It is empty without Since.
func (d *Document) changes() map[string]string {
	changes := map[string]string{}
	for _, list := range d.Since.lists() {
		for _, id := range list.ids {
			changes[id] = list.name
		}
	}
	return changes
}

type changeList struct {
	name string
	ids  []string
}

func (s *Since) lists() []changeList {
	if s == nil {
		return nil
	}
	return []changeList{{"regressed", s.Regressed}, {"added", s.Added}, {"fixed", s.Fixed}, {"removed", s.Removed}}
}

func (s *Since) String() string {
	return "since the earlier report: " + strings.Join(each(s.lists(), func(l changeList) string { return fmt.Sprint(len(l.ids), " ", l.name) }), ", ")
}

func (d *Document) sinceSections() []section {
	if d.Since == nil {
		return nil
	}
	s := section{Title: "Changes since the earlier report", Header: []string{"change", "case", "detail"}, long: true}
	results := map[string]*runner.Result{}
	for _, r := range d.Cases {
		results[r.ID] = r
	}
	for _, list := range d.Since.lists() {
		for _, id := range list.ids {
			detail := ""
			if r := results[id]; r != nil {
				detail = strings.TrimSuffix(string(r.Verdict)+": "+cmp.Or(d.Since.gained[id], headline(r)), ": ")
			}
			s.add(list.name, id, detail)
		}
	}
	if len(s.Rows) == 0 {
		s.Lead = []string{"No case has changed."}
	}
	if n := len(d.failing()) - len(filter(d.worsened(), Failing)); n > 0 {
		s.Notes = []string{phrase.Count(n, "case") + " failed before too, and gained no difference."}
	}
	return []section{s}
}

// sinceChecks makes only the cases that have become worse fail, and adds the removed ones.
func (d *Document) sinceChecks(list []check) []check {
	changes := d.changes()
	for i := range list {
		c := &list[i]
		change := changes[c.name]
		switch {
		case c.result == nil:
			if c.status == failed {
				c.status = skipped
			}
			continue
		case change == "regressed":
			c.status, c.message = max(c.status, failed), cmp.Or(d.Since.gained[c.name], c.message)
		case c.fails() && (change != "added" || !Failing(c.result)):
			c.status, change = skipped, "failed before too"
		}
		if c.change = change; change != "" {
			c.message = strings.TrimSuffix(change+": "+c.message, ": ")
		}
	}
	for _, id := range d.Since.Removed {
		if !slices.ContainsFunc(d.Cases, func(r *runner.Result) bool { return r.ID == id }) {
			list = append(list, check{class: runClass, name: id, status: skipped, message: "removed"})
		}
	}
	return list
}

// since prints what has changed, and then the cases that have become worse.
func (p *printer) since(d *Document) {
	worse := d.worsened()
	for _, r := range worse[:min(len(worse), p.cases)] {
		p.block()
		p.result(r, "")
	}
	if len(worse) > p.cases {
		p.block()
		p.line(p.omitted(len(worse)-p.cases, "case"))
	}
	p.section(d.sinceSections()[0])
}
