package differ

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// Compare returns the differences between two normalized observations: none if
// and only if they are equal, and the same ones every time.
//
// given is text that the case gave to both sides, such as its arguments. It
// separates a program's wording from its data, and affects only the causes.
func Compare(oracle, candidate *observe.Observation, given ...string) ([]Difference, error) {
	c := comparison{given: cause.NewVocabulary(given)}
	return c.run(oracle, candidate, nil)
}

// MarkNoise sets Noisy on those of the differences between oracle and candidate
// that lie where again, a second run of the oracle, differs from the first.
// given must be what Compare had.
func MarkNoise(differences []Difference, oracle, candidate, again *observe.Observation, given ...string) error {
	if observe.Equal(oracle, again) {
		return nil
	}
	c := comparison{given: cause.NewVocabulary(given)}
	c.unfolded = slices.ContainsFunc(differences, func(d Difference) bool { return d.Summary != nil })
	judged, err := c.run(oracle, candidate, again)
	if err != nil {
		return err
	}
	all := observe.Equal(candidate, again)
	noisy := make(map[string]bool, len(judged))
	for _, d := range judged {
		noisy[d.Fingerprint] = d.Noisy
	}
	for i := range differences {
		if d := &differences[i]; all || noisy[d.Fingerprint] {
			d.Noisy = true
		}
	}
	return c.markNoiseInPlace(differences, oracle, candidate, again)
}

// comparison walks two observations. Its methods take what a second run of the
// oracle had at the same place as "again", which is nil if that is not known.
type comparison struct {
	findings
	given *cause.Vocabulary
	// The Reader's error voids the result.
	textdiff.Reader
}

func (c *comparison) run(a, b, again *observe.Observation) ([]Difference, error) {
	// ended is the first failure that shows in an exit or a status.
	var ended *failure
	for i := range max(len(a.Steps), len(b.Steps)) {
		x, y := stepAt(a, i), stepAt(b, i)
		if x == nil || y == nil {
			c.failure = ended
			c.unreached(x, y, again != nil && (stepAt(again, i) == nil) == (y == nil))
			continue
		}
		if c.failure = c.failureOf(x, y, ended); ended == nil && c.failure != nil && c.failure.ending != nil {
			ended = c.failure
		}
		c.first = cmp.Or(ended, c.first, c.failure)
		c.step(x, y, stepAt(again, i))
	}
	c.failure = c.first
	c.files(a, b, again)
	c.endSection()
	c.traffic(a, b, again)
	c.endSection()
	c.state(a, b, again)
	c.endSection()
	c.calls(a, b, again)
	c.endSection()
	if c.Err != nil {
		return nil, fmt.Errorf("comparing the sides: %w", c.Err)
	}
	if len(c.list) == 0 && !observe.Equal(a, b) {
		return nil, errors.New("the sides differ, but lockstep cannot tell where; please report this as a bug")
	}
	return c.list, nil
}

func stepAt(o *observe.Observation, i int) *observe.Step {
	if o == nil || i >= len(o.Steps) {
		return nil
	}
	return &o.Steps[i]
}

// part returns a field of what may be nil.
func part[Whole, Part any](whole *Whole, field func(*Whole) *Part) *Part {
	if whole == nil {
		return nil
	}
	return field(whole)
}

func (c *comparison) step(a, b, again *observe.Step) {
	at := func(channel string) site { return site{channel: channel, step: a.ID} }
	// An exit is one difference, however many of its fields differ.
	if len(changes(&a.Exit, &b.Exit)) > 0 {
		f := valueFinding(new(a.Exit.String()), new(b.Exit.String()))
		f.identity = []string{exitKey(a.Exit), exitKey(b.Exit)}
		f.Category, f.cause = category(a, b), cause.Versus(f.Oracle, f.Candidate)
		f.Noisy = again != nil && again.Exit != a.Exit
		c.add(at(observe.ChannelExit), f)
	}
	c.endSection()
	c.content(at(observe.ChannelStdout), a.Stdout, b.Stdout, part(again, func(s *observe.Step) *observe.Content { return &s.Stdout }))
	c.endSection()
	// Where both failed, stderr is one message, however many of its lines differ.
	c.oneCause = !succeeded(a) && !succeeded(b)
	c.content(at(observe.ChannelStderr), a.Stderr, b.Stderr, part(again, func(s *observe.Step) *observe.Content { return &s.Stderr }))
	c.endSection()
	c.response(at(observe.ChannelResponse), a, b, again)
	c.endSection()
}

