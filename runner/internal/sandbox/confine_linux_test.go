package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/cases"
)

func confinedBox(t *testing.T, root *Root) *Box {
	t.Helper()
	if err := CanConfine(""); err != nil {
		t.Skip(err)
	}
	b, err := root.Box("confined", Options{Confine: true})
	must(t, err)
	return b
}

func unconfined(spec Spec) Spec {
	spec.Unconfined = true
	return spec
}

func fails(t *testing.T, b *Box, spec Spec) bool {
	t.Helper()
	out, err := b.Run(t.Context(), spec)
	must(t, err)
	return out.Exit.Code != 0
}

func TestConfinedWrites(t *testing.T) {
	outside, root := t.TempDir(), newRoot(t)
	b, neighbour := confinedBox(t, root), confinedBox(t, root)
	file := filepath.Join(outside, "file")
	must(t, os.WriteFile(file, []byte("kept"), 0o644))
	for _, attempt := range []string{
		"echo a >" + file, "rm " + file, "chmod 0 " + file, "touch " + outside + "/new", "ln -s " + file + " l && echo a >l",
		"ln " + file + " h && echo a >h", "touch " + neighbour.Cwd + "/a", "touch " + root.dir + "/a", "touch " + neighbour.Bin + "/a",
	} {
		if !fails(t, b, script(b, attempt)) {
			t.Errorf("%s was allowed", attempt)
		}
	}
	must(t, b.Reset())
	if got := sh(t, b, "cat "+file+" && echo a >f && mv f ~ && touch $TMPDIR/t "+b.Bin+"/calls && echo a >/dev/null && echo >/dev/stdout && head -c1 /dev/urandom >/dev/null && id -u"); got != fmt.Sprint("kept\n", os.Geteuid()) {
		t.Errorf("got %q", got)
	}
	wantListing(t, b, "~/f file 644 a")
	succeed(t, b, unconfined(script(b, "test -e ~/f && touch "+outside+"/new")))

	effective, err := strconv.ParseUint(sh(t, b, "grep CapEff /proc/self/status | cut -f2"), 16, 64)
	if must(t, err); effective&(1<<unix.CAP_SYS_ADMIN|1<<unix.CAP_NET_ADMIN|1<<unix.CAP_SYS_PTRACE) != 0 {
		t.Errorf("a side could change its mounts: capabilities %x", effective)
	}
}

func TestConfinedTerminalAndSharedMemory(t *testing.T) {
	b := confinedBox(t, newRoot(t))
	spec := script(b, "tty >/dev/null && cat >/dev/tty")
	spec.TTY, spec.Stdin = cases.TTY{Stdin: true, Stdout: true}, strings.NewReader("typed")
	if got := succeed(t, b, spec); got != "typed" {
		t.Errorf("got %q", got)
	}
	if _, err := os.Stat("/dev/shm"); err != nil || strings.HasPrefix(b.Cwd, "/dev/shm/") {
		return
	}
	sh(t, b, "test /dev/shm -ef ../shm && touch /dev/shm/semaphore")
	must(t, b.Reset())
	sh(t, b, "test ! -e /dev/shm/semaphore")
}

func TestConfinedNetwork(t *testing.T) {
	root := newRoot(t)
	other, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	socket, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	must(t, err)
	b := confinedBox(t, root)
	stub, err := b.Listen()
	must(t, err)
	for _, l := range []net.Listener{other, socket, stub} {
		defer l.Close()
		go greet(l)
	}
	client := func(network, addr string) Spec { return script(b, self(t)+" dial "+network+" "+addr) }
	reachStub := func() {
		t.Helper()
		for _, spec := range []Spec{client("tcp", stub.Addr().String()), unconfined(client("tcp", stub.Addr().String()))} {
			if got := succeed(t, b, spec); got != "hello" {
				t.Errorf("the stub said %q", got)
			}
		}
	}
	reachStub()
	for _, l := range []net.Listener{other, socket} {
		spec := client(l.Addr().Network(), l.Addr().String())
		if !fails(t, b, spec) || fails(t, b, unconfined(spec)) {
			t.Errorf("%s must be in reach of unconfined scripts only", l.Addr())
		}
	}

	port, err := b.FreePort()
	must(t, err)
	addr := fmt.Sprint("127.0.0.1:", port)
	if _, err := b.Dial(t.Context(), "tcp", addr); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("before the server is up: got %v", err)
	}
	server, err := b.Start(t.Context(), script(b, self(t)+" serve "+addr), false)
	must(t, err)
	eventually(t, "the server is up", func() bool { return server.Log() != "" })
	conn, err := b.Dial(t.Context(), "tcp", addr)
	must(t, err)
	defer conn.Close()
	reply, _ := io.ReadAll(conn)
	if got := string(reply) + succeed(t, b, client("tcp", addr)) + succeed(t, b, unconfined(client("tcp", addr))); got != "hellohellohello" {
		t.Errorf("lockstep, a side and a script got %q", got)
	}
	server.Stop(0)

	// A new supervisor has a new namespace, in which the stub must be too.
	if _, err := b.Run(t.Context(), script(b, "kill -KILL $PPID; sleep 600")); err == nil {
		t.Error("a killed supervisor is no error")
	}
	reachStub()
	succeed(t, b, unconfined(script(b, "rm -r ${PWD%/*}")))
	must(t, b.Reset())
	sh(t, b, "touch f")
	reachStub()
}
