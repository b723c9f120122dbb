package runner_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/runner"
)

func TestWorkAfterTheReplyIsCompared(t *testing.T) {
	t.Parallel()
	suite := load(t, servedSides(t, "new", "")+`
defaults: {recheck: 0}
cases:
  - {id: sleeps, request: POST /later/sleep, settle: 1s}
  - {id: computes, request: POST /later/compute, requires: {os: [linux]}}
`)
	want := map[string]string{"sleeps": "differs files traffic", "computes": "differs files traffic"}
	if runtime.GOOS != "linux" {
		want["computes"] = "skipped"
	}
	expectOutcomes(t, run(t, suite, runner.Options{Jobs: 2}), want)
}

func TestAServerWithoutReuseAddrCanFollowAnother(t *testing.T) {
	t.Parallel()
	suite := load(t, servedSides(t, "new", "")+`
cases:
  - id: a
    matrix: {n: [1, 2]}
    env: {NO_REUSEADDR: "1"}
    request: GET /hang-up
    expect: {body: {equals: "http://localhost:${{ port }}/"}}
`)
	report := run(t, suite, runner.Options{Jobs: 1})
	expectOutcomes(t, report, map[string]string{"a[n=1]": "same", "a[n=2]": "same"})
	if quirks := report.Cases[0].Quirks; len(quirks) > 0 {
		t.Errorf("the oracle was held to the candidate's port: %+v", quirks)
	}
}

func TestADaemonServesInItsCommandsPlace(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	suite := load(t, fmt.Sprintf(`
oracle: {serve: [sh, -c, '"$0" >/dev/null 2>&1 &', %[1]q], env: {SERVE_AS: old}, reuse: true}
candidate: {serve: [sh, -c, '"$0" >/dev/null 2>&1 &', %[1]q], env: {SERVE_AS: new}, reuse: true}
cases: [{id: before, request: GET /self}, {id: dies, request: GET /fragile}, {id: after, request: GET /self}]
`, self))
	expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{"before": "same", "dies": "differs exit response", "after": "same"})
}

func TestWhatAReusedServerDoesBetweenCasesIsTold(t *testing.T) {
	t.Parallel()
	suite := load(t, servedSides(t, "new", ", reuse: true")+`
cases:
  - id: a
    request: {method: POST, path: /on-cue, query: {old: "${{ suite }}/cue"}}
    setup: |
      [ ${{ side }} = candidate ] || exit 0
      cd ${{ suite }} && touch cue
      until [ -s cue.pid ]; do sleep 0.02; done
      kill -9 "$(cat cue.pid)"
  - {id: b, request: GET /self}
`)
	report := run(t, suite, runner.Options{})
	expectOutcomes(t, report, map[string]string{"a": "same", "b": "same"})
	for _, deed := range []string{"called the stub", "changed a file", "ended (signal SIGKILL)"} {
		if want := "the oracle's reused server " + deed + ` after the case "a"`; !strings.Contains(fmt.Sprint(report.Notices), want) {
			t.Errorf("no notice says %q: %v", want, report.Notices)
		}
	}
}

func TestAReusedServersLogHoldsNoSecretOfAnEarlierCase(t *testing.T) {
	t.Parallel()
	suite := load(t, servedSides(t, "new", ", reuse: true")+`
cases:
  - {id: login, request: POST /login, capture: {token: {json: $.token, secret: true}}}
  - {id: dies, request: GET /fragile}
`)
	report := run(t, suite, runner.Options{})
	expectOutcomes(t, report, map[string]string{"login": "same", "dies": "differs exit response"})
	if log := report.Cases[1].Oracle.Log + report.Cases[1].Candidate.Log; strings.Contains(log, "token-of") {
		t.Errorf("the log shows a token: %s", log)
	}
}

func TestStateThatCannotBeRead(t *testing.T) {
	t.Parallel()
	suite := load(t, `
oracle: [sh, -c, 'eval "$OLD"']
candidate: [sh, -c, 'eval "$NEW"']
defaults: {observe: {rows: 'cat "$TMPDIR/db"'}, env: {OLD: 'echo a > "$TMPDIR/db"', NEW: 'echo a > "$TMPDIR/db"'}}
cases:
  - {id: candidate-stores-nothing, env: {NEW: ":"}}
  - {id: oracle-stores-nothing, env: {OLD: ":"}}
  - {id: no-such-tool, observe: {rows: '[ ${{ side }} = oracle ] || no-such-tool'}}
  - id: not-yet
    steps:
      - {shell: 'cd "$TMPDIR"; if [ -e tried ]; then sh; fi; touch tried', eventually: 1m, expect: {state: {rows: {contains: [a]}}}}
`)
	expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{
		"candidate-stores-nothing": "differs state", "oracle-stores-nothing": "error", "no-such-tool": "error", "not-yet": "same",
	})
}

