//go:build linux && (amd64 || arm64)

package trace

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// TestMain lets the test's own executable be a watched program with threads.
func TestMain(m *testing.M) {
	if address := os.Getenv("TRACE_DIAL"); address != "" {
		if _, err := net.Dial("tcp", address); err != nil {
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	os.Exit(m.Run())
}

// log is a Watcher that writes down what happens in its folder.
type log struct {
	dir   string
	stdin os.FileInfo
	lines *[]string
}

func (l log) add(format string, args ...any) {
	*l.lines = append(*l.lines, fmt.Sprintf(format, args...))
}

func (l log) Access(a Access) {
	if name, inside := strings.CutPrefix(filepath.Clean(a.Path), l.dir+"/"); inside {
		_, err := os.Lstat(a.Path)
		l.add("%s read=%t write=%t exists=%t", name, a.Use&Read != 0, a.Use&Write != 0, err == nil)
	}
}

func (l log) Reading(path string) func([]byte) {
	if info, err := os.Stat(path); err != nil || !os.SameFile(info, l.stdin) {
		return nil
	}
	return func(data []byte) { l.add("stdin %q", data) }
}

func (l log) Connect(network, address string) { l.add("connect %s %s", network, address) }
func (l log) Signal(s syscall.Signal)         { l.add("signal %d", s) }
func (l log) End(s syscall.WaitStatus)        { l.add("end %d %d", s.ExitStatus(), s.Signal()) }

func TestRun(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	self, _ := os.Executable()
	address := listener.Addr().String()
	for _, row := range []struct {
		reason, script, program string
		want                    []string
	}{
		{"a path is announced before it changes", `./watched 'cat absent; echo >made'; cat unwatched`, "watched",
			[]string{`args ["cat absent; echo >made"]`, "absent read=true write=false exists=false", "made read=false write=true exists=false", "end 0 -1"}},
		{"only what was read of a pipe is reported", `printf 'a\nrest' | { ./watched 'read x; exit 3'; test "$(cat)" = rest || exit 1; }`, "watched",
			[]string{`stdin "a"`, `stdin "\n"`, "end 3 -1"}},
		{"a signal from the tests is reported", `./watched 'echo >up; exec sleep 600' & until test -e up; do :; done; kill $!; wait`, "watched",
			[]string{"signal 15", "end -1 15"}},
		{"a stopped process stays stopped until it is continued",
			`./watched 'kill -STOP $$; echo >went' & until grep -q 'State:.[tT]' /proc/$!/status && sleep 0.2; do :; done; test -e went && exit 1; until test -e went; do kill -CONT $!; done; wait`, "watched",
			[]string{"went read=false write=true exists=false", "end 0 -1"}},
		{"threads are followed", "TRACE_DIAL=" + address + " " + self, filepath.Base(self), []string{"connect ip " + address, "end 0 -1"}},
	} {
		t.Run(row.reason, func(t *testing.T) {
			dir, _ := filepath.EvalSymlinks(t.TempDir())
			cmd := exec.Command("sh", "-c", `printf '#!/bin/sh\neval "$1"\n' >watched; chmod +x watched; `+row.script+"; exit 42")
			cmd.Dir = dir
			var lines []string
			result, err := Run(t.Context(), cmd, func(e *Exec) Watcher {
				if filepath.Base(e.Path) != row.program {
					return nil
				}
				stdin, _ := os.Stat(Descriptor(e.PID, 0))
				w := log{dir, stdin, &lines}
				w.add("args %q", e.Args())
				return w
			})
			if errors.Is(err, ErrUnavailable) {
				t.Skip(err)
			}
			if err != nil || result.Status.ExitStatus() != 42 {
				t.Fatalf("the command ended with %v, %v", result.Status, err)
			}
			rest := lines
			for _, want := range row.want {
				at := slices.Index(rest, want)
				if at < 0 {
					t.Fatalf("%q is missing or out of order in:\n%s", want, strings.Join(lines, "\n"))
				}
				rest = rest[at+1:]
			}
			if slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "unwatched") || strings.Contains(line, `"r"`) }) {
				t.Errorf("another process was reported:\n%s", strings.Join(lines, "\n"))
			}
		})
	}
}

// A server that the tests leave running must work on without the tracer.
func TestRunReleasesOtherProcesses(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command("sh", "-c", "mkfifo in out; cat <in >out &")
	cmd.Dir = dir
	if _, err := Run(t.Context(), cmd, func(*Exec) Watcher { return nil }); errors.Is(err, ErrUnavailable) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(dir+"/in", []byte("alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(dir + "/out"); string(got) != "alive" {
		t.Errorf("got %q", got)
	}
}
