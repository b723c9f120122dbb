package runner

import (
	"context"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/normalize"
)

// Options says how to run a suite. The zero value compares every case.
type Options struct {
	// Command and Args name the run in its report.
	Command string
	Args    []string

	Selection cases.Selection
	Shard     *cases.Shard

	// Jobs defaults to the number of cores.
	Jobs int
	// Timeout and Recheck replace those of every case.
	Timeout time.Duration
	Recheck *int

	AllowLive, FailFast, Confine, Strict bool
	// Sanity puts the oracle on both sides.
	Sanity bool
	// Check runs the candidate alone, against each case's expectations.
	Check bool
	// OracleOnly neither builds nor needs the candidate.
	OracleOnly bool
	// Repeat honours each case's repeat.
	Repeat bool
	// Study is for a caller that runs a case many times and in any order: a
	// reused server is started afresh each time, and what an upstream answered
	// is kept for the whole session.
	Study bool
	// Keep is a folder for masked copies of what the sides did.
	Keep string

	// Oracle and Candidate stand in for the suite's sides.
	Oracle, Candidate Side
	Pins              Pins
	// Masker replaces that of the suite's secrets, and must know them all.
	Masker *normalize.Masker
	// OracleName is what scripts call the side in a suite whose oracle was replaced.
	OracleName string

	// Supervisor is the executable that launches the sides: any Go program that
	// imports this package. The default is a second copy of the running program,
	// in which the init functions of its other packages may run again.
	Supervisor string

	// Rerun returns the command line that runs one case again.
	Rerun func(caseID string) []string
	// Progress is called after each case of Run, by one goroutine at a time.
	Progress func(done, total int, r *Result)
	// Inspect is called when a case has been judged, with the raw observation
	// of each run of each side. Calls for different cases may overlap, and the
	// observations are freed on return.
	Inspect func(t *Trial, r *Result, oracle, candidate []*Observation)
}

// mode is what a run is for. Only Options.mode reads the flags that decide it.
type mode struct {
	// oracle and candidate name the side of the suite that takes each role. A role
	// with no name does not run.
	oracle, candidate string
	repeat, study     bool
}

func (o Options) mode() mode {
	m := mode{oracle: roleOracle, candidate: roleCandidate, repeat: o.Repeat, study: o.Study}
	if o.Check {
		m.oracle = ""
	}
	if o.OracleOnly {
		m.candidate = ""
	} else if o.Sanity {
		m.candidate = roleOracle
	}
	return m
}

// Side is anything that can be given a case.
type Side interface {
	Info() SideInfo
	// Observe runs the trial's case. An error means that there is nothing fair
	// to compare.
	Observe(ctx context.Context, t *Trial) (*Observation, error)
}

// Pins knows which differences and broken expectations are accepted.
type Pins interface {
	// Match returns a pin or nil for each fingerprint, and the case's entries
	// that pin nothing now.
	Match(caseID string, fingerprints []string) (pins []*Pin, stale []StaleEntry)
	// Orphans returns the entries for cases that the suite does not have.
	Orphans(suite *cases.Suite) []StaleEntry
}

const (
	roleOracle    = "oracle"
	roleCandidate = "candidate"

	defaultTimeout = 60 * time.Second
	// A case that allows its steps half a second still needs time to start a
	// server or to clean up.
	leastScriptTimeout = 10 * time.Second
	// A judge may be waiting for a language model.
	judgeTimeout = 5 * time.Minute
)
