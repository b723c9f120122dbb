package observe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// Blob is immutable content, in memory or in a Store's spool. The zero Blob is
// empty.
type Blob struct {
	memory       []byte
	file         *os.File
	offset, size int64
}

// NewBlob wraps data, which must not change afterwards.
func NewBlob(data []byte) Blob { return Blob{memory: data, size: int64(len(data))} }

// Len returns the size in bytes.
func (b Blob) Len() int64 { return b.size }

// Reader returns a new reader over the content.
func (b Blob) Reader() *io.SectionReader {
	if b.file != nil {
		return io.NewSectionReader(b.file, b.offset, b.size)
	}
	return io.NewSectionReader(bytes.NewReader(b.memory), 0, b.size)
}

// Bytes returns the whole content, which the caller must not change. It reads
// a spooled blob into memory, so code that must hold at any size uses Reader.
func (b Blob) Bytes() ([]byte, error) {
	if b.file == nil {
		return b.memory, nil
	}
	data := make([]byte, b.size)
	if _, err := io.ReadFull(b.Reader(), data); err != nil {
		return nil, fmt.Errorf("reading spooled output: %w", err)
	}
	return data, nil
}

// Slice returns the bytes from start up to end, without copying them.
func (b Blob) Slice(start, end int64) Blob {
	if b.file == nil {
		return NewBlob(b.memory[start:end])
	}
	return Blob{file: b.file, offset: b.offset + start, size: end - start}
}

// Head returns the first n bytes, or all of a shorter blob.
func (b Blob) Head(n int64) ([]byte, error) { return b.Slice(0, min(b.size, n)).Bytes() }

// Equal reports whether both hold the same bytes. A blob that cannot be read
// equals nothing, so that the failure surfaces where it is read next.
func (b Blob) Equal(other Blob) bool {
	if b.size != other.size {
		return false
	}
	if b.file == nil && other.file == nil {
		return bytes.Equal(b.memory, other.memory)
	}
	chunk := min(b.size, 256<<10)
	left, right := make([]byte, chunk), make([]byte, chunk)
	a, z := b.Reader(), other.Reader()
	for remaining := b.size; remaining > 0; remaining -= chunk {
		n := min(remaining, chunk)
		if _, err := io.ReadFull(a, left[:n]); err != nil {
			return false
		}
		if _, err := io.ReadFull(z, right[:n]); err != nil || !bytes.Equal(left[:n], right[:n]) {
			return false
		}
	}
	return true
}

const (
	blobMemory  = 1 << 20
	storeMemory = 8 << 20
)

// Store owns the blobs of one case. It keeps small ones in memory and appends
// the rest to unlinked files, which nobody else can open and no crash leaves
// behind. The zero Store is ready to use, from several goroutines at once.
type Store struct {
	mu     sync.Mutex
	held   int64
	spools []*spool
	idle   []*spool
}

// A spool is lent to one Writer at a time, so that a hundred thousand files
// need no more descriptors than there are writers.
type spool struct {
	file *os.File
	end  int64
}

// Writer collects one blob.
type Writer struct {
	store  *Store
	memory []byte
	spool  *spool
	size   int64
	err    error
}

// Writer starts a blob.
func (s *Store) Writer() *Writer { return &Writer{store: s} }

// Save reads r to its end into a blob.
func (s *Store) Save(r io.Reader) (Blob, error) {
	w := s.Writer()
	_, copyErr := io.Copy(w, r)
	blob, err := w.Blob()
	return blob, cmp.Or(copyErr, err)
}

// Close frees the spools. The store's spooled blobs can no longer be read.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, sp := range s.spools {
		errs = append(errs, sp.file.Close())
	}
	s.held, s.spools, s.idle = 0, nil, nil
	return errors.Join(errs...)
}

func (s *Store) reserve(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held+int64(n) > storeMemory {
		return false
	}
	s.held += int64(n)
	return true
}

// borrow lends a spool to a writer that gives up freed bytes of memory.
func (s *Store) borrow(freed int) (*spool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held -= int64(freed)
	if n := len(s.idle); n > 0 {
		sp := s.idle[n-1]
		s.idle = s.idle[:n-1]
		return sp, nil
	}
	file, err := os.CreateTemp("", "lockstep-spool-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	sp := &spool{file: file}
	s.spools = append(s.spools, sp)
	return sp, nil
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.err != nil || len(p) == 0 {
		return 0, w.err
	}
	if w.spool == nil && len(w.memory)+len(p) <= blobMemory && w.store.reserve(len(p)) {
		w.memory = append(w.memory, p...)
	} else if err := w.spill(p); err != nil {
		w.err = fmt.Errorf("spooling output: %w", err)
		return 0, w.err
	}
	w.size += int64(len(p))
	return len(p), nil
}

func (w *Writer) spill(p []byte) (err error) {
	if w.spool == nil {
		if w.spool, err = w.store.borrow(len(w.memory)); err != nil {
			return err
		}
		if _, err = w.spool.file.WriteAt(w.memory, w.spool.end); err != nil {
			return err
		}
		w.memory = nil
	}
	_, err = w.spool.file.WriteAt(p, w.spool.end+w.size)
	return err
}

// Len returns the number of bytes written so far.
func (w *Writer) Len() int64 { return w.size }

// Blob ends the writer and returns what it collected, or the first error that
// it met. It is called once.
func (w *Writer) Blob() (Blob, error) {
	if w.err != nil {
		return Blob{}, w.err
	}
	w.err = os.ErrClosed
	if w.spool == nil {
		return NewBlob(w.memory), nil
	}
	blob := Blob{file: w.spool.file, offset: w.spool.end, size: w.size}
	w.spool.end += w.size
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	w.store.idle = append(w.store.idle, w.spool)
	return blob, nil
}
