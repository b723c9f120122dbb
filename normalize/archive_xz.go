package normalize

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/ulikunitz/xz"

	"github.com/lockstep/lockstep/internal/observe"
)

func (u *unpacker) readXZ(blob observe.Blob) error {
	// The reader is slow, so a file that says it is too large is taken at its word.
	size, damage := statedSize(blob)
	if size > uint64(u.limit) {
		u.err = &observe.LimitError{Key: "output_bytes", Max: u.limit}
		return u.err
	}
	r, err := xz.NewReader(bufio.NewReader(blob.Reader()))
	if err != nil {
		return err
	}
	// The reader does not notice a file that ends after a block.
	return errors.Join(u.add(member{File: observe.File{Type: observe.Regular}}, r), damage)
}

// statedSize returns what an xz file unpacks to, by the index at the end of each stream. With
// an error, it returns the size of the streams that follow the damage.
func statedSize(blob observe.Blob) (size uint64, err error) {
	const header, footer = 12, 12
	for end := blob.Len(); end > 0; {
		const chunk = 4 << 10
		from := max(end-chunk, 0)
		tail, err := blob.Slice(from, end).Bytes()
		if err != nil {
			return size, err
		}
		// Zeros may follow a stream.
		if length := len(bytes.TrimRight(tail, "\x00")); length < len(tail) {
			end = from + int64(length)
			continue
		}
		if len(tail) < footer || !bytes.HasSuffix(tail, []byte("YZ")) {
			return size, io.ErrUnexpectedEOF
		}
		start := end - footer - 4*(int64(binary.LittleEndian.Uint32(tail[len(tail)-8:]))+1)
		if start < header {
			return size, errNoIndex
		}
		packed, unpacked, err := readXZIndex(bufio.NewReader(blob.Slice(start, end-footer).Reader()))
		if err != nil || packed > uint64(start-header) {
			return size, errNoIndex
		}
		size, end = min(size+unpacked, largestXZ), start-header-int64(packed)
	}
	return size, nil
}

var errNoIndex = errors.New("no index at the end of a stream")

// largestXZ keeps sums of sizes from overflowing.
const largestXZ = 1 << 62

// readXZIndex returns the sizes of all the blocks of a stream.
func readXZIndex(index io.ByteReader) (packed, unpacked uint64, err error) {
	next := func() (n uint64) {
		if err == nil {
			n, err = binary.ReadUvarint(index)
		}
		return min(n, largestXZ)
	}
	if next() != 0 {
		return 0, 0, errNoIndex
	}
	for blocks := next(); blocks > 0 && err == nil; blocks-- {
		// A block is padded to a multiple of four bytes.
		packed = min(packed+(next()+3)&^3, largestXZ)
		unpacked = min(unpacked+next(), largestXZ)
	}
	return packed, unpacked, err
}
