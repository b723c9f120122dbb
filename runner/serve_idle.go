package runner

import (
	"context"
	"slices"
	"time"

	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// A server may answer first, and call out or write afterwards.
const (
	// freshSettle is how long it must be quiet before its case is over. A reused
	// one gets less, since it is reused for speed, and is watched between cases.
	freshSettle, reusedSettle = 150 * time.Millisecond, 25 * time.Millisecond
	// Some servers are never idle. These bound the wait for one that computes, and for one
	// that keeps calling the stub.
	maxWorkWait, maxCallWait = 2 * time.Second, 5 * time.Second
)

// idleWaiter waits until a long-lived process of the side has nothing to do.
type idleWaiter struct {
	*runState
	conn    *connection
	traffic *trafficLog
	// neverIdle is set once a wait has timed out, so that later ones are skipped.
	neverIdle bool
}

// await waits while the side's long-lived process has work to do, so that a
// slow machine does not decide what is seen of it. It reports whether it waited.
func (w *idleWaiter) await(ctx context.Context) (waited bool) {
	if w.workspace.server == nil && w.conn.stdio == nil || w.neverIdle {
		return false
	}
	deadline := time.Now().Add(maxWorkWait)
	for pause := time.Millisecond; ctx.Err() == nil && w.workspace.box.Activity() == sandbox.Working; pause = min(2*pause, 20*time.Millisecond) {
		if w.neverIdle = time.Now().After(deadline); w.neverIdle {
			return false
		}
		waited = true
		time.Sleep(pause)
	}
	return waited
}

// awaitQuiet waits until the side has neither worked nor called the stub for a while.
func (w *idleWaiter) awaitQuiet(ctx context.Context) {
	w.awaitQuietIn(ctx, func(wait func()) { wait() })
}

// awaitEnd is awaitQuiet after the last step, when the other side may begin.
func (w *idleWaiter) awaitEnd(ctx context.Context) { w.awaitQuietIn(ctx, w.trial.turns.aside) }

func (w *idleWaiter) awaitQuietIn(ctx context.Context, aside func(wait func())) {
	quiet := w.c.Settle
	if quiet == 0 && w.workspace.server != nil {
		// Both sides get the same, or the one with less would seem to do less.
		quiet = reusedSettle
		if slices.ContainsFunc(w.session.sides, func(side *liveSide) bool { return side.config.Serve != nil && !side.reuses() }) {
			quiet = freshSettle
		}
	}
	if quiet == 0 {
		return
	}
	overdue := false
	aside(func() {
		waiting, cancel := context.WithTimeout(ctx, quiet+maxCallWait)
		defer cancel()
		w.await(waiting)
		w.session.cores.lend(func() { w.traffic.stub.Settle(waiting, quiet) })
		for w.await(waiting) {
			w.traffic.stub.Settle(waiting, min(quiet, reusedSettle))
		}
		overdue = waiting.Err() != nil && ctx.Err() == nil
	})
	if overdue {
		w.trial.hint("the %s was still at work %v after a step, and was observed as it was then", w.side.role, quiet+maxCallWait)
	}
}
