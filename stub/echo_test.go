package stub

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"testing"
)

func TestRepliesFollowAnyIDThatTheClientMade(t *testing.T) {
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s job_from_server job_recorded1x at=1798613900", r.URL.Path, body, r.Header.Get("X-Request-Id"))
	})
	server, cfg := listen(t), Config{Upstream: real.URL}
	first := beginOn(t, server, cfg, Options{Forward: true})
	first.ask(`POST /n {"id":"job_recorded1","at":1798613900}`, "Content-Type", "application/json", "X-Request-Id", "AAAA+bbb/c==")
	first.ask("GET /job_recorded1")
	first.ask("GET /job_from_server")
	masked := regexp.MustCompile(`job_\w+|\d{10}`)
	f := beginOn(t, server, cfg, Options{Replay: first.End(), Key: func(r Request) string {
		return masked.ReplaceAllString(targetOf(r)+bodyText(t, r), "")
	}})

	// A longer word, a time and an id of the upstream's own all stay.
	const rest = " job_from_server job_recorded1x at=1798613900"
	equal(t, f.ask(`POST /n {"id":"job_live_and_longer","at":1798613999}`, "Content-Type", "application/json", "X-Request-Id", "ZZZZ+yyy/x=="),
		`200 /n {"id":"job_live_and_longer","at":1798613900} ZZZZ+yyy/x==`+rest)
	equal(t, f.ask("GET /job_live_and_longer"), "200 /job_live_and_longer  "+rest)
	equal(t, f.ask("GET /job_a_wrong_one"), "200 /job_from_server  "+rest)
}
