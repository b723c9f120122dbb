package runner

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
	"github.com/lockstep/lockstep/stub"
)

// A server may answer first, and call out or write afterwards.
const (
	// freshSettle is how long it must be quiet before its case is over. A reused
	// one gets less, since it is reused for speed, and is watched between cases.
	freshSettle, reusedSettle = 150 * time.Millisecond, 25 * time.Millisecond
	// Some servers never rest. These bound the wait for one that computes, and
	// for one that keeps calling the stub.
	workPatience, callPatience = 2 * time.Second, 5 * time.Second
)

// awaitRest waits while the side's long-lived process has work to do, so that a
// slow machine does not decide what is seen of it. It reports whether it waited.
func (v *visit) awaitRest(ctx context.Context) (waited bool) {
	if v.station.server == nil && v.link.stdio == nil || v.link.restless {
		return false
	}
	deadline := time.Now().Add(workPatience)
	for pause := time.Millisecond; ctx.Err() == nil && v.station.box.Activity() == sandbox.Working; pause = min(2*pause, 20*time.Millisecond) {
		if v.link.restless = time.Now().After(deadline); v.link.restless {
			return false
		}
		waited = true
		time.Sleep(pause)
	}
	return waited
}

// awaitQuiet waits until the side has neither worked nor called the stub for a while.
func (v *visit) awaitQuiet(ctx context.Context) {
	quiet := v.c.Settle
	if quiet == 0 && v.station.server != nil {
		// Both sides get the same, or the one with less would seem to do less.
		quiet = reusedSettle
		if slices.ContainsFunc(v.session.sides, func(side *liveSide) bool { return side.config.Serve != nil && !side.reuses() }) {
			quiet = freshSettle
		}
	}
	if quiet == 0 {
		return
	}
	waiting, cancel := context.WithTimeout(ctx, quiet+callPatience)
	defer cancel()
	v.awaitRest(waiting)
	v.stub.Settle(waiting, quiet)
	for v.awaitRest(waiting) {
		v.stub.Settle(waiting, min(quiet, reusedSettle))
	}
	if waiting.Err() != nil && ctx.Err() == nil {
		v.trial.hint("the %s was still at work %v after a step, and was observed as it was then", v.side.role, quiet+callPatience)
	}
}

// settle lets the side finish what the last step set going, and notes a process
// that did not live through its case.
func (v *visit) settle(ctx context.Context) error {
	v.awaitQuiet(ctx)
	last := &v.o.Steps[len(v.o.Steps)-1]
	if v.link.stdio != nil {
		return v.settleStdio(ctx, last)
	}
	if err := v.gatherLate(); err != nil {
		return err
	}
	srv := v.station.server
	if srv == nil {
		return nil
	}
	v.o.Facts.Log = srv.process.Log()
	if err := lost(srv.process); err != nil {
		return err
	}
	if srv.death = v.station.serverDeath(ctx); srv.death != "" && v.o.Incomplete() == nil {
		last.Exit, last.Succeeded = observe.Exit{Ending: observe.Broken, Detail: "the server ended" + srv.death}, false
	}
	return nil
}

// gatherLate gives the last send step what an MCP server has said unasked since.
func (v *visit) gatherLate() error {
	for i := len(v.o.Steps) - 1; i >= 0 && v.link.greeted; i-- {
		if v.c.Steps[i].Send != nil {
			return v.link.http.Gather(&v.o.Steps[i])
		}
	}
	return nil
}

// settleStdio ends a conversation over standard streams. A process that fails
// before it is hung up on has died; afterwards, its exit code is no part of the case.
func (v *visit) settleStdio(ctx context.Context, last *observe.Step) error {
	process := v.link.process
	v.awaitRest(ctx)
	died := ended(process)
	if !died && v.station.box.Activity() == sandbox.Vacant {
		// The news of its end is on its way.
		select {
		case <-process.Done():
			died = true
		case <-time.After(stopGrace):
		}
	}
	if v.c.Steps[len(v.o.Steps)-1].Send != nil {
		closing, cancel := context.WithTimeout(ctx, stopGrace)
		defer cancel()
		if err := v.link.stdio.Finish(closing, last); err != nil {
			return err
		}
	}
	if err := lost(process); err != nil {
		return err
	}
	v.link.hangUp()
	v.o.Facts.Log = process.Log()
	if died && last.Exit == (observe.Exit{}) && process.Exit() != last.Exit {
		last.Exit, last.Succeeded = process.Exit(), false
	}
	return nil
}

// An interlude is the time between two cases of a reused server. What it does
// then belongs to no case, so the user is told of it.
type interlude struct {
	session      *Session
	role, caseID string
	start        time.Time
	stub         *stub.Session
}

func (v *visit) beginInterlude() (err error) {
	if v.station.server == nil || v.station.server.death != "" {
		return nil
	}
	i := &interlude{session: v.session, role: v.side.role, caseID: v.c.ID, start: time.Now()}
	watch := func(observe.Request, error) { i.tell(i.session.strictExit(), "called the stub") }
	if i.stub, err = v.station.stub.Begin(nil, stub.Options{Limits: v.session.suite.Limits, Watch: watch}); err == nil {
		v.station.interlude = i
	}
	return err
}

// tell speaks once of each kind of deed, however many cases it follows.
func (i *interlude) tell(exit int, deed string) {
	if _, told := i.session.lateDeeds.LoadOrStore(i.role+" "+deed, true); !told {
		i.session.notify("between-cases", exit,
			"the %s's reused server %s after the case %q was over, and that was not compared; give the case a longer \"settle\"", i.role, deed, i.caseID)
	}
}

func (st *station) endInterlude() {
	i := st.interlude
	if i == nil {
		return
	}
	st.interlude = nil
	i.stub.End()
	if death := st.serverDeath(context.Background()); death != "" {
		i.tell(1, "ended"+death)
	}
	if changedSince(i.start, st.box.Cwd, st.box.Home) {
		i.tell(i.session.strictExit(), "changed a file")
	}
}

func changedSince(start time.Time, roots ...string) (changed bool) {
	now := time.Now()
	for _, root := range roots {
		filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil
			}
			if info, err := entry.Info(); err == nil && info.ModTime().After(start) && !info.ModTime().After(now) {
				changed = true
				return fs.SkipAll
			}
			return nil
		})
	}
	return changed
}
