package sandbox

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// With less free space than this, writes have probably begun to fail.
	leastSpace = 64 << 10
	// With less than these, a program that complains of a shortage is believed.
	// With more, the complaint is taken to be the behaviour under test.
	ampleSpace, ampleInodes, ampleFiles = 1 << 30, 10_000, 256
)

// checkShortage fails when the machine has run out of something, since two sides
// would agree on failing. A program often frees what it took before it exits, and
// then only its complaint tells.
func (r *Root) checkShortage(args []string, stderr observe.Blob) error {
	const readBytes = 4096
	said, _ := stderr.Slice(max(0, stderr.Len()-readBytes), stderr.Len()).Bytes()
	said = bytes.ToLower(said)
	complains := func(errno unix.Errno) bool { return bytes.Contains(said, []byte(errno.Error())) }

	var disk unix.Statfs_t
	if unix.Fstatfs(r.fd, &disk) == nil {
		space, inodes := uint64(leastSpace), uint64(1)
		if complains(unix.ENOSPC) && !slices.ContainsFunc(append([]string{string(said)}, args...), namesFullDevice) {
			space, inodes = ampleSpace, ampleInodes
		}
		if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < space || disk.Files > 0 && disk.Ffree < inodes {
			return fmt.Errorf("the disk that holds %s ran full; free some of it or set TMPDIR: %w", filepath.Dir(r.dir), unix.ENOSPC)
		}
	}
	var files unix.Rlimit
	if complains(unix.EMFILE) && unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < ampleFiles {
		return fmt.Errorf("the program had %w; raise \"ulimit -n\", which is %d", unix.EMFILE, files.Max)
	}
	return nil
}

func namesFullDevice(text string) bool { return strings.Contains(text, "/dev/full") }
