package schema

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/lockstep/lockstep/cases"
)

// compile also holds the schema against the meta-schema of its draft.
func compile(t *testing.T, name string) *jsonschema.Schema {
	t.Helper()
	var text bytes.Buffer
	if err := Write(&text, name); err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(&text)
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(name, document); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

// validate reads YAML as an editor would, with scalars of their YAML types.
func validate(t *testing.T, schema *jsonschema.Schema, text []byte) error {
	t.Helper()
	var value any
	if err := yaml.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	if value, err = jsonschema.UnmarshalJSON(bytes.NewReader(encoded)); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(value)
}

func load(t *testing.T, dir string, text []byte) error {
	t.Helper()
	path := filepath.Join(dir, "lockstep.yaml")
	if err := os.WriteFile(path, text, 0o666); err != nil {
		t.Fatal(err)
	}
	// On ext4, writing over a file is far slower than making it anew.
	defer os.Remove(path)
	_, err := cases.Load(path)
	return err
}

func TestSchemaAndLoaderAgree(t *testing.T) {
	type row struct {
		reason, suite string
		valid         bool
	}
	one := func(keys string) string { return "cases: [{id: a, " + keys + "}]" }
	rows := []row{
		{"scalars are taken as typed", one("args: [010, no, ~, 1.10], env: {A: 1, B: null}"), true},
		{"a list may be one string", one("tags: smoke, pass_env: HOME"), true},
		{"null clears a default", "defaults: {timeout: 2s, stub: {}}\n" + one("timeout: null, stub: null"), true},
		{"short forms", one("steps: [{request: GET /x}, {send: tools/list}, {args: [], signal: {name: INT, after: 1}, tty: [stdout]}]"), true},
		{"a place for anchors", "x-shared: &a {A: b}\n" + one("env: *a"), true},
		{"a synonym of a severity", one("severity: important"), true},
		{"sizes with units", "limits: {output_bytes: 64MiB, depth: 10}\n" + one("args: []"), true},
		{"a bare expectation", one("expect: {exit: [0, timeout], stdout: hi, files: {a: {absent: true}}}"), true},
		{"a misspelt key", one("stdn: x"), false},
		{"a misspelt key deep down", one("stub: {routes: [{match: GET /, wen: {}}]}"), false},
		{"a misspelt suite key", "oracel: x\n" + one("args: []"), false},
		{"no id", "cases: [{args: []}]", false},
		{"an id in the defaults", "defaults: {id: x}\n" + one("args: []"), false},
		{"args that are no list", one("args: a b"), false},
		{"an unknown family", one("family: fast"), false},
		{"an unknown preset", one("normalize: [clock]"), false},
		{"an unknown fault", one("stub: {routes: [{match: GET /, fault: melt}]}"), false},
		{"a signal must say when", one("signal: INT"), false},
		{"how a step ended", one("steps: [{args: [], recorded: {exit: INT}}, {request: GET /, recorded: {status: 404}}]"), true},
		{"no repeat at all", one("repeat: 0"), false},
	}
	for _, preset := range mappings()["rule"].Properties["preset"].AnyOf[0].Enum {
		rows = append(rows, row{"the preset " + preset, one("normalize: [" + preset + "]"), true})
	}
	schema := compile(t, "suite")
	for _, test := range rows {
		if err := load(t, t.TempDir(), []byte(test.suite)); (err == nil) != test.valid {
			t.Errorf("%s: the loader says %v", test.reason, err)
		}
		if err := validate(t, schema, []byte(test.suite)); (err == nil) != test.valid {
			t.Errorf("%s: the schema says %v", test.reason, err)
		}
	}
}

// TestWhatLoadsIsValid gives each key values of every form, so that an editor
// never marks a suite that works, nor offers a form that does not.
func TestWhatLoadsIsValid(t *testing.T) {
	inCase := func(keys string) string { return "cases: [{id: a, matrix: {m: [1]}, " + keys + "}]" }
	inSuite := func(keys string) string { return keys + "\ncases: [{id: a}]" }
	inRoute := func(keys string) string { return inCase("stub: {routes: [{match: GET /, " + keys + "}]}") }
	places := map[string]string{
		"suite": inSuite("KEY"), "limits": inSuite("limits: {KEY}"), "gate": inSuite("gate: {KEY}"),
		"side": inSuite("oracle: {serve: x, KEY}"), "ask": inSuite("oracle: {command: x, ask: {shell: '${{ input }}', KEY}}"),
		"case": inCase("KEY"), "step": inCase("steps: [{KEY}]"), "requires": inCase("requires: {KEY}"),
		"file": inCase("files: {f: {KEY}}"), "signal": inCase("signal: {name: INT, KEY}"),
		"capture": inCase("capture: {c: {json: $.a, KEY}}"), "rule": inCase("normalize: [{KEY}]"),
		"request": inCase("request: {path: /, KEY}"), "rpc": inCase("rpc: {method: a.B/C, KEY}"), "send": inCase("send: {method: a, KEY}"),
		"stub": inCase("stub: {KEY}"), "route": inRoute("KEY"), "when": inRoute("when: {KEY}"), "event": inRoute("events: [{KEY}]"),
		"expect": inCase("expect: {KEY}"), "text": inCase("expect: {stdout: {KEY}}"),
		"traffic": inCase("expect: {traffic: {KEY}}"), "judge": inCase("expect: {judge: {command: x, KEY}}"),
	}
	values := []string{
		"null", "true", "0", "1", "201", "1.5", "2s", "now", `""`, `"$.a"`, `"GET /a"`, `"${{ m }}"`,
		"[]", "[1]", "[stdout]", "[null]", "[{}]", "{}", "{a: 1}", "{a: null}", "{a: [1]}", "{a: {}}", "{text: a}",
	}
	schema, mappings := compile(t, "suite"), mappings()
	dir := t.TempDir()
	for name, place := range places {
		loaded := 0
		for key := range mappings[name].Properties {
			for _, value := range values {
				text := []byte(strings.Replace(place, "KEY", key+": "+value, 1))
				if err := load(t, dir, text); err != nil {
					if wrongForm := strings.Contains(err.Error(), " but found a "); wrongForm && validate(t, schema, text) == nil {
						t.Errorf("the schema offers a form that the loader refuses, %s.%s: %s", name, key, value)
					}
					continue
				}
				loaded++
				if validate(t, schema, text) != nil {
					t.Errorf("the schema refuses %s.%s: %s", name, key, value)
				}
			}
		}
		if loaded == 0 {
			t.Errorf("nothing loads in %s", place)
		}
	}
}

// TestTheRepositorysSuitesAreValid covers the examples, the loader's own test
// data, and the files that they include.
func TestTheRepositorysSuitesAreValid(t *testing.T) {
	suiteSchema, casesSchema := compile(t, "suite"), compile(t, "cases")
	checked := 0
	check := func(schema *jsonschema.Schema, path string) {
		if strings.HasSuffix(path, ".csv") {
			return
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		parts := [][]byte{text}
		if strings.HasSuffix(path, ".jsonl") {
			parts = bytes.Split(text, []byte("\n"))
		}
		for _, part := range parts {
			if err := validate(t, schema, part); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		checked++
	}
	t.Chdir("../../..")
	for _, root := range []string{"examples", "cases/testdata"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".yaml") {
				return err
			}
			suite, err := cases.Load(path)
			if err != nil {
				return nil // Not every YAML file is a suite.
			}
			check(suiteSchema, path)
			seen := map[string]bool{path: true}
			for _, c := range suite.Cases {
				if !seen[c.Position.File] {
					seen[c.Position.File] = true
					check(casesSchema, c.Position.File)
				}
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
	if checked == 0 {
		t.Error("found no suite")
	}
}

func TestEachMeaningBelongsToAKeyOfTheReport(t *testing.T) {
	root := reportSchema()
	types := maps.Clone(root.Definitions)
	types["Document"] = root
	for id := range meanings {
		name, key, _ := strings.Cut(id, ".")
		if types[name] == nil || types[name].Properties[key] == nil {
			t.Errorf("the report has no %s", id)
		}
	}
	if err := validate(t, compile(t, "report"), []byte(`{"version": 1, "cases": []}`)); err == nil {
		t.Error("a report without its run is valid")
	}
}
