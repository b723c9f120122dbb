package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/normalize"
)

// call is a command line, taken apart.
type call struct {
	// typed is the line as it was given, and ordered as the parser needs it.
	typed, ordered []string
	// passed are the words after "--" for the sides of a one-off run.
	passed []string
	oneOff bool
	// masker knows the secrets of the suite, once one has been loaded.
	masker *normalize.Masker
}

type callKey struct{}

func callOf(c *cli.Context) *call { return c.Context.Value(callKey{}).(*call) }

func (c *call) mask(text string) string {
	if c.masker == nil {
		return text
	}
	return c.masker.Text(text)
}

// has reports whether a flag was typed, rather than set by a variable.
func (c *call) has(flag string) bool {
	return slices.ContainsFunc(c.ordered, func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return name == "--"+flag || name == "-"+flag
	})
}

// arrange moves a command's flags before its other arguments. The parser stops
// at the first word that is no flag, and would silently take "--strict" after
// the suite for a second suite.
func arrange(app *cli.App, args []string) (*call, error) {
	c := &call{typed: args, ordered: append([]string{app.Name}, args...)}
	if slices.Equal(args, []string{"version"}) {
		c.ordered[1] = "--version"
		return c, nil
	}
	if len(args) == 0 || strings.HasPrefix(args[0], "-") || args[0] == "help" {
		return c, nil
	}
	command := app.Command(args[0])
	if command == nil {
		var names []string
		for _, known := range app.Commands {
			names = append(names, known.Name)
		}
		return c, fmt.Errorf("unknown command %q%s; see \"lockstep --help\"", args[0], didYouMean(args[0], names, ""))
	}

	var flags, operands []string
	for rest := args[1:]; len(rest) > 0; {
		word := rest[0]
		rest = rest[1:]
		switch {
		case word == "--" && command.Name == "run":
			c.passed, c.oneOff, rest = rest, true, nil
		case word == "--":
			operands, rest = append(operands, rest...), nil
		case word == "-" || !strings.HasPrefix(word, "-"):
			operands = append(operands, word)
		case len(word) > 2 && word[:2] == "-j" && strings.Trim(word[2:], "0123456789") == "":
			rest = slices.Concat([]string{"-j", word[2:]}, rest)
		default:
			needsValue, err := flagNeedsValue(command, word)
			if err != nil {
				return c, err
			}
			flags = append(flags, word)
			if needsValue {
				// A flag that was taken for a value would be lost, and it might be --strict.
				if len(rest) == 0 || rest[0] == "--" || isFlagOf(command, rest[0]) {
					return c, fmt.Errorf("%s needs a value; see \"lockstep %s --help\"", word, command.Name)
				}
				flags, rest = append(flags, rest[0]), rest[1:]
			}
		}
	}
	c.ordered = slices.Concat([]string{app.Name, command.Name}, flags)
	if len(operands) > 0 {
		c.ordered = slices.Concat(c.ordered, []string{"--"}, operands)
	}
	return c, nil
}

func isFlagOf(command *cli.Command, word string) bool {
	_, err := flagNeedsValue(command, word)
	return strings.HasPrefix(word, "--") && err == nil
}

func flagNeedsValue(command *cli.Command, word string) (bool, error) {
	name, _, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
	var names []string
	for _, flag := range append(slices.Clip(command.Flags), cli.HelpFlag) {
		if slices.Contains(flag.Names(), name) {
			valued, ok := flag.(cli.DocGenerationFlag)
			return ok && valued.TakesValue() && !hasValue, nil
		}
		names = append(names, flag.Names()[0])
	}
	advice := didYouMean(name, names, "--")
	if advice == "" && command.Name == "run" {
		advice = ` (arguments for the sides go after "--")`
	}
	flag, _, _ := strings.Cut(word, "=")
	return false, fmt.Errorf("unknown flag %s%s; see \"lockstep %s --help\"", flag, advice, command.Name)
}

func didYouMean(word string, known []string, prefix string) string {
	if near := keys.Nearest(word, known); near != "" {
		return fmt.Sprintf(" (did you mean %s%s?)", prefix, near)
	}
	return ""
}

// suiteArgument returns the suite that a command was given, or the current folder.
func suiteArgument(c *cli.Context) (string, error) {
	switch c.NArg() {
	case 0:
		return ".", nil
	case 1:
		return c.Args().First(), nil
	}
	return "", errors.New("give one suite, not " + strings.Join(c.Args().Slice(), " and "))
}
