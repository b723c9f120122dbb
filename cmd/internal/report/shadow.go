package report

import (
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
)

// Shadow counts all requests of a shadow run. The document's cases are only examples of them.
type Shadow struct {
	Requests int `json:"requests"`
	Compared int `json:"compared"`
	// Verdicts counts the compared requests, NotCompared the others by reason, and
	// Causes those that differ by the id of their group.
	Verdicts    map[string]int `json:"verdicts"`
	NotCompared map[string]int `json:"not_compared"`
	Causes      map[string]int `json:"causes"`
}

// String is such as "12 requests, 9 compared: 8 same, 1 differs".
func (s *Shadow) String() string {
	var parts []string
	for _, v := range verdicts {
		if n := s.Verdicts[string(v)]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, v))
		}
	}
	text := fmt.Sprintf("%s, %d compared", phrase.Count(s.Requests, "request"), s.Compared)
	if parts != nil {
		text += ": " + strings.Join(parts, ", ")
	}
	return text + agreedFailures(s.Verdicts["both_failed"])
}
