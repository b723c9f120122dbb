// Package observe holds what one side did in one case.
//
// The same type passes through every stage: as recorded, after the always-on
// masks, and after a case's rules. No stage changes its input.
//
// The table in channel.go says where each channel is. Slots, Clone and Clear
// follow from it, and masks and rules reach an observation through those. Equal
// uses neither the table nor the differ, so that it catches what they miss.
package observe

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
)

// Observation is one run of one case on one side.
type Observation struct {
	// Steps ends early when a step timed out or could not be completed.
	Steps []Step
	// Files is sorted by path.
	Files   []File
	Traffic []Request
	Calls   []Call
	// State is sorted by name.
	State []State
	// Facts are never compared.
	Facts Facts
}

// Step is the result of one action.
type Step struct {
	// ID is the step's id, or its number from 1.
	ID             string
	Exit           Exit
	Stdout, Stderr Content
	// Response is set for request, rpc, send and input steps that got one.
	Response *Response

	// Succeeded means exit 0, a status below 400, or an RPC without an error.
	// Like Elapsed it is not compared.
	Succeeded bool
	Elapsed   time.Duration
	// Requests is the part of the traffic that the step's own expectations see, as
	// the bounds of a slice, or nil for all of it. It is not compared either.
	Requests *[2]int
	// Streamed is set when the answer to an input was picked from a stream, so that its
	// lists hold the pieces of a text. It is not compared.
	Streamed bool
}

// Ending says how a step ended.
type Ending uint8

const (
	// Exited is a process's own exit, or with code 0 a completed exchange.
	Exited Ending = iota
	// Signaled has the signal's name, such as "SIGTERM", in Detail.
	Signaled
	// TimedOut keeps whatever had arrived.
	TimedOut
	// OverLimit has the limit's key in Detail.
	OverLimit
	// Broken is a step that could not be completed: a refused or reset
	// connection, a server that died, a capture that found nothing. Detail is
	// the cause, without addresses or other text that varies between runs.
	Broken
)

// Exit is the exit channel of a step.
type Exit struct {
	Ending Ending
	Code   int
	Detail string
}

// Complete reports whether the step ended by itself, so that none of its output
// is missing.
func (e Exit) Complete() bool { return e.Ending == Exited || e.Ending == Signaled }

func (e Exit) String() string {
	switch e.Ending {
	case Signaled:
		return "signal " + e.Detail
	case TimedOut:
		return "timeout"
	case OverLimit:
		return "limit " + e.Detail
	case Broken:
		return e.Detail
	}
	return strconv.Itoa(e.Code)
}

// Content is a stream, a file or a body.
//
// Two contents with Data compare by Data alone, and two without by Bytes. One
// with Data differs from one without.
type Content struct {
	// Bytes is the content after decompression. For a binary format that was
	// decoded it is Data written as JSON, so that masks can read all of it.
	Bytes Blob
	Data  *codec.Value
	// Format names the decoder that made Data. It is not compared.
	Format string
}

// Text returns content that is compared as bytes.
func Text(text string) Content { return Content{Bytes: NewBlob([]byte(text))} }

// Field is a header, trailer or query parameter. Header and trailer names are
// in lower case. A repeated name is a Field for each value: order counts
// within a name, and not between names.
type Field struct {
	Name, Value string
}

// Refused is the Code of an input that the side refused without an answer.
const Refused = "refused"

// Response is what an endpoint answered.
type Response struct {
	// Status is the HTTP status of a request step, and otherwise 0.
	Status int
	// Code and Message are an RPC's status, such as "ok" or "not_found".
	Code, Message   string
	Header, Trailer []Field
	// Body is an HTTP body, an RPC's message (a list of them for a stream), a
	// JSON-RPC reply, or the answer to an input.
	Body Content
	// Notifications lists the JSON-RPC messages that came unasked.
	Notifications Content
}

// FileType is the type of a sandbox entry.
type FileType string

// The types of entry. Only a regular file has content, and only a link a target.
const (
	Regular FileType = "file"
	Dir     FileType = "directory"
	Link    FileType = "link"
	FIFO    FileType = "fifo"
	Socket  FileType = "socket"
	Device  FileType = "device"
)

