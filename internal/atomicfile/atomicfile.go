// Package atomicfile replaces files so that a kill or a full disk leaves the
// old one whole.
package atomicfile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path with data.
func Write(path string, data []byte) error {
	return WriteFunc(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteFunc replaces the file at path with what fill writes. A link keeps
// pointing at the file, and the file keeps its permissions. A device or a pipe
// cannot be replaced, and is written to.
func WriteFunc(path string, fill func(io.Writer) error) error {
	if err := replace(path, fill); err != nil {
		// The temporary name in a path error would only puzzle the reader.
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && filepath.Ext(pathErr.Path) == suffix {
			err = pathErr.Err
		}
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

const suffix = ".lockstep-tmp"

func replace(path string, fill func(io.Writer) error) error {
	old, statErr := os.Stat(path)
	if statErr == nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(buffered(file, fill), file.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	temporary := filepath.Join(filepath.Dir(path), "."+rand.Text()[:12]+suffix)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	if statErr == nil {
		err = file.Chmod(old.Mode().Perm())
	}
	if err == nil {
		err = buffered(file, fill)
	}
	if err == nil {
		err = file.Sync()
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

func buffered(file *os.File, fill func(io.Writer) error) error {
	w := bufio.NewWriterSize(file, 64<<10)
	if err := fill(w); err != nil {
		return err
	}
	return w.Flush()
}
