package placeholder

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// NoValue is the variable that stands for a name without a value. A shell that
// stops at such a name prints it.
const NoValue = "LOCKSTEP_NO_VALUE"

// stopOutside repeats each stop that stands in a subshell or a pipeline before
// the command that starts it. There it would end only the subshell, and the
// command would go on with nothing in the value's place.
func stopOutside(script string) string {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(script), "")
	if err != nil {
		return script
	}
	type frame struct {
		// command is the innermost one that the script's own shell starts.
		command *syntax.Stmt
		forked  bool
	}
	stack, stops, operators := []frame{{}}, map[uint]string{}, map[uint]string{}
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			stack = stack[:len(stack)-1]
			return true
		}
		f := stack[len(stack)-1]
		switch n := node.(type) {
		case *syntax.Stmt:
			if !f.forked {
				f = frame{n, n.Background}
			}
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.Subshell, *syntax.Redirect:
			f.forked = true
		case *syntax.BinaryCmd:
			f.forked = f.forked || n.Op == syntax.Pipe || n.Op == syntax.PipeAll
			operators[n.Y.Pos().Offset()] = n.Op.String()
		case *syntax.ParamExp:
			if f.forked && n.Param != nil && n.Param.Value == NoValue {
				stops[f.command.Pos().Offset()] = script[n.Pos().Offset():n.End().Offset()]
			}
		}
		stack = append(stack, f)
		return true
	})
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(stops))) {
		// After && or || the stop is reached only if the command would be.
		joint := ";"
		if operator, ok := operators[at]; ok {
			joint = " " + operator
		}
		script = script[:at] + ": " + stops[at] + joint + " " + script[at:]
	}
	return script
}