// File is an entry under the working directory or HOME.
type File struct {
	// Path is relative to the working directory, or starts with "~/". An entry
	// of the working directory that is itself named "~" starts with "./~". The
	// two roots, "." and "~", are listed only when they were changed.
	Path string
	Type FileType
	// Mode holds the Unix permission bits, with setuid, setgid and sticky.
	Mode    uint32
	Target  string
	Content Content
	// Modified is the file's time as FileTime gives it, and HardLink the first path of the same
	// file, if this is another. Both are empty unless a rule asks to compare them.
	Modified, HardLink string
}

// Request is one request that reached the stub.
type Request struct {
	Method string
	// Origin is the scheme and host that a proxied request named, and empty for
	// a request to the stub's own address.
	Origin string
	// Path is as it was sent, escapes included.
	Path            string
	Query           []Field
	Header, Trailer []Field
	Body            Content
	// Fault says what was wrong: a malformed request, a client that hung up, a
	// limit, no recorded reply.
	Fault string
	// Step is the id of the step that made the request. It is empty where that is not
	// certain, or the case has one step, and is then not compared.
	Step string

	// The rest is for reports, and is not compared.

	Status int
	// Unanswered is set when nothing took the request, and Nearest then names
	// the closest route or recorded request, if there is one.
	Unanswered bool
	Nearest    string
	// At is the time from the start of the run to the request's arrival.
	At time.Duration
	// During is the id of the step during which the request arrived. A server may have
	// made it for an earlier one.
	During string
}

// InAnotherStep reports whether two requests are known to belong to different steps.
func InAnotherStep(a, b *Request) bool { return InOtherSteps(a.Step, b.Step) }

// InOtherSteps is InAnotherStep for the ids of two steps.
func InOtherSteps(a, b string) bool { return a != b && a != "" && b != "" }

// IsUnreadTunnel reports whether a client asked the proxy for a host, and no request could be read there.
func IsUnreadTunnel(r Request) bool { return r.Method == "CONNECT" && r.Origin != "" && r.Fault != "" }

// TunnelError describes such a tunnel.
func TunnelError(r Request) error {
	return fmt.Errorf(`nothing could be read of the requests to %s (%s); make the client trust the certificate in $SSL_CERT_FILE, or if it must refuse it, expect "traffic: {contains: [CONNECT]}"`, r.Origin, r.Fault)
}

// RequestLine names a request by its method and target.
func RequestLine(r Request) string { return r.Method + " " + r.Origin + r.Path }

// Exchange is a request that was forwarded upstream, and its reply.
type Exchange struct {
	Request         Request
	Status          int
	Header, Trailer []Field
	// Body is the reply as a client is to receive it, without content encoding.
	Body Blob
	// Cut is set when the reply ended before it was complete.
	Cut bool
}

// State is the output of one observe script.
type State struct {
	Name    string
	Content Content
}

// Facts are the circumstances of a run, which masks and rules need.
type Facts struct {
	Start, End time.Time
	// PIDs are processes known to be the side's own. PIDSpan, where the system
	// tells, is the first and last id handed out while the side ran: it holds
	// every descendant, and unrelated processes too.
	PIDs     []int
	PIDSpan  [2]int
	Captures []Capture
	Places   []Place
	// Sent holds the credentials that the steps sent, by name. One without a name is only masked.
	Sent []Field
	// Packing has, in a frozen run, a digest of what each archive lost when it was masked.
	Packing []Field
	// BasePath is that of an endpoint's URL, without a final slash.
	BasePath string
	// Recording holds what went upstream, setup and cleanup included.
	Recording []Exchange
	// Drawn says, for each terminal of a dialog, how it was drawn: the escape sequences, and the text that was erased again.
	Drawn []Field
	// Prepared is what the side started from, if the case has "prepare".
	Prepared *Prepared
	// PeakMemory is the largest resident size, in bytes, of a process that a step started and
	// waited for. On Linux it is at least that of the process which launched it.
	PeakMemory int64
	// CPU is the processor time of those processes, and of those that they waited for.
	CPU time.Duration
	// Metrics has the sum of each of ask.metrics that every reply gave.
	Metrics map[string]float64
	// Retries counts the tries that were made again.
	Retries int
	// Used has, masked, what each input was sent as and the model that its reply named.
	Used []Field
	// Log is the tail of a served side's output.
	Log string
	// Unchecked is set in a run that was frozen before lockstep looked for the flaws of a reply.
	Unchecked bool
	// ClosedXZ asks for xz to be compared as bytes, as it was when older pins were made.
	ClosedXZ bool
	// Masked is set once the always-on masks have been applied.
	Masked bool
}

