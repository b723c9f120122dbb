package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/redact"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:      "list",
		Usage:     "validate a suite and list its cases",
		UsageText: "lockstep list [SUITE] [FLAGS]",
		Description: `Prints one id on each line, and runs nothing.

Examples:
  lockstep list --verbose
  lockstep list --tag slow --shard 2/4
  lockstep list --json - | jq -r '.cases[].file'`,
		Flags: append(selectionFlags(),
			&cli.StringFlag{Category: "Output", Name: "json", Usage: "write the list as JSON to `FILE`, or - for stdout"},
			toggle("Output", "verbose", "also show each case's place, family, surface and tags"),
			toggle("Output", "quiet", "only validate"),
		),
		Action: list,
	}
}

// listedCase is what the list shows of a case.
type listedCase struct {
	ID       string   `json:"id"`
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Family   string   `json:"family"`
	Severity string   `json:"severity"`
	Surface  string   `json:"surface,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	Skip     string   `json:"skip,omitempty"`
}

func list(c *cli.Context) error {
	p, err := load(c)
	if err != nil {
		return err
	}
	suite := p.Suite
	selection, shard, err := selectionOf(c, p)
	if err != nil {
		return err
	}
	indexes, err := suite.Select(selection)
	switch {
	case err != nil:
		return err
	case len(suite.Cases) == 0:
		return fmt.Errorf(`%s has no cases; add some under "cases" or "include"`, suite.Path)
	case len(indexes) == 0:
		return errors.New("no case meets all of the selection; drop one of its flags")
	}
	chosen := []listedCase{}
	for _, i := range indexes {
		if c := suite.Cases[i]; shard == nil || shard.Has(c.OracleID()) {
			chosen = append(chosen, listedCase{c.ID, c.Position.File, c.Position.Line, c.Family, c.Severity, c.Surface, c.Tags, c.Skip})
		}
	}
	redact.Fields(p.Masker, &chosen)
	if target := c.String("json"); target == "-" {
		return listJSON(c.App.Writer, chosen)
	} else if c.IsSet("json") {
		if err := project.RefuseReport(target, p.Protected); err != nil {
			return fmt.Errorf("--json: %w", err)
		}
		if err := writeReport(c, target, func(w io.Writer) error { return listJSON(w, chosen) }); err != nil {
			return err
		}
	}
	if c.Bool("quiet") {
		return nil
	}
	return listText(c.App.Writer, chosen, c.Bool("verbose"))
}

func listText(w io.Writer, chosen []listedCase, verbose bool) error {
	width := 0
	for _, c := range chosen {
		width = max(width, min(utf8.RuneCountInString(c.ID), 60))
	}
	out := bufio.NewWriter(w)
	for _, c := range chosen {
		line := c.ID
		if verbose {
			line = fmt.Sprintf("%-*s  %s:%d  %s %s", width, c.ID, c.File, c.Line, c.Family, c.Severity)
			for _, detail := range [][2]string{{"surface", c.Surface}, {"tags", strings.Join(c.Tags, ",")}, {"skip", c.Skip}} {
				if detail[1] != "" {
					line += "  " + detail[0] + ": " + detail[1]
				}
			}
		}
		fmt.Fprintln(out, report.Safe(strings.ReplaceAll(line, "\n", `\n`)))
	}
	return out.Flush()
}

func listJSON(w io.Writer, chosen []listedCase) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Version int          `json:"version"`
		Cases   []listedCase `json:"cases"`
	}{1, chosen})
}
