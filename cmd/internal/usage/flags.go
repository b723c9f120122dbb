// Package usage reads a program's flags and subcommands from its help text, and
// finds them again in a command line. It knows the layouts of GNU tools, BusyBox,
// argparse, click, cobra, clap, commander, yargs and Go's flag package.
package usage

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Flag is one name of an option that a help text mentions.
type Flag struct {
	Name string
	// Names are all the names of the option, in the order of the text. They include Name.
	Names []string
	// Operands is how many values follow. With Joined the first follows "=", and
	// with Optional it may be left out.
	Operands         int
	Joined, Optional bool
	// Choices are values that the description mentions.
	Choices []string
	// Description is the rest of the option's entry in the list of flags.
	Description string
	// Offered is set for a flag of that list or of a synopsis. Prose and examples
	// may mention the flags of other programs.
	Offered bool

	listed, isHelpOrVersion bool
}

// Subject returns the name by which the option is reported: its long form, if it has one.
func (f *Flag) Subject() string {
	if at := slices.IndexFunc(f.Names, func(name string) bool { return len(name) > 2 }); at >= 0 {
		return f.Names[at]
	}
	return f.Name
}

// Spell writes the flag with its operands. With attach, a short flag's operand
// is written in the same word, and an optional one is not left out.
func (f *Flag) Spell(operand func() string, attach bool) []string {
	words := []string{f.Name}
	if f.Optional && !attach {
		return words
	}
	for range f.Operands {
		words = append(words, operand())
	}
	switch short := len(f.Name) == 2; {
	case f.Operands == 1 && short && attach:
		return []string{f.Name + words[1]}
	case f.Operands == 1 && !short && f.Joined:
		return []string{f.Name + "=" + words[1]}
	}
	return words
}

// IsFlag reports whether an argument looks like a flag.
func IsFlag(word string) bool { return len(word) > 1 && word[0] == '-' && word != "--" }

func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	// A flag and its operand: -n, --key=K, --color[=WHEN], -o FILE, --to <x>, -c [type], -n int32, --arg a v.
	flagPattern = lazyRegexp(`(?:^|[\s,\[|(/])(--?[A-Za-z0-9][\w-]*)(\[?=[^\s\]]*\]?|\[[A-Z<][^\]]*\]| \[[\w<][^\]]*\]|` +
		` [a-z]\w*\[=[^\]]*\]|(?: (?:[A-Z][A-Z0-9_]*\b[^\s\]]*|<[^>]*>|\{[^}]*\})){1,2}|(?: [a-z]\w*){1,2}(?:\s\s|\t|$))?`)
	choicePattern = lazyRegexp(`\w[\w-]*(?:(?:\||,|, | or |, or )\w[\w-]*)+|['"‘` + "`" + `][\w-]+['"’` + "`" + `]`)
	decoration    = lazyRegexp("\x1b\\[[0-9;]*m|.\b|\r")
	// synopsisStart matches "Usage:" and the "or:" of GNU tools.
	synopsisStart = lazyRegexp(`(?i)^\s*(usage|synopsis|or)(:|$)`)
)

// A line is a line of a help text.
type line struct {
	text   string
	indent int
	// inSynopsis is set from "Usage:" to the next empty line or heading.
	inSynopsis bool
}

func linesOf(text string) (lines []line) {
	inSynopsis := false
	for raw := range strings.Lines(decoration().ReplaceAllString(text, "")) {
		raw = strings.ReplaceAll(strings.TrimRight(raw, " \t\n"), "\t", "        ")
		l := line{text: strings.TrimLeft(raw, " ")}
		l.indent = len(raw) - len(l.text)
		inSynopsis = synopsisStart().MatchString(raw) || inSynopsis && l.indent > 0 && !strings.HasPrefix(l.text, "-") && !strings.HasSuffix(l.text, ":")
		l.inSynopsis = inSynopsis
		lines = append(lines, l)
	}
	return lines
}

// flagReader holds what the lines so far have said.
type flagReader struct {
	flags  []*Flag
	byName map[string]*Flag
	// entry has the names of the latest entry of the list, and indent its indentation.
	entry  []*Flag
	indent int
}

// Flags reads the flags that a help text mentions, with one Flag for each name.
// It leaves out those for help and version, whose output differs between any two programs.
func Flags(text string) []*Flag {
	return slices.DeleteFunc(allFlags(linesOf(text)), func(f *Flag) bool { return f.isHelpOrVersion })
}

func allFlags(lines []line) []*Flag {
	r := &flagReader{byName: map[string]*Flag{}}
	for _, l := range lines {
		r.read(l)
	}
	if f := r.byName["-h"]; f != nil && !f.listed && f.Operands == 0 {
		f.isHelpOrVersion = true
	}
	return r.flags
}

