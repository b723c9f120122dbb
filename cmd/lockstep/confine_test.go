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
