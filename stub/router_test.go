package stub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
)

func TestMatch(t *testing.T) {
	for _, tc := range []struct{ reason, match, request, body, want string }{
		{"a name takes one segment, unescaped", "GET /n/{id}", "GET /n/a%2Fb", "${{ path.id }}", "200 a/b"},
		{"a name does not take two", "GET /n/{id}", "GET /n/a/b", "x", noReply},
		{"a name is not empty", "GET /n/{id}", "GET /n/", "x", noReply},
		{"a name may be part of a segment", "POST /jobs/{id}:cancel", "POST /jobs/7:cancel", "${{ path.id }}", "200 7"},
		{"dots take the rest", "GET /f/{rest...}", "GET /f/a/b", "${{ path.rest }}", "200 a/b"},
		{"a star stays in its segment", "GET /f/*.json", "GET /f/a/b.json", "x", noReply},
		{"two stars do not", "GET /f/**", "GET /f/a/b.json", "x", "200 x"},
		{"a final slash counts", "GET /n", "GET /n/", "x", noReply},
		{"the root is not a prefix", "GET /", "GET /n", "x", noReply},
		{"no method is any method", "/n", "PATCH /n", "x", "200 x"},
		{"the method counts", "GET /n", "POST /n", "x", noReply},
		{"HEAD is a GET without the body", "GET /n", "HEAD /n", "x", "200"},
		{"a query in the pattern is a condition", "GET /n?a=1", "GET /n?b=2&a=1", "x", "200 x"},
		{"and must hold", "GET /n?a=1", "GET /n?a=2", "x", noReply},
		{"a host must be named", "GET api.test/n", "GET /n", "x", noReply},
		{"a variable is expanded", "GET /n/${{ who }}", "GET /n/a%20*", "x", "200 x"},
		{"but is no wildcard", "GET /n/${{ who }}", "GET /n/a%20b", "x", noReply},
		{"what a client left out is empty", "GET /n", "GET /n", "[${{ query.q }}${{ header.x }}]", "200 []"},
		{"a client's value is not expanded again", "GET /n", "GET /n?q=$%7B%7Bwho%7D%7D", "${{ query.q }}", "200 ${{who}}"},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			vars := func(name string) (*Value, bool) { return codec.NewString("a *"), name == "who" }
			f := begin(t, Config{Routes: []Route{{Match: tc.match, Reply: Reply{Body: tc.body}}}}, Options{Vars: vars})
			equal(t, f.ask(tc.request), tc.want)
			equal(t, f.take()[0].Unanswered, tc.want == noReply)
		})
	}
}

func TestHostHeaderIsRecordedOnlyWhenChosen(t *testing.T) {
	f := serveRoutes(t, Route{Match: "GET *.api.test/n", Reply: Reply{Body: "${{ header.host }}"}})
	equal(t, f.ask("GET /n", "Host", "eu.api.test:8080", "User-Agent", ""), "200 eu.api.test:8080")
	equal(t, f.ask("GET /n", "User-Agent", ""), noReply)
	requests := f.take()
	equal(t, requests[0].Header, []Field{{Name: "host", Value: "eu.api.test:8080"}})
	equal(t, requests[1].Header, nil)
}

func TestWhen(t *testing.T) {
	f := serveRoutes(t,
		Route{Match: "/n", When: When{Query: map[string]string{"page": "2"}}, Reply: Reply{Body: "query"}},
		Route{Match: "/n", When: When{Headers: map[string]string{"x-key": "k"}}, Reply: Reply{Body: "header"}},
		Route{Match: "/n", When: When{JSON: map[string]string{"$.items[*].n": "1.0"}}, Reply: Reply{Body: "json"}},
		Route{Match: "/n", Reply: Reply{Body: "other"}},
	)
	equal(t, f.ask("GET /n?page=2"), "200 query")
	equal(t, f.ask("GET /n?page=3", "X-Key", "k"), "200 header")
	equal(t, f.ask(`POST /n {"items":[{"n":0},{"n":1}]}`), "200 json")
	equal(t, f.ask(`POST /n {"items":[{"n":1}]}`, "Content-Type", "application/x-www-form-urlencoded"), "200 json")
	equal(t, f.ask(`POST /n {"items":[{"n":"1"}]}`), "200 other")
	equal(t, f.ask(`POST /n {broken`), "200 other")
}

