package observe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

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
	if copyErr != nil {
		err = copyErr
	}
	return blob, err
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
