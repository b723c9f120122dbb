package stub

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Marks stand among the headers of an Exchange, where no real name starts with a
// colon, and say how to play it.
const (
	// markLate says that the client left before the reply came.
	markLate = ":late"
	// markOpen says that the client, not the upstream, cut the reply.
	markOpen = ":open"
	// markBase is the upstream's URL, which the client must see as the stub's.
	markBase = ":base"
	// markRecords says that the body is a stream of JSON messages, each after
	// recordSeparator and its flags in two hex digits.
	markRecords = ":records"
	// markSize is the size of a binary body, which no mask may change.
	markSize = ":size"
)

const recordSeparator = 0x1e

func mark(exchange *Exchange, name string) string { return observe.Lookup(exchange.Header, name) }

// pack puts an RPC's reply in a form that masks can work on: a secret cannot be
// found in a compressed message, nor be replaced behind a length prefix.
func pack(store *Store, exchange *Exchange) error {
	framing, ok := rpcwire.ParseFraming(mark(exchange, "content-type"))
	if !ok || !framing.Enveloped && framing.Codec == rpcwire.CodecJSON {
		return nil
	}
	if framing.Enveloped && !framing.Text {
		asRecords := framing.Codec == rpcwire.CodecJSON
		packed, ok, err := repack(store, exchange.Body, mark(exchange, framing.EncodingHeader()), asRecords)
		if err != nil {
			return err
		}
		if ok {
			exchange.Body = packed
		}
		if ok && asRecords {
			exchange.Header = append(exchange.Header, Field{Name: markRecords, Value: "yes"})
			return nil
		}
	}
	exchange.Header = append(exchange.Header, Field{Name: markSize, Value: strconv.FormatInt(exchange.Body.Len(), 10)})
	return nil
}

// repack reports false for a body that is not made of whole, readable frames.
func repack(store *Store, body observe.Blob, encoding string, asRecords bool) (observe.Blob, bool, error) {
	in, out := body.Reader(), store.Writer()
	for {
		frame, err := rpcwire.ReadFrame(in, codec.MaxDecoded)
		var data []byte
		if err == nil {
			data, err = frame.Payload(encoding, codec.MaxDecoded)
		}
		if err != nil || asRecords && bytes.IndexByte(data, recordSeparator) >= 0 || out.Len() > body.Len()+8*codec.MaxDecoded {
			packed, writeErr := out.Blob()
			return packed, err == io.EOF, writeErr
		}
		const digits = "0123456789abcdef"
		if flags := frame.Flags &^ rpcwire.FlagCompressed; asRecords {
			out.Write(append([]byte{recordSeparator, digits[flags>>4], digits[flags&15]}, data...))
		} else {
			out.Write(rpcwire.AppendFrame(nil, flags, data))
		}
	}
}

// unpack is the inverse of pack.
func unpack(exchange *Exchange) (observe.Blob, error) {
	if size := mark(exchange, markSize); size != "" && size != strconv.FormatInt(exchange.Body.Len(), 10) {
		return observe.Blob{}, errors.New("a mask changed a recorded binary reply, which can no longer be read; answer this method with a route, or run the oracle itself")
	}
	if mark(exchange, markRecords) == "" {
		return exchange.Body, nil
	}
	records, err := exchange.Body.Bytes()
	if err != nil {
		return observe.Blob{}, err
	}
	var frames []byte
	for _, record := range bytes.Split(records, []byte{recordSeparator})[1:] {
		flags, err := strconv.ParseUint(string(record[:min(2, len(record))]), 16, 8)
		if err != nil || len(record) < 2 {
			return observe.Blob{}, errors.New("a recorded stream is damaged; record it again")
		}
		frames = rpcwire.AppendFrame(frames, byte(flags), record[2:])
	}
	return observe.NewBlob(frames), nil
}

// play sends a recorded reply.
func (c *call) play(exchange *Exchange) error {
	content, err := unpack(exchange)
	if err != nil {
		return err
	}
	if mark(exchange, markLate) != "" {
		c.awaitHangUp()
	}
	if exchange.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	size := int64(-1)
	if declared, err := strconv.ParseInt(mark(exchange, "content-length"), 10, 64); err == nil {
		var counted counter
		measure := c.rebaser(exchange, &counted)
		if _, err := io.Copy(measure, content.Reader()); err != nil {
			return err
		}
		measure.Close()
		if size = int64(counted); exchange.Cut {
			size = max(declared, size+1)
		} else if c.record.method == http.MethodHead || !allowsBody(exchange.Status) {
			size = declared
		}
	}
	if content.Len() == 0 && !exchange.Cut {
		// A gRPC status among the headers ends the stream.
		c.awaitRequest(c.session.patience)
	}
	out := c.playHead(exchange, size)
	if _, err := io.Copy(out, content.Reader()); err != nil {
		return err
	}
	out.Close()
	c.playEnd(exchange)
	return nil
}

// playHead sends the status and headers, and returns the writer for the body. A
// negative size is unknown.
func (c *call) playHead(exchange *Exchange, size int64) io.WriteCloser {
	header := c.w.Header()
	for _, f := range exchange.Header {
		if strings.HasPrefix(f.Name, ":") || f.Name == "content-length" {
			continue
		}
		if f.Name == "location" || f.Name == "content-location" {
			f.Value = withoutBasePath(exchange, f.Value)
		}
		var value strings.Builder
		out := c.newRebaser(exchange, &value)
		out.Write([]byte(f.Value))
		out.Close()
		header.Add(f.Name, value.String())
	}
	if size >= 0 {
		header.Set("Content-Length", strconv.FormatInt(size, 10))
	}
	c.record.setReplyInfo(replyInfo{status: exchange.Status})
	c.writeHeader(exchange.Status)
	return c.rebaser(exchange, c)
}

func (c *call) playEnd(exchange *Exchange) {
	if mark(exchange, markOpen) != "" {
		c.playFault(hang, true)
	}
	if c.duplex && (exchange.Body.Len() > 0 || exchange.Cut) {
		c.flush()
		c.awaitRequest(c.session.patience)
	}
	if exchange.Cut {
		c.playFault(truncate, true)
	}
	for _, f := range exchange.Trailer {
		key := http.TrailerPrefix + http.CanonicalHeaderKey(f.Name)
		c.w.Header()[key] = append(c.w.Header()[key], f.Value)
	}
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
