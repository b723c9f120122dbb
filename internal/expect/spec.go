// Package expect checks one side's observation against a case's contract.
package expect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Spec is an expect block. Its strings may hold placeholders.
type Spec struct {
	// Exit lists the allowed endings: a code, "timeout", a signal such as
	// "SIGTERM", or a limit's key.
	Exit []string
	// Status lists the allowed HTTP statuses or RPC codes.
	Status                       []string
	Refuses, Degrades            *bool
	Stdout, Stderr, Body, Answer *Text
	Headers, Files, State        []Named
	Traffic                      *Traffic
	Calls                        *Calls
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
	// Count is the length of the list at a singular path, and otherwise the number of
	// values that the path selects.
	Count  *codec.Value
	Absent *bool
	// Text tests a string. Written is the matcher as an object, if it has nothing but those tests.
	Text    Text
	Written *codec.Value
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

var limitKeys = []string{"output_bytes", "file_count", "file_bytes", "requests"}

// Count returns the number of expectations in s, which may be nil.
func (s *Spec) Count() int {
	if s == nil {
		return 0
	}
	n := s.Stdout.count() + s.Stderr.count() + s.Body.count() + s.Answer.count() + len(s.Judges) + len(s.Calls.all()) +
		countSet(len(s.Exit) > 0, len(s.Status) > 0, s.Refuses != nil, s.Degrades != nil, s.Within != 0)
	for _, named := range slices.Concat(s.Headers, s.Files, s.State) {
		n += named.count()
	}
	if t := s.Traffic; t != nil {
		n += len(t.Contains) + len(t.NotContains) + countSet(t.MaxRepeats != nil)
	}
	return n
}

func (t *Text) count() int {
	if t == nil {
		return 0
	}
	return countSet(t.Equals != nil) + len(t.Contains) + len(t.NotContains) + len(t.Matches) + len(t.NotMatches) + len(t.JSON)
}

func (n Named) count() int { return max(n.Text.count(), 1) }

func countSet(flags ...bool) int {
	n := 0
	for _, set := range flags {
		if set {
			n++
		}
	}
	return n
}

// ValidateRefusal is Validate for the suite's refusal.
func (s *Spec) ValidateRefusal() error { return ValidateDefinition(s, "refusal") }

// ValidateDefinition is Validate for the suite's "refusal" or "degradation".
func ValidateDefinition(s *Spec, what string) error {
	switch {
	case s.Refuses != nil:
		return remedy.Add(fmt.Errorf(`a %s cannot be defined by "refuses"`, what), "say what the output of one looks like")
	case len(s.Judges) > 0:
		return remedy.Add(fmt.Errorf(`a %s cannot have a "judge"`, what), "put the judge in the case's expect")
	}
	return s.Validate()
}

// Validate returns the first fault that would keep s from being evaluated, or
// that would make one of its expectations hold whatever happens.
func (s *Spec) Validate() error {
	if s == nil {
		return nil
	}
	var first error
	note := func(key string, err error) {
		if first == nil && err != nil {
			first = fmt.Errorf("%s: %w", key, err)
		}
	}
	for _, name := range s.Exit {
		note("exit", validExit(name))
	}
	for _, name := range s.Status {
		note("status", validStatus(name))
	}
	note("stdout", s.Stdout.validate())
	note("stderr", s.Stderr.validate())
	note("body", s.Body.validate())
	note("answer", s.Answer.validate())
	for i, list := range [][]Named{s.Headers, s.Files, s.State} {
		for _, named := range list {
			key := []string{"headers", "files", "state"}[i] + ": " + named.Name
			if named.Absent && named.Text.count() > 0 {
				note(key, errors.New("what is absent has no content to match"))
			}
			note(key, named.Text.validate())
		}
	}
	if t := s.Traffic; t != nil {
		for _, request := range slices.Concat(t.Contains, t.NotContains) {
			_, err := parseRequest(match.Required, request.Match, standIn("/x"), unchanged)
			if len(placeholder.Names(request.Match)) == 0 {
				note("traffic", err)
			}
			note("traffic: body", request.Body.validate())
		}
		if t.MaxRepeats != nil && *t.MaxRepeats < 0 {
			note("traffic", errors.New("max_repeats must not be negative"))
		}
	}
	for _, call := range s.Calls.all() {
		note("calls", call.validate())
	}
	if s.Within < 0 {
		note("within", errors.New("the time must not be negative"))
	}
	for _, j := range s.Judges {
		note("judge", j.validate())
	}
	return first
}

// standIn gives every placeholder one value, so that what surrounds it can be checked.
func standIn(text string) placeholder.Vars {
	return func(string) (*codec.Value, bool) { return codec.NewString(text), true }
}

func unchanged(text string) string { return text }

func validExit(name string) error {
	if code, err := strconv.Atoi(name); err == nil {
		if code < 0 || code > 255 {
			return fmt.Errorf("%d is not an exit code: those run from 0 to 255", code)
		}
		return nil
	}
	if name == "timeout" || slices.Contains(limitKeys, strings.TrimPrefix(name, "limit ")) ||
		unix.SignalNum(signalName(name)) != 0 || len(placeholder.Names(name)) > 0 {
		return nil
	}
	return remedy.Add(fmt.Errorf("%q is not an ending", name), `use a code, "timeout", a signal such as SIGTERM, or one of %s`, strings.Join(limitKeys, ", "))
}

func validStatus(name string) error {
	lower := strings.ToLower(name)
	number, err := strconv.Atoi(name)
	code, notCode := rpcwire.ParseCode(lower)
	// A negative number is the code of a JSON-RPC error.
	if err == nil && (number <= int(rpcwire.CodeUnauthenticated) || number >= 100 && number <= 999) ||
		len(lower) == 3 && lower[0] >= '1' && lower[0] <= '5' && lower[1:] == "xx" ||
		notCode == nil && code.String() == lower || len(placeholder.Names(name)) > 0 {
		return nil
	}
	return remedy.Add(fmt.Errorf("%q is not a status", name), "use a number such as 201, a class such as 2xx, or an RPC code such as not_found")
}

func (t *Text) validate() error {
	if t == nil {
		return nil
	}
	if slices.Contains(t.Contains, "") || slices.Contains(t.NotContains, "") || slices.Contains(t.Matches, "") || slices.Contains(t.NotMatches, "") {
		return remedy.Add(errors.New("every text contains the empty one"), `to ask for no output, write equals: ""`)
	}
	for _, template := range slices.Concat(t.Matches, t.NotMatches) {
		if _, err := compile(template, standIn("1"), unchanged); err != nil {
			return fmt.Errorf("%w (patterns are RE2, which has no look-around or back-references)", err)
		}
	}
	for _, j := range t.JSON {
		if err := j.validate(); err != nil {
			return fmt.Errorf("json: %s: %w", j.Path, err)
		}
	}
	return nil
}

func (j JSON) validate() error {
	if len(placeholder.Names(j.Path)) == 0 {
		if _, err := codec.ParsePath(j.Path); err != nil {
			return err
		}
	}
	if err := cmp.Or(j.checkNumbers(true), j.Text.validate()); err != nil {
		return err
	}
	switch {
	case j.OneOf != nil && len(j.OneOf) == 0:
		return errors.New(`"one_of" is empty, so nothing can match`)
	case j.String() == "":
		return remedy.Add(errors.New("nothing is expected"), "give a value, or near, min, max, one_of, shape, count or absent")
	case j.Absent != nil && *j.Absent && j.String() != (JSON{Absent: j.Absent}).String():
		return errors.New(`"absent" leaves no value for another matcher`)
	case j.Shape != nil:
		return validShape(j.Shape)
	}
	return nil
}

func validShape(shape *codec.Value) error {
	switch shape.Kind {
	case codec.Object:
		for _, m := range shape.Members {
			if err := validShape(m.Value); err != nil {
				return err
			}
		}
	case codec.Array:
		if len(shape.Items) != 1 {
			return errors.New("a list in a shape has one item, the shape of every element, as in [string]")
		}
		return validShape(shape.Items[0])
	default:
		for _, name := range shapeTypes(shape) {
			if !slices.Contains(typeNames, name) {
				return remedy.Add(fmt.Errorf("%q is not a type", name), "use %s", strings.Join(typeNames, ", "))
			}
		}
	}
	return nil
}

func (j Judge) validate() error {
	switch {
	case j.Human == (j.Command != ""):
		return remedy.Add(errors.New("it needs exactly one source of scores"), `give either "command" or "human: true"`)
	case j.Min != nil && !onScale(*j.Min):
		return fmt.Errorf(`"min" must be from 0 to %d`, MaxScore)
	}
	return nil
}

func onScale(score float64) bool { return score >= 0 && score <= MaxScore }
