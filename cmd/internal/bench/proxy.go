package main

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// bareProxy serves until it is killed, and prints its address as lockstep does.
func bareProxy(args []string) error {
	target, err := url.Parse(args[0])
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "http://%s\n", listener.Addr())
	return http.Serve(listener, httputil.NewSingleHostReverseProxy(target))
}

// behind starts a proxy, gives use its address, and stops it.
func (b *bench) behind(argv []string, use func(address string) error) (peak float64, report string, err error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	var out strings.Builder
	cmd.Dir, cmd.Stdout = b.dir, &out
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, "", err
	}
	line, _ := bufio.NewReader(log).ReadString('\n')
	err = use(regexp.MustCompile(`127[\d.:]+`).FindString(line))
	cmd.Process.Signal(syscall.SIGTERM)
	io.Copy(io.Discard, log)
	cmd.Wait()
	return megabytes(cmd.ProcessState), out.String(), err
}

// latencies sends n requests on one connection with a pause after each, and returns their times.
func latencies(address string, n int, pause time.Duration) (seconds []float64, err error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	replies := bufio.NewReader(conn)
	for i := 0; i < n && err == nil; i++ {
		started := time.Now()
		if _, err = fmt.Fprintf(conn, "GET /items/%d HTTP/1.1\r\nHost: %s\r\n\r\n", i, address); err == nil {
			_, err = replies.ReadSlice('}')
		}
		if pause > 0 {
			seconds = append(seconds, time.Since(started).Seconds())
			time.Sleep(pause)
		}
	}
	return seconds, err
}

func (b *bench) proxies() error {
	oracle, candidate := httptest.NewServer(http.HandlerFunc(serveItem)), httptest.NewServer(http.HandlerFunc(serveItem))
	defer oracle.Close()
	defer candidate.Close()
	shadow := []string{b.lockstep, "shadow", "--oracle", oracle.URL, "--candidate", candidate.URL}
	times := make([][]float64, 3)
	for round := range b.rounds {
		record := []string{b.lockstep, "record", "--to", oracle.URL, "--out", fmt.Sprint("traffic-", round)}
		for i, argv := range [][]string{{b.self, "-proxy", oracle.URL}, record, shadow} {
			_, _, err := b.behind(argv, func(address string) error {
				seconds, err := latencies(address, 1000, 500*time.Microsecond)
				times[i] = append(times[i], seconds...)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	figure("a request through a bare httputil.ReverseProxy", median(times[0])*1e6, " µs")
	b.atMost("through record --to, against it", median(times[1])/median(times[0]), 1.5, "x")
	b.atMost("through shadow, against it", median(times[2])/median(times[0]), 1.5, "x")
	return b.correlation()
}

func (b *bench) longShadow() error {
	oracle, candidate := httptest.NewServer(http.HandlerFunc(serveItem)), httptest.NewServer(http.HandlerFunc(serveItem))
	defer oracle.Close()
	defer candidate.Close()
	peak, report, err := b.behind([]string{b.lockstep, "shadow", "--oracle", oracle.URL, "--candidate", candidate.URL}, func(address string) error {
		return inParallel(2, func(int) error {
			_, err := latencies(address, 500_000, 0)
			return err
		})
	})
	counts := regexp.MustCompile(`1000000 requests, (\d+) compared`).FindString(report)
	if counts == "" {
		return errors.Join(err, fmt.Errorf("shadow did not count every request:\n%s", report))
	}
	b.atMost("shadow over "+counts, peak, 200, " MB")
	return err
}

// correlation times recordings in which each second request reads what the one before it made.
func (b *bench) correlation() error {
	const entry = `{"startedDateTime": "2024-01-01T00:00:00Z", "request": {"method": %q, "url": "http://a.test/notes%s", "headers": []},` +
		` "response": {"status": 200, "headers": [], "content": {"mimeType": "application/json", "text": "{\"id\": \"%s\"}"}}}`
	var imports []command
	for _, n := range []int{2_500, 10_000} {
		name := fmt.Sprint(n, ".har")
		b.write(name, func(w io.Writer) {
			fmt.Fprint(w, `{"log": {"entries": [`)
			for i := range n / 2 {
				id := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))[:24]
				fmt.Fprintf(w, entry+","+entry, "POST", fmt.Sprint("?n=", i), id, "GET", "/"+id, id)
				if i < n/2-1 {
					fmt.Fprint(w, ",")
				}
			}
			fmt.Fprint(w, "]}}")
		})
		imports = append(imports, command{argv: []string{b.lockstep, "import", name, "--session", "--out", "linked.yaml", "--force"}, prints: fmt.Sprintf("wrote %d cases", n/2)})
	}
	costs, err := b.measure(b.rounds, imports...)
	if err == nil {
		figure("linking 10,000 recorded requests", costs[1].wall, " s")
		b.atMost("against a quarter as many", costs[1].wall/costs[0].wall, 5, "x")
	}
	return err
}