func TestALocationUnderEachSidesBasePathIsNoDifference(t *testing.T) {
	t.Parallel()
	redirector := func(who string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Location", r.FormValue(who)) }))
		t.Cleanup(server.Close)
		return server.URL
	}
	before, after := redirector("old"), redirector("new")
	for _, row := range []struct{ reason, oldBase, newBase, old, new, want string }{
		{"each under its own base", "/v1", "/api/v2/", "/v1/n?a", "/api/v2/n?a", "same"},
		{"the oracle has no base", "", "/v2", "/n", "/v2/n", "same"},
		{"the candidate has none", "/v1", "", "/v1/n", "/n", "same"},
		{"equal text stays equal", "", "/v2", "/v2/n", "/v2/n", "same"},
		{"another resource", "/v1", "/v2", "/v1/n", "/v2/m", "differs response"},
		{"the candidate forgets its base", "/v1", "/v2", "/v1/n", "/n", "differs response"},
		{"a base is whole segments", "/v1", "/v2", "/v1x", "/v2x", "differs response"},
	} {
		suite := load(t, fmt.Sprintf("oracle: %s\ncandidate: %s\ncases: [{id: a, request: {path: /, query: {old: %q, new: %q}}}]",
			before+row.oldBase, after+row.newBase, row.old, row.new))
		if got := outcomes(run(t, suite, runner.Options{}))["a"]; got != row.want {
			t.Errorf("%s: %s, want %s", row.reason, got, row.want)
		}
	}
}

func TestAConversationsIDIsLeftOutUntilItIsKnown(t *testing.T) {
	t.Parallel()
	ask := `, ask: {request: {method: POST, path: /chat, json: {say: "${{ input }}", in: {thread: "${{ thread }}"}}}, capture: {thread: {header: Thread}}}`
	suite := load(t, servedSides(t, "new", ask)+`
cases:
  - id: turns
    steps:
      - {input: one, expect: {answer: {equals: '{"say":"one","in":{}}'}}}
      - {input: two, expect: {answer: {json: {$.in.thread: t1}}}}
      - {input: three, expect: {answer: {json: {$.in.thread: t1}}}}
`)
	expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{"turns": "same"})
}

func TestAServerThatLeavesNothingBehindIsNotWaitedFor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a daemon is left")
	}
	suite := load(t, "oracle: {serve: echo usage}\ncandidate: {serve: 'true'}\ncases: [{id: a, request: GET /}]")
	if r := run(t, suite, runner.Options{}).Cases[0]; !strings.Contains(r.Reason, "ended before it was ready (exit 0)") || !strings.Contains(r.Reason, "usage") {
		t.Errorf("%s: %s", r.Verdict, r.Reason)
	}
}

func TestThePortIsMasked(t *testing.T) {
	t.Parallel()
	suite := load(t, servedSides(t, "new", ", reuse: true")+`cases: [{id: a, steps: [{request: GET /self}, {shell: 'echo "port $PORT"'}]}]`)
	expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{"a": "same"})
}

func TestTheFirstFilesOfReusedServersAreCompared(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct {
		reason, write, more string
		told                bool
	}{
		{"other content", `echo $SERVE_AS > key`, "", true},
		{"only the surroundings differ", `echo $PWD $PORT > key`, "", false},
		{"a rule ignores the file", `echo $SERVE_AS > key`, "normalize: [{ignore_files: key}]", false},
	} {
		suite := load(t, fmt.Sprintf(`
oracle: {serve: [sh, -c, '%[2]s; exec "$0"', %[1]q], env: {SERVE_AS: old}, reuse: true}
candidate: {serve: [sh, -c, '%[2]s; exec "$0"', %[1]q], env: {SERVE_AS: new}, reuse: true}
cases: [{id: a, request: GET /self, %[3]s}]
`, self, row.write, row.more))
		report := run(t, suite, runner.Options{})
		expectOutcomes(t, report, map[string]string{"a": "same"})
		if strings.Contains(fmt.Sprint(report.Notices), "different files as they started (key)") != row.told {
			t.Errorf("%s: %v", row.reason, report.Notices)
		}
	}
}
