package expect

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// cutShort reports a run that fails every expectation: a step ended abnormally and exit does
// not allow that, or a step with expectations never ran. Its output may be incomplete, so even
// a not_contains must fail.
func (e *evaluation) cutShort(c Contract, last int) bool {
	own := func(i int) *Spec { return c.specsOf(i, last)[0] }
	for i, step := range e.o.Steps {
		exit := step.Exit
		if exit.Ending == observe.Exited || namesExit(own(i), exit, e.env.Vars) || i == last && namesExit(c.Case, exit, e.env.Vars) {
			continue
		}
		category := differ.Value
		if exit.Ending == observe.TimedOut {
			category = differ.Latency
		}
		e.report(place{observe.ChannelExit, step.ID, ""}, violation{category: category, expected: "the step to finish", actual: exit.String()})
		return true
	}
	for i := len(e.o.Steps); i <= last; i++ {
		if own(i).Count() > 0 || i == last && (c.Case.Count() > 0 || c.Count() == 0) {
			e.report(place{observe.ChannelExit, strconv.Itoa(i + 1), ""}, violation{category: differ.Shape, expected: "the step to run", actual: "it was never reached"})
			return true
		}
	}
	return false
}

func namesExit(s *Spec, exit observe.Exit, vars placeholder.Vars) bool {
	return s != nil && slices.ContainsFunc(s.Exit, func(name string) bool {
		if text, err := placeholder.Text(name, vars); err == nil {
			name = text
		}
		return isExit(name, exit)
	})
}

func isExit(name string, exit observe.Exit) bool {
	switch exit.Ending {
	case observe.Exited:
		code, err := strconv.Atoi(name)
		return err == nil && code == exit.Code
	case observe.Signaled:
		return signalName(name) == exit.Detail
	case observe.TimedOut:
		return name == "timeout"
	case observe.OverLimit:
		return strings.TrimPrefix(name, "limit ") == exit.Detail
	}
	return false
}

func signalName(name string) string {
	return "SIG" + strings.TrimPrefix(strings.ToUpper(strings.TrimPrefix(name, "signal ")), "SIG")
}

func (e *evaluation) expandAll(templates []string) []string {
	texts := make([]string, len(templates))
	for i, template := range templates {
		texts[i] = e.expand(template)
	}
	return texts
}

func (e *evaluation) exit(allowed []string, i int) {
	if len(allowed) == 0 {
		return
	}
	step := &e.o.Steps[i]
	allowed = e.expandAll(allowed)
	held := slices.ContainsFunc(allowed, func(name string) bool { return isExit(name, step.Exit) })
	e.check(place{observe.ChannelExit, step.ID, ""}, held, func() violation {
		category := endingCategory(slices.Contains(allowed, "0"), step.Exit == observe.Exit{})
		return violation{category: category, expected: strings.Join(allowed, " or "), actual: step.Exit.String()}
	})
}

func (e *evaluation) status(allowed []string, i int) {
	if len(allowed) == 0 {
		return
	}
	step := &e.o.Steps[i]
	allowed = e.expandAll(allowed)
	held := slices.ContainsFunc(allowed, func(name string) bool { return isStatus(name, step.Response) })
	e.check(place{observe.ChannelResponse, step.ID, "status"}, held, func() violation {
		b := violation{category: differ.Shape, expected: strings.Join(allowed, " or "), actual: "no status"}
		if status := statusOf(step.Response); status != "" {
			b.actual = status
			b.category = endingCategory(slices.ContainsFunc(allowed, isSuccess), step.Succeeded)
		}
		return b
	})
}

func isStatus(name string, r *observe.Response) bool {
	if r == nil {
		return false
	}
	name = strings.ToLower(name)
	if number, err := strconv.Atoi(name); err == nil && number >= 0 && number <= int(rpcwire.CodeUnauthenticated) {
		name = rpcwire.Code(number).String()
	}
	if r.Code != "" && name == r.Code {
		return true
	}
	status := strconv.Itoa(r.Status)
	return r.Status != 0 && (name == status || name == status[:1]+"xx")
}

func isSuccess(status string) bool {
	return strings.EqualFold(status, "ok") || status == "0" || len(status) == 3 && status[0] >= '1' && status[0] <= '3'
}

func statusOf(r *observe.Response) string {
	switch {
	case r == nil:
		return ""
	case r.Code != "" || r.Status == 0:
		return r.Code
	}
	return strconv.Itoa(r.Status)
}

func endingCategory(shouldSucceed, succeeded bool) string {
	switch {
	case shouldSucceed == succeeded:
		return differ.Value
	case shouldSucceed:
		return differ.FalsePositive
	}
	return differ.FalseNegative
}

// ending says how a step ended, in the terms of its kind.
func ending(step *observe.Step) string {
	if status := statusOf(step.Response); status != "" {
		return "status " + status
	}
	switch {
	case step.Response == nil || step.Exit != observe.Exit{}:
		return "exit " + step.Exit.String()
	case step.Succeeded:
		return "an answer"
	}
	return "an error"
}

func (e *evaluation) refuses(want *bool, i int) {
	if want == nil {
		return
	}
	step := &e.o.Steps[i]
	refused := Refuses(e.o, i, e.env)
	e.check(place{channelRefuses, step.ID, ""}, refused == *want, func() violation {
		switch {
		case !refused:
			return violation{category: differ.FalseNegative, expected: "a refusal", actual: "it went ahead (" + ending(step) + ")"}
		case step.Succeeded:
			return violation{category: differ.FalsePositive, expected: "no refusal", actual: "it matches the suite's refusal"}
		}
		return violation{category: differ.FalsePositive, expected: "no refusal", actual: "it refused (" + ending(step) + ")"}
	})
}

// degrades takes a step that failed for a fallback only if the degradation says how it ends.
func (e *evaluation) degrades(want *bool, i int) {
	if want == nil {
		return
	}
	step, definition := &e.o.Steps[i], e.env.Degradation
	degraded := fits(definition, e.o, i, e.env) && (step.Succeeded || len(definition.Exit)+len(definition.Status) > 0)
	e.check(place{channelDegrades, step.ID, ""}, degraded == *want, func() violation {
		if degraded {
			return violation{category: differ.FalsePositive, expected: "no fallback", actual: "it matches the suite's degradation"}
		}
		return violation{category: differ.FalseNegative, expected: "a fallback", actual: "it does not match the suite's degradation (" + ending(step) + ")"}
	})
}

// succeeds is the one expectation of a case that states none.
func (e *evaluation) succeeds() {
	for i := range e.o.Steps {
		if step := &e.o.Steps[i]; !step.Succeeded {
			at := place{observe.ChannelExit, step.ID, ""}
			if step.Response != nil {
				at = place{observe.ChannelResponse, step.ID, "status"}
			}
			e.report(at, violation{category: differ.FalsePositive, expected: "success", actual: ending(step)})
		}
	}
	e.Total = 1
	if len(e.Failures) == 0 {
		e.Held = 1
	}
}

func (e *evaluation) within(limit time.Duration, step string, steps []observe.Step) {
	if limit == 0 {
		return
	}
	var elapsed time.Duration
	for i := range steps {
		elapsed += steps[i].Elapsed
	}
	e.check(place{channelWithin, step, ""}, elapsed <= limit, func() violation {
		expected := "at most " + limit.String()
		return violation{differ.Latency, expected, elapsed.Round(100 * time.Microsecond).String(), []string{expected}, nil}
	})
}
