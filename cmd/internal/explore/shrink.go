package explore

import (
	"cmp"
	"context"
	"iter"
	"runtime"
)

const (
	// shrinkEffort bounds the trials for one finding. One in which a side
	// hangs counts for many, since it takes the whole timeout.
	shrinkEffort = 1500
	hangEffort   = 300
	// Two refusals matter least, and must not use up the time of the search.
	refusalEffort = 60
)

// shrink returns the smallest input that it can find for which holds is true.
// With an error it returns the smallest so far.
func (s *search) shrink(ctx context.Context, best specimen, holds func(best, other specimen) bool) (specimen, error) {
	k := shrinker{search: s, holds: holds, best: best, failed: map[digest]bool{}}
	if best.rejected() {
		k.effort = shrinkEffort - refusalEffort
	}
	for {
		// After a success the pass goes on from the same position, which then mostly
		// names the next part of the input. The last pass is one without a success.
		before := k.best.input
		for position := 0; position >= 0 && k.effort < shrinkEffort; {
			var err error
			if position, err = k.improve(ctx, position); err != nil {
				return k.best, err
			}
		}
		if k.best.input == before {
			return k.best, nil
		}
	}
}

type shrinker struct {
	search *search
	holds  func(best, other specimen) bool
	best   specimen
	failed map[digest]bool
	effort int
}

// improve takes the first simplification from a position on that holds, and
// returns its position, or -1. Workers try the next few at once, but only the
// first counts, so the result is that of trying them one by one.
func (k *shrinker) improve(ctx context.Context, from int) (int, error) {
	width := cmp.Or(k.search.options.Run.Jobs, runtime.GOMAXPROCS(0))
	next, stop := iter.Pull(simplifications(k.best.input))
	defer stop()
	for position := 0; ; {
		var batch []*input
		var positions []int
		for ; len(batch) < width; position++ {
			simpler, ok := next()
			if !ok {
				break
			}
			if position >= from && !k.failed[simpler.digest()] {
				batch, positions = append(batch, simpler), append(positions, position)
			}
		}
		trials, err := k.search.try(ctx, batch)
		if err != nil || len(batch) == 0 {
			return -1, err
		}
		for i, in := range batch {
			if k.failed[in.digest()] {
				continue
			}
			if k.effort++; trials[i].hung {
				k.effort += hangEffort
			}
			if sp := (specimen{in, trials[i]}); k.holds(k.best, sp) {
				k.best = sp
				return positions[i], nil
			}
			if k.failed[in.digest()] = true; k.effort >= shrinkEffort {
				return -1, nil
			}
		}
	}
}
