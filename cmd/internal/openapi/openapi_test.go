package openapi

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
)

// load writes files, given as names and texts, and loads the first.
func load(t *testing.T, files ...string) (*Description, error) {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(pair[1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, files[0]))
}

func mustLoad(t *testing.T, files ...string) *Description {
	t.Helper()
	d, err := load(t, files...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// brief writes a request on one line.
func brief(r *cases.Request) string {
	words := []string{r.Method, r.Path}
	for _, group := range []struct {
		mark   string
		fields []cases.Field
	}{{"?", r.Query}, {"header ", r.Headers}, {"form ", r.Form}} {
		for _, f := range group.fields {
			words = append(words, group.mark+f.Name+"="+f.Value)
		}
	}
	for _, p := range r.Multipart {
		words = append(words, "part "+p.Name+"("+p.Filename+")="+p.Data.Text)
	}
	if r.JSON != nil {
		words = append(words, r.JSON.JSON())
	}
	if r.Body != nil {
		words = append(words, r.Body.Text)
	}
	return strings.Join(words, " ")
}

const version3 = "openapi: 3.0.3\ninfo: {title: t, version: '1'}\n"

func TestRequest(t *testing.T) {
	for _, row := range []struct{ reason, text, want string }{
		{"version 2, with a base path, a body and a joined list", `{"swagger": "2.0", "basePath": "/v1/", "paths": {"/a/{id}": {"put": {"parameters": [
			{"name": "id", "in": "path", "type": "integer", "minimum": 5, "exclusiveMinimum": true},
			{"name": "tag", "in": "query", "required": true, "type": "array", "minItems": 2, "items": {"type": "string", "enum": ["x"]}},
			{"name": "b", "in": "body", "schema": {"$ref": "#/definitions/B"}}]}}},
			"definitions": {"B": {"required": ["n"], "properties": {"n": {"type": "number", "example": 9007199254740993}, "o": {"type": "string"}}}}}`,
			`PUT /v1/a/6 ?tag=x,x {"n":9007199254740993}`},
		{"version 2, with a file", "swagger: '2.0'\npaths: {/a: {post: {parameters: [{name: note, in: formData, type: string}, {name: f, in: formData, type: file}]}}}",
			"POST /a part note()=example part f(example.txt)=example"},
		{"a server's variables, a path's parameters and an exploded list", version3 + `servers: [{url: 'https://{h}/api/{v}', variables: {h: {default: x}, v: {default: v2}}}]
paths:
  /a/{name}:
    parameters: [{name: name, in: path, example: a/b}, {name: X-Key, in: header, required: true, schema: {type: string, format: uuid}}]
    get: {parameters: [{name: n, in: query, required: true, example: [1, 2]}, {name: optional, in: query}]}`,
			"GET /api/v2/a/a%2Fb ?n=1 ?n=2 header X-Key=00000000-0000-4000-8000-000000000001"},
		{"an example wins, and is no template", version3 + `paths: {/a: {post: {requestBody: {content: {text/xml: {}, application/merge-patch+json: {examples: {one: {value: {a: '${{ x }}', $ref: y}}}}}}}}}`,
			`POST /a header Content-Type=application/merge-patch+json {"a":"$${{ x }}","$ref":"y"}`},
		{"a form", version3 + `paths: {/a: {post: {requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {code: {type: string, pattern: '^[A-Z]{2}-\d+$', minLength: 6}}}}}}}}}`,
			"POST /a form code=AA-111"},
		{"3.1, with allOf, a member that is read only, and a schema that holds itself", `openapi: 3.1.0
paths: {/a: {post: {requestBody: {content: {application/json: {schema: {allOf: [{$ref: '#/components/schemas/Tree'}, {required: [size, id, children]}]}}}}}}}
components: {schemas: {Tree: {type: object, properties: {id: {type: integer, readOnly: true}, size: {type: ['null', integer], exclusiveMinimum: 7, multipleOf: 5},
  children: {type: array, items: {$ref: '#/components/schemas/Tree'}}}}}}`,
			`POST /a {"size":10,"children":[]}`},
		{"a byte order mark and CRLF", "\ufeff" + strings.ReplaceAll(version3+"paths:\n  /a:\n    get: {}\n", "\n", "\r\n"), "GET /a"},
	} {
		d := mustLoad(t, "api.yaml", row.text)
		if got := brief(d.Operations[0].Request()); got != row.want || d.Unresolved() != nil {
			t.Errorf("%s:\n got %s %v\nwant %s", row.reason, got, d.Unresolved(), row.want)
		}
	}
}

func TestReferencesToFiles(t *testing.T) {
	d := mustLoad(t, "api.yaml", version3+"paths: {/a: {$ref: paths/a.yaml}}",
		"paths/a.yaml", "post: {requestBody: {content: {application/json: {schema: {$ref: '../types.yaml#/Note'}}}}}",
		"types.yaml", "Note: {properties: {title: {$ref: '#/Title'}}}\nTitle: {type: string, example: milk}")
	if got, want := brief(d.Operations[0].Request()), `POST /a {"title":"milk"}`; got != want || len(d.Files()) != 3 {
		t.Errorf("got %s from %v, want %s from three files", got, d.Files(), want)
	}
}

func TestReferencesToHostsAreNotFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the reference was fetched") }))
	defer server.Close()
	reference := "{$ref: '" + server.URL + "/other.yaml#/A'}"
	d := mustLoad(t, "api.yaml", version3+"paths: {/a: {post: {requestBody: {content: {application/json: {schema: "+reference+"}}}}}}")
	if d.Operations[0].Request(); len(d.Unresolved()) != 1 || !strings.Contains(d.Unresolved()[0].Error(), "api.yaml:3:") {
		t.Errorf("unresolved: %v", d.Unresolved())
	}
	if _, err := load(t, "api.yaml", version3+"paths: {/a: {get: {}}, /b: "+reference+"}"); err == nil || !strings.Contains(err.Error(), "another host") {
		t.Errorf("a path that is described elsewhere: %v", err)
	}
}

func TestBadDescriptions(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "cannot read it as OpenAPI",
		"cases: []":                          "cannot read it as OpenAPI",
		"openapi: 3.0.0\npaths: {":           "cannot read it as OpenAPI",
		version3:                             "has no operations",
		version3 + "paths: {/a: {$ref: no}}": `"no" leads nowhere`,
		version3 + "paths: {/a: {$ref: '#/paths/~1b'}, /b: {$ref: '#/paths/~1a'}}": "reference",
	} {
		if _, err := load(t, "api.yaml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestFind(t *testing.T) {
	d := mustLoad(t, "api.yaml", version3+"servers: [{url: /v1}]\npaths: {'/a/{id}': {get: {}, delete: {}}, /a/me: {get: {}}, '/a/{id}.json': {get: {}}}")
	for request, want := range map[string]string{
		"GET /v1/a/7?x=1": "GET /a/{id}", "GET /a/me/": "GET /a/me", "DELETE /a/me": "DELETE /a/{id}", "GET /a/b%2Fc": "GET /a/{id}",
		"GET /a/7.json": "GET /a/{id}.json", "PUT /a/7": "", "GET /a/7/b": "",
	} {
		method, path, _ := strings.Cut(request, " ")
		got := ""
		if o := d.Find(method, path); o != nil {
			got = o.String()
		}
		if got != want {
			t.Errorf("%s reaches %q, want %q", request, got, want)
		}
	}
}

func TestSample(t *testing.T) {
	schema, _ := codec.ParseJSONText(`{"required": ["n"], "properties": {"n": {"$ref": "#/$defs/N"}}, "$defs": {"N": {"type": "integer", "maximum": -2.5}}}`, 0)
	if got, err := Sample(schema); err != nil || got.JSON() != `{"n":-3}` {
		t.Errorf("got %s, %v", got.JSON(), err)
	}
}
