package runner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
)

const (
	firstBackoff   = 250 * time.Millisecond
	longestBackoff = 30 * time.Second
	// A side that asks for a longer wait is out of quota, and is not busy.
	longestRetryAfter = 5 * time.Minute
)

// withRetries does a step's action, and again while the side's retry names its reply. The
// step has the time of its last try alone.
func (s *stepRunner) withRetries(ctx context.Context, step *cases.Step) (observe.Step, error) {
	retry := s.side.config.Retry
	for try := 0; ; try++ {
		result, err := driverOf(step).run(ctx, s, step)
		// An input is retried through the action that delivers it.
		if retry == nil || err != nil || step.Kind() == cases.KindInput || !s.retries(retry, &result) {
			return result, err
		}
		ending := "exit " + result.Exit.String()
		if result.Response != nil {
			ending = statusText(result.Response)
		}
		// The random part keeps parallel cases from coming back together.
		wait := min(firstBackoff<<min(try, 10), longestBackoff)
		wait = retryAfter(result.Response, wait/2+rand.N(wait/2))
		if try == retry.Times {
			return observe.Step{}, fmt.Errorf("still %s after %s; raise retry.times, or run fewer --jobs", ending, phrase.Count(try+1, "attempt"))
		} else if wait > longestRetryAfter {
			return observe.Step{}, fmt.Errorf("%s, and Retry-After asks for a wait of %v", ending, wait.Round(time.Second))
		}
		s.o.Facts.Retries++
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(wait):
		}
	}
}

// retries reports whether retry names a reply that the case does not expect.
func (s *stepRunner) retries(retry *cases.Retry, reply *observe.Step) bool {
	spec := &expect.Spec{Status: retry.On}
	if reply.Response == nil {
		spec = &expect.Spec{Exit: retry.On}
	}
	at := min(len(s.o.Steps), len(s.c.Steps)-1)
	return !reply.Succeeded && reply.Exit.Complete() && expect.Holds(spec, &Observation{Steps: []observe.Step{*reply}}, expect.Env{}) &&
		!s.allows(&s.c.Steps[at], reply)
}

// retryAfter returns the wait that a response asks for, or else usual.
func retryAfter(r *observe.Response, usual time.Duration) time.Duration {
	if r == nil {
		return usual
	}
	for _, field := range r.Header {
		if field.Name != "retry-after" {
			continue
		}
		if seconds, err := strconv.ParseFloat(strings.TrimSpace(field.Value), 64); err == nil && seconds >= 0 {
			return time.Duration(min(seconds, 1e6) * float64(time.Second))
		} else if at, err := http.ParseTime(field.Value); err == nil {
			return max(time.Until(at), usual)
		}
	}
	return usual
}
