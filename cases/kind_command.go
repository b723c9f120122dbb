package cases

import (
	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

func argsKey() keyEntry[Step] {
	return field("args", typeOf(readArgs, writeArgs, keys.ListOf(keys.Text)), func(s *Step) *[]string { return &s.Args }, "Arguments for the side's command.")
}

func shellKey() keyEntry[Step] {
	return field("shell", scriptType(), func(s *Step) *string { return &s.Shell }, "A script that calls the side by its name.")
}

func readArgs(d *decoder, n *node) []string {
	d.want(n, source.List, `write the arguments as a list, such as [-n, "two words"]`)
	return each(n, d.argument)
}

// writeArgs writes a matrix value that is a list as several arguments.
func writeArgs(e *encoder, args []string) *Value {
	out := codec.NewArray()
	for _, arg := range args {
		name, whole := placeholder.Whole(arg)
		if bound, found := lookup(e.matrix)(name); whole && found && bound.Kind == codec.Array {
			for _, item := range bound.Items {
				out.Items = append(out.Items, codec.NewString(placeholder.Literal(item.Plain())))
			}
			continue
		}
		out.Items = append(out.Items, e.string(arg))
	}
	return onlyIf(len(out.Items) > 0, out)
}

func argsPayloads(s *Step) []Payload {
	args := Payload{Name: "args", Args: s.Args, put: func(s *Step, p Payload) { s.Args = p.Args }}
	return append([]Payload{args}, stdinPayloads(s)...)
}

func stdinPayloads(s *Step) []Payload {
	if s.Dialog != nil {
		return dialogPayloads(s)
	}
	return []Payload{{Name: "stdin", Data: new(s.Stdin), put: func(s *Step, p Payload) { s.Stdin = *p.Data }}}
}
