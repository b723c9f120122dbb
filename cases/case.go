package cases

import (
	"time"

	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

// Position is a place in a suite file.
type Position struct {
	// File is relative to the current folder where it lies below it.
	File         string
	Line, Column int
}

// Case is one case, with its defaults and use applied. The cases of a matrix
// share their slices and pointers, so nothing in a Case may be changed in place.
type Case struct {
	ID       string
	Position Position
	Notes    string
	Tags     []string
	Surface  string
	// Family and Severity are never empty, and hold no synonyms.
	Family, Severity string
	FailureIDs       []string
	// OnFail is the case's own advice, or its family's.
	OnFail string

	// Steps has at least one step: a case with a single action becomes one.
	Steps []Step

	Files []File
	// Fixtures are folders to copy into the working directory, before Files.
	Fixtures       []string
	Env            []Variable
	PassEnv        []string
	Setup, Cleanup string
	Observe        []Field

	// Timeout, Settle and Repeat are 0, and the pointers nil, when the suite is silent.
	Timeout      time.Duration
	Settle       time.Duration
	Repeat       int
	Recheck      *int
	Live, Serial *bool

	Skip     string
	Requires *Requires
	// Matrix holds the values of this combination by placeholder name, a glob's
	// "file.abs" and the like included.
	Matrix []Binding
	// ExpectOnly is compare: false.
	ExpectOnly bool
	// Normalize ends with the case's rules from the noise file.
	Normalize []normalize.Rule
	Stub      *stub.Config
	// Expect is held against the last step, and the files, traffic and state.
	Expect *Expect
}

// Binding is the value of one matrix placeholder.
type Binding struct {
	Name  string
	Value *Value
}

// Requires says what a case needs in order to run.
type Requires struct {
	Env, Commands, OS []string
	Script            string
}

// Step is one action. At most one of Shell, Request, RPC, Send and Input is
// set; with none of them the side's command runs with Args.
type Step struct {
	// ID is the step's id, or its number from 1.
	ID      string
	Args    []string
	Shell   string
	Request *Request
	RPC     *RPC
	Send    *Send
	Input   *Value

	Stdin       Data
	TTY         TTY
	CloseStdout bool
	Signal      *Signal
	Env         []Variable
	Timeout     time.Duration
	Eventually  time.Duration
	Capture     []Capture
	Expect      *Expect
}

// Data is content given in one of three ways, of which only Text expands
// placeholders. File is a path, which may hold placeholders itself.
type Data struct {
	Text  string
	File  string
	Bytes []byte
}

// File is an entry to create in the sandbox: a link if Link is set.
type File struct {
	// Path is relative to the working directory, or starts with "~/".
	Path string
	Data Data
	// Mode is nil for the default.
	Mode *uint32
	Link string
}

// TTY says which streams are terminals.
type TTY struct {
	Stdin, Stdout, Stderr bool
}

// Signal is sent After the launch, or After the output On has appeared.
type Signal struct {
	// Name has its prefix, as in "SIGINT".
	Name  string
	After time.Duration
	On    string
}

// Capture names a value for later steps. One of JSON, Regex and Header is set.
type Capture struct {
	Name                string
	JSON, Regex, Header string
	Secret, Volatile    bool
	// At limits Volatile to these JSONPaths.
	At []string
}

// Request is an HTTP request with at most one kind of body.
type Request struct {
	Method, Path   string
	Query, Headers []Field
	JSON           *Value
	Body           *Data
	Form           []Field
	Multipart      []Part
}

// Part is one part of a multipart body.
type Part struct {
	Name, Filename, ContentType string
	Data                        Data
}

// RPC is a call over Connect, gRPC or gRPC-Web.
type RPC struct {
	Method string
	// Protocol is "connect", "grpc" or "grpc-web".
	Protocol string
	// Codec is "json" or "proto"; if empty, proto where Protos know the method.
	Codec    string
	Headers  []Field
	Messages []*Value
	// Stream marks a streaming method that no proto describes.
	Stream bool
	// Protos are the call's own, or else those of the suite or the case's stub.
	Protos []string
}

// Send is a JSON-RPC call, or with Notify a notification.
type Send struct {
	Method string
	Params *Value
	Notify bool
}
