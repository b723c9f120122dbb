package main

import (
	"cmp"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/schema"
)

func schemaCommand() *cli.Command {
	return &cli.Command{
		Name:      "schema",
		Usage:     "print the JSON Schema of a suite, a case file or a report",
		UsageText: "lockstep schema [suite|cases|report]",
		Description: `"suite" (the default) describes lockstep.yaml, "cases" a file that it includes,
and "report" what --json writes.

Examples:
  lockstep schema > lockstep.schema.json
  lockstep schema report > report.schema.json`,
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return errors.New("schema prints one schema at a time; choose suite, cases or report")
			}
			return schema.Write(c.App.Writer, cmp.Or(c.Args().First(), "suite"))
		},
	}
}
