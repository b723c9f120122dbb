package baseline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lockstep/lockstep/internal/phrase"
)

// addUsage sums the metrics that both sides have in every case, and takes the peak of memory.
func (card *Scorecard) addUsage(list []evidence) {
	sums := [2]map[string]float64{{}, {}}
	counts := map[string]int{}
	for _, e := range list {
		if e.Oracle == nil || e.Candidate == nil {
			continue
		}
		card.Champion.Retries, card.Challenger.Retries = card.Champion.Retries+e.Oracle.Retries, card.Challenger.Retries+e.Candidate.Retries
		for name, champion := range e.Oracle.Metrics {
			challenger, ok := e.Candidate.Metrics[name]
			if !ok {
				continue
			}
			counts[name]++
			for i, value := range [2]float64{champion, challenger} {
				if name == "memory" {
					sums[i][name] = max(sums[i][name], value)
				} else {
					sums[i][name] += value
				}
			}
		}
	}
	for _, sum := range sums {
		maps.DeleteFunc(sum, func(name string, _ float64) bool { return counts[name] < len(list) })
	}
	if len(sums[0]) > 0 {
		card.Champion.Metrics, card.Challenger.Metrics = sums[0], sums[1]
	}
}

// figure returns what a budget of this name bounds, and whether it is known.
func (s Standing) figure(name string) (float64, bool) {
	switch name {
	case "median":
		return s.MedianSeconds, s.P95Seconds > 0
	case "p95":
		return s.P95Seconds, s.P95Seconds > 0
	}
	value, known := s.Metrics[name]
	return value, known
}

func (g *gate) budgets() {
	for _, name := range slices.Sorted(maps.Keys(g.suite.Gate.Budgets)) {
		rule, budget := "budget_"+name, g.suite.Gate.Budgets[name]
		champion, known := g.Overall.Champion.figure(name)
		challenger, _ := g.Overall.Challenger.figure(name)
		if !known {
			g.missingFigure(rule, name)
			continue
		}
		found := fmt.Sprintf("In %s, the challenger takes %s against the champion's %s", name, phrase.Figure(name, challenger), phrase.Figure(name, champion))
		if champion > 0 {
			found = fmt.Sprintf("In %s, the challenger takes %sx what the champion does (%s against %s)", name, decimal(challenger/champion, budget), phrase.Figure(name, challenger), phrase.Figure(name, champion))
		}
		if challenger > budget*champion*(1+epsilon) {
			g.breaks(rule, Hold, fmt.Sprintf("%s, over the budget of %gx.", found, budget), nil)
		} else {
			g.supports(rule, fmt.Sprintf("%s, within the budget of %gx.", found, budget))
		}
	}
}

func (g *gate) missingFigure(rule, name string) {
	ids := where(g.all, func(e evidence) bool {
		if !e.ran() || e.Oracle == nil || e.Candidate == nil {
			return e.ran()
		}
		_, champion := e.Oracle.Metrics[name]
		_, challenger := e.Candidate.Metrics[name]
		return !champion || !challenger
	})
	remedy := "Every reply of both sides must have it where ask.metrics says."
	if name == "cpu" || name == "memory" {
		remedy = "It is measured only for a side that is a command."
	}
	g.breaks(rule, Blocked, fmt.Sprintf("The budget for %s cannot be checked, since it is missing in %s: %s. %s", name, phrase.Count(len(ids), "case"), some(ids), remedy), ids)
}