func TestTemplateKeepsValuesData(t *testing.T) {
	f := serveRoutes(t, Route{Match: "POST /n", Reply: Reply{
		Headers: map[string][]string{"x-echo": {"${{ json.s }}"}},
		JSON:    `{"n": "${{ json.a.list[1] }}", "text": "<${{ json.s }}>", "absent": "${{ json.z }}"}`,
	}})
	client, base := f.client("http1")
	reply, body := roundTrip(t, client, newRequest(t, base, `POST /n {"a":{"list":[0,9007199254740993]},"s":"\"\r\nX-Added: 1"}`))
	equal(t, body, `{"n":9007199254740993,"text":"<\"\r\nX-Added: 1>","absent":null}`)
	equal(t, reply.Header.Get("X-Echo"), `"  X-Added: 1`)
}

func TestSequenceAndStateStartAfresh(t *testing.T) {
	cfg := Config{Routes: []Route{
		{Match: "GET /flaky", Reply: Reply{Body: "up"}, Sequence: []Reply{{Status: 503, Body: "down"}, {}}},
		{Match: "GET /door", When: When{State: "start"}, Reply: Reply{Body: "shut"}},
		{Match: "GET /door", When: When{State: "open"}, Reply: Reply{Body: "open"}},
		{Match: "PUT /door/{to}", Reply: Reply{Status: 204, SetState: "${{ path.to }}"}},
	}}
	server := listen(t)
	for range 2 {
		f := beginOn(t, server, cfg, Options{})
		var got []string
		for _, line := range []string{"GET /flaky", "GET /flaky", "GET /flaky", "GET /door", "PUT /door/open", "GET /door"} {
			got = append(got, f.ask(line))
		}
		equal(t, got, []string{"503 down", "200 up", "200 up", "200 shut", "204", "200 open"})
		f.End()
	}
}

func TestNearestRoute(t *testing.T) {
	f := serveRoutes(t,
		Route{Match: "GET /v1/users"},
		Route{Match: "GET /v1/notes/{id}"},
		Route{Match: "POST /v1/notes", When: When{Headers: map[string]string{"x-key": "k"}}},
		Route{RPC: "a.B/C"},
	)
	for request, want := range map[string]string{
		"GET /v1/note/a-long-identifier": "GET /v1/notes/{id}",
		"DELETE /v1/users":               "GET /v1/users",
		"POST /v1/notes":                 "POST /v1/notes (when.headers wants another x-key)",
		"POST /a.B/C text":               "rpc a.B/C (the method or content type is not that of Connect, gRPC or gRPC-Web)",
	} {
		equal(t, f.ask(request), noReply)
		equal(t, f.take()[0].Nearest, want)
	}
}

func TestFileChosenByClientStaysInItsFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "public"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"public/a.json": "${{ kept }}", "private": "no"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	f := serveRoutes(t, Route{Match: "GET /f/{name}", Reply: Reply{File: dir + "/public/${{ path.name }}"}})
	equal(t, f.ask("GET /f/a.json"), "200 ${{ kept }}")
	equal(t, f.ask("GET /f/b.json"), "404")
	equal(t, f.ask("GET /f/..%2Fprivate"), "404")
	equal(t, len(f.take()), 3)
}

