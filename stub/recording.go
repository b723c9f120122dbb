package stub

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Marks are extra headers of an Exchange that say how to replay it. Each starts with a colon,
// as no real header does.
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
		if flags := frame.Flags &^ rpcwire.FlagCompressed; asRecords {
			fmt.Fprintf(out, "%c%02x%s", recordSeparator, flags, data)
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
		c.awaitRequest(c.session.quietTimeout)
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
		c.awaitRequest(c.session.quietTimeout)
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

// A rebaser replaces the upstream's URL with the stub's in what passes through
// it. A candidate that followed a link to the upstream would go around the stub,
// and its writes would be real.
type rebaser struct {
	out      io.Writer
	from, to []byte
	// held is input that is not written yet, because it may be the start of from.
	held []byte
	// next is set when out is another rebaser, which must be closed too.
	next *rebaser
}

// rebaser returns the writer for a reply's body, which changes only text.
func (c *call) rebaser(exchange *Exchange, out io.Writer) *rebaser {
	contentType := strings.ToLower(mark(exchange, "content-type"))
	switch format := codec.FormatOf(contentType); {
	case exchange.Status == http.StatusPartialContent:
	case strings.HasPrefix(contentType, "text/"), format == "json", format == "ndjson", format == "xml":
		return c.newRebaser(exchange, out)
	}
	return &rebaser{out: out}
}

func (c *call) newRebaser(exchange *Exchange, out io.Writer) *rebaser {
	own := c.incoming.connInfo.scheme() + "://" + c.incoming.connInfo.socket.LocalAddr().String()
	base := mark(exchange, markBase)
	// PHP, for one, escapes every slash in JSON.
	escape := func(url string) []byte { return []byte(strings.ReplaceAll(url, "/", `\/`)) }
	escaped := &rebaser{out: out, from: escape(base), to: escape(own)}
	return &rebaser{out: escaped, from: []byte(base), to: []byte(own), next: escaped}
}

// withoutBasePath drops the upstream's base path from a reference such as
// /base/notes/1, because the stub adds it to every request.
func withoutBasePath(exchange *Exchange, reference string) string {
	base, err := url.Parse(mark(exchange, markBase))
	if err != nil || base.Path == "" {
		return reference
	}
	switch rest, found := strings.CutPrefix(reference, base.EscapedPath()); {
	case !found || strings.HasPrefix(rest, "//"):
	case rest == "" || rest[0] == '?':
		return "/" + rest
	case rest[0] == '/':
		return rest
	}
	return reference
}

func (r *rebaser) Write(p []byte) (int, error) {
	if len(r.from) == 0 {
		return r.out.Write(p)
	}
	rest := append(r.held, p...)
	var done []byte
	for {
		at := bytes.Index(rest, r.from)
		end := at + len(r.from)
		if at < 0 || end == len(rest) {
			break
		}
		// Port 900 is not the start of port 9000, nor /v1 of /v1beta.
		if next := rest[end]; isAlphanumeric(next) || strings.IndexByte("-_.:@%~", next) >= 0 {
			done = append(done, rest[:end]...)
		} else {
			done = append(append(done, rest[:at]...), r.to...)
		}
		rest = rest[end:]
	}
	keep := min(len(rest), len(r.from))
	for keep > 0 && !bytes.HasPrefix(r.from, rest[len(rest)-keep:]) {
		keep--
	}
	r.held = bytes.Clone(rest[len(rest)-keep:])
	_, err := r.out.Write(append(done, rest[:len(rest)-keep]...))
	return len(p), err
}

func (r *rebaser) Close() error {
	if len(r.held) > 0 {
		if bytes.Equal(r.held, r.from) {
			r.held = r.to
		}
		if _, err := r.out.Write(r.held); err != nil {
			return err
		}
	}
	if r.next != nil {
		return r.next.Close()
	}
	return nil
}

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
