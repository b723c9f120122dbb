package baseline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// caseLine is one case of a stored run. Its ID must come first.
type caseLine struct {
	ID    text   `json:"id"`
	Setup string `json:"setup"`
	// Started marks a live case that began. It is the last line only if the case never ended.
	Started      bool              `json:"started,omitempty"`
	Inputs       string            `json:"inputs,omitempty"`
	Dependencies map[string]string `json:"dependencies,omitempty"`
	// Conditions is the digest of the other keys that these runs turned out to depend on.
	Conditions string         `json:"conditions,omitempty"`
	Skip       text           `json:"skip,omitempty"`
	Error      text           `json:"error,omitempty"`
	AllowLive  bool           `json:"allow_live,omitempty"`
	Seconds    float64        `json:"seconds,omitempty"`
	Seal       normalize.Seal `json:"seal,omitzero"`
	Runs       []runLine      `json:"runs,omitempty"`
}

// runLine is a run of a side, with what a frozen reference leaves out of its record.
type runLine struct {
	Role     string            `json:"side"`
	Paced    bool              `json:"paced,omitempty"`
	Error    text              `json:"error,omitempty"`
	Hints    []text            `json:"hints,omitempty"`
	Notices  []runner.Notice   `json:"notices,omitempty"`
	Uncalled bool              `json:"uncalled,omitempty"`
	Values   map[string]string `json:"values,omitempty"`
	Record   *record           `json:"record,omitempty"`
	Frozen   bool              `json:"frozen,omitempty"`
	Sent     []storedField     `json:"sent,omitempty"`
	Log      storedBlob        `json:"log,omitzero"`
	Used     []storedField     `json:"used,omitempty"`
	CPU      time.Duration     `json:"cpu_ns,omitempty"`
	Memory   int64             `json:"memory,omitempty"`
	Retries  int               `json:"retries,omitempty"`
}

func observations(runs []runner.StoredSideRun) []*observe.Observation {
	return convert(runs, func(run runner.StoredSideRun) *observe.Observation { return run.Observation })
}

func (s *store) newLine(t *runner.Trial) *caseLine {
	// An input that cannot be read makes the case an error, which runs again.
	inputs, _ := s.suite.RunDigest(t.Case())
	return &caseLine{ID: text(t.Masker().Text(t.Case().ID)), Setup: s.manifest.Setup, Inputs: inputs}
}

func (r *recorder) Start(t *runner.Trial) error {
	line := r.newLine(t)
	line.Started = true
	return r.journal.append(line, true)
}

func (r *recorder) Save(t *runner.Trial, c *runner.StoredCase) error {
	line, raw := r.newLine(t), observations(c.Runs)
	line.Skip, line.Error, line.AllowLive, line.Seconds = text(c.Skip), text(c.Error), c.AllowLive, c.Seconds
	if len(c.Runs) == 0 {
		return r.journal.append(line, false)
	}
	line.Dependencies, line.Conditions = r.suite.DependencyDigests(r.suite.CaseDependencies(t.Case()), r.opened), r.conditions(t, raw)
	ready := func(o *observe.Observation) (*observe.Observation, error) {
		return t.ReadyToMask(context.Background(), o)
	}
	sealed, seal, err := t.Masker().Seal(t.Store(), raw, normalize.SealOptions{Literal: r.suite.HasLiteral, Variable: r.variableHolding, Ready: ready})
	if line.Seal = seal; err != nil {
		line.Error = text("the case could not be stored: " + t.Masker().Text(err.Error()))
		return r.journal.append(line, false)
	}
	var p packer
	for i, run := range c.Runs {
		packed := runLine{
			Role: run.Role, Paced: run.Paced, Error: text(run.Error), Notices: run.Notices, Uncalled: run.Uncalled, Values: run.Values,
			Hints: convert(run.Hints, func(hint string) text { return text(hint) }),
		}
		if o := sealed[i]; o != nil {
			packed.Record, packed.Frozen = new(p.record("", o)), o.Facts.Masked
			packed.Sent, packed.Log = packFields(o.Facts.Sent), p.blob(observe.NewBlob([]byte(o.Facts.Log)))
			packed.Used, packed.CPU, packed.Memory, packed.Retries = packFields(o.Facts.Used), o.Facts.CPU, o.Facts.PeakMemory, o.Facts.Retries
		}
		line.Runs = append(line.Runs, packed)
	}
	for name, blob := range p.large {
		p.err = cmp.Or(p.err, r.blobs.write(name, blob))
	}
	if err := cmp.Or(p.err, r.noteDependencies()); err != nil {
		return err
	}
	return r.journal.append(line, false)
}

// variableHolding names a variable with this value, or returns "".
func (s *store) variableHolding(value string) string {
	names := slices.Sorted(maps.Keys(s.suite.EnvFile))
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	for _, name := range names {
		if s.variable(name) == value {
			return name
		}
	}
	return ""
}

func (s *store) variable(name string) string {
	value, _ := s.suite.Variable(name)
	return value
}

