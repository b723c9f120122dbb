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

func gateCommand() *cli.Command {
	return &cli.Command{
		Name:      "gate",
		Usage:     "decide whether the challenger (candidate) may replace the champion (oracle)",
		UsageText: "lockstep gate [SUITE] [FLAGS]",
		Description: `The decision is promote (exit 0), hold (1), or blocked (2: the evidence is incomplete).

Examples:
  lockstep gate --html scorecard.html --provenance evidence.jsonl
  lockstep gate --sanity                      say which margins the suite can support
  lockstep gate --shard 1/2 --json 1.json     gather evidence, and decide nothing
  lockstep gate --from 1.json --from 2.json   decide from the shards
  lockstep gate --from last                   decide again from a run with --store last`,
		Flags: append(storedCaseFlags(),
			toggle("Sides", "sanity", "run the champion against itself, and say which margins the suite can support"),
			&cli.StringSliceFlag{Category: "Selection", Name: "only-surface", KeepSpace: true, Usage: "take the cases of this `SURFACE` for the whole suite"},
			&cli.StringSliceFlag{Category: storedCategory, Name: "from", KeepSpace: true, Usage: "launch no side, and decide from the stored run at `PATH`, or from the JSON report of a gate; repeat it for each shard's report"}),
		Action: runGate,
	}
}

func runGate(c *cli.Context) error {
	if c.IsSet("from") && !slices.ContainsFunc(c.StringSlice("from"), isFolder) {
		return decideFromReports(c)
	}
	if c.Bool("sanity") && callOf(c).has("candidate") {
		return errors.New("--sanity puts the champion on both sides, so it takes no --candidate")
	}
	inv, err := prepare(c)
	if err == nil {
		err = narrowSurfaces(c, inv.Suite)
	}
	if err != nil {
		return err
	}
	for _, warning := range baseline.TooFew(inv.Suite) {
		fmt.Fprintln(c.App.ErrWriter, "notice:", warning)
	}
	result, err := baseline.Gather(c.Context, inv.Suite, inv.Options)
	doc := &report.Document{Report: result}
	if err == nil && inv.Options.Shard == nil {
		decide(c, inv.Suite, doc)
	}
	return inv.finish(doc, err)
}

func decide(c *cli.Context, suite *cases.Suite, doc *report.Document) {
	doc.Gate = baseline.Decide(suite, doc.Report)
	if !doc.Run.Sanity {
		doc.Gate.Raise(c.Context, suite)
	}
}

func narrowSurfaces(c *cli.Context, suite *cases.Suite) error {
	surfaces := c.StringSlice("only-surface")
	for _, surface := range surfaces {
		if !slices.ContainsFunc(suite.Cases, func(c *cases.Case) bool { return c.Surface == surface && surface != "" }) {
			return fmt.Errorf("--only-surface: no case has the surface %q; \"lockstep list\" shows the cases", surface)
		}
		suite.Gate.Surfaces = surfaces
	}
	return nil
}

// decideFromReports needs the suite for its rules, but neither side.
func decideFromReports(c *cli.Context) error {
	path, err := suiteArgument(c)
	if err != nil {
		return err
	}
	for _, flag := range without(slices.Concat(selectionFlags(), runningFlags(), storeFlags()), "strict") {
		if name := flag.Names()[0]; c.IsSet(name) {
			return fmt.Errorf("--from runs no case, so --%s would do nothing; give it to the shards", name)
		}
	}
	if c.IsSet("sanity") {
		return errors.New("--from runs no case, so --sanity would do nothing; give it to the shards")
	}
	if c.IsSet("provenance") {
		return errors.New("--from runs no case, so it has no outputs for --provenance; give that to each shard")
	}
	suite, err := cases.Load(path)
	if err == nil {
		err = narrowSurfaces(c, suite)
	}
	if err != nil {
		return err
	}
	// A job that only decides may lack the secrets, and then has none to mask.
	callOf(c).masker, _ = runner.Masker(suite)
	outputs, err := newOutputs(c, slices.Concat(project.OwnFiles(suite), c.StringSlice("from")))
	if err != nil {
		return err
	}
	var shards []*report.Document
	for _, from := range c.StringSlice("from") {
		shard, err := report.Read(from)
		switch {
		case err != nil:
			return err
		case shard.Run.Command != "gate":
			return fmt.Errorf("%s was written by \"lockstep %s\"; only the reports of \"lockstep gate\" hold the repeats that a decision needs", from, shard.Run.Command)
		case shard.Run.SuiteDigest != suite.Digest:
			return fmt.Errorf("%s is a report of another suite, or of this one before it changed; run the gate again", from)
		}
		shards = append(shards, shard)
	}
	doc, err := report.Merge(shards)
	if err != nil {
		return err
	}
	doc.Run.Strict = doc.Run.Strict || c.Bool("strict")
	if name := c.String("candidate"); suite.Candidates != nil && (name != "" || doc.Run.Sanity) {
		if suite, err = suite.WithCandidate(name); err != nil {
			return err
		}
	}
	decide(c, suite, doc)
	return cmp.Or[error](outputs.write(doc), exitStatus(doc.ExitCode()))
}
