package sandbox

import (
	"bytes"
	"os/exec"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

// BenchmarkLaunch compares a launch between Reset and Snapshot with one by
// os/exec, on every core. The CPU time includes supervisors and programs.
func BenchmarkLaunch(b *testing.B) {
	echo, err := exec.LookPath("echo")
	must(b, err)
	env := []string{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8", "TZ=UTC"}
	b.Run("exec", func(b *testing.B) {
		dir := b.TempDir()
		measure(b, func(launches int) error {
			for range launches {
				cmd := exec.Command(echo, "hello")
				cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = env, dir, new(bytes.Buffer), new(bytes.Buffer)
				if err := cmd.Run(); err != nil {
					return err
				}
			}
			return nil
		})
	})
	for _, name := range []string{"box", "confined"} {
		b.Run(name, func(b *testing.B) {
			o, root := Options{Confine: name == "confined"}, newRoot(b)
			if err := CanConfine(""); o.Confine && err != nil {
				b.Skip(err)
			}
			measure(b, func(launches int) error {
				box, err := root.Box(name, o)
				if err != nil {
					return err
				}
				for range launches {
					var store observe.Store
					if _, err := box.Run(b.Context(), Spec{Path: echo, Args: []string{"echo", "hello"}, Env: env, Timeout: time.Minute, Store: &store}); err != nil {
						return err
					}
					if _, err := box.Snapshot(&store, observe.DefaultLimits()); err != nil {
						return err
					}
					if err := box.Reset(); err != nil {
						return err
					}
				}
				return box.Close()
			})
		})
	}
}

func measure(b *testing.B, worker func(launches int) error) {
	b.ResetTimer()
	before, jobs := cpuTime(b), runtime.GOMAXPROCS(0)
	var wg sync.WaitGroup
	for i := range jobs {
		wg.Go(func() {
			if err := worker((b.N + i) / jobs); err != nil {
				b.Error(err)
			}
		})
	}
	wg.Wait()
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
}

func cpuTime(b *testing.B) (nanoseconds int64) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		must(b, unix.Getrusage(who, &usage))
		nanoseconds += usage.Utime.Nano() + usage.Stime.Nano()
	}
	return nanoseconds
}
