package stub

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// A decodeBudget bounds what many small requests can expand to together.
type decodeBudget struct {
	// stored counts decompressed bytes. parsed estimates the memory of the parsed values.
	stored, parsed int64
	// wasted counts the decompressed bytes that were dropped for exceeding the limit.
	wasted int64
	// spent is the key of the limit that was reached, or empty.
	spent string
}

// decode turns a record into a Request, and keeps its body in store.
func (s *Session) decode(store *Store, rec *record, budget *decodeBudget) (Request, error) {
	if rec.broken != nil {
		request := *rec.broken
		if request.Fault == faultUnread {
			// Lines that are headers stay headers, so that masks apply.
			rest, err := rec.body.snapshot(store)
			text, readErr := rest.Bytes()
			if err = errors.Join(err, readErr); err != nil {
				return request, err
			}
			request = readRefusedHead(request.Origin, string(text), faultUnread)
		}
		request.At = rec.at
		return request, nil
	}
	request := Request{Method: rec.method, Origin: rec.origin, Header: observe.Fields(rec.header), At: rec.at}
	request.Path, request.Query = splitTarget(rec.target)
	if rec.host != "" {
		request.Header = append(request.Header, Field{Name: "host", Value: rec.host})
		slices.SortStableFunc(request.Header, byName)
	}
	_, request.Fault = rec.body.state()
	raw, err := rec.body.snapshot(store)
	rec.mu.Lock()
	o := rec.replyInfo
	request.Trailer = observe.Fields(rec.trailer)
	rec.mu.Unlock()
	request.Status, request.Unanswered, request.Nearest = o.status, o.unanswered, o.nearest

	if o.webSocket != nil {
		s.addTranscript(&request, o.webSocket.Transcript())
		return request, err
	}

	header := request.Header
	if get, ok := parseConnectGet(rec); ok && raw.Len() == 0 {
		request.Query, header, raw = get.query, get.header, observe.NewBlob(get.message)
	} else if raw.Len() == 0 && !isRPCType(rec.header.Get("Content-Type")) {
		header = nil
	}
	if err == nil && header != nil {
		err = s.decodeBody(store, &request, header, raw, budget)
	} else {
		request.Body.Bytes = raw
	}
	if err != nil {
		request.Fault = faultUnreadable
	}
	request.Fault = cmp.Or(request.Fault, o.fault)
	return request, err
}

// isRPCType reports whether an empty body of this type still means something: an
// empty message, or a stream of none.
func isRPCType(contentType string) bool {
	framing, ok := rpcwire.ParseFraming(contentType)
	return ok && (framing.Enveloped || framing.Codec == rpcwire.CodecProto)
}

func (s *Session) decodeBody(store *Store, request *Request, header []Field, raw observe.Blob, budget *decodeBudget) error {
	limits := s.options.Limits
	request.Body.Bytes = raw
	if budget.spent != "" {
		request.Fault = cmp.Or(request.Fault, faultLimit+budget.spent)
		return nil
	}
	schema, err := s.schema()
	if err != nil {
		return err
	}
	content, err := observe.DecodeBody(store, header, raw, observe.BodyOptions{Limits: limits, Schema: schema, Method: request.Path})
	size := content.Bytes.Len()
	if passed, ok := errors.AsType[*observe.LimitError](err); ok {
		// Nothing is lost: the body is compared as it was sent.
		request.Fault = cmp.Or(request.Fault, faultLimit+passed.Key)
		if slices.ContainsFunc(header, namesEncoding) {
			size = limits.OutputBytes
			budget.wasted += size
		}
	} else if err != nil {
		return err
	} else if request.Body = content; content.Data == nil && request.Fault == "" {
		request.Fault = s.envelopeFault(header, content.Bytes)
	}

	if budget.stored += size; content.Data != nil {
		budget.parsed += max(size, valueWeight*countValues(content.Data))
	}
	room := max(limits.OutputBytes, observe.DefaultLimits().OutputBytes)
	if budget.stored > limits.FileBytes {
		budget.spent = limitFileBytes
	} else if budget.parsed > room || budget.wasted > room {
		budget.spent = limitOutputBytes
	}
	if budget.spent != "" {
		s.passLimit(budget.spent)
	}
	return nil
}

func namesEncoding(f Field) bool {
	return (strings.HasSuffix(f.Name, "content-encoding") || f.Name == "grpc-encoding") && rpcwire.IsCompressed(f.Value)
}

// valueWeight is the least that one value of a tree counts for, in bytes: "0,0,0"
// is short as text and large in memory.
const valueWeight = 32

func countValues(v *Value) int64 {
	n := int64(1)
	for _, item := range v.Items {
		n += countValues(item)
	}
	for _, member := range v.Members {
		n += countValues(member.Value)
	}
	return n
}

// A connectGet is a Connect call whose message travels in the query.
type connectGet struct {
	codec   string
	message []byte
	// header describes the message as a body. query has the other parameters, without those that
	// only say how the message is encoded.
	header, query []Field
}

func parseConnectGet(rec *record) (get connectGet, ok bool) {
	if rec.method != http.MethodGet || !strings.Contains(rec.target, "message=") {
		return get, false
	}
	own := map[string]string{}
	for _, f := range rec.query() {
		if _, repeated := own[f.Name]; repeated {
			return get, false
		}
		if f.Name == "message" || f.Name == "compression" || f.Name == "base64" && (f.Value == "0" || f.Value == "1") ||
			f == (Field{Name: "connect", Value: "v1"}) {
			own[f.Name] = f.Value
		} else {
			get.query = append(get.query, f)
		}
	}
	text, ok := own["message"]
	get.codec, get.message = firstValue(get.query, "encoding"), []byte(text)
	if !ok || get.codec != rpcwire.CodecJSON && get.codec != rpcwire.CodecProto {
		return get, false
	}
	var err error
	if own["base64"] == "1" {
		get.message, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	}
	get.header = []Field{{Name: "content-encoding", Value: own["compression"]}, {Name: "content-type", Value: "application/" + get.codec}}
	return get, err == nil
}

// request returns the request as far as it has come. Its body lasts as long as
// the call.
func (c *call) request() Request {
	if c.decoded != nil {
		return *c.decoded
	}
	whole := !c.record.body.open()
	budget := new(decodeBudget)
	if s := c.session; slices.ContainsFunc(observe.Fields(c.record.header), namesEncoding) {
		// A small compressed body can expand hugely. Decode one at a time, with a shared budget.
		s.inflating.Lock()
		defer s.inflating.Unlock()
		if whole && s.options.Watch == nil {
			budget = &s.inflated
		}
	}
	request, err := c.session.decode(&c.scratch, c.record, budget)
	if err != nil {
		c.session.fail(err)
	}
	if whole {
		c.decoded = &request
	}
	return request
}

// message returns the request's data for conditions and templates, or nil. Of a
// stream it is the message with this index, or else the last.
func (c *call) message(index int) *Value {
	if c.isEnveloped() {
		return c.messages().get(index)
	}
	if c.plain == nil {
		content := c.request().Body
		c.plain = &content
		// Accept JSON under any content type: curl -d sends it as a form.
		if content.Format != "json" && content.Bytes.Len() <= codec.MaxDecoded {
			data, _ := content.Bytes.Bytes()
			if value, err := codec.ParseJSON(data, c.session.options.Limits.Depth); err == nil && (content.Data == nil || content.Format == "form") {
				c.plain.Data = value
			}
		}
	}
	return c.plain.Data
}
