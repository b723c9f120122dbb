package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/correlate"
	"github.com/lockstep/lockstep/cmd/internal/openapi"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/phrase"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "turn a HAR file, an OpenAPI description or command lines into cases",
		UsageText: "lockstep import FILE --out FILE [FLAGS]",
		Description: `The result is a suite, which another may also include. A credential is never written: it
becomes ${{ env.NAME }}.

Examples:
  lockstep import session.har --host api.example.com --out cases/session.yaml
  lockstep import session.har --session --out cases.yaml
  lockstep import openapi.yaml --out cases.yaml
  lockstep import commands.txt --oracle jq --candidate gojq --out lockstep.yaml`,
		Flags: slices.Concat(sideFlags(), []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "write the cases to `FILE`, or - for stdout"},
			&cli.StringSliceFlag{Name: "host", Usage: "only the requests to this `HOST`, which may be a glob"},
			&cli.StringFlag{Name: "program", DefaultText: "the one that most lines call", Usage: "only the lines that call the program `NAME`"},
			toggle("", "force", "replace the file if it exists"),
			toggle("", "session", "link a HAR file's requests by the ids, tokens and cookies that its replies handed out"),
		}, sessionFlags()),
		Action: importCases,
	}
}

func importCases(c *cli.Context) error {
	out := c.String("out")
	if c.NArg() != 1 || out == "" {
		return errors.New(`name one file to read and one to write, as in "lockstep import session.har --out cases.yaml"`)
	}
	suite, notes, err := readImport(c, c.Args().First())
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
	next, hasSides := runLine(out), suite.Oracle.String()+suite.Candidate.String() != ""
	for _, role := range []string{"oracle", "candidate"} {
		if spec := c.String(role); spec == "" {
			next += " --" + role + " SIDE"
		} else if onlyCases {
			return fmt.Errorf("--%s: JSON Lines holds only cases; write to a .yaml or .json file", role)
		} else if hasSides {
			continue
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

func readImport(c *cli.Context, path string) (*cases.Suite, []string, error) {
	if c.Bool("session") {
		return importSession(c, path)
	}
	if err := refuseFlags(c, "needs --session", "assets", "proto"); err != nil {
		return nil, nil, err
	}
	if openapi.IsDescription(path) {
		return importOpenAPI(c, path)
	}
	return cases.Import(path, cases.ImportOptions{Hosts: c.StringSlice("host"), Program: c.String("program")})
}

func importOpenAPI(c *cli.Context, path string) (*cases.Suite, []string, error) {
	if err := refuseFlags(c, "does not apply to an OpenAPI description", "host", "program"); err != nil {
		return nil, nil, err
	}
	description, err := openapi.Load(path)
	if err != nil {
		return nil, nil, err
	}
	description.RelativeTo(c.String("oracle"))
	suite, err := (&correlate.Result{Cases: description.Cases()}).Suite(c.String("oracle"), c.String("candidate"))
	if err != nil {
		return nil, nil, err
	}
	notes := []string{`the requests have no credentials; give each side "headers" or a "login" if the service needs them`}
	for _, unresolved := range description.Unresolved() {
		notes = append(notes, "any value was taken for valid, since "+strings.Join(strings.Fields(unresolved.Error()), " "))
	}
	suite.Sources = append(suite.Sources, description.Files()...)
	return suite, notes, nil
}

// importSession also sets the sides, since a command there starts a server.
func importSession(c *cli.Context, path string) (*cases.Suite, []string, error) {
	options, err := sessionOptions(c)
	if err = errors.Join(err, refuseFlags(c, "is for a file of command lines, and does not go with --session", "program")); err != nil {
		return nil, nil, err
	}
	exchanges, notes, err := cases.ImportExchanges(path, c.StringSlice("host"))
	if err != nil {
		return nil, nil, err
	}
	found, err := correlate.Cases(exchanges, options)
	if err != nil {
		return nil, nil, err
	}
	if notes = append(notes, found.Notes...); len(found.Cases) == 0 {
		return nil, nil, fmt.Errorf("%s has nothing to import: %s", path, cmp.Or(strings.Join(notes, "; "), "it lists no request"))
	}
	if names := found.VariableNames(); names != nil {
		notes = append(notes, "credentials were not written; set these variables to run the cases: "+strings.Join(names, ", "))
	}
	suite, err := found.Suite(c.String("oracle"), c.String("candidate"))
	if err != nil {
		return nil, nil, err
	}
	suite.Sources = append(suite.Sources, path)
	return suite, notes, nil
}
