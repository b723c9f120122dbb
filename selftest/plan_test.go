package selftest

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestChannelPlansAreComplete(t *testing.T) {
	var seen []string
	for _, plan := range channelPlans {
		if !slices.Contains(observe.Channels, plan.channel) || slices.Contains(seen, plan.channel) {
			t.Errorf("%q is not a channel, or has two plans", plan.channel)
		}
		if (plan.inStep == nil) == (plan.inCase == nil) {
			t.Errorf("the plan of %s needs either inStep or inCase", plan.channel)
		}
		seen = append(seen, plan.channel)
	}
}
