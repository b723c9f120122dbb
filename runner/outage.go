package runner

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
)

const (
	noticeOutage = "outage"
	outageRemedy = `run again when both sides are up, or say that it should happen with "expect" or "recorded"`
)

// unavailable holds the outages in which a request did not reach a working service.
// In the others, such as status 500 or a crash, the program itself failed on the input.
var unavailable = []string{
	"status 408", "status 429", "status 502", "status 503", "status 504",
	"status unavailable", "status resource_exhausted", "status deadline_exceeded",
}

// noteOutage records an outage that both sides had in a step. It is an error if
// lockstep started neither side, since then no program under test need have run.
func (j *judgement) noteOutage(oracle *Observation, step *observe.Step) error {
	r, outage := j.result, step.Outage()
	// A side may pass on a failure that the case's stub gave it.
	provoked := slices.ContainsFunc(oracle.Traffic, func(r observe.Request) bool { return !r.Unanswered && (r.Status == 0 || r.Status >= 400) })
	if outage == "" || provoked || slices.Contains(unavailable, r.Outage) {
		return nil
	}
	r.Outage = outage
	if slices.Contains(unavailable, outage) && !slices.ContainsFunc(j.session.sides, func(side *liveSide) bool { return side.config.URL == "" }) {
		return fmt.Errorf("step %s: both sides answered with %s, which is an outage and shows nothing; %s", step.ID, outage, outageRemedy)
	}
	return nil
}

// outageNotices names the cases that agree on an outage. If a service was
// unavailable, that fails a strict run.
func (r *Report) outageNotices() []Notice {
	var names []string
	exit := 0
	for _, c := range r.Cases {
		if c.Outage != "" {
			names = append(names, fmt.Sprintf("%s (%s)", c.ID, c.Outage))
		}
		if r.Run.Strict && slices.Contains(unavailable, c.Outage) {
			exit = 1
		}
	}
	if names == nil {
		return nil
	}
	text := fmt.Sprintf("both sides had an outage in %s: %s; %s", phrase.Count(len(names), "case"), phrase.List(names, 3), outageRemedy)
	return []Notice{{Kind: noticeOutage, Text: text, Exit: exit}}
}
