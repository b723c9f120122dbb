package runner

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// runState is what all parts of a sideRun share: the case, the side, the values
// of the placeholders, and the observation that the parts fill in.
type runState struct {
	session   *Session
	trial     *Trial
	c         *cases.Case
	side      *liveSide
	workspace *workspace
	// cwd and home are copies: expectations need them after the workspace is closed.
	cwd, home string
	o         *Observation
	// called is set once a step has reached the side.
	called bool

	mu     sync.Mutex
	values map[string]*codec.Value
}

// variables returns the placeholders that have a value outside any case.
func (s *Session) variables(side string) placeholder.Vars {
	return func(name string) (*codec.Value, bool) {
		switch name {
		case "suite":
			return codec.NewString(s.suite.Dir), true
		case "run":
			return codec.NewString(s.id), true
		case "side":
			return codec.NewString(side), side != ""
		}
		if variable, ok := strings.CutPrefix(name, "env."); ok {
			value, set := callerVariable(s.suite, variable)
			return codec.NewString(value), set
		}
		return nil, false
	}
}

// lookup gives the placeholders that are the same for both sides of a case.
func (t *Trial) lookup(name string) (*codec.Value, bool) {
	for _, binding := range t.c.Matrix {
		if binding.Name == name {
			return binding.Value, true
		}
	}
	if name == "worker" {
		return number(t.worker.number), true
	}
	return t.session.variables("")(name)
}

// sideVariables gives the placeholders of one side's run, after the run. For a frozen
// observation, the sandbox's placeholders give their labels, such as <cwd>.
func (t *Trial) sideVariables(role string, o *Observation) placeholder.Vars {
	if v := t.runs[o]; v != nil {
		return v.lookup
	}
	return func(name string) (*codec.Value, bool) {
		for _, capture := range slices.Backward(o.Facts.Captures) {
			if capture.Name == name {
				return capture.Value, true
			}
		}
		switch name {
		case "side":
			return codec.NewString(role), true
		case "cwd", "home", "stub", "port", "run":
			return codec.NewString("<" + name + ">"), true
		}
		return t.lookup(name)
	}
}

// lookup gives every placeholder of a run. The stub calls it from its own
// goroutines.
func (r *runState) lookup(name string) (*codec.Value, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if value, ok := r.values[name]; ok {
		return value, true
	}
	switch name {
	case "side":
		return codec.NewString(r.side.origin), true
	case "cwd":
		return codec.NewString(r.cwd), true
	case "home":
		return codec.NewString(r.home), true
	case "stub":
		return codec.NewString(r.workspace.stubURL), true
	case "port":
		port, err := r.workspace.servedPort()
		return number(port), err == nil
	}
	return r.trial.lookup(name)
}

func (r *runState) bind(name string, value *codec.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values == nil {
		r.values = map[string]*codec.Value{}
	}
	r.values[name] = value
}

func number(n int) *codec.Value { return &codec.Value{Kind: codec.Number, Text: strconv.Itoa(n)} }

func mentions(name string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return slices.Contains(placeholder.Names(text), name) })
}

func (r *runState) notePIDs(pids []int, span [2]int) {
	facts := &r.o.Facts
	facts.PIDs = append(facts.PIDs, pids...)
	if facts.PIDSpan[0] == 0 {
		facts.PIDSpan[0] = span[0]
	}
	if span[1] != 0 {
		facts.PIDSpan[1] = span[1]
	}
}

// tail returns the masked end of some output, to finish a message with.
func (r *runState) tail(streams ...observe.Blob) string {
	return tailOf(r.mask, streams...)
}

func (r *runState) captured(name string) bool {
	return slices.ContainsFunc(r.o.Facts.Captures, func(c observe.Capture) bool { return c.Name == name })
}

// mask hides the secrets, places and secret captures that are known so far.
func (r *runState) mask(text string) string { return r.session.masker.For(r.o)(text) }
