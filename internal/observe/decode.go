package observe

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Fields lists every header, sorted by name in lower case.
func Fields(h http.Header) []Field {
	if len(h) == 0 {
		return nil
	}
	fields := make([]Field, 0, len(h))
	for name, values := range h {
		name = strings.ToLower(name)
		for _, value := range values {
			fields = append(fields, Field{name, value})
		}
	}
	return sortFields(fields)
}

// Lookup returns the first value of a name, or "".
func Lookup(fields []Field, name string) string {
	for _, f := range fields {
		if strings.EqualFold(f.Name, name) {
			return f.Value
		}
	}
	return ""
}

// QueryFields lists a query's parameters, unescaped and in order. Servers
// disagree on a parameter without "=", and on one with raw non-ASCII text or a
// bad escape; each of those adds a field that tells it from its look-alike.
func QueryFields(rawQuery string) []Field {
	var fields []Field
	for pair := range strings.SplitSeq(rawQuery, "&") {
		if pair == "" {
			continue
		}
		rawName, rawValue, hasValue := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		if nameErr != nil {
			name = rawName
		}
		value, valueErr := url.QueryUnescape(rawValue)
		if valueErr != nil {
			value = rawValue
		}
		fields = append(fields, Field{name, value})
		if nameErr != nil || valueErr != nil || strings.ContainsFunc(pair, func(r rune) bool { return r <= ' ' || r > '~' }) {
			fields = append(fields, Field{"(not escaped)", pair})
		} else if !hasValue {
			fields = append(fields, Field{"(no value)", name})
		}
	}
	return fields
}

// BodyOptions says how to decode a body.
type BodyOptions struct {
	// A zero limit stands for its default.
	Limits Limits
	// If Schema knows Method, which may be a URL path, messages are read as its
	// input, or with Reply as its output.
	Schema *codec.Schema
	Method string
	Reply  bool
}

// DecodeBody decompresses a body and decodes it by its content type. What fails
// to decode stays bytes, with the Format "encoded" if it failed to decompress.
// The error is a *LimitError or one of I/O.
func DecodeBody(store *Store, header []Field, raw Blob, o BodyOptions) (Content, error) {
	limit := o.Limits.OutputBytes
	if limit <= 0 {
		limit = DefaultLimits().OutputBytes
	}
	tooLarge := func() (Content, error) { return Content{Bytes: raw}, &LimitError{Key: "output_bytes", Max: limit} }
	if raw.Len() > limit {
		return tooLarge()
	}
	body := raw
	if encoding := Joined(header, "content-encoding"); raw.Len() > 0 && rpcwire.IsCompressed(encoding) {
		var whole bool
		var err error
		body, whole, err = decompress(store, encoding, raw, limit)
		if _, ok := errors.AsType[*rpcwire.TooLargeError](err); ok {
			return tooLarge()
		}
		if !whole {
			return Content{Bytes: body, Format: "encoded"}, err
		}
	}

	contentType := Lookup(header, "content-type")
	format := codec.FormatOf(contentType)
	asBytes := func() (Content, error) {
		if format != codec.FormatMultipart {
			return Content{Bytes: body}, nil
		}
		fixed, err := fixBoundary(store, contentType, body)
		return Content{Bytes: fixed}, err
	}
	if format == "" || body.Len() > codec.MaxDecoded {
		return asBytes()
	}
	data, err := body.Bytes()
	if err != nil {
		return Content{}, err
	}
	options := codec.DecodeOptions{Depth: o.Limits.Depth, MaxBytes: limit, Schema: o.Schema, Method: o.Method, Reply: o.Reply}
	if framing, ok := rpcwire.ParseFraming(contentType); ok {
		options.MessageEncoding = Lookup(header, framing.EncodingHeader())
	}
	decoded, err := codec.Decode(contentType, data, options)
	if _, ok := errors.AsType[*rpcwire.TooLargeError](err); ok {
		return tooLarge()
	}
	if decoded.Data == nil {
		return asBytes()
	}
	if decoded.Binary {
		return DataContent(decoded.Data, decoded.Format), nil
	}
	return Content{Bytes: body, Data: decoded.Data, Format: decoded.Format}, nil
}

// DataContent returns content whose bytes are data written as JSON.
func DataContent(data *codec.Value, format string) Content {
	return Content{Bytes: NewBlob(data.AppendJSON(nil)), Data: data, Format: format}
}

// Joined returns all values of a header as one list.
func Joined(fields []Field, name string) string {
	var values []string
	for _, f := range fields {
		if f.Name == name {
			values = append(values, f.Value)
		}
	}
	return strings.Join(values, ", ")
}

// decompress marks a body that is not what its header says, or it would equal
// the same bytes sent plain. Of a stream that breaks midway it keeps the part
// that could be read, where masks can see it, and a checksum of the whole.
func decompress(store *Store, encoding string, raw Blob, limit int64) (body Blob, whole bool, err error) {
	w := store.Writer()
	r, cause := rpcwire.Decompress(encoding, raw.Reader())
	if cause == nil {
		_, cause = io.Copy(w, io.LimitReader(r, limit+1))
		r.Close()
	}
	_, failedIO := errors.AsType[*fs.PathError](cause)
	switch {
	case w.Len() > limit:
		err = &rpcwire.TooLargeError{Limit: limit}
	case failedIO:
		err = cause
	case cause == nil:
		whole = true
	case w.Len() == 0:
		fmt.Fprintf(w, "<broken %s>\n", encoding)
		_, err = io.Copy(w, raw.Reader())
	default:
		sum := crc32.NewIEEE()
		_, err = io.Copy(sum, raw.Reader())
		fmt.Fprintf(w, "\n<broken %s: %d bytes, CRC %08x>", encoding, raw.Len(), sum.Sum32())
	}
	body, writeErr := w.Blob()
	return body, whole && writeErr == nil, errors.Join(err, writeErr)
}

// fixBoundary lets a multipart body that stays bytes still be compared whatever its
// boundary. A line that only looks like the stand-in gains a tilde.
func fixBoundary(store *Store, contentType string, body Blob) (Blob, error) {
	const standIn = "--<boundary"
	_, parameters, err := mime.ParseMediaType(contentType)
	delimiter := []byte("--" + parameters["boundary"])
	if err != nil || len(delimiter) == len("--") {
		delimiter = nil
	}
	w := store.Writer()
	in, out := bufio.NewReaderSize(body.Reader(), 64<<10), bufio.NewWriterSize(w, 64<<10)
	for lineStart := true; ; {
		piece, err := in.ReadSlice('\n')
		switch {
		case !lineStart:
		case delimiter != nil && bytes.HasPrefix(piece, delimiter):
			out.WriteString(standIn + ">")
			piece = piece[len(delimiter):]
		case bytes.HasPrefix(piece, []byte(standIn)):
			out.WriteString(standIn + "~")
			piece = piece[len(standIn):]
		}
		out.Write(piece)
		if lineStart = err == nil; err == io.EOF {
			break
		} else if err != nil && err != bufio.ErrBufferFull {
			return Blob{}, err
		}
	}
	flushErr := out.Flush()
	fixed, err := w.Blob()
	return fixed, cmp.Or(flushErr, err)
}
