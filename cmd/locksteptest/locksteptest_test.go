package locksteptest

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

// unpack writes an archive of testdata into a new folder. Its subfolder "module"
// becomes a Go module that has lockstep's own requirements, so it needs no download.
func unpack(t *testing.T, name string, replace ...string) (root string) {
	t.Helper()
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		t.Skip("builds test binaries with the go command")
	}
	t.Parallel()
	// The go command does not see that these tests depend on the source of Run.
	check(t, disableCache())
	repo, err := filepath.Abs("../..")
	check(t, err)
	text, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	root = t.TempDir()
	check(t, txtar.Write(txtar.Parse([]byte(strings.NewReplacer(append(replace, "$ROOT", root)...).Replace(string(text)))), root))
	const module = "github.com/lockstep/lockstep"
	shell(t, root, 0, `cd module && cp "$REPO/go.mod" "$REPO/go.sum" . && go mod edit -module example.com/notes -require `+
		module+`@v0.0.0 -replace "`+module+`=$REPO"`, "REPO="+repo)
	return root
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs a script that must exit with code, and returns all that it printed.
func shell(t *testing.T, dir string, code int, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), "GOWORK=off", "GOPROXY=off", "GOFLAGS="), env...)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("%s\nexited %d, want %d:\n%s", script, got, code, out)
	}
	return string(out)
}

func mentions(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%q is not in:\n%s", text, output)
		}
	}
}

func TestGoTestSeesAChangedCandidateAndRunsInitOnce(t *testing.T) {
	var changed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if changed.Load() && strings.HasPrefix(r.URL.Path, "/candidate") {
			io.WriteString(w, "new")
		} else {
			io.WriteString(w, "old")
		}
	}))
	t.Cleanup(server.Close)
	root := unpack(t, "traps.txtar", "$SERVER", server.URL)
	shell(t, root, 0, "chmod +x bin/on-path")
	// The go command caches no test that read a file of the last two seconds.
	old := time.Now().Add(-time.Hour)
	check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, old, old))
	}))
	const goTest = `PATH="$PWD/bin:$PATH"; cd module && go test -vet=off -ldflags='-s -w' .`

	shell(t, root, 0, goTest)
	mentions(t, shell(t, root, 0, "echo starts: $(cat starts)."), "starts: init.")

	changed.Store(true)
	shell(t, root, 0, "for file in outside.sh source.sh bin/on-path; do echo 'echo new' >>$file; done")
	mentions(t, shell(t, root, 1, goTest),
		"--- FAIL: TestOutside/one", "--- FAIL: TestOnPath/one", "--- FAIL: TestBuilt/one", "--- FAIL: TestURL/one")
}

// The test binary runs outside its module here, as one that was copied to
// another machine does. It is then its own supervisor.
func TestVerdicts(t *testing.T) {
	root := unpack(t, "verdicts.txtar")
	shell(t, root, 0, "cd module && go test -c -vet=off -ldflags='-s -w' -o ../notes.test .")
	stored, err := cases.Load(filepath.Join(root, "stored"))
	check(t, err)
	_, err = baseline.Accept(t.Context(), stored, runner.Options{Selection: cases.Selection{Cases: []string{"pinned"}}}, baseline.Acceptance{Reason: "not ported"})
	check(t, err)
	_, err = baseline.Freeze(t.Context(), stored, runner.Options{}, "v1", false)
	check(t, err)

	for _, row := range []struct {
		reason, script string
		code           int
		want           []string
	}{
		{"each case is a subtest, shown as in the terminal", "SUITE=mixed.yaml ./notes.test -test.v", 1, []string{
			"--- PASS: TestParity/good", "--- FAIL: TestParity/bad", "--- SKIP: TestParity/later", "not written yet",
			"oracle 4, candidate 5", "lockstep run mixed.yaml --case bad", "3 cases: 1 same, 1 skipped, 1 differs", "the test binary is the supervisor"}},
		{"-run does not hide a failure", "SUITE=mixed.yaml ./notes.test -test.run TestParity/good", 1, []string{"differs  bad"}},
		{"-skip does not hide a failure", "SUITE=mixed.yaml ./notes.test -test.skip TestParity/bad", 1, []string{"differs  bad"}},
		{"a variable replaces a side", "SUITE=mixed.yaml LOCKSTEP_CANDIDATE='env echo' ./notes.test", 0, nil},
		{"the baseline and the noise rules count", "SUITE=stored ./notes.test -test.v", 0, []string{"1 same, 1 known", "not ported"}},
		{"a frozen oracle is opened", "SUITE=stored LOCKSTEP_ORACLE=frozen:v1 ./notes.test -test.v", 0, []string{"1 same, 1 known"}},
		{"a missing reference is an error", "SUITE=stored LOCKSTEP_ORACLE=frozen:v2 ./notes.test", 1, []string{`nothing is frozen as "v2"`}},
		{"a leak belongs to no case", "SUITE=leak.yaml ./notes.test -test.run TestParity/good", 1, []string{"box-17"}},
		{"a dead oracle belongs to no case", "SUITE=dead.yaml ./notes.test", 1, []string{"the oracle is dead"}},
		{"a run of only skips compared nothing", "SUITE=skips.yaml ./notes.test", 1, []string{"nothing was compared"}},
		{"an invalid suite fails", "SUITE=invalid.yaml ./notes.test", 1, []string{`invalid.yaml:1:1: unknown key "orcle"`}},
		{"an error shows no secret", "SUITE=secret.yaml TOKEN=hunter2hunter2 ./notes.test >out; ! grep hunter2 out && cat out", 0, []string{"--- FAIL", "refused <"}},
		{"an interrupt runs the cleanups", `mkfifo started; SUITE=slow.yaml ./notes.test & read line <started; kill $!; wait $!; test $? = 1 && cat cleaned`, 0, []string{"partial", "cleaned up"}},
	} {
		t.Run(row.reason, func(t *testing.T) { mentions(t, shell(t, root, row.code, row.script), row.want...) })
	}
}
