// Package mutation makes one small change to what a real program does. It does so in a
// process that wraps the program, or in a proxy for its requests or responses.
package mutation

// Op is a kind of change.
type Op uint8

// The changes. None uses the same wrapper and proxies, and changes nothing.
const (
	None Op = iota
	// Idle exits with 0 and does not start the program.
	Idle
	// EmptyResponse answers 200 without asking the endpoint.
	EmptyResponse
	ExitCode
	StreamToken
	FinalNewline
	FileToken
	FileMode
	FileName
	FileMissing
	FileExtra
	RequestPath
	RequestQuery
	RequestHeader
	RequestBody
	RequestDrop
	RequestRepeat
	ResponseStatus
	ResponseHeader
	ResponseBody
)

// OnFiles reports whether op changes a file.
func (op Op) OnFiles() bool { return op >= FileToken && op <= FileExtra }

// OnRequests reports whether op changes a request to the stub.
func (op Op) OnRequests() bool { return op >= RequestPath && op <= RequestRepeat }

// Spec says what to change.
type Spec struct {
	Op   Op
	Swap Swap
	// Streams lists the descriptors that pass through the wrapper.
	Streams []int
	// File is a path below the folder Root. With Glob set it is a pattern, for
	// the first regular file that matches and is not in Except.
	Root, File string
	Glob       bool
	Except     []string
	Request    Selector
	// Name is a header or a query parameter. A header with no Swap is added.
	Name string
	// GroupSignal names a signal that is sent to the whole process group, and so
	// must not be forwarded as well.
	GroupSignal string
}

// Selector picks the nth request, from 0, of those to a route, or of all if
// Method is empty.
type Selector struct {
	Method, Path string
	Nth          int
}

// Counts reports whether a request is among those that Nth counts.
func (s Selector) Counts(method, path string) bool {
	return s.Method == "" || s.Method == method && s.Path == path
}

// AddedValue is the content of an added file or header.
const AddedValue = "mutant"

// OtherCode returns the exit code or HTTP status that a mutant gives for code.
func OtherCode(code int) int { return code ^ 1 }

// OtherMode returns the permission bits that a mutant gives for mode.
func OtherMode(mode uint32) uint32 { return mode ^ 0o004 }
