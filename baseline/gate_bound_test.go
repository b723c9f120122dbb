package baseline

import (
	"math"
	"math/rand/v2"
	"testing"
)

func sampleOf(reach float64, counts map[float64]int) gaps {
	g := gaps{reach: reach}
	for value, n := range counts {
		g.points = append(g.points, gapPoint{value, 1, float64(n)})
	}
	return g
}

// With only losses, the lower bound is Clopper and Pearson's: the 95% quantile of Beta(k+1, n-k).
func TestTheLowerBoundIsTheExactBinomialOne(t *testing.T) {
	for _, row := range []struct {
		lost, n int
		want    float64
	}{{0, 20, 0.1391}, {0, 30, 0.0950}, {1, 20, 0.2161}, {5, 100, 0.1023}, {0, 2000, 0.0015}} {
		if got := -sampleOf(1, map[float64]int{0: row.n - row.lost, -1: row.lost}).low(0.95); math.Abs(got-row.want) > 0.005*row.want+1e-4 {
			t.Errorf("%d of %d: got %.4f, want %.4f", row.lost, row.n, got, row.want)
		}
	}
}

func TestCasesToDecide(t *testing.T) {
	if got := sampleOf(1, map[float64]int{0: 20}).casesToDecide(0.1, 0.95); got != 29 {
		t.Errorf("a margin of 0.1 takes %d perfect cases, want 29", got)
	}
	if got := sampleOf(1, map[float64]int{0: 18, -1: 2}).casesToDecide(0.1, 0.95); got != 0 {
		t.Errorf("a gap at the margin is decided by %d cases", got)
	}
}

// TestMarginsAreCalibrated gives the table in docs/gate.md with -v.
func TestMarginsAreCalibrated(t *testing.T) {
	const trials = 1000
	// share returns how often models that pass at these rates get each outcome.
	share := func(seed uint64, n, repeat int, margin, champion, challenger float64) map[string]float64 {
		random, outcomes, known := rand.New(rand.NewPCG(seed, uint64(n))), map[string]float64{}, map[[7]int]string{}
		for range trials {
			var counts [7]int
			for range n {
				gap := repeat
				for range repeat {
					if random.Float64() < challenger {
						gap++
					}
					if random.Float64() < champion {
						gap--
					}
				}
				counts[gap]++
			}
			if known[counts] == "" {
				g := gaps{reach: 1}
				for i, count := range counts {
					if count > 0 {
						g.points = append(g.points, gapPoint{float64(i-repeat) / float64(repeat), 1, float64(count)})
					}
				}
				known[counts] = g.outcome(margin, 0.95)
			}
			outcomes[known[counts]] += 100.0 / trials
		}
		return outcomes
	}
	for _, row := range []struct {
		n, repeat int
		margin    float64
	}{{30, 1, 0.1}, {30, 3, 0.2}, {200, 1, 0.05}, {200, 3, 0.05}, {2000, 1, 0.02}} {
		for _, rate := range []float64{0.8, 0.99, 1} {
			equal, worse := share(1, row.n, row.repeat, row.margin, rate, rate), share(2, row.n, row.repeat, row.margin, rate, rate-row.margin)
			t.Logf("| %d x %d | %v | %v | %.1f%% | %.1f%% | %.1f%% |", row.n, row.repeat, row.margin, rate, equal[pass], equal[Hold], worse[pass])
			if equal[Hold] > 5 || worse[pass] > 5 {
				t.Errorf("%+v at %v: equal models were held in %.1f%%, and worse ones promoted in %.1f%%", row, rate, equal[Hold], worse[pass])
			}
		}
	}
}

// Rare, total failures are what an interval from the sample's own spread would miss.
func TestTheQualityMarginAllowsForRareBadAnswers(t *testing.T) {
	random, promoted := rand.New(rand.NewPCG(3, 4)), 0
	for range 400 {
		g := newGaps(quality)
		for i := range 60 {
			value := 0.0
			if random.Float64() < 0.05 {
				value = -5
			}
			g.add(value, float64(1+i%3))
		}
		if g.outcome(0.25, 0.95) == pass {
			promoted++
		}
	}
	if promoted > 20 {
		t.Errorf("a challenger worse by the margin was promoted in %d of 400 trials", promoted)
	}
}
