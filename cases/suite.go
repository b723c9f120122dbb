// Package cases turns suite files into validated cases with source positions.
package cases

import (
	"sync"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/stub"
)

type (
	// Value is a JSON-like value with exact numbers.
	Value = codec.Value
	// Limits bounds what a suite or a side can make lockstep hold.
	Limits = observe.Limits
	// Expect is an expect block.
	Expect = expect.Spec
	// Error is a fault in a suite's file, with its place and a remedy.
	Error = source.Error
)

// Suite is a loaded suite. Every path in it is absolute, and its strings still
// hold their placeholders.
type Suite struct {
	// Path is the suite's file as the user named it, and empty for a one-off.
	Path string
	Dir  string
	// Sources lists every file and fixture folder that the suite reads, so that
	// no output replaces one.
	Sources []string
	// Digest identifies the suite's content, wherever it lies.
	Digest string

	Program           string
	Oracle, Candidate Side
	Secrets           []string
	// EnvFile holds the variables of env_file.
	EnvFile map[string]string
	envPath string

	Before, After, LeakCheck string
	Refusal                  *Expect
	Gate                     Gate
	Limits                   Limits
	// Stub is the stub of the suite's defaults, or nil.
	Stub  *stub.Config
	Cases []*Case

	// documents are the files that define the suite; inputs, the files and
	// folders that its cases give to a side.
	documents []*source.File
	inputs    []string
	// hashes caches the digest of each input by its path. It may be nil.
	hashes *sync.Map
}

// Side is an oracle or a candidate. At most one of Command, Serve, URL and
// Frozen is set.
type Side struct {
	Command, Serve []string
	URL, Frozen    string

	Build          string
	Env            []Variable
	Headers        []Field
	TLS            TLS
	Setup, Cleanup string
	Login          []Step
	Observe        []Field
	Ready          string
	Reuse, MCP     bool
	Ask            *Ask
	Label          string
	Artifacts      []string

	// dir is the folder from which the command's words name files.
	dir string
}

// TLS holds the paths of PEM files for a url side.
type TLS struct {
	CA, Cert, Key string
	ServerName    string
}

// Ask says how a side is given an input, and where its answer stands.
type Ask struct {
	Step Step
	// Answer has one entry without a name for a bare JSONPath, and none when
	// the whole reply is the answer.
	Answer []Answer
}

// Answer selects part of a reply. With Parse the part is JSON held in a string.
type Answer struct {
	Name, Path string
	Parse      bool
}

// Gate holds the rules of promotion, with their defaults filled in.
type Gate struct {
	Register     []FailureMode
	MinCases     map[string]int
	Tolerance    map[string]float64
	QualityFloor float64
	Reference    string
	OnIncident   string
	// Scores is the path of the file that holds people's scores.
	Scores string
}

// FailureMode is an entry of the failure register.
type FailureMode struct {
	ID, Severity, Description string
}

// Field is a name with a value: a header, a parameter, or an observe script.
type Field struct {
	Name, Value string
}

// Variable sets an environment variable, or unsets it.
type Variable struct {
	Name, Value string
	Unset       bool
}
