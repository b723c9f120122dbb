package baseline

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
)

// Equal content is stored once. A packer makes a blob of all that is not small, and a
// frozen reference then takes back into its index what only one place uses.

// filesPerList is the mean length of the lists into which a sandbox's files are cut.
const filesPerList = 16

// shareFiles moves runs of files into blobs, since cases with the same fixtures have
// mostly the same files. A path decides by itself whether it ends a run, so one more
// file changes only the run that it is in.
func (p *packer) shareFiles(files []storedFile) (shared []storedFile) {
	start := 0
	for i, f := range files {
		if i < len(files)-1 && crc32.ChecksumIEEE([]byte(f.Path))%filesPerList != 0 {
			continue
		}
		run := files[start : i+1]
		data, err := marshal(run, "", "  ")
		if p.err, start = errors.Join(p.err, err), i+1; len(data) >= sharedBytes {
			run = []storedFile{{Shared: p.blob(observe.NewBlob(data)).Blob}}
		}
		shared = append(shared, run...)
	}
	return shared
}

func (u *unpacker) sharedFiles(shared []storedFile) (files []storedFile) {
	for _, f := range shared {
		run := []storedFile{f}
		if f.Shared != "" {
			data, err := u.blob(storedBlob{Blob: f.Shared}).Bytes()
			run = nil
			u.fail(err)
			u.fail(unmarshal(data, &run))
		}
		files = append(files, run...)
	}
	return files
}

// blobReference finds the name of a list of files, or else of a content. It cannot
// match inside a JSON string, where every quote is escaped.
var blobReference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{\s*"shared":\s*"([0-9a-f]{64})"\s*\}|"blob":\s*"([0-9a-f]{64})"`)
})

// countUses counts the blobs that the JSON of a record names, and once each those
// that its lists of files name.
func countUses(data []byte, uses map[string]int, read func(name string) ([]byte, error)) error {
	if !bytes.Contains(data, []byte(`"shared"`)) && !bytes.Contains(data, []byte(`"blob"`)) {
		return nil
	}
	for _, found := range blobReference().FindAllSubmatch(data, -1) {
		name := string(found[1]) + string(found[2])
		if uses[name]++; uses[name] > 1 || found[1] == nil {
			continue
		}
		list, err := read(name)
		if err == nil {
			err = countUses(list, uses, read)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withUnsharedInline returns a record with the blobs written in that it alone uses,
// so that they can be reviewed there.
func (d *pendingReference) withUnsharedInline(record observe.Blob) ([]byte, error) {
	data, err := record.Bytes()
	if err != nil || len(d.large) == 0 {
		return data, err
	}
	var inline func(reference []byte) []byte
	inline = func(reference []byte) []byte {
		found := blobReference().FindSubmatch(reference)
		name, isList := string(found[1])+string(found[2]), found[1] != nil
		if d.uses[name] > 1 || !isList && d.large[name].Len() > inlineBytes {
			return reference
		}
		content, readErr := d.large[name].Bytes()
		if err = errors.Join(err, readErr); isList {
			return blobReference().ReplaceAllFunc(bytes.Trim(content, "[]"), inline)
		}
		encoded, marshalErr := marshal(text(content), "", "")
		err = errors.Join(err, marshalErr)
		return append([]byte(`"text":`), encoded...)
	}
	var indented bytes.Buffer
	indentErr := json.Indent(&indented, blobReference().ReplaceAllFunc(data, inline), "    ", "  ")
	return indented.Bytes(), errors.Join(err, indentErr)
}

// removeUnusedBlobs removes the blobs that no record names. One that stays does no harm.
func removeUnusedBlobs(dir string, used map[string]int) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if isBlobName(e.Name()) && used[e.Name()] == 0 {
			os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}
