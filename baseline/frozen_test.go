package baseline

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// Every run tries the same inputs, unless -rapid.seed asks for others.
func init() { flag.Set("rapid.seed", "1") }

var sameContent = cmp.Options{
	cmpopts.EquateEmpty(),
	cmp.Comparer(func(a, b observe.Content) bool {
		return a.Bytes.Equal(b.Bytes) && a.Format == b.Format && (a.Data == nil) == (b.Data == nil) && (a.Data == nil || identical(a.Data, b.Data))
	}),
}

// everything sets every field that a frozen observation keeps.
func everything() *observe.Observation {
	fields := []observe.Field{{Name: "x-a", Value: "caf\xe9"}, {Name: "x-a", Value: "2"}}
	const document = `{"n": 9007199254740993, "n": 1.0}`
	parsed := observe.Content{Bytes: observe.NewBlob([]byte(document)), Data: must(codec.ParseJSON([]byte(document), 9)), Format: "json"}
	labelled := &codec.Value{Kind: codec.Object, Members: []codec.Member{
		{Key: "pin", Value: &codec.Value{Kind: codec.Number, Text: "<secret:PIN>"}},
		{Key: "\xff", Value: &codec.Value{Kind: codec.Array, Items: []*codec.Value{codec.NewString("a\n`b`"), {Kind: codec.Null}}}},
	}}
	form := observe.Content{Bytes: observe.NewBlob([]byte("pin=<secret:PIN>")), Data: labelled, Format: "form"}
	request := observe.Request{
		Method: "POST", Origin: "https://api.test", Path: "/a%2Fb", Query: fields, Header: fields, Trailer: fields, Body: form,
		Fault: "hung up", Step: "add", Status: 404, Unanswered: true, Nearest: "POST /a", At: time.Millisecond,
	}
	file := observe.File{Path: "~/a\xff", Type: observe.Link, Mode: 0o4755, Target: "b", Content: observe.Text("large\n"), Modified: "now", HardLink: "c\xff"}
	return &observe.Observation{
		Calls: []observe.Call{{Program: "git", Details: form, Stdin: observe.Text("\xff"), Step: "add", During: "add", Unanswered: true, Nearest: "git *"}},
		Steps: []observe.Step{{
			ID: "add", Exit: observe.Exit{Ending: observe.Signaled, Code: 1, Detail: "SIGTERM"}, Succeeded: true, Streamed: true, Requests: &[2]int{1, 2}, Elapsed: time.Second,
			Stdout: observe.Text("one\r\ntwo\n\x00"), Stderr: observe.Text("\xff\xfe"),
			Response: &observe.Response{Status: 200, Code: "ok", Message: "fine", Header: fields, Trailer: fields, Body: parsed, Notifications: parsed},
		}},
		Files:   []observe.File{file},
		Traffic: []observe.Request{request},
		State:   []observe.State{{Name: "db", Content: observe.Text("1 row")}},
		Facts: observe.Facts{
			Start: time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC), End: time.Date(2030, 1, 2, 3, 4, 7, 0, time.UTC),
			PIDs: []int{41}, PIDSpan: [2]int{40, 42}, BasePath: "/v1", Masked: true, Metrics: map[string]float64{"tokens": 7},
			Drawn: fields, Unchecked: true, Prepared: &observe.Prepared{Files: []observe.File{file}, Places: []observe.Place{{Text: "/tmp/box", Label: "<cwd>"}}},
			Captures:  []observe.Capture{{Name: "id", Value: codec.NewString("n1"), Secret: true, Volatile: true, At: []string{"$.id"}}},
			Places:    []observe.Place{{Text: "/tmp/box", Label: "<cwd>"}},
			Recording: []observe.Exchange{{Request: request, Status: 200, Header: fields, Trailer: fields, Body: observe.NewBlob([]byte("ok")), Cut: true}},
		},
	}
}

