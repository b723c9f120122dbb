package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// invocation is a suite with the flags of a command that runs its cases.
type invocation struct {
	suite   *cases.Suite
	options runner.Options
	// console is where text for a person goes.
	console  io.Writer
	progress *report.Progress
	// protected lists the files that no output may replace.
	protected []string

	outputs    *outputs
	provenance *baseline.Provenance
	// records is where the provenance goes, which is known only when it is written.
	records *lateWriter
}

// loadArgument loads the suite that a command which runs no case was given.
func loadArgument(c *cli.Context) (*cases.Suite, *normalize.Masker, error) {
	path, err := suiteArgument(c)
	if err != nil {
		return nil, nil, err
	}
	suite, err := cases.Load(path)
	if err != nil {
		return nil, nil, err
	}
	masker, err := hideSecrets(c, suite)
	return suite, masker, err
}

// hideSecrets keeps a suite's secrets out of the error with which a command ends.
func hideSecrets(c *cli.Context, suite *cases.Suite) (*normalize.Masker, error) {
	masker, err := runner.Masker(suite)
	if err == nil {
		callOf(c).hide = masker.Text
	}
	return masker, err
}

// prepareArgument is prepare for the suite that a command was given.
func prepareArgument(c *cli.Context) (*invocation, error) {
	path, err := suiteArgument(c)
	if err != nil {
		return nil, err
	}
	return prepare(c, path)
}

// prepare loads a suite and applies the flags to it.
func prepare(c *cli.Context, suitePath string) (*invocation, error) {
	suite, err := cases.Load(suitePath)
	if err != nil {
		return nil, err
	}
	return prepareSuite(c, suite)
}

func prepareSuite(c *cli.Context, suite *cases.Suite) (*invocation, error) {
	_, err := hideSecrets(c, suite)
	if err != nil {
		return nil, err
	}
	inv := &invocation{suite: suite}
	if inv.options, err = optionsOf(c); err != nil {
		return nil, err
	}
	inv.protected = ownFiles(suite)
	// The scripts were written against the suite's own sides, whatever the flags say.
	if command := suite.Oracle.Command; len(command) > 0 {
		inv.options.OracleName = filepath.Base(command[0])
	} else if command := suite.Candidate.Command; len(command) > 0 && inv.options.Check {
		inv.options.OracleName = filepath.Base(command[0])
	}
	for _, role := range []string{"oracle", "candidate"} {
		spec := c.String(role)
		if spec == "" && callOf(c).has(role) {
			return nil, fmt.Errorf("--%s is empty; give a command, a URL or frozen:TAG", role)
		}
		if spec != "" {
			if err := suite.SetSide(role, spec); err != nil {
				return nil, fmt.Errorf("--%s: %w", role, err)
			}
		}
	}
	inv.protected = append(inv.protected, sideFiles(suite)...)
	if suite.Path != "" {
		inv.options.Rerun = rerunCommand(c, suite)
		if err := inv.openStored(); err != nil {
			return nil, err
		}
	}
	if keep := inv.options.Keep; keep != "" {
		if err := prepareKeep(keep, inv.protected); err != nil {
			return nil, fmt.Errorf("--keep: %w", err)
		}
	}
	if inv.outputs, err = newOutputs(c, inv.protected); err != nil {
		return nil, err
	}
	inv.console = inv.outputs.console
	inv.showProgress(c)
	inv.recordProvenance()
	return inv, nil
}

// openStored opens the baseline, and the frozen references that stand for sides.
func (inv *invocation) openStored() (err error) {
	suite, options := inv.suite, &inv.options
	if tag := suite.Oracle.Frozen; tag != "" && !options.Check {
		if options.Oracle, err = baseline.OpenFrozen(suite, tag); err != nil {
			return err
		}
	}
	if options.Command == "freeze" || options.Command == "calibrate" {
		return nil
	}
	if tag := suite.Candidate.Frozen; tag != "" && !options.Sanity {
		if options.Candidate, err = baseline.OpenFrozen(suite, tag); err != nil {
			return err
		}
	}
	// What was accepted of the candidate says nothing of a second oracle.
	if options.Sanity {
		return nil
	}
	accepted, err := baseline.Load(suite)
	if err != nil {
		return err
	}
	options.Pins = accepted
	if options.Check {
		options.Pins = accepted.ForCheck()
	}
	return nil
}

func (inv *invocation) showProgress(c *cli.Context) {
	where := c.App.ErrWriter
	if c.Bool("quiet") {
		where = io.Discard
	}
	inv.progress = report.NewProgress(where)
	troubled := 0
	inv.options.Progress = func(done, total int, r *runner.Result) {
		if needsAttention(r) {
			troubled++
		}
		label := r.ID
		if troubled > 0 {
			label = fmt.Sprintf("%d not passing  %s", troubled, r.ID)
		}
		inv.progress.Update(done, total, label)
	}
}

func needsAttention(r *runner.Result) bool {
	return r.Verdict == runner.Differs || r.Verdict == runner.Noisy || r.Verdict == runner.Failed || r.Verdict == runner.Error
}

// finish writes every report, and returns the command's exit status.
func (inv *invocation) finish(doc *report.Document) error {
	inv.progress.Clear()
	if err := errors.Join(inv.outputs.write(doc), inv.writeProvenance(doc.Report)); err != nil {
		return err
	}
	return exitStatus(doc.ExitCode())
}

// rerunCommand repeats those flags of this run that decide what a case does.
func rerunCommand(c *cli.Context, suite *cases.Suite) func(string) []string {
	words := []string{"lockstep", "run"}
	if c.Command.Name == "check" {
		words[1] = "check"
	}
	if realPath(suite.Path) != realPath("lockstep.yaml") && realPath(suite.Path) != realPath(".") {
		path := suite.Path
		if filepath.Base(path) == "lockstep.yaml" {
			path = filepath.Dir(path)
		}
		if path[0] == '-' {
			path = "./" + path
		}
		words = append(words, path)
	}
	for _, role := range []string{"oracle", "candidate"} {
		if spec := c.String(role); spec != "" {
			words = append(words, "--"+role, spec)
		}
	}
	if c.IsSet("timeout") {
		words = append(words, "--timeout", c.String("timeout"))
	}
	for _, name := range []string{"sanity", "confine"} {
		if c.Bool(name) {
			words = append(words, "--"+name)
		}
	}
	if !c.Bool("sanity") && (c.Command.Name == "selftest" || c.Command.Name == "calibrate" || c.Command.Name == "freeze") {
		words = append(words, "--sanity")
	}
	return func(id string) []string {
		if id != "" && id[0] == '-' {
			return slices.Concat(words, []string{"--case=" + id, "--keep", "out"})
		}
		return slices.Concat(words, []string{"--case", id, "--keep", "out"})
	}
}
