package cases

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/wswire"
	"github.com/lockstep/lockstep/stub"
)

// WebSocket is one connection, from its handshake to its close.
type WebSocket struct {
	Path           string
	Query, Headers []Field
	Subprotocols   []string
	// Messages has no Close: the step closes after the last of them.
	Messages []stub.WebSocketAction
	// Close is nil for the code 1000.
	Close *stub.WebSocketClose
}

// Handshake returns the request that opens the connection, without the protocol's own headers.
func (w *WebSocket) Handshake() *Request {
	r := &Request{Method: "GET", Path: w.Path, Query: w.Query, Headers: w.Headers}
	if len(w.Subprotocols) > 0 {
		r.Headers = append(slices.Clip(r.Headers), Field{Name: "Sec-WebSocket-Protocol", Value: strings.Join(w.Subprotocols, ", ")})
	}
	return r
}

var (
	webSocketKeys     keyTable[WebSocket]
	socketActionKeys  keyTable[wswire.Action]
	socketMessageKeys keyTable[wswire.Message]
	socketCloseKeys   keyTable[wswire.Close]
)

func webSocketKey() keyEntry[Step] {
	subprotocol := textType().reads(func(d *decoder, n *node) string {
		if name := d.text(n); !placeholder.Has(name) && !httpguts.ValidHeaderFieldName(name) {
			fail(d.errorf(n, "%q is not the name of a subprotocol", name).Hint("list each name by itself, as in subprotocols: [chat.v2, chat.v1]"))
		}
		return n.Text
	})
	script := socketScriptType()
	messages := script.reads(func(d *decoder, n *node) []wswire.Action {
		for _, item := range items(n) {
			d.refuseKeys(item, "an item of a step's messages", `put it beside "messages"`, "close")
		}
		defer d.allow("json", "json.")()
		return script.read(d, n)
	})
	webSocketKeys.define("websocket",
		field("path", scalar(readRequestPath, (*encoder).verbatim), func(w *WebSocket) *string { return &w.Path }, "The path, below the side's base path.").
			required("websocket: {path: /feed}"),
		field("query", headersType().reads((*decoder).fields), func(w *WebSocket) *[]Field { return &w.Query }, "Query parameters."),
		field("headers", headersType(), func(w *WebSocket) *[]Field { return &w.Headers }, "Headers of the handshake."),
		field("subprotocols", many(subprotocol), func(w *WebSocket) *[]string { return &w.Subprotocols }, "The subprotocols to offer."),
		field("messages", messages, func(w *WebSocket) *[]wswire.Action { return &w.Messages }, "What to send and wait for, in order."),
		field("close", socketCloseType(), func(w *WebSocket) **wswire.Close { return &w.Close }, "How to close the connection afterwards. The default is 1000."),
	)
	long := webSocketKeys.asPointer()
	webSocket := long.orShort(func(d *decoder, n *node) *WebSocket { return long.read(d, pathLongForm(n)) })
	return field("websocket", webSocket, func(s *Step) **WebSocket { return &s.WebSocket }, "A WebSocket connection, in short as its path.")
}

// pathLongForm turns a path into a mapping.
func pathLongForm(n *node) *node {
	if n.Kind != source.Scalar {
		return n
	}
	return mappingAt(n, Field{"path", strings.TrimSpace(n.Text)})
}

// defineSocketScriptKeys defines what a step and a route of the stub share.
func defineSocketScriptKeys() {
	socketMessageKeys.define("websocketMessage",
		field("text", textType(), func(m *wswire.Message) *string { return &m.Text }, "A text, with placeholders.").foundBy(given).alternative().
			writes(func(e *encoder, m *wswire.Message) *Value {
				return onlyIf(m.JSON == "" && m.File == "" && m.Bytes == nil, e.string(m.Text))
			}),
		field("json", jsonType(), func(m *wswire.Message) *string { return &m.JSON }, "Data to send as JSON.").foundBy(given).alternative(),
		field("file", inputFileType(), func(m *wswire.Message) *string { return &m.File }, "A file that holds the message.").alternative(),
		field("base64", bytesType(), func(m *wswire.Message) *[]byte { return &m.Bytes }, "A binary message in base64.").alternative(),
		field("binary", switchType(), func(m *wswire.Message) *bool { return &m.Binary }, "Send it as a binary message, even if it is text."),
	)
	socketCloseKeys.define("websocketClose",
		field("code", integerType(0, 65535), func(c *wswire.Close) *int { return &c.Code }, "The close code. 1005 sends none, and 1006 drops the connection."),
		field("reason", textType(), func(c *wswire.Close) *string { return &c.Reason }, "The close reason."),
	)
	message := typeOf(readSocketMessage, func(e *encoder, m wswire.Message) *Value { return writeContent(e, &socketMessageKeys, &m) }, keys.Text, keys.Ref("websocketMessage"))
	count := typeOf(readReceive, func(_ *encoder, n int) *Value {
		return cmp.Or(onlyIf(n == wswire.All, plain("all")), integer(n))
	}, keys.AtLeast(0), keys.Enum("all"))
	socketActionKeys.define("websocketItem",
		field("send", optional(message), func(a *wswire.Action) **wswire.Message { return &a.Send }, "A message, in short as its text.").alternative(),
		field("receive", optional(count), func(a *wswire.Action) **int { return &a.Receive }, `How many more messages to wait for, or "all" to wait until the other end closes.`).alternative(),
		field("pause", delayType(), func(a *wswire.Action) *time.Duration { return &a.Pause }, "How long to wait.").alternative(),
		field("close", socketCloseType(), func(a *wswire.Action) **wswire.Close { return &a.Close }, "Closes the connection, in short with a code. Only for a route of the stub.").alternative(),
	)
}

