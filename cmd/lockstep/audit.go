package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/audit"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

func auditCommand() *cli.Command {
	const category = "Closing gaps"
	return &cli.Command{
		Name:      "audit",
		Usage:     "say whether the original can be deleted, and what the suite never reaches",
		UsageText: "lockstep audit [SUITE] [FLAGS]",
		Description: `Runs the whole suite, and lists what stands in the way: differences, a port that calls
the original, flags and routes that no case tests, rules that hide bugs, and more.
Exits 0 if it is ready, 1 if it is not, and 2 if there was no fair audit.

Examples:
  lockstep audit
  lockstep audit --out more.yaml; lockstep run more.yaml --confine`,
		Flags: append(without(slices.Concat(sideFlags(), runningFlags(), outputFlags()), "fail-fast", "provenance", "strict"),
			toggle("Running", "strict", "also fail on what was not checked, declared blind spots and unused waivers"),
			toggle("Running", "unconfined", "let the sides run invented arguments with all your rights"),
			&cli.StringFlag{Category: category, Name: "out", Usage: "write cases for what is unreached or has no effect to `FILE`, as a suite"},
			toggle(category, "force", "replace the file of --out"),
		),
		Action: runAudit,
	}
}

func runAudit(c *cli.Context) error {
	out := c.String("out")
	inv, err := prepare(c)
	if err == nil {
		err = inv.checkOut(c)
	}
	if err != nil {
		return err
	}
	doc, closing, err := audit.Run(c.Context, inv.Suite, audit.Options{Run: inv.Options, Close: out != "", Unconfined: c.Bool("unconfined"), Progress: inv.progress.Update})
	if err != nil || out == "" {
		return inv.finish(doc, err)
	}
	text := fmt.Sprintf("no case closes a gap, so %s was not written", out)
	var saveErr error
	if len(closing) > 0 {
		text = fmt.Sprintf(`wrote %s to %s; try them with "%s", and add the file to the suite's "include"`, phrase.Count(len(closing), "case"), out, runLine(out)+" --confine")
		saveErr = writeCases(out, inv.Suite, closing, inv.Masker.Text)
	}
	if saveErr == nil {
		doc.Notices = append(doc.Notices, runner.Notice{Kind: "audit-out", Text: text})
	}
	return cmp.Or(saveErr, inv.finish(doc, nil))
}
