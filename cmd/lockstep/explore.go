package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/explore"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

const defaultExploreTime = 30 * time.Second

func exploreCommand() *cli.Command {
	const category = "Search"
	return &cli.Command{
		Name:      "explore",
		Usage:     "search for differences that no case shows, and shrink them",
		UsageText: "lockstep explore [SUITE] --out FILE [FLAGS]",
		Description: `Varies the arguments, stdin, files and requests of the suite's cases, under
--confine. Each new cause becomes a minimal case in FILE, which "lockstep run FILE"
runs. Exits 1 if it found any.

Examples:
  lockstep explore --out found.yaml --time 2m
  lockstep explore --out found.yaml --seed 7 --runs 5000 --force`,
		Flags: append(caseFlags(),
			&cli.StringFlag{Category: category, Name: "out", Usage: "write the findings to `FILE`, as a suite"},
			toggle(category, "force", "replace the file of --out"),
			&cli.Uint64Flag{Category: category, Name: "seed", Value: 1, Usage: "start the random choices from `N`"},
			&cli.IntFlag{Category: category, Name: "runs", DefaultText: "no limit", Usage: "stop after `N` invented inputs"},
			&cli.DurationFlag{Category: category, Name: "time", DefaultText: "30s, or no limit with --runs", Usage: "stop after `DURATION`"},
			toggle(category, "unconfined", "let the sides run invented arguments with all your rights"),
		),
		Action: runExplore,
	}
}

func runExplore(c *cli.Context) error {
	options, err := exploreOptions(c)
	if err != nil {
		return err
	}
	inv, err := prepare(c)
	if err != nil {
		return err
	}
	out := &findingsFile{path: c.String("out"), hide: inv.Masker.Text}
	if err := inv.checkOut(c); err != nil {
		return err
	}
	options.Run = inv.Options
	options.Run.Confine = !c.Bool("unconfined") && (inv.Suite.Oracle.URL == "" || inv.Suite.Candidate.URL == "")
	options.Run.Rerun = func(id string) []string {
		words := []string{"lockstep", "run", out.path, "--case", id}
		if options.Run.Confine {
			words = append(words, "--confine")
		}
		return append(words, "--keep", "out")
	}
	options.Progress = func(o *explore.Exploration) error {
		inv.progress.Update(o.Runs, options.Runs, fmt.Sprintf("%d found", len(o.Findings)))
		return out.update(o)
	}

	explored, err := explore.Run(c.Context, inv.Suite, options)
	inv.progress.Clear()
	if options.Run.Confine && errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("%w\nInvented arguments can overwrite files and reach the network. In a container or machine that you can throw away, use --unconfined", err)
	} else if err != nil {
		return err
	}
	// Findings that could not be saved must still be shown.
	saveErr := out.update(explored)
	if saveErr == nil {
		explored.Report.Notices = append(explored.Report.Notices, out.notice())
	}
	return cmp.Or(saveErr, inv.finish(&report.Document{Report: explored.Report}, nil))
}

func exploreOptions(c *cli.Context) (explore.Options, error) {
	options := explore.Options{Seed: c.Uint64("seed"), Runs: c.Int("runs"), Time: c.Duration("time")}
	switch {
	case c.String("out") == "" || c.String("out") == "-":
		return options, errors.New("explore needs a file for what it finds, as in --out found.yaml")
	case c.IsSet("runs") && options.Runs < 1:
		return options, errors.New("--runs must be 1 or more")
	case c.IsSet("time") && options.Time <= 0:
		return options, errors.New("--time must be longer than 0, as in 30s")
	case !c.IsSet("runs") && !c.IsSet("time"):
		options.Time = defaultExploreTime
	}
	return options, nil
}

// findingsFile is rewritten at each finding, so that even kill -9 loses none.
type findingsFile struct {
	path    string
	hide    func(string) string
	written int
}

func (f *findingsFile) update(o *explore.Exploration) error {
	if len(o.Findings) == f.written {
		return nil
	}
	list := o.Cases()
	if err := writeCases(f.path, o.Suite, list, f.hide); err != nil {
		return err
	}
	f.written = len(list)
	return nil
}

func (f *findingsFile) notice() runner.Notice {
	text := fmt.Sprintf("found nothing new, so %s was not written", f.path)
	if f.written > 0 {
		text = fmt.Sprintf("wrote a case for each new cause, %d in all, to %s", f.written, f.path)
	}
	return runner.Notice{Kind: "explore-out", Text: text}
}
