package baseline

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
)

// The files of a stored run. Cases are appended as they finish, so that a kill loses none.
const (
	manifestName = "lockstep.store.json"
	journalName  = "cases.jsonl"
	blobsName    = "blobs"
)

// StorePaths returns the files of the stored run in dir, whether they exist or not.
func StorePaths(dir string) []string {
	return []string{filepath.Join(dir, manifestName), filepath.Join(dir, journalName), filepath.Join(dir, blobsName)}
}

// journal is the file of a stored run's cases, a line for each. A later line of a
// case replaces an earlier one.
type journal struct {
	file *os.File

	mu    sync.Mutex
	size  int64
	lines map[string]span
	// err is the first failure to write. Nothing may follow half a line.
	err error
}

// A line is JSON that starts with the checksum of its rest, and then the case's id.
const (
	lineStart = `{"crc32":"%08x",`
	restAt    = len(`{"crc32":"00000000",`)
)

// scan notes the position of each case. A last line without its end was cut off by a
// kill or a full disk, and does not count.
func (j *journal) scan() error {
	j.lines, j.size = map[string]span{}, 0
	reader := bufio.NewReaderSize(j.file, 1<<20)
	for number := 1; ; number++ {
		line, err := reader.ReadBytes('\n')
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		id, ok := idOfLine(line)
		if !ok {
			return fmt.Errorf("line %d of %s has changed since it was written", number, journalName)
		}
		j.lines[id] = span{j.size, int64(len(line))}
		j.size += int64(len(line))
	}
}

func idOfLine(line []byte) (id string, ok bool) {
	if len(line) < restAt || string(line[:restAt]) != fmt.Sprintf(lineStart, crc32.ChecksumIEEE(line[restAt:])) {
		return "", false
	}
	rest, ok := bytes.CutPrefix(line[restAt:], []byte(`"id":`))
	var name text
	if !ok || json.NewDecoder(bytes.NewReader(rest)).Decode(&name) != nil {
		return "", false
	}
	return string(name), true
}

// read returns the last line of a case, or nil.
func (j *journal) read(id string) (*caseLine, error) {
	j.mu.Lock()
	at, ok := j.lines[id]
	j.mu.Unlock()
	if !ok {
		return nil, nil
	}
	data := make([]byte, at.size)
	if _, err := j.file.ReadAt(data, at.offset); err != nil {
		return nil, err
	}
	line := new(caseLine)
	data[restAt-1] = '{'
	return line, unmarshal(data[restAt-1:], line)
}

// append adds a line. A durable one also outlasts a loss of power.
func (j *journal) append(line *caseLine, durable bool) error {
	data, err := marshal(line, "", "")
	if err != nil {
		return err
	}
	rest := append(data[1:], '\n')
	data = append(fmt.Appendf(nil, lineStart, crc32.ChecksumIEEE(rest)), rest...)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		_, j.err = j.file.WriteAt(data, j.size)
	}
	if j.err == nil && durable {
		j.err = j.file.Sync()
	}
	if j.err == nil {
		j.lines[string(line.ID)] = span{j.size, int64(len(data))}
		j.size += int64(len(data))
	}
	return j.err
}

// blobFolder writes each blob once.
type blobFolder struct {
	dir     string
	written sync.Map
}

// write needs no temporary file: no line names a blob before it is whole.
func (f *blobFolder) write(name string, blob observe.Blob) error {
	once, _ := f.written.LoadOrStore(name, sync.OnceValue(func() error {
		path := filepath.Join(f.dir, name)
		if info, err := os.Stat(path); err == nil && info.Size() == blob.Len() {
			return nil
		}
		if err := os.Mkdir(f.dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, blob.Reader())
		return cmp.Or(err, file.Close())
	}))
	err := once.(func() error)()
	// The function would keep the blob in memory.
	f.written.Store(name, func() error { return err })
	return err
}
