package explore

import (
	"context"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// pairResult is the result of one input on both sides.
type pairResult struct {
	// ran is false when the search was stopped first.
	ran bool
	// discarded is set when a side could not be run, or the oracle did not finish.
	discarded bool
	// refusals counts the steps that both sides refused.
	refusals int
	// accepted is set when the oracle did not refuse every step.
	accepted bool
	// hung is set when a side timed out.
	hung bool
	// causes are the groups of the differences, and differences their fingerprints.
	causes      []string
	differences string
	// errorGroup identifies the message of the side that failed, if exitsDiffer is set.
	errorGroup  string
	exitsDiffer bool
	// endings holds the exit or status of each step of both sides.
	endings   string
	behaviour string
	// oracleEnd is how the oracle's last step ended, if an expectation can say so.
	oracleEnd *cases.Expect
}

// triedInput is an input with its result.
type triedInput struct {
	*input
	pairResult
}

// rejected reports whether both sides refused more of the input than of its seed,
// or all of it.
func (tried triedInput) rejected() bool {
	return tried.refusals > 0 && (!tried.accepted || tried.refusals > tried.seed.refusals)
}

func (s *search) try(ctx context.Context, inputs []*input) ([]pairResult, error) {
	pairs := make([]pairResult, len(inputs))
	err := s.each(ctx, inputs, func(ctx context.Context, i int, t *runner.Trial) {
		result := s.compare(ctx, t)
		if result.ran = true; ctx.Err() == nil {
			pairs[i] = result
		}
	})
	return pairs, err
}

func (s *search) each(ctx context.Context, inputs []*input, fn func(context.Context, int, *runner.Trial)) error {
	list := make([]*cases.Case, len(inputs))
	for i, in := range inputs {
		list[i] = in.toCase(in.seed.c.ID, in.seed.timeout)
	}
	return s.session.Each(ctx, list, fn)
}

func (s *search) compare(ctx context.Context, t *runner.Trial) pairResult {
	oracle, err := t.Observe(ctx, s.session.Oracle())
	if err != nil || oracle.Incomplete() != nil {
		return pairResult{discarded: true, hung: err == nil && timedOut(oracle)}
	}
	candidate, err := t.Observe(ctx, s.session.Candidate())
	if err != nil {
		return pairResult{discarded: true}
	}
	result := pairResult{accepted: slices.ContainsFunc(oracle.Steps, func(step observe.Step) bool { return !Rejects(&step) })}
	seen := oracle
	result.oracleEnd = endOf(oracle.Steps[len(oracle.Steps)-1])
	oracle, candidate, result.refusals = withoutRefusalWording(oracle, candidate)
	result.hung = timedOut(candidate)
	for _, step := range slices.Concat(oracle.Steps, candidate.Steps) {
		if result.endings += step.Exit.String() + " "; step.Response != nil {
			result.endings += fmt.Sprint(step.Response.Status, step.Response.Code)
		}
	}
	if !observe.Equal(oracle, candidate) {
		comparison, err := t.Compare(ctx, oracle, candidate, t.Case().Normalize)
		if err != nil {
			return pairResult{discarded: true}
		}
		differences := comparison.Differences
		for _, d := range differences {
			result.differences += d.Fingerprint
		}
		// When the sides end differently, whatever else differs follows from that.
		if result.exitsDiffer = slices.ContainsFunc(differences, isExit); result.exitsDiffer {
			differences = slices.DeleteFunc(differences, func(d runner.Difference) bool { return !isExit(d) })
			result.errorGroup = errorGroupOf(comparison)
		}
		result.causes = causesOf(differences)
	}
	// Masked, because the sandbox's path depends on which worker ran the input.
	masked, err := t.Mask(seen)
	if err != nil {
		return pairResult{discarded: true}
	}
	result.behaviour = behaviourOf(masked)
	return result
}

func endOf(step observe.Step) *cases.Expect {
	switch r := step.Response; {
	case r != nil && r.Status != 0:
		return &cases.Expect{Status: []string{strconv.Itoa(r.Status)}}
	case r != nil && r.Code != "":
		return &cases.Expect{Status: []string{r.Code}}
	case step.Exit.Ending == observe.Exited:
		return &cases.Expect{Exit: []string{strconv.Itoa(step.Exit.Code)}}
	}
	return nil
}

func timedOut(o *runner.Observation) bool {
	step := o.Incomplete()
	return step != nil && step.Exit.Ending == observe.TimedOut
}

func causesOf(differences []runner.Difference) (causes []string) {
	for _, d := range differences {
		if !d.Noisy && !slices.Contains(causes, d.Group) {
			causes = append(causes, d.Group)
		}
	}
	return causes
}

func head(blob observe.Blob, size int64) string {
	data, _ := blob.Head(size)
	return string(data)
}

// detailedChannels are the channels that behaviourOf summarises in a way of their own.
var detailedChannels = []string{observe.ChannelStdout, observe.ChannelStderr, observe.ChannelResponse, observe.ChannelFiles, observe.ChannelTraffic}

// behaviourOf gives a coarse summary of a run. Other data should give the same
// summary, and another path through the program should give a different one.
func behaviourOf(o *runner.Observation) string {
	var summary strings.Builder
	for _, step := range o.Steps {
		fmt.Fprint(&summary, step.Exit, outline(step.Stdout.Bytes), wording(head(step.Stderr.Bytes, 200)))
		if r := step.Response; r != nil {
			fmt.Fprint(&summary, r.Status, r.Code, len(r.Header), outline(r.Body.Bytes))
		}
	}
	for _, file := range o.Files[:min(len(o.Files), 8)] {
		fmt.Fprint(&summary, file.Type, file.Mode, outline(file.Content.Bytes))
	}
	for _, request := range o.Traffic[:min(len(o.Traffic), 8)] {
		fmt.Fprint(&summary, request.Method, request.Status, len(request.Query), outline(request.Body.Bytes))
	}
	// Any other channel counts by the outline of each content.
	for s := range observe.Slots(o) {
		if s.Content != nil && !slices.Contains(detailedChannels, s.Channel) {
			summary.WriteString(outline(s.Content.Bytes))
		}
	}
	return summary.String()
}

// outline gives the order of magnitude of some output, and the kinds of
// character in it.
func outline(blob observe.Blob) string {
	const marks = "\t\r\x00\x1b \"[{-.\\"
	text := head(blob, 4096)
	var kinds uint
	for _, r := range text {
		kind := strings.IndexRune(marks, r)
		if kind < 0 {
			kind = len(marks) + slices.Index([]bool{r == utf8.RuneError, r > unicode.MaxASCII, unicode.IsDigit(r), unicode.IsUpper(r), unicode.IsLower(r), true}, true)
		}
		kinds |= 1 << kind
	}
	return fmt.Sprint(bits.Len64(uint64(blob.Len()))/2, bits.Len(uint(strings.Count(text, "\n"))), kinds, strings.HasSuffix(text, "\n"), ";")
}

// wording returns the first few words of a message that are not data.
func wording(message string) []string {
	words := slices.DeleteFunc(strings.Fields(message), func(word string) bool {
		return strings.ContainsFunc(strings.TrimRight(word, ":,."), func(r rune) bool { return !unicode.IsLetter(r) })
	})
	return words[:min(len(words), 4)]
}

// Rejects reports whether a step refused its input. A crash is not a refusal. Nor is
// an exit code without an error message, such as that of a search that finds nothing.
func Rejects(step *observe.Step) bool {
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
		if Rejects(&a.Steps[i]) && Rejects(&b.Steps[i]) {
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

// errorGroupOf finds the first step whose exits differ, and returns a group made only
// from the message of the side that failed. The usual group of that exit is too
// unstable. It changes when an invented input holds a word of the message, when the
// message quotes a long string, and when the other side prints a warning.
func errorGroupOf(comparison runner.Comparison) string {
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
