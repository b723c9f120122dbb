package usage

import (
	"slices"
	"strings"
)

// Command is a program or one of its subcommands.
type Command struct {
	// Path is the words that lead to it, and empty for the program.
	Path []string
	// Names are the last of those words, and its aliases.
	Names  []string
	Parent *Command
	// Options has the first name of each option that it offers and no parent does.
	Options     []*Flag
	Subcommands []*Command
	// HasHelp is set once Read has been given a help text, and Partial if that says
	// that it does not list every option.
	HasHelp, Partial bool

	text  string
	flags []*Flag
}

// Name returns the words of the path.
func (c *Command) Name() string { return strings.Join(c.Path, " ") }

// Walk calls visit for c and all commands below it, parents first.
func (c *Command) Walk(visit func(*Command)) {
	visit(c)
	for _, sub := range c.Subcommands {
		sub.Walk(visit)
	}
}

var (
	moreOptions = lazyRegexp(`(?i)some of the options|for (more|all|a full list of|the full list of) (options|flags)|this is not the full help`)
	optionsWord = lazyRegexp(`(?i)\[(options?|flags)\b`)
)

// Read fills c in from what the program printed when it was asked for c's help.
// Any other output leaves c as it is.
func (c *Command) Read(text string) {
	lines := linesOf(text)
	flags := slices.DeleteFunc(allFlags(lines), func(f *Flag) bool { return !f.Offered })
	names := subcommands(lines, c.Path)
	// A program that echoes its arguments prints "--help".
	if len(names) == 0 && !slices.ContainsFunc(flags, func(f *Flag) bool { return !f.isHelpOrVersion || f.Description != "" }) &&
		!slices.ContainsFunc(lines, func(l line) bool { return l.inSynopsis }) {
		return
	}
	// Many programs print one text, whatever the subcommand.
	if c.HasHelp = true; c.Parent != nil && c.Parent.text == text {
		return
	}
	c.text = text
	c.Partial = moreOptions().MatchString(text) || len(flags) == 0 && c.Parent == nil && optionsWord().MatchString(text)
	for _, f := range flags {
		if inherited, _ := c.Parent.find(f.Name); inherited != nil && strings.Join(strings.Fields(inherited.Description), " ") == strings.Join(strings.Fields(f.Description), " ") {
			continue
		}
		if c.flags = append(c.flags, f); f.Name == f.Names[0] && !f.isHelpOrVersion {
			c.Options = append(c.Options, f)
		}
	}
	for _, names := range names {
		// Help that lists the command itself is its parent's, with another first line.
		if c.Parent != nil && c.Parent.subcommand(names[0]) == c {
			c.Subcommands = nil
			return
		}
		if names[0] != "help" && names[0] != "version" && c.subcommand(names[0]) == nil {
			c.Subcommands = append(c.Subcommands, &Command{Path: append(slices.Clip(c.Path), names[0]), Names: names, Parent: c})
		}
	}
}

func (c *Command) subcommand(word string) *Command {
	for _, sub := range c.Subcommands {
		if slices.Contains(sub.Names, word) {
			return sub
		}
	}
	return nil
}

// find returns the flag of this name in c or the nearest parent, and the first name of its option.
func (c *Command) find(name string) (flag, option *Flag) {
	for ; c != nil; c = c.Parent {
		if at := slices.IndexFunc(c.flags, func(f *Flag) bool { return f.Name == name }); at >= 0 {
			flag = c.flags[at]
			first := slices.IndexFunc(c.flags, func(f *Flag) bool { return f.Name == flag.Names[0] })
			if first < 0 {
				return flag, flag
			}
			return flag, c.flags[first]
		}
	}
	return nil, nil
}

var (
	commandsHeading = lazyRegexp(`(?i)^([\w()' -]* )?(sub-?)?commands?\b[^:.]*(:\s*(.*))?$`)
	otherHeading    = lazyRegexp(`(?i)option|flag|line|argument|example|usage`)
	// An entry is names, operands and a description, as in "rm|del [options] <id>  remove".
	commandEntry = lazyRegexp(`^([a-z][\w:.-]*?(?:(?:, ?|\|| \()[a-z][\w-]*\)?)*)[:*,]?((?: [\[<A-Z-][^ ]*| \S*[\]>.])*)(?:\s\s+(\S.*)|\s+- (.*))?$`)
	operandsEnd  = lazyRegexp(`([\]>]) (\pL)`)
	choiceList   = lazyRegexp(`^[{(<\[]?([a-z][\w-]*(?:(?:,| ?\| ?)[a-z][\w-]*)*)([})>\]]?)(?:\s|$)`)
)

func splitNames(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",|() ", r) })
}

