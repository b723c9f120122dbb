package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/calibrate"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

func calibrateCommand() *cli.Command {
	return &cli.Command{
		Name:      "calibrate",
		Usage:     "run the oracle repeatedly, and propose rules for its noise",
		UsageText: "lockstep calibrate [SUITE] [--write] [FLAGS]",
		Description: `Proposes for each case the narrowest rules under which the oracle agrees with
itself, and verifies them on fresh runs. The candidate is never run. Exits 1 if
there is noise that no narrow rule covers.

Examples:
  lockstep calibrate
  lockstep calibrate --write --case 'report/*' --runs 20`,
		Flags: append(without(caseFlags(), "recheck"),
			toggle("Calibration", "write", "save the rules in lockstep.noise.yaml, beside the suite"),
			&cli.IntFlag{Category: "Calibration", Name: "runs", Value: calibrate.DefaultRuns, Usage: "infer rules from `N` runs of each case, and verify them on N more"},
		),
		Action: calibrateSuite,
	}
}

func calibrateSuite(c *cli.Context) error {
	if c.Int("runs") < 2 {
		return errors.New("--runs must be 2 or more: noise shows only between runs")
	}
	inv, err := prepare(c)
	if err != nil {
		return err
	}
	calibration, err := calibrate.Run(c.Context, inv.Suite, inv.Options, c.Int("runs"))
	inv.progress.Clear()
	if err != nil {
		return err
	}
	found := calibration.Report
	if !c.Bool("quiet") {
		printProposals(inv.console, found)
	}
	notice := runner.Notice{Kind: "calibration", Text: calibration.Summary()}
	switch name := filepath.Base(inv.Suite.NoisePath()); {
	case !c.Bool("write") && calibration.Proposed() > 0:
		notice.Text += `; "lockstep calibrate --write" writes ` + name
	case !c.Bool("write"):
	case !calibration.Sound():
		notice.Text += "; " + name + " was left as it is"
	default:
		if err := inv.Suite.WriteNoise(calibration.Rules); err != nil {
			notice.Text, notice.Exit = notice.Text+"; saving failed: "+err.Error(), 2
		} else if calibration.Proposed() > 0 {
			notice.Text += "; saved in " + name
		}
	}
	found.Notices = append(found.Notices, notice)
	return inv.finish(&report.Document{Report: found}, nil)
}

// printProposals lists the rules for each case whose noise they cover. The report shows the other cases.
func printProposals(w io.Writer, found *runner.Report) {
	for _, r := range found.Cases {
		if r.Verdict != runner.Same || len(r.Suggested) == 0 {
			continue
		}
		fmt.Fprintf(w, "quieted  %s\n", report.Safe(r.ID))
		for _, rule := range r.Suggested {
			fmt.Fprintf(w, "  - %s\n", report.Safe(rule))
		}
		fmt.Fprintln(w)
	}
}
