// Package expect checks one side's observation against a case's contract.
package expect

import (
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
)

// Spec is an expect block. Its strings may hold placeholders.
type Spec struct {
	// Exit lists the allowed endings: a code, "timeout", a signal such as
	// "SIGTERM", or a limit's key.
	Exit []string
	// Status lists the allowed HTTP statuses or RPC codes.
	Status                       []string
	Refuses                      *bool
	Stdout, Stderr, Body, Answer *Text
	Headers, Files, State        []Named
	Traffic                      *Traffic
	Within                       time.Duration
	Judges                       []Judge
}

// Named is an expectation of one header, file or observe script.
type Named struct {
	Name string
	// Absent asks that there be none of this name.
	Absent bool
	Text   Text
}

// Text is an expectation of a stream, a body or a file.
type Text struct {
	Equals                *string
	Contains, NotContains []string
	Matches, NotMatches   []string
	JSON                  []JSON
}

// JSON is an expectation of every value that a JSONPath selects.
type JSON struct {
	Path                   string
	Equals                 *codec.Value
	Near, Within, Min, Max *codec.Value
	OneOf                  []*codec.Value
	// Shape is a type's name, or an object or a one-item list of shapes.
	Shape *codec.Value
}

// Traffic is an expectation of the requests that reached the stub.
type Traffic struct {
	Contains, NotContains []Request
	MaxRepeats            *int
}

// Request describes requests, such as "DELETE /v1/notes/*".
type Request struct {
	Match string
	Body  *Text
}

// Judge scores a transcript from 0 to 5.
type Judge struct {
	Command, Rubric string
	Min             *float64
	Human           bool
}

// Failure is one broken expectation. Its text is masked, and cut as a
// difference's is.
type Failure struct {
	Channel     string      `json:"channel"`
	Step        string      `json:"step,omitempty"`
	Path        string      `json:"path"`
	Category    string      `json:"category"`
	Expected    string      `json:"expected"`
	Actual      string      `json:"actual"`
	Fingerprint string      `json:"fingerprint"`
	Pin         *differ.Pin `json:"pin,omitempty"`
}
