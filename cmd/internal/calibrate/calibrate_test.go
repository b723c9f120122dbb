package calibrate_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/calibrate"
	"github.com/lockstep/lockstep/runner"
)

func calibrated(t *testing.T, suiteText string, options runner.Options, runs int) *calibrate.Calibration {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lockstep.yaml")
	if err := os.WriteFile(path, []byte(suiteText), 0o600); err != nil {
		t.Fatal(err)
	}
	suite, err := cases.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	outcome, err := calibrate.Run(t.Context(), suite, options, runs)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func wantResult(t *testing.T, r *runner.Result, verdict runner.Verdict, rules string) {
	t.Helper()
	if got := strings.Join(r.Suggested, " "); r.Verdict != verdict || got != rules {
		t.Errorf("%s: got %s (%s) with %s, want %s with %s", r.ID, r.Verdict, r.Reason, got, verdict, rules)
	}
}

func TestAnEndpoint(t *testing.T) {
	t.Parallel()
	var writes, calls atomic.Int64
	began := time.Now()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/session":
			w.Header().Set("Content-Type", "application/json")
			http.SetCookie(w, &http.Cookie{Name: "sid", Value: "v1." + rand.Text(), HttpOnly: true})
			fmt.Fprintf(w, `{"trace":%q,"at":%q,"user":"ann"}`, rand.Text(), time.Now().UTC().Format(time.RFC3339))
		case "/uptime":
			fmt.Fprintf(w, "up for %d ticks", time.Since(began)/time.Second)
		case "/late":
			// The second field starts to vary only once the rules are being verified.
			n := calls.Add(1)
			fmt.Fprintf(w, "call %d, batch %d", n, n/5)
		case "/write":
			writes.Add(1)
		}
	}))
	defer server.Close()
	results := calibrated(t, "oracle: "+server.URL+`
cases:
  - {id: session, request: GET /session}
  - {id: slow-clock, request: GET /uptime}
  - {id: refuted, request: GET /late}
  - {id: write, request: POST /write}
`, runner.Options{Jobs: 2}, 3).Report.Cases

	wantResult(t, results[0], runner.Same, `now {replace: 'sid=[\w.+/=~%|:-]+', with: 'sid=<token>', in: [response]} {mask: $.trace, in: [response]}`)
	wantResult(t, results[1], runner.Same, `{replace: 'for \d+', with: 'for <number>', in: [response]}`)
	wantResult(t, results[2], runner.Same, `{replace: 'call \d+', with: 'call <number>', in: [response]} {replace: 'batch \d+', with: 'batch <number>', in: [response]}`)
	wantResult(t, results[3], runner.Skipped, "")
	if writes.Load() > 0 {
		t.Error("a live case was run")
	}
}

// Both sides of a case run in one place, so what depends on the place is no noise.
func TestAHashOfTheSandboxNeedsNoRule(t *testing.T) {
	t.Parallel()
	outcome := calibrated(t, `
oracle: sh -c
cases:
  - {id: hash, matrix: {n: [1, 2, 3, 4, 5, 6]}, args: ['echo sum $(pwd | cksum)']}
`, runner.Options{Jobs: 3}, 3)
	for _, r := range outcome.Report.Cases {
		wantResult(t, r, runner.Same, "")
	}
	if len(outcome.Rules) != 6 {
		t.Errorf("%d cases would lose their old rules, want all 6", len(outcome.Rules))
	}
}