// bytesType is base64. No bytes at all are still a value.
func bytesType() valueType[[]byte] {
	read := func(d *decoder, n *node) []byte {
		var data Data
		readBase64(d, n, &data)
		return append([]byte{}, data.Bytes...)
	}
	return typeOf(read, func(e *encoder, data []byte) *Value {
		return onlyIf(data != nil, cmp.Or(writeBase64(e, &Data{Bytes: data}), codec.NewString("")))
	}, keys.Text)
}

func socketScriptType() valueType[[]wswire.Action] {
	script := many(socketActionKeys.asType().reads(func(d *decoder, n *node) (action wswire.Action) {
		d.want(n, source.Map, "write {send: TEXT}, {receive: 1} or {pause: 1s}")
		socketActionKeys.decode(d, n, &action)
		d.check(n, action.Validate())
		return action
	}))
	return script.reads(func(d *decoder, n *node) []wswire.Action {
		actions := script.read(d, n)
		d.check(n, wswire.Validate(actions))
		return actions
	})
}

func socketCloseType() valueType[*wswire.Close] {
	read := func(d *decoder, n *node) wswire.Close {
		how := wswire.Close{Code: wswire.CodeNormal}
		if n.Kind == source.Scalar {
			n = mappingAt(n, Field{"code", n.Text})
		}
		socketCloseKeys.decode(d, n, &how)
		d.check(n, how.Validate())
		return how
	}
	write := func(e *encoder, how wswire.Close) *Value {
		long := socketCloseKeys.write(e, &how)
		return cmp.Or(only(long, "code"), long)
	}
	return optional(typeOf(read, write, keys.AtLeast(wswire.CodeNormal), keys.Ref("websocketClose")))
}

func readSocketMessage(d *decoder, n *node) (m wswire.Message) {
	if n.Kind == source.Scalar {
		return wswire.Message{Text: d.text(n)}
	}
	if d.one(n, socketMessageKeys.alternatives...).Key == nil {
		fail(d.errorf(n, "expected a text, or a mapping with text, json, file or base64").Hint("to send data as JSON, write send: {json: DATA}"))
	}
	socketMessageKeys.decode(d, n, &m)
	return m
}

func readReceive(d *decoder, n *node) int {
	text := d.raw(n)
	if text == "all" {
		return wswire.All
	}
	if text == "" || strings.Trim(text, "0123456789_") != "" {
		fail(d.errorf(n, "%q is not a number of messages", text).Hint(`write a number or "all"; what they must say goes under "expect"`))
	}
	return d.count(n)
}

func webSocketPayloads(s *Step) (all []Payload) {
	for _, p := range requestPayloads(&Step{Request: s.WebSocket.Handshake()}) {
		put := p.put
		p.put = func(s *Step, p Payload) {
			handshake := Step{Request: s.WebSocket.Handshake()}
			put(&handshake, p)
			w := detach(&s.WebSocket)
			w.Path, w.Query = handshake.Request.Path, handshake.Request.Query
		}
		all = append(all, p)
	}
	for i, action := range s.WebSocket.Messages {
		m := action.Send
		if m == nil {
			continue
		}
		p := Payload{Name: "message", JSON: m.Data(), put: func(s *Step, p Payload) {
			w := detach(&s.WebSocket)
			w.Messages = slices.Clone(w.Messages)
			varied := &wswire.Message{Binary: m.Binary || m.Bytes != nil}
			if w.Messages[i].Send = varied; m.JSON != "" {
				varied.JSON = p.JSON.JSON()
			} else {
				varied.Text, varied.File, varied.Bytes = p.Data.Text, p.Data.File, p.Data.Bytes
			}
		}}
		if p.JSON == nil {
			p.Data = &Data{Text: m.Text, File: m.File, Bytes: m.Bytes}
		}
		all = append(all, p)
	}
	return all
}
