package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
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
  lockstep run --oracle sort --candidate 'busybox sort' --stdin names.txt -- -f`,
		Flags: append(caseFlags(),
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
		// A filter takes no arguments, and nobody thinks of a "--" before none.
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
	inv, err := prepareArgument(c)
	if err != nil {
		return err
	}
	return inv.run(c)
}

func (inv *invocation) run(c *cli.Context) error {
	if s := inv.suite; s.Oracle.Build+s.Candidate.Build+s.Before != "" {
		inv.progress.Update(0, 0, "running build and before")
	}
	result, err := runner.Run(c.Context, inv.suite, inv.options)
	if err != nil {
		inv.progress.Clear()
		return err
	}
	return inv.finish(&report.Document{Report: result})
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
	inputs := slices.Clone(c.StringSlice("file"))
	if path := c.String("stdin"); path != "" && path != "-" {
		inputs = append(inputs, path)
	}
	suite.Sources = append(suite.Sources, inputs...)
	save := c.String("save")
	var masker *normalize.Masker
	if c.IsSet("save") {
		if err = refuseSave(save, suite.Sources); err == nil {
			masker, err = secretsOf(save)
		}
		if err != nil {
			return fmt.Errorf("--save: %w", err)
		}
		suite.Sources = append(suite.Sources, save)
	}
	inv, err := prepareSuite(c, suite)
	if err != nil {
		return err
	}
	if masker != nil {
		inv.options.Masker, callOf(c).hide = masker, masker.Text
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
	if own := protectedBy(save, sideFiles(suite)); save != "" && own != "" {
		return fmt.Errorf("--save: %s is one of the sides; choose another name", own)
	}
	result, err := runner.Run(c.Context, suite, inv.options)
	if err != nil {
		return err
	}
	outcome := inv.finish(&report.Document{Report: result})
	if save == "" || c.Context.Err() != nil {
		return outcome
	}
	if err := cases.Append(save, suite, suite.Cases[0], masker.Text); err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	fmt.Fprintf(inv.console, "saved as a case in %s\n", report.Safe(save))
	return outcome
}

// secretsOf returns a masker for the secrets of the suite into which a case is
// saved, and of those that may include its file: a single invocation declares none.
func secretsOf(path string) (*normalize.Masker, error) {
	places := []string{path, "."}
	for dir := realPath(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		places = append(places, filepath.Dir(dir))
	}
	var secrets []normalize.Secret
	for _, place := range places {
		suite, err := cases.Load(place)
		switch {
		case err == nil:
			for _, name := range suite.Secrets {
				secret := normalize.Secret{Name: name, Value: cmp.Or(os.Getenv(name), suite.EnvFile[name])}
				if secret.Value != "" && !slices.Contains(secrets, secret) {
					secrets = append(secrets, secret)
				}
			}
		case place == path && bytes.Contains(readHead(path, 8<<20), []byte("secrets")):
			return nil, fmt.Errorf("the secrets of %s cannot be known until it loads:\n%w", path, err)
		}
	}
	return normalize.NewMasker(secrets)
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
	type outcome struct {
		data []byte
		err  error
	}
	// A read from a terminal cannot be cancelled, and Ctrl-C must still work.
	read := make(chan outcome, 1)
	go func() {
		data, err := io.ReadAll(in)
		read <- outcome{data, err}
	}()
	select {
	case <-c.Context.Done():
		return nil, c.Context.Err()
	case got := <-read:
		return got.data, got.err
	}
}
