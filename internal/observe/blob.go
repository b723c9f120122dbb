package observe

import (
	"bytes"
	"fmt"
	"io"
	"os"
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
