package cases

// Send is a JSON-RPC call, or with Notify a notification.
type Send struct {
	Method string
	Params *Value
	Notify bool
	// Answers is like MCPOptions.Answers, and overrides those for the same methods.
	Answers *Value
}

var sendKeys keyTable[Send]

func sendKey() keyEntry[Step] {
	sendKeys.define("send",
		field("method", textType().reads((*decoder).filled), func(s *Send) *string { return &s.Method }, "Such as tools/call.").required("send: {method: tools/list}"),
		field("params", anyType(), func(s *Send) **Value { return &s.Params }, "The call's parameters."),
		field("notify", switchType(), func(s *Send) *bool { return &s.Notify }, "Send a notification, which gets no reply."),
		field("answers", mcpAnswersType(), func(s *Send) **Value { return &s.Answers }, "Results for the server's requests during this call. They override those of the side."),
	)
	long := sendKeys.asPointer()
	send := long.orShort(func(d *decoder, n *node) *Send { return long.read(d, methodLongForm(n)) })
	return field("send", send, func(s *Step) **Send { return &s.Send }, "A JSON-RPC call, in short as its method.")
}

func sendPayloads(s *Step) []Payload {
	if s.Send.Params == nil {
		return nil
	}
	return []Payload{{Name: "params", JSON: s.Send.Params, put: func(s *Step, p Payload) { detach(&s.Send).Params = p.JSON }}}
}
