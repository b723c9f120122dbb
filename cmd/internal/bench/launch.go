package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/rogpeppe/go-internal/testscript"
)

const (
	echoCases = 2000
	echoSides = "oracle: echo\ncandidate: echo\n"
	echoCase  = `{"id": "c%[1]d", "args": ["case %[1]d"]}` + "\n"
)

var sideVariables = []string{"LC_ALL=C.UTF-8", "TZ=UTC", "TERM=dumb"}

func (b *bench) echoSuite(name string, n int) error {
	return errors.Join(b.write(name+".jsonl", repeat(n, echoCase)), b.writeText(name+".yaml", echoSides+"include: ["+name+".jsonl]\n"))
}

func (b *bench) launches() error {
	scripts := filepath.Join(b.dir, "scripts")
	err := errors.Join(b.echoSuite("echo", echoCases), os.Mkdir(scripts, 0o755))
	for i := 0; i < echoCases && err == nil; i++ {
		err = b.writeText(fmt.Sprintf("scripts/c%d.txtar", i), fmt.Sprintf(
			"exec echo 'case %[1]d'\ncp stdout out\ncp stderr err\nexec echo 'case %[1]d'\ncmp stdout out\ncmp stderr err\n", i))
	}
	if err != nil {
		return err
	}
	if _, _, err := b.once(command{argv: []string{b.lockstep, "freeze", "v1", "echo.yaml"}}); err != nil {
		return err
	}
	const allSame = "2000 same"
	costs, err := b.measure(b.rounds,
		command{argv: []string{b.self, "-floor"}},
		b.run("echo.yaml").expecting(0, allSame),
		command{argv: []string{b.self, "-testscript", scripts}},
		b.run("echo.yaml", "--oracle", "frozen:v1").expecting(0, allSame))
	if err != nil {
		return err
	}
	floor, live, script, frozen := costs[0], costs[1], costs[2], costs[3]
	figure("floor: 4,000 bare launches of echo", floor.wall, " s")
	b.atMost("2,000 cases against the floor, wall", live.wall/floor.wall, 1.25, "x")
	b.atMost("2,000 cases against the floor, CPU", live.cpu/floor.cpu, 1.25, "x")
	b.atMost("against testscript, wall", live.wall/script.wall, 1, "x")
	b.atMost("against testscript, CPU", live.cpu/script.cpu, 1, "x")
	b.atMost("frozen oracle against the floor, wall", frozen.wall/floor.wall, 0.8, "x")
	b.atMost("frozen oracle against the floor, CPU", frozen.cpu/floor.cpu, 0.8, "x")

	costs, err = b.measure(b.rounds, b.run("echo.yaml"), b.run("echo.yaml", "--confine"))
	if err != nil {
		fmt.Println("  --confine was not measured:", err)
		return nil
	}
	figure("--confine against a plain run, wall", costs[1].wall/costs[0].wall, "x")
	return nil
}

func (b *bench) scale() error {
	for _, n := range []int{10_000, 100_000} {
		size := strconv.Itoa(n)
		err := errors.Join(b.echoSuite("lines"+size, n), b.write(size+".txt", repeat(n, "%d\n")),
			b.writeText("matrix"+size+".yaml", echoSides+"cases: [{id: m, args: ['case ${{ n }}'], matrix: {n: {lines: "+size+".txt}}}]\n"))
		if err != nil {
			return err
		}
	}
	for _, source := range []string{"lines", "matrix"} {
		// The long run is measured once, between two of the short.
		small, large := b.run(source+"10000.yaml", "--json", os.DevNull), b.run(source+"100000.yaml", "--json", os.DevNull).expecting(0, "100000 same")
		costs, err := b.measure(1, small, large, small)
		if err != nil {
			return err
		}
		b.atMost("100,000 cases against 10,000, from "+source, 2*costs[1].wall/(costs[0].wall+costs[2].wall), 11, "x")
		b.atMost("memory for 100,000 cases, from "+source, costs[1].megabytes, 400, " MB")
	}
	return nil
}

// inParallel calls fn for each number below n, on as many goroutines as lockstep has jobs.
func inParallel(n int, fn func(i int) error) error {
	var next atomic.Int64
	var wg sync.WaitGroup
	errs := make([]error, runtime.GOMAXPROCS(0))
	for job := range errs {
		wg.Go(func() {
			for errs[job] == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					return
				}
				errs[job] = fn(i)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// launchFloor does nothing but launch both sides and capture their streams.
func launchFloor([]string) error {
	echo, err := exec.LookPath("echo")
	if err != nil {
		return err
	}
	dir, _ := os.Getwd()
	env := append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "PWD=" + dir}, sideVariables...)
	return inParallel(2*echoCases, func(i int) error {
		var stdout, stderr bytes.Buffer
		cmd := exec.Command(echo, "case "+strconv.Itoa(i/2))
		cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = env, dir, &stdout, &stderr
		return cmd.Run()
	})
}

// scriptRunner is the least of testing.T that testscript needs. It collects the
// scripts, for launchTestscript to run in parallel.
type scriptRunner struct{ scripts []func(testscript.T) }

func (r *scriptRunner) Run(_ string, script func(testscript.T)) {
	r.scripts = append(r.scripts, script)
}
func (r *scriptRunner) Fatal(args ...any) { panic(fmt.Sprint(args...)) }
func (r *scriptRunner) Skip(args ...any)  { r.Fatal(args...) }
func (r *scriptRunner) FailNow()          { r.Fatal("a script failed") }
func (r *scriptRunner) Parallel()         {}
func (r *scriptRunner) Log(...any)        {}
func (r *scriptRunner) Verbose() bool     { return false }

func launchTestscript(args []string) error {
	r := new(scriptRunner)
	testscript.RunT(r, testscript.Params{Dir: args[0], Setup: func(env *testscript.Env) error {
		// Loading the locale is much of what echo does, so every command has the same.
		env.Vars = append(env.Vars, sideVariables...)
		return nil
	}})
	return inParallel(len(r.scripts), func(i int) error {
		r.scripts[i](r)
		return nil
	})
}
