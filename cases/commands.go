package cases

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Command is a program that the sides call. The first route that takes a call answers it.
type Command struct {
	Name   string
	Routes []CommandRoute
}

// CommandRoute answers some calls of a program: by Run, Handler, Sequence or its own Reply.
type CommandRoute struct {
	// Match has a pattern for each argument, and is nil for a route that takes every call.
	Match []string
	// Run is "real" for the installed program, "side" for the side's own, and else empty.
	Run      string
	Reply    CommandReply
	Sequence []CommandReply
	Handler  string
	// Stdin says whether a faked program reads its input. It is nil when the suite is silent.
	Stdin *bool
}

// CommandReply is what a faked program does.
type CommandReply struct {
	Stdout, Stderr Data
	Exit           int
}

var (
	commandRouteKeys keyTable[CommandRoute]
	commandReplyKeys keyTable[CommandReply]
	callsKeys        keyTable[expect.Calls]
	callKeys         keyTable[expect.Call]

	runChoices = []string{"real", "side"}
)

func commandsKey() keyEntry[Case] {
	output := dataType().writes(func(e *encoder, data Data) *Value { return onlyIf(!data.isEmpty(), writeContent(e, &dataKeys, &data)) })
	commandReplyKeys.define("commandReply",
		field("stdout", output, func(r *CommandReply) *Data { return &r.Stdout }, "What the program prints."),
		field("stderr", output, func(r *CommandReply) *Data { return &r.Stderr }, "What it prints on stderr."),
		field("exit", integerType(0, 255), func(r *CommandReply) *int { return &r.Exit }, "Its exit code. The default is 0."),
	)
	run := choiceType("program to run", "", runChoices...)
	commandRouteKeys.define("commandRoute",
		field("match", argsPatternType(), func(r *CommandRoute) *[]string { return &r.Match }, "The arguments. * is any text, and ** any number of arguments. The default is every call."),
		field("run", run, func(r *CommandRoute) *string { return &r.Run }, "Run the installed program, or this side's own.").alternative(),
		field("sequence", many(commandReplyKeys.asType()), func(r *CommandRoute) *[]CommandReply { return &r.Sequence }, "A reply for each call in turn. The last one repeats.").alternative(),
		field("handler", suiteScriptType(), func(r *CommandRoute) *string { return &r.Handler }, "A script that reads the call as JSON, and prints stdout, stderr and exit as JSON.").alternative(),
		field("stdin", optionalBoolType(), func(r *CommandRoute) **bool { return &r.Stdin }, "Whether the faked program reads its input."),
	)
	commandRouteKeys.add(keysOf(&commandReplyKeys, func(r *CommandRoute) *CommandReply { return &r.Reply }, early)...)
	routes := many(typeOf(readCommandRoute, func(e *encoder, route CommandRoute) *Value {
		long := commandRouteKeys.write(e, &route)
		return cmp.Or(only(long, "run"), long)
	}, keys.Enum(runChoices...), keys.Ref("commandRoute")))

	read := func(d *decoder, n *node) (commands []Command) {
		for _, p := range d.pairs(n) {
			if isUnset(p.Value) {
				continue
			}
			if name := d.word(p.Key); strings.ContainsAny(name, "/\x00\n") || strings.Trim(name, ".") == "" || placeholder.Has(name) {
				fail(d.errorf(p.Key, "%q is not the name of a program", name).Hint("give the name that is looked up on PATH, such as docker"))
			} else if p.Value.IsNull() {
				fail(d.errorf(p.Key, "%s has no reply", name).Hint(`write "real", "side", or a list such as [{match: [push, "*"], stdout: pushed}]`))
			}
			commands = append(commands, Command{p.Key.Text, routes.read(d, p.Value)})
		}
		slices.SortFunc(commands, func(a, b Command) int { return cmp.Compare(a.Name, b.Name) })
		return commands
	}
	write := func(e *encoder, commands []Command) *Value {
		return grouped(commands, func(c Command) (string, *Value) { return c.Name, cmp.Or(routes.write(e, c.Routes), codec.NewArray()) })
	}
	return field("commands", typeOf(read, write, keys.MapOf(keys.Either(routes.schema(), keys.Null))), func(c *Case) *[]Command { return &c.Commands },
		"Programs that the sides call, each faked or passed through. The calls are compared.").at(late)
}

