package endpoint

import (
	"bytes"
	"io"
	"net/http"
)

// takeAnswer returns Answered as the reply to r, once.
func (v *Conversation) takeAnswer(r request) *http.Response {
	answer := v.Answered
	v.Answered = nil
	for _, interim := range answer.Interim {
		if r.interim != nil {
			r.interim(interim.Status, interim.Header)
		}
	}
	return &http.Response{
		StatusCode: answer.Status, Header: answer.ReplyHeader.Clone(), Trailer: answer.Trailer,
		Body: io.NopCloser(bytes.NewReader(answer.Reply)), ContentLength: int64(len(answer.Reply)),
	}
}