// A field that is added to an observation fails here until it is frozen too.
func TestEverythingSetsEveryField(t *testing.T) {
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		switch t0 := v.Type(); {
		case strings.HasSuffix(path, ".During"), slices.Contains(strings.Fields("Log Sent Packing PeakMemory CPU Retries Used ClosedXZ"), strings.TrimPrefix(path, ".Facts.")):
		case v.IsZero():
			t.Errorf("%s is not set", path)
		case t0 == reflect.TypeFor[observe.Content](), t0 == reflect.TypeFor[observe.Blob](), t0 == reflect.TypeFor[time.Time](), t0 == reflect.TypeFor[*codec.Value]():
		case v.Kind() == reflect.Pointer:
			walk(path, v.Elem())
		case v.Kind() == reflect.Slice:
			walk(path, v.Index(0))
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				walk(path+"."+t0.Field(i).Name, v.Field(i))
			}
		}
	}
	walk("", reflect.ValueOf(everything()))
}

// thaw reads one case of a tag as a run would.
func thaw(suite *cases.Suite, id string) (*observe.Observation, error) {
	side, err := OpenFrozen(suite, "v1")
	if err != nil {
		return nil, err
	}
	a := side.(*reference)
	defer a.file.Close()
	_, o, err := a.load(a.records[id], new(observe.Store))
	return o, err
}

func commitRecords(suite *cases.Suite, observations map[string]*observe.Observation) *reference {
	a, d := must(newReference(suite, "v1")), newPendingReference()
	defer d.store.Close()
	for id, o := range observations {
		must(0, d.add(id, "inputs", nil, o))
	}
	must(a.commit(d, runner.SideInfo{Kind: "command", Target: "old", Digest: "sha256:1"}, true, func(string) bool { return true }))
	return a
}

func TestAVersion1ReferenceOpensWhole(t *testing.T) {
	got, err := thaw(&cases.Suite{Dir: "testdata"}, "all")
	if err != nil {
		t.Fatal(err)
	}
	want := everything()
	want.Calls, want.Facts.Metrics, want.Facts.Drawn, want.Facts.Prepared = nil, nil, nil, nil
	want.Files[0].Modified, want.Files[0].HardLink = "", ""
	if diff := cmp.Diff(want, got, sameContent); diff != "" {
		t.Error(diff)
	}
}

func TestEveryFieldSurvivesFreezing(t *testing.T) {
	suite, want := &cases.Suite{Dir: t.TempDir()}, everything()
	want.Files[0].Content = observe.Text(strings.Repeat("\xffline\n", 400_000))
	commitRecords(suite, map[string]*observe.Observation{"all": want})
	if got := must(thaw(suite, "all")); !cmp.Equal(want, got, sameContent) {
		t.Error("the observation changed")
	}
}

func TestAnyBytesSurviveARecord(t *testing.T) {
	anyText := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	rapid.Check(t, func(t *rapid.T) {
		s, want := anyText.Draw(t, "text"), everything()
		// Prepared files stand beside the record.
		want.Facts.Prepared = nil
		want.Steps[0].Stdout, want.Files[0].Path, want.Traffic[0].Path = observe.Text(s), s, s
		want.Traffic[0].Query = []observe.Field{{Name: s, Value: s}, {Name: s + ":", Value: ": "}, {Name: ": " + s}}
		want.State[0].Content.Data = &codec.Value{Kind: codec.Object, Members: []codec.Member{{Key: s, Value: codec.NewString(s)}}}
		// A record that names blobs is read through a reference.
		if p := new(packer); p.record("", want).Steps != nil && p.large != nil {
			t.Skip()
		}
		var r record
		must(0, unmarshal(must(marshal(new(packer).record("", want), "", "  ")), &r))
		u := unpacker{}
		if diff := cmp.Diff(want, u.observation(r), sameContent); diff != "" || u.err != nil {
			t.Fatal(diff, u.err)
		}
	})
}

