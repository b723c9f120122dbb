package stub

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
)

// The faults of a request. They are compared, so none holds a size, an address or
// a library's wording.
const (
	faultMalformed  = "malformed request"
	faultHeadSize   = "request line and headers over 1 MiB"
	faultHungUp     = "the client did not finish the request"
	faultChunk      = "malformed chunked body"
	faultFrame      = "malformed HTTP/2 frame"
	faultHandshake  = "TLS handshake failed"
	faultEnvelope   = "broken envelope"
	faultNoReply    = "no recorded reply"
	faultLimit      = "limit "
	faultUnreadable = "the body could not be stored"
)

const (
	limitRequests    = "requests"
	limitOutputBytes = "output_bytes"
	limitFileBytes   = "file_bytes"
)

// A record is a request as it came. Nothing is decoded until someone asks, which
// keeps that work away from the client that is waiting.
type record struct {
	ticket int64
	at     time.Duration
	// broken stands in for all the rest when there was no proper request.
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
}

type reported struct {
	size  int64
	fault string
}

func (s *Session) newRecord(r *http.Request, a *arrival) *record {
	rec := &record{ticket: a.ticket, method: r.Method, target: r.RequestURI, header: r.Header, origin: a.link.origin()}
	rec.body.store = s.options.Store
	switch {
	case r.Method == http.MethodConnect:
		rec.origin, rec.target = match.Origin("https", r.Host), ""
	case r.URL.Scheme != "" && r.URL.Host != "":
		// A proxy is sent the whole URL, which overrides any Host header.
		rec.target = originForm(rec.target)
		if rec.origin = ""; !a.link.isOwn(r.URL.Host) {
			rec.origin = match.Origin(r.URL.Scheme, r.URL.Host)
		}
	case r.Host == "" || a.link.isOwn(r.Host):
	case match.Origin(a.link.scheme(), r.Host) != rec.origin:
		rec.host = r.Host
	}
	return rec
}

// originForm drops the scheme and host from a request target that has them.
func originForm(target string) string {
	if strings.HasPrefix(target, "/") {
		return target
	}
	_, rest, ok := strings.Cut(target, "://")
	if !ok {
		return target
	}
	start := strings.IndexAny(rest, "/?")
	switch {
	case start < 0:
		return "/"
	case rest[start] == '?':
		return "/" + rest[start:]
	}
	return rest[start:]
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

// needsReport reports whether Take has yet to return the record in this form.
func (r *record) needsReport(now reported) bool {
	if r.reported != nil && *r.reported == now {
		return false
	}
	r.reported = &now
	return true
}

// keep adds a record, unless that passes a limit. The first to do so leaves a
// record that names the limit, and later ones leave none.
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
	s.headBytes += int64(headSize)
	passed := ""
	if s.count > s.options.Limits.Requests {
		passed = limitRequests
	} else if s.headBytes > max(s.options.Limits.OutputBytes, observe.DefaultLimits().OutputBytes) {
		// Heads stay in memory, so together they count as one body.
		passed = limitOutputBytes
	}
	if passed != "" {
		s.count = -1
		marker := &Request{Method: rec.method, Origin: rec.origin, Path: rec.path(), Fault: faultLimit + passed}
		rec = &record{ticket: rec.ticket, at: rec.at, broken: marker, body: body{ended: true}}
	}
	s.records = append(s.records, rec)
	s.mu.Unlock()
	if passed != "" {
		s.passLimit(passed)
	}
	return passed == ""
}

// recordBroken records something that could not be read as a request.
func (s *Session) recordBroken(ticket int64, request Request) {
	if s.ctx.Err() != nil {
		return
	}
	if ticket == 0 {
		ticket = s.tickets.Add(1)
	}
	size := len(request.Path) + int(request.Body.Bytes.Len())
	for _, f := range slices.Concat(request.Query, request.Header) {
		size += len(f.Name) + len(f.Value)
	}
	rec := &record{ticket: ticket, broken: &request, body: body{ended: true}}
	s.keep(rec, size)
	s.show(rec)
}

// show passes a record that has been dealt with to Options.Watch.
func (s *Session) show(rec *record) {
	if s.options.Watch == nil {
		return
	}
	request, err := s.decodeInto(rec.body.store, rec, &decodeBudget{})
	if err != nil {
		s.fail(err)
	}
	s.options.Watch(request, nil)
}

// readRefusedHead reads what it can of a head that the parser refused. Lines that are in
// order go where they belong, so that masks and rules find them, and the others
// become the body.
func readRefusedHead(l link, head, fault string) Request {
	request := Request{Origin: l.origin(), Fault: fault, Status: http.StatusBadRequest}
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
