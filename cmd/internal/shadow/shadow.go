// Package shadow answers live requests from the oracle, and mirrors them to the candidate.
//
// The proxy only puts each exchange into a bounded queue, so the candidate cannot delay
// a client. Each becomes a case that the runner judges with the oracle's reply as it
// was given. tally.go keeps the counts and a few results of each kind, and found.go
// writes a case for each cause.
package shadow

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/cmd/internal/correlate"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/stub"
)

const (
	// The queue holds at most so many exchanges, and so many bytes of them.
	queueLength, queueBytes = 4096, 32 << 20
	// defaultJobs is not the number of cores, since a worker mostly waits for the candidate.
	defaultJobs = 8
	// drainTime is how long the queue may take after the interrupt.
	drainTime = 5 * time.Second
)

// Why a request was not compared.
const (
	aWrite       = "not mirrored, as writes (--allow-live mirrors them)"
	sampledOut   = "sampled out"
	dropped      = "dropped, as the candidate did not keep up"
	droppedWrite = "dropped writes, after which the candidate's data may be behind"
	notModified  = "not mirrored, as the oracle answered 304 to its own validator"
	outsideBase  = "not mirrored, as outside the oracle's base path"
)

// Options say how to shadow.
type Options struct {
	Listener net.Listener
	// Sample is the share of reads to mirror, above 0 and at most 1.
	Sample float64
	// MaxBody is the size above which a body is not compared.
	MaxBody int64
	// Out is the file for a case of each cause, or "".
	Out string
	correlate.Options
	// Ready is called with the proxy's URL, Say with each finding as it comes, and
	// Status each second with the counts so far. The texts are masked.
	Ready, Say func(string)
	Status     func(compared int, summary string)
}

type shadow struct {
	Options
	session *runner.Session
	suite   *liveSuite
	tally   *tally
	// writes is set if writes are mirrored too.
	writes bool
	queue  chan *stub.Proxied
	queued atomic.Int64
	warned atomic.Bool
}

// Run serves until ctx is cancelled, and returns the report of what was compared.
func Run(ctx context.Context, p *project.Project, o Options) (*report.Document, error) {
	defer o.Listener.Close()
	suite, err := newLiveSuite(p.Suite)
	if err != nil {
		return nil, err
	}
	s := &shadow{Options: o, suite: suite, writes: p.Options.AllowLive, queue: make(chan *stub.Proxied, queueLength)}
	options := p.Options
	// For the runner, AllowLive would mean that a write may reach the oracle again.
	options.AllowLive, options.Rerun, options.Masker = false, nil, p.Masker
	if options.Jobs == 0 {
		options.Jobs = defaultJobs
	}
	tlsConfig, err := suite.Oracle.TLS.Config(suite.base.Hostname())
	if err != nil {
		return nil, fmt.Errorf("the oracle's tls: %w", err)
	}
	if s.session, err = runner.Open(ctx, suite.Suite, options); err != nil {
		return nil, err
	}
	s.tally = newTally(&found{path: o.Out, suite: suite, options: o.Options, mask: p.Masker.Text}, o.Say)
	server, err := stub.ReverseProxy{Target: suite.base.String(), TLS: tlsConfig, MaxBody: o.MaxBody, Seen: s.offer}.Serve(o.Listener)
	if err == nil && suite.candidateIs(o.Listener.Addr()) {
		err = errors.Join(errors.New("the candidate's address is the proxy's own; listen on another port"), server.Close())
	}
	if err != nil {
		return nil, errors.Join(err, s.session.Close())
	}
	o.Ready(server.URL() + suite.basePath)

	work, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.mirrorAll(work, options.Jobs)
	}()
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case <-tick:
			o.Status(s.tally.status())
		case <-ctx.Done():
		}
	}
	err = server.Close()
	close(s.queue)
	defer time.AfterFunc(drainTime, giveUp).Stop()
	<-done
	return s.tally.report(s.session, options.Strict), err
}

// offer queues an exchange, or counts why not. The client waits for it.
func (s *shadow) offer(p *stub.Proxied, err error) {
	if err != nil && !s.warned.Swap(true) {
		go s.Say(s.session.Masker().Text("the oracle did not answer, and the client got 502: " + err.Error()))
	}
	isRead := observe.IsRead(p.Method)
	path, _, _ := strings.Cut(p.Target, "?")
	switch {
	case !isRead && !s.writes:
		s.tally.leaveOut(aWrite)
	case p.Omitted != "":
		s.tally.leaveOut("not compared, as " + p.Omitted)
	case s.suite.basePath != "" && !strings.HasPrefix(path+"/", s.suite.basePath+"/"):
		s.tally.leaveOut(outsideBase)
	case p.Status == http.StatusNotModified:
		s.tally.leaveOut(notModified)
	case isRead && rand.Float64() >= s.Sample:
		// Every write is mirrored, or the reads after it would differ.
		s.tally.leaveOut(sampledOut)
	case !s.enqueue(p):
		s.drop(p)
	}
}

func size(p *stub.Proxied) int64 {
	n := len(p.Target) + len(p.Body) + cap(p.Reply)
	for _, header := range []http.Header{p.Header, p.ReplyHeader} {
		for name, values := range header {
			for _, value := range values {
				n += len(name) + len(value)
			}
		}
	}
	return int64(n)
}

func (s *shadow) enqueue(p *stub.Proxied) bool {
	// One exchange is taken whatever its size.
	n := size(p)
	if total := s.queued.Add(n); total <= queueBytes || total == n {
		select {
		case s.queue <- p:
			return true
		default:
		}
	}
	s.queued.Add(-n)
	return false
}

func (s *shadow) drop(p *stub.Proxied) {
	if observe.IsRead(p.Method) {
		s.tally.leaveOut(dropped)
	} else {
		s.tally.leaveOut(droppedWrite)
	}
}

// mirrorAll judges the queue until it is closed. Reads run side by side. A write
// runs alone, so that the candidate has the oracle's order of writes and reads.
func (s *shadow) mirrorAll(ctx context.Context, jobs int) {
	busy, next := make(chan struct{}, jobs), make(chan *stub.Proxied)
	defer close(next)
	for worker := range jobs {
		go func() {
			for p := range next {
				s.mirror(ctx, worker, p)
				<-busy
			}
		}()
	}
	awaitAll := func() {
		for range jobs {
			busy <- struct{}{}
		}
		for range jobs {
			<-busy
		}
	}
	for p := range s.queue {
		isWrite := !observe.IsRead(p.Method)
		if isWrite {
			awaitAll()
		}
		busy <- struct{}{}
		if next <- p; isWrite {
			awaitAll()
		}
	}
	awaitAll()
}

func (s *shadow) mirror(ctx context.Context, worker int, p *stub.Proxied) {
	defer s.queued.Add(-size(p))
	if ctx.Err() != nil {
		s.drop(p)
		return
	}
	request := s.suite.relative(p)
	step, omitted := correlate.Verbatim(request, s.Options.Options)
	if omitted != "" {
		s.tally.leaveOut("not compared, as " + omitted)
		return
	}
	c := s.suite.caseFor(request, step)
	r, err := s.session.JudgeAnswered(ctx, worker, c, p)
	if err != nil {
		r = &runner.Result{ID: c.ID, Family: c.Family, Severity: c.Severity, Verdict: runner.Error, Reason: err.Error(), Differences: []runner.Difference{}}
	}
	if ctx.Err() != nil && r.Verdict == runner.Error {
		s.drop(p)
		return
	}
	s.tally.add(r, c, request)
}
