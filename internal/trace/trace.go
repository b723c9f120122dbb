// Package trace runs a command, and reports what chosen programs among its
// descendants do: the paths that they use, the bytes that they read from a
// stream, the addresses that they reach, and how they end.
//
// It observes the real processes with ptrace, so their ids, groups, descriptors
// and signals are as without it. It needs Linux 5.3 or later, and no root.
//
// A traced process cannot be traced by another tool, such as a debugger, and
// gains nothing from setuid. Work that is handed to io_uring is not seen, nor are
// the system calls of a program for another architecture.
package trace

import (
	"errors"
	"syscall"
)

// ErrUnavailable is returned, before the command has run, where tracing is not possible.
var ErrUnavailable = errors.New("tracing is not available")

// Exec is a process that has just loaded a program, and has not yet run it. Its
// methods work only while the function that was given it runs.
type Exec struct {
	PID int
	// Path is the file that was executed, made absolute. For a script it is the
	// script, and not its interpreter. Links are not resolved.
	Path string
	// Watchers are those that the process has inherited.
	Watchers []Watcher

	spelled string
}

// A Watcher is told what one process and its descendants do. The process waits
// until a method returns, so a file is still as it was before the system call.
// All methods of all watchers are called from one goroutine.
type Watcher interface {
	// Access announces the use of a path, which need not exist.
	Access(Access)
	// Reading announces a read from the descriptor that path stands for. If the
	// result is not nil, it gets the bytes, or nil if they cannot be seen.
	Reading(path string) func(data []byte)
	// Connect announces a connection or a datagram. The network is "ip" or "unix".
	Connect(network, address string)
	// Signal reports a signal to the first process that it did not cause itself,
	// or a SIGPIPE.
	Signal(syscall.Signal)
	// End reports the end of the first process. Its descendants may go on.
	End(syscall.WaitStatus)
}

// Access is one use of a path.
type Access struct {
	PID int
	// Path is absolute. It is not cleaned, since ".." after a link is not its folder.
	Path string
	// Spelled is the path as the program gave it, and empty if it gave a descriptor.
	Spelled string
	Use     Use
}

// Use is a set of the things that a system call does with a path.
type Use uint8

const (
	// Look asks whether the path exists, or for its attributes.
	Look Use = 1 << iota
	Read
	// List reads the names in a folder.
	List
	Execute
	// Write creates, changes or removes.
	Write
	// Create is a Write that fails if the path exists.
	Create
	// Output is a Write that works whether or not the file exists, and reads nothing.
	Output
	// Move is a Write that takes along all that lies in a folder.
	Move
)

// Result is how a traced command ended.
type Result struct {
	Status syscall.WaitStatus
	// Killed counts the watched processes that outlived the command, and could
	// not run on without the tracer.
	Killed int
}
