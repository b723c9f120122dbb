// Package project joins a suite with what belongs to it: its baseline, its
// frozen references, its secrets, and the files that no output may replace.
//
// The command line and go test both prepare their runs here, so that they give
// the same verdicts. The package does not read flags and does not print.
package project

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

// The environment variables that replace a side of the suite.
const (
	OracleVariable    = "LOCKSTEP_ORACLE"
	CandidateVariable = "LOCKSTEP_CANDIDATE"
)

// Project is a suite with its baseline and the options of one command.
type Project struct {
	Suite *cases.Suite
	// Masker knows the suite's secrets. Each error must pass it before it is shown.
	Masker *normalize.Masker
	// Protected lists the files that no output may replace.
	Protected []string
	// Options is set by Prepare.
	Options runner.Options
}

// Overrides holds what the user gave in place of the suite's own values, as it
// was typed. An empty field overrides nothing.
type Overrides struct {
	// Oracle and Candidate are each a command, a URL or frozen:TAG.
	Oracle, Candidate string
	// Timeout is the text of Options.Timeout, for the command that runs a case again.
	Timeout string
	// Store is a folder that keeps the run, and From one whose run is judged again.
	Store, From string
	Resume      bool
}

// Load loads a suite and its noise rules. The path is a file, or a folder that
// holds lockstep.yaml.
func Load(path string) (*Project, error) {
	suite, err := cases.Load(path)
	if err != nil {
		return nil, err
	}
	return New(suite)
}

// New returns the project of a suite that is already loaded.
func New(suite *cases.Suite) (*Project, error) {
	masker, err := runner.Masker(suite)
	if err != nil {
		return nil, err
	}
	return &Project{Suite: suite, Masker: masker, Protected: OwnFiles(suite)}, nil
}

// Prepare sets Options for the command that options.Command names. It replaces
// the sides, and opens the baseline and the frozen references that the command needs.
func (p *Project) Prepare(options runner.Options, overrides Overrides) error {
	rerun := overrides
	if err := p.chooseCandidate(options, &overrides); err != nil {
		return err
	}
	options.Check = options.Command == "check"
	options.Repeat = options.Check || options.Command == "gate"
	options.Study = slices.Contains([]string{"calibrate", "selftest", "explore"}, options.Command)
	// Scripts call a side by the name in the suite, also when that side is replaced.
	if command := p.Suite.Oracle.Command; len(command) > 0 {
		options.OracleName = filepath.Base(command[0])
	} else if command := p.Suite.Candidate.Command; len(command) > 0 && options.Check {
		options.OracleName = filepath.Base(command[0])
	}
	for _, side := range overrides.sides() {
		if err := p.Suite.SetSide(side.role, side.spec); err != nil {
			return fmt.Errorf("--%s: %w", side.role, err)
		}
	}
	p.Protected = append(p.Protected, SideFiles(p.Suite)...)
	p.Options = options
	// A single invocation has no suite file, so nothing is stored beside it.
	if p.Suite.Path == "" && overrides.Store+overrides.From != "" {
		return errNoSuiteToStore
	} else if p.Suite.Path == "" {
		return nil
	}
	if err := p.openFrom(overrides); err != nil {
		return err
	}
	p.Options.Rerun = p.rerunCommand(rerun)
	if err := p.openStored(); err != nil {
		return err
	}
	return p.createStore(overrides)
}

// chooseCandidate narrows a suite of several candidates to the one that a flag names, or to
// the oracle's cases for a command that runs no candidate. The suite is changed in place,
// since the caller may hold it.
func (p *Project) chooseCandidate(options runner.Options, overrides *Overrides) error {
	name := overrides.Candidate
	switch {
	case p.Suite.Candidates == nil:
		return nil
	case options.Sanity || slices.Contains([]string{"calibrate", "selftest", "freeze"}, options.Command):
		name = ""
	case name == "" && slices.Contains([]string{"audit", "explore", "shadow"}, options.Command):
		return fmt.Errorf("%s takes one candidate; name it, as in --candidate %s", options.Command, p.Suite.Candidates[0].Name)
	case name == "":
		return nil
	}
	one, err := p.Suite.WithCandidate(name)
	if err == nil {
		*p.Suite, overrides.Candidate = *one, ""
	}
	return err
}

