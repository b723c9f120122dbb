package stub

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/remedy"
)

// RawPart is a part of a reply that is sent exactly. One of its fields is set.
type RawPart struct {
	Text  string
	Bytes []byte
	Pause time.Duration
}

// replyRaw sends the template's parts in place of a reply, and ends the connection.
func (c *call) replyRaw(t *template) error {
	if c.incoming.http1 == nil {
		return remedy.Add(errors.New("a raw reply needs HTTP/1, and the client speaks HTTP/2"), `use "fault", or make the client speak HTTP/1.1`)
	}
	client, _ := c.direct()
	if client == nil {
		c.refuse(http.StatusNotImplemented, "a raw reply cannot pass through this middleware")
		return nil
	}
	e := c.expander(t)
	chunks := make([]chunk, len(t.Raw))
	for i, part := range t.Raw {
		chunks[i] = chunk{append([]byte(e.text(part.Text)), part.Bytes...), part.Pause}
	}
	if e.err != nil {
		return e.err
	}
	c.sleep(t.Delay)
	c.started = true
	for _, chunk := range chunks {
		c.sleep(chunk.delay)
		client.out.Write(chunk.data)
		client.out.Flush()
	}
	c.playFault(t.Fault, false)
	return nil
}

// hasRaw reports whether a route may give a raw reply.
func (c *Config) hasRaw() bool {
	isRaw := func(r Reply) bool { return r.Raw != nil }
	return slices.ContainsFunc(c.Routes, func(r Route) bool { return isRaw(r.Reply) || slices.ContainsFunc(r.Sequence, isRaw) })
}
