package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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
	box := f.workspace.box
	for _, fixture := range f.c.Fixtures {
		dir, err := placeholder.Text(fixture, f.lookup)
		if err == nil {
			// The journal and the --keep folder change between the sides, so they are left out.
			err = box.CopyTree(dir, f.session.journal.dirs[0], filepath.Clean(f.session.options.Keep))
		}
		if err != nil {
			return fmt.Errorf("fixtures: %w", err)
		}
	}
	for _, file := range f.c.Files {
		if err := f.createFile(file); err != nil {
			return fmt.Errorf("files: %s: %w", file.Path, err)
		}
	}
	if f.workspace.server != nil {
		// What a reused server has written keeps its times.
		return nil
	}
	return box.PinTimes()
}

func (f *fileTree) createFile(file cases.File) error {
	path, err := placeholder.Text(file.Path, f.lookup)
	if err != nil {
		return err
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

func (f *fileTree) markStart() (err error) {
	if f.sandboxed && f.session.comparesChanges() {
		f.before, err = f.workspace.box.Snapshot(f.trial.store, f.session.suite.Limits)
	}
	return err
}

func (f *fileTree) snapshot() ([]observe.File, error) {
	if !f.sandboxed {
		return nil, nil
	}
	after, err := f.workspace.box.Snapshot(f.trial.store, f.session.suite.Limits)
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
		if !ok || was.Type != file.Type || was.Mode != file.Mode || was.Target != file.Target || !was.Content.Equal(file.Content) {
			changed = append(changed, file)
		}
	}
	for path := range old {
		changed = append(changed, observe.File{Path: path, Type: sandbox.Removed})
	}
	slices.SortFunc(changed, func(a, b observe.File) int { return strings.Compare(a.Path, b.Path) })
	return changed
}
