package stub

import (
	"os"
	"path/filepath"
	"testing"
)

func TestValidateRoute(t *testing.T) {
	reply := func(r Reply) Route { return Route{Match: "GET /n/{id}", Reply: r} }
	for want, route := range map[string]Route{
		"exactly one of match":          {},
		"one of match, resource and":    {Match: "/", RPC: "a.B/C"},
		"it has no path":                {Match: "GET"},
		"is not a host":                 {Match: "GET a b/c"},
		"is not a segment":              {Match: "GET /n/{id"},
		"{id} stands twice":             {Match: "GET /{id}/{id}"},
		"must come last":                {Match: "GET /{rest...}/x"},
		"use http or https":             {Match: "GET ftp://h/"},
		"is not a method such as":       {RPC: "Get"},
		"not the path of a collection":  {Resource: "GET /boxes"},
		"makes its own replies":         {Resource: "/boxes", Reply: Reply{Status: 201}},
		`item 1 has no string`:          {Resource: "/boxes", Items: []string{`{"boxID":1}`}},
		"item 2 repeats":                {Resource: "/boxes", Items: []string{`{"id":1}`, `{"id":"1"}`}},
		`belong to a "resource"`:        {Match: "/", IDField: "id"},
		"when.json":                     {Match: "/", When: When{JSON: map[string]string{"kind": "1"}}},
		"reply 2 of the sequence":       {Match: "/", Sequence: []Reply{{}, {Status: 99}}},
		"unknown RPC code":              {RPC: "a.B/C", Reply: Reply{Error: &RPCError{Code: "missing"}}},
		`"ok" is not an error`:          {RPC: "a.B/C", Reply: Reply{Error: &RPCError{Code: "ok"}}},
		"make a plain HTTP reply":       {RPC: "a.B/C", Reply: Reply{Status: 503, Messages: []string{"{}"}}},
		"only one of json, body":        reply(Reply{JSON: "1", Body: "x"}),
		"204 cannot have a body":        reply(Reply{Status: 204, Body: "x"}),
		`unknown fault "drop"`:          reply(Reply{Fault: "drop"}),
		`belong to an "rpc" route`:      reply(Reply{Messages: []string{"{}"}}),
		"write {name} in the route's":   reply(Reply{JSON: `["${{ path.name }}"]`}),
		"reads the request on its std":  reply(Reply{Handler: "echo ${{ path.id }}"}),
		"sets Content-Length itself":    reply(Reply{Headers: map[string][]string{"content-length": {"1"}}}),
		"has a line break":              reply(Reply{Headers: map[string][]string{"a": {"1\r\nb: 2"}}}),
		"is not the name of a header":   reply(Reply{Trailers: map[string][]string{"a b": {"1"}}}),
		"events cannot be compressed":   reply(Reply{Events: []Event{{}}, Headers: map[string][]string{"content-encoding": {"br"}}}),
		"no such file":                  reply(Reply{File: "testdata/absent"}),
		"testdata is not a regular fil": reply(Reply{File: "testdata"}),
	} {
		failsWith(t, route.Validate(), want)
	}
}

func TestValidateConfig(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken.proto")
	if err := os.WriteFile(broken, []byte("syntax = \"proto3\";\nmessage {"), 0o644); err != nil {
		t.Fatal(err)
	}
	typed := func(method string, messages ...string) Config {
		return Config{Protos: protos, Routes: []Route{{RPC: "test.v1.Files/" + method, Reply: Reply{Messages: messages}}}}
	}
	for want, cfg := range map[string]Config{
		`needs "proxy: true"`:      {UpstreamAnyHost: true},
		"is not a URL":             {Upstream: "localhost:9000"},
		"broken.proto:2:":          {Protos: []string{broken}},
		"test.v1.Files/Get":        typed("Gett"),
		"not a valid test.v1.File": typed("Get", `{"name":"x"}`),
		"returns one":              typed("Get", "{}", "{}"),
	} {
		failsWith(t, cfg.Validate(), want)
	}
}
