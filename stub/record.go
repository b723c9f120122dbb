package stub

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/wswire"
)

// The faults of a request. They are compared between sides, so they contain no size, address
// or text from a library.
const (
	faultMalformed  = "malformed request"
	faultHeadSize   = "request line and headers over 1 MiB"
	faultHungUp     = "the client did not finish the request"
	faultChunk      = "malformed chunked body"
	faultFrame      = "malformed HTTP/2 frame"
	faultHandshake  = "TLS handshake failed"
	faultUnused     = "no request was sent"
	faultUnread     = "bytes after the last request"
	faultEnvelope   = "broken envelope"
	faultEncoding   = "unknown compression"
	faultCompressed = "broken compression"
	faultNoReply    = "no recorded reply"
	faultLimit      = "limit "
	faultUnreadable = "the body could not be stored"
)

const (
	limitRequests    = "requests"
	limitOutputBytes = "output_bytes"
	limitFileBytes   = "file_bytes"
)

// A record is a request as it arrived. It is decoded only on demand, so that the client does
// not wait for that.
type record struct {
	seq int64
	at  time.Duration
	// broken replaces the other fields when the bytes were not a valid request.
	broken *Request

	method, target, origin string
	// host is the Host header, if it says more than the address that was called.
	host   string
	header http.Header
	body   body

	mu        sync.Mutex
	trailer   http.Header
	replyInfo replyInfo

	// reported is what Take has already returned of an open request.
	reported *reported
}

type replyInfo struct {
	status     int
	unanswered bool
	nearest    string
	fault      string
	// webSocket is set if the request was upgraded.
	webSocket *wswire.Conn
}

type reported struct {
	size  int64
	fault string
}

// extent returns a number that grows with what the client has sent, and whether more may come.
func (r *record) extent() (size int64, open bool) {
	r.mu.Lock()
	conn := r.replyInfo.webSocket
	r.mu.Unlock()
	if conn == nil {
		size, _ = r.body.state()
		return size, r.body.open()
	}
	select {
	case <-conn.Done():
		return int64(len(conn.Transcript().Messages)) + 1, false
	default:
		return int64(len(conn.Transcript().Messages)), true
	}
}

func (s *Session) newRecord(r *http.Request, a *incoming) *record {
	rec := &record{seq: a.seq, method: r.Method, target: r.RequestURI, header: r.Header, origin: a.connInfo.origin()}
	rec.body.store = s.options.Store
	switch {
	case r.Method == http.MethodConnect:
		rec.origin, rec.target = match.Origin("https", r.Host), ""
	case r.URL.Scheme != "" && r.URL.Host != "":
		// A proxy is sent the whole URL, which overrides any Host header.
		rec.target = originForm(rec.target)
		if rec.origin = ""; !a.connInfo.isOwn(r.URL.Host) {
			rec.origin = match.Origin(r.URL.Scheme, r.URL.Host)
		}
	case r.Host == "" || a.connInfo.isOwn(r.Host):
	case match.Origin(a.connInfo.scheme(), r.Host) != rec.origin:
		rec.host = r.Host
	}
	return rec
}

// originForm drops the scheme and host from a request target that has them.
func originForm(target string) string {
	_, rest, ok := strings.Cut(target, "://")
	if !ok || strings.HasPrefix(target, "/") {
		return target
	}
	if start := strings.IndexAny(rest, "/?"); start >= 0 {
		return "/" + strings.TrimPrefix(rest[start:], "/")
	}
	return "/"
}

func (r *record) path() string {
	path, _, _ := strings.Cut(r.target, "?")
	return path
}

func (r *record) query() []Field {
	_, query := splitTarget(r.target)
	return query
}

func splitTarget(target string) (path string, query []Field) {
	path, raw, _ := strings.Cut(target, "?")
	return path, observe.QueryFields(raw)
}

func (r *record) setReplyInfo(o replyInfo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replyInfo = o
}

// keep adds a record, and returns false if that exceeds a limit. The first such request is
// recorded with the name of the limit, and later ones are dropped.
func (s *Session) keep(rec *record, headSize int) bool {
	rec.at = time.Since(s.start)
	if s.options.Watch != nil {
		return true
	}
	s.mu.Lock()
	if s.count < 0 {
		s.mu.Unlock()
		return false
	}
	s.count++
	if s.reached == nil {
		s.reached = map[string]bool{}
	}
	if rec.broken == nil {
		s.reached[rec.origin] = true
	} else if rec.broken.Fault != faultUnused {
		s.reached[rec.broken.Origin] = true
	}
	passed := ""
	if s.count > s.options.Limits.Requests {
		passed = limitRequests
	} else if s.holdInMemory(int64(headSize)) {
		passed = limitOutputBytes
	}
	if passed != "" {
		s.count = -1
		marker := &Request{Method: rec.method, Origin: rec.origin, Path: rec.path(), Fault: faultLimit + passed}
		rec = &record{seq: rec.seq, at: rec.at, broken: marker, body: body{ended: true}}
	}
	s.records = append(s.records, rec)
	s.mu.Unlock()
	if passed != "" {
		s.passLimit(passed)
	}
	return passed == ""
}

