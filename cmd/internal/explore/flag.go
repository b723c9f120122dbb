package explore

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// flag is an option that the oracle's help mentions.
type flag struct {
	name string
	// operands is how many values follow. With joined the first follows "=", and
	// with optional it may be left out.
	operands         int
	joined, optional bool
	// choices are values that the help text mentions.
	choices []string
	// aboutItself marks --help, --version and their other names.
	aboutItself bool
	record
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' && word != "--" }

func flagName(word string) string {
	if !strings.HasPrefix(word, "--") {
		return word[:2]
	}
	name, _, _ := strings.Cut(word, "=")
	return name
}

var (
	// A flag and its operand: -n, --key=K, --color[=WHEN], -o FILE, --to <x>, -n int.
	flagPattern = sync.OnceValue(func() *regexp.Regexp {
		const operand = `[A-Z][A-Z0-9_]*\b[^\s\]]*|<[^>]*>|\{[^}]*\}`
		return regexp.MustCompile(`(?:^|[\s,\[|(])(--?[A-Za-z0-9][\w-]*)(\[?=[^\s\]]+|\[[A-Z<][^\]]*\]| (?:` + operand + `)|(?: [a-z]+){1,2}(?:\s\s|\t|$))?`)
	})
	choicePattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\w[\w-]*(?:(?:\||,|, | or |, or )\w[\w-]*)+|['"‘` + "`" + `][\w-]+['"’` + "`" + `]`)
	})
	decoration = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\x1b\\[[0-9;]*m|.\b") })
)

// parseFlags reads the flags that a help text mentions.
func parseFlags(text string) (flags []*flag) {
	byName := map[string]*flag{}
	// aliases are the flags that the latest line of the list describes.
	var aliases []*flag
	for line := range strings.Lines(decoration().ReplaceAllString(text, "")) {
		line = strings.TrimSpace(line)
		// In the list of flags, a line starts with all the names of one.
		names := 0
		if strings.HasPrefix(line, "-") {
			names = len(line)
			if end := strings.Index(strings.ReplaceAll(line, "\t", "  "), "  "); end >= 0 {
				names = end
			}
		}
		if names > 0 || line == "" {
			aliases = nil
		}
		for _, at := range flagPattern().FindAllStringSubmatchIndex(line, -1) {
			name, operand, listed := line[at[2]:at[3]], "", at[2] < names
			if at[4] >= 0 && (listed || strings.ToLower(line[at[4]:at[5]]) != line[at[4]:at[5]] || line[at[4]] != ' ') {
				operand = line[at[4]:at[5]]
			}
			for _, name := range spellings(name, line[at[0]] == '[' && operand == "") {
				f := byName[name]
				if f == nil {
					f = &flag{name: name, aboutItself: slices.Contains([]string{"help", "version", "usage"}, strings.TrimLeft(name, "-"))}
					byName[name], flags = f, append(flags, f)
				}
				if listed {
					aliases = append(aliases, f)
				}
				if operand != "" && (listed || f.operands == 0) {
					f.readOperand(operand)
				}
			}
		}
		shareAmong(aliases, line)
	}
	// Help and version texts differ between any two programs.
	return slices.DeleteFunc(flags, func(f *flag) bool { return f.aboutItself })
}

// spellings splits a cluster such as [-nru], which only a synopsis has.
func spellings(name string, bracketed bool) []string {
	names := []string{name}
	if bracketed && len(name) > 2 && name[1] != '-' {
		names = nil
		for _, letter := range name[1:] {
			names = append(names, "-"+string(letter))
		}
	}
	return names
}

func (f *flag) readOperand(operand string) {
	f.optional = operand[0] == '['
	f.joined = f.optional || operand[0] == '='
	f.operands = 1
	if operand == strings.ToLower(operand) && !strings.ContainsAny(operand, "<{") {
		f.operands = len(strings.Fields(operand))
	}
}

// shareAmong gives each name of one flag the operand that only one is written
// with, and the values that a line of its description mentions.
func shareAmong(aliases []*flag, line string) {
	var choices []string
	for _, list := range choicePattern().FindAllString(line, -1) {
		choices = append(choices, strings.FieldsFunc(strings.ReplaceAll(list, " or ", " "), func(r rune) bool { return strings.ContainsRune("|, '\"‘’`", r) })...)
	}
	for _, f := range aliases {
		f.choices = append(f.choices, choices...)
		for _, other := range aliases {
			if f.operands == 0 && !other.optional {
				f.operands = other.operands
			}
			f.aboutItself = f.aboutItself || other.aboutItself
		}
	}
}

// spell writes the flag with its operands. With attach, a short flag's operand
// is written in the same word.
func (f *flag) spell(operand func() string, attach bool) []string {
	words := []string{f.name}
	if f.optional && !attach {
		return words
	}
	for range f.operands {
		words = append(words, operand())
	}
	switch short := len(f.name) == 2; {
	case f.operands == 1 && short && attach:
		return []string{f.name + words[1]}
	case f.operands == 1 && !short && f.joined:
		return []string{f.name + "=" + words[1]}
	}
	return words
}
