package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

func numberedBox(t *testing.T, root *Root) *Box {
	t.Helper()
	b := confinedBox(t, root)
	if refused := renumber(t, b, true); refused != "" {
		t.Skip(refused)
	}
	return b
}

func renumber(t *testing.T, b *Box, wanted bool) (refused string) {
	t.Helper()
	refused, err := b.EqualPIDs(wanted)
	must(t, err)
	return refused
}

func TestConfinedPIDsAreFixed(t *testing.T) {
	const ids = `sleep 600 >&- 2>&- & echo $PPID $$ $! $(sh -c 'echo $$') $(cut -d' ' -f1,4 /proc/$$/stat)`
	root := newRoot(t)
	for range 2 {
		b := numberedBox(t, root)
		for _, between := range []string{"true", "(true); (true)", "i=0; while [ $i -lt 600 ]; do (true); i=$((i+1)); done"} {
			// Frozen references hold these numbers.
			if got := sh(t, b, ids); got != "10007 11003 11004 11005 11003 10007" {
				t.Errorf("the first launch: got %s", got)
			}
			sh(t, b, between)
			if got := sh(t, b, ids); got != "10007 12001 12002 12003 12001 10007" {
				t.Errorf("after %q: got %s", between, got)
			}
			must(t, b.Reset())
			renumber(t, b, true)
		}
	}
}

func TestConfinedSupervisorTakesNoPID(t *testing.T) {
	b := numberedBox(t, newRoot(t))
	const threads = "echo /proc/1/task/* /proc/$PPID/task/*"
	before := sh(t, b, threads)
	// Typing and much output give it work on other threads, and garbage to collect.
	spec := script(b, "read line; head -c 20000000 /dev/zero >&2")
	spec.TTY, spec.Env = cases.TTY{Stdin: true}, append(spec.Env, "LONG="+strings.Repeat("x", 100_000))
	for range 3 {
		spec.Stdin = strings.NewReader("typed\n")
		succeed(t, b, spec)
	}
	for range 50 {
		succeed(t, b, Spec{Path: "true", Env: spec.Env})
	}
	if after := sh(t, b, threads); after != before {
		t.Errorf("threads were started:\n%s\n%s", before, after)
	}
}

func TestConfinedSignals(t *testing.T) {
	b := numberedBox(t, newRoot(t))
	out, err := b.Run(t.Context(), script(b, "kill -TERM $$"))
	if must(t, err); out.Exit.Detail != "SIGTERM" {
		t.Errorf("a side that signals itself: got %v", out.Exit)
	}
	sh(t, b, "for s in HUP INT TERM SEGV STOP KILL; do kill -$s 1; done; kill -TERM $PPID; kill -STOP $PPID")
	status := Spec{Path: "grep", Args: []string{"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"}, Env: script(b, "").Env}
	if got := strings.Join(strings.Fields(succeed(t, b, status)), " "); got != "SigBlk: 0000000000000000 SigIgn: 0000000000000000" {
		t.Errorf("got %s", got)
	}
	if got := strings.Fields(sh(t, b, "exec ls /proc/self/fd")); strings.Join(got, "") != "0123" {
		t.Errorf("descriptors: %v", got)
	}
	if _, err := b.Run(t.Context(), script(b, "kill -KILL $PPID; sleep 600")); err == nil || !strings.Contains(err.Error(), "signal: killed") {
		t.Errorf("a killed supervisor: got %v", err)
	}
	if got := sh(t, b, "echo $PPID $$"); got != "10007 11003" {
		t.Errorf("a new supervisor: got %s", got)
	}
}

func TestConfinedDescendants(t *testing.T) {
	need(t, "setsid")
	b := numberedBox(t, newRoot(t))
	// The 18th launch is the first whose id is below that of the one before it.
	for range 16 {
		sh(t, b, "true")
	}
	const daemon = "setsid sleep 600 >&- 2>&- & echo $!"
	earlier := sh(t, b, daemon)
	spec := script(b, daemon+"; sleep 600")
	spec.Timeout = time.Second
	out, err := b.Run(t.Context(), spec)
	must(t, err)
	own := strings.TrimSpace(text(t, out.Stdout))
	if out.Exit.Ending != observe.TimedOut || fails(t, b, script(b, "kill -0 "+earlier)) || !fails(t, b, script(b, "kill -0 "+own)) {
		t.Errorf("a timeout must kill %s and spare %s: got %v", own, earlier, out.Exit)
	}
	if last, _ := strconv.Atoi(earlier); out.PIDSpan[0] != out.PIDs[0] || out.PIDSpan[0] > last || out.PIDSpan[1] < last {
		t.Errorf("the span %v of launch %v must reach %d", out.PIDSpan, out.PIDs, last)
	}
	eventually(t, "the daemon waits", func() bool { return b.Activity() == Waiting })
	must(t, b.Reset())
	eventually(t, "the box is empty", func() bool { return b.Activity() == Empty })
}

func TestConfinedPIDsMeanTheSameToScripts(t *testing.T) {
	b := numberedBox(t, newRoot(t))
	stub, err := b.Listen()
	must(t, err)
	defer stub.Close()
	go greet(stub)
	const daemon, find = "sleep 600 >&- 2>&- & echo $! >pid", "grep -q \"HOME=$HOME\" /proc/$(cat pid)/environ"
	next := func(wanted bool) {
		t.Helper()
		must(t, b.Reset())
		renumber(t, b, wanted)
	}
	for range 2 {
		next(false)
		sh(t, b, daemon+"; "+self(t)+" dial tcp "+stub.Addr().String())
		eventually(t, "a script finds the side's daemon", func() bool { return !fails(t, b, unconfined(script(b, find))) })

		next(true)
		succeed(t, b, unconfined(script(b, daemon)))
		renumber(t, b, true)
		sh(t, b, "test $PPID != 10007 -o $$ != 11003 && kill -0 $(cat pid)")

		next(true)
		if got := sh(t, b, "echo $$; "+self(t)+" dial tcp "+stub.Addr().String()); got != "11003\nhello" {
			t.Errorf("got %q", got)
		}
	}
}

// Containers hide parts of /proc, and the kernel then refuses a new one.
func TestConfineWithoutPIDNamespace(t *testing.T) {
	if os.Getenv("RERUN") == "" {
		numberedBox(t, newRoot(t))
		rerun(t, "TestConfineWithoutPIDNamespace", func(cmd *exec.Cmd) {
			cmd.SysProcAttr = &syscall.SysProcAttr{}
			must(t, isolate(cmd.SysProcAttr, confined))
		})
		return
	}
	must(t, unix.Mount(os.DevNull, "/proc/version", "", unix.MS_BIND, ""))
	b, err := newRoot(t).Box("confined", Options{Confine: true})
	must(t, err)
	if refused := renumber(t, b, true); !strings.Contains(refused, "mounting /proc") {
		t.Errorf("got the reason %q", refused)
	}
	if got := sh(t, b, "echo $PPID"); got != fmt.Sprint(b.confinedClient.cmd.Process.Pid) || !fails(t, b, script(b, "touch "+t.TempDir()+"/a")) {
		t.Errorf("the box must be confined with the system's ids: got %s", got)
	}
}
