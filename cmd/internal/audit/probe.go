package audit

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/lockstep/lockstep/runner"
)

// An order tells a probe what to do. A probe is this executable, launched in a side's place.
type order struct {
	// Args replace those after the side's own command.
	Args []string
	// Watch asks for events. Without it, the probe only becomes the side.
	Watch bool
	// Oracle is what a candidate must not use. It is nil for the oracle itself.
	Oracle *identity
}

// An event is one thing that a probe saw.
type event struct {
	Kind eventKind
	Text string
}

type eventKind uint8

const (
	// usedOracle has the path or address, and how it was used after a NUL.
	usedOracle eventKind = iota
	// A settings file was missing, or else was found or written.
	missedFile
	hadFile
	// notTraced has the reason.
	notTraced
	failed
)

// A launch is one start of a side.
type launch struct {
	args   []string
	events []event
}

func (l launch) texts(kind eventKind) (texts []string) {
	for _, e := range l.events {
		if e.Kind == kind {
			texts = append(texts, e.Text)
		}
	}
	return texts
}

// observe runs a case on a side through probes. decide is given the arguments of each launch.
func (a *auditor) observe(ctx context.Context, s *runner.Session, t *runner.Trial, side runner.Side, decide func(args []string) order) (*runner.Observation, []launch, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	// Only the oracle itself may call an upstream, whose answers the probed runs then get.
	if stub := t.Case().Stub; stub != nil && stub.Upstream != "" {
		if o, err := t.Observe(ctx, s.Oracle()); o == nil {
			return nil, nil, err
		}
	}
	socket := filepath.Join(a.sockets, strconv.FormatInt(a.probes.Add(1), 36))
	var (
		mu                sync.Mutex
		launches          []launch
		serving           sync.WaitGroup
		inStep, connected bool
	)
	own := strconv.Itoa(len(s.Program(side).Words))
	// A call from a setup or cleanup script is not compared, so it reaches nothing.
	wrapped, err := s.Wrapped(side, runner.Variant{Wrapper: []string{self, probeFlag, socket, own}, Step: func(index int) {
		mu.Lock()
		defer mu.Unlock()
		inStep = index >= 0
	}})
	if err != nil {
		return nil, nil, err
	}
	// A confined worker that starts now hides each socket under the name that it was bound to.
	listener, err := net.Listen("unix", socket+".new")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if err := os.Rename(socket+".new", socket); err != nil {
		return nil, nil, err
	}
	defer os.Remove(socket)
	isServer := side.Info().Kind == "serve"
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				in := gob.NewDecoder(conn)
				var l launch
				if in.Decode(&l.args) != nil {
					return
				}
				mu.Lock()
				counts := inStep || isServer
				connected = true
				mu.Unlock()
				answer := order{Args: l.args}
				if counts {
					answer = decide(slices.Clone(l.args))
				}
				if gob.NewEncoder(conn).Encode(answer) != nil || !counts {
					return
				}
				for e := (event{}); in.Decode(&e) == nil; e = (event{}) {
					l.events = append(l.events, e)
				}
				mu.Lock()
				defer mu.Unlock()
				launches = append(launches, l)
			})
		}
	})
	o, err := t.Observe(ctx, wrapped)
	listener.Close()
	if serving.Wait(); err == nil && !connected {
		err = errors.New("the side was not launched by its name")
	}
	return o, launches, err
}
