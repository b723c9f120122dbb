package runner

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// noteMetrics adds the numbers of a reply to those of the run. If one reply lacks a metric,
// the run has none. A reply that turns the input down is not billed, and need not have it.
func (s *stepRunner) noteMetrics(reply *observe.Step) {
	facts := &s.o.Facts
	for _, metric := range s.side.config.Ask.Metrics {
		sum, found := 0.0, !reply.Succeeded
		for _, value := range endpoint.Select(reply, metric.Value, s.session.suite.Limits.Depth) {
			if n, err := strconv.ParseFloat(value.Text, 64); err == nil && n >= 0 && !math.IsInf(n, 0) {
				sum, found = sum+n, true
			}
		}
		if facts.Metrics == nil {
			facts.Metrics = map[string]float64{}
		}
		if facts.Metrics[metric.Name] += sum; !found || slices.Contains(s.unmeasured, metric.Name) {
			s.unmeasured = append(s.unmeasured, metric.Name)
			delete(facts.Metrics, metric.Name)
		}
	}
}

// noteUsed keeps what an input was sent as, and the model that the reply names.
func (s *stepRunner) noteUsed(action *cases.Step, reply *observe.Step) {
	if s.session.options.Inspect == nil && s.session.options.Store == nil {
		return
	}
	var in Input
	w := inputWriter{vars: s.lookup, mask: s.mask}
	driverOf(action).describe(w, action, &in)
	note := func(name, text string) {
		if field := (observe.Field{Name: name, Value: hideCredentials(text)}); text != "" && !slices.Contains(s.o.Facts.Used, field) {
			s.o.Facts.Used = append(s.o.Facts.Used, field)
		}
	}
	note("ask", cmp.Or(in.Body, w.data(action.Stdin), w.dialog(action.Dialog), shell.Join(in.Args, shell.Readable)+in.Shell+in.Request))
	for _, path := range []string{"$.model", "$[*].data.model", "$[*].data.message.model"} {
		for _, value := range endpoint.Select(reply, path, s.session.suite.Limits.Depth) {
			if value.Kind == codec.String {
				note("model", s.mask(value.Text))
			}
		}
	}
}

// Variables returns the variables that the suite gives to the side that made o, masked. They
// often name its model.
func (t *Trial) Variables(o *Observation) map[string]string {
	state := t.runs[o]
	if state == nil || state.side == nil || state.side.config.Env == nil {
		return nil
	}
	w, variables := inputWriter{vars: state.lookup, mask: t.session.masker.For(o)}, map[string]string{}
	for _, v := range state.side.config.Env {
		if !v.Unset {
			variables[v.Name] = strings.ToValidUTF8(hideCredential(v.Name, w.text(v.Value)), "\uFFFD")
		}
	}
	return variables
}

// measuresProcesses reports whether a budget asks for the processor time or the memory of a run,
// and they are known. They are not where a server did the work.
func (t *Trial) measuresProcesses(o *Observation) bool {
	state, budgets := t.runs[o], t.session.suite.Gate.Budgets
	return budgets["cpu"]+budgets["memory"] > 0 && state != nil && state.side != nil && !state.side.isEndpoint()
}

// addUsage takes the figures of one more run, the nth, into the means of a side. A figure that
// any run lacks is dropped.
func (r *SideResult) addUsage(o *Observation, n int, withProcess bool) {
	r.Retries += o.Facts.Retries
	figures := o.Facts.Metrics
	if withProcess && o.Facts.PeakMemory > 0 {
		figures = map[string]float64{"cpu": o.Facts.CPU.Seconds(), "memory": float64(o.Facts.PeakMemory)}
		maps.Copy(figures, o.Facts.Metrics)
	}
	if n == 1 {
		r.Metrics = maps.Clone(figures)
		return
	}
	for name, mean := range r.Metrics {
		value, ok := figures[name]
		if r.Metrics[name] = mean + (value-mean)/float64(n); !ok {
			delete(r.Metrics, name)
		}
	}
}
