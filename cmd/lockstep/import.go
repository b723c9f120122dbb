package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/phrase"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "turn a HAR file or a list of command lines into cases",
		UsageText: "lockstep import FILE --out FILE [FLAGS]",
		Description: `The result is a suite, which another may also include. A credential is never written: it
becomes ${{ env.NAME }}.

Examples:
  lockstep import session.har --host api.example.com --out cases/session.yaml
  lockstep import commands.txt --oracle jq --candidate gojq --out lockstep.yaml`,
		Flags: append(sideFlags(),
			&cli.StringFlag{Name: "out", Usage: "write the cases to `FILE`, or - for stdout"},
			&cli.StringSliceFlag{Name: "host", Usage: "only the requests to this `HOST`, which may be a glob"},
			&cli.StringFlag{Name: "program", DefaultText: "the one that most lines call", Usage: "only the lines that call the program `NAME`"},
			toggle("", "force", "replace the file if it exists"),
		),
		Action: importCases,
	}
}

func importCases(c *cli.Context) error {
	out := c.String("out")
	if c.NArg() != 1 || out == "" {
		return errors.New(`name one file to read and one to write, as in "lockstep import session.har --out cases.yaml"`)
	}
	suite, notes, err := cases.Import(c.Args().First(), cases.ImportOptions{Hosts: c.StringSlice("host"), Program: c.String("program")})
	if err != nil {
		return err
	}
	extension := strings.ToLower(filepath.Ext(out))
	onlyCases := extension == ".jsonl" || extension == ".ndjson"
	if onlyCases && suite.Secrets != nil {
		notes = append(notes, "JSON Lines holds only cases; give the suite that includes them secrets: ["+strings.Join(suite.Secrets, ", ")+"]")
	}
	if onlyCases && suite.Program != "" {
		notes = append(notes, "JSON Lines holds only cases; give the suite that includes them program: "+suite.Program)
	}
	next := runLine(out)
	for _, role := range []string{"oracle", "candidate"} {
		if spec := c.String(role); spec == "" {
			next += " --" + role + " SIDE"
		} else if onlyCases {
			return fmt.Errorf("--%s: JSON Lines holds only cases; write to a .yaml or .json file", role)
		} else if err := suite.SetSide(role, spec); err != nil {
			return fmt.Errorf("--%s: %w", role, err)
		}
	}
	masker, err := project.MaskerFor(out)
	if err != nil {
		return err
	}
	text, err := suite.Export(out, suite.Cases, masker.Text)
	if err != nil {
		return err
	}
	console := c.App.ErrWriter
	if out == "-" {
		_, err = c.App.Writer.Write(text)
	} else if err = project.RefuseOverwrite(out, slices.Concat(suite.Sources, project.SideFiles(suite)), c.Bool("force")); err == nil {
		console, err = c.App.Writer, atomicfile.Write(out, text)
		notes = slices.Concat([]string{"wrote " + phrase.Count(len(suite.Cases), "case") + " to " + out}, notes, []string{"next: " + next})
	}
	if err != nil {
		return err
	}
	for _, note := range notes {
		fmt.Fprintln(console, report.Safe(note))
	}
	return nil
}
