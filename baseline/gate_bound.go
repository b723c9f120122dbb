package baseline

import (
	"math"
	"slices"
)

// A margin needs bounds that keep their error rate when nearly every case passes, where the
// usual intervals are too narrow. These are Gaffke's bounds for the mean of a bounded
// variable: a quantile of the mean under random Dirichlet weights, with one more case
// that is as bad as a case can be. For values of 0 and 1 they are Clopper and Pearson's.

// gaps is a sample of the challenger's value minus the champion's, each between -reach and reach.
type gaps struct {
	points []gapPoint
	reach  float64
}

// gapPoint stands for count cases with one value and weight.
type gapPoint struct{ value, weight, count float64 }

func (g *gaps) add(value, weight float64) {
	// Rounding keeps the number of points small when judges give many decimals.
	value = math.Round(value*1e3) / 1e3
	if at := slices.IndexFunc(g.points, func(p gapPoint) bool { return p.value == value && p.weight == weight }); at >= 0 {
		g.points[at].count++
	} else if weight > 0 {
		g.points = append(g.points, gapPoint{value, weight, 1})
	}
}

func (g gaps) size() (n float64) {
	for _, p := range g.points {
		n += p.count
	}
	return n
}

// moment returns the weighted mean of the values to a power.
func (g gaps) moment(power float64) float64 {
	var sum, total float64
	for _, p := range g.points {
		sum, total = sum+p.count*p.weight*math.Pow(p.value, power), total+p.count*p.weight
	}
	return sum / total
}

// changed returns the sample with each value and each count multiplied.
func (g gaps) changed(value, count float64) gaps {
	g.points = convert(g.points, func(p gapPoint) gapPoint { return gapPoint{p.value * value, p.weight, p.count * count} })
	return g
}

// low returns the lower bound of the mean, and high the upper, each with this one-sided confidence.
func (g gaps) low(confidence float64) float64 {
	worst := gapPoint{value: -g.reach, count: 1}
	for _, p := range g.points {
		worst.weight = max(worst.weight, p.weight)
	}
	points := append(slices.Clip(g.points), worst)
	below, above := -g.reach, g.moment(1)
	for range 30 {
		if middle := (below + above) / 2; chanceBelow(points, middle) < 1-confidence {
			below = middle
		} else {
			above = middle
		}
	}
	return below
}

func (g gaps) high(confidence float64) float64 { return -g.changed(-1, 1).low(confidence) }

// chanceBelow returns the chance that the mean under Dirichlet weights is at most t. That is the
// chance that a sum of gamma variables, each times its value less t, is at most 0. The saddlepoint
// formula of Lugannani and Rice gives it to within about 1% of itself.
func chanceBelow(points []gapPoint, t float64) float64 {
	slope := func(p gapPoint) float64 { return p.weight * (p.value - t) }
	var least, most float64
	for _, p := range points {
		least, most = min(least, slope(p)), max(most, slope(p))
	}
	if least == 0 {
		return 0
	} else if most == 0 {
		return 1
	}
	// The saddlepoint s is where the derivative of the cumulant function is 0.
	left, right := 1/least, 1/most
	for range 50 {
		s, derivative := (left+right)/2, 0.0
		for _, p := range points {
			derivative += p.count * slope(p) / (1 - s*slope(p))
		}
		if derivative < 0 {
			left = s
		} else {
			right = s
		}
	}
	s, cumulant, curvature := left, 0.0, 0.0
	for _, p := range points {
		cumulant -= p.count * math.Log1p(-s*slope(p))
		curvature += p.count * math.Pow(slope(p)/(1-s*slope(p)), 2)
	}
	w, u := math.Copysign(math.Sqrt(max(-2*cumulant, 0)), s), s*math.Sqrt(curvature)
	if math.Abs(w) < 1e-4 {
		return 0.5
	}
	return math.Erfc(-w/math.Sqrt2)/2 + math.Exp(-w*w/2)/math.Sqrt(2*math.Pi)*(1/w-1/u)
}

// outcome returns pass, Hold or Blocked for a margin.
func (g gaps) outcome(margin, confidence float64) string {
	switch {
	case len(g.points) == 0:
		return Blocked
	case g.low(confidence) >= -margin:
		return pass
	case g.high(confidence) < -margin:
		return Hold
	}
	return Blocked
}

// casesToDecide returns about how many cases like these would decide a margin, or 0 if a
// thousand times as many would not.
func (g gaps) casesToDecide(margin, confidence float64) int {
	n := g.size()
	undecided, decided := n, 1000*n
	isBlocked := func(cases float64) bool { return g.changed(1, cases/n).outcome(margin, confidence) == Blocked }
	if n == 0 || isBlocked(decided) {
		return 0
	}
	for decided-undecided > 1 {
		if middle := math.Floor((undecided + decided) / 2); isBlocked(middle) {
			undecided = middle
		} else {
			decided = middle
		}
	}
	return int(decided)
}

// supportedMargin returns the narrowest margin that equal sides, which vary as these do,
// would pass four times in five.
func (g gaps) supportedMargin(confidence float64) float64 {
	const fourInFive = 0.8416 // the quantile of the normal distribution
	even := gaps{append(g.changed(1, 0.5).points, g.changed(-1, 0.5).points...), g.reach}
	return min(-even.low(confidence)+fourInFive*math.Sqrt(g.moment(2)/g.size()), g.reach)
}
