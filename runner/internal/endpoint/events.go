package endpoint

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// eventStream is what lasts over the connections of one stream.
type eventStream struct {
	lastID string
	pause  time.Duration
	budget int64
}

func newEventStream(limits observe.Limits) *eventStream {
	return &eventStream{pause: time.Second, budget: limits.OutputBytes}
}

// read hands over each event, and returns why the connection ended:
// io.EOF if it did so in good order.
func (s *eventStream) read(response *http.Response, receive func(codec.Event) error) error {
	defer response.Body.Close()
	body, err := rpcwire.Decompress(response.Header.Get("Content-Encoding"), response.Body)
	if err != nil {
		return errMalformed
	}
	defer body.Close()
	events := codec.NewEventReader(body, s.budget)
	for {
		e, err := events.Next()
		if err != nil {
			return err
		}
		s.budget -= int64(len(e.Data))
		if e.HasID {
			s.lastID = e.ID
		}
		if ms, err := strconv.ParseUint(e.Retry, 10, 32); err == nil {
			s.pause = time.Duration(ms) * time.Millisecond
		}
		if err := receive(e); err != nil {
			return err
		}
	}
}

// wait lets the time pass that the server asks for before a reconnection.
func (s *eventStream) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.pause):
		return nil
	}
}
