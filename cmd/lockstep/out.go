package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/atomicfile"
)

// checkOut checks the flags of a command that writes cases of its own to --out.
func (inv *invocation) checkOut(c *cli.Context) error {
	out := c.String("out")
	if c.Bool("confine") && c.Bool("unconfined") {
		return errors.New("--confine and --unconfined contradict each other")
	} else if !c.IsSet("out") {
		return nil
	} else if out == "" || out == "-" {
		return errors.New("--out needs a file, as in --out found.yaml")
	}
	if err := project.RefuseOverwrite(out, inv.Protected, c.Bool("force")); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	for _, format := range formats {
		if other := c.String(format.flag); other != "" && project.RealPath(other) == project.RealPath(out) {
			return fmt.Errorf("--out and --%s name the same file", format.flag)
		}
	}
	return nil
}

// writeCases writes the file of --out: a suite with these cases.
func writeCases(path string, suite *cases.Suite, list []*cases.Case, hide func(string) string) error {
	data, err := suite.Export(path, list, hide)
	if err == nil {
		err = atomicfile.Write(path, data)
	}
	if err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	return nil
}
