package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/runner"
)

// invocation is a project with the outputs of a command that runs its cases.
type invocation struct {
	*project.Project
	*outputs
	progress   *report.Progress
	provenance *baseline.Provenance
	// records is where the provenance goes. Its Writer is set only after the run,
	// so that a run which fails leaves the old file as it is.
	records struct{ io.Writer }
}

// load loads the suite that a command was given, and keeps its secrets out of
// the error with which the command ends.
func load(c *cli.Context) (*project.Project, error) {
	path, err := suiteArgument(c)
	if err != nil {
		return nil, err
	}
	p, err := project.Load(path)
	if err == nil {
		callOf(c).masker = p.Masker
	}
	return p, err
}

// prepare loads the suite that a command was given, and applies the flags to it.
func prepare(c *cli.Context) (*invocation, error) {
	p, err := load(c)
	if err != nil {
		return nil, err
	}
	return applyFlags(c, p)
}

func applyFlags(c *cli.Context, p *project.Project) (*invocation, error) {
	callOf(c).masker = p.Masker
	options, err := optionsOf(c)
	if err != nil {
		return nil, err
	}
	for _, role := range []string{"oracle", "candidate"} {
		if c.String(role) == "" && callOf(c).has(role) {
			return nil, fmt.Errorf("--%s is empty; give a command, a URL or frozen:TAG", role)
		}
	}
	if err := p.Prepare(options, overridesOf(c)); err != nil {
		return nil, err
	}
	if options.Keep != "" {
		if err := project.PrepareKeep(options.Keep, p.Protected); err != nil {
			return nil, fmt.Errorf("--keep: %w", err)
		}
	}
	inv := &invocation{Project: p}
	if inv.outputs, err = newOutputs(c, p.Protected); err != nil {
		return nil, err
	}
	if c.IsSet("provenance") {
		inv.provenance = baseline.NewProvenance(&inv.records, p.Suite)
		p.Options.Inspect = inv.provenance.Inspect
	}
	inv.showProgress(c)
	return inv, nil
}

func (inv *invocation) showProgress(c *cli.Context) {
	where := c.App.ErrWriter
	if c.Bool("quiet") {
		where = io.Discard
	}
	inv.progress = report.NewProgress(where)
	failing := 0
	inv.Options.Progress = func(done, total int, r *runner.Result) {
		if report.Failing(r) {
			failing++
		}
		label := r.ID
		if failing > 0 {
			label = fmt.Sprintf("%d not passing  %s", failing, r.ID)
		}
		inv.progress.Update(done, total, label)
	}
}

// finish ends a command with what its run returned. If the run had no error, it
// writes every report and returns the exit status.
func (inv *invocation) finish(doc *report.Document, err error) error {
	inv.progress.Clear()
	if err != nil {
		return err
	}
	// Commands add notices after the runner has masked its report.
	redact.Fields(inv.Masker, &doc.Notices)
	err = errors.Join(inv.write(doc), inv.writeTo("provenance", func(w io.Writer) error {
		inv.records.Writer = w
		return inv.provenance.Close(doc.Report)
	}))
	if err != nil {
		return err
	}
	return exitStatus(doc.ExitCode())
}
