package runner

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/stub"
)

// An betweenCases is the time between two cases of a reused server. What it does
// then belongs to no case, so the user is told of it.
type betweenCases struct {
	session      *Session
	role, caseID string
	start        time.Time
	stub         *stub.Session
}

func (r *sideRun) watchBetweenCases() (err error) {
	if r.workspace.server == nil || r.workspace.server.death != "" {
		return nil
	}
	i := &betweenCases{session: r.session, role: r.side.role, caseID: r.c.ID, start: time.Now()}
	watch := func(observe.Request, error) { i.report(i.session.strictExit(), "called the stub") }
	if i.stub, err = r.workspace.stub.Begin(nil, stub.Options{Limits: r.session.suite.Limits, Watch: watch}); err == nil {
		r.workspace.betweenCases = i
	}
	return err
}

// report speaks once of each kind of activity, however many cases it follows.
func (i *betweenCases) report(exit int, activity string) {
	if _, told := i.session.lateActivity.LoadOrStore(i.role+" "+activity, true); !told {
		i.session.notify("between-cases", exit,
			"the %s's reused server %s after the case %q was over, and that was not compared; give the case a longer \"settle\"", i.role, activity, i.caseID)
	}
}

func (ws *workspace) endBetweenCases() {
	i := ws.betweenCases
	if i == nil {
		return
	}
	ws.betweenCases = nil
	i.stub.End()
	if death := ws.serverDeath(context.Background()); death != "" {
		i.report(1, "ended"+death)
	}
	if changedSince(i.start, ws.box.Cwd, ws.box.Home) {
		i.report(i.session.strictExit(), "changed a file")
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
