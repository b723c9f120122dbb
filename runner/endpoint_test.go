package runner_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/runner"
)

// The test binary is also the server under test: with SERVE_AS set, it serves.
func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	switch who := os.Getenv("SERVE_AS"); who {
	case "":
		os.Exit(m.Run())
	case "broken":
		fmt.Println("cannot open the database")
		os.Exit(3)
	default:
		panic(http.Serve(listen(), service(who)))
	}
}

func listen() net.Listener {
	var config net.ListenConfig
	if os.Getenv("NO_REUSEADDR") != "" {
		config.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 0) })
		}
	}
	listener, err := config.Listen(context.Background(), "tcp", "127.0.0.1:"+os.Getenv("PORT"))
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func callHook(text string) {
	if reply, err := http.Post(os.Getenv("HOOK"), "text/plain", strings.NewReader(text)); err == nil {
		reply.Body.Close()
	}
}

func service(who string) http.Handler {
	var count atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/self", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "http://"+r.Host+"/next")
		w.WriteHeader(http.StatusFound)
	})
	mux.HandleFunc("/count", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, count.Add(1)) })
	mux.HandleFunc("POST /store/{name}", func(_ http.ResponseWriter, r *http.Request) {
		os.WriteFile(strings.ReplaceAll(r.PathValue("name"), "@", os.Getenv("TMPDIR")+"/"), []byte(r.FormValue(who)), 0o644)
	})
	mux.HandleFunc("POST /notify", func(_ http.ResponseWriter, r *http.Request) { callHook(r.FormValue(who)) })
	mux.HandleFunc("POST /later/{how}", func(_ http.ResponseWriter, r *http.Request) {
		how := r.PathValue("how")
		go func() {
			for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
				if how == "sleep" {
					time.Sleep(400 * time.Millisecond)
				}
			}
			callHook(who)
			os.WriteFile("late", []byte(who), 0o644)
		}()
	})
	mux.HandleFunc("POST /on-cue", func(_ http.ResponseWriter, r *http.Request) {
		cue := r.FormValue(who)
		if cue == "" {
			return
		}
		go func() {
			for os.Remove(cue) != nil {
				time.Sleep(20 * time.Millisecond)
			}
			callHook(who)
			os.WriteFile("late", nil, 0o644)
			os.WriteFile(cue+".pid", fmt.Append(nil, os.Getpid()), 0o644)
		}()
	})
	// The side that closes first is left with the connection in TIME_WAIT.
	mux.HandleFunc("/hang-up", func(w http.ResponseWriter, r *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\nhttp://localhost:%s/", os.Getenv("PORT"))
			conn.Close()
		}
	})
	mux.HandleFunc("POST /chat", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if count.Add(1) == 1 {
			w.Header().Set("Thread", "t1")
		}
		w.Write(body)
	})
	mux.HandleFunc("/fragile", func(http.ResponseWriter, *http.Request) {
		if who == "new" {
			os.Exit(1)
		}
	})
	mux.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) {
		if who == "new" {
			<-r.Context().Done()
		}
	})
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Println("issued token-of-" + who)
		fmt.Fprintf(w, `{"token":"token-of-%s"}`, who)
	})
	mux.HandleFunc("/private", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token-of-"+who {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	return mux
}

func servedSides(t *testing.T, candidate, more string) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`
oracle: {serve: [%[1]q], env: {SERVE_AS: old, HOOK: '${{ stub }}/hook'}%[3]s}
candidate: {serve: [%[1]q], env: {SERVE_AS: %[2]s, HOOK: '${{ stub }}/hook'}%[3]s}
`, self, candidate, more)
}

func TestServedSides(t *testing.T) {
	suite := load(t, servedSides(t, "new", "")+`
cases:
  - {id: own-address, request: GET /self}
  - {id: fresh, matrix: {n: [1, 2]}, request: GET /count, expect: {body: {equals: "1"}}}
  - {id: writes, request: 'POST /store/row?old=a&new=b'}
  - {id: stores, request: 'POST /store/@db?old=a&new=b', observe: {db: 'cat "$TMPDIR/db"'}}
  - {id: calls, request: 'POST /notify?old=a&new=b'}
  - {id: dies, steps: [{request: GET /count}, {request: GET /fragile}]}
  - {id: hangs, request: GET /slow, timeout: 2s}
`)
	expectOutcomes(t, run(t, suite, runner.Options{Jobs: 3}), map[string]string{
		"own-address": "same", "fresh[n=1]": "same", "fresh[n=2]": "same",
		"writes": "differs files", "stores": "differs state", "calls": "differs traffic",
		"dies": "differs exit response", "hangs": "differs exit response",
	})
}

func TestAReusedServerChargesEachCaseWithItsOwnDoings(t *testing.T) {
	suite := load(t, servedSides(t, "new", ", reuse: true")+`
cases:
  - {id: first, request: GET /count}
  - {id: writes, request: 'POST /store/row?old=a&new=b'}
  - {id: calls, request: 'POST /notify?old=a&new=b'}
  - {id: second, request: GET /count, expect: {body: {equals: "2"}}}
`)
	expectOutcomes(t, run(t, suite, runner.Options{Jobs: 4}), map[string]string{
		"first": "same", "writes": "differs files", "calls": "differs traffic", "second": "same",
	})
}

func TestEachSideLogsInForItself(t *testing.T) {
	login := `, login: [{request: POST /login, capture: {token: {json: $.token, secret: true}}}], headers: {Authorization: 'Bearer ${{ token }}'}`
	suite := load(t, servedSides(t, "new", login)+"cases: [{id: private, request: GET /private, expect: {status: 200}}]")
	report := run(t, suite, runner.Options{})
	expectOutcomes(t, report, map[string]string{"private": "same"})
	if quirks := report.Cases[0].Quirks; len(quirks) > 0 {
		t.Errorf("the oracle was not logged in: %+v", quirks)
	}
}

func TestAServerThatNeverStartsIsAnErrorWithItsLog(t *testing.T) {
	report := run(t, load(t, servedSides(t, "broken", "")+"cases: [{id: a, request: GET /count}]"), runner.Options{})
	if r := report.Cases[0]; r.Verdict != runner.Error || !strings.Contains(r.Reason, "cannot open the database") {
		t.Errorf("%s: %s", r.Verdict, r.Reason)
	}
}

func TestTwoRefusedConnectionsAreNotTheSame(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	suite := load(t, fmt.Sprintf("oracle: http://%[1]s/a\ncandidate: http://%[1]s/b\ncases: [{id: a, request: GET /}]", listener.Addr()))
	if r := run(t, suite, runner.Options{}).Cases[0]; r.Verdict != runner.Error || !strings.Contains(r.Reason, listener.Addr().String()+"/a is unreachable") {
		t.Errorf("%s: %s", r.Verdict, r.Reason)
	}
}

func TestAWriteToAURLSideIsSentOnce(t *testing.T) {
	var reads, writes atomic.Int32
	oracle := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		map[string]*atomic.Int32{"GET": &reads, "POST": &writes}[r.Method].Add(1)
		io.WriteString(w, "old")
	}))
	defer oracle.Close()
	candidate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "new") }))
	defer candidate.Close()
	suite := load(t, fmt.Sprintf("oracle: %s\ncandidate: %s\ncases: [{id: read, request: GET /}, {id: write, request: POST /}]", oracle.URL, candidate.URL))
	expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{"read": "differs response", "write": "differs response"})
	if reads.Load() != 2 || writes.Load() != 1 {
		t.Errorf("the oracle got %d reads and %d writes, want a rechecked read and one write", reads.Load(), writes.Load())
	}
}
