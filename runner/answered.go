package runner

import (
	"context"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/stub"
)

// JudgeAnswered judges a case of one request that the oracle has already answered.
// The oracle's first run takes that reply in place of sending anything, so the oracle
// is asked again only by a recheck. worker is from 0 to below Options.Jobs, and each
// may judge one case at a time. In the case, ${{ side.origin }} is each side's scheme and host.
func (s *Session) JudgeAnswered(ctx context.Context, worker int, c *cases.Case, answer *stub.Proxied) (r *Result, err error) {
	err = s.workers[worker].try(c, func(t *Trial) {
		t.answer = answer
		r = t.Judge(ctx)
		r.Differences = differ.Fold(r.Differences)
	})
	return r, s.redactError(err)
}

// takeAnswer gives the oracle's first run the reply that the trial came with.
func (c *connection) takeAnswer() {
	t := c.trial
	if t.answer == nil {
		return
	}
	c.bind("side.origin", codec.NewString(c.target.Scheme+"://"+c.target.Host))
	if c.side.role == roleOracle && !t.answerTaken {
		// Rules such as "now" go by the time at which the oracle answered.
		c.o.Facts.Start = t.answer.Started
		c.http.Answered, t.answerTaken = t.answer, true
	}
}
