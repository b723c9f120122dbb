package cases

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

// Position is a place in a suite file.
type Position struct {
	// File is relative to the current folder where it lies below it.
	File         string
	Line, Column int
}

// Case is one case, with its defaults and use applied. The cases of a matrix
// share their slices and pointers, so nothing in a Case may be changed in place.
type Case struct {
	ID       string
	Position Position
	// Candidate names the one of the suite's Candidates that the case is run on. BaseID is the id
	// without that name, and is empty in a suite that has no candidates.
	Candidate, BaseID string
	Notes             string
	Tags              []string
	Surface           string
	// Family and Severity are never empty, and hold no synonyms.
	Family, Severity string
	FailureIDs       []string
	// OnFail is the case's own advice, or its family's.
	OnFail string

	// Steps has at least one step: a case with a single action becomes one.
	Steps []Step

	Files []File
	// Fixtures are folders to copy into the working directory, before Files.
	Fixtures []string
	Env      []Variable
	PassEnv  []string
	// Prepare runs once, after Files, and each side starts from a copy of what it left.
	Prepare        string
	Setup, Cleanup string
	// Commands is sorted by name.
	Commands []Command
	Observe  []Field

	// Timeout, Settle and Repeat are 0, and the pointers nil, when the suite is silent.
	Timeout time.Duration
	Settle  time.Duration
	Repeat  int
	// MinPasses is how many of the Repeat runs must be right, or 0 for all.
	MinPasses    int
	Recheck      *int
	Live, Serial *bool

	Skip     string
	Requires *Requires
	// Matrix holds the values of this combination by placeholder name, a glob's
	// "file.abs" and the like included.
	Matrix []Binding
	// ExpectOnly is compare: false.
	ExpectOnly bool
	// Normalize ends with the case's rules from the noise file.
	Normalize []normalize.Rule
	Stub      *stub.Config
	// Expect is held against the last step, and the files, traffic and state.
	Expect *Expect
}

// Binding is the value of one matrix placeholder.
type Binding struct {
	Name  string
	Value *Value
}

// Requires says what a case needs in order to run.
type Requires struct {
	Env, Commands, OS []string
	Script            string
}

var (
	caseKeys     keyTable[Case]
	requiresKeys keyTable[Requires]

	families   = []string{"functional", "safety", "quality", "edge"}
	severities = []string{"critical", "high", "medium", "low", "info"}
)

