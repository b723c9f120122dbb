package normalize

import (
	"context"

	"github.com/lockstep/lockstep/internal/observe"
)

// Infer proposes rules that quiet the noise among raw runs of one side, beyond
// those that the case has, and describes the noise that it cannot cover.
func (m *Masker) Infer(ctx context.Context, rules []Rule, runs []*Observation, o Options) (proposed []Rule, uncovered []string, err error) {
	for _, preset := range []string{"now", "pid", "uuid"} {
		out, err := m.Apply(ctx, append(rules[:len(rules):len(rules)], Rule{Preset: preset}), runs[0], runs[len(runs)-1], o)
		if err != nil {
			return nil, nil, err
		}
		if observe.Equal(out.Oracle, out.Candidate) && out.Matched[len(rules)] {
			return []Rule{{Preset: preset}}, nil, nil
		}
	}
	return nil, []string{"no single preset covers it"}, nil
}
