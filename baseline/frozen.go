package baseline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// archive is the frozen reference of one suite under one tag: an index that
// holds every case, and beside it a folder of large contents named by their
// digests. Replacing the index therefore replaces the whole at once.
type archive struct {
	suite        *cases.Suite
	tag          string
	index, blobs string

	// The rest is set by open. Records are read when their case runs.
	file    *os.File
	oracle  runner.SideInfo
	program string
	records map[string]span
}

// span is where a record stands in the index.
type span struct{ offset, size int64 }

func newArchive(suite *cases.Suite, tag string) (*archive, error) {
	unsafe := func(r rune) bool {
		return !('a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._+-", r))
	}
	if tag == "" || len(tag) > 100 || tag[0] == '.' || tag[0] == '-' || strings.ContainsFunc(tag, unsafe) {
		return nil, fmt.Errorf(`%q cannot be a tag, which names a folder: use letters, digits and ". _ + -", as in v1.2`, tag)
	}
	stem := filepath.Join(suite.Dir, frozenName, tag, suiteName(suite))
	return &archive{suite: suite, tag: tag, index: stem + ".json", blobs: stem + ".blobs"}, nil
}

// OpenFrozen returns the side that replays what [Freeze] stored under a tag. It
// can stand as the oracle or as the candidate.
func OpenFrozen(suite *cases.Suite, tag string) (runner.Side, error) {
	a, err := newArchive(suite, tag)
	if err != nil {
		return nil, err
	}
	if err = a.open(); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("nothing is frozen as %q (there is no %s): run \"lockstep freeze %[1]s\"%[3]s", tag, shown(a.index), a.otherTags())
	} else if err != nil {
		return nil, err
	}
	return a, nil
}

func (a *archive) otherTags() string {
	root := filepath.Join(a.suite.Dir, frozenName)
	entries, _ := os.ReadDir(root)
	var tags []string
	for _, e := range entries {
		if _, err := os.Stat(filepath.Join(root, e.Name(), filepath.Base(a.index))); err == nil {
			tags = append(tags, e.Name())
		}
	}
	if len(tags) == 0 {
		return ""
	}
	return ", or use one of " + some(tags)
}

// open keeps the index open, so that a run sees one version of it throughout.
func (a *archive) open() error {
	file, err := os.Open(a.index)
	if err != nil {
		return err
	}
	version, err := a.scan(json.NewDecoder(file))
	switch {
	case version > formatVersion:
		err = newerError(shown(a.index), version)
	case err != nil:
		err = a.corrupt(err)
	case version != formatVersion || a.records == nil:
		err = a.corrupt(errors.New(`it lacks its "version" or its "cases"`))
	}
	if err != nil {
		file.Close()
		a.records = nil
		return err
	}
	a.file = file
	return nil
}

func (a *archive) corrupt(cause error) error {
	if cause == io.EOF {
		cause = io.ErrUnexpectedEOF
	}
	// The cause is not wrapped: a blob that is missing is no missing tag.
	return fmt.Errorf("%s is corrupt: %v; restore it from version control, or freeze again with --force", shown(a.index), cause)
}

// scan checks the syntax of the whole index, and notes where each record stands.
func (a *archive) scan(decoder *json.Decoder) (version int, err error) {
	var raw json.RawMessage
	err = eachMember(decoder, func(key string) error {
		switch key {
		case "version":
			return decoder.Decode(&version)
		case "oracle":
			return decoder.Decode(&a.oracle)
		case "program":
			return decoder.Decode(&a.program)
		case "lockstep":
			return decoder.Decode(&raw)
		case "cases":
			a.records = map[string]span{}
			return eachMember(decoder, func(id string) error {
				if _, twice := a.records[id]; twice {
					return fmt.Errorf("the case %q stands twice", id)
				}
				err := decoder.Decode(&raw)
				a.records[id] = span{decoder.InputOffset() - int64(len(raw)), int64(len(raw))}
				return err
			})
		}
		return fmt.Errorf("unknown key %q", key)
	})
	if _, end := decoder.Token(); err == nil && end != io.EOF {
		err = errors.New("text follows its end")
	}
	return version, err
}

// eachMember reads an object, of which visit must read each value.
func eachMember(decoder *json.Decoder, visit func(key string) error) error {
	if token, err := decoder.Token(); err != nil {
		return err
	} else if token != json.Delim('{') {
		return errors.New("an object is expected at byte " + strconv.FormatInt(decoder.InputOffset(), 10))
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if err := visit(key); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

func (a *archive) read(at span) ([]byte, error) {
	data := make([]byte, at.size)
	_, err := a.file.ReadAt(data, at.offset)
	return data, err
}

// Info has the digests of the oracle that was frozen.
func (a *archive) Info() runner.SideInfo {
	info := a.oracle
	info.Kind, info.Target = "frozen", "frozen:"+a.tag
	return info
}

// ProgramName is the name by which shell scripts called the oracle. They must
// reach the other side by it, though the oracle is no longer in the suite.
func (a *archive) ProgramName() string { return a.program }

// unfrozenError says that a reference has nothing for a case as it now stands.
type unfrozenError string

func (e unfrozenError) Error() string { return string(e) }

func (a *archive) unfrozen(problem string) error {
	return unfrozenError(fmt.Sprintf("%s frozen:%s; freeze again with \"lockstep freeze %[2]s --force\", adding --case for this case alone", problem, a.tag))
}

// Observe returns the stored observation of the trial's case.
func (a *archive) Observe(_ context.Context, t *runner.Trial) (*runner.Observation, error) {
	at, ok := a.records[t.Masker().Text(t.Case().ID)]
	if !ok {
		return nil, a.unfrozen("the case is not in")
	}
	frozenFor, o, err := a.load(at, t.Store())
	if err != nil {
		return nil, err
	}
	inputs, err := a.suite.InputDigest(t.Case())
	if err != nil {
		return nil, err
	}
	if inputs != frozenFor {
		return nil, a.unfrozen("the case's inputs have changed since")
	}
	return o, nil
}

// load returns a record's observation, and the digest of the inputs that gave it.
func (a *archive) load(at span, store *observe.Store) (string, *observe.Observation, error) {
	data, err := a.read(at)
	if err != nil {
		return "", nil, err
	}
	var r record
	u := unpacker{blobs: a.blobs, store: store, err: unmarshal(data, &r)}
	o := u.observation(r)
	if u.err != nil {
		return "", nil, a.corrupt(u.err)
	}
	return r.Inputs, o, nil
}
