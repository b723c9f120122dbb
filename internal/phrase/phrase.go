// Package phrase writes counts, lists and percentages the same way in every
// message and report.
package phrase

import (
	"fmt"
	"math"
	"strings"
)

// Count returns a number with its noun, as in "1 case" and "2 cases".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first limit names, and says how many are left.
func List(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}

// Percent writes a rate from 0 to 1 with at most one decimal. It rounds down,
// so that only a rate of 1 reads as 100%.
func Percent(rate float64) string {
	const roundingError = 1e-9
	return fmt.Sprintf("%g%%", math.Floor(rate*1000+roundingError)/10)
}

// Figure writes one of the figures that a gate can budget, with its unit.
func Figure(name string, value float64) string {
	switch {
	case name == "median" || name == "p95" || name == "cpu":
		return fmt.Sprintf("%.3f s", value)
	case name == "memory":
		return fmt.Sprintf("%.1f MiB", value/(1<<20))
	case value < 1000:
		return fmt.Sprintf("%.4g", value)
	}
	return fmt.Sprintf("%.0f", value)
}
