package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:      "report",
		Usage:     "merge the JSON reports of shards, render one again, or compare it with an earlier one",
		UsageText: "lockstep report FILE... [FLAGS]",
		Description: `Runs nothing, and exits as the whole run would. It refuses a shard that is
missing, repeated, partial or from another run. With --since, it exits 1 only
for a case that has regressed, or that is new and does not pass.

Examples:
  lockstep report parity.json --html parity.html
  lockstep report shard-*.json --junit parity.xml
  lockstep report today.json --since yesterday.json`,
		Flags: append(without(outputFlags(), "provenance"),
			&cli.StringSliceFlag{Name: "since", KeepSpace: true, Usage: "say what was fixed and what regressed since this JSON `REPORT`; repeat it for each shard"}),
		Action: mergeReports,
	}
}

func mergeReports(c *cli.Context) error {
	paths := c.Args().Slice()
	if len(paths) == 0 {
		return errors.New("report needs the JSON report of a run, or those of all its shards, as in: lockstep report shard-*.json")
	}
	whole, err := readWhole(paths)
	if err != nil {
		return err
	}
	if c.IsSet("since") {
		old, err := readWhole(c.StringSlice("since"))
		if err == nil {
			err = whole.CompareWith(old)
		}
		if err != nil {
			return fmt.Errorf("--since: %w", err)
		}
		paths = append(paths, c.StringSlice("since")...)
	}
	for _, format := range formats {
		if own := project.ProtectedBy(c.String(format.flag), paths); c.IsSet(format.flag) && own != "" {
			return fmt.Errorf("--%s would replace %s, which is being read; choose another name", format.flag, own)
		}
	}
	protected := []string{whole.Run.Suite}
	for _, r := range whole.Cases {
		protected = append(protected, r.File)
	}
	slices.Sort(protected)
	protected = slices.DeleteFunc(slices.Compact(protected), func(file string) bool { return file == "" })
	// Reports are often merged in a job that has neither the suite nor its secrets.
	if suite, err := cases.Load(whole.Run.Suite); whole.Run.Suite != "" && err == nil {
		callOf(c).masker, _ = runner.Masker(suite)
		protected = slices.Concat(project.OwnFiles(suite), protected)
		if whole.Run.Command == "gate" && whole.Gate == nil && suite.Digest == whole.Run.SuiteDigest {
			whole.Gate = baseline.Decide(suite, whole.Report)
		}
	}
	out, err := newOutputs(c, protected)
	if err != nil {
		return err
	}
	return cmp.Or[error](out.write(whole), exitStatus(whole.ExitCode()))
}

// readWhole reads the report of a run, or those of its shards.
func readWhole(paths []string) (*report.Document, error) {
	var parts []*report.Document
	for _, path := range paths {
		part, err := report.Read(path)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return report.Merge(parts)
}
