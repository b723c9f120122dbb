package baseline

import (
	"fmt"
	"hash/crc64"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

func TestTheGateDecidesAboutModelsThatVary(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		model := strings.Split(r.URL.Path, "/")[1]
		if requests.Add(1)%50 == 0 || model == "busy" {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		answer, tokens, wrongIn100 := "right", 10, uint64(8)
		switch model {
		case "worse":
			wrongIn100 = 25
		case "costly":
			tokens = 200
		}
		if crc64.Checksum([]byte(r.URL.String()), crc64.MakeTable(crc64.ECMA))%100 < wrongIn100 {
			answer = "wrong"
		}
		fmt.Fprintf(w, `{"text": %q, "tokens": %d}`, answer, tokens)
	}))
	defer server.Close()
	for _, test := range []struct {
		model          string
		probes         int
		want, mentions string
	}{
		{"equal", 800, Promote, "within the margin"},
		{"worse", 800, Hold, "worse than the margin"},
		{"costly", 800, Hold, "In tokens, the challenger takes 20x"},
		{"equal", 10, Blocked, "too few cases"},
		{"busy", 10, Blocked, "An error left no fair comparison in 10 cases"},
	} {
		dir, rows := t.TempDir(), "id,question\n"
		for i := range test.probes {
			rows += fmt.Sprintf("p%d,question %d\n", i, i)
		}
		write(t, filepath.Join(dir, "probes.csv"), rows)
		write(t, filepath.Join(dir, defaultSuite), fmt.Sprintf(`
x-side: &side
  retry: {times: 3}
  ask: {request: {path: /ask, query: {q: "${{ input }}"}}, answer: $.text, metrics: {tokens: $.tokens}}
oracle: {<<: *side, url: %[1]s/champion}
candidate: {<<: *side, url: %[1]s/%[2]s}
gate: {margins: {functional: 0.05}, budgets: {tokens: 1.1}, min_cases: {safety: 0, quality: 0, edge: 0}}
cases:
  - {id: "${{ row.id }}", matrix: {row: {rows: probes.csv}}, input: "${{ row.question }}", expect: {answer: right}}
`, server.URL, test.model))
		suite := must(cases.Load(dir))
		d := Decide(suite, must(Gather(t.Context(), suite, runner.Options{})))
		if reasons := strings.Join(d.Reasons, "\n"); d.Decision != test.want || !strings.Contains(reasons, test.mentions) {
			t.Errorf("%s on %d probes: %s, want %s and %q:\n%s", test.model, test.probes, d.Decision, test.want, test.mentions, reasons)
		}
	}
}
