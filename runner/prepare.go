package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// preparation holds what a case's "prepare" made, for all runs of the case.
type preparation struct{ made *observe.Prepared }

// StartLike makes the trial's runs start from what "prepare" made for o, an earlier run of its case.
func (t *Trial) StartLike(o *Observation) { t.preparation.made = o.Facts.Prepared }

// gitSettings lets "prepare" commit in an empty HOME. Any identity that the case gives comes first.
const gitSettings = "[user]\nname = lockstep\nemail = lockstep@example.com\n[include]\npath = /etc/gitconfig\n"

// createFiles fills the sandbox: with the case's files, or with a copy of what "prepare" made of them.
func (r *sideRun) createFiles(ctx context.Context) error {
	if r.c.Prepare == "" {
		return r.files.create()
	}
	if r.session.comparesChanges() {
		return errors.New(`"prepare" gives each side a fresh copy, and a server with "reuse" keeps its files; use "setup", or remove "reuse"`)
	}
	shared := r.trial.preparation
	var err error
	if shared.made == nil {
		shared.made, err = r.trial.frozenPrepared(ctx)
	}
	if shared.made == nil && err == nil {
		shared.made, err = r.runPrepare(ctx)
	}
	if err != nil {
		return err
	}
	r.o.Facts.Prepared = shared.made
	files, err := relocateFiles(shared.made, r.o.Facts.Places)
	if err == nil {
		err = r.workspace.box.Restore(files)
	}
	if err != nil {
		return fmt.Errorf("copying what prepare made: %w", err)
	}
	return nil
}

// frozenPrepared returns the copy that a frozen side started from, or nil if neither side is frozen.
func (t *Trial) frozenPrepared(ctx context.Context) (*observe.Prepared, error) {
	for _, side := range []Side{t.session.oracle, t.candidateSide()} {
		if _, live := side.(*liveSide); side == nil || live || side.Info().Kind != "frozen" {
			continue
		}
		o, err := side.Observe(ctx, t)
		if err != nil {
			return nil, err
		}
		return o.Facts.Prepared, nil
	}
	return nil, nil
}

// runPrepare leaves the sandbox empty, so that the first side starts from a copy too.
func (r *sideRun) runPrepare(ctx context.Context) (*observe.Prepared, error) {
	if err := r.files.create(); err != nil {
		return nil, err
	}
	box := r.workspace.box
	settings := filepath.Join(box.Bin, "gitconfig")
	if err := replaceEntry(settings, func() error { return os.WriteFile(settings, []byte(gitSettings), 0o644) }); err != nil {
		return nil, err
	}
	var env []string
	if caseVariable(r.c, "GIT_CONFIG_SYSTEM") == (cases.Variable{}) {
		env = []string{"GIT_CONFIG_SYSTEM=" + settings}
	}
	if err := r.runUncompared(ctx, "prepare", r.c.Prepare, env...); err != nil {
		return nil, err
	}
	if err := box.Kill(); err != nil {
		return nil, err
	}
	// New files get an age, in their order, so that none can be taken for one that a side wrote.
	start, end := r.o.Facts.Start, time.Now()
	age := end.Sub(start) + 2*observe.ClockSlack
	files, err := box.SnapshotWith(r.trial.store, r.session.suite.Limits, sandbox.Details{HardLinks: true, Time: func(t time.Time) string {
		if observe.FileTime(t, start, end) == observe.ModifiedNow {
			t = t.Add(-age)
		}
		return t.UTC().Format(time.RFC3339Nano)
	}})
	if err != nil {
		return nil, fmt.Errorf("reading what prepare made: %w", err)
	}
	made := &observe.Prepared{Files: files}
	for _, file := range files {
		text, err := relocatableText(file)
		if err != nil {
			return nil, err
		}
		for _, place := range r.o.Facts.Places {
			if strings.HasPrefix(place.Label, "<") && place.Label != "<run>" && strings.Contains(text, place.Text) && !slices.Contains(made.Places, place) {
				made.Places = append(made.Places, place)
			}
		}
	}
	// The script's calls of the side, and its time, are not part of the run.
	r.launcher.calledByScript, r.o.Facts.Start = false, time.Now()
	if err := box.Reset(); err != nil {
		return nil, err
	}
	// A reset removes the covers of installed programs.
	return made, r.calls.cover()
}

// relocatableText returns a link's target, or a file's content if that is text.
func relocatableText(file observe.File) (string, error) {
	if file.Type != observe.Regular || file.Content.Bytes.Len() > codec.MaxDecoded {
		return file.Target, nil
	}
	data, err := file.Content.Bytes.Bytes()
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return "", err
	}
	return string(data), err
}

// relocateFiles fits prepared files to another sandbox, whose paths their texts and links must name.
func relocateFiles(made *observe.Prepared, now []observe.Place) ([]observe.File, error) {
	move := mover(made.Places, now)
	if move == nil {
		return made.Files, nil
	}
	files := slices.Clone(made.Files)
	for i, file := range files {
		text, err := relocatableText(file)
		if err != nil {
			return nil, err
		}
		if file.Type == observe.Link {
			files[i].Target = move(text)
		} else if text != "" {
			files[i].Content = observe.Text(move(text))
		}
	}
	return files, nil
}

// mover returns a function that rewrites the places of one sandbox as those of another, or nil if none moved.
func mover(then, now []observe.Place) func(string) string {
	var moves []string
	longestFirst := func(a, b observe.Place) int { return len(b.Text) - len(a.Text) }
	for _, old := range slices.SortedStableFunc(slices.Values(then), longestFirst) {
		stays := slices.Contains(now, old)
		if i := slices.IndexFunc(now, func(p observe.Place) bool { return p.Label == old.Label }); i >= 0 && !stays {
			moves = append(moves, old.Text, now[i].Text, url.QueryEscape(old.Text), url.QueryEscape(now[i].Text))
		}
	}
	if moves == nil {
		return nil
	}
	return strings.NewReplacer(moves...).Replace
}
