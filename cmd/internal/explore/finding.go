package explore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

const (
	// The oracle is run this many more times on a difference as it was found, and
	// on the shrunk one. Noise with two outcomes passes both once in 4096 times.
	firstRechecks, finalRechecks = 2, 10
	// After a cause has given no finding mostUnconfirmed times, it counts as known.
	mostUnconfirmed = 5
	// A candidate has hung, and is not just slow, if it outlasts the short timeout
	// by this factor.
	hangFactor = 3
)

// confirmAndShrink confirms a new cause, shrinks its input and adds the finding.
func (s *search) confirmAndShrink(within deadlines, first triedInput, cause string) error {
	// To confirm a hang takes so long that it is done only once, at the end.
	var found *Finding
	var err error
	if !first.hung {
		if found, err = s.confirm(within.confirm, first.input, cause, firstRechecks); found == nil {
			return err
		}
	}
	small, err := s.shrink(within.shrink, first, func(best, other triedInput) bool {
		same := slices.Contains(other.causes, cause) || other.differences == best.differences || other.exitsDiffer && other.errorGroup == best.errorGroup
		return same && !s.showsFound(other)
	})
	if err == nil && !small.exitsDiffer {
		small, err = s.shrink(within.shrink, small, s.sameTrigger)
	}
	if err != nil && within.shrink.Err() == nil {
		return err
	}
	cut, shown := err != nil, cause
	if at := slices.IndexFunc(small.causes, s.isNew); at < 0 || s.explained(small) {
		s.exploration.Repeated++
		s.countUnconfirmed(cause)
		return nil
	} else if !slices.Contains(small.causes, cause) {
		shown = small.causes[at]
	}
	final, err := s.confirm(within.confirm, small.input, shown, finalRechecks)
	if within.confirm.Err() != nil {
		small, shown, final, cut, err = first, cause, found, true, nil
	}
	if final == nil {
		return err
	}
	s.triggers = append(s.triggers, small.trigger())
	final.oracleEnd = small.oracleEnd
	s.addFinding(small.input, *final, shown, cut)
	return s.progress()
}

// sameTrigger lets shrinking continue when a group depends only on the data that
// passed through the bug. If the input has an edge case, any difference counts.
// Otherwise characters may only become plainer, since a shorter input might show
// another bug.
func (s *search) sameTrigger(best, other triedInput) bool {
	edges := best.edgeCases()
	return other.endings == best.endings && other.edgeCases()&^edges == 0 && (edges != 0 || other.layout() == best.layout()) &&
		slices.ContainsFunc(other.causes, func(cause string) bool { return !s.fromSuite[cause] })
}

// explained reports whether an earlier finding explains an input's difference. The
// input may show a new cause too, but a later input will show that cause alone.
func (s *search) explained(tried triedInput) bool {
	own := tried.trigger()
	return s.showsFound(tried) || slices.ContainsFunc(s.triggers, func(t trigger) bool { return t.explains(own) })
}

func (s *search) showsFound(tried triedInput) bool {
	return slices.ContainsFunc(tried.causes, func(cause string) bool { return s.found[cause] })
}

func (s *search) countUnconfirmed(cause string) {
	s.unconfirmed[cause]++
	s.known[cause] = s.unconfirmed[cause] >= mostUnconfirmed
}

// confirm judges an input as run would, and returns nil unless it shows the
// cause where the oracle agrees with itself.
func (s *search) confirm(ctx context.Context, in *input, cause string, rechecks int) (*Finding, error) {
	if asked := s.options.Run.Recheck; asked != nil {
		rechecks = max(rechecks, *asked)
	}
	c := in.toCase("explore/"+cause, hangFactor*in.seed.timeout)
	c.Recheck = &rechecks
	var r *runner.Result
	err := s.session.Each(ctx, []*cases.Case{c}, func(ctx context.Context, _ int, t *runner.Trial) { r = t.Judge(ctx) })
	if err != nil {
		return nil, err
	}
	if r.Verdict != runner.Differs || !slices.Contains(causesOf(r.Differences), cause) {
		s.exploration.Noisy++
		s.countUnconfirmed(cause)
		return nil, nil
	}
	// The saved case has a short timeout only if the finding is a timeout.
	kept := in.toCase(c.ID, 0)
	if s.options.Run.Timeout > 0 {
		kept.Timeout = s.options.Run.Timeout
	} else if candidateEnded(r, observe.Exit{Ending: observe.TimedOut}.String()) {
		kept = in.toCase(c.ID, c.Timeout)
	}
	return &Finding{Case: kept, Result: r}, nil
}

