package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

func (d *Document) calibrating() bool { return d.Run.Command == "calibrate" }

// groups returns the causes to be fixed. Where both sides are the oracle, a
// difference is noise and needs a rule instead.
func (d *Document) groups() []runner.Group {
	if d.calibrating() {
		return nil
	}
	return d.Groups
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
		} else if d.calibrating() || !slices.ContainsFunc(r.Differences, unpinnedDifference) {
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
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func groupSize(g runner.Group) string {
	return fmt.Sprintf("%s, a fix clears %d", phrase.Count(len(g.Cases), "case"), g.Clears)
}
