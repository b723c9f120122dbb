// Package report renders the outcome of a run for people, programs and CI
// systems, and merges the reports of shards.
//
// It computes no verdict and no difference. What a program printed is not
// trusted, so each format escapes it. Text that is cut carries a note that says so.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

// Document is a run's report with the sections that some commands add to it.
type Document struct {
	*runner.Report
	Gate    *baseline.Decision `json:"gate,omitempty"`
	Mutants []selftest.Mutant  `json:"mutants,omitempty"`
	Scores  []selftest.Score   `json:"scores,omitempty"`
	Vacuous []string           `json:"vacuous,omitempty"`
	Audit   *Audit             `json:"audit,omitempty"`
	Shadow  *Shadow            `json:"shadow,omitempty"`
	Since   *Since             `json:"since,omitempty"`

	// path is the file that the document was read from, for messages.
	path string
}

// ExitCode returns the code with which the run exits.
func (d *Document) ExitCode() int {
	switch {
	case d.Since != nil:
		return d.sinceCode()
	case d.Gate != nil:
		return max(d.Gate.ExitCode(), d.noticeCode())
	case d.Audit != nil:
		return d.auditCode()
	case d.undecided():
		return 2
	case (d.Run.Command == "gate" || d.Run.Command == "accept") && !d.Run.Partial:
		// A case that differs fails neither: a gate's shard only gathers
		// evidence, and accept may have been asked to pin only some causes.
		return d.noticeCode()
	}
	return d.Report.ExitCode()
}

// undecided reports whether d holds the merged shards of a gate. Deciding from
// them takes the rules in the suite.
func (d *Document) undecided() bool {
	return d.Run.Command == "gate" && d.Gate == nil && d.Run.Shard == nil
}

func (d *Document) noticeCode() int {
	code := 0
	for _, n := range d.Notices {
		code = max(code, n.Exit)
	}
	return code
}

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

func agrees(r *runner.Result) bool {
	return verdictTone(r.Verdict) == good || r.Verdict == runner.Fixed
}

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
	if d.Shadow != nil {
		return d.Shadow.String()
	}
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
	if d.Since != nil {
		text += "; " + d.Since.String()
	}
	return text
}

// share counts the cases that ran, and those of them that agree. A known
// difference is still a difference, and an error is no agreement.
type share struct {
	Agree int `json:"agree"`
	Ran   int `json:"ran"`
	// BothFailed counts those of Agree that agree on a failure.
	BothFailed int `json:"-"`
}

func (s *share) add(r *runner.Result) {
	if r.Verdict == runner.Skipped {
		return
	}
	if agrees(r) {
		s.Agree++
	}
	if r.BothFailed {
		s.BothFailed++
	}
	s.Ran++
}

func (s share) percent() string { return percent(s.Agree, s.Ran) }

// String is such as "8 of 8; 7 agree on a failure".
func (s share) String() string {
	return fmt.Sprintf("%d of %d%s", s.Agree, s.Ran, agreedFailures(s.BothFailed))
}

// agreedFailures ends a summary, and is empty for 0.
func agreedFailures(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("; %d agree on a failure", n)
}

// bothFailedMark stands beside a case that agrees on a failure.
const bothFailedMark = "both sides failed"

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
		table.add(name, s.percent(), s.String())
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

// roleNames returns what the command calls the oracle and the candidate.
func (d *Document) roleNames() [2]string {
	if d.Run.Command == "gate" {
		return [2]string{"champion", "challenger"}
	}
	return [2]string(roles)
}

func (d *Document) calibrating() bool { return d.Run.Command == "calibrate" }

// groups returns the causes to be fixed. Where both sides are the oracle, a
// difference is noise and needs a rule instead.
func (d *Document) groups() []runner.Group {
	if d.calibrating() {
		return nil
	}
	groups, _ := d.rankedGroups()
	return groups
}

// examples picks for each group the case with the fewest differences.
func (d *Document) examples() map[string]*runner.Result {
	best := map[string]*runner.Result{}
	for _, r := range d.Cases {
		for _, difference := range r.Differences {
			// A line with several causes is no example: each of them also occurs alone.
			old := best[difference.Group]
			if difference.Pin == nil && len(difference.AlsoIn) == 0 && (old == nil || len(r.Differences) < len(old.Differences)) {
				best[difference.Group] = r
			}
		}
	}
	return best
}

// ungrouped returns the failing cases that no group explains, errors first.
// Those with one reason, or that break the same expectations, are together.
func (d *Document) ungrouped() [][]*runner.Result {
	var errors, rest []*runner.Result
	for _, r := range d.failing() {
		if r.Verdict == runner.Error {
			errors = append(errors, r)
		} else if d.calibrating() || !slices.ContainsFunc(r.Differences, func(d runner.Difference) bool { return d.Pin == nil }) {
			rest = append(rest, r)
		}
	}
	// With more variants than this, the details are probably just the data of each case.
	const fewVariants = 3
	var lists [][]*runner.Result
	for _, list := range gather(append(errors, rest...), failureKind) {
		if variants := gather(list, failureDetail); len(variants) <= fewVariants {
			lists = append(lists, variants...)
		} else {
			lists = append(lists, list)
		}
	}
	return lists
}

// caseData matches what a message is likely to take from one case: a quotation,
// a path, or a word with a digit.
var caseData = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"[^"\n]*"|\S*[/0-9]\S*`) })

// failureKind is a key for the way in which a case failed, without the data of the
// case. failureDetail is a key that includes the data.
func failureKind(r *runner.Result) string {
	first, _, _ := strings.Cut(r.Reason, "\n")
	key := string(r.Verdict) + caseData().ReplaceAllString(first, "*")
	for _, f := range r.Failures {
		key += "\x00" + failurePlace(f)
	}
	return key
}

func failureDetail(r *runner.Result) string {
	key := r.Reason + strings.Join(r.Suggested, "\x00")
	for _, f := range r.Failures {
		key += "\x00" + f.Expected
	}
	return key
}

// gather puts items with one key together, in order of first appearance.
func gather[T any](items []T, key func(T) string) [][]T {
	var lists [][]T
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k] = len(lists)
			lists = append(lists, nil)
		}
		lists[index[k]] = append(lists[index[k]], item)
	}
	return lists
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
