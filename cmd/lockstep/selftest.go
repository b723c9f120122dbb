package main

import (
	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/selftest"
)

func selftestCommand() *cli.Command {
	return &cli.Command{
		Name:      "selftest",
		Usage:     "prove that the suite is quiet on the oracle and catches mutants",
		UsageText: "lockstep selftest [SUITE] [FLAGS]",
		Description: `Compares the oracle with itself, and then with mutants: wrappers and proxies that
each change one thing that it does. A mutant that a rule hides fails the run,
unless the rule has a "reason" and --strict is not given.

Examples:
  lockstep selftest
  lockstep selftest --case 'add/*' --strict
  lockstep selftest --mutant ./bin/notes-off-by-one`,
		Flags: append(without(caseFlags(), "candidate"),
			&cli.StringSliceFlag{Category: "Sides", Name: "mutant", KeepSpace: true, Usage: "also try your own mutated oracle, `CMD`, which some case must catch"},
		),
		Action: runSelftest,
	}
}

func runSelftest(c *cli.Context) error {
	inv, err := prepare(c)
	if err != nil {
		return err
	}
	tested, err := selftest.Run(c.Context, inv.Suite, inv.Options, c.StringSlice("mutant")...)
	if err != nil {
		return err
	}
	return inv.finish(&report.Document{Report: tested.Report, Mutants: tested.Mutants, Scores: tested.Scores, Vacuous: tested.Vacuous}, nil)
}
