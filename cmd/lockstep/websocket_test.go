package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestWebSocketPeers runs the scripts that compare programs on Node's ws with their Go port.
func TestWebSocketPeers(t *testing.T) {
	nodePath := os.Getenv("NODE_PATH") + ":/usr/share/nodejs"
	probe := exec.Command("node", "-e", "require('ws')")
	if probe.Env = append(os.Environ(), "NODE_PATH="+nodePath); probe.Run() != nil {
		t.Skip("it needs node with the package ws (Debian: node-ws)")
	}
	bin := t.TempDir()
	if output, err := exec.Command("go", "build", "-o", filepath.Join(bin, "peer"), "./testdata/websocket").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/websocket",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
			env.Setenv("NODE_PATH", nodePath)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}