// Load returns a case that need not run again.
func (r *recorder) Load(t *runner.Trial) (*runner.StoredCase, error) {
	stored, err := r.load(t)
	if errors.Is(err, errCutOff) && !r.options.AllowLive {
		return nil, fmt.Errorf("%w, and it is live, so it was not run again; see what it did, and resume with --allow-live", err)
	}
	if _, corrupt := errors.AsType[corruptError](err); corrupt {
		return nil, err
	}
	if err != nil || stored.Error != "" || stored.Skip != "" {
		return nil, nil
	}
	return stored, nil
}

// Load returns the case, or why it cannot be judged.
func (p *player) Load(t *runner.Trial) (*runner.StoredCase, error) {
	stored, err := p.load(t)
	if _, corrupt := errors.AsType[corruptError](err); err != nil && !corrupt {
		err = fmt.Errorf("%w; run it with \"--store %s --resume\"", err, p.dir)
	}
	return stored, err
}

var errCutOff = errors.New("the case was cut off in the stored run")

// load returns a case if a new run of it would be given the same inputs.
func (s *store) load(t *runner.Trial) (*runner.StoredCase, error) {
	today := s.newLine(t)
	line, err := s.journal.read(string(today.ID))
	switch {
	case err != nil:
		return nil, s.corrupt(err)
	case line == nil:
		return nil, errors.New("the case is not in the stored run")
	case line.Started:
		return nil, errCutOff
	case line.Setup != today.Setup:
		return nil, errors.New("the sides have changed since the case was stored")
	case line.Inputs != today.Inputs:
		return nil, errors.New("the case's inputs have changed since it was stored")
	}
	if names := changed(s.suite, line.Dependencies); len(names) > 0 {
		return nil, errors.New("with " + some(names) + ", the case's inputs have changed since it was stored")
	}
	stored := &runner.StoredCase{Skip: string(line.Skip), Error: string(line.Error), AllowLive: line.AllowLive, Seconds: line.Seconds}
	u := unpacker{blobs: s.blobs.dir, store: t.Store()}
	if stored.Runs = convert(line.Runs, u.sideRun); u.err != nil {
		return nil, s.corrupt(u.err)
	}
	raw := observations(stored.Runs)
	if err := t.Masker().Unseal(t.Store(), raw, line.Seal, s.variable); err != nil {
		return nil, err
	}
	for i := range raw {
		stored.Runs[i].Observation = raw[i]
	}
	if len(raw) > 0 && s.conditions(t, raw) != line.Conditions {
		return nil, errors.New("a timeout, limit, rule or expectation that decided how the case ran has changed since it was stored")
	}
	return stored, nil
}

func (u *unpacker) sideRun(line runLine) runner.StoredSideRun {
	run := runner.StoredSideRun{
		Role: line.Role, Paced: line.Paced, Error: string(line.Error), Notices: line.Notices, Uncalled: line.Uncalled, Values: line.Values,
		Hints: convert(line.Hints, func(hint text) string { return string(hint) }),
	}
	if line.Record != nil {
		run.Observation = u.observation(*line.Record)
		log, err := u.blob(line.Log).Bytes()
		u.fail(err)
		facts := &run.Observation.Facts
		facts.Masked, facts.Sent, facts.Log = line.Frozen, unpackFields(line.Sent), string(log)
		facts.Used, facts.CPU, facts.PeakMemory, facts.Retries = unpackFields(line.Used), line.CPU, line.Memory, line.Retries
	}
	return run
}

// conditions digests the keys that change a run only if it meets them. So a longer
// timeout is a new input for the case that timed out, and for no other.
func (s *store) conditions(t *runner.Trial, runs []*observe.Observation) string {
	c := t.Case()
	var parts []string
	for _, o := range runs {
		if o == nil || o.Facts.Masked {
			continue
		}
		for i, step := range o.Steps[:min(len(o.Steps), len(c.Steps))] {
			if timeout := t.Timeout(&c.Steps[i]); step.Exit.Ending == observe.TimedOut || step.Elapsed > timeout+time.Millisecond && c.Steps[i].Eventually == 0 {
				parts = append(parts, timeout.String())
			}
			if step.Exit.Ending == observe.OverLimit {
				parts = append(parts, fmt.Sprint(s.suite.Limits))
			}
			// What a case expects decides whether a failed reply counts as an answer.
			if c.Steps[i].Kind() == cases.KindInput && (!step.Succeeded || !step.Exit.Complete()) {
				parts = append(parts, expectedEnding(c.Steps[i].Expect), expectedEnding(c.Expect))
			}
		}
		// The rules decide which recorded reply answers a request.
		if len(o.Facts.Recording) == 0 && c.Stub != nil && (c.Stub.Upstream != "" || c.Stub.UpstreamAnyHost) &&
			slices.ContainsFunc(o.Traffic, func(r observe.Request) bool { return r.Unanswered }) {
			for _, rule := range c.Normalize {
				if len(rule.In) == 0 || slices.Contains(rule.In, observe.ChannelTraffic) {
					parts = append(parts, t.Masker().Text(rule.String()))
				}
			}
			parts = append(parts, "rules")
		}
	}
	if parts == nil {
		return ""
	}
	return differ.Fingerprint(parts...)
}

func expectedEnding(spec *cases.Expect) string {
	if spec == nil {
		return ""
	}
	return fmt.Sprint(spec.Exit, spec.Status, spec.Body != nil && strings.Contains(spec.Body.String(), "error"))
}
