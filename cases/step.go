package cases

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
)

var (
	actionKeys = []string{"args", "shell", "request", "rpc", "send", "input", "steps"}
	// processKeys apply to a step that starts a program.
	processKeys = []string{"stdin", "tty", "close_stdout", "signal"}
	signalNames = []string{"HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "SYS"}
)

// steps reads a list of steps. Their case, if any, lends them its processKeys
// and the request, rpc or send of its defaults.
func (d *decoder) steps(list, parent *node) []Step {
	if len(items(list)) == 0 {
		fail(d.errorf(list, "the list of steps is empty").Hint("add a step, or remove the key"))
	}
	for _, n := range items(list) {
		d.scope.later = append(d.scope.later, capturedNames(n)...)
	}
	steps := make([]Step, 0, len(items(list)))
	seen := map[string]bool{}
	for i, own := range items(list) {
		d.mapping(own, keys.Step)
		d.checkAction(own)
		n := own
		if parent != nil {
			lent := parent.Derive(source.Map)
			for _, p := range parent.Pairs {
				if slices.Contains(processKeys, p.Key.Text) || isTemplate(p) && own.Get(p.Key.Text) != nil {
					lent.Pairs = append(lent.Pairs, p)
				}
			}
			n = merge(lent, own, "")
		}
		id := strconv.Itoa(i + 1)
		if named := own.Get("id"); named != nil {
			id = d.word(named)
		}
		if seen[id] {
			fail(d.errorf(own, "two steps have the id %q", id).Hint("give each its own; a step without one is known by its number"))
		}
		seen[id] = true
		step := d.step(n, own, id)
		if !step.StartsProgram() {
			d.refuseKeys(own, "a step with "+string(step.Kind()), `move it to the case, or to the side`, "env")
		}
		step.Env = d.env(n.Get("env"))
		step.Timeout = d.duration(n.Get("timeout"))
		step.Expect = d.expect(n.Get("expect"))
		d.checkExpectApplies(n.Get("expect"), &step)
		if step.Eventually = d.duration(n.Get("eventually")); step.Eventually > 0 && step.Expect == nil {
			fail(d.needsExpect(n, "eventually"))
		}
		steps = append(steps, step)
	}
	return steps
}

func (d *decoder) needsExpect(n *node, key string) *Error {
	p := n.Find(key)
	return d.errorf(p.Key, `"%s: %s" has no "expect" to go by`, key, p.Value.Text).Hint("add one, such as expect: {exit: 0}")
}

// checkAction refuses two actions, and an empty one, which would otherwise
// leave the command to run bare and pass.
func (d *decoder) checkAction(n *node) {
	chosen := d.one(n, actionKeys...)
	for _, name := range actionKeys[1:] {
		p := n.Find(name)
		if p.Key == nil {
			continue
		}
		if chosen.Key == nil || chosen == p && name == "shell" && strings.TrimSpace(d.raw(p.Value)) == "" {
			fail(d.errorf(p.Key, "%q is empty", name).Hint("fill it in, or write args: [] to run the command bare"))
		}
	}
}

// step reads an action and what goes with it. Of n's keys, those that are not
// in own are inherited, and are passed over where they cannot apply.
func (d *decoder) step(n, own *node, id string) Step {
	step := Step{ID: id}
	switch p := d.one(n, actionKeys...); {
	case p.Key == nil:
	case p.Key.Text == "args":
		d.want(p.Value, source.List, `write the arguments as a list, such as [-n, "two words"]`)
		step.Args = each(p.Value, d.argument)
	case p.Key.Text == "shell":
		step.Shell = d.script(p.Value)
	case p.Key.Text == "request":
		step.Request = d.request(p.Value)
	case p.Key.Text == "rpc":
		step.RPC = d.rpc(p.Value)
	case p.Key.Text == "send":
		step.Send = d.send(p.Value)
	case p.Key.Text == "input":
		step.Input = d.value(p.Value)
	}
	if step.StartsProgram() {
		step.Stdin = d.data(given(n, "stdin"), keys.Data)
		step.TTY = d.tty(n.Get("tty"))
		step.Signal = d.signal(n.Get("signal"))
		if step.CloseStdout = d.boolean(n.Get("close_stdout")); step.CloseStdout && step.TTY.Stdout {
			fail(d.errorf(n.Find("close_stdout").Key, "stdout cannot be both a terminal and a closed pipe").Hint("leave stdout out of tty, as in tty: [stdin, stderr]"))
		}
	} else {
		d.refuseKeys(own, "a step with "+string(step.Kind()), "it is for args and shell", processKeys...)
	}
	for _, p := range d.pairs(n.Get("capture")) {
		if p.Value.IsNull() {
			continue
		}
		capture := d.capture(p)
		if capture.Header != "" && step.StartsProgram() {
			fail(d.errorf(p.Value, "a command has no headers to capture").Hint("use json or regex"))
		}
		step.Capture = append(step.Capture, capture)
	}
	for _, capture := range step.Capture {
		d.scope.captured = append(d.scope.captured, capture.Name)
	}
	return step
}

func capturedNames(step *node) []string {
	var names []string
	if captures := step.Get("capture"); captures != nil {
		for _, p := range captures.Pairs {
			names = append(names, p.Key.Text)
		}
	}
	return names
}

func (d *decoder) capture(p source.Pair) Capture {
	capture, n := Capture{Name: d.declare(p.Key)}, p.Value
	if d.scope.inMatrix(capture.Name) {
		fail(d.errorf(p.Key, "${{ %s }} is already a matrix name", capture.Name).Hint("choose another name"))
	}
	if n.Kind == source.Scalar {
		capture.JSON = d.jsonPath(n)
		return capture
	}
	d.mapping(n, keys.Capture)
	if d.one(n, "json", "regex", "header").Value.IsNull() {
		fail(d.errorf(n, "the capture %q does not say what to take", capture.Name).Hint("add json, regex or header"))
	}
	capture.JSON, capture.Regex, capture.Header = d.jsonPath(n.Get("json")), d.pattern(n.Get("regex")), d.word(n.Get("header"))
	capture.Secret = d.boolean(n.Get("secret"))
	volatile := n.Get("volatile")
	if on, isBool := parseBool(volatile); isBool {
		capture.Volatile = on
	} else {
		capture.At = each(volatile, d.jsonPath)
		capture.Volatile = capture.At != nil
	}
	return capture
}

func (d *decoder) tty(n *node) TTY {
	if on, isBool := parseBool(n); isBool {
		return TTY{Stdin: on, Stdout: on, Stderr: on}
	}
	streams := each(n, func(n *node) string { return d.choice(n, "stream", []string{"stdin", "stdout", "stderr"}) })
	return TTY{Stdin: slices.Contains(streams, "stdin"), Stdout: slices.Contains(streams, "stdout"), Stderr: slices.Contains(streams, "stderr")}
}

func (d *decoder) signal(n *node) *Signal {
	if n == nil {
		return nil
	}
	const example = "signal: {name: INT, after: 2s}"
	d.want(n, source.Map, "say when to send it, as in "+example)
	d.mapping(n, keys.Signal)
	named := d.require(n, "name", example)
	name := strings.TrimPrefix(strings.ToUpper(d.raw(named)), "SIG")
	if !slices.Contains(signalNames, name) {
		fail(d.errorf(named, "unknown signal %q", named.Text).Hint("%s", suggest(name, signalNames)))
	}
	if n.Get("after") == nil && n.Get("on") == nil {
		fail(d.errorf(n, "the signal does not say when it is sent").Hint(`add "after" with a duration, or "on" with some output`))
	}
	return &Signal{Name: "SIG" + name, After: d.delay(n.Get("after")), On: d.text(n.Get("on"))}
}

func isVariableName(name string) bool {
	for i, r := range name {
		if r != '_' && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return name != ""
}

func (d *decoder) variableName(n *node) string {
	name := d.word(n)
	if strings.ContainsAny(name, "=$ \x00") {
		// What follows "=" may be a secret, so neither it nor the line is shown.
		before, _, _ := strings.Cut(name, "=")
		err := d.errorf(n, "%q is not just the name of a variable", before).Hint("give the name alone, such as API_TOKEN")
		if before != name {
			err.Source = ""
		}
		fail(err)
	}
	return name
}

func (d *decoder) env(n *node) []Variable {
	return d.envs.get(d, n, func(n *node) []Variable {
		var env []Variable
		for _, p := range d.pairs(n) {
			if name := d.variableName(p.Key); isUnset(p.Value) {
				env = append(env, Variable{Name: name, Unset: true})
			} else {
				env = append(env, Variable{Name: name, Value: d.argument(p.Value)})
			}
		}
		return env
	})
}

func (d *decoder) observers(n *node) []Field {
	var scripts []Field
	for _, p := range d.pairs(n) {
		if !p.Value.IsNull() {
			d.word(p.Value)
			scripts = append(scripts, Field{Name: d.word(p.Key), Value: d.script(p.Value)})
		}
	}
	return scripts
}
