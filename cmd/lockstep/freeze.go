package main

import (
	"cmp"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
)

func freezeCommand() *cli.Command {
	return &cli.Command{
		Name:      "freeze",
		Usage:     "store the oracle's observations, for --oracle frozen:TAG",
		UsageText: "lockstep freeze TAG [SUITE] [FLAGS]",
		Description: `The reference goes under lockstep.frozen/TAG, to be committed. Comparing with it
needs neither the oracle nor its upstream.

Examples:
  lockstep freeze v1
  lockstep run --oracle frozen:v1
  lockstep freeze v1 --force --case add     freeze one case again, and keep the rest`,
		Flags:  append(without(caseFlags(), "recheck"), toggle("Freezing", "force", "replace what is frozen under this tag")),
		Action: runFreeze,
	}
}

func runFreeze(c *cli.Context) error {
	if c.NArg() < 1 || c.NArg() > 2 {
		return errors.New(`freeze takes a tag and at most one suite, as in "lockstep freeze v1"`)
	}
	p, err := project.Load(cmp.Or(c.Args().Get(1), "."))
	if err != nil {
		return err
	}
	inv, err := applyFlags(c, p)
	if err != nil {
		return err
	}
	result, err := baseline.Freeze(c.Context, inv.Suite, inv.Options, c.Args().First(), c.Bool("force"))
	return inv.finish(&report.Document{Report: result}, err)
}
