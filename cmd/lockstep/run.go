package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/normalize"
)

func runCommand() *cli.Command {
	const oneOff = "One invocation"
	return &cli.Command{
		Name:      "run",
		Usage:     "compare the oracle and the candidate",
		UsageText: "lockstep run [SUITE] [FLAGS]\nlockstep run --oracle A --candidate B [FLAGS] -- ARGS...",
		Description: `SUITE is a file, or a folder that holds lockstep.yaml; the default is this folder.

Examples:
  lockstep run --case 'add/*' --keep out
  lockstep run --sanity --junit parity.xml
  lockstep run --store last; lockstep run --from last
  lockstep run --oracle sort --candidate 'busybox sort' --stdin names.txt -- -f`,
		Flags: append(storedCaseFlags(), repeatFlag(), fromFlag(),
			toggle("Sides", "sanity", "put the oracle on both sides"),
			&cli.StringFlag{Category: oneOff, Name: "stdin", Usage: "give both sides `FILE` as input, or - for the caller's"},
			&cli.StringSliceFlag{Category: oneOff, Name: "file", KeepSpace: true, Usage: "copy `PATH` into the working directory"},
			&cli.StringFlag{Category: oneOff, Name: "save", Usage: "append the invocation to `FILE` as a case"},
		),
		Action: run,
	}
}

func run(c *cli.Context) error {
	if c.Bool("sanity") && callOf(c).has("candidate") {
		return errors.New("--sanity puts the oracle on both sides, so it takes no --candidate")
	}
	if callOf(c).oneOff {
		return runOneOff(c)
	}
	for _, name := range []string{"stdin", "file", "save"} {
		// A filter takes no arguments, so users do not write the "--".
		if c.IsSet(name) && c.NArg() == 0 && c.String("oracle") != "" {
			return runOneOff(c)
		}
		if c.IsSet(name) {
			return fmt.Errorf("--%s belongs to a single invocation: end the command with \"--\" and the arguments for the sides, if any", name)
		}
	}
	return runSuite(c)
}

// runSuite is all of run and check, which differ only in their options.
func runSuite(c *cli.Context) error {
	inv, err := prepare(c)
	if err != nil {
		return err
	}
	if s := inv.Suite; s.Oracle.Build+s.Candidate.Build+s.Before != "" && !inv.Options.Replay {
		inv.progress.Update(0, 0, "running build and before")
	}
	return inv.finish(inv.Run(c.Context))
}

func runOneOff(c *cli.Context) error {
	if c.NArg() > 0 {
		return fmt.Errorf("arguments after \"--\" make a single invocation, which takes no suite (%s); to choose cases use --case", c.Args().First())
	}
	stdin, err := oneOffInput(c)
	if err != nil {
		return fmt.Errorf("--stdin: %w", err)
	}
	suite, err := cases.OneOff(callOf(c).passed, stdin, c.StringSlice("file"))
	if err != nil {
		return err
	}
	suite.Sources = append(suite.Sources, c.StringSlice("file")...)
	if path := c.String("stdin"); path != "" && path != "-" {
		suite.Sources = append(suite.Sources, path)
	}
	save := c.String("save")
	var masker *normalize.Masker
	if c.IsSet("save") {
		if err = project.RefuseSave(save, suite.Sources); err == nil {
			masker, err = project.MaskerFor(save)
		}
		if err != nil {
			return fmt.Errorf("--save: %w", err)
		}
		suite.Sources = append(suite.Sources, save)
	}
	p, err := project.New(suite)
	if err != nil {
		return err
	}
	inv, err := applyFlags(c, p)
	if err != nil {
		return err
	}
	if masker != nil {
		inv.Options.Masker, callOf(c).masker = masker, masker
		// The id is made of the arguments' words, and a secret cut into words is no longer masked.
		named, err := cases.OneOff([]string{masker.Text(strings.Join(callOf(c).passed, " "))}, nil, nil)
		if err != nil {
			return err
		}
		suite.Cases[0].ID, suite.Digest = named.Cases[0].ID, named.Digest
	}
	if suite.Oracle.Frozen != "" || suite.Candidate.Frozen != "" {
		return errors.New("a frozen side holds the cases of a suite, and cannot answer a single invocation")
	}
	if own := project.ProtectedBy(save, project.SideFiles(suite)); save != "" && own != "" {
		return fmt.Errorf("--save: %s is one of the sides; choose another name", own)
	}
	doc, err := inv.Run(c.Context)
	if err != nil {
		return err
	}
	exit := inv.finish(doc, nil)
	if save == "" || c.Context.Err() != nil {
		return exit
	}
	if err := cases.Append(save, suite, suite.Cases[0], masker.Text); err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	fmt.Fprintf(inv.console, "saved as a case in %s\n", report.Safe(save))
	return exit
}

func oneOffInput(c *cli.Context) ([]byte, error) {
	if !c.IsSet("stdin") {
		return nil, nil
	}
	in := os.Stdin
	if path := c.String("stdin"); path != "-" {
		var err error
		if in, err = os.Open(path); err != nil {
			return nil, err
		}
		defer in.Close()
	}
	// A read from a terminal cannot be cancelled, and Ctrl-C must still work.
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(in)
		done <- err
	}()
	select {
	case <-c.Context.Done():
		return nil, c.Context.Err()
	case err := <-done:
		return data, err
	}
}
