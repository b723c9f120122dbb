package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/lockstep/lockstep/internal/observe"
	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/shell"
)

// StartError says that a program could not be started.
type StartError struct {
	Path string
	// Reason is the cause in words, with the remedy where one is known.
	Reason string
	Err    error
}

func (e *StartError) Error() string { return "cannot start " + e.Path + ": " + e.Reason }

func (e *StartError) Unwrap() error { return e.Err }

// newStartError looks at the file, because exec gives the same errno for a
// fault of the program and a fault of its interpreter.
func newStartError(path string, errno syscall.Errno) *StartError {
	e := &StartError{Path: path, Reason: errno.Error(), Err: errno}
	info, err := os.Stat(path)
	switch {
	case errno == syscall.EINVAL:
		e.Reason = "an argument or a variable holds a NUL byte, which no program can be given"
	case errno == syscall.E2BIG:
		e.Reason = "its arguments and environment are too long for this system"
	case err != nil:
	case info.IsDir():
		e.Reason = "it is a directory"
	case errno == syscall.EACCES && info.Mode()&0o111 == 0:
		e.Reason = "it is not executable; run chmod +x on it"
	case errno == syscall.ENOEXEC:
		e.Reason = "it is not a program for this machine; a script needs a first line such as #!/bin/sh"
	case errno == syscall.ENOENT:
		line, _ := shell.FileShebang(path)
		switch name, _ := shell.Interpreter(line); {
		case strings.HasSuffix(name, "\r"):
			e.Reason = "its #! line ends in CRLF; save it with LF line endings"
		case name != "":
			e.Reason = "its interpreter " + strconv.Quote(name) + " does not exist"
		default:
			e.Reason = "the dynamic loader that it was linked for does not exist"
		}
	}
	return e
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var dirs string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = value
		}
	}
	for _, dir := range filepath.SplitList(dirs) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &StartError{Path: name, Reason: "it is not in any folder of PATH", Err: exec.ErrNotFound}
}

const (
	// With less free space than this, writes have probably begun to fail.
	leastSpace = 64 << 10
	// Below these, a program's message about a full disk or too many files is a fault of
	// the machine. Above them, it is behaviour under test.
	plentyOfSpace, plentyOfInodes, plentyOfFiles = 1 << 30, 10_000, 256
)

// checkShortage fails when the machine has run out of something, since two sides would
// agree on failing. A program often frees what it took before it exits, and then only
// its error message shows the problem.
func (r *Root) checkShortage(args []string, stderr observe.Blob) error {
	const readBytes = 4096
	said, _ := stderr.Slice(max(0, stderr.Len()-readBytes), stderr.Len()).Bytes()
	said = bytes.ToLower(said)
	complains := func(errno unix.Errno) bool { return bytes.Contains(said, []byte(errno.Error())) }

	var disk unix.Statfs_t
	if unix.Fstatfs(r.fd, &disk) == nil {
		space, inodes := uint64(leastSpace), uint64(1)
		if complains(unix.ENOSPC) && !slices.ContainsFunc(append([]string{string(said)}, args...), namesFullDevice) {
			space, inodes = plentyOfSpace, plentyOfInodes
		}
		if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < space || disk.Files > 0 && disk.Ffree < inodes {
			return fmt.Errorf("the disk that holds %s ran full; free some of it or set TMPDIR: %w", filepath.Dir(r.dir), unix.ENOSPC)
		}
	}
	var files unix.Rlimit
	if complains(unix.EMFILE) && unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < plentyOfFiles {
		return fmt.Errorf("the program had %w; raise \"ulimit -n\", which is %d", unix.EMFILE, files.Max)
	}
	return nil
}

func namesFullDevice(text string) bool { return strings.Contains(text, "/dev/full") }
