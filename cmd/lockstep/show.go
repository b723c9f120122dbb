package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print the inputs and whole differences of a stored case, or of every case of a cause",
		UsageText: "lockstep show DIR [SUITE] --case ID\nlockstep show DIR [SUITE] --group ID",
		Description: `DIR was written by --store. It is judged under today's suite, and no side is launched.
Give SUITE only if the suite has moved since.

Examples:
  lockstep show last --case add/empty-title
  lockstep show last --group 7c1e09a2 | less`,
		Flags: append(without(outputFlags(), "json", "junit", "tap", "markdown", "html", "provenance", "verbose", "quiet"),
			&cli.StringSliceFlag{Category: "Selection", Name: "case", KeepSpace: true, Usage: "the cases with this id, or whose id matches this `GLOB`"},
			&cli.StringFlag{Category: "Selection", Name: "group", Usage: "the cases that have the cause with this `ID`"},
		),
		Action: show,
	}
}

func show(c *cli.Context) error {
	group := c.String("group")
	if c.NArg() < 1 || c.NArg() > 2 || !c.IsSet("case") && group == "" {
		return errors.New(`show needs a stored run and --case or --group, as in "lockstep show last --case add"`)
	}
	suite, err := baseline.StoredSuite(c.Args().First())
	if err != nil {
		return err
	} else if c.NArg() == 2 {
		suite = c.Args().Get(1)
	}
	p, err := project.Load(suite)
	if err != nil {
		return err
	}
	inv, err := applyFlags(c, p)
	if err != nil {
		return err
	}
	inv.Options.Whole = true
	doc, err := inv.Run(c.Context)
	if inv.progress.Clear(); err != nil {
		return err
	}
	shown := doc.Cases
	if group != "" {
		shown = doc.CasesOf(group)
	}
	if len(shown) == 0 {
		return fmt.Errorf("no difference has the group %q; \"lockstep run %s --from %s\" shows the groups", group, suite, c.Args().First())
	}
	if err := report.Show(inv.console, doc, shown, group, inv.terminal.Color); err != nil {
		return err
	}
	if c.Context.Err() != nil || slices.ContainsFunc(shown, func(r *runner.Result) bool { return r.Verdict == runner.Error }) {
		return exitStatus(exitError)
	}
	return nil
}
