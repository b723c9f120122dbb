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
	if damage == nil && size > uint64(u.limit) {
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

// statedSize returns what the last stream of an xz file unpacks to, by the index at its end.
func statedSize(blob observe.Blob) (size uint64, err error) {
	const footer, longestEnd = 12, 1 << 20
	end, err := blob.Slice(max(blob.Len()-longestEnd, 0), blob.Len()).Bytes()
	if end = bytes.TrimRight(end, "\x00"); err != nil || len(end) < footer || !bytes.HasSuffix(end, []byte("YZ")) {
		return 0, errors.Join(err, io.ErrUnexpectedEOF)
	}
	start := int64(len(end)-footer) - 4*(int64(binary.LittleEndian.Uint32(end[len(end)-8:]))+1)
	if start < 0 || end[start] != 0 {
		return 0, errors.New("no index at the end")
	}
	index := bytes.NewReader(end[start+1:])
	blocks, err := binary.ReadUvarint(index)
	for ; blocks > 0 && err == nil; blocks-- {
		var unpacked uint64
		if _, err = binary.ReadUvarint(index); err == nil {
			unpacked, err = binary.ReadUvarint(index)
		}
		size += unpacked
	}
	return size, err
}
