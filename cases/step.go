package cases

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
)

// Step is one action. At most one of Shell, Request, RPC, Send, Input and WebSocket is
// set; with none of them the side's command runs with Args.
type Step struct {
	// ID is the step's id, or its number from 1.
	ID        string
	Args      []string
	Shell     string
	Request   *Request
	RPC       *RPC
	Send      *Send
	Input     *Value
	WebSocket *WebSocket

	Stdin       Data
	Dialog      []DialogAction
	WaitTimeout time.Duration
	TTY         TTY
	CloseStdout bool
	Signal      *Signal
	Env         []Variable
	Timeout     time.Duration
	Eventually  time.Duration
	Capture     []Capture
	Expect      *Expect
	Recorded    *Recorded
	// As names one of the side's Logins, or is NoLogin. It is empty for the side's Login.
	As string
}

// TTY says which streams are terminals.
type TTY struct {
	Stdin, Stdout, Stderr bool
}

// Signal is sent After the launch, or After the output On has appeared.
type Signal struct {
	// Name has its prefix, as in "SIGINT".
	Name  string
	After time.Duration
	On    string
}

// Capture names a value for later steps. One of JSON, Regex and Header is set,
// or Header with a Regex to search it with.
type Capture struct {
	Name                string
	JSON, Regex, Header string
	Secret, Volatile    bool
	// At limits Volatile to these JSONPaths.
	At []string
}

// Field is a name with a value: a header, a parameter, or an observe script.
type Field struct {
	Name, Value string
}

// Variable sets an environment variable, or unsets it.
type Variable struct {
	Name, Value string
	Unset       bool
}

