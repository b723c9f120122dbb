package baseline

import (
	"math"
	"testing"
)

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s = %.6f, want %.6f", what, got, want)
	}
}

// The table and its figures are those of the paired example (Cavo et al., 2012)
// for Newcombe_square_and_add_CI_paired_2x2 in the R package contingencytables.
func TestPairedIntervalMatchesAPublishedExample(t *testing.T) {
	got := pairs{both: 59, challenger: 6, champion: 16, neither: 80}.interval()
	near(t, "gap", got.Gap, -0.0621, 0.00005)
	near(t, "low", got.Low, -0.1186, 0.00005)
	near(t, "high", got.High, -0.0046, 0.00005)
}

func TestFewAgreeingCasesLeaveAWideInterval(t *testing.T) {
	// With n of n on both sides, each end is that of Wilson's: z²/(n+z²).
	got, z2 := pairs{both: 3}.interval(), normalQuantile*normalQuantile
	near(t, "low", got.Low, -z2/(3+z2), 1e-12)
	near(t, "high", got.High, z2/(3+z2), 1e-12)
	near(t, "the tails", math.Erf(normalQuantile/math.Sqrt2), confidence, 1e-12)
}

// Summing over every table of 30 cases gives the exact chance that the interval
// holds the true gap.
func TestPairedIntervalCoversTheTrueGap(t *testing.T) {
	const n = 30
	for _, p := range [][4]float64{{0.7, 0.05, 0.15, 0.1}, {0.25, 0.25, 0.25, 0.25}, {0.5, 0.3, 0.1, 0.1}} {
		var coverage float64
		for a := range n + 1 {
			for b := range n + 1 - a {
				for c := range n + 1 - a - b {
					i := pairs{a, b, c, n - a - b - c}.interval()
					if !(-1-epsilon <= i.Low && i.Low <= i.Gap+epsilon && i.Gap <= i.High+epsilon && i.High <= 1+epsilon) {
						t.Fatalf("%d %d %d: %+v", a, b, c, i)
					}
					chance := math.Gamma(n + 1)
					for cell, k := range []int{a, b, c, n - a - b - c} {
						chance *= math.Pow(p[cell], float64(k)) / math.Gamma(float64(k+1))
					}
					if gap := p[1] - p[2]; i.Low <= gap && gap <= i.High {
						coverage += chance
					}
				}
			}
		}
		near(t, "coverage", coverage, 0.955, 0.02)
	}
}

func TestStudentQuantileMatchesClosedForms(t *testing.T) {
	near(t, "1 degree", studentQuantile(1), math.Tan(0.475*math.Pi), 1e-9)
	near(t, "2 degrees", studentQuantile(2), 0.95*math.Sqrt(2/(1-0.95*0.95)), 1e-9)
	alpha := math.Sqrt(4 * 0.975 * 0.025)
	near(t, "4 degrees", studentQuantile(4), 2*math.Sqrt(math.Cos(math.Acos(alpha)/3)/alpha-1), 1e-9)
	near(t, "very many", studentQuantile(1_000_001), normalQuantile, 0.001)
	near(t, "many, and odd", studentQuantile(4999), normalQuantile, 0.001)
}

func TestScoreInterval(t *testing.T) {
	var gaps weighted
	for _, gap := range []float64{1, 2, 3} {
		gaps.add(gap, 2)
	}
	gaps.add(-5, 0)
	// The mean is 2 and the standard deviation 1.
	near(t, "high", gaps.interval().High, 2+studentQuantile(2)/math.Sqrt(3), 1e-12)
	if gaps[:1].interval() != nil || (weighted{{1, 2}, {1, 5}}).interval() != nil {
		t.Error("one value, however often, has no spread to give an interval")
	}
}
