// Package locksteptest runs a lockstep suite from go test.
//
//	func TestParity(t *testing.T) {
//		locksteptest.Run(t, "parity")
//	}
package locksteptest

import (
	"context"
	"flag"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/runner"
)

// Run does what "lockstep run" does with the suite at path, which is a file or a
// folder that holds lockstep.yaml. It uses the suite's baseline, noise rules and
// frozen references, and the variables LOCKSTEP_ORACLE and LOCKSTEP_CANDIDATE.
// Each case is a subtest.
//
// The test fails whenever "lockstep run" would not exit 0. The whole suite always
// runs: the flags -run and -skip choose subtests, but a case that they leave out
// still fails t. The go command does not cache a package's result after Run.
func Run(t *testing.T, path string) {
	t.Helper()
	if err := disableCache(); err != nil {
		t.Fatalf("lockstep: cannot keep go test from caching this result: %v; pass -count=1", err)
	}
	p, err := project.Load(path)
	if err != nil {
		t.Fatal(report.Safe(err.Error()))
	}
	doc, err := runSuite(t, p)
	if err != nil {
		t.Fatal(report.Safe(p.Masker.Text(err.Error())))
	}
	for _, r := range doc.Cases {
		selected := false
		t.Run(r.ID, func(t *testing.T) {
			selected = true
			show(t, r)
			if r.Verdict == runner.Skipped {
				t.SkipNow()
			}
		})
		if !selected && report.Failing(r) {
			show(t, r)
		}
	}
	if err := report.Terminal(t.Output(), doc, report.TerminalOptions{NoCases: true}); err != nil {
		t.Error(err)
	}
	// A leak or a dead oracle fails the run although no case does.
	if doc.ExitCode() != 0 {
		t.Fail()
	}
}

// show prints a case unless it simply agrees, and fails t if the case does.
func show(t *testing.T, r *runner.Result) {
	if r.Verdict != runner.Same {
		io.WriteString(t.Output(), report.Case(r))
	}
	if report.Failing(r) {
		t.Fail()
	}
}

func runSuite(t *testing.T, p *project.Project) (*report.Document, error) {
	err := p.Prepare(runner.Options{Command: "run"},
		project.Overrides{Oracle: os.Getenv(project.OracleVariable), Candidate: os.Getenv(project.CandidateVariable)})
	if err != nil {
		return nil, err
	}
	if p.Options.Supervisor, err = buildSupervisor(t); err != nil {
		return nil, err
	}
	// A signal or the panic of -timeout would end the process before the cleanups of the cases.
	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if deadline, ok := t.Deadline(); ok {
		ctx, stop = context.WithTimeout(ctx, time.Until(deadline)/20*19)
		defer stop()
	}
	return p.Run(ctx)
}

// disableCache keeps the go command from caching the result of this test binary.
//
// The go command logs the files and variables that a test reads, and reuses a
// pass while they are unchanged. It cannot see what a side, a build or a server
// reads. It caches nothing without a valid log, so this puts an empty file in
// the log's place. The testing package goes on writing to the unlinked file.
func disableCache() error {
	log := flag.Lookup("test.testlogfile")
	if log == nil || log.Value.String() == "" {
		return nil
	}
	return atomicfile.Write(log.Value.String(), nil)
}

const supervisorSource = `package main

import _ "github.com/lockstep/lockstep/runner"

func main() {}
`

// packageDir is where go test starts a test binary. A test may change to another folder.
var packageDir, _ = os.Getwd()

// buildSupervisor returns a program that holds lockstep and none of the user's code.
//
// By default a sandbox starts the running executable again as its supervisor.
// That would run the init functions of the user's packages once more, without
// their environment and folder, and no order of imports can prevent it. Where
// the go command cannot build, as for a test binary that was copied to another
// machine, the default is all there is, and the path is empty.
func buildSupervisor(t *testing.T) (path string, err error) {
	path = filepath.Join(t.TempDir(), "supervisor")
	if err := os.WriteFile(path+".go", []byte(supervisorSource), 0o600); err != nil {
		return "", err
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", path, path+".go")
	build.Dir = packageDir
	if out, err := build.CombinedOutput(); err != nil {
		t.Logf("lockstep: the test binary is the supervisor, so its init functions run again; go build failed: %v\n%s", err, out)
		return "", nil
	}
	return path, nil
}
