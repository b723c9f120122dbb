package runner

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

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
	line, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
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
			_, err = file.Write(append(line, '\n'))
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

func adoptCleanup(path string) (*pendingCleanup, cleanupRecord, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, cleanupRecord{}, errCleanupTaken
	}
	if err != nil {
		return nil, cleanupRecord{}, err
	}
	var data []byte
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		data, err = io.ReadAll(file)
	}
	// A file is empty for a moment before its owner locks it, and nothing is due yet.
	if errors.Is(err, syscall.EWOULDBLOCK) || err == nil && len(data) == 0 {
		err = errCleanupTaken
	}
	var record cleanupRecord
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
func (p *pendingCleanup) note(c observe.Capture, masker *normalize.Masker) error {
	if p == nil {
		return nil
	}
	capture := journalCapture{Name: c.Name}
	if text := c.Value.JSON(); !c.Secret && masker.Text(text) == text && json.Valid([]byte(text)) {
		capture.Value = json.RawMessage(text)
	}
	line, err := json.Marshal(capture)
	if err == nil {
		_, err = p.file.Write(append(line, '\n'))
	}
	return err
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