func candidateEnded(r *runner.Result, prefix string) bool {
	return slices.ContainsFunc(r.Differences, func(d runner.Difference) bool {
		return isExit(d) && strings.HasPrefix(d.Candidate, prefix)
	})
}

func (s *search) addFinding(in *input, f Finding, cause string, cut bool) {
	r, mask := f.Result, s.session.Masker().Text
	for _, shown := range causesOf(r.Differences) {
		s.known[shown], s.found[shown] = true, !s.fromSuite[shown]
	}
	title := r.Differences[slices.IndexFunc(r.Differences, func(d runner.Difference) bool { return d.Group == cause })].Cause
	origin := fmt.Sprintf("found by explore, from the case %s", in.seed.c.ID)
	if cut {
		origin += "; stopped before it was fully shrunk"
	}
	f.Case.Notes = title + " (" + origin + ")"
	r.Notes = strings.Join(append(in.describe(mask), mask(origin)), "\n")
	if candidateEnded(r, observe.Exit{Ending: observe.OverLimit}.String()) {
		limited := *s.exploration.Suite
		limited.Limits = s.limits
		s.exploration.Suite = &limited
	}
	s.exploration.Findings = append(s.exploration.Findings, f)
}

// edgeCases are the ways in which a stream or file can differ from plain lines. A
// program that mishandles one prints different wrong output for each input, and each
// output would count as a cause of its own.
var edgeCases = []func(text string) bool{
	func(text string) bool { return text != "" && !strings.HasSuffix(text, "\n") },
	func(text string) bool { return strings.Contains(text, "\x00") },
	func(text string) bool { return strings.Contains(text, "\r") },
	func(text string) bool { return strings.HasPrefix(text, "\ufeff") },
	func(text string) bool { return !utf8.ValidString(text) },
	func(text string) bool {
		return slices.ContainsFunc(splitLines(text), func(line string) bool { return len(line) > 250 })
	},
}

// trigger is what a minimal input needs in order to show its difference.
type trigger struct {
	// edgeCases has a bit for each edge case that the input has and its seed does not.
	edgeCases uint
	// words are the flags and subcommands.
	words []string
	// endings and errorGroup are as in pairResult.
	endings, errorGroup string
}

func (in *input) edgeCases() (bits uint) {
	for part, v := range in.values {
		for bit, has := range edgeCases {
			if in.has(part) && in.seed.parts[part].shape == shapeBytes && has(v.Text) && !has(in.seed.original.values[part].Text) {
				bits |= 1 << bit
			}
		}
	}
	return bits
}

// layout returns the input with a dot for each character of its streams and files that
// is not a digit or a newline.
func (in *input) layout() string {
	var text strings.Builder
	for part := range in.values {
		value := in.encoded(part)
		if in.seed.parts[part].shape == shapeBytes {
			value = strings.Map(func(r rune) rune {
				if r == '\n' || unicode.IsDigit(r) {
					return r
				}
				return '.'
			}, value)
		}
		text.WriteString(value + "\x00")
	}
	return text.String()
}

func (tried triedInput) trigger() trigger {
	t := trigger{edgeCases: tried.edgeCases(), endings: tried.endings, errorGroup: tried.errorGroup}
	for _, word := range tried.arguments() {
		if isFlag(word) {
			t.words = append(t.words, flagName(word))
		} else if slices.Contains(tried.seed.help.subcommand, word) {
			t.words = append(t.words, word)
		}
	}
	return t
}

// explains reports whether other has all that t needs, so that t's cause is enough to
// make it differ.
func (t trigger) explains(other trigger) bool {
	if t.errorGroup != "" && t.errorGroup == other.errorGroup {
		return true
	}
	return t.edgeCases != 0 && t.edgeCases&other.edgeCases == t.edgeCases && t.endings == other.endings &&
		!slices.ContainsFunc(t.words, func(word string) bool { return !slices.Contains(other.words, word) })
}
