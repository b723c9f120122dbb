package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// verdicts lists every verdict in the order that reports use.
var verdicts = []runner.Verdict{
	runner.Same, runner.Passed, runner.Known, runner.Fixed, runner.Skipped,
	runner.Differs, runner.Noisy, runner.Failed, runner.Error,
}

// tone says whether a result is good, doubtful or bad, which decides its colour.
type tone string

const (
	good     tone = "good"
	doubtful tone = "doubtful"
	bad      tone = "bad"
)

func verdictTone(v runner.Verdict) tone {
	switch v {
	case runner.Same, runner.Passed:
		return good
	case runner.Known, runner.Fixed, runner.Skipped:
		return doubtful
	}
	return bad
}

// Failing reports whether a case fails a run, with or without --strict.
func Failing(r *runner.Result) bool { return verdictTone(r.Verdict) == bad }

func exitTone(code int, zero tone) tone {
	if code == 0 {
		return zero
	}
	return bad
}

func position(r *runner.Result) string {
	if r.File == "" || r.Line == 0 {
		return r.File
	}
	return fmt.Sprintf("%s:%d", r.File, r.Line)
}

func ids(list []*runner.Result) []string {
	return each(list, func(r *runner.Result) string { return r.ID })
}

func unpinnedDifference(d runner.Difference) bool { return d.Pin == nil }

func duration(seconds float64) string {
	if seconds < 1 {
		return fmt.Sprintf("%.0f ms", seconds*1000)
	}
	return fmt.Sprintf("%.1f s", seconds)
}

func percent(part, whole int) string {
	if whole == 0 {
		return "-"
	}
	return phrase.Percent(float64(part) / float64(whole))
}

// counts is the one-line summary, such as "3 cases: 2 same, 1 differs".
func (d *Document) counts() string {
	var parts []string
	for _, v := range verdicts {
		if n := d.Summary[string(v)]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, v))
		}
	}
	text := phrase.Count(len(d.Cases), "case")
	if len(parts) > 0 {
		text += ": " + strings.Join(parts, ", ")
	}
	if shard := d.Run.Shard; shard != nil {
		text += fmt.Sprintf("; shard %d/%d", shard.Index, shard.Count)
	}
	if d.Run.Partial {
		text += "; partial run"
	}
	return text
}

// share counts the cases that ran, and those of them that agree. A known
// difference is still a difference, and an error is no agreement.
type share struct {
	Agree int `json:"agree"`
	Ran   int `json:"ran"`
}

func (s *share) add(r *runner.Result) {
	switch r.Verdict {
	case runner.Skipped:
		return
	case runner.Same, runner.Passed, runner.Fixed:
		s.Agree++
	}
	s.Ran++
}

func (s share) percent() string { return percent(s.Agree, s.Ran) }

// parityName is empty where a percentage would mislead: for a command that has
// no candidate, and for a run that was cut short, had a dead oracle or
// compared nothing.
func (d *Document) parityName() string {
	if d.Run.Partial || d.noticeCode() > 1 || d.Summary[string(runner.Error)]+d.Summary[string(runner.Skipped)] == len(d.Cases) {
		return ""
	}
	switch d.Run.Command {
	case "run":
		return "parity"
	case "check":
		return "pass rate"
	}
	return ""
}

func (d *Document) parity() share {
	var s share
	if d.parityName() != "" {
		for _, r := range d.Cases {
			s.add(r)
		}
	}
	return s
}

func surfaceName(surface string) string { return cmp.Or(surface, "(none)") }

// surfaces returns the share of each surface, or nil if no case names one.
func (d *Document) surfaces() map[string]share {
	if d.parityName() == "" || !slices.ContainsFunc(d.Cases, func(r *runner.Result) bool { return r.Surface != "" }) {
		return nil
	}
	shares := map[string]share{}
	for _, r := range d.Cases {
		s := shares[surfaceName(r.Surface)]
		s.add(r)
		shares[surfaceName(r.Surface)] = s
	}
	return shares
}

func (d *Document) parityBySurface() section {
	table := section{Title: "By surface", Header: []string{"surface", d.parityName(), "cases"}}
	shares := d.surfaces()
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		s := shares[name]
		table.add(name, s.percent(), fmt.Sprintf("%d of %d", s.Agree, s.Ran))
	}
	return table
}

func (d *Document) failing() []*runner.Result { return filter(d.Cases, Failing) }

// notices returns the run's notices, with one more if the report is incomplete.
func (d *Document) notices() []runner.Notice {
	if d.undecided() {
		text := `these are the shards of a gate, and hold no decision; give them to "lockstep gate --from"`
		return append(slices.Clip(d.Notices), runner.Notice{Kind: "undecided", Text: text, Exit: 2})
	}
	if !d.Run.Partial {
		return d.Notices
	}
	partial := runner.Notice{Kind: "partial", Text: "this report is partial: it says nothing of the cases that were not reached"}
	if d.noticeCode() == 0 && len(d.failing()) == 0 {
		partial.Exit = d.ExitCode()
	}
	return append(slices.Clip(d.Notices), partial)
}
