package codec

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Event is one block of a stream of server-sent events.
type Event struct {
	Event, ID, Data, Retry string
	// HasData and HasID tell an empty field from none: a client hands on only a
	// block with data, and an empty id resets the last one.
	HasData, HasID bool
	// Ignored holds the lines that are neither a known field nor a comment.
	Ignored []string
}

// AppendEvent appends e as a block with data.
func AppendEvent(out []byte, e Event) []byte {
	field := func(name, value string) { out = append(out, name+": "+value+"\n"...) }
	if e.Event != "" {
		field("event", e.Event)
	}
	if e.ID != "" || e.HasID {
		field("id", e.ID)
	}
	if e.Retry != "" {
		field("retry", e.Retry)
	}
	data := strings.ReplaceAll(strings.ReplaceAll(e.Data, "\r\n", "\n"), "\r", "\n")
	for line := range strings.SplitSeq(data, "\n") {
		field("data", line)
	}
	return append(out, '\n')
}

// EventReader reads server-sent events as they arrive.
type EventReader struct {
	source      *bufio.Reader
	limit, read int64
	line        []byte
	// CR LF is one line end. Waiting for the LF would block, so it is skipped when it comes.
	afterCR bool
	started bool
}

// NewEventReader reads at most limit bytes of r.
func NewEventReader(r io.Reader, limit int64) *EventReader {
	return &EventReader{source: bufio.NewReader(r), limit: limit}
}

// Next returns the next block that holds more than comments. It returns io.EOF
// between blocks, io.ErrUnexpectedEOF inside one, and a *TooLargeError.
func (r *EventReader) Next() (Event, error) {
	var e Event
	var data []byte
	for begun := false; ; {
		line, err := r.readLine()
		if err != nil {
			if begun || len(line) > 0 {
				err = rpcwire.UnexpectedEOF(err)
			}
			return Event{}, err
		}
		if len(line) == 0 && begun {
			e.Data = string(data)
			return e, nil
		}
		if len(line) == 0 || line[0] == ':' {
			continue
		}
		begun = true
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		// A client ignores these, and so keeps the earlier value.
		if string(name) == "id" && e.HasID && bytes.IndexByte(value, 0) >= 0 ||
			string(name) == "retry" && e.Retry != "" && (len(value) == 0 || skipDigits(string(value), 0) < len(value)) {
			name = nil
		}
		switch string(name) {
		case "event":
			e.Event = string(value)
		case "id":
			e.ID, e.HasID = string(value), true
		case "retry":
			e.Retry = string(value)
		case "data":
			if e.HasData {
				data = append(data, '\n')
			}
			data, e.HasData = append(data, value...), true
		default:
			e.Ignored = append(e.Ignored, string(line))
		}
	}
}

func (r *EventReader) readLine() ([]byte, error) {
	r.line = r.line[:0]
	for {
		c, err := r.source.ReadByte()
		if err != nil {
			return r.line, err
		}
		if r.read++; r.read > r.limit {
			return nil, &rpcwire.TooLargeError{Limit: r.limit}
		}
		skip := r.afterCR && c == '\n'
		r.afterCR = c == '\r'
		switch {
		case skip:
		case c != '\r' && c != '\n':
			r.line = append(r.line, c)
		case r.started:
			return r.line, nil
		default:
			r.started = true
			return bytes.TrimPrefix(r.line, []byte(byteOrderMark)), nil
		}
	}
}

func decodeEvents(body []byte, o DecodeOptions) (*Value, error) {
	if !utf8.Valid(body) {
		return nil, errNotUTF8
	}
	r := NewEventReader(bytes.NewReader(body), int64(len(body)))
	list := NewArray()
	for {
		e, err := r.Next()
		if err == io.EOF {
			return list, nil
		}
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, e.value(o.Depth))
	}
}

func (e Event) value(depth int) *Value {
	v := NewObject(Member{"event", NewString(cmp.Or(e.Event, "message"))})
	if e.HasID {
		v.Add("id", NewString(e.ID))
	}
	if e.Retry != "" {
		v.Add("retry", NewString(e.Retry))
	}
	if e.HasData {
		data := NewString(e.Data)
		// Only containers: the text a and the JSON "a" must stay apart.
		if parsed, err := ParseJSONText(e.Data, depth); err == nil && parsed.Kind >= Array {
			data = parsed
		}
		v.Add("data", data)
	}
	if e.Ignored != nil {
		v.Add("ignored", NewString(strings.Join(e.Ignored, "\n")))
	}
	return v
}

// reconcileRetries returns the events b with the spelling that a has for each retry of the same number.
func reconcileRetries(a, b *Value, hide func(kind, path, a, b string)) *Value {
	isNumber := func(v *Value) bool { return v != nil && v.Text != "" && skipDigits(v.Text, 0) == len(v.Text) }
	out := b
	for i := range min(len(a.Items), len(b.Items)) {
		x, y := a.Items[i].Get("retry"), b.Items[i].Get("retry")
		if !isNumber(x) || !isNumber(y) || x.Text == y.Text || strings.TrimLeft(x.Text, "0") != strings.TrimLeft(y.Text, "0") {
			continue
		}
		if out == b {
			out = b.Clone()
		}
		hide(EventSpelling, "$["+strconv.Itoa(i)+"].retry", x.Text, y.Text)
		out.Items[i].Get("retry").Text = x.Text
	}
	return out
}

// CutOpenComment splits a stream of events before a last line that is a comment without an end.
func CutOpenComment(stream []byte) (before, comment []byte) {
	if start := bytes.LastIndexAny(stream, "\r\n") + 1; bytes.HasPrefix(stream[start:], []byte(":")) {
		return stream[:start], stream[start:]
	}
	return stream, nil
}