// holdInMemory reports whether heads and WebSocket messages have grown too large. They stay
// in memory, so together they count as one body. It needs s.mu.
func (s *Session) holdInMemory(size int64) (tooLarge bool) {
	s.heldBytes += size
	return s.heldBytes > max(s.options.Limits.OutputBytes, observe.DefaultLimits().OutputBytes)
}

// recordBroken records something that could not be read as a request.
func (s *Session) recordBroken(seq int64, request Request) {
	if s.ctx.Err() != nil {
		return
	}
	if seq == 0 {
		seq = s.lastSeq.Add(1)
	}
	size := len(request.Path) + int(request.Body.Bytes.Len())
	for _, f := range slices.Concat(request.Query, request.Header) {
		size += len(f.Name) + len(f.Value)
	}
	rec := &record{seq: seq, broken: &request, body: body{ended: true}}
	s.keep(rec, size)
	s.notifyWatch(rec)
}

// recordUnused records a connection that sent something, but no request: a client that
// checks the certificate after the handshake leaves in this way. Whether a client also opens
// spare connections depends on timing, so each host counts once, and only without other requests.
func (s *Session) recordUnused(client *socket) {
	l := connInfo{socket: client, tunnel: client.tunnel, secure: true}
	request := Request{Method: http.MethodConnect, Origin: l.origin(), Fault: faultUnused}
	s.mu.Lock()
	counts := client.firstSeq() != 0 && s.options.Watch == nil && !s.wasReached(request.Origin) && !slices.Contains(s.unused, request.Origin)
	if counts {
		s.unused = append(s.unused, request.Origin)
	}
	s.mu.Unlock()
	if counts {
		s.recordBroken(client.firstSeq(), request)
	}
}

// wasReached needs s.mu. A tunnel may carry plain HTTP too.
func (s *Session) wasReached(origin string) bool {
	host := strings.TrimPrefix(origin, "https://")
	return s.reached[origin] || s.reached[match.Origin("http", host)] || s.reached["http://"+host+":443"]
}

// notifyWatch passes a finished record to Options.Watch.
func (s *Session) notifyWatch(rec *record) {
	if s.options.Watch == nil {
		return
	}
	request, err := s.decode(rec.body.store, rec, &decodeBudget{})
	if err != nil {
		s.fail(err)
	}
	s.options.Watch(request, nil)
}

// readRefusedHead reads a head that the parser refused. Valid lines become the method, path
// and headers, so that masks and rules apply. The others become the body.
func readRefusedHead(origin, head, fault string) Request {
	request := Request{Origin: origin, Fault: fault, Status: http.StatusBadRequest}
	var rest strings.Builder
	first := true
	for raw := range strings.Lines(head) {
		line := strings.TrimRight(raw, "\r\n")
		name, value, isField := strings.Cut(line, ":")
		switch words := strings.Split(line, " "); {
		case first && len(words) >= 3 && httpguts.ValidHeaderFieldName(words[0]) && strings.HasPrefix(words[len(words)-1], "HTTP/"):
			request.Method = words[0]
			request.Path, request.Query = splitTarget(strings.Join(words[1:len(words)-1], " "))
			if version := words[len(words)-1]; version != "HTTP/1.1" && version != "HTTP/1.0" {
				rest.WriteString(version + "\n")
			}
		case !first && isField && httpguts.ValidHeaderFieldName(name):
			request.Header = append(request.Header, Field{Name: strings.ToLower(name), Value: strings.Trim(value, " \t")})
		case line != "":
			rest.WriteString(raw)
		}
		first = false
	}
	slices.SortStableFunc(request.Header, byName)
	request.Body = observe.Text(rest.String())
	return request
}

func byName(a, b Field) int { return cmp.Compare(a.Name, b.Name) }

// A body is a request's content, which can be read while it still arrives.
type body struct {
	store *Store

	mu sync.Mutex
	// A store's writer cannot be read until it is closed. So a reader closes it and adds it to
	// parts, and the next write starts a new one.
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

// state returns the size so far, and the fault that the body has if no more arrives.
func (b *body) state() (size int64, fault string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		return b.size, faultHungUp
	}
	return b.size, b.fault
}

// snapshot returns the bytes so far. It joins several parts in store.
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

// await waits until more than offset bytes have arrived, and returns io.EOF if they never
// will. With a quietTimeout of 0 it waits until ctx ends.
func (b *body) await(ctx context.Context, offset int64, quietTimeout time.Duration) error {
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
	if quietTimeout > 0 {
		quiet = time.After(quietTimeout)
	}
	select {
	case <-changed:
		return b.await(ctx, offset, quietTimeout)
	case <-quiet:
		return errQuiet
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitEnd reports whether the body ended before the client fell quiet.
func (b *body) awaitEnd(ctx context.Context, quietTimeout time.Duration) bool {
	for {
		size, _ := b.state()
		if err := b.await(ctx, size, quietTimeout); err != nil {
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
