package cases

import (
	"github.com/lockstep/lockstep/internal/keys"
)

// Send is a JSON-RPC call, or with Notify a notification.
type Send struct {
	Method string
	Params *Value
	Notify bool
}

var sendKeys keyTable[Send]

func sendKey() keyEntry[Step] {
	sendKeys.define("send",
		field("method", textType().reads((*decoder).filled), func(s *Send) *string { return &s.Method }, "Such as tools/call.").required("send: {method: tools/list}"),
		field("params", anyType(), func(s *Send) **Value { return &s.Params }, "The call's parameters."),
		field("notify", switchType(), func(s *Send) *bool { return &s.Notify }, "Send a notification, which gets no reply."),
	)
	send := optional(sendKeys.asType()).as(keys.Text, keys.Ref("send")).reads(func(d *decoder, n *node) *Send {
		send := &Send{}
		sendKeys.decode(d, methodLongForm(n), send)
		return send
	})
	return field("send", send, func(s *Step) **Send { return &s.Send }, "A JSON-RPC call, in short as its method.")
}

func sendPayloads(s *Step) []Payload {
	if s.Send.Params == nil {
		return nil
	}
	return []Payload{{Name: "params", JSON: s.Send.Params, put: func(s *Step, p Payload) { detach(&s.Send).Params = p.JSON }}}
}
