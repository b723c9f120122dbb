package baseline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// draft holds a reference until it is whole. It spools to unlinked files, so a
// freeze that is killed or refused leaves nothing in the suite's folder.
type draft struct {
	store          observe.Store
	mu             sync.Mutex
	records, large map[string]observe.Blob
}

func newDraft() *draft {
	return &draft{records: map[string]observe.Blob{}, large: map[string]observe.Blob{}}
}

func (d *draft) add(id, inputs string, masked *observe.Observation) error {
	var p packer
	data, err := marshal(p.record(inputs, masked), "    ", "  ")
	if err := errors.Join(p.err, err); err != nil {
		return err
	}
	saved, err := d.store.Save(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for name, blob := range p.large {
		if p.large[name], err = d.store.Save(blob.Reader()); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records[id] = saved
	maps.Copy(d.large, p.large)
	return nil
}

// mayReplace refuses to replace a reference without force, or one that a newer
// lockstep wrote. With force, one that is corrupt counts as absent.
func (a *archive) mayReplace(force bool) error {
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
	probe := archive{}
	if version, _ := probe.scan(json.NewDecoder(file)); version > formatVersion {
		return newerError(shown(a.index), version)
	}
	return nil
}

// commit writes the draft. An earlier record of a case that the draft lacks is
// kept if keep says so, and their ids are returned.
func (a *archive) commit(d *draft, oracle runner.SideInfo, force bool, keep func(id string) bool) (kept []string, err error) {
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
	if err := a.writeBlobs(d); err != nil {
		return nil, err
	}
	used := map[string]bool{}
	err = atomicfile.WriteFunc(a.index, func(w io.Writer) error { return a.writeIndex(w, d, oracle, kept, used) })
	if err == nil {
		a.sweep(used)
	}
	return kept, err
}

func (a *archive) writeBlobs(d *draft) error {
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

func (a *archive) writeIndex(w io.Writer, d *draft, oracle runner.SideInfo, kept []string, used map[string]bool) error {
	info, err := marshal(oracle, "  ", "  ")
	if err != nil {
		return err
	}
	program := a.suite.Program
	if command := a.suite.Oracle.Command; program == "" && len(command) > 0 {
		program = filepath.Base(command[0])
	}
	name, err := marshal(program, "", "")
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "{\n  \"version\": %d,\n  \"lockstep\": %q,\n  \"program\": %s,\n  \"oracle\": %s,\n  \"cases\": {", formatVersion, runner.Version(), name, info)
	ids := slices.AppendSeq(slices.Clone(kept), maps.Keys(d.records))
	slices.Sort(ids)
	separator := ""
	for _, id := range ids {
		var data []byte
		if blob, fresh := d.records[id]; fresh {
			data, err = blob.Bytes()
		} else {
			data, err = a.read(a.records[id])
		}
		key, keyErr := marshal(id, "", "")
		if err := errors.Join(err, keyErr); err != nil {
			return err
		}
		// Any string that looks like a blob's name keeps it, which errs on the safe side.
		for word := range bytes.SplitSeq(data, []byte(`"`)) {
			if isBlobName(string(word)) {
				used[string(word)] = true
			}
		}
		fmt.Fprintf(w, "%s\n    %s: %s", separator, key, data)
		separator = ","
	}
	// The writer is buffered, and so repeats here any error that it met above.
	_, err = io.WriteString(w, "\n  }\n}\n")
	return err
}

// sweep removes the blobs that no record names. One that stays does no harm.
func (a *archive) sweep(used map[string]bool) {
	entries, _ := os.ReadDir(a.blobs)
	for _, e := range entries {
		if isBlobName(e.Name()) && !used[e.Name()] {
			os.Remove(filepath.Join(a.blobs, e.Name()))
		}
	}
}
