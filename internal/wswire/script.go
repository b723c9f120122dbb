package wswire

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
)

// Action is one item of a script. One of its fields is set.
type Action struct {
	Send *Message
	// Receive waits for that many more messages, or with All until the peer closes.
	Receive *int
	Pause   time.Duration
	Close   *Close
}

// All is the Receive that waits until the peer closes.
const All = -1

// Message is a message to send, given by one of Text, JSON (JSON text), File and Bytes.
type Message struct {
	Text, JSON, File string
	Bytes            []byte
	// Binary makes it a binary message. Bytes, and a File that is not UTF-8, always are.
	Binary bool
}

// Close is how a connection ends. The code 1005 stands for a close frame without a code,
// and 1006 for no close frame.
type Close struct {
	Code   int
	Reason string
}

// The close codes that have a meaning here.
const (
	CodeNormal    = 1000
	CodeGoingAway = 1001
	CodeNone      = 1005
	CodeDropped   = 1006
)

const maxReason = 123

// Validate reports a close that cannot be sent.
func (c Close) Validate() error {
	switch {
	case (c.Code < 1000 || c.Code > 1014 || c.Code == 1004) && (c.Code < 3000 || c.Code > 4999):
		return remedy.Add(fmt.Errorf("%d is not a WebSocket close code", c.Code), "use 1000 to 1014 (but not 1004), or 3000 to 4999")
	case c.Reason != "" && (c.Code == CodeNone || c.Code == CodeDropped):
		return remedy.Add(fmt.Errorf("the close code %d is not sent, so it has no reason", c.Code), "use another code, such as 1000")
	case len(c.Reason) > maxReason && !placeholder.Has(c.Reason):
		return remedy.Add(fmt.Errorf("a close reason has at most %d bytes", maxReason), "shorten it")
	}
	return nil
}

