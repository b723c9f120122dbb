package rpcwire

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	// Each layer holds a window in memory, and a peer chooses both numbers.
	maxEncodings  = 4
	maxZstdWindow = 64 << 20
	// Inflate measures anything larger before it makes room for it.
	trustedSize = 4 << 20
)

// TooLargeError says that a message, or what it decompresses to, passed a limit.
type TooLargeError struct {
	Limit int64
}

func (e *TooLargeError) Error() string { return fmt.Sprintf("larger than %d bytes", e.Limit) }

func encodings(list string) []string {
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.ToLower(strings.TrimSpace(name)); name != "" && name != "identity" {
			names = append(names, name)
		}
	}
	return names
}

// IsCompressed reports whether a Content-Encoding value names any encoding.
func IsCompressed(encoding string) bool { return len(encodings(encoding)) > 0 }

// MessageEncodings lists the compressions of an RPC's messages, as a header does.
const MessageEncodings = "gzip,deflate,br,zstd"

// IsMessageEncoding reports whether name is one of those, or stands for none. Unlike HTTP, the
// RPC libraries take one name, in exactly this spelling.
func IsMessageEncoding(name string) bool {
	return name == "" || name == "identity" || slices.Contains(strings.Split(MessageEncodings, ","), name)
}

func unknownEncoding(name string) error {
	return fmt.Errorf("unknown encoding %q; the known ones are gzip, deflate, br and zstd", name)
}

// Decompress undoes a Content-Encoding, which may be a list. Reading fails on a
// stream that is cut short or followed by anything else. Close leaves r open.
func Decompress(encoding string, r io.Reader) (io.ReadCloser, error) {
	names := encodings(encoding)
	if len(names) > maxEncodings {
		return nil, fmt.Errorf("more than %d encodings", maxEncodings)
	}
	stack := &decoderStack{Reader: r}
	for _, name := range slices.Backward(names) {
		if err := stack.push(name); err != nil {
			return nil, errors.Join(err, stack.Close())
		}
	}
	return stack, nil
}

type decoderStack struct {
	io.Reader
	zstd []*zstd.Decoder
}

func (l *decoderStack) push(name string) (err error) {
	source := bufio.NewReader(l.Reader)
	var decoder io.Reader
	switch name {
	case "gzip", "x-gzip":
		decoder, err = gzip.NewReader(source)
	case "deflate":
		// The name means zlib, yet some peers leave its header out.
		if head, _ := source.Peek(2); len(head) == 2 && head[0]&0x0F == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
			decoder, err = zlib.NewReader(source)
		} else {
			decoder = flate.NewReader(source)
		}
	case "br":
		decoder = brotli.NewReader(source)
	case "zstd":
		var d *zstd.Decoder
		d, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err == nil {
			decoder, l.zstd = d, append(l.zstd, d)
		}
	default:
		err = unknownEncoding(name)
	}
	l.Reader = &strictReader{decoder: decoder, source: source}
	return err
}

func (l *decoderStack) Close() error {
	for _, d := range l.zstd {
		d.Close()
	}
	return nil
}

// strictReader makes a decoder fail when it ends before its source does.
type strictReader struct {
	decoder io.Reader
	source  *bufio.Reader
}

func (e *strictReader) Read(p []byte) (int, error) {
	n, err := e.decoder.Read(p)
	if err == io.EOF {
		if _, err = e.source.Peek(1); err == nil {
			err = errors.New("data after the end of the compressed stream")
		}
	}
	return n, err
}

// Inflate decompresses data in memory. Output above limit is only counted, and
// gives a *TooLargeError.
func Inflate(encoding string, data []byte, limit int64) ([]byte, error) {
	var out bytes.Buffer
	size, err := inflate(&out, min(limit, trustedSize), encoding, data, limit)
	if err == nil && size > int64(out.Len()) {
		out.Reset()
		out.Grow(int(size) + bytes.MinRead)
		_, err = inflate(&out, size, encoding, data, limit)
	}
	return out.Bytes(), err
}

// inflate writes the first keep bytes to out, and returns the whole size.
func inflate(out io.Writer, keep int64, encoding string, data []byte, limit int64) (int64, error) {
	r, err := Decompress(encoding, bytes.NewReader(data))
	if err != nil {
		return 0, UnexpectedEOF(err)
	}
	defer r.Close()
	kept, err := io.Copy(out, io.LimitReader(r, keep))
	if err != nil || kept < keep {
		return kept, err
	}
	rest, err := io.Copy(io.Discard, io.LimitReader(r, limit-kept+1))
	if kept+rest > limit {
		err = &TooLargeError{Limit: limit}
	}
	return kept + rest, err
}

// UnexpectedEOF turns io.EOF into io.ErrUnexpectedEOF, for a reader in the middle of something.
func UnexpectedEOF(err error) error {
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Compress applies a Content-Encoding, which may be a list.
func Compress(encoding string, data []byte) ([]byte, error) {
	for _, name := range encodings(encoding) {
		var out bytes.Buffer
		w, err := compressor(name, &out)
		if err != nil {
			return nil, err
		}
		_, err = w.Write(data)
		if err := errors.Join(err, w.Close()); err != nil {
			return nil, err
		}
		data = out.Bytes()
	}
	return data, nil
}

func compressor(name string, out io.Writer) (io.WriteCloser, error) {
	switch name {
	case "gzip", "x-gzip":
		return gzip.NewWriter(out), nil
	case "deflate":
		return zlib.NewWriter(out), nil
	case "br":
		return brotli.NewWriter(out), nil
	case "zstd":
		return zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	}
	return nil, unknownEncoding(name)
}

// InflatedSize returns the size of what r decompresses to, and keeps none of it. A size above
// limit gives a *TooLargeError.
func InflatedSize(encoding string, r io.Reader, limit int64) (int64, error) {
	plain, err := Decompress(encoding, r)
	if err != nil {
		return 0, UnexpectedEOF(err)
	}
	defer plain.Close()
	size, err := io.Copy(io.Discard, io.LimitReader(plain, limit+1))
	if size > limit {
		err = &TooLargeError{Limit: limit}
	}
	return size, err
}
