package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/openapi"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/stub"
)

// A proposal is a case that would reach something, if the oracle takes it.
type proposal struct {
	subject string
	c       *cases.Case
}

func (a *auditor) propose(subject string, c *cases.Case) {
	if !slices.ContainsFunc(a.suite.Audit.Waive, func(w cases.Waiver) bool { return waives(w, kindUnreached, []string{subject}) }) {
		a.proposals = append(a.proposals, proposal{subject, c})
	}
}

// stepsOf counts the steps of a kind in the cases that ran, and gives each to visit unless that is nil.
func (a *auditor) stepsOf(kind cases.Kind, visit func(*watchedCase, *cases.Step)) (count int) {
	for _, w := range a.watched {
		for i := range w.Steps {
			if step := &w.Steps[i]; step.Kind() == kind {
				if count++; visit != nil {
					visit(w, step)
				}
			}
		}
	}
	return count
}

func (w *watchedCase) text(template string) string {
	text, _ := placeholder.Text(template, matrixOf(w.Case))
	return text
}

// checkService holds what an HTTP, RPC or MCP service offers against the cases.
func (a *auditor) checkService(ctx context.Context, s *runner.Session) error {
	known := len(a.found.Surface)
	a.checkRoutes()
	if err := a.checkMethods(); err != nil {
		return err
	}
	if err := a.checkTools(ctx, s); err != nil {
		return err
	}
	told := slices.ContainsFunc(a.found.NotChecked, func(u report.Unchecked) bool { return u.Kind == kindUnreached })
	if a.suite.Oracle.Command == nil && len(a.found.Surface) == known && !told {
		a.notChecked(kindUnreached, `nothing says what the service offers; name its description with "audit: {openapi: FILE}"`)
	}
	return nil
}

func (a *auditor) checkMethods() error {
	reached, offered, mocked := map[string][]string{}, map[string]*cases.RPC{}, map[string]bool{}
	service := func(method string) string { name, _, _ := strings.Cut(method, "/"); return name }
	var errs []error
	calls := a.stepsOf(cases.KindRPC, func(w *watchedCase, step *cases.Step) {
		schema, err := codec.LoadSchema(step.RPC.Protos)
		if errs = append(errs, err); err != nil {
			return
		}
		if method, err := schema.Method(w.text(step.RPC.Method)); err == nil {
			reached[method.Name] = append(reached[method.Name], w.id)
		}
		for _, name := range schema.MethodNames() {
			offered[name] = cmp.Or(offered[name], step.RPC)
		}
	})
	if calls > 0 && len(offered) == 0 {
		a.notChecked(kindUnreached, `RPC methods: name the service's "protos"`)
	}
	// The protos also describe the services that the oracle itself calls.
	for _, w := range a.watched {
		for _, route := range cmp.Or(w.Stub, &stub.Config{}).Routes {
			mocked[service(route.RPC)] = true
		}
	}
	for name := range reached {
		delete(mocked, service(name))
	}
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		if reached[name] == nil && (mocked[service(name)] || strings.HasPrefix(name, "google.") || strings.HasPrefix(name, "grpc.")) {
			continue
		}
		a.offer(offer{kind: "RPC method", subject: name, cases: reached[name], detail: "no case calls this method"})
		if call := *offered[name]; reached[name] == nil {
			call.Method, call.Messages, call.Stream = name, []*cases.Value{codec.NewObject()}, false
			call.Headers = slices.DeleteFunc(slices.Clone(call.Headers), func(f cases.Field) bool { return placeholder.Has(f.Value) })
			a.propose(name, a.inventedCase(name, cases.Step{RPC: &call}))
		}
	}
	return cmp.Or(errs...)
}

func (a *auditor) checkTools(ctx context.Context, s *runner.Session) error {
	reached, isMCP := map[string][]string{}, a.suite.Oracle.MCP
	sends := a.stepsOf(cases.KindSend, func(w *watchedCase, step *cases.Step) {
		isMCP = isMCP || strings.HasPrefix(step.Send.Method, "tools/")
		if name := step.Send.Params.Get("name"); step.Send.Method == "tools/call" && name != nil {
			reached[w.text(name.Plain())] = append(reached[w.text(name.Plain())], w.id)
		}
	})
	if !isMCP {
		if sends > 0 {
			a.notChecked(kindUnreached, "JSON-RPC methods: the protocol has no way to list them")
		}
		return nil
	}
	var tools map[string]*cases.Value
	var refusal error
	if err := s.Each(ctx, []*cases.Case{a.inventedCase("tools", cases.Step{})}, func(ctx context.Context, _ int, t *runner.Trial) { tools, refusal = t.Tools(ctx) }); err != nil {
		return err
	}
	if refusal != nil || len(tools) == 0 {
		a.notChecked(kindUnreached, "MCP tools: %v", cmp.Or(refusal, errors.New("the oracle lists none")))
	}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		a.offer(offer{kind: "MCP tool", subject: name, cases: reached[name], detail: "no case calls this tool"})
		if reached[name] == nil {
			arguments, _ := openapi.Sample(cmp.Or(tools[name], codec.NewObject()))
			params := codec.NewObject().Add("name", codec.NewString(placeholder.Literal(name))).Add("arguments", cmp.Or(arguments, codec.NewObject()))
			a.propose(name, a.inventedCase(name, cases.Step{Send: &cases.Send{Method: "tools/call", Params: params}}))
		}
	}
	return nil
}

// closeProposals keeps each proposed case that the oracle answers.
func (a *auditor) closeProposals(ctx context.Context, s *runner.Session) error {
	if a.suite.Oracle.URL+a.suite.Candidate.URL != "" && !a.Run.AllowLive && len(a.proposals) > 0 {
		a.notify("audit-out", 0, `--out sends no invented request to a url side; use "serve", or --allow-live`)
		return nil
	}
	var list []*cases.Case
	for _, p := range a.proposals {
		list = append(list, p.c)
	}
	kept := make([]*cases.Case, len(list))
	try := func(i int, t *runner.Trial) {
		if kept[i] != nil {
			return
		}
		if o, err := t.Observe(ctx, s.Oracle()); err == nil && o.Incomplete() == nil && o.Steps[len(o.Steps)-1].Outage() == "" {
			kept[i] = withEnding(list[i], o)
		}
	}
	err := a.each(ctx, s, "trying requests", list, try)
	// A request that is refused has no id to capture.
	for _, c := range list {
		c.Steps[len(c.Steps)-1].Capture = nil
	}
	err = cmp.Or(err, a.each(ctx, s, "trying requests", list, try))
	for i, c := range kept {
		a.keep(a.proposals[i].subject, c)
	}
	return err
}

// withEnding returns a copy of a case that says how its steps end on the oracle.
func withEnding(c *cases.Case, o *runner.Observation) *cases.Case {
	ended := *c
	ended.Steps = slices.Clone(c.Steps)
	for i, step := range o.Steps {
		switch r := step.Response; {
		case r == nil && step.Exit.Ending == observe.Exited:
			ended.Steps[i].Recorded = &cases.Recorded{Exit: fmt.Sprint(step.Exit.Code)}
		case r != nil && r.Code != "":
			ended.Steps[i].Recorded = &cases.Recorded{Status: r.Code}
		case r != nil && r.Status != 0:
			ended.Steps[i].Recorded = &cases.Recorded{Status: fmt.Sprint(r.Status)}
		}
	}
	return &ended
}