func (r *flagReader) read(l line) {
	// A long flag without a short one is indented a little more. A wrapped description
	// is indented much more, and may begin with a flag too.
	const mostExtraIndent = 6
	text := strings.ReplaceAll(l.text, "--[no-]", "--")
	continues := r.entry != nil && l.indent > r.indent+mostExtraIndent
	listed := strings.HasPrefix(text, "-") && !continues
	if listed || text == "" || l.indent <= r.indent {
		r.entry = nil
	}
	namesEnd := 0
	for _, at := range flagPattern().FindAllStringSubmatchIndex(text, -1) {
		name, operand := text[at[2]:at[3]], text[at[3]:at[1]]
		// An entry starts with all the names of one option.
		gap := text[min(namesEnd, at[2]):at[2]]
		if listed = listed && (strings.Trim(gap, " ,|/.") == "" || gap == " or ") && !strings.Contains(gap, "    "); listed {
			namesEnd, r.indent = at[1], l.indent
			r.list(name, operand)
			continue
		}
		bracketed := text[at[0]] == '['
		if strings.HasPrefix(operand, " [") || strings.HasPrefix(operand, " ") && operand == strings.ToLower(operand) && !strings.ContainsAny(operand, "<{") {
			operand = ""
		}
		// In a synopsis, "[-o file]" has an operand too.
		if word, _, closed := strings.Cut(text[at[3]:], "]"); bracketed && closed && operand == "" && len(strings.Fields(word)) == 1 && word[0] == ' ' {
			operand = word
		}
		for _, name := range spellings(name, bracketed && operand == "") {
			f := r.flag(name)
			if f.Offered = f.Offered || l.inSynopsis; operand != "" && f.Operands == 0 && !f.listed {
				f.readOperand(operand)
			}
		}
	}
	r.describe(text[namesEnd:], text)
}

func (r *flagReader) flag(name string) *Flag {
	if r.byName[name] == nil {
		f := &Flag{Name: name, Names: []string{name}, isHelpOrVersion: slices.Contains([]string{"help", "version", "usage"}, strings.TrimLeft(name, "-"))}
		r.byName[name], r.flags = f, append(r.flags, f)
	}
	return r.byName[name]
}

// list adds a name to the current entry.
func (r *flagReader) list(name, operand string) {
	f := r.flag(name)
	if !f.listed {
		// The list has a better order than a synopsis.
		r.flags = append(slices.DeleteFunc(r.flags, func(other *Flag) bool { return other == f }), f)
	}
	switch {
	case slices.Contains(r.entry, f) && operand != "" && f.Operands == 0:
		// As in "--check, --check=first".
		f.readOperand("[" + operand)
	case f.listed:
	default:
		if f.listed, f.Offered, r.entry = true, true, append(r.entry, f); operand != "" {
			f.readOperand(operand)
		}
	}
}

// describe gives a line of an entry to each of its names, and what one name has to the others.
func (r *flagReader) describe(description, whole string) {
	var choices []string
	for _, list := range choicePattern().FindAllString(whole, -1) {
		choices = append(choices, strings.FieldsFunc(strings.ReplaceAll(list, " or ", " "), func(r rune) bool { return strings.ContainsRune("|, '\"‘’`", r) })...)
	}
	for _, f := range r.entry {
		f.Choices, f.Names = append(f.Choices, choices...), nil
		f.Description = strings.TrimSpace(f.Description + " " + strings.TrimSpace(description))
		for _, other := range r.entry {
			// "--color, --no-color" are two options.
			if r.isNegation(other) != r.isNegation(f) {
				continue
			}
			f.Names = append(f.Names, other.Name)
			if f.Operands == 0 && !(other.Optional && other.Joined) {
				f.Operands, f.Optional = other.Operands, other.Optional
			}
			f.isHelpOrVersion = f.isHelpOrVersion || other.isHelpOrVersion
		}
		// A lone -h or -V says so only in its description.
		f.isHelpOrVersion = f.isHelpOrVersion || f.Operands == 0 && len(f.Names) == 1 && helpDescription().MatchString(f.Description)
	}
}

var helpDescription = lazyRegexp(`(?i)^((show|print|display|output)s? )?(this |the )?(help|usage|version)( message| text| information| number)?( and exit)?\.?$`)

func (r *flagReader) isNegation(f *Flag) bool {
	positive, ok := strings.CutPrefix(f.Name, "--no-")
	return ok && slices.Contains(r.entry, r.byName["--"+positive])
}

// spellings splits a cluster such as [-nru], which only a synopsis has.
func spellings(name string, bracketed bool) (names []string) {
	if !bracketed || len(name) <= 2 || name[1] == '-' {
		return []string{name}
	}
	for _, letter := range name[1:] {
		names = append(names, "-"+string(letter))
	}
	return names
}

func (f *Flag) readOperand(operand string) {
	f.Joined = operand[0] == '[' || operand[0] == '=' || strings.Contains(operand, "[=")
	f.Optional = strings.HasPrefix(strings.TrimSpace(operand), "[") || strings.Contains(operand, "[=")
	if f.Operands = 1; !f.Optional && !f.Joined && !strings.Contains(operand, "{") {
		f.Operands = max(strings.Count(operand, " <"), 1)
		if !strings.Contains(operand, "<") {
			f.Operands = len(strings.Fields(operand))
		}
	}
}