func exitKey(e observe.Exit) string { return fmt.Sprintf("%d %d %s", e.Ending, e.Code, e.Detail) }

func succeeded(s *observe.Step) bool {
	return s.Succeeded || s.Exit == observe.Exit{} && s.Response == nil
}

// category classes a difference in how two steps ended.
func category(a, b *observe.Step) string {
	switch {
	case a.Exit.Ending == observe.TimedOut || b.Exit.Ending == observe.TimedOut:
		return Latency
	case succeeded(a) && !succeeded(b):
		return FalsePositive
	case !succeeded(a) && succeeded(b):
		return FalseNegative
	}
	return Value
}

// unreached reports a step that only one side came to.
func (c *comparison) unreached(a, b *observe.Step, noisy bool) {
	ran := a
	var f finding
	if a != nil {
		f = valueFinding(new(a.Exit.String()), nil)
	} else {
		ran, f = b, valueFinding(nil, new(b.Exit.String()))
	}
	f.identity = append(f.identity, c.contentDigest(ran.Stdout), c.contentDigest(ran.Stderr), c.responseDigest(ran.Response))
	f.Note = "the " + f.Absent + " did not reach this step"
	f.cause, f.Noisy = cause.Named("a step that the "+f.Absent+" did not reach"), noisy
	c.add(site{channel: observe.ChannelExit, step: ran.ID}, f)
	c.endSection()
}

func (c *comparison) response(s site, stepA, stepB, stepAgain *observe.Step) {
	a, b := stepA.Response, stepB.Response
	again := part(stepAgain, func(s *observe.Step) *observe.Response { return s.Response })
	if a == nil && b == nil {
		return
	}
	if a == nil || b == nil {
		f := valueFinding(part(a, describeResponse), part(b, describeResponse))
		f.identity = append(f.identity, c.responseDigest(a), c.responseDigest(b))
		f.cause = cause.Named("none from the " + f.Absent)
		f.Noisy = stepAgain != nil && (again == nil) == (b == nil)
		c.add(s, f)
		return
	}

	compareRecords(c, s, statusLineOf(a), statusLineOf(b), part(again, statusLineOf), func(name string, f *finding) {
		if name == "message" {
			f.cause = c.given.OfLine(f.Oracle, f.Candidate).About(name)
		} else {
			f.Category, f.cause = category(stepA, stepB), cause.Versus(f.Oracle, f.Candidate).About(name)
		}
	})
	c.fields(s, "header", a.Header, b.Header, part(again, func(r *observe.Response) *[]observe.Field { return &r.Header }))
	c.content(s, a.Body, b.Body, part(again, func(r *observe.Response) *observe.Content { return &r.Body }))
	c.fields(s, "trailer", a.Trailer, b.Trailer, part(again, func(r *observe.Response) *[]observe.Field { return &r.Trailer }))
	c.content(s.within("notifications"), a.Notifications, b.Notifications,
		part(again, func(r *observe.Response) *observe.Content { return &r.Notifications }))
}

func describeResponse(r *observe.Response) *string {
	switch {
	case r.Status != 0:
		return new(strconv.Itoa(r.Status))
	case r.Code != "":
		return &r.Code
	}
	return new("a reply")
}

func (c *comparison) responseDigest(r *observe.Response) string {
	if r == nil {
		return ""
	}
	return Fingerprint(strconv.Itoa(r.Status), r.Code, r.Message, fieldsKey(r.Header), fieldsKey(r.Trailer),
		c.contentDigest(r.Body), c.contentDigest(r.Notifications))
}

func (c *comparison) state(a, b, again *observe.Observation) {
	name := func(s *observe.State) string { return s.Name }
	var second map[string]*observe.State
	if again != nil {
		second = index(again.State, name)
	}
	content := func(s *observe.State) *observe.Content { return &s.Content }
	preview := func(s *observe.State) *string { return new(c.preview(s.Content)) }
	for x, y := range byName(a.State, b.State, name) {
		either := cmp.Or(x, y)
		s := site{channel: observe.ChannelState, name: either.Name}.within(either.Name)
		if x != nil && y != nil {
			c.content(s, x.Content, y.Content, part(second[x.Name], content))
			continue
		}
		f := valueFinding(part(x, preview), part(y, preview))
		f.identity = []string{f.presence(), c.contentDigest(either.Content)}
		f.cause = cause.Named(f.presence()).About(s.subject)
		f.Noisy = again != nil && (second[either.Name] == nil) == (y == nil)
		c.add(s, f)
	}
}
