package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

func acceptCommand() *cli.Command {
	const category = "Accepting"
	return &cli.Command{
		Name:      "accept",
		Usage:     "pin today's differences and broken expectations in the baseline",
		UsageText: "lockstep accept [SUITE] --reason TEXT [FLAGS]\nlockstep accept [SUITE] --prune [FLAGS]\nlockstep accept [SUITE] --repin [FLAGS]",
		Description: `A pinned case still runs, and any other change in it fails. Noise and errors
cannot be accepted. The exit code is 0 unless something was refused.

Examples:
  lockstep accept --reason "the port has no --color yet" --expires 2031-06-30
  lockstep accept --group 7c1e09 --kind intended --reason "clearer wording"
  lockstep accept --from last --group 7c1e09 --all-cases --reason "new prefix"
  lockstep accept --prune`,
		Flags: append(caseFlags(), repeatFlag(), fromFlag(),
			&cli.StringFlag{Category: category, Name: "reason", Usage: "`TEXT` that tells a reviewer why"},
			&cli.StringSliceFlag{Category: category, Name: "group", Usage: "only the differences of the cause with this `ID`"},
			&cli.StringFlag{Category: category, Name: "kind", DefaultText: "todo", Usage: "the `KIND` of the entries: todo, intended or oracle-bug"},
			&cli.StringFlag{Category: category, Name: "expires", Usage: "the last `DATE` on which they count, as YYYY-MM-DD"},
			toggle(category, "all-cases", "with --group, pin each distinct difference once, in any case that has it now or later"),
			toggle(category, "repin", "pin nothing new, and carry the pins over that a change of rules has made stale"),
			toggle(category, "prune", "pin nothing, and drop fixed, expired and orphaned entries"),
			toggle(category, "check", "run the candidate alone, as check does; the default without an oracle"),
		),
		Action: runAccept,
	}
}

func runAccept(c *cli.Context) error {
	for _, name := range []string{"reason", "group", "kind", "expires", "all-cases"} {
		if c.Bool("prune") && c.IsSet(name) {
			return fmt.Errorf("--prune only drops entries, so --%s would do nothing; accept first, and then prune", name)
		}
		if c.Bool("repin") && c.IsSet(name) {
			return fmt.Errorf("--repin keeps each pin as it is, so --%s would do nothing; repin first, and then accept", name)
		}
	}
	if c.Bool("prune") && c.Bool("repin") {
		return errors.New("--prune would drop the pins that --repin carries over; repin first, and then prune")
	}
	if !c.Bool("prune") && !c.Bool("repin") && !c.IsSet("reason") {
		return errors.New(`accept needs --reason, to tell a reviewer why, as in --reason "not ported yet"`)
	}
	if c.IsSet("expires") && c.String("expires") == "" {
		return errors.New("--expires needs a date, as YYYY-MM-DD")
	}
	inv, err := prepare(c)
	if err != nil {
		return err
	}
	oracle := inv.Suite.Oracle
	if c.Bool("check") || len(oracle.Command)+len(oracle.Serve) == 0 && oracle.URL == "" && oracle.Frozen == "" {
		inv.Options.Check, inv.Options.Repeat = true, true
	}
	var result *runner.Report
	switch {
	case c.Bool("prune"):
		result, err = baseline.Prune(c.Context, inv.Suite, inv.Options)
	case c.Bool("repin"):
		result, err = baseline.Repin(c.Context, inv.Suite, inv.Options)
	default:
		result, err = baseline.Accept(c.Context, inv.Suite, inv.Options, baseline.Acceptance{
			Kind: c.String("kind"), Reason: c.String("reason"), Expires: c.String("expires"), Groups: c.StringSlice("group"), AllCases: c.Bool("all-cases"),
		})
	}
	return inv.finish(&report.Document{Report: result}, err)
}
