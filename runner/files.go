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

func (v *visit) layFiles() error {
	box := v.station.box
	for _, fixture := range v.c.Fixtures {
		dir, err := placeholder.Text(fixture, v.lookup)
		if err == nil {
			// These two change while the run goes on, and so between the sides.
			err = box.CopyTree(dir, v.session.journal.dirs[0], filepath.Clean(v.session.options.Keep))
		}
		if err != nil {
			return fmt.Errorf("fixtures: %w", err)
		}
	}
	for _, file := range v.c.Files {
		if err := v.layFile(file); err != nil {
			return fmt.Errorf("files: %s: %w", file.Path, err)
		}
	}
	if v.station.server != nil {
		// What a reused server has written keeps its times.
		return nil
	}
	return box.PinTimes()
}

func (v *visit) layFile(file cases.File) error {
	path, err := placeholder.Text(file.Path, v.lookup)
	if err != nil {
		return err
	}
	if file.Link != "" {
		target, err := placeholder.Text(file.Link, v.lookup)
		if err != nil {
			return err
		}
		return v.station.box.Link(path, target)
	}
	content, err := file.Data.Open(v.lookup)
	if err != nil {
		return err
	}
	defer content.Close()
	return v.station.box.Put(path, content, file.Mode)
}

func (v *visit) files() ([]observe.File, error) {
	if !v.sandboxed {
		return nil, nil
	}
	after, err := v.station.box.Snapshot(v.trial.store, v.session.suite.Limits)
	if err != nil || !v.session.comparesChanges() {
		return after, err
	}
	return changes(v.before, after), nil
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
