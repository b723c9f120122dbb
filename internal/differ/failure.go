package differ

import (
	"bytes"
	"strings"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// failure is a step that went wrong on one side only: that side failed, or wrote an
// error message. What follows from that is no cause of its own.
type failure struct {
	side, step string
	// ending is the cause that the exit or status gives, and nil if the side only complained.
	ending *cause.Cause
	// addsMessage is set when the side's stderr differs only by an added error message.
	addsMessage bool
	// silent is set if an exit code is all that is known of the failure.
	silent    bool
	complaint *cause.Complaint
	// earlier is the failure of an earlier step that this one follows from.
	earlier *failure
}

// failureOf returns the failure of a step, or nil. first is that of an earlier step.
func (c *comparison) failureOf(a, b *observe.Step, first *failure) *failure {
	stderr := map[string][]byte{oracleSide: c.Head(a.Stderr.Bytes, textdiff.ChunkBytes), candidateSide: c.Head(b.Stderr.Bytes, textdiff.ChunkBytes)}
	f := c.endingOf(a, b, stderr)
	if f == nil {
		return c.complaintOf(a.ID, string(stderr[oracleSide]), string(stderr[candidateSide]))
	}
	good, bad, said := a, b, string(stderr[f.side])
	if f.side == oracleSide {
		good, bad = b, a
	}
	if a.Exit != b.Exit && bad.Exit.Complete() {
		quiet := bytes.Equal(stderr[oracleSide], stderr[candidateSide])
		if f.complaint = c.given.Complaint(f.side, said, string(stderr[otherSide(f.side)]), true); quiet {
			// Some programs write their errors to stdout.
			stdout := func(s *observe.Step) string { return string(c.Head(s.Stdout.Bytes, textdiff.ChunkBytes)) }
			f.complaint = c.given.Complaint(f.side, stdout(bad), stdout(good), false)
		}
		if f.complaint != nil {
			f.complaint.Ending(a.Exit.String() + " vs " + b.Exit.String())
		}
		f.silent = quiet && f.complaint == nil && bad.Exit.Ending == observe.Exited
	} else if bad.Response != nil {
		said = *describeResponse(bad.Response)
	}
	if first != nil && first.side == f.side && first.ending != nil && cause.SaysNotThere(said) && (f.complaint == nil || !f.complaint.Feature) {
		f.earlier = first
	}
	return f
}

func otherSide(side string) string {
	if side == oracleSide {
		return candidateSide
	}
	return oracleSide
}

// endingOf returns the failure of a step that succeeded on one side only.
func (c *comparison) endingOf(a, b *observe.Step, stderr map[string][]byte) *failure {
	broke := func(s *observe.Step) bool { return s.Exit.Ending != observe.Exited }
	bad, side := b, candidateSide
	switch {
	case succeeded(a) && !succeeded(b), !broke(a) && broke(b):
	case !succeeded(a) && succeeded(b), broke(a) && !broke(b):
		bad, side = a, oracleSide
	default:
		return nil
	}
	f := &failure{side: side, step: a.ID}
	if a.Exit == b.Exit {
		if a.Response == nil || b.Response == nil || *describeResponse(a.Response) == *describeResponse(b.Response) {
			return nil
		}
		f.ending = new(cause.Versus(*describeResponse(a.Response), *describeResponse(b.Response)).About("status").In(observe.ChannelResponse))
		return f
	}
	why := cause.Versus(a.Exit.String(), b.Exit.String())
	message, ok := bytes.CutPrefix(stderr[side], stderr[otherSide(side)])
	if f.addsMessage = ok; ok && bad.Exit.Complete() {
		why = c.given.WithMessage(why, side, string(message))
	}
	f.ending = new(why.In(observe.ChannelExit))
	return f
}

// complaintOf returns the failure of a step in which both sides succeeded or both failed.
func (c *comparison) complaintOf(step, oracle, candidate string) *failure {
	if oracle == candidate {
		return nil
	}
	side, complaint := candidateSide, c.given.Complaint(candidateSide, candidate, oracle, false)
	if complaint == nil && strings.Contains(oracle, candidate) {
		side, complaint = oracleSide, c.given.Complaint(oracleSide, oracle, candidate, false)
	}
	if complaint == nil || complaint.Echo {
		return nil
	}
	return &failure{side: side, step: step, complaint: complaint}
}

// cause names the failure as closely as it can.
func (f *failure) cause() cause.Cause {
	switch {
	case f.earlier != nil:
		return f.earlier.cause()
	case f.silent:
		return f.ending.Vague()
	case f.complaint == nil:
		return *f.ending
	case f.complaint.Echo:
		return f.ending.Like(f.complaint.Cause)
	}
	return f.complaint.Cause
}

// ends reports whether a finding is the failure itself, or something that the failed side
// then lacks. The failure may be nil.
func (f *failure) ends(s site, found finding) bool {
	switch {
	case f == nil || f.ending == nil:
		return false
	case s.step == f.step && (s.channel == observe.ChannelExit || s.channel == observe.ChannelResponse):
		return true
	case s.step == f.step && s.channel == observe.ChannelStderr && f.addsMessage:
		return true
	}
	return found.lacking == f.side
}

// explains reports whether a finding follows from the failure, which may be nil. A
// change of wording or layout stays a cause of its own, unless the side skipped part of
// its work for want of a feature.
func (f *failure) explains(s site, found finding) bool {
	if f == nil || f.ends(s, found) {
		return f != nil
	}
	said := f.complaint != nil && !f.complaint.Echo
	switch s.channel {
	case observe.ChannelExit:
		return said && s.step == f.step
	case observe.ChannelStdout:
		if said && f.complaint.Holds(f.textOf(found)) {
			return true
		}
	case observe.ChannelStderr:
		if said && f.complaint.Feature {
			// A side that lacks a feature goes on, so where both wrote a message it is about something else.
			return found.lacking != "" || f.complaint.Holds(f.textOf(found))
		}
		return said && (f.ending != nil || found.lacking == otherSide(f.side) || f.complaint.Holds(f.textOf(found)))
	case observe.ChannelResponse:
		return false
	case observe.ChannelFiles, observe.ChannelState:
		// A side that stops leaves things as they were, which reads as a change.
		if f.ending != nil {
			return true
		}
	}
	return said && (f.complaint.Feature || found.lacking == f.side || found.cause.IsVague())
}

func (f *failure) textOf(found finding) string {
	if f.side == oracleSide {
		return found.Oracle
	}
	return found.Candidate
}

// outlasts reports whether a finding of a later step follows from the failure: lines or
// items that the failed side lacks.
func (f *failure) outlasts(found finding) bool {
	return f != nil && f.ending != nil && found.lacking == f.side && (found.Line > 0 || strings.HasSuffix(found.Path, "]"))
}
