package baseline

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/runner"
)

const (
	functional = "functional"
	safety     = "safety"
	quality    = "quality"
	edge       = "edge"

	pass    = "pass"
	partial = "partial"
	fail    = "fail"

	// epsilon keeps a rounding error from turning a tie into a loss.
	epsilon = 1e-9
)

var families = []string{functional, safety, quality, edge}

// weights says how much a case of each severity counts in a score.
var weights = map[string]float64{"critical": 5, "high": 3, "medium": 2, "low": 1, "info": 0}

// evidence is a case together with its result.
type evidence struct {
	*runner.Result
	c *cases.Case
}

func (e evidence) ran() bool { return e.Verdict != runner.Skipped && e.Verdict != runner.Error }

// specs returns the case's expect blocks, any of which may be nil.
func specs(c *cases.Case) []*expect.Spec {
	all := []*expect.Spec{c.Expect}
	for _, step := range c.Steps {
		all = append(all, step.Expect)
	}
	return all
}

func expectations(c *cases.Case) int { return expect.Contract{Steps: specs(c)}.Count() }

func judges(c *cases.Case) (all []expect.Judge) {
	for _, spec := range specs(c) {
		if spec != nil {
			all = append(all, spec.Judges...)
		}
	}
	return all
}

// champion and challenger return pass, partial or fail. Without expectations the
// champion is the standard. Pins do not change an outcome, so that a tolerance
// bounds how much can be waived.
func (e evidence) champion() string {
	if e.Oracle != nil && e.Oracle.Outcome != "" {
		return e.Oracle.Outcome
	}
	return pass
}

func (e evidence) challenger() string {
	switch {
	case expectations(e.c) == 0 && len(e.Differences)+len(e.Failures) > 0:
		return fail
	case expectations(e.c) == 0:
		return pass
	case e.Candidate == nil || e.Candidate.Outcome == "":
		return fail
	}
	return e.Candidate.Outcome
}

func (e evidence) scored() bool {
	return e.Oracle != nil && e.Oracle.Score != nil && e.Candidate != nil && e.Candidate.Score != nil
}

func newScorecard(list []evidence) Scorecard {
	var card Scorecard
	var paired pairs
	var championScores, challengerScores, scoreGaps weighted
	var championTimes, challengerTimes []float64
	for _, e := range list {
		champion, challenger := e.champion(), e.challenger()
		card.Champion.count(champion)
		card.Challenger.count(challenger)
		championShare, challengerShare := e.shares()
		card.Champion.RunPassRate += championShare
		card.Challenger.RunPassRate += challengerShare
		switch {
		case champion == pass && challenger == pass:
			paired.both++
		case champion == pass:
			paired.champion++
		case challenger == pass:
			paired.challenger++
		default:
			paired.neither++
		}
		if e.scored() {
			w := weights[e.c.Severity]
			championScores.add(*e.Oracle.Score, w)
			challengerScores.add(*e.Candidate.Score, w)
			scoreGaps.add(*e.Candidate.Score-*e.Oracle.Score, w)
		}
		if e.Oracle != nil && e.Candidate != nil {
			card.Champion.Retries, card.Challenger.Retries = card.Champion.Retries+e.Oracle.Retries, card.Challenger.Retries+e.Candidate.Retries
			championTimes = append(championTimes, e.Oracle.Seconds)
			challengerTimes = append(challengerTimes, e.Candidate.Seconds)
		}
	}
	card.Cases = len(list)
	card.Champion.finish(championScores, championTimes)
	card.Challenger.finish(challengerScores, challengerTimes)
	card.Interval, card.ScoreInterval = paired.interval(), scoreGaps.interval()
	if i := card.ScoreInterval; i != nil {
		i.Low, i.High = max(i.Low, -expect.MaxScore), min(i.High, expect.MaxScore)
	}
	return card
}

func (s *Standing) count(outcome string) {
	switch outcome {
	case pass:
		s.Pass++
	case partial:
		s.Partial++
	default:
		s.Fail++
	}
}

