package runner

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// fileTree creates the case's files in the sandbox, and reads back what is there.
type fileTree struct {
	*runState
	// sandboxed is false when the run does not use the sandbox at all.
	sandboxed bool
	// before is the tree at the first step, when only changes are compared.
	before []observe.File
}

func (f *fileTree) create() error {
	if !f.sandboxed {
		return nil
	}
	pinned, err := f.copyFixtures()
	if err != nil {
		return fmt.Errorf("fixtures: %w", err)
	}
	if err := cmp.Or(f.eachFile(f.createFile), f.eachFile(f.createHardLink)); err != nil {
		return err
	}
	// What a reused server has written keeps its times.
	if f.workspace.server == nil && (!pinned || len(f.c.Files) > 0) {
		if err := f.workspace.box.PinTimes(); err != nil {
			return err
		}
	}
	return f.eachFile(func(path string, file cases.File) error {
		if file.Mtime.IsZero() {
			return nil
		}
		return f.workspace.box.SetTime(path, file.Mtime)
	})
}

func (f *fileTree) eachFile(do func(path string, file cases.File) error) error {
	for _, file := range f.c.Files {
		path, err := placeholder.Text(file.Path, f.lookup)
		if err == nil {
			err = do(path, file)
		}
		if err != nil {
			return fmt.Errorf("files: %s: %w", file.Path, err)
		}
	}
	return nil
}

// copyFixtures reports whether the times of the copies are pinned already.
func (f *fileTree) copyFixtures() (pinned bool, err error) {
	dirs := make([]string, len(f.c.Fixtures))
	for i, fixture := range f.c.Fixtures {
		if dirs[i], err = placeholder.Text(fixture, f.lookup); err != nil {
			return false, err
		}
	}
	// The journal and the --keep folder change between the sides, so they are left out.
	ws, except := f.workspace, []string{f.session.journal.dirs[0], filepath.Clean(f.session.options.Keep)}
	if !f.side.reuses() {
		// The sources are looked at once for each case, unless a script could have changed them.
		recheck := ws.fixturesOf != f.trial || f.side.hasScripts(f.c)
		ws.fixturesOf = f.trial
		return ws.box.UseFixtures(dirs, recheck, except...)
	}
	for _, dir := range dirs {
		if err := ws.box.CopyTree(dir, except...); err != nil {
			return false, err
		}
	}
	return false, nil
}

// watchLimits calls overrun soon after the side's files pass a limit, until stop is called. It
// spends at most a tenth of the time on looking, and none on a side that ends quickly.
func (f *fileTree) watchLimits(overrun func(error)) (stop func()) {
	const pause = 250 * time.Millisecond
	if !f.sandboxed {
		return func() {}
	}
	box, limits, done := f.workspace.box, f.session.suite.Limits, make(chan struct{})
	first := time.AfterFunc(pause, func() {
		for {
			began := time.Now()
			if limit := box.OverLimit(limits); limit != nil {
				overrun(limit)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(max(pause, 10*time.Since(began))):
			}
		}
	})
	return func() {
		first.Stop()
		close(done)
	}
}

func (f *fileTree) createHardLink(path string, file cases.File) error {
	target, err := placeholder.Text(file.HardLink, f.lookup)
	if err != nil || target == "" {
		return err
	}
	return f.workspace.box.HardLink(path, target)
}

func (f *fileTree) createFile(path string, file cases.File) error {
	if file.HardLink != "" {
		return nil
	}
	if file.Link != "" {
		target, err := placeholder.Text(file.Link, f.lookup)
		if err != nil {
			return err
		}
		return f.workspace.box.Link(path, target)
	}
	content, err := file.Data.Open(f.lookup)
	if err != nil {
		return err
	}
	defer content.Close()
	return f.workspace.box.Put(path, content, file.Mode)
}

// readTree reads times and hard links only if a rule asks to compare them.
func (f *fileTree) readTree() ([]observe.File, error) {
	var details sandbox.Details
	for _, rule := range f.c.Normalize {
		details.HardLinks = details.HardLinks || slices.Contains(rule.CompareFiles, observe.DetailHardLinks)
		if slices.Contains(rule.CompareFiles, observe.DetailTime) {
			details.Time = func(t time.Time) string { return observe.FileTime(t, f.o.Facts.Start, time.Now()) }
		}
	}
	return f.workspace.box.SnapshotWith(f.trial.store, f.session.suite.Limits, details)
}

func (f *fileTree) markStart() (err error) {
	if f.sandboxed && f.session.comparesChanges() {
		f.before, err = f.readTree()
	}
	return err
}

func (f *fileTree) snapshot() ([]observe.File, error) {
	if !f.sandboxed {
		return nil, nil
	}
	after, err := f.readTree()
	if err != nil || !f.session.comparesChanges() {
		return after, err
	}
	return changes(f.before, after), nil
}

// changes returns the entries of after that are new or changed, and one for
// each entry of before that is gone.
func changes(before, after []observe.File) []observe.File {
	old := make(map[string]observe.File, len(before))
	for _, file := range before {
		old[file.Path] = file
	}
	var changed []observe.File
	for _, file := range after {
		was, ok := old[file.Path]
		delete(old, file.Path)
		if !ok || !was.Equal(file) {
			changed = append(changed, file)
		}
	}
	for path := range old {
		changed = append(changed, observe.File{Path: path, Type: sandbox.Removed})
	}
	slices.SortFunc(changed, func(a, b observe.File) int { return strings.Compare(a.Path, b.Path) })
	return changed
}
