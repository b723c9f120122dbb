package sandbox

import (
	"bytes"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

// Two sides that the caller's ulimit stops would agree on failing. So soft limits are
// lifted, and a launch that seems to have met a hard limit is an error.

// A resourceLimit is one kind of ulimit.
type resourceLimit struct {
	resource int
	option   string
	// usual is what the soft limit is raised to. Programs size their tables and threads
	// by some limits, so not all can be unlimited.
	usual uint64
	// ample is the hard limit from which a failure is taken for the program's own.
	ample uint64
	// signals and messages are the signs that a program has met the limit.
	signals  []syscall.Signal
	messages []string
}

const noLimit = math.MaxInt64

var (
	crashes        = []syscall.Signal{unix.SIGSEGV, unix.SIGABRT, unix.SIGBUS, unix.SIGKILL}
	memoryMessages = []string{"memory", "alloc", "mmap", "map segment", "segmentation fault", "start new thread", "pthread_create"}

	resourceLimits = []resourceLimit{
		{unix.RLIMIT_FSIZE, "-f", math.MaxUint64, noLimit, []syscall.Signal{unix.SIGXFSZ}, []string{"file too large", "file size limit"}},
		{unix.RLIMIT_CPU, "-t", math.MaxUint64, noLimit, []syscall.Signal{unix.SIGXCPU, unix.SIGKILL}, []string{"killed", "time limit"}},
		{unix.RLIMIT_AS, "-v", math.MaxUint64, noLimit, crashes, memoryMessages},
		{unix.RLIMIT_DATA, "-d", math.MaxUint64, noLimit, crashes, memoryMessages},
		{unix.RLIMIT_STACK, "-s", 8 << 20, 4 << 20, crashes, []string{"stack", "segmentation fault"}},
		// checkShortage looks for the signs of this one.
		{unix.RLIMIT_NOFILE, "-n", 1 << 16, 0, nil, nil},
		{unix.RLIMIT_NPROC, "-u", math.MaxUint64, 2048, nil, []string{"fork", "temporarily unavailable", "thread"}},
	}
)

// liftLimits raises this process's soft limits, which its children inherit.
func liftLimits() {
	for _, l := range resourceLimits {
		var now syscall.Rlimit
		if syscall.Getrlimit(l.resource, &now) != nil {
			continue
		}
		if l.resource == unix.RLIMIT_NOFILE {
			// Go has raised this one for itself, and would give a child the caller's again.
			now.Cur = min(now.Cur, l.usual)
		} else {
			now.Cur = max(now.Cur, min(now.Max, l.usual))
		}
		// If this fails, the limit stays as the caller set it.
		_ = syscall.Setrlimit(l.resource, &now)
	}
}

type hardLimit struct {
	resourceLimit
	value uint64
}

// tightLimits is empty on most machines.
var tightLimits = sync.OnceValue(func() (tight []hardLimit) {
	for _, l := range resourceLimits {
		var now syscall.Rlimit
		if syscall.Getrlimit(l.resource, &now) == nil && now.Max < l.ample {
			tight = append(tight, hardLimit{l, now.Max})
		}
	}
	return tight
})

// checkLimits fails when a launch seems to have met a hard limit. said is the end of its
// stderr, in lower case.
func (b *Box) checkLimits(result Result, said []byte) error {
	for _, l := range tightLimits() {
		met := slices.ContainsFunc(l.messages, func(text string) bool { return bytes.Contains(said, []byte(text)) })
		if l.resource != unix.RLIMIT_FSIZE && l.resource != unix.RLIMIT_CPU {
			// These words are common in the output of a program that works.
			met = met && (result.Exit != observe.Exit{} || result.Stdout.Len() == 0)
		}
		met = met || slices.ContainsFunc(l.signals, func(signal syscall.Signal) bool {
			// A shell reports its child's signal as an exit code.
			return result.Exit.Detail == unix.SignalName(signal) || result.Exit.Code == 128+int(signal)
		})
		switch l.resource {
		case unix.RLIMIT_CPU:
			met = met && result.Elapsed.Seconds()*float64(runtime.NumCPU()) >= 0.9*float64(l.value)
		case unix.RLIMIT_FSIZE:
			met = met || hasFileOfSize(b.dir, int64(l.value))
		}
		if met {
			return fmt.Errorf("the program seems to have met a limit that lockstep inherited and cannot lift; raise \"ulimit -H %s\" where it is set", l.option)
		}
	}
	return nil
}

// hasFileOfSize finds a file that was cut short by a program that says nothing about it.
func hasFileOfSize(dir string, size int64) (found bool) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			info, err := entry.Info()
			found = found || err == nil && info.Size() == size
		}
		return nil
	})
	return found
}
