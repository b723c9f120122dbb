package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/record"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/shell"
)

func recordCommand() *cli.Command {
	return &cli.Command{
		Name:      "record",
		Usage:     "turn the calls that your tests make of a program into a suite",
		UsageText: "lockstep record --program NAME --out DIR [FLAGS] -- COMMAND...",
		Description: `Runs COMMAND unchanged, and saves each different call of the program as a case, with
its arguments, stdin, variables and files. Then replays the cases on the program.
Exits as COMMAND did, or with 2 if that succeeded and never called the program.

Examples:
  lockstep record --program jq --out parity -- make test
  lockstep run parity --candidate gojq`,
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "program", KeepSpace: true, Usage: "record the program with this `NAME` or path; with several, each gets a folder in DIR"},
			&cli.StringFlag{Name: "out", Usage: "write the suite into `DIR`, or add to the one that was recorded there"},
			&cli.IntFlag{Name: "max-size", Value: 8, Usage: "skip a call that reads a file or stdin of more than `N` MiB"},
			toggle("", "shim", "use a shim on PATH in place of tracing"),
			toggle("", "allow-live", "also replay the calls that reached the network or wrote outside their folders"),
			&cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, DefaultText: "the number of cores", Usage: "replay `N` cases at once"},
		},
		Action: recordCalls,
	}
}

func recordCalls(c *cli.Context) error {
	console := c.App.ErrWriter
	progress := report.NewProgress(console)
	options := record.Options{
		Programs: c.StringSlice("program"), Out: c.String("out"), Command: c.Args().Slice(), MaxBytes: int64(c.Int("max-size")) << 20,
		Shim: c.Bool("shim"), AllowLive: c.Bool("allow-live"), Jobs: c.Int("jobs"), Progress: progress.Update,
	}
	switch {
	case len(options.Programs) == 0 || options.Out == "" || len(options.Command) == 0:
		return errors.New(`name a program, a folder and a command, as in "lockstep record --program jq --out parity -- make test"`)
	case c.Int("max-size") < 1 || c.Int("max-size") > 4096:
		return errors.New("--max-size takes a number of MiB from 1 to 4096")
	case c.IsSet("jobs") && options.Jobs < 1:
		return errors.New("--jobs must be 1 or more")
	}
	result, err := record.Run(c.Context, options)
	progress.Clear()
	for _, notice := range result.Notices {
		fmt.Fprintln(console, report.Safe("notice: "+notice))
	}
	for _, summary := range result.Suites {
		printRecording(console, summary)
	}
	if err != nil && result.Exit == 0 {
		return err
	} else if err != nil {
		fmt.Fprintln(console, report.Safe(describe(err)))
	}
	return exitStatus(result.Exit)
}

func printRecording(w io.Writer, s record.Summary) {
	const shownSkips = 10
	lines := []string{fmt.Sprintf("recorded %s of %s as %s in %s", phrase.Count(s.Calls, "call"), s.Program, phrase.Count(s.Cases, "case"), s.Folder)}
	if s.New < s.Cases {
		lines[0] += fmt.Sprintf(": %d new", s.New)
	}
	if s.Reproduced+len(s.Skipped) > 0 {
		line := fmt.Sprintf("%d of %d reproduce on the oracle", s.Reproduced, s.New)
		if s.Calibrated > 0 {
			line += fmt.Sprintf(", %d of them with rules for their noise", s.Calibrated)
		}
		if len(s.Skipped) > 0 {
			line += fmt.Sprintf("; %d marked skip:", len(s.Skipped))
		}
		lines = append(lines, line)
	}
	for _, skipped := range s.Skipped[:min(len(s.Skipped), shownSkips)] {
		lines = append(lines, "  "+skipped[0]+": "+skipped[1])
	}
	if len(s.Skipped) > shownSkips {
		lines = append(lines, fmt.Sprintf("  and %d more", len(s.Skipped)-shownSkips))
	}
	if len(s.Secrets) > 0 {
		lines = append(lines, "credentials were not written; set these variables to run the cases: "+strings.Join(s.Secrets, ", "))
	}
	for _, line := range append(lines, "next: lockstep run "+shell.Quote(s.Folder)+" --candidate SIDE") {
		fmt.Fprintln(w, report.Safe(line))
	}
}
