package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// This is no script, because it must skip where the kernel forbids namespaces.
func TestConfinedSideStaysInside(t *testing.T) {
	dir := t.TempDir()
	const suite = `
oracle: [sh, -c, 'echo "$0" >>"${{ suite }}/escaped"; echo inside >file', name]
cases:
  - id: direct
    setup: touch "${{ suite }}/set-up"
  - id: through-a-script
    shell: sh
`
	if err := os.WriteFile(filepath.Join(dir, "lockstep.yaml"), []byte(suite+strings.Replace(strings.Split(suite, "\n")[1], "oracle", "candidate", 1)), 0o644); err != nil {
		t.Fatal(err)
	}
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	lockstep := func(args ...string) {
		t.Helper()
		var out bytes.Buffer
		code := execute(t.Context(), append(args, dir), &out, &out)
		if code == exitError && strings.Contains(out.String(), "--confine is not available") {
			t.Skip(out.String())
		}
		if code != 0 || strings.Contains(out.String(), "never ran a side") {
			t.Fatalf("%s: exit %d\n%s", args, code, &out)
		}
	}
	lockstep("run", "--confine")
	lockstep("explore", "--runs", "20", "--out", filepath.Join(dir, "found.yaml"))
	if exists("escaped") || !exists("set-up") {
		t.Errorf("a side wrote outside: %t; setup did: %t", exists("escaped"), exists("set-up"))
	}
	if lockstep("run"); !exists("escaped") {
		t.Error("the side writes nothing even unconfined, so this test shows nothing")
	}
}

func TestConfinedProcessIDs(t *testing.T) {
	dir := t.TempDir()
	write := func(cases string) {
		t.Helper()
		const sides = "oracle: [sh, -c]\ncandidate: {command: [sh, -c], env: {MORE: '(true); (true)'}}\ncases:\n"
		if err := os.WriteFile(filepath.Join(dir, "lockstep.yaml"), []byte(sides+cases), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	lockstep := func(wantCode int, want string, args ...string) {
		t.Helper()
		var out bytes.Buffer
		code := execute(t.Context(), append(args, dir, "--confine"), &out, &out)
		if text := out.String(); strings.Contains(text, "--confine is not available") || strings.Contains(text, "equal process ids") {
			t.Skip(text)
		} else if code != wantCode || !strings.Contains(text, want) {
			t.Fatalf("%s: exit %d, and should be %d and print %q\n%s", args, code, wantCode, want, text)
		}
	}
	write(`
  - id: ids
    matrix: {n: [1, 2, 3, 4]}
    setup: mkdir jobs
    steps:
      - args: ['true & echo $$ $! $PPID; touch jobs/$$; eval "$MORE"']
      - shell: sh 'echo $$'; echo $$
`)
	lockstep(0, "4 same", "run", "--jobs", "2", "--repeat", "2")
	lockstep(0, "no rule is proposed", "calibrate")
	lockstep(0, "", "freeze", "v1")
	lockstep(0, "4 same", "run", "--oracle", "frozen:v1", "--jobs", "1")

	const child = `  - {id: child, args: ['eval "$MORE"; true & echo pid $!']`
	write(child + "}")
	lockstep(1, "1 differs", "run")
	write(child + ", normalize: [pid]}")
	lockstep(0, "1 same", "run")

	// A script and a side must mean the same process by one id.
	write(`
  - id: observed
    args: ['sleep 600 >&- 2>&- & echo $! >$TMPDIR/pid']
    observe: {daemon: 'until grep -qs "HOME=$HOME" /proc/$(cat $TMPDIR/pid)/environ; do sleep 0.01; done'}
  - id: between
    args: ['echo $$']
  - id: set-up
    setup: sleep 600 >&- 2>&- & echo $! >$TMPDIR/pid
    args: ['kill -0 $(cat $TMPDIR/pid)']
    expect: {exit: 0}
`)
	lockstep(0, "3 same", "run", "--jobs", "1", "--strict")

	write(`  - {id: wrapped, args: ['true & echo job $$ and $!']}`)
	lockstep(0, "100% of mutants caught", "selftest")
}
