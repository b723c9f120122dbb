package codec

import (
	"encoding/base64"
	"slices"
	"unicode/utf8"
)

// FormatWebSocket names the list of the messages that came on a WebSocket.
const FormatWebSocket = "websocket"

// A binary message is an object with one of these keys: the first if its bytes are UTF-8.
const (
	binaryKey       = "(binary)"
	SocketBase64Key = "(base64)"
)

// SocketMessage is one message of a WebSocket, without its frames and compression.
type SocketMessage struct {
	Binary bool
	Data   []byte
}

// Content returns a JSON object or array as data, and any other message as a string.
func (m SocketMessage) Content(depth int) *Value { return m.content(depth, new(budget(maxValues))) }

func (m SocketMessage) content(depth int, left *budget) *Value {
	text := string(m.Data)
	if len(text) > MaxDecoded || !utf8.ValidString(text) || left.spend(jsonCost(m.Data)) != nil {
		return NewString(text)
	}
	// Only containers: the text a and the JSON "a" must stay apart. So must a binary
	// message and a text that spells it.
	data, err := ParseJSONText(text, depth)
	if err != nil || data.Kind < Array || data.Get(binaryKey) != nil || data.Get(SocketBase64Key) != nil {
		return NewString(text)
	}
	return data
}

// DecodeSocketMessages lists messages as data.
func DecodeSocketMessages(messages []SocketMessage, depth int) *Value {
	list, left := NewArray(), new(budget(maxValues))
	for _, m := range messages {
		var item *Value
		switch {
		case !m.Binary:
			item = m.content(depth, left)
		case utf8.Valid(m.Data):
			item = NewObject(Member{binaryKey, m.content(depth, left)})
		default:
			item = NewObject(Member{SocketBase64Key, base64Value(m.Data)})
		}
		list.Items = append(list.Items, item)
	}
	return list
}

// SocketBytes returns the messages that DecodeSocketMessages wrote in base64.
func SocketBytes(list *Value) (messages [][]byte) {
	for _, item := range list.Items {
		if encoded := item.Get(SocketBase64Key); encoded != nil {
			data, _ := base64.StdEncoding.DecodeString(encoded.Text) // A mask may have cut it short.
			messages = append(messages, data)
		}
	}
	return messages
}

// SocketMessageBytes returns the bytes of a message that is in base64, if no mask has changed that text.
func SocketMessageBytes(message *Value) (data []byte, ok bool) {
	encoded := message.Get(SocketBase64Key)
	if encoded == nil || encoded.Kind != String {
		return nil, false
	}
	data, err := base64.StdEncoding.Strict().DecodeString(encoded.Text)
	// The decoder passes over line breaks.
	return data, err == nil && base64.StdEncoding.EncodedLen(len(data)) == len(encoded.Text)
}

// WithSocketMessageBytes returns a copy of such a message, with other bytes.
func WithSocketMessageBytes(message *Value, data []byte) *Value {
	members := slices.Clone(message.Members)
	for i, m := range members {
		if m.Value == message.Get(SocketBase64Key) {
			members[i].Value = base64Value(data)
		}
	}
	return NewObject(members...)
}
