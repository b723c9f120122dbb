package runner_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

func noticeOf(report *runner.Report, kind string) (runner.Notice, bool) {
	if i := slices.IndexFunc(report.Notices, func(n runner.Notice) bool { return n.Kind == kind }); i >= 0 {
		return report.Notices[i], true
	}
	return runner.Notice{}, false
}

func TestAgreementOnAStatus(t *testing.T) {
	server := func() string {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			status, _ := strconv.Atoi(r.URL.Path[1:])
			w.WriteHeader(status)
			io.WriteString(w, "text")
		}))
		t.Cleanup(s.Close)
		return s.URL
	}
	sides := fmt.Sprintf("oracle: %s\ncandidate: %s\n", server(), server())
	for _, row := range []struct {
		reason, keys string
		verdict      runner.Verdict
		bothFailed   bool
		outage       string
	}{
		{"a redirect is no failure", "request: GET /302", runner.Same, false, ""},
		{"a refusal is told", "request: GET /401", runner.Same, true, ""},
		{"a recorded refusal is not", "request: GET /401, recorded: {status: 401}", runner.Same, false, ""},
		{"the login has expired", "request: GET /401, recorded: {status: 200}", runner.Error, false, ""},
		{"both programs fail on the input", "request: GET /500", runner.Same, true, "status 500"},
		{"neither service was reached", "request: GET /503", runner.Error, false, ""},
		{"both services limit the rate", "request: GET /429", runner.Error, false, ""},
		{"the case is about the limit", "request: GET /429, expect: {status: 429}", runner.Same, false, ""},
	} {
		r := run(t, load(t, sides+"cases: [{id: a, "+row.keys+"}]"), runner.Options{}).Cases[0]
		if r.Verdict != row.verdict || r.BothFailed != row.bothFailed || r.Outage != row.outage {
			t.Errorf("%s: got %s (%s), both failed %t, outage %q", row.reason, r.Verdict, r.Reason, r.BothFailed, r.Outage)
		}
	}
}

func TestAnUnavailableServiceFailsAStrictRun(t *testing.T) {
	for outage, want := range map[string]int{"status 503": 1, "status 500": 0} {
		report := &runner.Report{Run: runner.RunInfo{Strict: true}, Cases: []*runner.Result{{ID: "a", Verdict: runner.Same, BothFailed: true, Outage: outage}}}
		report.Tally()
		if notice, found := noticeOf(report, "outage"); !found || report.ExitCode() != want {
			t.Errorf("%s: exit %d with the notice %+v", outage, report.ExitCode(), notice)
		}
	}
}

func TestOneNoticeSumsUpEquivalences(t *testing.T) {
	number := normalize.Hidden{Rule: normalize.BuiltIn, Reason: "number spelling", Channel: "response", Path: "$.n", Oracle: "15000", Candidate: "15000.0"}
	rule := normalize.Hidden{Rule: "uuid", Reason: "minted"}
	report := &runner.Report{Cases: []*runner.Result{
		{ID: "a", Verdict: runner.Same, Hidden: []normalize.Hidden{rule, number, number}},
		{ID: "b", Verdict: runner.Same, Hidden: []normalize.Hidden{number}},
	}}
	// A merge tallies again.
	report.Tally()
	report.Tally()
	want := "\nnumber spelling in 2 cases, as in a, response $.n: oracle 15000, candidate 15000.0"
	if len(report.Notices) != 1 || !strings.HasSuffix(report.Notices[0].Text, want) || strings.Contains(report.Notices[0].Text, "minted") || report.ExitCode() != 0 {
		t.Errorf("got %+v", report.Notices)
	}
}
