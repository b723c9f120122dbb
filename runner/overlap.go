package runner

import (
	"context"
	"slices"
	"sync"
)

// A served side spends most of its run waiting to be seen quiet. Other runs may use that time.

// waitingPerCore is how many workers there are for each core, if waits overlap.
const waitingPerCore = 8

// cores lets only so many sides work at once, however many wait, so that no step is slower
// than it would be without the overlap. A nil *cores bounds nothing.
type cores struct {
	freed *sync.Cond
	free  int
}

// planOverlap adds workers if the user left their number open, and more of them can do no harm.
func (s *Session) planOverlap() {
	list := s.Cases()
	served := slices.ContainsFunc(s.sides, func(side *liveSide) bool { return side.config.Serve != nil })
	// A suite that numbers its workers may have a database for each.
	if !served || s.reuse || s.options.FailFast || len(list) <= s.options.Jobs || slices.ContainsFunc(list, s.live) || s.suite.NamesWorker() {
		return
	}
	s.cores = &cores{sync.NewCond(new(sync.Mutex)), s.options.Jobs}
	for i := s.options.Jobs; i < min(s.options.Jobs*waitingPerCore, len(list)); i++ {
		s.workers = append(s.workers, &worker{session: s, number: i + 1})
	}
}

func (c *cores) take() {
	if c != nil {
		c.freed.L.Lock()
		defer c.freed.L.Unlock()
		for c.free <= 0 {
			c.freed.Wait()
		}
		c.free--
	}
}

func (c *cores) give() { c.add(1) }

func (c *cores) add(n int) {
	if c != nil {
		c.freed.L.Lock()
		defer c.freed.L.Unlock()
		c.free += n
		c.freed.Signal()
	}
}

// lend gives up a core during a wait. It takes one back without queueing, or servers would pile up.
func (c *cores) lend(wait func()) {
	c.add(1)
	defer c.add(-1)
	wait()
}

// turns lets two sides of a trial run by turns: only the one that holds it may use the trial.
type turns struct{ sync.Mutex }

// aside lets the other side have its turn during a wait. On a nil *turns it only waits.
func (t *turns) aside(wait func()) {
	if t != nil {
		t.Unlock()
		defer t.Lock()
	}
	wait()
}

// waitsTogether reports whether the candidate may take its steps while the oracle is waiting to
// be seen quiet. Each must have a sandbox of its own, and nothing that the other could disturb.
func (j *judgement) waitsTogether() bool {
	s := j.session
	return len(s.sides) == 2 && j.tape == nil && j.answer == nil && !j.hasUpstream() && !s.live(j.c) && j.c.Settle == 0 && !slices.ContainsFunc(s.sides, func(side *liveSide) bool {
		return !side.reuses() || side.hasScripts(j.c) || side.kept == nil || side.kept.server == nil
	})
}

// observation is what one call of Observe gave.
type observation struct {
	o   *Observation
	err error
}

// observeTogether runs the oracle, and the candidate as soon as that only waits.
func (j *judgement) observeTogether(ctx context.Context) (oracle, candidate observation) {
	j.turns = new(turns)
	defer func() { j.turns = nil }()
	var second sync.WaitGroup
	defer second.Wait()
	j.turns.Lock()
	defer j.turns.Unlock()
	second.Go(func() {
		j.turns.Lock()
		defer j.turns.Unlock()
		if failed := guard(func() error {
			candidate.o, candidate.err = j.Observe(ctx, j.candidateSide())
			return nil
		}); failed != nil {
			candidate.err = failed
		}
	})
	oracle.o, oracle.err = j.Observe(ctx, j.session.oracle)
	j.turns.aside(second.Wait)
	return oracle, candidate
}
