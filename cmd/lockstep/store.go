package main

import (
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/project"
)

const storedCategory = "Stored runs"

// storedCaseFlags is caseFlags for a command whose run can be stored.
func storedCaseFlags() []cli.Flag { return append(caseFlags(), storeFlags()...) }

func storeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Category: storedCategory, Name: "store", Usage: "keep all that both sides did in `DIR`, for --from and show"},
		toggle(storedCategory, "resume", "with --store, run only the cases that it lacks, that ended in an error, or whose inputs changed"),
	}
}

func fromFlag() cli.Flag {
	return &cli.StringFlag{Category: storedCategory, Name: "from", Usage: "launch no side, and judge the run that is stored in `DIR` again"}
}

func readStoreFlags(c *cli.Context, overrides *project.Overrides) error {
	overrides.Store, overrides.Resume = c.String("store"), c.Bool("resume")
	from := c.StringSlice("from")
	if c.IsSet("from") && from == nil {
		from = []string{c.String("from")}
	}
	if c.Command.Name == "show" {
		from = []string{c.Args().First()}
	}
	switch {
	case len(from) > 1:
		return errors.New(`--from takes one stored run; for shards, judge each with "--from DIR --shard I/N --json REPORT", and give those reports`)
	case c.IsSet("store") && overrides.Store == "" || len(from) == 1 && from[0] == "":
		return errors.New("--store and --from need a folder")
	case overrides.Resume && overrides.Store == "":
		return errors.New("--resume needs --store, to say which stored run goes on")
	case overrides.Store != "" && from != nil:
		return errors.New("--from launches no side, so there is nothing for --store; to run what a stored run lacks, use --store with --resume")
	case from != nil:
		overrides.From = from[0]
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
