package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

// recipeSuite has six cases, of which only number[n=4] differs.
const recipeSuite = `
oracle: sh -c 'echo "$0"'
candidate: sh -c 'echo "$0" | tr 4 5'
cases:
  - id: number
    matrix: {n: [1, 2, 3, 4, 5, 6]}
    args: ["${{ n }}"]
    expect: {exit: 0}
`

// recipe returns the first code block under a heading of docs/ci.md.
func recipe(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/ci.md")
	if err != nil {
		t.Fatal(err)
	}
	match := regexp.MustCompile("(?s)\n## " + regexp.QuoteMeta(heading) + "\n.*?```\\w+\n(.*?)```").FindSubmatch(page)
	if match == nil {
		t.Fatalf("docs/ci.md has no recipe under %q", heading)
	}
	return string(match[1])
}

// userFolder is a folder in which a user has a suite.
type userFolder struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T, files map[string]string) userFolder {
	p := userFolder{t, t.TempDir()}
	files["parity/lockstep.yaml"] = recipeSuite
	for name, text := range files {
		path := filepath.Join(p.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

// shell runs a script that must exit with code, and returns all that it printed.
func (p userFolder) shell(code int, script string, env ...string) string {
	p.t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = p.dir
	cmd.Env = append(append(os.Environ(), "GITHUB_ACTIONS=", "GORACE=atexit_sleep_ms=0"), env...)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%s\nexited %d, want %d:\n%s", script, got, code, out)
	}
	return string(out)
}

func (p userFolder) mentions(output string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			p.t.Errorf("%q is not in:\n%s", text, output)
		}
	}
}

func TestRecipeForGNUParallel(t *testing.T) {
	t.Parallel()
	if out, _ := exec.Command("parallel", "--version").Output(); !bytes.Contains(out, []byte("GNU parallel")) {
		t.Skip("GNU parallel is not installed")
	}
	p := newProject(t, map[string]string{})
	p.mentions(p.shell(1, recipe(t, "GNU parallel"), "HOME="+p.dir), "6 cases: 5 same, 1 differs")
	p.mentions(p.shell(0, "cat parity.html"), "number[n=4]")
}

// The CI systems cannot run here, but the commands in their recipes can.
func TestRecipesForCISystems(t *testing.T) {
	t.Parallel()
	for heading, variables := range map[string]string{
		"GitHub Actions": "SHARD=$i",
		"GitLab":         "CI_NODE_INDEX=$i CI_NODE_TOTAL=4",
		"Kubernetes":     "JOB_COMPLETION_INDEX=$((i - 1))",
	} {
		t.Run(heading, func(t *testing.T) {
			var document yaml.Node
			if err := yaml.Unmarshal([]byte(recipe(t, heading)), &document); err != nil {
				t.Fatal(err)
			}
			commands := map[string]string{"report": "lockstep report shards/*.json"}
			var walk func(*yaml.Node)
			walk = func(n *yaml.Node) {
				if words := strings.Fields(n.Value); len(words) > 1 && words[0] == "lockstep" {
					commands[words[1]] = strings.TrimSpace(n.Value)
				}
				for _, child := range n.Content {
					walk(child)
				}
			}
			walk(&document)
			p := newProject(t, map[string]string{"shards/.keep": ""})
			p.shell(0, "set -e; for i in 1 2 3 4; do export "+variables+"; "+commands["run"]+"; done")
			p.mentions(p.shell(1, commands["report"]), "6 cases: 5 same, 1 differs")
		})
	}
}

func TestRecipeForPytest(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("pytest"); err != nil {
		t.Skip("pytest is not installed")
	}
	p := newProject(t, map[string]string{"test_parity.py": recipe(t, "pytest")})
	p.mentions(p.shell(1, "pytest -q"), "2 failed, 5 passed", "test_case[number[n=4]]")
	p.mentions(p.shell(0, "pytest -q", `LOCKSTEP_CANDIDATE=sh -c 'printf "%s\n" "$0"'`), "7 passed")
}

func TestRecipeForGoTest(t *testing.T) {
	t.Parallel()
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	const module = "github.com/lockstep/lockstep"
	p := newProject(t, map[string]string{"parity_test.go": recipe(t, "go test")})
	// With lockstep's own requirements, the module needs no download.
	p.shell(0, `cp "$REPO/go.mod" "$REPO/go.sum" . && go mod edit -module notes -require `+module+`@v0.0.0 -replace "`+module+`=$REPO"`, "REPO="+repo)
	p.mentions(p.shell(1, "go test -v -vet=off .", "GOWORK=off"), "--- FAIL: TestParity/number[n=4]", "--- PASS: TestParity/number[n=5]", "differs  number[n=4]")
}

func TestRealReportsMatchTheirSchema(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{})
	parse := func(script string) any {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(p.shell(0, script)))
		if err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		return value
	}
	document := parse("lockstep schema report")
	// Readers must allow new keys, but today's report must have none that the schema lacks.
	text, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	closed := bytes.ReplaceAll(text, []byte(`"properties":`), []byte(`"additionalProperties":false,"properties":`))
	compiler := jsonschema.NewCompiler()
	if err := errors.Join(json.Unmarshal(closed, &document), compiler.AddResource("report", document)); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile("report")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"run", "run --shard 1/50", "check", "gate", "selftest --case 'number[n=1]'", "accept --reason later"} {
		if err := schema.Validate(parse("lockstep " + command + " parity --json - 2>/dev/null || true")); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
}