// Place is text that says where a run happened, such as the sandbox's path,
// and the label that replaces it.
type Place struct {
	Text, Label string
}

// Capture is a value taken from a step's output.
type Capture struct {
	Name             string
	Value            *codec.Value
	Secret, Volatile bool
	// At limits a volatile capture to these JSONPaths.
	At []string
}

// Incomplete returns the first step that did not run to its own end, or nil.
func (o *Observation) Incomplete() *Step {
	for i := range o.Steps {
		if !o.Steps[i].Exit.Complete() {
			return &o.Steps[i]
		}
	}
	return nil
}

// Equal reports whether two observations agree on every compared field.
func Equal(a, b *Observation) bool {
	return slices.EqualFunc(a.Steps, b.Steps, Step.Equal) &&
		slices.EqualFunc(a.Files, b.Files, File.Equal) &&
		slices.EqualFunc(a.Traffic, b.Traffic, Request.Equal) &&
		slices.EqualFunc(a.Calls, b.Calls, Call.Equal) &&
		slices.EqualFunc(a.State, b.State, func(x, y State) bool { return x.Name == y.Name && x.Content.Equal(y.Content) })
}

// Equal compares by Data when both have it, and by Bytes when neither has.
func (c Content) Equal(other Content) bool {
	if c.Data != nil || other.Data != nil {
		return codec.Equal(c.Data, other.Data)
	}
	return c.Bytes.Equal(other.Bytes)
}

// Equal compares the exit, the streams and the response. Steps are paired by
// their place in a case, so the ID is only a name.
func (s Step) Equal(other Step) bool {
	return s.Exit == other.Exit && s.Stdout.Equal(other.Stdout) && s.Stderr.Equal(other.Stderr) &&
		s.Response.Equal(other.Response)
}

// Equal compares every field. No response equals only no response.
func (r *Response) Equal(other *Response) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Status == other.Status && r.Code == other.Code && r.Message == other.Message &&
		EqualFields(r.Header, other.Header) && EqualFields(r.Trailer, other.Trailer) &&
		r.Body.Equal(other.Body) && r.Notifications.Equal(other.Notifications)
}

// Equal compares every field.
func (f File) Equal(other File) bool {
	return f.Path == other.Path && f.Type == other.Type && f.Mode == other.Mode &&
		f.Target == other.Target && f.Modified == other.Modified && f.HardLink == other.HardLink && f.Content.Equal(other.Content)
}

// Equal compares what was sent, and not how the stub answered.
func (r Request) Equal(other Request) bool {
	return r.Method == other.Method && r.Origin == other.Origin && r.Path == other.Path && r.Fault == other.Fault && !InAnotherStep(&r, &other) &&
		EqualFields(r.Query, other.Query) && EqualFields(r.Header, other.Header) &&
		EqualFields(r.Trailer, other.Trailer) && r.Body.Equal(other.Body)
}

// EqualFields reports whether each name has the same values in the same order.
func EqualFields(a, b []Field) bool {
	if len(a) != len(b) {
		return false
	}
	return slices.Equal(a, b) || slices.Equal(sortFields(slices.Clone(a)), sortFields(slices.Clone(b)))
}

func sortFields(fields []Field) []Field {
	slices.SortStableFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return fields
}

// Limits bounds what a suite or a side can make lockstep hold.
type Limits struct {
	SuiteBytes  int64
	Cases       int
	OutputBytes int64
	FileCount   int
	FileBytes   int64
	Requests    int
	Depth       int
}

// DefaultLimits returns the limits of a suite that sets none.
func DefaultLimits() Limits {
	return Limits{
		SuiteBytes:  64 << 20,
		Cases:       1_000_000,
		OutputBytes: 256 << 20,
		FileCount:   100_000,
		FileBytes:   4 << 30,
		Requests:    100_000,
		Depth:       1000,
	}
}

// LimitError says that a limit was passed.
type LimitError struct {
	// Key is the limit's name under a suite's limits.
	Key string
	Max int64
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("passed the limit %s (%d); raise it under \"limits\" in the suite", e.Key, e.Max)
}
