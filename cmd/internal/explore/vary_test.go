package explore

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/runner"
)

const everyKindOfInput = `
oracle: "true"
candidate: "false"
cases:
  - id: command
    matrix: {n: [3]}
    args: [get, "${{ stub }}/a", "--limit=${{ n }}", "$${{ x }}"]
    stdin: "url ${{ stub }}\nn 1\n"
    files: {data.json: "{\"a\": [1, \"x\"]}\n", prepare.py: "pass\n", tool: "#!/bin/sh\n"}
    fixtures: fixture
    setup: python3 prepare.py
    cleanup: "true"
  - {id: script, shell: "true | cat", stdin: {base64: /wA=}}
  - {id: request, request: {method: POST, path: "/a?n=1&s=x", json: {id: 1, tags: [a], on: true}}}
  - {id: form, request: {method: POST, path: /a, form: {a: "1", b: x}}}
  - {id: send, steps: [{send: {method: m, params: {a: 1.5}}}, {input: hello}]}
`

// invented returns cases that are made from a suite without running any.
func invented(t *testing.T, suite *cases.Suite, count int) (list []*cases.Case) {
	s := &search{corpus: newCorpus(), tried: map[digest]bool{}}
	for _, c := range suite.Cases {
		if !s.addSeed(suite, c, &runner.Result{}, 0) {
			t.Fatalf("%s is no seed", c.ID)
		}
	}
	for _, sd := range s.seeds {
		sd.help = &help{flags: parseFlags("  -k, --key=K  a key\n")}
	}
	for n := range count {
		if in := s.invent(uint64(n)); in != nil {
			list = append(list, in.toCase(fmt.Sprint(in.seed.c.ID, "/", n), 0))
		}
	}
	return list
}

func TestInventedCasesCanBeWrittenAndReadBack(t *testing.T) {
	t.Parallel()
	suite := load(t, map[string]string{"lockstep.yaml": everyKindOfInput, "fixture/d/f.txt": "a\n"})
	list := invented(t, suite, 600)
	for _, name := range []string{"found.yaml", "found.json"} {
		path := filepath.Join(suite.Dir, name)
		data, err := suite.Export(path, list, nil)
		if err == nil {
			err = os.WriteFile(path, data, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		back, err := cases.Load(path)
		if err != nil {
			t.Fatalf("%.2000v", err)
		}
		for i, c := range list {
			if diff := cmp.Diff(given(c), given(back.Cases[i])); diff != "" {
				t.Fatalf("%s in %s (-invented +read):\n%.2000s", c.ID, name, diff)
			}
		}
	}
}

// given lists what a case gives to a side.
func given(c *cases.Case) (list []string) {
	for _, step := range c.Steps {
		list = append(list, fmt.Sprintf("%q %q %q", step.Args, step.Stdin.Text, step.Stdin.Bytes))
		values := []*codec.Value{step.Input}
		if r := step.Request; r != nil {
			list, values = append(list, fmt.Sprintf("%q %q %q", r.Path, r.Query, r.Form)), append(values, r.JSON)
		}
		if step.Send != nil {
			values = append(values, step.Send.Params)
		}
		for _, v := range values {
			if v != nil {
				list = append(list, v.JSON())
			}
		}
	}
	for _, file := range c.Files {
		list = append(list, fmt.Sprintf("%s %q %q", file.Path, file.Data.Text, file.Data.Bytes))
	}
	return list
}

func TestScriptsAreNeverVaried(t *testing.T) {
	t.Parallel()
	suite := load(t, map[string]string{"lockstep.yaml": everyKindOfInput, "fixture/d/f.txt": "a\n"})
	var all strings.Builder
	for _, c := range invented(t, suite, 8000) {
		all.WriteString(strings.Join(given(c), "\n"))
		switch {
		case strings.HasPrefix(c.ID, "command"):
			if c.Setup != "python3 prepare.py" || c.Cleanup != "true" || c.Files[1].Data.Text != "pass\n" || c.Files[2].Data.Text != "#!/bin/sh\n" {
				t.Fatalf("%s: %+v", c.ID, c)
			}
		case strings.HasPrefix(c.ID, "script") && c.Steps[0].Shell != "true | cat":
			t.Fatalf("%s: %+v", c.ID, c.Steps)
		}
	}
	for _, want := range []string{`\r\n`, `\xc3`, "😀", `"id":9007199254740993`, `{"n" "2147483648"}`, `"--key=`, "--limit=-", "d/f.txt", strings.Repeat("a", 65537)} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("no input has %.40s", want)
		}
	}
}
