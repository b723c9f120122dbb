package selftest_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

// TestMain lets the test binary be an oracle, where a shell script will not do.
func TestMain(m *testing.M) {
	roles := map[string]func() error{"client": client, "server": server}
	if len(os.Args) < 2 || roles[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	if err := roles[os.Args[1]](); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // without the race detector's pause
}

func client() error {
	body, err := rpcwire.Compress("gzip", []byte(`{"title":"milk","count":5}`))
	if err != nil {
		return err
	}
	request, err := http.NewRequest("POST", os.Getenv("API")+"/notes?tag=food", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Content-Encoding": {"gzip"},
		"X-Trace": {"abc"}, "Authorization": {"Bearer undeclaredtoken"},
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func server() error {
	return http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := errors.Join(client(), os.WriteFile("notes.db", []byte("milk\n"), 0o644)); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
		io.WriteString(w, "stored")
	}))
}

// runSelftest runs a selftest of a suite, in which SELF is the test binary. script,
// if not empty, is the file ./tool beside it.
func runSelftest(t *testing.T, options runner.Options, script, suiteText string, own ...string) *selftest.Outcome {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{"tool": "#!/bin/sh\n" + script, "lockstep.yaml": strings.ReplaceAll(suiteText, "SELF", self)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	suite, err := cases.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	outcome, err := selftest.Run(t.Context(), suite, options, own...)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

// check holds an outcome to its exit code, to the kinds of mutant that must have
// been caught, and to all the mutants that were not.
func check(t *testing.T, outcome *selftest.Outcome, exit int, caught string, others ...string) {
	t.Helper()
	var names, got []string
	for _, m := range outcome.Mutants {
		if m.Caught {
			names = append(names, m.Name)
		} else {
			got = append(got, strings.TrimSpace(fmt.Sprint(m.Case, " ", m.Name, " ", m.Status, " ", m.HiddenBy)))
		}
	}
	for name := range strings.FieldsSeq(caught) {
		if !slices.Contains(names, name) {
			t.Errorf("no mutant %s was caught", name)
		}
	}
	if diff := cmp.Diff(others, got); diff != "" {
		t.Errorf("mutants that were not caught (-want +got):\n%s", diff)
	}
	if code := outcome.Report.ExitCode(); code != exit {
		t.Errorf("exit code %d, want %d", code, exit)
	}
	if t.Failed() {
		for _, r := range outcome.Report.Cases {
			t.Logf("%s: %s %s %v", r.ID, r.Verdict, r.Reason, r.Differences)
		}
		t.Logf("%+v\n%+v", outcome.Report.Notices, outcome.Mutants)
	}
}
