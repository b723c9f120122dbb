package baseline

import "math"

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