// Validate reports the first action that cannot be played.
func Validate(actions []Action) error {
	for i, a := range actions {
		err := a.Validate()
		if err == nil && i < len(actions)-1 && (a.Close != nil || a.Receive != nil && *a.Receive == All) {
			err = remedy.Add(errors.New("the connection ends here, but more items follow"), "make it the last")
		}
		if err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

// Validate reports an action that cannot be played.
func (a Action) Validate() error {
	set := 0
	for _, isSet := range []bool{a.Send != nil, a.Receive != nil, a.Pause > 0, a.Close != nil} {
		if isSet {
			set++
		}
	}
	switch {
	case set != 1 || a.Receive != nil && *a.Receive < All:
		return remedy.Add(errors.New("the item does not name one thing to do"), "write {send: TEXT}, {receive: 1} or {pause: 1s}")
	case a.Close != nil:
		return a.Close.Validate()
	case a.Send != nil && a.Send.JSON != "":
		_, err := codec.ParseJSONText(a.Send.JSON, 0)
		return err
	}
	return nil
}

// Data returns the message's JSON, or nil.
func (m *Message) Data() *codec.Value {
	if m == nil || m.JSON == "" {
		return nil
	}
	data, _ := codec.ParseJSONText(m.JSON, 0) // Validate reports the error.
	return data
}

// Script is what one end does.
type Script struct {
	Actions []Action
	// Vars gives the suite's placeholders. Request, if set, stands in for it in all but
	// the name of a file, which a client must not choose.
	Vars, Request placeholder.Vars
	// Waiting, if set, is told when the script begins and ceases to wait for a message.
	Waiting func(bool)
	// Finish, if set, is called after the last action, and may return one more.
	Finish func() *Action
}

// Outcome says how far a script got.
type Outcome struct {
	// Short is set if the connection ended before a message that the script waited for.
	Short bool
	// Closed is set if the script closed the connection.
	Closed bool
}

// Play runs a script, once. It stops where it would wait for a peer that has closed.
// The peer's messages are read from now on, until Done. The error is ctx's, or the suite's.
func (c *Conn) Play(ctx context.Context, s Script) (Outcome, error) {
	go c.read()
	defer close(c.played)
	p := &player{Conn: c, Script: s}
	for i, a := range s.Actions {
		if p.stopped {
			p.Short = p.Short || a.Receive != nil && !p.receive(ctx, *a.Receive)
		} else if err := p.play(ctx, a); err != nil {
			return p.Outcome, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	if !p.stopped && s.Finish != nil {
		if last := s.Finish(); last != nil {
			if err := p.play(ctx, *last); err != nil {
				return p.Outcome, err
			}
		}
	}
	return p.Outcome, ctx.Err()
}

// Pause waits, and reports whether the connection is still open.
func (c *Conn) Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-c.ending:
	case <-ctx.Done():
	}
	select {
	case <-c.ending:
		return false
	default:
		return ctx.Err() == nil
	}
}

type player struct {
	*Conn
	Script
	Outcome
	// awaited counts the messages that the script has asked for.
	awaited int
	stopped bool
}

func (p *player) play(ctx context.Context, a Action) error {
	switch {
	case a.Send != nil:
		return p.send(a.Send)
	case a.Close != nil:
		return p.close(*a.Close)
	case a.Receive != nil:
		p.Short = !p.receive(ctx, *a.Receive)
		p.stopped = p.Short || *a.Receive == All
	default:
		p.stopped = !p.Pause(ctx, a.Pause)
	}
	return nil
}

// receive reports whether the messages came.
func (p *player) receive(ctx context.Context, count int) bool {
	if p.Waiting != nil {
		p.Waiting(true)
		defer p.Waiting(false)
	}
	if count == All || count > math.MaxInt-p.awaited {
		p.awaited = math.MaxInt
	} else {
		p.awaited += count
	}
	for ended := false; len(p.Transcript().Messages) < p.awaited; {
		if ended {
			return count == All
		}
		select {
		case <-p.arrived:
		case <-p.ending:
			ended = true
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// lookup adds ${{ json }}, which is the last message that the script waited for.
func (p *player) lookup(name string) (*codec.Value, bool) {
	kind, path, _ := strings.Cut(name, ".")
	if kind != "json" && p.Request != nil {
		return p.Request(name)
	}
	if p.Vars != nil {
		if value, ok := p.Vars(name); ok {
			return value, true
		}
	}
	if kind != "json" {
		return nil, false
	}
	var last *codec.Value
	if p.awaited > 0 {
		last = p.Transcript().Messages[p.awaited-1].Content(p.socket.Limits.Depth)
	}
	return placeholder.Member(last, path), true
}

func (p *player) send(m *Message) error {
	data, err := p.expand(m)
	if err != nil {
		return err
	}
	kind := websocket.MessageText
	if m.Binary || m.Bytes != nil || !utf8.Valid(data) {
		kind = websocket.MessageBinary
	}
	// It fails only on a connection that has ended, which the transcript shows.
	_ = p.ws.Write(context.Background(), kind, data)
	return nil
}

func (p *player) expand(m *Message) ([]byte, error) {
	switch {
	case m.Bytes != nil:
		return m.Bytes, nil
	case m.JSON != "":
		value, err := placeholder.JSON(m.Data(), p.lookup)
		return cmp.Or(value, codec.NewObject()).AppendJSON(nil), err
	case m.File != "":
		path, err := placeholder.Text(m.File, p.Vars)
		if err != nil {
			return nil, err
		}
		return os.ReadFile(path)
	}
	text, err := placeholder.Text(m.Text, p.lookup)
	return []byte(text), err
}

func (p *player) close(how Close) error {
	reason, err := placeholder.Text(how.Reason, p.lookup)
	if err != nil {
		return err
	}
	// A reason that repeats the peer's words may be too long, which is not the suite's fault.
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
	switch p.Closed, p.stopped = true, true; how.Code {
	case CodeDropped:
		p.link.send(nil, true)
		p.socket.CloseWrite()
	case CodeNone:
		p.link.sendClose(nil)
	default:
		p.link.sendClose(append(binary.BigEndian.AppendUint16(nil, uint16(how.Code)), reason...))
	}
	return nil
}
