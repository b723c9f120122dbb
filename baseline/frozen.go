package baseline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// reference is the frozen reference of one suite under one tag: an index that
// holds every case, and beside it a folder of large or repeated contents, named
// by their digests. Replacing the index therefore replaces the whole at once.
type reference struct {
	suite        *cases.Suite
	tag          string
	index, blobs string

	// The rest is set by open. Records are read when their case runs.
	file    *os.File
	oracle  runner.SideInfo
	program string
	records map[string]span
}

// indexed is a record as the index holds it. Older references have no dependencies.
type indexed struct {
	record
	Dependencies map[string]string `json:"dependencies,omitempty"`
	// Prepared is what the other side must start from. A stored run launches none, and so lacks it.
	Prepared *storedPrepared `json:"prepared,omitempty"`
}

// span is the position of a record in the index.
type span struct{ offset, size int64 }

func newReference(suite *cases.Suite, tag string) (*reference, error) {
	unsafe := func(r rune) bool {
		return !('a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._+-", r))
	}
	if tag == "" || len(tag) > 100 || tag[0] == '.' || tag[0] == '-' || strings.ContainsFunc(tag, unsafe) {
		return nil, fmt.Errorf(`%q cannot be a tag, which names a folder: use letters, digits and ". _ + -", as in v1.2`, tag)
	}
	stem := filepath.Join(suite.Dir, frozenName, tag, suiteName(suite))
	return &reference{suite: suite, tag: tag, index: stem + ".json", blobs: stem + ".blobs"}, nil
}

// OpenFrozen returns the side that replays what [Freeze] stored under a tag. It
// can stand as the oracle or as the candidate.
func OpenFrozen(suite *cases.Suite, tag string) (runner.Side, error) {
	a, err := newReference(suite, tag)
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

func (a *reference) otherTags() string {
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
func (a *reference) open() error {
	file, err := os.Open(a.index)
	if err != nil {
		return err
	}
	version, err := a.scan(json.NewDecoder(file))
	switch {
	case version > recordVersion:
		err = newerError(shown(a.index), version, recordVersion)
	case err != nil:
		err = a.corrupt(err)
	case version < 1 || a.records == nil:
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

func (a *reference) corrupt(cause error) error {
	if cause == io.EOF {
		cause = io.ErrUnexpectedEOF
	}
	// The cause is not wrapped: the caller would take a missing blob for a missing tag.
	return fmt.Errorf("%s is corrupt: %v; restore it from version control, or freeze again with --force", shown(a.index), cause)
}

// scan checks the syntax of the whole index, and notes the position of each record.
func (a *reference) scan(decoder *json.Decoder) (version int, err error) {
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
		return fmt.Errorf("an object is expected at byte %d", decoder.InputOffset())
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

func (a *reference) read(at span) ([]byte, error) {
	data := make([]byte, at.size)
	_, err := a.file.ReadAt(data, at.offset)
	return data, err
}

// Info has the digests of the oracle that was frozen.
func (a *reference) Info() runner.SideInfo {
	info := a.oracle
	info.Kind, info.Target = "frozen", "frozen:"+a.tag
	return info
}

// ProgramName is the name by which shell scripts called the oracle. They must
// reach the other side by it, though the oracle is no longer in the suite.
func (a *reference) ProgramName() string { return a.program }

// unfrozenError says that a reference has nothing for the current version of a case.
type unfrozenError string

func (e unfrozenError) Error() string { return string(e) }

func (a *reference) unfrozen(problem string) error {
	return unfrozenError(fmt.Sprintf("%s frozen:%s; freeze again with \"lockstep freeze %[2]s --force\", adding --case for this case alone", problem, a.tag))
}

// Observe returns the stored observation of the trial's case.
func (a *reference) Observe(_ context.Context, t *runner.Trial) (*runner.Observation, error) {
	at, ok := a.records[t.Masker().Text(t.Case().OracleID())]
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
	if inputs != frozenFor.Inputs {
		return nil, a.unfrozen("the case's inputs have changed since")
	}
	if names := changed(a.suite, frozenFor.Dependencies); len(names) > 0 {
		return nil, a.unfrozen("with " + some(names) + ", the case's inputs have changed since")
	}
	return o, nil
}

// load returns a record and its observation.
func (a *reference) load(at span, store *observe.Store) (indexed, *observe.Observation, error) {
	data, err := a.read(at)
	if err != nil {
		return indexed{}, nil, err
	}
	var r indexed
	u := unpacker{blobs: a.blobs, store: store, err: unmarshal(data, &r)}
	o := u.observation(r.record)
	if r.Prepared != nil {
		o.Facts.Prepared = &observe.Prepared{Files: u.files(r.Prepared.Files), Places: unpackPlaces(r.Prepared.Places)}
	}
	if u.err != nil {
		return indexed{}, nil, a.corrupt(u.err)
	}
	return r, o, nil
}

// pendingReference holds a reference until it is whole. It spools to unlinked files, so a
// freeze that is killed or refused leaves nothing in the suite's folder.
type pendingReference struct {
	store          observe.Store
	mu             sync.Mutex
	records, large map[string]observe.Blob
	// uses counts how often records and lists of files name each blob.
	uses map[string]int
}

func newPendingReference() *pendingReference {
	return &pendingReference{records: map[string]observe.Blob{}, large: map[string]observe.Blob{}, uses: map[string]int{}}
}

func (d *pendingReference) add(id, inputs string, dependencies map[string]string, masked *observe.Observation) error {
	var p packer
	r := indexed{record: p.record(inputs, masked), Dependencies: dependencies}
	if made := masked.Facts.Prepared; made != nil {
		r.Prepared = &storedPrepared{p.files(made.Files), packPlaces(made.Places)}
	}
	data, err := marshal(r, "    ", "  ")
	if err := errors.Join(p.err, err); err != nil {
		return err
	}
	saved, err := d.store.Save(bytes.NewReader(data))
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, blob := range p.large {
		if _, known := d.large[name]; !known {
			if d.large[name], err = d.store.Save(blob.Reader()); err != nil {
				return err
			}
		}
	}
	d.records[id] = saved
	return countUses(data, d.uses, func(name string) ([]byte, error) { return d.large[name].Bytes() })
}

// mayReplace refuses to replace a reference without force, or one that a newer
// lockstep wrote. With force, one that is corrupt counts as absent.
func (a *reference) mayReplace(force bool) error {
	entries, _ := os.ReadDir(filepath.Join(a.suite.Dir, frozenName))
	named := func(e fs.DirEntry) bool { return e.Name() == a.tag }
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), a.tag) }); i >= 0 && !slices.ContainsFunc(entries, named) {
		return fmt.Errorf("the tags %s and %s differ only in case, and would share a folder on macOS; choose another tag", a.tag, entries[i].Name())
	}
	if _, err := os.Lstat(a.index); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !force {
		return fmt.Errorf("%s exists: pass --force to replace it, or choose another tag", shown(a.index))
	}
	file, err := os.Open(a.index)
	if err != nil {
		return err
	}
	defer file.Close()
	if version, _ := new(reference).scan(json.NewDecoder(file)); version > recordVersion {
		return newerError(shown(a.index), version, recordVersion)
	}
	return nil
}

// commit writes d. It keeps an earlier record of a case that d lacks if keep says
// so, and returns the ids of those cases.
func (a *reference) commit(d *pendingReference, oracle runner.SideInfo, force bool, keep func(id string) bool) (kept []string, err error) {
	unlock, err := lockFolder(a.suite.Dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := a.mayReplace(force); err != nil {
		return nil, err
	}
	if a.open() == nil {
		defer a.file.Close()
	}
	for id := range a.records {
		if _, fresh := d.records[id]; !fresh && keep(id) {
			kept = append(kept, id)
		}
	}
	slices.Sort(kept)
	if err := os.MkdirAll(filepath.Dir(a.index), 0o777); err != nil {
		return nil, err
	}
	records, used, err := a.finalRecords(d, kept)
	if err != nil {
		return nil, err
	}
	if err := a.writeBlobs(d, used); err != nil {
		return nil, err
	}
	err = atomicfile.WriteFunc(a.index, func(w io.Writer) error { return a.writeIndex(w, records, oracle) })
	if err == nil {
		removeUnusedBlobs(a.blobs, used)
	}
	return kept, err
}

// finalRecords returns the records of d and the earlier ones that are kept, as the
// index will hold them, and the blobs that they name.
func (a *reference) finalRecords(d *pendingReference, kept []string) (records map[string]observe.Blob, used map[string]int, err error) {
	readBlob := func(name string) ([]byte, error) {
		if blob, fresh := d.large[name]; fresh {
			return blob.Bytes()
		}
		return os.ReadFile(filepath.Join(a.blobs, name))
	}
	records, used = map[string]observe.Blob{}, map[string]int{}
	add := func(id string, data []byte, err error) error {
		if err == nil {
			records[id], err = d.store.Save(bytes.NewReader(data))
		}
		return cmp.Or(err, countUses(data, used, readBlob))
	}
	for _, id := range kept {
		data, err := a.read(a.records[id])
		if err := add(id, data, err); err != nil {
			return nil, nil, a.corrupt(err)
		}
	}
	for name, n := range used {
		d.uses[name] += n
	}
	for id, blob := range d.records {
		data, err := d.withUnsharedInline(blob)
		if err := add(id, data, err); err != nil {
			return nil, nil, err
		}
	}
	return records, used, nil
}

func (a *reference) writeBlobs(d *pendingReference, used map[string]int) error {
	maps.DeleteFunc(d.large, func(name string, _ observe.Blob) bool { return used[name] == 0 })
	if len(d.large) == 0 {
		return nil
	}
	if err := os.MkdirAll(a.blobs, 0o777); err != nil {
		return err
	}
	// Git would otherwise change line ends where it is set to, and with them the digests.
	if err := atomicfile.Write(filepath.Join(a.blobs, ".gitattributes"), []byte("* -text\n")); err != nil {
		return err
	}
	for name, blob := range d.large {
		err := atomicfile.WriteFunc(filepath.Join(a.blobs, name), func(w io.Writer) error {
			_, err := io.Copy(w, blob.Reader())
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *reference) writeIndex(w io.Writer, records map[string]observe.Blob, oracle runner.SideInfo) error {
	program := a.suite.Program
	if command := a.suite.Oracle.Command; program == "" && len(command) > 0 {
		program = filepath.Base(command[0])
	}
	info, err := marshal(oracle, "  ", "  ")
	name, nameErr := marshal(program, "", "")
	if err := errors.Join(err, nameErr); err != nil {
		return err
	}
	fmt.Fprintf(w, "{\n  \"version\": %d,\n  \"lockstep\": %q,\n  \"program\": %s,\n  \"oracle\": %s,\n  \"cases\": {", recordVersion, runner.Version(), name, info)
	separator := ""
	for _, id := range slices.Sorted(maps.Keys(records)) {
		data, err := records[id].Bytes()
		key, keyErr := marshal(id, "", "")
		if err := errors.Join(err, keyErr); err != nil {
			return err
		}
		fmt.Fprintf(w, "%s\n    %s: %s", separator, key, data)
		separator = ","
	}
	// The writer is buffered, and so repeats here any error that it met above.
	_, err = io.WriteString(w, "\n  }\n}\n")
	return err
}