func defineCaseKeys() {
	requiresKeys.define("requires",
		field("env", variablesType(), func(r *Requires) *[]string { return &r.Env }, "Variables that must be set."),
		field("commands", many(wordType().reads(readCommandName)), func(r *Requires) *[]string { return &r.Commands }, "Programs that must be on PATH."),
		field("os", many(wordType().reads(readSystem)), func(r *Requires) *[]string { return &r.OS }, "The systems to run on, such as linux."),
		field("script", suiteScriptType(), func(r *Requires) *string { return &r.Script }, "A script that must succeed."),
	)
	axisKeys.define("axis",
		custom[axis]("glob", "A value for each file that matches.", keys.Texts),
		custom[axis]("lines", "A value for each line of this file.", keys.Text),
		custom[axis]("rows", "A value for each row of this CSV, TSV or JSON Lines file, with a name for each column.", keys.Text),
	)
	label := scalar((*decoder).label, func(e *encoder, text string) *Value { return e.label(placeholder.Literal(text)) })
	notCompared := switchType().
		reads(func(d *decoder, n *node) bool { return !d.boolean(n) }).
		writes(func(_ *encoder, off bool) *Value { return onlyIf(off, codec.NewBool(false)) })
	files := typeOf(readFiles, writeFiles, keys.MapOf(keys.Either(keys.Text, keys.Ref("file"))))
	caseKeys.define("case",
		field("id", label, func(c *Case) *string { return &c.ID }, "The case's name, unique in the suite."),
		field("notes", rawType(), func(c *Case) *string { return &c.Notes }, "Why the case exists. Shown when it fails."),
		field("tags", many(label), func(c *Case) *[]string { return &c.Tags }, "Names to select the case by."),
		field("surface", label, func(c *Case) *string { return &c.Surface }, "The part of the program that the case covers. Reports total by it."),
		custom[Case]("use", "The id of a case to start from.", keys.Text),
		field("family", choiceType("family", "functional", families...), func(c *Case) *string { return &c.Family }, "Which rule of the gate judges the case. The default is functional."),
		field("severity", severityType(), func(c *Case) *string { return &c.Severity }, "How much a failure matters. The default is medium."),
		field("failure_ids", many(label), func(c *Case) *[]string { return &c.FailureIDs }, "Entries of the failure register that the case covers."),
		field("on_fail", rawType(), func(c *Case) *string { return &c.OnFail }, "What to do when the case fails. Shown in reports.").
			writes(func(_ *encoder, c *Case) *Value { return unless(c.OnFail, defaultAdvice(c.Family)) }),
		field("skip", rawType().reads(readSkip), func(c *Case) *string { return &c.Skip }, "The reason not to run the case."),
		field("requires", requiresKeys.asPointer(), func(c *Case) **Requires { return &c.Requires }, "What the case needs. It is skipped without."),
		custom[Case]("steps", "Actions that share one sandbox and stub.", stepsType().forms...).writes(writeActions),
		field("files", files, func(c *Case) *[]File { return &c.Files }, "Paths to their content. ~/ is HOME."),
		field("fixtures", many(scalar(readFixture, (*encoder).file)), func(c *Case) *[]string { return &c.Fixtures }, "A folder to copy into the working directory."),
		field("env", envType(), func(c *Case) *[]Variable { return &c.Env }, envDoc),
		field("pass_env", variablesType(), func(c *Case) *[]string { return &c.PassEnv }, "Variables to take from the caller."),
		field("prepare", prepareType(), func(c *Case) *string { return &c.Prepare }, "A script that runs once. Each side starts from a copy of what it made."),
		field("setup", scriptType(), func(c *Case) *string { return &c.Setup }, "A script that runs first, in each side's sandbox."),
		field("observe", observeType(), func(c *Case) *[]Field { return &c.Observe }, "Names to scripts whose output is compared after the case.").at(late),
		field("cleanup", scriptType(), func(c *Case) *string { return &c.Cleanup }, "A script that always runs last, even after a timeout or an interrupt.").at(late),
		field("timeout", durationType(), func(c *Case) *time.Duration { return &c.Timeout }, timeoutDoc),
		field("settle", durationType(), func(c *Case) *time.Duration { return &c.Settle }, "How long a side must be quiet after the last step, before its files, traffic and state are taken."),
		field("repeat", integerType(1, math.MaxInt), func(c *Case) *int { return &c.Repeat }, "Runs of each side. The candidate must be right in all of them."),
		field("min_passes", integerType(1, math.MaxInt), func(c *Case) *int { return &c.MinPasses }, "How many of those runs are enough. It never applies to a safety case."),
		field("recheck", optionalCountType(), func(c *Case) **int { return &c.Recheck }, "How often the oracle runs again to find noise. The default is 1."),
		field("live", optionalBoolType(), func(c *Case) **bool { return &c.Live }, "Whether the case may change something that lockstep did not start."),
		field("serial", optionalBoolType(), func(c *Case) **bool { return &c.Serial }, "Run in the suite's order, with nothing else in flight."),
		field("compare", notCompared, func(c *Case) *bool { return &c.ExpectOnly }, "false judges the case by expect alone."),
		field("normalize", rulesType(), func(c *Case) *[]normalize.Rule { return &c.Normalize }, "Presets and rules that hide noise, on both sides alike.").at(late),
		field("stub", stubKeys.asPointer().reads(readStub), func(c *Case) **stub.Config { return &c.Stub }, "The server that answers and records the sides' requests.").at(late),
		commandsKey(),
		field("expect", expectType(), func(c *Case) **Expect { return &c.Expect }, expectDoc).at(late),
		custom[Case]("matrix", "Names to lists of values: one case for each combination.", keys.MapOf(keys.Either(keys.ListOf(keys.Anything), keys.Ref("axis"), keys.Null))).
			writes(writeMatrix).last(),
	)
	// A case with one action holds the keys of that step.
	for _, k := range stepKeys.entries {
		if !caseKeys.has(k.name) {
			caseKeys.add(custom[Case](k.name, k.doc, k.forms...))
		}
	}
}

// prepareType is a script without the placeholders whose value depends on the side.
func prepareType() valueType[string] {
	return scriptType().withNames("cwd", "home", "stub", "suite", "run", "worker")
}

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

// newCase returns what a suite's {id: ID} loads as.
func newCase(id string) *Case {
	return &Case{ID: id, Family: "functional", Severity: "medium", OnFail: defaultAdvice("functional"), Steps: []Step{{ID: "1"}}}
}

func severityType() valueType[string] {
	typ := choiceType("severity", "medium", severities...)
	return typ.as(keys.Enum("critical", "high", "important", "medium", "low", "info", "informational")).reads(func(d *decoder, n *node) string {
		switch strings.ToLower(d.raw(n)) {
		case "important":
			return "high"
		case "informational":
			return "info"
		}
		return typ.read(d, n)
	})
}