func TestResource(t *testing.T) {
	f := serveRoutes(t,
		Route{Resource: "/boxes", IDField: "boxID", Items: []string{`{"boxID":"b09"}`}, Template: `{"state":"new","url":"/boxes/${{ id }}"}`},
		Route{Resource: "/users/{user}/keys", Items: []string{`{"id":7}`}},
		Route{Resource: "/jobs", Template: `{"id":"job-${{ id }}"}`},
		Route{Match: "POST /boxes/{id}", Reply: Reply{Body: "later route"}},
	)
	for _, step := range [][2]string{
		{"GET /boxes", `200 [{"boxID":"b09"}]`},
		{`POST /boxes {"size":{"w":1,"h":2}}`, `201 {"boxID":"b10","state":"new","url":"/boxes/b10","size":{"w":1,"h":2}}`},
		{`PATCH /boxes/b10 {"url":null,"size":{"h":3},"boxID":"x"}`, `200 {"boxID":"b10","state":"new","size":{"w":1,"h":3}}`},
		{`PUT /boxes/b09 {"state":"old"}`, `200 {"boxID":"b09","state":"old"}`},
		{"DELETE /boxes/b10", "204"},
		{"GET /boxes/b10", `404 {"message":"not found"}`},
		{`POST /boxes {"boxID":"b09"}`, `409 {"message":"the id is taken"}`},
		{"POST /boxes [1]", `400 {"message":"the body is not a JSON object"}`},
		{"POST /boxes", `201 {"boxID":"b11","state":"new","url":"/boxes/b11"}`},
		{"POST /boxes/b11", "200 later route"},
		{"POST /users/a/keys {}", `201 {"id":8}`},
		{"GET /users/b/keys", `200 [{"id":7}]`},
		{"POST /jobs {}", `201 {"id":"job-1"}`},
		{"GET /jobs/job-1", `200 {"id":"job-1"}`},
	} {
		equal(t, step[0]+": "+f.ask(step[0]), step[0]+": "+step[1])
	}
}

func TestHandler(t *testing.T) {
	f := serveRoutes(t,
		Route{Match: "POST /echo/{id}", Reply: Reply{Status: 202, Handler: `printf '{"set_state":"seen","json":'; cat; printf '}'`}},
		Route{Match: "GET /state", When: When{State: "seen"}, Reply: Reply{Handler: "#!/usr/bin/env sh -e\necho '{\"events\":[\"a\"]}'"}},
	)
	equal(t, f.ask(`POST /echo/7?a=1&a=2 {"t":"${{ x }}"}`, "User-Agent", ""),
		`202 {"method":"POST","origin":"","path":"/echo/7","params":{"id":"7"},"query":{"a":["1","2"]},`+
			`"headers":{"content-length":"16","content-type":"application/json"},"state":"start",`+
			`"json":{"t":"${{ x }}"},"body":"{\"t\":\"${{ x }}\"}"}`)
	equal(t, f.ask("GET /state"), "200 data: a")
	equal(t, len(f.take()), 2)
}

// Both sides would get the same 500, so only an error keeps the case from passing.
func TestFaultsOfTheSuiteAreErrors(t *testing.T) {
	for want, route := range map[string]Route{
		"exit status 3: oops":       {Match: "/", Reply: Reply{Handler: "echo oops >&2; exit 3"}},
		"print one object":          {Match: "/", Reply: Reply{Handler: "echo hello"}},
		`unknown key "staus"`:       {Match: "/", Reply: Reply{Handler: `echo '{"staus":1}'`}},
		"status 7 is not between":   {Match: "/", Reply: Reply{Handler: `echo '{"status":7}'`}},
		"no such file":              {Match: "/", Reply: Reply{Handler: `echo '{"file":"absent"}'`}},
		"inReply":                   {Match: "/", Reply: Reply{Body: "${{ inReply }}"}},
		"inMatch":                   {Match: "/${{ inMatch }}"},
		"inWhen":                    {Match: "/", When: When{Query: map[string]string{"a": "${{ inWhen }}"}}},
		`route "rpc a.B/C": messag`: {RPC: "a.B/C", Reply: Reply{JSON: `{"named":1}`}},
	} {
		t.Run(want, func(t *testing.T) {
			f := serveRoutes(t, route)
			equal(t, f.ask("POST /"+route.RPC, "Content-Type", "application/proto")[:3], "500")
			requests, err := f.Take()
			failsWith(t, err, want)
			equal(t, len(requests), 1)
		})
	}
}
