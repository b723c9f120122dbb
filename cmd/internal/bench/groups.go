package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lockstep/lockstep/stub"
)

const (
	echoCases = 2000
	echoSides = "oracle: echo\ncandidate: echo\n"
	echoCase  = `{"id": "c%[1]d", "args": ["case %[1]d"]}` + "\n"
)

var sideVariables = []string{"LC_ALL=C.UTF-8", "TZ=UTC", "TERM=dumb"}

func (b *bench) echoSuite(name string, n int) {
	b.write(name+".jsonl", repeat(n, echoCase))
	b.writeText(name+".yaml", echoSides+"include: ["+name+".jsonl]\n")
}

func (b *bench) launches() error {
	scripts := filepath.Join(b.dir, "scripts")
	b.writeErr = os.Mkdir(scripts, 0o755)
	b.echoSuite("echo", echoCases)
	for i := range echoCases {
		b.writeText(fmt.Sprintf("scripts/c%d.txtar", i), fmt.Sprintf(
			"exec echo 'case %[1]d'\ncp stdout out\ncp stderr err\nexec echo 'case %[1]d'\ncmp stdout out\ncmp stderr err\n", i))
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
	return nil
}

func (b *bench) scale() error {
	for _, n := range []int{10_000, 100_000} {
		size := strconv.Itoa(n)
		b.echoSuite("lines"+size, n)
		b.write(size+".txt", repeat(n, "%d\n"))
		b.writeText("matrix"+size+".yaml", echoSides+"cases: [{id: m, args: ['case ${{ n }}'], matrix: {n: {lines: "+size+".txt}}}]\n")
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

func (b *bench) largeOutput() error {
	const lines = 2_000_000
	text := func(changed int) func(io.Writer) {
		return func(w io.Writer) {
			filler := strings.Repeat("lorem ipsum ", 7) + "dolor."
			for i := range lines {
				if i == changed {
					fmt.Fprintf(w, "%08d the changed line\n", i)
				} else {
					fmt.Fprintf(w, "%08d %s\n", i, filler)
				}
			}
		}
	}
	side := func(role, file string) string {
		return fmt.Sprintf("%s: {command: sh -c, env: {FILE: '${{ suite }}/%s'}}\n", role, file)
	}
	const cases = "cases: [{id: output, args: ['cat \"$FILE\"']}, {id: file, args: ['cat \"$FILE\" >out']}]\n"
	b.write("a.txt", text(-1))
	b.write("b.txt", text(lines/2))
	b.writeText("equal.yaml", side("oracle", "a.txt")+side("candidate", "a.txt")+cases)
	b.writeText("changed.yaml", side("oracle", "a.txt")+side("candidate", "b.txt")+cases)
	defer os.Remove(filepath.Join(b.dir, "a.txt"))
	defer os.Remove(filepath.Join(b.dir, "b.txt"))
	for _, kind := range []string{"output", "file"} {
		costs, err := b.measure(b.rounds,
			command{argv: []string{"sh", "-ec", "cat a.txt | sha256sum; cat a.txt | sha256sum"}},
			b.run("equal.yaml", "--case", kind).expecting(0, "1 same"),
			b.run("changed.yaml", "--case", kind).expecting(1, "the changed line"))
		if err != nil {
			return err
		}
		b.atMost("200 MB of equal "+kind+" against sha256sum", costs[1].wall/costs[0].wall, 1.5, "x")
		b.atMost("  memory", costs[1].megabytes, 100, " MB")
		b.atMost("  memory with one changed line, which is shown", costs[2].megabytes, 100, " MB")
	}
	return nil
}

func (b *bench) hardDiffs() error {
	objects := func(changed int) func(io.Writer) {
		return func(w io.Writer) {
			io.WriteString(w, "[")
			for i := range 100_000 {
				fmt.Fprintf(w, `{"id":%d,"name":"item %[1]d","sold":%t},`, i, i == changed)
			}
			io.WriteString(w, "null]")
		}
	}
	nested := func(leaf string) string { return strings.Repeat(`{"a":[`, 450) + leaf + strings.Repeat("]}", 450) }
	requests := func(inserted int) func(io.Writer) {
		return func(w io.Writer) {
			for i := range 10_000 {
				if i == inserted {
					io.WriteString(w, "/extra\n")
				}
				fmt.Fprintf(w, "/items/%d\n", i)
			}
		}
	}
	b.write("unrelated.oracle", repeat(50_000, "the first text, at line %d\n"))
	b.write("unrelated.candidate", repeat(50_000, "%x: something else\n"))
	b.write("objects.oracle", objects(-1))
	b.write("objects.candidate", objects(50_000))
	b.writeText("deep.oracle", nested("1"))
	b.writeText("deep.candidate", nested("2"))
	b.write("requests.oracle", requests(-1))
	b.write("requests.candidate", requests(5000))
	b.writeText("diff.yaml", fmt.Sprintf(`oracle: sh -c
candidate: sh -e -c
cases:
  - id: text
    matrix: {name: [unrelated, objects, deep]}
    args: ['cat "$0"', '${{ suite }}/${{ name }}.${{ side }}']
  - id: requests
    args: ['"$0" -pipeline "$1" "$2"', %q, '${{ suite }}/requests.${{ side }}', '${{ stub }}']
    stub: {routes: [{match: 'GET /items/{id}'}]}
`, b.self))
	for _, row := range [][2]string{
		{"two unrelated outputs of 50,000 lines", "text[name=unrelated]"},
		{"100,000 JSON objects with one change", "text[name=objects]"},
		{"JSON 900 deep", "text[name=deep]"},
		{"10,000 requests with one inserted", "requests"},
	} {
		seconds, err := b.stableDiff(b.run("diff.yaml", "--case", row[1], "--json", "-", "--quiet").expecting(1, `"differs"`))
		if err != nil {
			return err
		}
		b.atMost(row[0]+", whole run", seconds, 2, " s")
	}
	return nil
}

// stableDiff times a run that differs, and checks that it always says the same.
func (b *bench) stableDiff(c command) (float64, error) {
	fingerprint := regexp.MustCompile(`"fingerprint":"\w+"`)
	var walls []float64
	var first []byte
	for range b.rounds {
		got, out, err := b.once(c)
		if err != nil {
			return 0, err
		}
		found := bytes.Join(fingerprint.FindAll(out, -1), nil)
		if first == nil {
			first = found
		}
		if len(found) == 0 || !bytes.Equal(found, first) {
			return 0, fmt.Errorf("%q did not report the same differences in every run", c.argv)
		}
		walls = append(walls, got.wall)
	}
	return median(walls), nil
}

const item = `{"id":"n1","title":"milk"}`

func serveItem(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	io.WriteString(w, item)
}

func (b *bench) stubRate() error {
	var bare, recording []float64
	for range b.rounds {
		plain := httptest.NewServer(http.HandlerFunc(serveItem))
		bareRate, bareErr := requestRate(plain.URL)
		plain.Close()
		server, err := stub.Start(stub.Config{Routes: []stub.Route{{Match: "GET /items/{id}", Reply: stub.Reply{JSON: item}}}})
		if err != nil {
			return err
		}
		rate, err := requestRate(server.URL())
		server.Close()
		if err := errors.Join(bareErr, err); err != nil {
			return err
		}
		bare, recording = append(bare, bareRate), append(recording, rate)
	}
	ratio := median(recording) / median(bare)
	figure("a bare net/http handler, thousands of requests a second", median(bare)/1000, "")
	b.target("the recording stub against it", ratio, "x", "at least 0.6x", ratio >= 0.6)
	return nil
}

// requestRate writes its requests by hand: the cost of a full client would hide
// that of the server.
func requestRate(url string) (float64, error) {
	const connections, each = 2, 20_000
	address := strings.TrimPrefix(url, "http://")
	request := []byte("GET /items/1 HTTP/1.1\r\nHost: " + address + "\r\nAccept: application/json\r\n\r\n")
	started := time.Now()
	err := inParallel(connections, func(int) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		defer conn.Close()
		replies := bufio.NewReader(conn)
		for i := 0; i < each && err == nil; i++ {
			if _, err = conn.Write(request); err == nil {
				_, err = replies.ReadSlice('}')
			}
		}
		return err
	})
	return connections * each / time.Since(started).Seconds(), err
}

func (b *bench) requests() error {
	oracle, candidate := httptest.NewServer(http.HandlerFunc(serveItem)), httptest.NewServer(http.HandlerFunc(serveItem))
	defer oracle.Close()
	defer candidate.Close()
	b.write("paths.txt", repeat(10_000, "/items/%d\n"))
	b.write("requests.jsonl", repeat(10_000, `{"id": "r%[1]d", "request": "GET /items/%[1]d"}`+"\n"))
	b.writeText("requests.yaml", fmt.Sprintf("oracle: %s\ncandidate: %s\ninclude: [requests.jsonl]\n", oracle.URL, candidate.URL))
	costs, err := b.measure(b.rounds,
		command{argv: []string{b.self, "-client", "paths.txt", oracle.URL, candidate.URL}},
		b.run("requests.yaml").expecting(0, "10000 same"))
	if err != nil {
		return err
	}
	figure("a bare Go client: 10,000 requests to each of two servers", costs[0].wall, " s")
	b.atMost("10,000 request cases against it", costs[1].wall/costs[0].wall, 2, "x")
	return nil
}

// pipelineRequests gets each path of a file in order, without waiting for each
// reply: the round trips of a side are no cost of lockstep's.
func pipelineRequests(args []string) error {
	list, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	paths, address := strings.Fields(string(list)), strings.TrimPrefix(args[1], "http://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		w := bufio.NewWriter(conn)
		for _, path := range paths {
			fmt.Fprintf(w, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, address)
		}
		w.Flush()
	}()
	replies := bufio.NewReader(conn)
	for range paths {
		response, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		response.Body.Close()
	}
	return nil
}

// bareClient gets each path of a file from each server, in parallel as lockstep does.
func bareClient(args []string) error {
	list, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	paths, servers := strings.Fields(string(list)), args[1:]
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: runtime.GOMAXPROCS(0)}}
	return inParallel(len(paths), func(i int) error {
		for _, server := range servers {
			response, err := client.Get(server + paths[i])
			if err != nil {
				return err
			}
			_, err = io.ReadAll(response.Body)
			if err := errors.Join(err, response.Body.Close()); err != nil {
				return err
			}
		}
		return nil
	})
}