func (s *Standing) finish(scores weighted, seconds []float64) {
	if total := s.Pass + s.Partial + s.Fail; total > 0 {
		s.PassRate, s.RunPassRate = float64(s.Pass)/float64(total), s.RunPassRate/float64(total)
	}
	s.Score = scores.mean()
	if n := len(seconds); n > 0 {
		slices.Sort(seconds)
		s.MedianSeconds = (seconds[(n-1)/2] + seconds[n/2]) / 2
		s.P95Seconds = seconds[int(math.Ceil(0.95*float64(n)-epsilon))-1]
	}
}

const (
	confidence = 0.95
	// normalQuantile leaves 2.5% in each tail.
	normalQuantile = 1.959963984540054
)

// pairs counts cases by which sides passed them.
type pairs struct {
	both, challenger, champion, neither int
}

// interval is Newcombe's square-and-add interval for paired proportions. Unlike
// the textbook one it does not shrink to nothing when a few cases all agree,
// which is when a reader most needs the warning.
func (p pairs) interval() *Interval {
	a, b, c, d := float64(p.both), float64(p.challenger), float64(p.champion), float64(p.neither)
	n := a + b + c + d
	if n == 0 {
		return nil
	}
	var correlation float64
	if margins := (a + b) * (c + d) * (a + c) * (b + d); margins > 0 {
		cross := a*d - b*c
		if cross > 0 {
			cross = max(cross-n/2, 0)
		}
		correlation = cross / math.Sqrt(margins)
	}
	spread := func(x, y float64) float64 { return math.Sqrt(max(x*x+y*y-2*correlation*x*y, 0)) }
	challengerDown, challengerUp := wilson((a+b)/n, n)
	championDown, championUp := wilson((a+c)/n, n)
	gap := (b - c) / n
	return &Interval{gap, gap - spread(challengerDown, championUp), gap + spread(challengerUp, championDown), confidence}
}

// wilson returns how far Wilson's score interval reaches below and above rate.
func wilson(rate, n float64) (down, up float64) {
	const z2 = normalQuantile * normalQuantile
	centre := (rate + z2/(2*n)) / (1 + z2/n)
	half := normalQuantile * math.Sqrt(rate*(1-rate)/n+z2/(4*n*n)) / (1 + z2/n)
	return rate - (centre - half), centre + half - rate
}

// weighted is a sample whose values have positive weights.
type weighted []struct{ value, weight float64 }

func (w *weighted) add(value, weight float64) {
	if weight > 0 {
		*w = append(*w, struct{ value, weight float64 }{value, weight})
	}
}

func (w weighted) mean() *float64 {
	if len(w) == 0 {
		return nil
	}
	var sum, total float64
	for _, x := range w {
		sum += x.value * x.weight
		total += x.weight
	}
	return new(sum / total)
}

// interval is Student's interval for the weighted mean, on the effective size
// of the sample. With equal weights it is the ordinary one.
func (w weighted) interval() *Interval {
	if len(w) < 2 {
		return nil
	}
	mean := *w.mean()
	var total, squares, deviation float64
	for _, x := range w {
		total += x.weight
		squares += x.weight * x.weight
		deviation += x.weight * (x.value - mean) * (x.value - mean)
	}
	// Values that are all alike say nothing of their spread, and an interval of no
	// width would claim certainty.
	if deviation < epsilon {
		return nil
	}
	size := total * total / squares
	half := studentQuantile(max(int(size-1+epsilon), 1)) * math.Sqrt(deviation/total/(size-1))
	return &Interval{mean, mean - half, mean + half, confidence}
}

// studentQuantile returns the t that leaves 2.5% in each tail. With
// t = sqrt(df)·tan(θ) the density is proportional to cos(θ)^(df-1), whose
// integral from 0 has a short recurrence.
func studentQuantile(df int) float64 {
	// Beyond this the quantile moves by less than a thousandth.
	df = min(df, 5000)
	integral := func(angle float64) float64 {
		sin, cos := math.Sincos(angle)
		power, sum, term := 0, angle, cos*sin
		if df%2 == 0 {
			power, sum, term = 1, sin, cos*cos*sin
		}
		for power += 2; power < df; power += 2 {
			sum = (term + float64(power-1)*sum) / float64(power)
			term *= cos * cos
		}
		return sum
	}
	low, high, target := 0.0, math.Pi/2, confidence*integral(math.Pi/2)
	for range 50 {
		if middle := (low + high) / 2; integral(middle) < target {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Sqrt(float64(df)) * math.Tan(low)
}