func TestReplacingAReferenceKeepsTheBlobsInUse(t *testing.T) {
	suite := &cases.Suite{Dir: t.TempDir()}
	large := func(text string) *observe.Observation {
		return &observe.Observation{Steps: []observe.Step{{Stdout: observe.Text(strings.Repeat(text, inlineBytes+1))}}}
	}
	commitRecords(suite, map[string]*observe.Observation{"kept": large("a"), "replaced": large("b")})
	a := commitRecords(suite, map[string]*observe.Observation{"replaced": large("c")})
	blobs := must(filepath.Glob(filepath.Join(a.blobs, "[0-9a-f]*")))
	if len(blobs) != 2 || !observe.Equal(must(thaw(suite, "kept")), large("a")) || !observe.Equal(must(thaw(suite, "replaced")), large("c")) {
		t.Fatalf("the blobs are %v", blobs)
	}
	for _, blob := range blobs {
		write(t, blob, "other")
	}
	if _, err := thaw(suite, "kept"); err == nil || !strings.Contains(err.Error(), "has changed since it was written") {
		t.Errorf("a changed blob gave %v", err)
	}
}

func TestAFailedWriteLeavesTheOldReferenceWhole(t *testing.T) {
	suite := &cases.Suite{Dir: t.TempDir()}
	a := commitRecords(suite, map[string]*observe.Observation{"all": everything()})
	before := must(os.ReadFile(a.index))
	// A pendingReference whose spool is gone fails in the middle of the index.
	d := newPendingReference()
	d.records["a"] = observe.NewBlob([]byte("{}"))
	d.records["b"] = must(d.store.Save(strings.NewReader(strings.Repeat("x", 2<<20))))
	d.store.Close()
	if _, err := a.commit(d, runner.SideInfo{}, true, func(string) bool { return false }); err == nil {
		t.Fatal("the write did not fail")
	}
	if after, files := must(os.ReadFile(a.index)), must(os.ReadDir(filepath.Dir(a.index))); string(after) != string(before) || len(files) != 1 {
		t.Errorf("%d files, and the index is now\n%s", len(files), after)
	}
}

func TestACorruptReferenceIsRefusedByName(t *testing.T) {
	suite := &cases.Suite{Dir: t.TempDir()}
	a := commitRecords(suite, map[string]*observe.Observation{"all": everything()})
	good := string(must(os.ReadFile(a.index)))
	edit := func(old, new string) string { return strings.Replace(good, old, new, 1) }
	for _, row := range [][2]string{
		{"", "unexpected EOF"},
		{"{}", "lacks"},
		{good[:len(good)/2], "corrupt"},
		{good + good, "follows its end"},
		{edit(`"version": 2`, `"version": 7, "shape": "new"`), "format version 7"},
		{edit(`"cases": {`, `"cases": {"all": {},`), "stands twice"},
		{edit(`"stdout"`, `"stdot"`), "unknown field"},
		{edit(`"signal"`, `"vanished"`), "vanished"},
		{edit(` object `, ` thing `), "malformed"},
		{edit(`"text": "1 row"`, `"blob": "../../x"`), "not the name of a blob"},
	} {
		write(t, a.index, row[0])
		if _, err := thaw(suite, "all"); err == nil || !strings.Contains(err.Error(), a.index) || !strings.Contains(err.Error(), row[1]) {
			t.Errorf("got %v, want %q", err, row[1])
		}
	}
}

func TestATagCannotLeaveItsFolder(t *testing.T) {
	for _, tag := range []string{"", ".", "..", "../v1", "a/b", `a\b`, "/v1", "-v", "v 1", "v\n"} {
		if _, err := newReference(&cases.Suite{}, tag); err == nil {
			t.Errorf("%q was taken", tag)
		}
	}
}

// The two figures are to be held against each other.
func BenchmarkEchoCases(b *testing.B) {
	dir := b.TempDir()
	var list strings.Builder
	for n := range 2000 {
		fmt.Fprintf(&list, "- {id: c%d, args: [x%[1]d]}\n", n)
	}
	write(b, filepath.Join(dir, defaultSuite), "oracle: echo\ncandidate: echo\ncases:\n"+list.String())
	suite := must(cases.Load(dir))
	must(Freeze(b.Context(), suite, runner.Options{}, "v1", false))
	for _, name := range []string{"live", "frozen"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var options runner.Options
				if name == "frozen" {
					options.Oracle = must(OpenFrozen(suite, "v1"))
				}
				if report := must(runner.Run(b.Context(), suite, options)); report.Summary["same"] != 2000 {
					b.Fatal(report.Summary)
				}
			}
		})
	}
}
