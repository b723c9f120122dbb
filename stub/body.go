package stub

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
)

// A body is a request's content, which can be read while it still arrives.
type body struct {
	store *Store

	mu sync.Mutex
	// A store's writer cannot be read until it is closed, so a reader seals what
	// has come into a part, and the next write starts another.
	parts   []observe.Blob
	writer  *observe.Writer
	size    int64
	ended   bool
	fault   string
	err     error
	changed chan struct{}
}

func (b *body) add(p []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writer == nil {
		b.writer = b.store.Writer()
	}
	n, err := b.writer.Write(p)
	b.size += int64(n)
	b.wake()
	return err
}

func (b *body) end(fault string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seal()
	b.ended, b.fault = true, fault
	b.wake()
}

func (b *body) wake() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

func (b *body) seal() {
	if b.writer != nil {
		part, err := b.writer.Blob()
		b.parts, b.writer, b.err = append(b.parts, part), nil, errors.Join(b.err, err)
	}
}

func (b *body) open() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.ended
}

// state returns how much has come, and what is wrong with it if it stops there.
func (b *body) state() (size int64, fault string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		return b.size, faultHungUp
	}
	return b.size, b.fault
}

// snapshot returns all that has come, using store if that must be joined.
func (b *body) snapshot(store *Store) (observe.Blob, error) {
	b.mu.Lock()
	b.seal()
	parts, err := b.parts, b.err
	b.mu.Unlock()
	switch {
	case err != nil || len(parts) == 0:
		return observe.Blob{}, err
	case len(parts) == 1:
		return parts[0], nil
	}
	readers := make([]io.Reader, len(parts))
	for i, part := range parts {
		readers[i] = part.Reader()
	}
	return store.Save(io.MultiReader(readers...))
}

// errQuiet ends a wait for a client that has neither sent more nor finished.
var errQuiet = errors.New("the client is quiet")

// await waits until more than offset bytes have come, and returns io.EOF if they
// never will. With a patience of 0 it waits for as long as ctx lasts.
func (b *body) await(ctx context.Context, offset int64, patience time.Duration) error {
	b.mu.Lock()
	more, ended := b.size > offset, b.ended
	if !more && !ended && b.changed == nil {
		b.changed = make(chan struct{})
	}
	changed := b.changed
	b.mu.Unlock()
	if more {
		return nil
	} else if ended {
		return io.EOF
	}
	var quiet <-chan time.Time
	if patience > 0 {
		quiet = time.After(patience)
	}
	select {
	case <-changed:
		return b.await(ctx, offset, patience)
	case <-quiet:
		return errQuiet
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitEnd reports whether the body ended before the client fell quiet.
func (b *body) awaitEnd(ctx context.Context, patience time.Duration) bool {
	for {
		size, _ := b.state()
		if err := b.await(ctx, size, patience); err != nil {
			return err == io.EOF
		}
	}
}

// A bodyReader follows a body from its start, waiting for what has yet to come.
type bodyReader struct {
	ctx    context.Context
	body   *body
	offset int64
	next   int
	part   io.Reader
}

func (r *bodyReader) Read(p []byte) (int, error) {
	for {
		if r.part != nil {
			n, err := r.part.Read(p)
			r.offset += int64(n)
			if n > 0 || len(p) == 0 {
				return n, nil
			} else if err != io.EOF {
				return 0, err
			}
		}
		if err := r.body.await(r.ctx, r.offset, 0); err != nil {
			if _, fault := r.body.state(); err == io.EOF && fault != "" {
				err = io.ErrUnexpectedEOF
			}
			return 0, err
		}
		if err := r.advance(); err != nil {
			return 0, err
		}
	}
}

func (r *bodyReader) advance() error {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	if r.next == len(r.body.parts) {
		r.body.seal()
	}
	if r.body.err != nil {
		return r.body.err
	}
	r.part = r.body.parts[r.next].Reader()
	r.next++
	return nil
}