func readCommandRoute(d *decoder, n *node) (route CommandRoute) {
	if n.Kind == source.Scalar {
		return CommandRoute{Run: d.choice(n, "program to run", runChoices)}
	}
	commandRouteKeys.decode(d, n, &route)
	if chosen := d.one(n, commandRouteKeys.alternatives...); chosen.Key != nil {
		d.refuseKeys(n, "a route with "+chosen.Key.Text, "keep one of the two", commandReplyKeys.names...)
	}
	if route.Run != "" {
		d.refuseKeys(n, "a route with run", "a program that really runs reads what it wants", "stdin")
	}
	if sequence := n.Get("sequence"); sequence != nil && route.Sequence == nil {
		fail(d.errorf(sequence, "the sequence is empty").Hint("add a reply, or remove the key"))
	}
	return route
}

// argsPatternType is a list of patterns for arguments, or one text to split as a shell would.
func argsPatternType() valueType[[]string] {
	read := func(d *decoder, n *node) []string {
		if n.Kind != source.Scalar {
			return append([]string{}, readArgs(d, n)...)
		}
		words, err := splitCommand(d.argument(n))
		d.check(n, err)
		return append([]string{}, words...)
	}
	write := func(e *encoder, words []string) *Value {
		return onlyIf(words != nil, cmp.Or(list(words, e.string), codec.NewArray()))
	}
	return typeOf(read, write, keys.Text, keys.ListOf(keys.Text))
}

// callsType is the type of expect's key "calls". content is that of an expected text.
func callsType(content valueType[*expect.Text]) valueType[*expect.Calls] {
	pattern := argsPatternType()
	callKeys.define("call",
		field("match", pattern, func(c *expect.Call) *[]string { return &c.Match }, "A program and its arguments, such as docker push *.").required("match: docker push *"),
		field("stdin", content, func(c *expect.Call) **expect.Text { return &c.Stdin }, "What the program's input has."),
	)
	calls := many(callKeys.asType().as(keys.Text, keys.ListOf(keys.Text), keys.Ref("call")).reads(func(d *decoder, n *node) (call expect.Call) {
		if n.Kind != source.Map {
			return expect.Call{Match: pattern.read(d, n)}
		}
		callKeys.decode(d, n, &call)
		return call
	}))
	callsKeys.define("calls",
		field("contains", calls, func(c *expect.Calls) *[]expect.Call { return &c.Contains }, "Calls that must be made."),
		field("not_contains", calls, func(c *expect.Calls) *[]expect.Call { return &c.NotContains }, "Calls that must not be made, with any further arguments."),
	)
	return callsKeys.asPointer()
}

// checkExpectedCalls refuses to expect anything of a program whose calls are not recorded.
func checkExpectedCalls(d *decoder, n *node, c *Case) {
	specs := []*Expect{c.Expect}
	for _, step := range c.Steps {
		specs = append(specs, step.Expect)
	}
	for _, spec := range specs {
		if spec == nil || spec.Calls == nil {
			continue
		}
		for _, call := range slices.Concat(spec.Calls.Contains, spec.Calls.NotContains) {
			if name := call.Match[0]; !slices.ContainsFunc(c.Commands, func(command Command) bool { return command.Name == name }) {
				fail(d.errorf(cmp.Or(n.Get("expect"), n), "calls of %q are expected, but not recorded", name).
					Hint(`name it under "commands", as in {%s: real}, and write each call as one item, such as "docker push *"`, name))
			}
		}
	}
}
