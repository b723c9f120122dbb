package main

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

var update = flag.Bool("update", false, "rewrite the expected files of the scripts, and the generated docs")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"lockstep": main})
}

// TestScripts runs testdata/script. Besides testscript's own commands, a script has:
//
//	exits N COMMAND...   run a command that must exit with code N
//	await FILE           wait until a file exists and is not empty
//	gone FILE            wait until the process whose id is in the file has ended
//	gobuild OUT PACKAGE  build a package, named from the repository's root
//
// $REPO is that root, and $HOST_GOCACHE the caller's build cache.
func TestScripts(t *testing.T) {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:           "testdata/script",
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", repo)
			env.Setenv("HOST_GOCACHE", strings.TrimSpace(string(cache)))
			// Each process of a race build otherwise sleeps for a second as it exits.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name == "root" {
				return os.Geteuid() == 0, nil
			}
			return false, errors.New("unknown condition " + name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				poll(ts, args[0]+" to appear", func() bool {
					info, err := os.Stat(ts.MkAbs(args[0]))
					return err == nil && info.Size() > 0
				})
			},
			"gone": func(ts *testscript.TestScript, _ bool, args []string) {
				for pid := range strings.FieldsSeq(ts.ReadFile(args[0])) {
					poll(ts, "process "+pid+" to end", func() bool { return !running(pid) })
				}
			},
			"gobuild": func(ts *testscript.TestScript, _ bool, args []string) {
				build := exec.Command("go", append([]string{"build", "-o", ts.MkAbs(args[0])}, args[1:]...)...)
				build.Dir = repo
				if out, err := build.CombinedOutput(); err != nil {
					ts.Fatalf("%v\n%s", err, out)
				}
			},
		},
	})
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE COMMAND...")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func poll(ts *testscript.TestScript, what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %s", what)
		}
	}
}

// running counts a zombie as ended: in a container nobody may be there to reap it.
func running(pid string) bool {
	if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil {
		return !strings.Contains(string(stat), ") Z ")
	}
	return exec.Command("sh", "-c", "kill -0 "+pid).Run() == nil
}
