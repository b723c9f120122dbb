package differ

import (
	"bytes"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// failure is a step that succeeded on one side only. The output, files and
// requests that the other side then lacks are effects, not causes of their own.
type failure struct {
	side, step string
	cause      cause.Cause
	// addsMessage is set when the side's stderr differs only by an added error message.
	addsMessage bool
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
		f.cause = cause.Versus(*describeResponse(a.Response), *describeResponse(b.Response)).About("status").In(observe.ChannelResponse)
		return f
	}
	f.cause = cause.Versus(a.Exit.String(), b.Exit.String())
	// Many faults share one exit code, so the error message is part of the cause.
	message, ok := bytes.CutPrefix(c.Head(bad.Stderr.Bytes, textdiff.ChunkBytes), c.Head(good.Stderr.Bytes, textdiff.ChunkBytes))
	if f.addsMessage = ok; ok && bad.Exit.Complete() {
		f.cause = c.given.WithMessage(f.cause, side, string(message))
	}
	f.cause = f.cause.In(observe.ChannelExit)
	return f
}

// explains reports whether a finding is an effect of the failure, which may be nil.
func (f *failure) explains(s site, found finding) bool {
	switch {
	case f == nil:
		return false
	case s.step == f.step && (s.channel == observe.ChannelExit || s.channel == observe.ChannelResponse):
		return true
	case s.step == f.step && s.channel == observe.ChannelStderr && f.addsMessage:
		return true
	}
	return found.lacking == f.side
}
