package stub

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/internal/match"
)

// Every run tries the same inputs, unless -rapid.seed asks for others.
func init() { flag.Set("rapid.seed", "1") }

func uuid(digit string) string { return strings.ReplaceAll(match.NilUUID, "0", digit) }

var anyUUID = regexp.MustCompile(`[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`)

// replayWithoutUUIDs records requests to an upstream that lists a and b and echoes
// all else, and replays them under a key that hides UUIDs and headers.
func replayWithoutUUIDs(t *testing.T, countSet string, requests ...string) *fixture {
	count := 0
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if count++; r.URL.Path == "/list" {
			body = []byte(uuid("a") + " " + uuid("b"))
		}
		fmt.Fprintf(w, "#%d %s", count, body)
	})
	server, cfg := listen(t), Config{Upstream: real.URL}
	first := beginOn(t, server, cfg, Options{Forward: true})
	for _, request := range requests {
		first.ask(request, "Content-Type", "application/json")
	}
	return beginOn(t, server, cfg, Options{Replay: first.End(), Given: []string{countSet}, Key: func(r Request) string {
		return anyUUID.ReplaceAllString(targetOf(r)+bodyText(t, r), "")
	}})
}

func TestAFixedUUIDCountsThoughTheKeyHidesIt(t *testing.T) {
	f := replayWithoutUUIDs(t, "--id="+uuid("c"), "GET /list", "DELETE /"+uuid("a"), "PUT /"+uuid("c"))
	equal(t, f.ask("DELETE /"+uuid("b")), noReply)
	equal(t, f.ask("DELETE /"+uuid("1")), noReply)
	equal(t, f.ask("PUT /"+uuid("1")), noReply)
	equal(t, f.ask("DELETE /"+uuid("a"), "X-Left-Out", uuid("b")), "200 #2")
	equal(t, f.ask("PUT /"+uuid("c")), "200 #3")
}

func TestRepliesFollowTheUUIDsThatTheClientMade(t *testing.T) {
	post := func(digit string) string { return `POST /n {"id":"` + uuid(digit) + `"}` }
	f := replayWithoutUUIDs(t, "", post("1"), post("2"), "GET /"+uuid("1"), "GET /"+uuid("2"))
	equal(t, f.ask(post("8"), "Content-Type", "application/json"), `200 #1 {"id":"`+uuid("8")+`"}`)
	equal(t, f.ask(post("9"), "Content-Type", "application/json"), `200 #2 {"id":"`+uuid("9")+`"}`)
	equal(t, f.ask("GET /"+uuid("9")), "200 #4")
	equal(t, f.ask("GET /"+uuid("9")), "200 #4")
	equal(t, f.ask("GET /"+uuid("8")), "200 #3")
}

func TestRewriteUUIDsAgreesWithARegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{uuid("a"), uuid("F")[:35], "-", "1", "x", "abcd-"})).Draw(t, "pieces")
		text := strings.Join(pieces, "")
		if got := rewriteUUIDs(text, func(string) string { return match.NilUUID }); got != anyUUID.ReplaceAllString(text, match.NilUUID) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}
