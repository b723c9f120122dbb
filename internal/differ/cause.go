package differ

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/observe"
)

const titleBytes = 200

// cause is what differences have in common when one fix would clear them all.
// It is read from one difference, so that its id is the same in every run,
// selection and shard.
type cause struct {
	// key decides what is grouped. title may say more, in the words of one case.
	key, title string
	// fallback and parts are keys too; see Likeness.
	fallback string
	parts    []string
}

func named(text string) cause { return cause{key: text, title: unmarked(text)} }

func versus(oracle, candidate string) cause { return named(oracle + " vs " + candidate) }

// about puts the place before a cause.
func (c cause) about(subject string) cause {
	if subject == "" {
		return c
	}
	placed := cause{key: subject + ": " + c.key, title: unmarked(subject) + ": " + c.title}
	if c.fallback != "" {
		placed.fallback = subject + ": " + c.fallback
	}
	for _, part := range c.parts {
		placed.parts = append(placed.parts, subject+": "+part)
	}
	return placed
}

// after quotes the gist of a line after the words that introduce it.
func (c cause) after(lead string) cause {
	return cause{key: lead + ` "` + c.key + `"`, title: lead + " " + quoted(c.title)}
}

// in completes a cause with its channel.
func (c cause) in(channel string) cause {
	c = c.about(channel)
	c.title = readable([]byte(shorten(c.title, titleBytes)))
	return c
}

func groupID(key string) string { return Fingerprint(key)[:8] }

// explain makes c the cause of d.
func (c cause) explain(d *Difference) {
	d.Group, d.Cause, d.Likeness = groupID(c.key), c.title, nil
	open := strings.Contains(c.key, slotOpen) || c.fallback != "" || len(c.parts) > 0
	// The id is worked out again from the key, so the key must survive a JSON report whole.
	if !open || len(c.key) > 2*titleBytes || !utf8.ValidString(c.key+c.fallback) {
		return
	}
	d.Likeness = &Likeness{Pattern: c.key, Fallback: c.fallback}
	for _, part := range c.parts {
		d.Likeness.Parts = append(d.Likeness.Parts, groupID(part))
	}
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return text[:runeStart(text, limit)] + ellipsis
}

func quoted(text string) string { return `"` + shorten(text, 80) + `"` }

// failure is a step that went well on one side only. The output, files and
// requests that the other side then lacks are effects, not causes of their own.
type failure struct {
	side, step string
	cause      cause
	// complained is set when the side's stderr differs only by its complaint.
	complained bool
}

func (c *comparison) failureOf(a, b *observe.Step) *failure {
	broke := func(s *observe.Step) bool { return s.Exit.Ending != observe.Exited }
	good, bad, side := a, b, candidateSide
	switch {
	case succeeded(a) && !succeeded(b), !broke(a) && broke(b):
	case !succeeded(a) && succeeded(b), broke(a) && !broke(b):
		good, bad, side = b, a, oracleSide
	default:
		return nil
	}
	f := &failure{side: side, step: a.ID}
	if a.Exit == b.Exit {
		if a.Response == nil || b.Response == nil || *describeResponse(a.Response) == *describeResponse(b.Response) {
			return nil
		}
		f.cause = versus(*describeResponse(a.Response), *describeResponse(b.Response)).about("status").in(observe.ChannelResponse)
		return f
	}
	f.cause = versus(a.Exit.String(), b.Exit.String())
	// One exit code stands for many faults, which the message tells apart.
	complaint, ok := bytes.CutPrefix(c.head(bad.Stderr.Bytes, chunkBytes), c.head(good.Stderr.Bytes, chunkBytes))
	if f.complained = ok; ok && bad.Exit.Complete() {
		if gist := c.given.gist(complaintLine(string(complaint))); gist.key != "" {
			f.cause = gist.after(f.cause.key + ", " + side + " says")
		}
	}
	f.cause = f.cause.in(observe.ChannelExit)
	return f
}

// complaintLine returns the line of an error message that says what went
// wrong: the first, or the last of a traceback, which opens with a heading.
func complaintLine(text string) string {
	first := firstLine(text)
	if strings.HasSuffix(first, ":") {
		text = strings.TrimSpace(text)
		return text[strings.LastIndexByte(text, '\n')+1:]
	}
	return first
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(line)
}

// explains reports whether a finding is an effect of the failure, which may be nil.
func (f *failure) explains(s site, found finding) bool {
	switch {
	case f == nil:
		return false
	case s.step == f.step && (s.channel == observe.ChannelExit || s.channel == observe.ChannelResponse):
		return true
	case s.step == f.step && s.channel == observe.ChannelStderr && f.complained:
		return true
	}
	return found.lacking == f.side
}
