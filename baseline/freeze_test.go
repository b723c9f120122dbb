package baseline

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

func loadSuite(t *testing.T, text string) *cases.Suite {
	dir := t.TempDir()
	write(t, filepath.Join(dir, defaultSuite), text)
	return must(cases.Load(dir))
}

// freeze returns the text of the reference, in which every case must be.
func freeze(t *testing.T, suite *cases.Suite) string {
	t.Helper()
	if report := must(Freeze(t.Context(), suite, runner.Options{}, "v1", false)); report.ExitCode() != 0 || len(report.Cases[0].Hints) > 0 {
		t.Fatalf("%+v", report.Cases[0])
	}
	return string(must(os.ReadFile(must(newReference(suite, "v1")).index)))
}

func wantVerdict(t *testing.T, suite *cases.Suite, candidate string, want runner.Verdict) {
	t.Helper()
	must(0, suite.SetSide("oracle", "frozen:v1"))
	must(0, suite.SetSide("candidate", candidate))
	if r := must(runner.Run(t.Context(), suite, runner.Options{Oracle: must(OpenFrozen(suite, "v1"))})).Cases[0]; r.Verdict != want {
		t.Errorf("%s: want %s, got %+v", candidate, want, r)
	}
}

func TestAFrozenOracleNeedsNoUpstreamAndKeepsNoToken(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl")
	}
	token := rand.Text()
	var calls atomic.Int32
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if r.URL.Path == "/login" {
			fmt.Fprint(w, token)
		} else if r.Header.Get("Authorization") == "Bearer "+token {
			fmt.Fprint(w, "welcome")
		}
	}))
	defer upstream.Close()
	suite := loadSuite(t, `
oracle: sh ./client.sh
cases:
  - id: me
    env: {URL: "${{ stub }}"}
    stub: {upstream: "`+upstream.URL+`"}
    expect: {stdout: welcome}
`)
	client := filepath.Join(suite.Dir, "client.sh")
	write(t, client, `curl -s -H "Authorization: Bearer $(curl -s -d '' "$URL/login")$1" "$URL/me"`)
	must(0, suite.SetSide("oracle", "sh "+client))
	if text := freeze(t, suite); strings.Contains(text, token) || calls.Load() != 2 {
		t.Errorf("after %d requests upstream:\n%s", calls.Load(), text)
	}
	suite.Gate.Reference, suite.Candidate = "v1", suite.Oracle
	if drift := Decide(suite, must(Gather(t.Context(), suite, runner.Options{}))).Drift; drift.Compared != 1 || len(drift.Champion)+len(drift.Challenger) > 0 {
		t.Errorf("a live token is no drift: %+v", drift)
	}
	upstream.Close()
	wantVerdict(t, suite, "sh "+client, runner.Same)
	wantVerdict(t, suite, "sh "+client+" wrong", runner.Differs)
}

func TestAFrozenServiceKeepsNoSessionAndStillChecksItsIDs(t *testing.T) {
	var minted atomic.Value
	service := func(confused bool) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			id := strings.TrimPrefix(r.URL.Path, "/notes/")
			if r.Method == http.MethodPost {
				minted.Store(rand.Text())
				http.SetCookie(w, &http.Cookie{Name: "session", Value: minted.Load().(string)})
			}
			if r.Method == http.MethodPost || confused {
				id = rand.Text()
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"id": %q, "self": "http://%s/notes"}`, id, r.Host)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	suite := loadSuite(t, `
oracle: `+service(false)+`
cases:
  - id: note
    steps:
      - request: POST /notes
        capture: {id: {json: $.id, volatile: true}}
      - request: GET /notes/${{ id }}
        expect: {body: {json: {$.id: "${{ id }}"}}}
`)
	if text := freeze(t, suite); strings.Contains(text, minted.Load().(string)) {
		t.Errorf("the session is stored:\n%s", text)
	}
	wantVerdict(t, suite, service(false), runner.Same)
	wantVerdict(t, suite, service(true), runner.Differs)
}

func TestAnInterruptChangesNothing(t *testing.T) {
	suite := loadSuite(t, "oracle: echo a\ncandidate: echo b\ncases: [{id: one}, {id: two}]\n")
	for name, command := range map[string]func(context.Context, runner.Options) (*runner.Report, error){
		"freeze": func(ctx context.Context, o runner.Options) (*runner.Report, error) {
			return Freeze(ctx, suite, o, "v1", false)
		},
		"accept": func(ctx context.Context, o runner.Options) (*runner.Report, error) {
			return Accept(ctx, suite, o, Acceptance{Reason: "r"})
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := command(ctx, runner.Options{Jobs: 1, Progress: func(int, int, *runner.Result) { cancel() }})
		cancel()
		if files := must(os.ReadDir(suite.Dir)); err == nil || len(files) != 1 {
			t.Errorf("%s gave %v and left %v", name, err, files)
		}
	}
}

func TestShellCasesStillCallTheSideByTheFrozenOraclesName(t *testing.T) {
	suite := loadSuite(t, "oracle: cat\ncases:\n  - {id: pipe, shell: echo a | cat}\n")
	freeze(t, suite)
	wantVerdict(t, suite, "head", runner.Same)
	wantVerdict(t, suite, "wc", runner.Differs)
}

func TestAClockThatARuleCoversIsNotNoise(t *testing.T) {
	for _, rule := range []string{"now", "timestamp", "{preset: now, in: [stdout]}"} {
		suite := loadSuite(t, `
oracle: date -u "+old %Y-%m-%dT%H:%M:%S.000Z"
candidate: date -u "+new %Y-%m-%dT%H:%M:%S.000Z"
cases: [{id: clock, normalize: [`+rule+`]}]
`)
		freeze(t, suite)
		if report := must(Accept(t.Context(), suite, runner.Options{}, Acceptance{Reason: "r"})); report.Cases[0].Verdict != runner.Known {
			t.Errorf("%s: %+v", rule, report.Notices)
		}
	}
}
