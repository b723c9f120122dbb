package runner

import (
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/stub"
)

// trafficLog connects a run to the stub, and collects the requests that reach it.
type trafficLog struct {
	*runState
	stub *stub.Session
	// forwarded is set when this run's requests go to the real upstream.
	forwarded bool
	// resumed is set when only the cleanup of a killed run is left. The journal
	// then says whether that run was forwarded.
	resumed bool

	began     time.Time
	stepStart time.Duration
	// placed counts the requests that endStep has given to a command's steps.
	placed int
	spans  []stepSpan
	// livesOn is set once a step has left a process running, and paced in a pacedRun.
	livesOn, paced bool
	// refused reports whether the side has gone around the proxy. It is nil if that is not watched.
	refused func() bool
}

// recordingKey names a case in a study, whose callers may copy a case to change
// its rules, or invent one under any id.
type recordingKey struct {
	id    string
	steps *cases.Step
}

func (t *Trial) hasUpstream() bool {
	return t.c.Stub != nil && (t.c.Stub.Upstream != "" || t.c.Stub.UpstreamAnyHost)
}

// recorder returns the one side whose requests may go upstream.
func (t *Trial) recorder() Side {
	if t.session.mode.oracle == "" {
		return t.candidateSide()
	}
	return t.session.oracle
}

func (t *Trial) saveRecording(facts observe.Facts) {
	t.recorded = &facts
	if t.session.mode.study {
		t.session.recordings.Store(recordingKey{t.c.ID, &t.c.Steps[0]}, t.recorded)
	}
}

func (t *Trial) savedRecording() *observe.Facts {
	if t.recorded == nil {
		if facts, ok := t.session.recordings.Load(recordingKey{t.c.ID, &t.c.Steps[0]}); ok {
			t.recorded = facts.(*observe.Facts)
		}
	}
	return t.recorded
}

// open gives the run a fresh stub, and returns the variables that make it a
// proxy. When the side passes one of the stub's limits, overrun is called with it.
func (l *trafficLog) open(overrun func(error)) (proxyEnv []string, err error) {
	s, t := l.session, l.trial
	options := stub.Options{
		Dir:     s.suite.Dir,
		Vars:    l.lookup,
		Store:   t.store,
		Limits:  s.suite.Limits,
		OnLimit: func(key string) { overrun(&observe.LimitError{Key: key}) },
		Handler: func(ctx context.Context, script string, stdin []byte) ([]byte, error) {
			return s.hostScript(script, l.lookup).exchange(ctx, t.scriptTimeout(), stdin)
		},
	}
	if l.side.variant != nil {
		options.Middleware = l.side.variant.Traffic
	}
	if t.hasUpstream() {
		if err := l.planUpstream(&options); err != nil {
			return nil, err
		}
	}
	if l.c.Stub != nil && l.c.Stub.Proxy {
		if options.Authority, err = s.authority(); err != nil {
			return nil, err
		}
		if proxyEnv, err = l.trustProxy(options.Authority); err != nil {
			return nil, err
		}
		// A mutant may go wrong in any way.
		if l.side.variant == nil {
			l.refused = l.workspace.box.WatchRefusals()
		}
	}
	l.stub, err = l.workspace.stub.Begin(l.c.Stub, options)
	l.began = time.Now()
	return proxyEnv, err
}

func (l *trafficLog) planUpstream(options *stub.Options) (err error) {
	s, t := l.session, l.trial
	recorded := t.savedRecording()
	if recorded == nil {
		if !l.resumed {
			l.forwarded = Side(l.side) == l.trial.recorder()
		}
		options.Forward = l.forwarded
		if s.mode.study {
			options.Store = &s.recordingStore
		}
		return nil
	}
	today := observe.Facts{Start: l.o.Facts.Start, Places: l.o.Facts.Places}
	options.Key = s.masker.RequestKeys(l.c.Normalize, today, *recorded, t.NormalizeOptions())
	options.Replay, options.Given = recorded.Recording, t.given()
	for _, in := range t.Inputs(nil) {
		options.Given = append(options.Given, in.Shell)
	}
	if recorded.Masked {
		options.Replay, err = s.masker.Restore(t.store, recorded.Recording, today.Places)
	} else {
		options.Replay, err = relocate(recorded.Recording, recorded.Places, today.Places)
	}
	return err
}

// relocate fits a recording to another sandbox, where a reply must contain the new
// paths and the new URL of the stub.
func relocate(recording []observe.Exchange, then, now []observe.Place) ([]observe.Exchange, error) {
	move := mover(then, now)
	if move == nil {
		return recording, nil
	}
	recording = observe.CloneRecording(recording)
	for i := range recording {
		x := &recording[i]
		for j, f := range x.Header {
			x.Header[j].Value = move(f.Value)
		}
		if x.Body.Len() > codec.MaxDecoded {
			continue
		}
		body, err := x.Body.Bytes()
		if err != nil {
			return nil, err
		}
		// A binary format stores lengths, so its body may change only if the length stays.
		framing, _ := rpcwire.ParseFraming(observe.Lookup(x.Header, "content-type"))
		isText := framing.Codec != rpcwire.CodecProto && utf8.Valid(body)
		if moved := move(string(body)); moved != string(body) && (isText || len(moved) == len(body)) {
			x.Body = observe.NewBlob([]byte(moved))
		}
	}
	return recording, nil
}

// collect adds what has reached the stub to the observation.
func (l *trafficLog) collect() error {
	requests, err := l.stub.Take()
	l.o.Traffic = append(l.o.Traffic, requests...)
	l.placeByTime()
	l.noteBypass()
	return err
}

// drop forgets the requests of a setup or a login.
func (l *trafficLog) drop() error {
	_, err := l.stub.Take()
	return err
}

// keepLastTry collects a try's traffic in place of that of earlier tries, which begins
// at start. A server also makes calls by itself, and the step may be waiting for one.
// So for a server, only the calls that the new try repeats are removed.
func (l *trafficLog) keepLastTry(start int) error {
	requests, err := l.stub.Take()
	earlier := slices.DeleteFunc(l.o.Traffic[start:], func(old observe.Request) bool {
		return !l.side.isEndpoint() || slices.ContainsFunc(requests, func(r observe.Request) bool {
			return r.Method == old.Method && r.Origin == old.Origin && r.Path == old.Path
		})
	})
	l.o.Traffic = append(l.o.Traffic[:start+len(earlier)], requests...)
	return err
}
