package runner

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/stub"
)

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
func (s *Session) recorder() Side {
	if s.options.Check {
		return s.candidate
	}
	return s.oracle
}

func (t *Trial) remember(facts observe.Facts) {
	t.recorded = &facts
	if t.session.options.Study {
		t.session.recordings.Store(recordingKey{t.c.ID, &t.c.Steps[0]}, t.recorded)
	}
}

func (t *Trial) recall() *observe.Facts {
	if t.recorded == nil {
		if facts, ok := t.session.recordings.Load(recordingKey{t.c.ID, &t.c.Steps[0]}); ok {
			t.recorded = facts.(*observe.Facts)
		}
	}
	return t.recorded
}

// openStub gives the visit a fresh stub. When the side passes one of the stub's
// limits, overrun is called with it.
func (v *visit) openStub(overrun func(error)) (err error) {
	s, t := v.session, v.trial
	options := stub.Options{
		Dir:     s.suite.Dir,
		Vars:    v.lookup,
		Store:   t.store,
		Limits:  s.suite.Limits,
		OnLimit: func(key string) { overrun(&observe.LimitError{Key: key}) },
		Handler: func(ctx context.Context, script string, stdin []byte) ([]byte, error) {
			return s.hostScript(script, v.lookup).exchange(ctx, t.scriptTimeout(), stdin)
		},
	}
	if v.side.variant != nil {
		options.Middleware = v.side.variant.Traffic
	}
	if t.hasUpstream() {
		if err := v.planUpstream(&options); err != nil {
			return err
		}
	}
	if v.c.Stub != nil && v.c.Stub.Proxy {
		if options.Authority, err = s.authority(); err != nil {
			return err
		}
		certificate := filepath.Join(v.station.box.Bin, "ca.pem")
		if err := replaceEntry(certificate, func() error { return os.WriteFile(certificate, options.Authority.PEM(), 0o644) }); err != nil {
			return err
		}
		v.proxyEnv = stub.ProxyEnv(v.station.stubURL, certificate)
	}
	v.stub, err = v.station.stub.Begin(v.c.Stub, options)
	return err
}

func (v *visit) planUpstream(options *stub.Options) (err error) {
	s, t := v.session, v.trial
	recorded := t.recall()
	if recorded == nil {
		if !v.resumed {
			v.forwarded = Side(v.side) == s.recorder()
		}
		options.Forward = v.forwarded
		if s.options.Study {
			options.Store = &s.recordingStore
		}
		return nil
	}
	today := observe.Facts{Start: v.o.Facts.Start, Places: v.o.Facts.Places}
	options.Key = s.masker.RequestKeys(v.c.Normalize, today, *recorded, t.NormalizeOptions())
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

// relocate fits a recording to another sandbox, where a reply that repeats a path
// or the stub's URL must repeat today's.
func relocate(recording []observe.Exchange, then, now []observe.Place) ([]observe.Exchange, error) {
	var moves []string
	longestFirst := func(a, b observe.Place) int { return len(b.Text) - len(a.Text) }
	for _, old := range slices.SortedStableFunc(slices.Values(then), longestFirst) {
		stays := slices.Contains(now, old)
		if i := slices.IndexFunc(now, func(p observe.Place) bool { return p.Label == old.Label }); i >= 0 && !stays {
			moves = append(moves, old.Text, now[i].Text, url.QueryEscape(old.Text), url.QueryEscape(now[i].Text))
		}
	}
	if moves == nil {
		return recording, nil
	}
	move := strings.NewReplacer(moves...).Replace
	recording = slices.Clone(recording)
	for i := range recording {
		x := &recording[i]
		x.Header = slices.Clone(x.Header)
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
		// A binary format has lengths in it.
		framing, _ := rpcwire.ParseFraming(observe.Lookup(x.Header, "content-type"))
		isText := framing.Codec != rpcwire.CodecProto && utf8.Valid(body)
		if moved := move(string(body)); moved != string(body) && (isText || len(moved) == len(body)) {
			x.Body = observe.NewBlob([]byte(moved))
		}
	}
	return recording, nil
}

// collectTraffic adds what has reached the stub to the observation.
func (v *visit) collectTraffic() error {
	requests, err := v.stub.Take()
	v.o.Traffic = append(v.o.Traffic, requests...)
	return err
}

// dropTraffic forgets the requests of a setup or a login.
func (v *visit) dropTraffic() error {
	_, err := v.stub.Take()
	return err
}
