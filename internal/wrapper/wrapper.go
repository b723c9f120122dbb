// Package wrapper has what a process needs to stand between a caller and a program
// without the caller noticing.
package wrapper

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

// CatchSignals keeps the wrapper alive as long as the program. An ignored signal stays
// ignored, so that the program inherits that.
func CatchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGPIPE, syscall.SIGALRM, syscall.SIGTERM, syscall.SIGWINCH, syscall.SIGSEGV,
	} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

// ExitAs ends the process as the program ended. It returns only an error.
func ExitAs(status syscall.WaitStatus) error {
	if !status.Signaled() {
		// Not os.Exit, whose hooks would write coverage data into the sandbox.
		syscall.Exit(status.ExitStatus())
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}); err != nil {
		return err
	}
	// The Go runtime always keeps its handlers for several signals, and only an exec removes them.
	return syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("kill -%d $$; exit %d", status.Signal(), 128+status.Signal())}, nil)
}

// SocketDir makes a private folder whose path is short enough for Unix sockets.
func SocketDir() (string, error) {
	const longestTemp = 64
	parent, err := filepath.Abs(os.TempDir())
	if err != nil || len(parent) > longestTemp {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "lockstep-sockets")
	if err != nil {
		return "", fmt.Errorf("making a folder for sockets: %w", err)
	}
	return dir, nil
}