// subcommands returns the names of each subcommand that the help of path lists.
func subcommands(lines []line, path []string) (all [][]string) {
	for i, l := range lines {
		heading := commandsHeading().FindStringSubmatch(l.text)
		switch {
		case strings.EqualFold(l.text, "positional arguments:"):
			all = append(all, positionalEntries(lines[i+1:], lines[:i])...)
		case heading == nil || l.indent > 0 || otherHeading().MatchString(strings.TrimSuffix(l.text, heading[4])):
		case heading[4] != "":
			if names := splitNames(heading[4]); strings.ContainsAny(heading[4], ",|") && len(names) == strings.Count(heading[4], ",")+strings.Count(heading[4], "|")+1 {
				all = append(all, separately(names)...)
			}
		case heading[3] != "" || l.text == strings.ToUpper(l.text):
			all = append(all, entries(lines[i+1:], synopsisPrefix(lines, path))...)
		}
	}
	if all == nil {
		return inSynopsis(lines, path)
	}
	return all
}

func separately(names []string) (all [][]string) {
	for _, name := range names {
		all = append(all, []string{name})
	}
	return all
}

// synopsisPrefix returns the words with which yargs and others start each entry: the program and the path.
func synopsisPrefix(lines []line, path []string) string {
	for _, l := range lines {
		if words := strings.Fields(synopsisStart().ReplaceAllString(l.text, "")); len(words) > 0 && (l.inSynopsis || strings.ContainsAny(l.text, "[<")) {
			return strings.Join(append(words[:1:1], path...), " ") + " "
		}
	}
	return "\x00"
}

// entries reads a list of commands, up to the next heading.
func entries(lines []line, prefix string) (all [][]string) {
	indent := 0
	for _, l := range lines {
		switch {
		case l.text == "":
		case l.indent == 0 && (strings.HasSuffix(l.text, ":") || l.text[0] < 'a'):
			return all
		case l.indent == 0 || strings.HasSuffix(l.text, ":") && (indent == 0 || l.indent <= indent):
			// The title of a group of commands.
			indent = 0
		case l.text[0] == '{' && indent == 0:
			return argparseEntries(lines[slices.Index(lines, l):])
		case indent == 0 || l.indent <= indent:
			// After a long list of operands there may be only one space.
			entry := commandEntry().FindStringSubmatch(operandsEnd().ReplaceAllString(strings.TrimPrefix(l.text, prefix), "$1  $2"))
			if entry == nil {
				continue
			}
			if indent = l.indent; entry[3]+entry[4] == "" && (strings.Count(entry[1], ",") > 1 || strings.HasSuffix(l.text, ",")) {
				all = append(all, separately(splitNames(entry[1]))...)
			} else {
				all = append(all, splitNames(entry[1]))
			}
		}
	}
	return all
}

// positionalEntries finds the subcommands among argparse's positional arguments.
// They come first, or have "..." after them in the synopsis.
func positionalEntries(lines, before []line) [][]string {
	for i, l := range lines {
		if l.text == "" {
			break
		}
		name, _, _ := strings.Cut(l.text, "  ")
		hasRest := slices.ContainsFunc(before, func(s line) bool { return s.inSynopsis && strings.Contains(s.text, " "+name+" ...") })
		if l.indent == lines[0].indent && (hasRest || i == 0 && l.text[0] == '{') {
			return argparseEntries(lines[i:])
		}
	}
	return nil
}

// argparseEntries reads "{add,list}" or a word that stands for it, and the entries below that.
func argparseEntries(lines []line) (all [][]string) {
	const entryIndent = 2
	end := 1
	for end < len(lines) && lines[end].indent > lines[0].indent {
		end++
	}
	all = entries(slices.DeleteFunc(slices.Clone(lines[1:end]), func(l line) bool { return l.indent != lines[0].indent+entryIndent }), "\x00")
	// A subcommand without a description has no entry.
	if choices := choiceList().FindStringSubmatch(lines[0].text); choices != nil && choices[2] == "}" {
		for _, name := range splitNames(choices[1]) {
			if !slices.Contains(slices.Concat(all...), name) {
				all = append(all, []string{name})
			}
		}
	}
	return all
}

// inSynopsis finds subcommands in a help that has no list of them: "tool add|list",
// or one line for each.
func inSynopsis(lines []line, path []string) (all [][]string) {
	prefix := synopsisPrefix(lines, path)
	for _, l := range lines {
		rest, ok := strings.CutPrefix(strings.TrimSpace(synopsisStart().ReplaceAllString(l.text, "")), prefix)
		for strings.HasPrefix(rest, "[-") || optionsWord().MatchString(strings.Split(rest, " ")[0]) {
			_, rest, _ = strings.Cut(rest, " ")
		}
		choices := choiceList().FindStringSubmatch(rest)
		// One word in brackets stands for an operand.
		if !ok || !l.inSynopsis || choices == nil || len(splitNames(choices[1])) == 1 && !strings.HasPrefix(rest, choices[1]) {
			continue
		}
		for _, name := range splitNames(choices[1]) {
			if !slices.Contains(slices.Concat(all...), name) {
				all = append(all, []string{name})
			}
		}
	}
	if len(all) < 2 {
		return nil
	}
	return all
}
