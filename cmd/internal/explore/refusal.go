package explore

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// rejects tells a refusal from a crash, and from an exit code that is an answer:
// one that comes without a complaint, as from a search that finds nothing.
func rejects(step *observe.Step) bool {
	if step.Succeeded || step.Exit.Ending != observe.Exited {
		return false
	}
	if r := step.Response; r != nil {
		return r.Status < 500
	}
	return step.Stderr.Bytes.Len() > 0 || strings.Contains(strings.ToLower(head(step.Stdout.Bytes, 200)), "usage:")
}

// withoutRefusalWording leaves only the exit code or status of the steps that
// both sides refuse, and counts them. Callers branch on those, while the wording
// is rarely meant to agree and would be a cause for each message.
func withoutRefusalWording(oracle, candidate *runner.Observation) (_, _ *runner.Observation, refusals int) {
	a, b := *oracle, *candidate
	a.Steps, b.Steps = slices.Clone(a.Steps), slices.Clone(b.Steps)
	for i := range min(len(a.Steps), len(b.Steps)) {
		if rejects(&a.Steps[i]) && rejects(&b.Steps[i]) {
			a.Steps[i], b.Steps[i] = endingOf(a.Steps[i]), endingOf(b.Steps[i])
			refusals++
		}
	}
	return &a, &b, refusals
}

func endingOf(step observe.Step) observe.Step {
	bare := observe.Step{ID: step.ID, Exit: step.Exit, Succeeded: step.Succeeded}
	if r := step.Response; r != nil {
		bare.Response = &observe.Response{Status: r.Status, Code: r.Code}
	}
	return bare
}

var longWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\w{40,}`) })

// complaintOf identifies the first step at which the sides end apart by what the
// one that failed said. The group of that exit is not enough. It changes when an
// invented input happens to hold a word of the message, when the message quotes
// a long string, and when the other side prints a warning.
func complaintOf(comparison runner.Comparison) string {
	alone := func(step observe.Step) *runner.Observation {
		bare := endingOf(step)
		if !step.Succeeded {
			bare.Stderr.Bytes = observe.NewBlob([]byte(longWord().ReplaceAllString(head(step.Stderr.Bytes, largestInput), "0")))
		}
		return &runner.Observation{Steps: []observe.Step{bare}}
	}
	a, b := comparison.Oracle.Steps, comparison.Candidate.Steps
	for i := range min(len(a), len(b)) {
		if a[i].Exit == b[i].Exit {
			continue
		}
		differences, _ := differ.Compare(alone(a[i]), alone(b[i]))
		if at := slices.IndexFunc(differences, isExit); at >= 0 {
			return differences[at].Group
		}
	}
	return ""
}

func isExit(d runner.Difference) bool { return d.Channel == observe.ChannelExit }
