package stub

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// replay knows which of Options.Replay have been given out.
type replay struct {
	prepare sync.Once
	// byTarget lists the exchanges for each method, origin and path, and targets
	// those in order.
	byTarget map[string][]int
	targets  []string
	ids      uuidTable
	others   idTable
	// sizes counts the exchanges that each queue began with.
	sizes map[queue]int

	mu sync.Mutex
	// unused lists, for each queue, the exchanges that have not been played, and
	// latest the one played last.
	unused map[queue][]int
	latest map[queue]int
	used   map[int]bool
}

// A queue is the exchanges with one key, or those of them that sent one UUID.
type queue struct{ key, id string }

func targetOf(r Request) string { return r.Method + " " + r.Origin + r.Path }

func (s *Session) key(r Request) string {
	if s.options.Key != nil {
		return s.options.Key(s.exposeFixed(r))
	}
	query := slices.SortedStableFunc(slices.Values(r.Query), byName)
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %t ", targetOf(r), query, r.Fault, r.Body.Data != nil)
	if r.Body.Data != nil {
		io.WriteString(sum, codec.Canonical(r.Body.Data))
	} else if _, err := io.Copy(sum, r.Body.Bytes.Reader()); err != nil {
		s.fail(err)
	}
	return string(sum.Sum(nil))
}

func (s *Session) prepareReplay() {
	r := &s.replay
	r.byTarget, r.unused, r.latest, r.used = map[string][]int{}, map[queue][]int{}, map[queue]int{}, map[int]bool{}
	r.sizes = map[queue]int{}
	s.prepareUUIDs()
	for i, exchange := range s.options.Replay {
		key, target := s.key(exchange.Request), targetOf(exchange.Request)
		ids := slices.Sorted(maps.Values(s.uuidsOf(exchange.Request)))
		for _, id := range append(slices.Compact(ids), "") {
			q := queue{key, id}
			r.unused[q] = append(r.unused[q], i)
			r.sizes[q]++
		}
		if r.byTarget[target] == nil {
			r.targets = append(r.targets, target)
		}
		r.byTarget[target] = append(r.byTarget[target], i)
	}
}

// replay answers from the recording.
func (c *call) replay(routes *router) error {
	s := c.session
	s.replay.prepare.Do(s.prepareReplay)
	index := -1
	// A client that falls quiet in mid-stream is waiting for a reply.
	for _, quietTimeout := range []time.Duration{s.turnTimeout, s.quietTimeout} {
		if c.awaitRequest(quietTimeout) {
			request := c.request()
			known := s.replay.ids.asRecorded(s.uuidsOf(request))
			index = s.replay.take(s.replay.smallestQueue(s.key(request), known), request.Method)
			break
		}
		if index = c.takeByPrefix(); index >= 0 {
			break
		}
	}
	if index >= 0 {
		s.replay.ids.pair(s.uuidsOf(s.options.Replay[index].Request), s.uuidsOf(c.request()))
		s.pairIDs(s.options.Replay[index].Request, c.request())
		exchange, err := s.replay.ids.echo(s.replay.others.echo(s.options.Replay[index]))
		if err != nil {
			return err
		}
		return c.play(&exchange)
	}

	return c.leaveUnanswered(routes, c.nearestRecorded(), faultNoReply)
}

// smallestQueue tells apart requests that differ only in UUIDs which the key hides, so
// that each gets its own reply in whatever order they come.
func (r *replay) smallestQueue(key string, ids []string) queue {
	best := queue{key: key}
	for _, id := range ids {
		if q := (queue{key, id}); r.sizes[q] > 0 && r.sizes[q] < r.sizes[best] {
			best = q
		}
	}
	return best
}

// take returns the next exchange of a queue, or -1. A read that is repeated more
// often than it was recorded gets the last reply again, and a write gets none.
func (r *replay) take(q queue, method string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.unused[q]) > 0 {
		index := r.unused[q][0]
		// It may have been played from another queue.
		if r.unused[q], r.latest[q] = r.unused[q][1:], index; !r.used[index] {
			r.used[index] = true
			return index
		}
	}
	if index, ok := r.latest[q]; ok && observe.IsRead(method) {
		return index
	}
	return -1
}

// takeByPrefix returns the first unused stream that began with the messages sent
// so far, or -1. If the client goes on differently, its traffic shows that.
func (c *call) takeByPrefix() int {
	s, request := c.session, c.request()
	if request.Body.Data == nil {
		return -1
	}
	request.Fault = ""
	key, sent := s.key(request), len(request.Body.Data.Items)
	for _, index := range s.replay.byTarget[targetOf(request)] {
		recorded := s.options.Replay[index].Request
		if recorded.Body.Data == nil || len(recorded.Body.Data.Items) < sent {
			continue
		}
		recorded.Fault = ""
		recorded.Body = observe.DataContent(codec.NewArray(recorded.Body.Data.Items[:sent]...), recorded.Body.Format)
		if s.key(recorded) == key && s.replay.claim(index) {
			return index
		}
	}
	return -1
}

func (r *replay) claim(index int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	free := !r.used[index]
	r.used[index] = true
	return free
}

// nearestRecorded describes the recorded request that is most like this one.
func (c *call) nearestRecorded() string {
	const maxCompared = 1000
	s, request := c.session, c.request()
	target := targetOf(request)
	if alike := s.replay.byTarget[target]; alike != nil {
		var fewest []string
		for i, index := range alike[:min(len(alike), 16)] {
			if parts := s.differingParts(request, s.options.Replay[index].Request); i == 0 || len(parts) < len(fewest) {
				fewest = parts
			}
		}
		if len(fewest) == 0 {
			return "recorded " + target + " (its reply has been used)"
		}
		return "recorded " + target + " (with other " + strings.Join(fewest, " and ") + ")"
	}
	nearest, best := "", 0
	for _, other := range s.replay.targets[:min(len(s.replay.targets), maxCompared)] {
		if d := distance(target, other); nearest == "" || d < best {
			nearest, best = "recorded "+other, d
		}
	}
	return nearest
}

// differingParts compares by key, so that it reports no part that a rule hides.
func (s *Session) differingParts(request, recorded Request) (parts []string) {
	key := s.key(request)
	query, header, body := request, request, request
	query.Query, header.Header, body.Body = recorded.Query, recorded.Header, recorded.Body
	for i, changed := range []Request{query, header, body} {
		if s.key(changed) != key {
			parts = append(parts, []string{"query values", "headers", "content"}[i])
		}
	}
	return parts
}
