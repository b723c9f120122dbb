package runner

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// cleaner runs the cleanup scripts, and keeps them in the journal until then.
type cleaner struct {
	*runState
	launcher *launcher
	pending  *pendingCleanup
}

func (c *cleaner) writeJournal(forwarded bool) (err error) {
	if len(c.scripts()) == 0 {
		return nil
	}
	c.pending, err = c.session.journal.add(cleanupRecord{
		Version: journalVersion, Case: c.c.ID, Side: c.side.origin, Target: c.side.Info().Target,
		Run: c.session.id, Worker: c.trial.worker.number, Forwarded: forwarded,
	})
	if err != nil {
		return fmt.Errorf("noting the cleanup that will be due: %w", err)
	}
	return nil
}

func (c *cleaner) scripts() []cases.Field {
	return slices.DeleteFunc([]cases.Field{{Name: "cleanup", Value: c.c.Cleanup}, {Name: "the side's cleanup", Value: c.side.config.Cleanup}},
		func(script cases.Field) bool { return script.Value == "" })
}

// run runs the case's cleanup and then the side's. The second runs even if the first
// fails.
func (c *cleaner) run(ctx context.Context) error {
	var errs []error
	for _, script := range c.scripts() {
		// A script stops where it needs a name that has no value: "DELETE /notes/${{ id }}"
		// must never become "DELETE /notes/". The step that failed to capture the name is
		// already reported, so this is only a hint.
		text, values, missing, err := placeholder.Partial(script.Value, c.lookup)
		lack, stopped := errors.AsType[*placeholder.MissingError](err)
		if stopped {
			missing = []string{lack.Name}
		} else if err == nil {
			_, err = c.launcher.runExpanded(ctx, script.Name, text, values)
			stopped = err != nil && len(missing) > 0 && strings.Contains(err.Error(), placeholder.NoValue)
		}
		// A variable that the caller did not set is an error, since no step explains it.
		if stopped && !slices.ContainsFunc(missing, func(name string) bool { return strings.HasPrefix(name, "env.") }) {
			c.trial.hint("%s: %s was never captured, so look for what is left: %v", c.side.role, strings.Join(missing, ", "), err)
			continue
		}
		errs = append(errs, err)
	}
	return errors.Join(append(errs, c.pending.done())...)
}

// Cleanup finishes the cleanups that killed runs of a suite left pending, and
// then runs its leak check. The report has a case for each cleanup.
func Cleanup(ctx context.Context, suite *cases.Suite, options Options) (*Report, error) {
	records := newJournal(suite).abandoned()
	options.Command, options.Jobs = "cleanup", 1
	s, err := newSession(suite, options)
	if err != nil {
		return nil, err
	}
	// A cleanup compares nothing, so it needs only the sides that the suite has.
	for _, origin := range []*string{&s.mode.oracle, &s.mode.candidate} {
		if config, standIn := s.source(*origin); standIn == nil && !isNamed(config) && (*origin == roleOracle || suite.Candidates == nil) {
			*origin = ""
		}
	}
	if err := s.open(ctx); err != nil {
		return nil, s.abandon(err)
	}
	var results []*Result
	for _, path := range records {
		if ctx.Err() != nil {
			break
		}
		if r := s.finishCleanup(ctx, path); r != nil {
			results = append(results, r)
		}
	}
	return s.Finish(ctx, results), nil
}

func (s *Session) finishCleanup(ctx context.Context, path string) *Result {
	pending, record, err := adoptCleanup(path)
	if errors.Is(err, errCleanupTaken) {
		return nil
	}
	r := &Result{ID: path, Verdict: Passed, Differences: []Difference{}}
	if err == nil {
		defer pending.release()
		r.ID = record.Case + " (" + record.Side + ")"
		err = s.redoCleanup(ctx, record, r)
	}
	if err == nil {
		err = pending.done()
	}
	if err != nil {
		r.Verdict = Error
		r.Reason = fmt.Sprintf("%v\nit stays pending until it succeeds, or %s is deleted", err, path)
	}
	return r
}

func (s *Session) redoCleanup(ctx context.Context, record cleanupRecord, r *Result) error {
	at := slices.IndexFunc(s.suite.Cases, func(c *cases.Case) bool { return c.ID == record.Case })
	if at < 0 {
		return fmt.Errorf("the suite no longer has the case %q", record.Case)
	}
	c := s.suite.Cases[at]
	r.Index, r.Family, r.Severity = at, c.Family, c.Severity
	which := slices.IndexFunc(s.sides, func(side *liveSide) bool {
		return side.origin == record.Side && (&Trial{c: c}).uses(side)
	})
	if which < 0 {
		return fmt.Errorf("the suite names no %s: give the one of the killed run with --%[1]s", record.Side)
	}
	side := s.sides[which]
	if target := side.Info().Target; target != record.Target {
		return fmt.Errorf("the killed run's %s was %s, and is now %s: give the same one with --%[1]s", record.Side, record.Target, target)
	}
	var runErr error
	err := s.workers[0].try(c, func(t *Trial) {
		run, err := side.newRun(t)
		if err != nil {
			runErr = err
			return
		}
		run.traffic.resumed, run.traffic.forwarded = true, record.Forwarded
		run.bind("run", codec.NewString(record.Run))
		run.bind("worker", number(record.Worker))
		for name, value := range record.values {
			run.bind(name, value)
		}
		runErr = run.withCleanup(ctx, func(ctx context.Context) error {
			if err := run.files.create(); err != nil || side.config.Serve == nil {
				return err
			}
			return run.launcher.startServer(ctx)
		})
		if runErr == nil && len(t.hints) > 0 && record.withheld {
			runErr = errors.New("it needs a secret capture, and those are not written down")
		}
		r.Hints = t.hints
	})
	return errors.Join(runErr, err)
}

