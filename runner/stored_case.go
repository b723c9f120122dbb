package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/normalize"
)

// StoredCase is all that running a case gave. Judging it again takes the same path
// as the first time, and each run that it asks for is the next stored one of that side.
type StoredCase struct {
	// Skip is why "requires" left the case out, and Error the reason of that verdict.
	Skip, Error string
	AllowLive   bool
	Seconds     float64
	Runs        []StoredSideRun
}

// StoredSideRun is one run of one side. It has an observation, an error or both.
type StoredSideRun struct {
	Role string
	// Paced is set for a run that let the side fall quiet after each step.
	Paced       bool
	Observation *Observation
	Error       string
	Hints       []string
	Notices     []Notice
	// Uncalled is set if no step was seen to reach the side.
	Uncalled bool
	// Values holds, as JSON, the placeholders that the observation does not tell.
	Values map[string]string
}

// tape is a StoredCase while it is recorded or replayed.
type tape struct {
	StoredCase
	replaying bool
	taken     []bool
	// notices are those of the run under way, or of the runs that were replayed.
	notices []Notice
}

func (t *Trial) replaying() bool { return t.tape != nil && t.tape.replaying }

// allowLive reports whether a live case may be run more than once.
func (t *Trial) allowLive() bool {
	if t.replaying() {
		return t.tape.AllowLive
	}
	return t.session.options.AllowLive
}

// loadTape prepares the trial to replay its case, if the store has it.
func (t *Trial) loadTape() error {
	stored, err := t.session.options.Store.Load(t)
	if stored != nil {
		t.tape = &tape{StoredCase: *stored, replaying: true, taken: make([]bool, len(stored.Runs))}
	}
	return err
}

// decideWithStore is decide, from the store where that is enough.
func (j *judgement) decideWithStore(ctx context.Context) error {
	s := j.session
	if s.options.Store == nil || j.c.Skip != "" || j.worker.isSpare {
		return j.decide(ctx)
	}
	fresh := *j.result
	if err := j.loadTape(); err != nil {
		return err
	}
	if j.replaying() {
		if len(j.tape.Runs) == 0 && j.tape.Error != "" {
			return errors.New(j.tape.Error)
		}
		if err := j.decide(ctx); s.options.Replay || !errors.Is(err, errNotStored) {
			j.replayNotices()
			return err
		}
		*j.Trial, *j.result = Trial{session: s, worker: j.worker, c: j.c, store: j.store, shared: j.shared}, fresh
		*j = judgement{Trial: j.Trial, result: j.result}
	}
	j.tape = &tape{StoredCase: StoredCase{AllowLive: s.options.AllowLive}}
	return j.decide(ctx)
}

func (j *judgement) replayNotices() {
	s := j.session
	s.reused.Add(1)
	for _, n := range j.tape.notices {
		s.notifyOfCase(j.c.ID, n)
	}
	for _, run := range j.runs {
		if !run.called && run.o.Incomplete() == nil {
			s.noteUncalled(j.c.ID)
		}
	}
}

// runSide runs the case on a side and adds that to the tape, or takes it from there.
func (t *Trial) runSide(ctx context.Context, side Side) (*Observation, error) {
	if t.tape == nil {
		return t.observeOnce(ctx, side)
	}
	s, run := t.session, StoredSideRun{Role: roleCandidate, Paced: ctx.Value(pacedRun{}) != nil}
	if sameSide(side, s.oracle) {
		run.Role = roleOracle
	}
	if t.tape.replaying {
		return t.replay(run.Role, run.Paced)
	}
	if len(t.tape.Runs) == 0 && s.live(t.c) && ctx.Err() == nil {
		if err := s.options.Store.Start(t); err != nil {
			s.failStore(err)
			return nil, err
		}
	}
	// A hint is given once, but each run needs its own: a replay may leave out the first.
	earlier := t.hints
	t.hints, t.tape.notices = nil, nil
	o, err := t.observeOnce(ctx, side)
	run.Observation, run.Hints, run.Notices, t.hints = o, t.hints, t.tape.notices, earlier
	t.addHints(run.Hints)
	if err != nil {
		run.Error = err.Error()
	}
	if state := t.runs[o]; state != nil {
		run.Uncalled, run.Values = !state.called, state.storedValues()
	}
	if o != nil || ctx.Err() == nil {
		t.tape.Runs = append(t.tape.Runs, run)
	}
	return o, err
}

func (t *Trial) addHints(hints []string) {
	for _, hint := range hints {
		t.hint("%s", hint)
	}
}

func (t *Trial) replay(role string, paced bool) (*Observation, error) {
	have := 0
	for i, run := range t.tape.Runs {
		if run.Role != role {
			continue
		}
		if have++; t.tape.taken[i] || run.Paced != paced {
			continue
		}
		t.tape.taken[i], t.tape.notices = true, append(t.tape.notices, run.Notices...)
		t.addHints(run.Hints)
		if run.Values != nil {
			t.restoreState(run)
		}
		if run.Error != "" {
			return run.Observation, errors.New(run.Error)
		}
		return run.Observation, nil
	}
	return nil, notStored(role, have)
}

