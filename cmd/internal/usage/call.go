package usage

import (
	"slices"
	"strings"
)

// Call is a command line, read with the help of the program that it is for.
type Call struct {
	Args []string
	// Command is the last subcommand that it names, or the program, and Start the
	// index of the argument after that name.
	Command *Command
	Start   int
	Uses    []Use
}

// Use is one option in a command line.
type Use struct {
	// Option is one of some Command's Options, or a flag for help or version.
	Option   *Flag
	Operands []string
	// The option is in Args[at:end]. In a cluster such as -sf2, it is the bytes
	// from:to of the first of those.
	at, end, from, to int
}

// Parse finds the subcommands and options in the arguments of the program c. It
// passes over the flags that the help does not list.
func (c *Command) Parse(args []string) Call {
	call := Call{Args: args, Command: c}
	inOperands := false
	for at := 0; at < len(args) && args[at] != "--"; at++ {
		if IsFlag(args[at]) {
			if uses := call.Command.usesAt(args, at); uses != nil {
				call.Uses, at = append(call.Uses, uses...), uses[len(uses)-1].end-1
			}
		} else if sub := call.Command.subcommand(args[at]); sub != nil && !inOperands {
			call.Command, call.Start = sub, at+1
		} else {
			// This may be the value of a flag that the help does not list.
			inOperands = inOperands || at == 0 || !IsFlag(args[at-1])
		}
	}
	return call
}

// usesAt returns the options in one argument.
func (c *Command) usesAt(args []string, at int) (uses []Use) {
	word := args[at]
	name, value, joined := strings.Cut(word, "=")
	if flag, option := c.findLong(name); flag != nil {
		use := Use{Option: option, at: at, from: 1, to: len(word)}
		if joined {
			use.Operands = []string{value}
		}
		return []Use{c.withOperands(use, flag, args)}
	}
	for i := 1; i < len(word) && word[1] != '-'; i++ {
		flag, option := c.find("-" + word[i:i+1])
		if flag == nil && uses == nil {
			return nil
		} else if flag == nil {
			continue
		}
		use := Use{Option: option, at: at, from: i, to: i + 1}
		if flag.Operands > 0 && i+1 < len(word) {
			use.to, use.Operands = len(word), []string{word[i+1:]}
		}
		uses, i = append(uses, c.withOperands(use, flag, args)), use.to-1
	}
	return uses
}

// findLong is find for a whole argument. Go's flags take one dash or two, and
// GNU's any start of a name that is not ambiguous.
func (c *Command) findLong(name string) (flag, option *Flag) {
	if len(name) <= 2 {
		return nil, nil
	}
	if flag, option = c.find(name); flag != nil || name[1] != '-' {
		return flag, option
	}
	if flag, option = c.find(name[1:]); flag != nil {
		return flag, option
	}
	var longer []string
	for owner := c; owner != nil; owner = owner.Parent {
		for _, f := range owner.flags {
			if strings.HasPrefix(f.Name, name) {
				longer = append(longer, f.Name)
			}
		}
	}
	if len(longer) != 1 {
		return nil, nil
	}
	return c.find(longer[0])
}

// withOperands adds the arguments after a flag that are its values. It stops at another
// flag, since a word of the description may have been taken for an operand.
func (c *Command) withOperands(use Use, flag *Flag, args []string) Use {
	use.end = use.at + 1
	for len(use.Operands) < flag.Operands && use.end < len(args) && !(flag.Optional && (flag.Joined || IsFlag(args[use.end]))) {
		if next, _ := c.find(args[use.end]); next != nil {
			break
		}
		use.Operands, use.end = append(use.Operands, args[use.end]), use.end+1
	}
	return use
}

// Has reports whether the call uses an option.
func (c Call) Has(option *Flag) bool {
	return slices.ContainsFunc(c.Uses, func(use Use) bool { return use.Option == option })
}

// Without returns the arguments less every use of an option.
func (c Call) Without(option *Flag) []string {
	args := slices.Clone(c.Args)
	for _, use := range slices.Backward(c.Uses) {
		if use.Option != option {
			continue
		}
		rest := args[use.at][:use.from] + args[use.at][use.to:]
		if args = slices.Delete(args, use.at, use.end); rest != "-" {
			args = slices.Insert(args, use.at, rest)
		}
	}
	return args
}
