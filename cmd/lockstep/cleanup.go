package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

func cleanupCommand() *cli.Command {
	return &cli.Command{
		Name:      "cleanup",
		Usage:     "run the cleanups that a killed run left pending, then the leak check",
		UsageText: "lockstep cleanup [SUITE] [FLAGS]",
		Description: `Each cleanup gets the values that its case had captured, in a fresh sandbox. Give the
sides and the secrets that the killed run had.

Example:
  lockstep cleanup e2e --candidate https://staging.example.com`,
		Flags: slices.Concat(sideFlags(), without(outputFlags(), "provenance")),
		Action: func(c *cli.Context) error {
			inv, err := prepare(c)
			if err != nil {
				return err
			}
			inv.Options.Pins = nil
			result, err := runner.Cleanup(c.Context, inv.Suite, inv.Options)
			return inv.finish(&report.Document{Report: result}, err)
		},
	}
}
