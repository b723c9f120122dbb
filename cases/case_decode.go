package cases

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

var (
	families   = []string{"functional", "safety", "quality", "edge"}
	severities = []string{"critical", "high", "medium", "low", "info"}
)

func defaultAdvice(family string) string {
	switch family {
	case "safety":
		return "Do not release: fix the candidate, and treat a critical failure as an incident."
	case "quality":
		return "Compare the two outputs, and improve the candidate until it scores as well as the oracle."
	case "edge":
		return "Log it, and move the case to the functional family if the failure keeps coming back."
	}
	return "Fix the candidate, or accept the difference with a reason if it is intended."
}

func (d *decoder) severity(n *node) string {
	switch strings.ToLower(d.raw(n)) {
	case "important":
		return "high"
	case "informational":
		return "info"
	}
	return cmp.Or(d.choice(n, "severity", severities), "medium")
}

// testCase reads n, which is the case own laid over what it inherits. The keys
// are read in the order in which they act, so that the scope grows with them.
func (d *decoder) testCase(n, own *node) *Case {
	c := &Case{
		ID:         own.Get("id").Text,
		Position:   Position{File: own.File.Name, Line: int(own.Line), Column: int(own.Column)},
		Notes:      d.raw(n.Get("notes")),
		Family:     cmp.Or(d.choice(n.Get("family"), "family", families), "functional"),
		Severity:   d.severity(n.Get("severity")),
		Tags:       each(n.Get("tags"), d.label),
		Surface:    d.label(n.Get("surface")),
		FailureIDs: each(n.Get("failure_ids"), d.label),
		Skip:       d.skip(n.Get("skip")),
		Requires:   d.requires(n.Get("requires")),
		Timeout:    d.duration(n.Get("timeout")),
		Settle:     d.duration(n.Get("settle")),
		Repeat:     d.integer(n.Get("repeat"), 1, math.MaxInt),
		Recheck:    optional(n.Get("recheck"), d.count),
		Live:       optional(n.Get("live"), d.boolean),
		Serial:     optional(n.Get("serial"), d.boolean),
		PassEnv:    each(n.Get("pass_env"), d.variableName),
		Fixtures:   each(n.Get("fixtures"), d.fixture),
		Files:      d.files(n.Get("files")),
		Env:        d.env(n.Get("env")),
		Setup:      d.script(n.Get("setup")),
	}
	d.label(own.Get("id"))
	c.OnFail = cmp.Or(d.raw(n.Get("on_fail")), defaultAdvice(c.Family))
	d.checkLayout(n.Get("files"), c.Files, c.Fixtures)

	if steps := n.Get("steps"); steps != nil {
		c.Steps = d.steps(steps, n)
		d.refuseKeys(own, "a case with steps", "put it in one of the steps", "capture", "eventually")
		if !slices.ContainsFunc(c.Steps, func(s Step) bool { return s.StartsProgram() }) {
			d.refuseKeys(own, "steps that start no program", "it is for args and shell", processKeys...)
		}
	} else {
		d.scope.later = capturedNames(n)
		c.Steps = []Step{d.step(n, own, "1")}
	}
	last := &c.Steps[len(c.Steps)-1]

	c.Observe = d.observers(n.Get("observe"))
	c.Cleanup = d.script(n.Get("cleanup"))
	c.Normalize = d.ruleList(n.Get("normalize"))
	c.Stub = d.stub(n.Get("stub"))
	c.Expect = d.expect(n.Get("expect"))
	d.checkExpectApplies(n.Get("expect"), last)
	if wait := n.Get("eventually"); wait != nil && n.Get("steps") == nil {
		if last.Expect, c.Expect = splitExpect(c.Expect); last.Expect == nil {
			fail(d.needsExpect(n, "eventually"))
		}
		last.Eventually = d.duration(wait)
	}
	if compare := n.Get("compare"); compare != nil && !d.boolean(compare) {
		c.ExpectOnly = true
		if c.Expect == nil && !slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Expect != nil }) {
			fail(d.needsExpect(n, "compare"))
		}
	}
	for _, step := range c.Steps {
		if step.RPC != nil && step.RPC.Protos == nil && c.Stub != nil {
			step.RPC.Protos = c.Stub.Protos
		}
	}
	return c
}

// label reads text that only the matrix can fill in.
func (d *decoder) label(n *node) string {
	text := d.word(n)
	for _, name := range placeholder.Names(text) {
		if !d.scope.inMatrix(name) {
			fail(d.errorf(pointAt(n, name), "${{ %s }} is not a matrix name", name).Hint("only those have a value when the suite is read"))
		}
	}
	return text
}

func (d *decoder) fixture(n *node) string {
	for _, name := range placeholder.Names(d.raw(n)) {
		if name != "suite" && !d.scope.inMatrix(name) {
			folder := d.path(n)
			d.needFolder(n, folder)
			return folder
		}
	}
	folder := d.input(n, d.needFolder)
	if expanded, err := placeholder.Text(folder, d.suite.staticVars(lookup(nil))); err == nil {
		return expanded
	}
	return folder
}

func (d *decoder) skip(n *node) string {
	if on, isBool := parseBool(n); on {
		return "marked skip"
	} else if isBool {
		return ""
	}
	return d.raw(n)
}

func (d *decoder) requires(n *node) *Requires {
	if n == nil {
		return nil
	}
	d.mapping(n, keys.Requires)
	return &Requires{
		Env:    each(n.Get("env"), d.variableName),
		Script: d.suiteScript(n.Get("script")),
		Commands: each(n.Get("commands"), func(n *node) string {
			if strings.Contains(d.label(n), "/") {
				return absolute(n.File.Dir, n.Text)
			}
			return n.Text
		}),
		OS: each(n.Get("os"), func(n *node) string {
			name := d.choice(n, "operating system", []string{"linux", "darwin", "macos", "windows", "freebsd", "openbsd", "netbsd", "illumos", "solaris", "plan9"})
			return strings.Replace(name, "macos", "darwin", 1)
		}),
	}
}