// storedValues returns the placeholders of a run that are neither places nor captures.
func (r *runState) storedValues() map[string]string {
	r.mu.Lock()
	all := map[string]*codec.Value{"side": codec.NewString(r.side.origin), "worker": number(r.trial.worker.number), "port": number(r.workspace.port)}
	maps.Copy(all, r.values)
	r.mu.Unlock()
	if r.url.address != "" {
		all["url"] = codec.NewString(r.url.address)
	}
	values := map[string]string{}
	for name, value := range all {
		if !r.captured(name) && name != placeholder.Spliced("history") {
			values[name] = value.JSON()
		}
	}
	return values
}

// restoreState gives a replayed run the placeholders that its expectations may use.
func (t *Trial) restoreState(run StoredSideRun) {
	o, values := run.Observation, map[string]*codec.Value{}
	for _, name := range []string{"cwd", "home", "stub", "run", "suite"} {
		for _, place := range slices.Backward(o.Facts.Places) {
			if place.Label == "<"+name+">" {
				values[name] = codec.NewString(place.Text)
			}
		}
	}
	for name, text := range run.Values {
		if value, err := codec.ParseJSON([]byte(text), t.session.suite.Limits.Depth); err == nil {
			values[name] = value
		}
	}
	for _, c := range o.Facts.Captures {
		values[c.Name] = c.Value
	}
	state := &runState{session: t.session, trial: t, c: t.c, o: o, called: !run.Uncalled, values: values}
	state.login, state.url.closed = t.mainLogin(), true
	for _, side := range t.session.sides {
		if side.role == run.Role && t.uses(side) {
			state.side = side
		}
	}
	t.keepState(o, state)
}

// save passes a case that ran to the store.
func (j *judgement) save(ctx context.Context) {
	s, r := j.session, j.result
	if j.replaying() {
		r.Seconds = j.tape.Seconds
	}
	if j.tape == nil || j.replaying() || ctx.Err() != nil && (r.Verdict == Error || r.Verdict == Skipped) {
		return
	}
	s.failStore(guard(func() error {
		j.addSpareRuns(ctx)
		stored := j.tape.StoredCase
		if stored.Seconds = r.Seconds; r.Verdict == Skipped {
			stored.Skip = r.Reason
		} else if r.Verdict == Error {
			stored.Error = r.Reason
		}
		for i := range stored.Runs {
			j.maskTexts(&stored.Runs[i])
		}
		return s.options.Store.Save(j.Trial, &stored)
	}))
	s.storeNotices(false)
}

func (j *judgement) maskTexts(run *StoredSideRun) {
	mask := func(text string) string {
		if text == "" || run.Observation == nil {
			return j.session.masker.Text(text)
		}
		return j.mask(j.session.masker.For(run.Observation)(text))
	}
	run.Error = mask(run.Error)
	for i, hint := range run.Hints {
		run.Hints[i] = mask(hint)
	}
	for i, n := range run.Notices {
		run.Notices[i].Text = mask(n.Text)
	}
	for name, value := range run.Values {
		if name != "side" && name != "worker" && name != "port" {
			run.Values[name] = mask(value)
		}
	}
}

// addSpareRuns adds the runs that today's verdict did not need, but one under other
// rules or pins would: the rechecks of sides that differ in any way, and the second
// look at a time that is more precise on one side.
func (j *judgement) addSpareRuns(ctx context.Context) {
	s := j.session
	if s.oracle == nil || j.c.ExpectOnly || j.rechecks() == 0 || j.underMargin() || s.reuse || s.live(j.c) && !j.allowLive() {
		return
	}
	rules := append(slices.Clip(j.c.Normalize), normalize.Rule{Preset: "now"})
	repeats, differs := min(j.repeats(), len(j.candidate)), false
	wanted := [2]int{repeats, repeats}
	for i, candidate := range j.candidate[:repeats] {
		pair := []*Observation{j.oracle[i], candidate}
		if plainlyEqual(pair[0], pair[1]) {
			continue
		}
		differs = true
		padded, uneven, err := normalize.RestoreZeros(j.store, rules, pair...)
		for side := range pair {
			if err == nil && uneven && padded[side] != pair[side] {
				wanted[side]++
			}
		}
	}
	if differs && s.oracle.Info().Kind != "frozen" {
		wanted[0] += j.rechecks()
	}
	for i, side := range [...]Side{s.oracle, j.candidateSide()} {
		for _, run := range j.tape.Runs {
			if run.Role == [...]string{roleOracle, roleCandidate}[i] && !run.Paced {
				wanted[i]--
			}
		}
		for ; wanted[i] > 0; wanted[i]-- {
			// A failure is on the tape, for the verdict that needs this run.
			if o, _ := j.Observe(ctx, side); o == nil {
				break
			}
		}
	}
}

// Timeout returns how long a step of the case may take.
func (t *Trial) Timeout(step *cases.Step) time.Duration { return t.timeout(step) }
