package runner

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
)

// Alive reports whether a run shows that its side works: a step succeeded, or
// failed in the way that "expect" or "recorded" names.
func (t *Trial) Alive(o *Observation) bool {
	for i := range o.Steps {
		if o.Steps[i].Succeeded || t.failsAsNamed(o, i) {
			return true
		}
	}
	return false
}

// holds reports whether step i of o meets spec.
func (t *Trial) holds(spec expect.Spec, o *Observation, i int) bool {
	upTo := &Observation{Steps: o.Steps[:i+1], Facts: o.Facts}
	return spec.Count() > 0 && expect.Holds(&spec, upTo, t.expectEnv(t.underLogin(t.loginOf(&t.c.Steps[i]), t.sideVariables(roleOracle, o)), o))
}

// expectationsOf returns what the case expects of step i.
func (t *Trial) expectationsOf(i int) []*expect.Spec {
	var specs []*expect.Spec
	if i < len(t.c.Steps) {
		specs = append(specs, t.c.Steps[i].Expect)
	}
	if i == len(t.c.Steps)-1 {
		specs = append(specs, t.c.Expect)
	}
	return slices.DeleteFunc(specs, func(spec *expect.Spec) bool { return spec == nil })
}

// failsAsNamed reports whether "expect" or "recorded" names the way in which step i failed.
func (t *Trial) failsAsNamed(o *Observation, i int) bool {
	step := &o.Steps[i]
	if r := step.Response; !step.Succeeded && r != nil && observe.Lookup(r.Header, observe.ClosedByField) != "" {
		// The status 101 says nothing of how a WebSocket ended.
		return slices.ContainsFunc(t.expectationsOf(i), func(spec *expect.Spec) bool {
			named := slices.DeleteFunc(slices.Clone(spec.Headers), func(h expect.Named) bool { return !strings.HasPrefix(h.Name, ":close") })
			return t.holds(expect.Spec{Headers: named}, o, i)
		})
	}
	if !step.Succeeded && i < len(t.c.Steps) && t.c.Steps[i].Recorded != nil && t.endsAsRecorded(o, i) {
		return true
	}
	return slices.ContainsFunc(t.expectationsOf(i), func(spec *expect.Spec) bool {
		// A JSON-RPC error, or one in a stream, has no status of its own, so only its body can name it.
		inBody := hasNoStatus(step) || step.Succeeded
		if inBody && spec.Body != nil && mentionsError(spec.Body) {
			return t.holds(expect.Spec{Body: spec.Body}, o, i)
		}
		return !step.Succeeded && (step.Exit != observe.Exit{} && t.holds(expect.Spec{Exit: spec.Exit}, o, i) || t.holds(expect.Spec{Status: spec.Status}, o, i))
	})
}

// mentionsError reports whether a body is expected to have "error" or "isError".
func mentionsError(body *expect.Text) bool {
	texts := slices.Concat(body.Contains, body.Matches)
	for _, want := range body.JSON {
		texts = append(texts, want.Path)
	}
	return strings.Contains(strings.ToLower(strings.Join(texts, " ")), "error")
}

// hasNoStatus is true of a reply to "send" or "input", which keeps no status below 300.
func hasNoStatus(step *observe.Step) bool {
	return step.Response != nil && step.Response.Status == 0 && step.Response.Code == "" && step.Exit == observe.Exit{}
}

func (t *Trial) endsAsRecorded(o *Observation, i int) bool {
	recorded, step := t.c.Steps[i].Recorded, &o.Steps[i]
	switch {
	case hasNoStatus(step):
		success := recorded.Exit == "0" || recorded.Status == "ok" || len(recorded.Status) == 3 && recorded.Status[0] == '2'
		return success && step.Succeeded
	case recorded.Exit != "":
		return t.holds(expect.Spec{Exit: []string{recorded.Exit}}, o, i) && (step.Response == nil || step.Exit != observe.Exit{})
	}
	return t.holds(expect.Spec{Status: []string{recorded.Status}}, o, i)
}

// checkRecorded returns an error for the first step of the oracle that did not end as
// "recorded" says. A step that did not finish has an error of its own.
func (t *Trial) checkRecorded(o *Observation) error {
	for i := range min(len(o.Steps), len(t.c.Steps)) {
		recorded, step := t.c.Steps[i].Recorded, &o.Steps[i]
		if recorded == nil || !step.Exit.Complete() || t.endsAsRecorded(o, i) {
			continue
		}
		was, said := "exit "+recorded.Exit, step.Stderr.Bytes
		if recorded.Exit == "" {
			was = "status " + recorded.Status
		}
		if step.Response != nil {
			said = step.Response.Body.Bytes
		}
		remedy := "give the oracle what it had then, such as files, variables or a login"
		if t.session.oracle.Info().Kind == "frozen" {
			remedy = "freeze it again"
		}
		return fmt.Errorf("oracle: step %s: it ended with %s, but was recorded with %s; %s, or change \"recorded\" if the new ending is right%s",
			step.ID, endingOf(step), was, remedy, tailOf(t.session.masker.For(o), said))
	}
	return nil
}

// endingOf says how a step ended, in the terms of its kind.
func endingOf(step *observe.Step) string {
	switch r := step.Response; {
	case r == nil || step.Exit != observe.Exit{}:
		return describeExit(step.Exit)
	case r.Code != "":
		return "status " + r.Code
	case r.Status != 0:
		return "status " + strconv.Itoa(r.Status)
	case step.Succeeded:
		return "an answer"
	}
	return "an error reply"
}

// noteAgreedFailure marks a case whose sides agree on a failure that the case does not ask for.
func (j *judgement) noteAgreedFailure() error {
	r := j.result
	if r.Verdict != Same && r.Verdict != Fixed {
		return nil
	}
	failed := func(step *observe.Step) bool { return !step.Succeeded || step.Outage() != "" }
	for run, oracle := range j.oracle {
		candidate := j.candidate[run]
		for i := range min(len(oracle.Steps), len(candidate.Steps)) {
			if !failed(&oracle.Steps[i]) || !failed(&candidate.Steps[i]) || j.failsAsNamed(oracle, i) || j.mustRefuse(i) {
				continue
			}
			r.BothFailed = true
			if err := j.noteOutage(oracle, &oracle.Steps[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// mustRefuse reports whether step i has "refuses: true". Any failure meets that, so it
// does not show that a side works.
func (t *Trial) mustRefuse(i int) bool {
	return slices.ContainsFunc(t.expectationsOf(i), func(spec *expect.Spec) bool { return spec.Refuses != nil && *spec.Refuses })
}
