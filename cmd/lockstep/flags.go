package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// caseFlags returns the flags of every command that runs cases.
func caseFlags() []cli.Flag {
	return slices.Concat(sideFlags(), selectionFlags(), runningFlags(), outputFlags())
}

func sideFlags() []cli.Flag {
	const category = "Sides"
	return []cli.Flag{
		&cli.StringFlag{Category: category, Name: "oracle", EnvVars: []string{project.OracleVariable}, Usage: "the original `SIDE`: a command, a URL or frozen:TAG"},
		&cli.StringFlag{Category: category, Name: "candidate", EnvVars: []string{project.CandidateVariable}, Usage: "the `SIDE` under test"},
	}
}

func selectionFlags() []cli.Flag {
	const category = "Selection"
	list := func(name, usage string) cli.Flag {
		return &cli.StringSliceFlag{Category: category, Name: name, Usage: usage, KeepSpace: true}
	}
	return []cli.Flag{
		list("case", "only cases with this id, or whose id matches this `GLOB`"),
		list("tag", "only cases with this `TAG`"),
		list("skip-tag", "no cases with this `TAG`"),
		list("family", "only cases of this `FAMILY`"),
		list("surface", "only cases of this `SURFACE`"),
		&cli.StringFlag{Category: category, Name: "shard", Usage: "only part `I/N` of the selection, from 1"},
		&cli.StringFlag{Category: category, Name: "failed", Usage: "only cases that did not pass in this JSON `REPORT`"},
	}
}

func runningFlags() []cli.Flag {
	const category = "Running"
	return []cli.Flag{
		&cli.IntFlag{Category: category, Name: "jobs", Aliases: []string{"j"}, DefaultText: "the number of cores, and more while servers wait", Usage: "run `N` cases at once"},
		&cli.StringFlag{Category: category, Name: "timeout", DefaultText: "the case's, or 60s", Usage: "give each step this `DURATION`, such as 30s"},
		&cli.IntFlag{Category: category, Name: "recheck", DefaultText: "the case's, or 1", Usage: "run the oracle of a differing case up to `N` more times, to find noise"},
		toggle(category, "allow-live", "let a live case be run more than once"),
		toggle(category, "fail-fast", "start no case after one has not passed"),
		&cli.StringFlag{Category: category, Name: "keep", Usage: "write masked copies of what the sides did under `DIR`"},
		toggle(category, "confine", "let a side write only in its sandbox, and reach only the stub (Linux)"),
		toggle(category, "strict", "also fail on skipped cases, stale baseline entries and identical sides"),
	}
}

// repeatFlag is for the commands that judge the candidate, but for gate, whose suite sets its evidence.
func repeatFlag() cli.Flag {
	return &cli.IntFlag{Category: "Running", Name: "repeat", DefaultText: "the case's, or 1", Usage: "run each side `N` times; the candidate must be right in all of them"}
}

func outputFlags() []cli.Flag {
	const category = "Output"
	var flags []cli.Flag
	for _, format := range formats {
		flags = append(flags, &cli.StringFlag{Category: category, Name: format.flag, Usage: "write " + format.what + " to `FILE`, or - for stdout"})
	}
	return append(flags,
		&cli.StringFlag{Category: category, Name: "provenance", Usage: "write a record of each case and side to `FILE`, or - for stdout"},
		toggle(category, "verbose", "show every case"),
		toggle(category, "quiet", "show only the counts"),
		&cli.StringFlag{Category: category, Name: "color", Value: "auto", Usage: "`WHEN` to use colour: auto, always or never"},
	)
}

// toggle returns a flag that is off unless it is given.
func toggle(category, name, usage string) cli.Flag {
	return &cli.BoolFlag{Category: category, Name: name, Usage: usage, DisableDefaultText: true}
}

// without returns flags less those named, for a command on which they would do nothing.
func without(flags []cli.Flag, names ...string) []cli.Flag {
	return slices.DeleteFunc(flags, func(flag cli.Flag) bool { return slices.Contains(names, flag.Names()[0]) })
}

// selectionOf reads the selection flags.
func selectionOf(c *cli.Context, p *project.Project) (cases.Selection, *cases.Shard, error) {
	selection := cases.Selection{
		Cases:    c.StringSlice("case"),
		Tags:     c.StringSlice("tag"),
		SkipTags: c.StringSlice("skip-tag"),
		Families: c.StringSlice("family"),
		Surfaces: c.StringSlice("surface"),
	}
	if c.IsSet("failed") {
		var err error
		if selection.Failed, err = p.FailedIn(c.String("failed")); err != nil {
			return selection, nil, fmt.Errorf("--failed: %w", err)
		}
	}
	if !c.IsSet("shard") {
		return selection, nil, nil
	}
	shard, err := cases.ParseShard(c.String("shard"))
	return selection, &shard, err
}

// optionsOf reads the selection and running flags.
func optionsOf(c *cli.Context, p *project.Project) (options runner.Options, err error) {
	options = runner.Options{
		Command:   c.Command.Name,
		Args:      callOf(c).typed,
		Jobs:      c.Int("jobs"),
		Timeout:   parseTimeout(c.String("timeout")),
		Runs:      c.Int("repeat"),
		AllowLive: c.Bool("allow-live"),
		FailFast:  c.Bool("fail-fast"),
		Confine:   c.Bool("confine"),
		Strict:    c.Bool("strict"),
		Sanity:    c.Bool("sanity"),
		Keep:      c.String("keep"),
	}
	switch {
	case c.IsSet("jobs") && options.Jobs < 1:
		return options, errors.New("--jobs must be 1 or more")
	case c.IsSet("timeout") && options.Timeout <= 0:
		return options, errors.New("--timeout takes a duration longer than 0, such as 500ms, 30s or 2m")
	case c.IsSet("repeat") && options.Runs < 1:
		return options, errors.New("--repeat must be 1 or more")
	case c.Int("recheck") < 0:
		return options, errors.New("--recheck must be 0 or more")
	case c.IsSet("keep") && options.Keep == "":
		return options, errors.New("--keep needs a folder")
	}
	if c.IsSet("recheck") {
		options.Recheck = new(c.Int("recheck"))
	}
	options.Selection, options.Shard, err = selectionOf(c, p)
	return options, err
}

// parseTimeout reads a duration as a suite does, where a bare number counts
// seconds. It returns 0 for anything else.
func parseTimeout(text string) time.Duration {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	timeout, _ := time.ParseDuration(text)
	return timeout
}

// call is a command line, taken apart.
type call struct {
	// typed is the line as it was given, and ordered as the parser needs it.
	typed, ordered []string
	// passed are the words after "--" for the sides of a one-off run.
	passed []string
	oneOff bool
	// masker knows the secrets of the suite, once one has been loaded. A nil masker changes no text.
	masker *normalize.Masker
}

type callKey struct{}

func callOf(c *cli.Context) *call { return c.Context.Value(callKey{}).(*call) }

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