var (
	stepKeys    keyTable[Step]
	signalKeys  keyTable[Signal]
	captureKeys keyTable[Capture]

	// actionKeys are the key of each kind, and "steps". processKeys apply only to
	// a step that starts a program: they are the middle stage of stepKeys.
	actionKeys, processKeys []string

	streamNames = []string{"stdin", "stdout", "stderr"}
	signalNames = []string{"HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "SYS"}
)

// A case and a step each have their own field for these keys.
const (
	envDoc     = "Variables to set. null unsets one."
	timeoutDoc = "How long each step may take. The default is 60s."
	expectDoc  = "What the candidate must do, whatever the oracle does."
)

const signalExample = "signal: {name: INT, after: 2s}"

func defineStepKeys() {
	signalKeys.define("signal",
		field("name", wordType().reads(readSignalName), func(s *Signal) *string { return &s.Name }, "Such as INT or TERM.").required(signalExample),
		field("after", delayType(), func(s *Signal) *time.Duration { return &s.After }, "How long to wait first.").
			writes(func(e *encoder, s *Signal) *Value {
				return cmp.Or(e.duration(s.After), onlyIf(s.On == "", plain("0s")))
			}),
		field("on", textType(), func(s *Signal) *string { return &s.On }, "Output to wait for first."),
	)
	captureKeys.define("capture",
		field("json", pathType(), func(c *Capture) *string { return &c.JSON }, "A JSONPath into stdout or the body.").alternative(),
		field("regex", patternType(), func(c *Capture) *string { return &c.Regex }, "A pattern, of which the first group is taken.").alternative(),
		field("header", wordType(), func(c *Capture) *string { return &c.Header }, "The name of a response header. With regex, the part of it that matches."),
		field("secret", switchType(), func(c *Capture) *bool { return &c.Secret }, "Mask the value wherever it appears."),
		custom[Capture]("volatile", "The sides may mint different values: true, or the JSONPaths at which they stand.", keys.Texts).reads(readVolatile).
			writes(func(e *encoder, c *Capture) *Value { return cmp.Or(list(c.At, e.text), e.switched(c.Volatile)) }),
	)
	stepKeys.define("step",
		custom[Step]("id", "A name for reports.", keys.Text).writes(func(_ *encoder, s *Step) *Value { return plain(s.ID) }),
		custom[Step]("notes", "Why this exists.", keys.Anything),
	)
	for i := range kinds {
		stepKeys.add(kinds[i].key())
		actionKeys = append(actionKeys, string(kinds[i].kind))
	}
	actionKeys = append(actionKeys, "steps")
	stepKeys.add(custom[Step]("input_file", "A text file that holds the input.", keys.Text))
	signal := signalKeys.asPointer().reads(readSignal)
	stepKeys.add(
		custom[Step]("stdin", "The standard input. It is empty by default.", keys.Text, keys.Ref("data")).foundBy(given).at(middle).
			reads(func(d *decoder, n *node, s *Step) { readContent(d, n, &dataKeys, &s.Stdin, &s.Stdin) }).
			writes(func(e *encoder, s *Step) *Value {
				return onlyIf(!s.Stdin.isEmpty(), writeContent(e, &dataKeys, &s.Stdin))
			}),
		dialogKey(),
		field("wait_timeout", durationType(), func(s *Step) *time.Duration { return &s.WaitTimeout }, "How long each wait of a dialog may take. The default is 5s.").at(middle).
			writes(func(e *encoder, s *Step) *Value { return onlyIf(!e.forDigest, e.duration(s.WaitTimeout)) }),
		field("tty", typeOf(readTTY, writeTTY, keys.Boolean, keys.OneOrMany(keys.Enum(streamNames...))), func(s *Step) *TTY { return &s.TTY }, "Whether the streams are terminals, or which are.").at(middle),
		field("close_stdout", switchType(), func(s *Step) *bool { return &s.CloseStdout }, "Make stdout a pipe whose reader has gone.").at(middle),
		field("signal", signal, func(s *Step) **Signal { return &s.Signal }, "A signal to send, and when.").at(middle),
		field("env", envType(), func(s *Step) *[]Variable { return &s.Env }, envDoc).at(late),
		field("timeout", durationType(), func(s *Step) *time.Duration { return &s.Timeout }, timeoutDoc).at(late),
		field("expect", expectType(), func(s *Step) **Expect { return &s.Expect }, expectDoc).at(late).last(),
		custom[Step]("capture", "Names to values of the output, for later steps. In short, a JSONPath.", keys.MapOf(keys.Either(keys.Text, keys.Ref("capture")))).
			reads(readCaptures).writes(writeCaptures),
		field("eventually", durationType(), func(s *Step) *time.Duration { return &s.Eventually }, "Repeat until expect holds, for at most this long.").at(late),
		recordedKey(),
		asKey(),
	)
	for _, k := range stepKeys.entries {
		if k.stage == middle {
			processKeys = append(processKeys, k.name)
		}
	}
}

// stepsType is a list of steps that belongs to no case.
func stepsType() valueType[[]Step] {
	return typeOf(func(d *decoder, n *node) []Step { return readSteps(d, n, nil) }, writeSteps, keys.OneOrMany(keys.Ref("step")))
}

// readSteps reads a list of steps. They inherit the processKeys and "as" of their
// case, if they have one, and the request, rpc, send or websocket of its defaults.
func readSteps(d *decoder, list, parent *node) []Step {
	if len(items(list)) == 0 {
		fail(d.errorf(list, "the list of steps is empty").Hint("add a step, or remove the key"))
	}
	for _, n := range items(list) {
		d.scope.later = append(d.scope.later, capturedNames(n)...)
	}
	steps := make([]Step, len(items(list)))
	seen := map[string]bool{}
	for i, own := range items(list) {
		d.mapping(own, stepKeys.names)
		checkAction(d, own)
		n, step := own, &steps[i]
		if parent == nil {
			d.refuseKeys(own, "a login step", `use "expect"`, "recorded")
			if as := own.Find("as"); as.Key != nil {
				fail(d.errorf(as.Key, `"as" does not apply to a login step`).Hint("put it in a case, or in one of its steps"))
			}
		} else {
			inherited := parent.Derive(source.Map)
			for _, p := range parent.Pairs {
				if slices.Contains(processKeys, p.Key.Text) || p.Key.Text == "as" || isTemplate(p) && own.Get(p.Key.Text) != nil {
					inherited.Pairs = append(inherited.Pairs, p)
				}
			}
			n = merge(inherited, own, "")
		}
		if step.ID = cmp.Or(d.word(own.Get("id")), strconv.Itoa(i+1)); seen[step.ID] {
			fail(d.errorf(own, "two steps have the id %q", step.ID).Hint("give each its own; a step without one is known by its number"))
		}
		seen[step.ID] = true
		if readAction(d, n, own, step); !step.StartsProgram() {
			d.refuseKeys(own, step.subject(), `move it to the case, or to the side`, "env")
		}
		stepKeys.read(d, n, step, late)
		checkExpectApplies(d, n.Get("expect"), step)
		if step.Eventually > 0 && step.Expect == nil {
			fail(needsExpect(d, n, "eventually"))
		}
	}
	return steps
}

func writeSteps(e *encoder, steps []Step) *Value {
	number := 0
	return list(steps, func(step Step) *Value {
		number++
		return writeStep(e, step, strconv.Itoa(number))
	})
}

// writeStep leaves out an id that is only the step's number.
func writeStep(e *encoder, step Step, number string) *Value {
	if step.ID == number {
		step.ID = ""
	}
	return stepKeys.write(e, &step)
}

func needsExpect(d *decoder, n *node, key string) *Error {
	p := n.Find(key)
	return d.errorf(p.Key, `"%s: %s" has no "expect" to go by`, key, p.Value.Text).Hint("add one, such as expect: {exit: 0}")
}

// checkAction refuses two actions, and an empty one, which would otherwise
// leave the command to run bare and pass.
func checkAction(d *decoder, n *node) {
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

// readAction reads an action and what goes with it. Those keys of n that are not
// in own are inherited, and are skipped where they cannot apply.
func readAction(d *decoder, n, own *node, step *Step) {
	d.one(n, actionKeys...)
	stepKeys.read(d, n, step, early)
	if step.StartsProgram() {
		if stepKeys.read(d, n, step, middle); step.CloseStdout && step.TTY.Stdout {
			fail(d.errorf(n.Find("close_stdout").Key, "stdout cannot be both a terminal and a closed pipe").Hint("leave stdout out of tty, as in tty: [stdin, stderr]"))
		}
		checkDialog(d, n, own, step)
	} else {
		d.refuseKeys(own, step.subject(), "it is for args and shell", processKeys...)
	}
	for _, capture := range step.Capture {
		d.scope.captured = append(d.scope.captured, capture.Name)
	}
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

func readCaptures(d *decoder, n *node, step *Step) {
	for _, p := range d.pairs(n) {
		if p.Value.IsNull() {
			continue
		}
		step.Capture = append(step.Capture, Capture{Name: d.declare(p.Key)})
		capture := &step.Capture[len(step.Capture)-1]
		if d.scope.inMatrix(capture.Name) {
			fail(d.errorf(p.Key, "${{ %s }} is already a matrix name", capture.Name).Hint("choose another name"))
		}
		if p.Value.Kind == source.Scalar {
			capture.JSON = d.jsonPath(p.Value)
			continue
		}
		if d.mapping(p.Value, captureKeys.names); d.one(p.Value, captureKeys.alternatives...).Value.IsNull() && p.Value.Get("header") == nil {
			fail(d.errorf(p.Value, "the capture %q does not say what to take", capture.Name).Hint("add json, regex or header"))
		}
		d.one(p.Value, "json", "header")
		if captureKeys.read(d, p.Value, capture, early); capture.Header != "" && step.StartsProgram() {
			fail(d.errorf(p.Value, "a command has no headers to capture").Hint("use json or regex"))
		}
	}
}

func readVolatile(d *decoder, n *node, capture *Capture) {
	if on, isBool := parseBool(n); isBool {
		capture.Volatile = on
		return
	}
	capture.At = each(n, d.jsonPath)
	capture.Volatile = capture.At != nil
}

func writeCaptures(e *encoder, step *Step) *Value {
	return grouped(step.Capture, func(c Capture) (string, *Value) {
		long := captureKeys.write(e, &c)
		return c.Name, cmp.Or(only(long, "json"), long)
	})
}

func readTTY(d *decoder, n *node) TTY {
	if on, isBool := parseBool(n); isBool {
		return TTY{Stdin: on, Stdout: on, Stderr: on}
	}
	streams := each(n, func(n *node) string { return d.choice(n, "stream", streamNames) })
	return TTY{Stdin: slices.Contains(streams, "stdin"), Stdout: slices.Contains(streams, "stdout"), Stderr: slices.Contains(streams, "stderr")}
}

func writeTTY(_ *encoder, tty TTY) *Value {
	var streams []string
	for i, on := range []bool{tty.Stdin, tty.Stdout, tty.Stderr} {
		if on {
			streams = append(streams, streamNames[i])
		}
	}
	return list(streams, plain)
}

func readSignal(d *decoder, n *node) *Signal {
	d.want(n, source.Map, "say when to send it, as in "+signalExample)
	signal := &Signal{}
	if signalKeys.decode(d, n, signal); n.Get("after") == nil && n.Get("on") == nil {
		fail(d.errorf(n, "the signal does not say when it is sent").Hint(`add "after" with a duration, or "on" with some output`))
	}
	return signal
}

func readSignalName(d *decoder, n *node) string {
	name := strings.TrimPrefix(strings.ToUpper(d.raw(n)), "SIG")
	if !slices.Contains(signalNames, name) {
		fail(d.errorf(n, "unknown signal %q", n.Text).Hint("%s", suggest(name, signalNames)))
	}
	return "SIG" + name
}

func envType() valueType[[]Variable] { return typeOf(readEnv, writeEnv, keys.MapOf(keys.Text)) }

func readEnv(d *decoder, n *node) []Variable {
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

func writeEnv(e *encoder, env []Variable) *Value {
	return grouped(env, func(v Variable) (string, *Value) {
		if v.Unset {
			return v.Name, &Value{Kind: codec.Null}
		}
		return v.Name, e.string(v.Value)
	})
}

func observeType() valueType[[]Field] {
	return typeOf(readObserve, writeObserve, keys.MapOf(keys.Text))
}

func readObserve(d *decoder, n *node) []Field {
	var scripts []Field
	for _, p := range d.pairs(n) {
		if !p.Value.IsNull() {
			d.word(p.Value)
			scripts = append(scripts, Field{Name: d.word(p.Key), Value: d.script(p.Value)})
		}
	}
	return scripts
}

func writeObserve(e *encoder, fields []Field) *Value {
	return grouped(fields, func(f Field) (string, *Value) { return f.Name, e.verbatim(f.Value) })
}