const journalVersion = 1

// The journal has a file for each cleanup that is due, written before anything that it
// would undo. A run locks the file until it has done the cleanup, so an unlocked file
// belongs to a run that was killed.
type journal struct {
	// dirs are beside the suite and, for a suite that is read-only, under the
	// temporary folder.
	dirs   [2]string
	prefix string
}

// cleanupRecord is the first line of a journal file. Each further line is a
// journalCapture.
type cleanupRecord struct {
	Version   int    `json:"version"`
	Case      string `json:"case"`
	Side      string `json:"side"`
	Target    string `json:"target"`
	Run       string `json:"run"`
	Worker    int    `json:"worker"`
	Forwarded bool   `json:"forwarded,omitempty"`

	values map[string]*codec.Value
	// withheld is set when a capture was secret, and so is not among values.
	withheld bool
}

type journalCapture struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value,omitempty"`
}

type pendingCleanup struct{ file *os.File }

var errCleanupTaken = errors.New("another run has taken this cleanup")

func newJournal(suite *cases.Suite) *journal {
	place := sha256.Sum256([]byte(suite.Dir))
	name := sha256.Sum256([]byte(filepath.Base(suite.Path)))
	return &journal{
		dirs: [2]string{
			filepath.Join(suite.Dir, ".lockstep-pending"),
			filepath.Join(os.TempDir(), fmt.Sprintf(".lockstep-pending-%d-%x", os.Getuid(), place[:8])),
		},
		prefix: fmt.Sprintf("%x-", name[:4]),
	}
}

func (j *journal) add(record cleanupRecord) (pending *pendingCleanup, err error) {
	// Each folder is tried twice, as another run may tidy it away in between.
	for _, dir := range []string{j.dirs[0], j.dirs[0], j.dirs[1], j.dirs[1]} {
		if err = os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
			continue
		}
		var file *os.File
		if file, err = os.OpenFile(filepath.Join(dir, j.prefix+rand.Text()[:12]+".jsonl"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			continue
		}
		pending = &pendingCleanup{file}
		if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err == nil {
			err = json.NewEncoder(file).Encode(record)
		}
		if err == nil {
			return pending, nil
		}
		_ = pending.done()
	}
	return nil, err
}

// abandoned returns the files of cleanups that no running lockstep has locked.
func (j *journal) abandoned() []string {
	var paths []string
	for _, dir := range j.dirs {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), j.prefix) {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			pending, _, err := adoptCleanup(path)
			if !errors.Is(err, errCleanupTaken) {
				paths = append(paths, path)
			}
			pending.release()
		}
	}
	return paths
}

// tidy removes the folders if they are empty.
func (j *journal) tidy() {
	for _, dir := range j.dirs {
		_ = syscall.Rmdir(dir)
	}
}

func adoptCleanup(path string) (_ *pendingCleanup, record cleanupRecord, err error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		err = errCleanupTaken
	}
	if err != nil {
		return nil, record, err
	}
	var data []byte
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		data, err = io.ReadAll(file)
	}
	// A file is empty for a moment before its owner locks it, and nothing is due yet.
	if errors.Is(err, syscall.EWOULDBLOCK) || err == nil && len(data) == 0 {
		err = errCleanupTaken
	}
	if err == nil {
		record, err = parseCleanup(data)
	}
	if err != nil {
		file.Close()
		return nil, record, err
	}
	return &pendingCleanup{file}, record, nil
}

func parseCleanup(data []byte) (record cleanupRecord, err error) {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	if err := json.Unmarshal(first, &record); err != nil {
		return record, fmt.Errorf("the record is corrupt: %w", err)
	}
	if record.Version != journalVersion {
		return record, fmt.Errorf("the record has format version %d, and this lockstep reads %d", record.Version, journalVersion)
	}
	record.values = map[string]*codec.Value{}
	for line := range bytes.Lines(rest) {
		var capture journalCapture
		// The kill may have cut the last line short; that name was never used.
		if json.Unmarshal(line, &capture) != nil {
			continue
		}
		if value, err := codec.ParseJSON(capture.Value, observe.DefaultLimits().Depth); err == nil {
			record.values[capture.Name] = value
		} else {
			record.withheld = true
		}
	}
	return record, nil
}

// note adds a capture to the record, leaving out a value that is secret.
func (p *pendingCleanup) note(c observe.Capture, holdsSecret func(string) bool) error {
	if p == nil {
		return nil
	}
	capture := journalCapture{Name: c.Name}
	if text := c.Value.JSON(); !c.Secret && !holdsSecret(text) && json.Valid([]byte(text)) {
		capture.Value = json.RawMessage(text)
	}
	return json.NewEncoder(p.file).Encode(capture)
}

func (p *pendingCleanup) done() error {
	if p == nil {
		return nil
	}
	defer p.release()
	// A cleanup may itself have swept the folder.
	if err := os.Remove(p.file.Name()); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (p *pendingCleanup) release() {
	if p != nil {
		p.file.Close()
	}
}