type side struct{ role, spec string }

func (o Overrides) sides() []side {
	return slices.DeleteFunc([]side{{"oracle", o.Oracle}, {"candidate", o.Candidate}}, func(s side) bool { return s.spec == "" })
}

// openStored opens the frozen references that are used as sides, and the baseline.
func (p *Project) openStored() (err error) {
	suite, options := p.Suite, &p.Options
	if tag := suite.Oracle.Frozen; tag != "" && !options.Check && !options.Replay {
		if options.Oracle, err = baseline.OpenFrozen(suite, tag); err != nil {
			return err
		}
	}
	// These runs do not use the candidate, and the baseline is about the candidate.
	if options.Command == "freeze" || options.Command == "calibrate" || options.Sanity {
		return nil
	}
	if tag := suite.Candidate.Frozen; tag != "" && !options.Replay {
		if options.Candidate, err = baseline.OpenFrozen(suite, tag); err != nil {
			return err
		}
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

// rerunCommand repeats those options of this run that decide what a case does.
func (p *Project) rerunCommand(overrides Overrides) func(id string) []string {
	words := []string{"lockstep", "run"}
	if p.Options.Check {
		words[1] = "check"
	}
	if path := p.Suite.Path; RealPath(path) != RealPath("lockstep.yaml") && RealPath(path) != RealPath(".") {
		if filepath.Base(path) == "lockstep.yaml" {
			path = filepath.Dir(path)
		}
		if path[0] == '-' {
			path = "./" + path
		}
		words = append(words, path)
	}
	for _, side := range overrides.sides() {
		words = append(words, "--"+side.role, side.spec)
	}
	if overrides.From != "" {
		words = append(words, "--from", overrides.From)
	}
	if overrides.Timeout != "" {
		words = append(words, "--timeout", overrides.Timeout)
	}
	if p.Options.Runs > 0 {
		words = append(words, "--repeat", strconv.Itoa(p.Options.Runs))
		if p.Options.AllowLive {
			words = append(words, "--allow-live")
		}
	}
	if p.Options.Sanity {
		words = append(words, "--sanity")
	}
	if p.Options.Confine {
		words = append(words, "--confine")
	}
	// These commands have no --sanity, and always compare the oracle with itself.
	if slices.Contains([]string{"selftest", "calibrate", "freeze"}, p.Options.Command) {
		words = append(words, "--sanity")
	}
	return func(id string) []string {
		if id != "" && id[0] == '-' {
			return slices.Concat(words, []string{"--case=" + id, "--keep", "out"})
		}
		return slices.Concat(words, []string{"--case", id, "--keep", "out"})
	}
}

// Run runs the selected cases. The document's ExitCode is the status of the run.
func (p *Project) Run(ctx context.Context) (*report.Document, error) {
	result, err := runner.Run(ctx, p.Suite, p.Options)
	return &report.Document{Report: result}, err
}

// MaskerFor returns a masker for cases that will be written to path. It has the
// secrets of the suite at path, and of the suites that may include that file,
// because a single invocation or an import does not declare them.
func MaskerFor(path string) (*normalize.Masker, error) {
	places := []string{path, "."}
	for dir := RealPath(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		places = append(places, filepath.Dir(dir))
	}
	var secrets []normalize.Secret
	for _, place := range places {
		suite, err := cases.Load(place)
		switch {
		case err == nil:
			for _, name := range suite.Secrets {
				value, _ := suite.Variable(name)
				if secret := (normalize.Secret{Name: name, Value: value}); value != "" && !slices.Contains(secrets, secret) {
					secrets = append(secrets, secret)
				}
			}
		case place == path && bytes.Contains(readHead(path, 8<<20), []byte("secrets")):
			return nil, fmt.Errorf("the secrets of %s cannot be known until it loads:\n%w", path, err)
		}
	}
	return normalize.NewMasker(secrets)
}
