package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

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

// sideVariables gives the placeholders of one side's run, after the run. For a
// frozen observation, those of the sandbox read as their masks do.
func (t *Trial) sideVariables(role string, o *Observation) placeholder.Vars {
	if v := t.visits[o]; v != nil {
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

// lookup gives every placeholder of a visit. The stub calls it from its own
// goroutines.
func (v *visit) lookup(name string) (*codec.Value, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if value, ok := v.values[name]; ok {
		return value, true
	}
	switch name {
	case "side":
		return codec.NewString(v.side.origin), true
	case "cwd":
		return codec.NewString(v.cwd), true
	case "home":
		return codec.NewString(v.home), true
	case "stub":
		return codec.NewString(v.station.stubURL), true
	case "port":
		port, err := v.station.servedPort()
		return number(port), err == nil
	}
	return v.trial.lookup(name)
}

func (v *visit) bind(name string, value *codec.Value) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.values == nil {
		v.values = map[string]*codec.Value{}
	}
	v.values[name] = value
}

func number(n int) *codec.Value { return &codec.Value{Kind: codec.Number, Text: strconv.Itoa(n)} }

func mentions(name string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return slices.Contains(placeholder.Names(text), name) })
}

// environment is a list of NAME=value.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range e {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (e *environment) unset(name string) {
	*e = slices.DeleteFunc(*e, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (e *environment) set(name, value string) {
	e.unset(name)
	*e = append(*e, name+"="+value)
}

// environment builds a process's environment from nothing. The side's own
// variables come last but for a step's, since they are what tells a port where
// its original's settings went.
func (v *visit) environment(terminal bool, step []cases.Variable) (environment, error) {
	term := "dumb"
	if terminal {
		term = "xterm-256color"
	}
	env := append(make(environment, 0, 12),
		"PATH="+v.session.path, "HOME="+v.home, "TMPDIR="+v.station.box.Tmp, "PWD="+v.cwd,
		"LC_ALL=C.UTF-8", "TZ=UTC", "TERM="+term)
	env = append(env, v.proxyEnv...)
	if v.side.config.Serve != nil {
		port, _ := v.lookup("port")
		env.set("PORT", port.Text)
	}
	for _, name := range slices.Concat(v.session.suite.Secrets, v.c.PassEnv) {
		if value, ok := callerVariable(v.session.suite, name); ok {
			env.set(name, value)
		}
	}
	for _, variable := range slices.Concat(v.c.Env, v.side.config.Env, step) {
		if variable.Unset {
			env.unset(variable.Name)
			continue
		}
		value, err := placeholder.Text(variable.Value, v.lookup)
		if err != nil {
			return nil, err
		}
		env.set(variable.Name, value)
	}
	return env, nil
}

// sandboxPath is the caller's PATH with every entry made absolute, so that it
// finds the same programs from inside a sandbox.
func sandboxPath() string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	for i, dir := range dirs {
		if abs, err := filepath.Abs(dir); err == nil && !filepath.IsAbs(dir) {
			dirs[i] = abs
		}
	}
	if len(dirs) == 0 {
		return "/usr/local/bin:/usr/bin:/bin"
	}
	return strings.Join(dirs, string(filepath.ListSeparator))
}
