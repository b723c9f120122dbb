package baseline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lockstep/lockstep/internal/phrase"
)

// Usage is a metric's sum over one run of each case, or for "memory" its peak.
type Usage struct {
	Champion   float64 `json:"champion"`
	Challenger float64 `json:"challenger"`
}

// usageOf leaves out a metric that either side lacks in some case.
func usageOf(list []evidence) map[string]Usage {
	usage, counts := map[string]Usage{}, map[string]int{}
	for _, e := range list {
		if e.Oracle == nil || e.Candidate == nil {
			continue
		}
		for name, champion := range e.Oracle.Metrics {
			challenger, ok := e.Candidate.Metrics[name]
			if !ok {
				continue
			}
			counts[name]++
			if u := usage[name]; name == "memory" {
				usage[name] = Usage{max(u.Champion, champion), max(u.Challenger, challenger)}
			} else {
				usage[name] = Usage{u.Champion + champion, u.Challenger + challenger}
			}
		}
	}
	maps.DeleteFunc(usage, func(name string, _ Usage) bool { return counts[name] < len(list) })
	return usage
}

// figure returns what a budget of this name bounds, and whether it is known.
func (g *gate) figure(name string) (Usage, bool) {
	champion, challenger := g.Overall.Champion, g.Overall.Challenger
	switch name {
	case "median":
		return Usage{champion.MedianSeconds, challenger.MedianSeconds}, champion.P95Seconds > 0
	case "p95":
		return Usage{champion.P95Seconds, challenger.P95Seconds}, champion.P95Seconds > 0
	}
	u, known := g.Usage[name]
	return u, known
}

func (g *gate) budgets() {
	for _, name := range slices.Sorted(maps.Keys(g.suite.Gate.Budgets)) {
		rule, budget := "budget_"+name, g.suite.Gate.Budgets[name]
		u, known := g.figure(name)
		if !known {
			g.missingFigure(rule, name)
			continue
		}
		champion, challenger := phrase.Figure(name, u.Champion), phrase.Figure(name, u.Challenger)
		found := fmt.Sprintf("In %s, the challenger takes %s against the champion's %s", name, challenger, champion)
		if u.Champion > 0 {
			found = fmt.Sprintf("In %s, the challenger takes %sx what the champion does (%s against %s)", name, decimal(u.Challenger/u.Champion, budget), challenger, champion)
		}
		if u.Challenger > budget*u.Champion*(1+epsilon) {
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
