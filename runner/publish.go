package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/internal/shell"
)

// outlineSize bounds the lists of files and requests in a result.
const outlineSize = 200

// publish adds the details that a reader needs to a failing result. It then passes the
// observations to Keep and Inspect, before they are freed.
func (j *judgement) publish(ctx context.Context) error {
	s, r := j.session, j.result
	if r.exitCode(false) != 0 {
		r.Notes, r.OnFail = j.mask(j.c.Notes), j.mask(j.c.OnFail)
		if s.options.Rerun != nil {
			words := s.options.Rerun(j.c.ID)
			for i, word := range words {
				words[i] = s.masker.Text(hideUserinfo(word))
			}
			r.Rerun = shell.Join(words, shell.Readable)
		}
	}
	if len(r.Differences) > 0 && len(j.c.Normalize) > 0 {
		r.RulesDigest = differ.Fingerprint(s.masker.Text(cases.RulesText(j.c.Normalize)))[:8]
	}
	if s.options.Whole && len(r.Differences) > 0 && j.shown.Oracle != nil {
		var err error
		if r.Differences, err = differ.Whole(r.Differences, j.shown.Oracle, j.shown.Candidate, j.given()...); err != nil {
			return err
		}
	}
	if r.exitCode(false) != 0 || r.Verdict == Known || j.judgedByScore() || s.options.Whole {
		r.Inputs = j.shownInputs()
		j.outline(r.Oracle, j.oracle, j.shown.Oracle)
		j.outline(r.Candidate, j.candidate, j.shown.Candidate)
		j.showStderr()
	}
	j.explainTraffic()
	j.explainCalls()
	j.adviseFormats(ctx)
	for _, hint := range j.hints {
		r.Hints = append(r.Hints, j.mask(hint))
	}
	j.Keep(j.oracle, j.candidate)
	if s.options.Inspect != nil && (ctx.Err() == nil || r.Verdict != Error) {
		redact.Fields(s.masker, r)
		s.options.Inspect(j.Trial, r, j.oracle, j.candidate)
	}
	return nil
}

// judgedByScore reports whether a case can hold a gate although it passes.
func (j *judgement) judgedByScore() bool {
	return j.c.Family == "quality" && j.result.Candidate != nil && j.result.Candidate.Outcome != ""
}

// showStderr shows the stderr of a command that did not end as expected, which
// usually says why, unless a difference shows it already.
func (j *judgement) showStderr() {
	r := j.result
	at := slices.IndexFunc(r.Failures, func(f Failure) bool { return f.Channel == observe.ChannelExit && f.Pin == nil })
	if at < 0 || r.Candidate.Log != "" || slices.ContainsFunc(r.Differences, func(d Difference) bool { return d.Channel == observe.ChannelStderr }) {
		return
	}
	for _, o := range j.candidate {
		for _, step := range o.Steps {
			if step.ID == r.Failures[at].Step && strings.HasSuffix(r.Failures[at].Actual, step.Exit.String()) {
				r.Candidate.Log = tailOf(j.session.masker.For(o), step.Stderr.Bytes)
				return
			}
		}
	}
}

func (j *judgement) outline(summary *SideResult, runs []*Observation, normalized *Observation) {
	if len(runs) == 0 {
		return
	}
	raw := runs[0]
	if raw.Facts.Log != "" {
		summary.Log = tail([]byte(raw.Facts.Log), j.session.masker.For(raw))
	}
	var w outputWriter
	if normalized == nil {
		// No file is shown here, and masking an archive is slow and cannot be interrupted.
		shown := *raw
		shown.Files = nil
		if masked, err := j.Mask(&shown); err == nil {
			summary.Outputs = append(w.steps(masked.Steps), w.calls(masked)...)
		}
		return
	}
	summary.Outputs = append(w.steps(normalized.Steps), w.calls(normalized)...)
	for _, file := range normalized.Files[:min(len(normalized.Files), outlineSize)] {
		if file.Type == observe.Dir {
			file.Path += "/"
		}
		summary.Files = append(summary.Files, readable(file.Path))
	}
	for _, request := range normalized.Traffic[:min(len(normalized.Traffic), outlineSize)] {
		summary.Traffic = append(summary.Traffic, w.call(request))
	}
	if more := len(normalized.Files) - outlineSize; more > 0 {
		summary.Files = append(summary.Files, fmt.Sprintf("(%d more)", more))
	}
	if more := len(normalized.Traffic) - outlineSize; more > 0 {
		summary.Traffic = append(summary.Traffic, Call{Request: fmt.Sprintf("(%d more)", more)})
	}
}

// explainTraffic points at the likely causes of odd traffic. It adds hints even when
// the sides agree, since two 404s from a mistyped route agree too.
func (j *judgement) explainTraffic() {
	var active []string
	for i, runs := range [][]*Observation{j.oracle, j.candidate} {
		if len(runs) > 0 && len(runs[0].Traffic) > 0 {
			active = append(active, []string{roleOracle, roleCandidate}[i])
			j.explainUnanswered(runs[0])
			j.explainFault(runs[0])
		}
	}
	if len(active) == 1 && len(j.oracle) > 0 && len(j.candidate) > 0 {
		remedy := ", and --confine would stop it"
		if j.session.options.Confine {
			remedy = ""
		}
		j.hint("only the %s made requests to the stub; the other side may ignore its base URL or proxy%s", active[0], remedy)
	}
	differsOn := func(channel string) bool {
		return slices.ContainsFunc(j.result.Differences, func(d Difference) bool { return d.Channel == channel })
	}
	for _, side := range j.session.sides {
		if side.config.URL != "" && j.uses(side) && (differsOn(observe.ChannelFiles) || differsOn(observe.ChannelTraffic)) {
			j.hint("the files and calls of a url side cannot be seen; \"ignore_channel\" leaves them out")
		}
	}
}

// explainFault names the first damaged request. Two sides that both reject the stub's
// certificate, or both send too large a body, agree although neither got a reply.
func (j *judgement) explainFault(o *Observation) {
	for _, request := range o.Traffic {
		if request.Fault != "" && (!request.Unanswered || strings.HasPrefix(request.Fault, "limit ")) {
			text := cmp.Or(strings.TrimSpace(observe.RequestLine(request)), "a request") + " has a fault: " + request.Fault
			j.hint("%s", readable(j.session.masker.For(o)(text)))
			return
		}
	}
}

func (j *judgement) explainUnanswered(o *Observation) {
	const most = 3
	told := 0
	for _, request := range o.Traffic {
		if !request.Unanswered || told == most {
			continue
		}
		text := "nothing answered " + observe.RequestLine(request)
		if request.Nearest != "" {
			text += "; the nearest is " + request.Nearest
		}
		j.hint("%s", readable(j.session.masker.For(o)(text)))
		told++
	}
}