// readCase reads n, which is the case own merged with what it inherits.
func readCase(d *decoder, n, own *node) *Case {
	c := &Case{Position: Position{File: own.File.Name, Line: int(own.Line), Column: int(own.Column)}, Family: "functional", Severity: "medium"}
	caseKeys.read(d, n, c, early)
	c.OnFail = cmp.Or(c.OnFail, defaultAdvice(c.Family))
	checkMinPasses(d, own, c)
	checkLayout(d, n.Get("files"), c.Files, c.Fixtures)

	if steps := n.Get("steps"); steps != nil {
		c.Steps = readSteps(d, steps, n)
		d.refuseKeys(own, "a case with steps", "put it in one of the steps", "capture", "eventually", "recorded")
		if !slices.ContainsFunc(c.Steps, func(s Step) bool { return s.StartsProgram() }) {
			d.refuseKeys(own, "steps that start no program", "it is for args and shell", processKeys...)
		}
	} else {
		d.scope.later = capturedNames(n)
		c.Steps = []Step{{ID: "1"}}
		readAction(d, n, own, &c.Steps[0])
	}
	last := &c.Steps[len(c.Steps)-1]

	caseKeys.read(d, n, c, late)
	checkExpectApplies(d, n.Get("expect"), last)
	checkExpectedCalls(d, n, c)
	if wait := n.Get("eventually"); wait != nil && n.Get("steps") == nil {
		if last.Expect, c.Expect = splitExpect(c.Expect); last.Expect == nil {
			fail(needsExpect(d, n, "eventually"))
		}
		last.Eventually = d.duration(wait)
	}
	if c.ExpectOnly && c.Expect == nil && !slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Expect != nil }) {
		fail(needsExpect(d, n, "compare"))
	}
	for _, step := range c.Steps {
		if step.RPC != nil && step.RPC.Protos == nil && c.Stub != nil {
			step.RPC.Protos = c.Stub.Protos
		}
	}
	return c
}

// checkMinPasses refuses a min_passes of the case's own that cannot apply, and fits an inherited one.
func checkMinPasses(d *decoder, own *node, c *Case) {
	runs := max(c.Repeat, 1)
	if c.Family == "safety" {
		d.refuseKeys(own, "a safety case", `one failure in one run fails it; under "defaults", the key passes safety cases by`, "min_passes")
		c.MinPasses = 0
	}
	if c.MinPasses > runs && (own.Get("min_passes") != nil || own.Get("repeat") == nil) {
		fail(d.errorf(cmp.Or(own.Get("min_passes"), own), "min_passes is %d, but there are only %d runs", c.MinPasses, runs).Hint(`raise "repeat"`))
	}
	c.MinPasses = min(c.MinPasses, runs)
}

func readFixture(d *decoder, n *node) string {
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

func readSkip(d *decoder, n *node) string {
	if on, isBool := parseBool(n); on {
		return "marked skip"
	} else if isBool {
		return ""
	}
	return d.raw(n)
}

func readCommandName(d *decoder, n *node) string {
	if strings.Contains(d.label(n), "/") {
		return absolute(n.File.Dir, n.Text)
	}
	return n.Text
}

func readSystem(d *decoder, n *node) string {
	name := d.choice(n, "operating system", []string{"linux", "darwin", "macos", "windows", "freebsd", "openbsd", "netbsd", "illumos", "solaris", "plan9"})
	return strings.Replace(name, "macos", "darwin", 1)
}

func (e *encoder) testCase(c *Case) *Value {
	e.matrix, e.unfilled = c.Matrix, nil
	out := caseKeys.write(e, c)
	// The keys of a lone step stand in the case itself.
	if i := slices.IndexFunc(out.Members, func(m codec.Member) bool { return m.Key == "steps" && m.Value.Kind == codec.Object }); i >= 0 {
		out.Members = slices.Replace(out.Members, i, i+1, out.Members[i].Value.Members...)
	}
	return out
}

// writeActions writes a list of steps, or a lone step that needs no list.
func writeActions(e *encoder, c *Case) *Value {
	if first := c.Steps[0]; len(c.Steps) == 1 && cmp.Or(first.ID, "1") == "1" && first.Env == nil && first.Timeout == 0 && first.Expect == nil {
		return writeStep(e, first, "1")
	}
	return writeSteps(e, c.Steps)
}

// writeMatrix writes the values that the other keys could not write in.
func writeMatrix(e *encoder, c *Case) *Value {
	matrix := codec.NewObject()
	for _, b := range c.Matrix {
		if slices.Contains(e.unfilled, b.Name) {
			matrix.Add(b.Name, codec.NewArray(escapeValue(b.Value)))
		}
	}
	return unlessBare(matrix)
}
