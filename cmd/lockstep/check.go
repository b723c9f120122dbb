package main

import "github.com/urfave/cli/v2"

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "run the candidate alone against each case's expect",
		UsageText: "lockstep check [SUITE] [FLAGS]",
		Description: `A case without expect must succeed. No oracle is needed.

Examples:
  lockstep check e2e --candidate ./bin/notes
  lockstep check --family safety --junit safety.xml`,
		Flags:  append(without(storedCaseFlags(), "oracle", "recheck"), repeatFlag(), fromFlag()),
		Action: runSuite,
	}
}
