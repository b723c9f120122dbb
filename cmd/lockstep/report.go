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
		Usage:     "merge the JSON reports of shards, or render one again",
		UsageText: "lockstep report FILE... [FLAGS]",
		Description: `Runs nothing, and exits as the whole run would. It refuses a shard that is
missing, repeated, partial or from another run.

Examples:
  lockstep report parity.json --html parity.html
  lockstep report shard-*.json --junit parity.xml`,
		Flags:  without(outputFlags(), "provenance"),
		Action: mergeReports,
	}
}

func mergeReports(c *cli.Context) error {
	paths := c.Args().Slice()
	if len(paths) == 0 {
		return errors.New("report needs the JSON report of a run, or those of all its shards, as in: lockstep report shard-*.json")
	}
	var parts []*report.Document
	for _, path := range paths {
		part, err := report.Read(path)
		if err != nil {
			return err
		}
		parts = append(parts, part)
	}
	whole, err := report.Merge(parts)
	if err != nil {
		return err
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
