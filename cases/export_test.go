package cases

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/normalize"
)

// Every run tries the same inputs, unless -rapid.seed asks for others.
func init() { flag.Set("rapid.seed", "1") }

var sameMeaning = cmp.Options{
	cmpopts.IgnoreTypes(Position{}), cmpopts.IgnoreFields(normalize.Rule{}, "Source"), cmpopts.IgnoreUnexported(Side{}), cmpopts.EquateEmpty(),
}

func export(t testing.TB, s *Suite, path string, list []*Case) *Suite {
	t.Helper()
	text, err := s.Export(path, list, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, text, 0o644); err != nil {
		t.Fatal(err)
	}
	return mustLoad(t, path)
}

func TestExportKeepsEveryKey(t *testing.T) {
	s := everything(t)
	list := s.Cases[:3]
	again := export(t, s, "out.yaml", list)
	if diff := cmp.Diff(list, again.Cases, sameMeaning); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]Side{s.Oracle, s.Candidate}, []Side{again.Oracle, again.Candidate}, sameMeaning); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(list[1:], export(t, s, "out.json", list[1:]).Cases, sameMeaning); diff != "" {
		t.Error(diff)
	}
	if _, err := s.Export("out.json", list, nil); err == nil {
		t.Error("JSON took an argument that is not UTF-8")
	}
}

func TestExportToAnotherFolder(t *testing.T) {
	s := everything(t)
	again := export(t, s, "more/out.yaml", s.Cases[1:2])
	if diff := cmp.Diff(s.Cases[1:2], again.Cases, sameMeaning); diff != "" {
		t.Error(diff)
	}
	if !cmp.Equal(again.Oracle.Serve, s.Oracle.Serve) || again.Oracle.Build != "cd ${{ suite }}/..\nmake old" {
		t.Errorf("the oracle became %+v", again.Oracle)
	}
}

func TestExportWritesMatrixValuesIn(t *testing.T) {
	s := everything(t)
	c := export(t, s, "out.yaml", s.Cases[3:4]).Cases[0]
	if want := []string{"-n", "-r", "one"}; !cmp.Equal(c.Steps[0].Args, want) || c.Steps[0].Stdin.File != s.Dir+"/data/a.txt" {
		t.Errorf("got %+v", c.Steps[0])
	}
	// A script's values must stay variables, so they keep a matrix.
	if got, err := placeholder.Text(c.Setup, lookup(c.Matrix)); err != nil || got != "cp "+s.Dir+"/data/a.txt one" {
		t.Errorf("setup is %q, %v", got, err)
	}
}

func TestFormatReadsBackAnyText(t *testing.T) {
	extract(t, "")
	pieces := []string{"\n", " ", "\t", "\r", ": ", " #", "-", "a", "010", "null", "~", "no", "'", `"`, `\`, "${{", "}}", "$", "[", ",", "é", "\u2028", "\u0085", "\ufeff", "\xff", "😀", "! ", "<<", "...", ".5", "\x1b", "|", "? "}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6), func(parts []string) string { return placeholder.Literal(strings.Join(parts, "")) })
	rapid.Check(t, func(r *rapid.T) {
		command, call := newCase("a"), newCase("b")
		command.Steps[0].Args = rapid.SliceOfN(text, 0, 3).Draw(r, "args")
		command.Steps[0].Stdin.Text = text.Draw(r, "stdin")
		command.Env = []Variable{{Name: "A", Value: text.Draw(r, "env")}}
		body := codec.NewObject().Add(text.Draw(r, "key"), codec.NewArray(codec.NewString(text.Draw(r, "item"))))
		call.Steps[0].Request = &Request{Method: "PUT", Path: "/", JSON: body}
		written, err := Format([]*Case{command, call})
		if err != nil {
			r.Fatal(err)
		}
		if err := os.WriteFile("cases.yaml", written, 0o644); err != nil {
			r.Fatal(err)
		}
		s, err := Load("cases.yaml")
		if err != nil {
			r.Fatalf("%v\n%s", err, written)
		}
		if diff := cmp.Diff([]*Case{command, call}, s.Cases, sameMeaning); diff != "" {
			r.Fatalf("%s\n%s", diff, written)
		}
	})
}

func TestExportKeepsAnEmptyStreamAndTheRecordedEnding(t *testing.T) {
	extract(t, "-- lockstep.yaml --\ncases: [{id: a, recorded: {exit: INT}, stub: {routes: [{match: GET /, events: []}]}}]\n")
	s, err := Load("lockstep.yaml")
	if err != nil {
		t.Fatal(err)
	}
	c := export(t, s, "out.yaml", s.Cases).Cases[0]
	if c.Stub.Routes[0].Events == nil || *c.Steps[0].Recorded != (Recorded{Exit: "SIGINT"}) {
		t.Errorf("got the route %+v and the step %+v", c.Stub.Routes[0], c.Steps[0])
	}
}
