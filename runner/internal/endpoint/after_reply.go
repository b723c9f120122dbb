package endpoint

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// afterReplyBytes is how much is kept as it is. The rest is kept as a digest.
	afterReplyBytes = 1 << 20
	// drainTime is how long a connection is read after its last reply, and drainWait how
	// long the end of a case waits for a server that does not close it.
	drainTime, drainWait = time.Second, 100 * time.Millisecond
	// tunnelQuiet is the silence that ends the reading of an upgraded connection.
	tunnelQuiet = 150 * time.Millisecond
)

// afterReply collects the bytes that follow one reply on its connection.
type afterReply struct {
	// step is the index of the step that got the reply.
	step int
	conn *connection

	mu     sync.Mutex
	data   []byte
	digest hash.Hash
	// drained is closed when the connection is, and nil until it is being drained.
	drained chan struct{}
	// onLate is told of bytes that come once the case is over.
	onLate func()
}

func (a *afterReply) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.onLate != nil {
		a.onLate()
		return len(p), nil
	}
	n := min(len(p), afterReplyBytes-len(a.data))
	if a.data = append(a.data, p[:n]...); n < len(p) {
		if a.digest == nil {
			a.digest = sha256.New()
		}
		a.digest.Write(p[n:])
	}
	return len(p), nil
}

// take returns what has come. Later bytes only cause a call of onLate.
func (a *afterReply) take(onLate func()) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.onLate = onLate; a.digest != nil {
		return fmt.Sprintf("%s (and more, with the SHA-256 %x)", a.data, a.digest.Sum(nil))
	}
	return string(a.data)
}

// await waits until the connection is drained, if that has begun, or until the deadline.
func (a *afterReply) await(deadline time.Time) {
	a.mu.Lock()
	drained := a.drained
	a.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(time.Until(deadline)):
		}
	}
}

// drain closes a connection without losing what the server still sends. The end of the
// input makes a server finish and close, so that nothing has to be timed.
func (c *connection) drain() {
	after, drained := c.after, make(chan struct{})
	after.mu.Lock()
	after.drained = drained
	after.mu.Unlock()
	go func() {
		defer close(drained)
		defer c.raw.Close()
		c.raw.SetDeadline(time.Now().Add(drainTime))
		if stream, ok := c.stream.(interface{ CloseWrite() error }); ok {
			stream.CloseWrite()
		}
		c.reader.WriteTo(after)
	}()
}

// readTunnel reads what a server sends unasked after an upgrade or CONNECT.
func (c *connection) readTunnel() {
	buffer := make([]byte, 4<<10)
	for end := time.Now().Add(drainTime); time.Now().Before(end); {
		c.raw.SetReadDeadline(time.Now().Add(tunnelQuiet))
		n, err := c.reader.Read(buffer)
		if n > 0 {
			c.after.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// EndStep says which step made the requests since the last call. A negative index is
// for a step that is not compared. A step that runs again replaces its earlier run.
func (v *Conversation) EndStep(index int) {
	for _, after := range v.replies[:v.assigned] {
		if after.step == index {
			after.step = -1
		}
	}
	for _, after := range v.replies[v.assigned:] {
		after.step = index
	}
	v.assigned = len(v.replies)
}

// AddAfterReplies adds to each step what the server has sent after its reply.
func (v *Conversation) AddAfterReplies(steps []observe.Step) {
	deadline := time.Now().Add(drainWait)
	for _, after := range v.replies[:v.assigned] {
		if after.step < 0 || after.step >= len(steps) || steps[after.step].Response == nil {
			continue
		}
		v.client.pool.drainIfNoisy(after)
		after.await(deadline)
		text := after.take(func() {
			v.notify("after-reply", `sent more bytes after a reply, when the case was over, and they were not compared; give the case a longer "settle"`)
		})
		if reply := steps[after.step].Response; text != "" {
			reply.Trailer = append(slices.Clip(reply.Trailer), observe.Field{Name: observe.AfterReplyField, Value: text})
		}
	}
	v.replies, v.assigned = nil, 0
}

// flawOf names what net/http forgives in a reply's head, and the client of Node does not.
func flawOf(head []byte, response *http.Response) string {
	switch {
	case bytes.Count(head, []byte("\n")) != bytes.Count(head, []byte("\r\n")):
		return "a line ends without CR"
	case bytes.Contains(head, []byte("\n ")) || bytes.Contains(head, []byte("\n\t")):
		return "a header is folded"
	case response.TransferEncoding != nil && bytes.Contains(bytes.ToLower(head), []byte("\ncontent-length:")):
		return "both Content-Length and Transfer-Encoding"
	case repeatsLength(head):
		return "Content-Length is repeated"
	}
	return ""
}

// repeatsLength looks only at the final reply of a head, which may follow interim ones.
func repeatsLength(head []byte) bool {
	head = bytes.TrimSuffix(head, []byte("\r\n\r\n"))
	final := head[bytes.LastIndex(head, []byte("\r\n\r\n"))+1:]
	return bytes.Count(bytes.ToLower(final), []byte("\ncontent-length:")) > 1
}
