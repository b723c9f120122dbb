package cases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/lockstep/lockstep/cases/internal/source"
)

// extract writes the files of a txtar archive to a new current folder.
func extract(t testing.TB, archive string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range txtar.Parse([]byte(archive)).Files {
		path := filepath.Join(dir, file.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, file.Data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	return dir
}

func mustLoad(t testing.TB, path string) *Suite {
	t.Helper()
	s, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// everything loads a suite that uses every key.
func everything(t testing.TB) *Suite {
	t.Helper()
	archive, err := os.ReadFile("testdata/everything.txtar")
	if err != nil {
		t.Fatal(err)
	}
	extract(t, string(archive))
	return mustLoad(t, ".")
}

// lone loads a suite from its text, and returns its last case.
func lone(t *testing.T, text string) *Case {
	t.Helper()
	extract(t, "-- lockstep.yaml --\n"+text)
	list := mustLoad(t, ".").Cases
	return list[len(list)-1]
}

func ids(list []*Case) []string {
	var ids []string
	for _, c := range list {
		ids = append(ids, c.ID)
	}
	return ids
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, sameMeaning); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEveryKeyArrives(t *testing.T) {
	s := everything(t)
	check(t, "ids", ids(s.Cases), []string{
		"add", "conversation", "stubbed",
		"sort[flags=-n -r,file=data/a.txt,word=one]", "sort[flags=-n -r,file=data/b.txt,word=one]",
		"sort[flags=,file=data/a.txt,word=one]", "sort[flags=,file=data/b.txt,word=one]", "again", "line",
	})
	check(t, "limits", s.Limits, Limits{SuiteBytes: 1 << 20, Cases: 100, OutputBytes: 2e9, FileCount: 10, FileBytes: 4096, Requests: 5, Depth: 20})
	check(t, "gate", s.Gate, Gate{
		Register: []FailureMode{{"F1", "critical", "loses data"}}, MinCases: map[string]int{"functional": 3, "safety": 3, "quality": 3, "edge": 0},
		Tolerance: map[string]float64{"functional": 0.02}, QualityFloor: 3.5, Reference: "v1", OnIncident: "./page.sh", Scores: s.Dir + "/scores.yaml", Confidence: 0.95,
	})
	check(t, "env_file", s.EnvFile, map[string]string{"NOTES_TOKEN": "0123456789abcdef"})
	check(t, "serve", s.Oracle.Serve, []string{"python3", s.Dir + "/old/notes.py", "--port", "${{ port }}"})
	check(t, "answer", s.Oracle.Ask.Answer, []Answer{{Name: "text", Path: "$.text"}, {Name: "plan", Path: "$.plan", Parse: true}})

	add := s.Cases[0]
	check(t, "position", add.Position.File+fmt.Sprint(":", add.Position.Line), "lockstep.yaml:54")
	check(t, "merge key and synonym", []string{add.Surface, add.Severity, add.Requires.OS[0]}, []string{"add", "critical", "darwin"}) // It covers F1.
	check(t, "step", add.Steps[0], Step{
		ID: "1", Args: []string{"add", "010", "1.10", "no", "~", "", "a: b", "\xff"}, Stdin: Data{Text: "milk\n  eggs\n"},
		TTY: TTY{Stdin: true, Stderr: true}, CloseStdout: true, Signal: &Signal{Name: "SIGINT", After: 2 * time.Second, On: "ready"},
		Capture: []Capture{{Name: "id", Regex: `id=(\w+)`, Volatile: true}},
	})
	check(t, "files", add.Files, []File{
		{Path: "~/.notesrc", Data: Data{Text: "color=no\n"}}, {Path: "run.sh", Data: Data{Text: "exit"}, Mode: new(uint32(0o755))},
		{Path: "copy", Data: Data{File: s.Dir + "/data/a.txt"}}, {Path: "blob", Data: Data{Bytes: []byte{0, 255}}}, {Path: "link", Link: "copy"},
	})
	check(t, "env", add.Env, []Variable{{Name: "NOTES_URL", Value: "${{ stub }}"}, {Name: "EMPTY"}, {Name: "NOTES_TOKEN", Unset: true}})
	check(t, "exit", add.Expect.Exit, []string{"0", "SIGTERM"})
	check(t, "expectations", add.Expect.Count(), 24)
	check(t, "exact JSON", s.Cases[1].Steps[0].Request.JSON.JSON(), `{"n":9007199254740993,"s":"1","none":null}`)
	check(t, "a matrix fills tags", s.Cases[4].Tags, []string{"b"})

	again, line := s.Cases[7], s.Cases[8]
	check(t, "a script in an included file", again.Normalize[1].Filter, "./more/canon.sh -x")
	check(t, "a path in an included file", line.Steps[0].Stdin.File, s.Dir+"/data/b.txt")
	check(t, "a surrogate pair", line.Steps[0].Args, []string{"😀"})
	check(t, "noise comes last", []string{line.Normalize[0].Preset, line.Normalize[1].Source}, []string{"now", "lockstep.noise.yaml:3"})
	for _, name := range []string{"lockstep.yaml", ".env", "data", "words", "api.proto", "modes.yaml", "more/a.yaml", "more/canon.sh", "lockstep.noise.yaml"} {
		if !slices.Contains(s.Sources, filepath.Join(s.Dir, name)) {
			t.Errorf("%s is not among the sources, so a report could replace it", name)
		}
	}
}

func TestInheritance(t *testing.T) {
	for _, row := range []struct{ reason, suite, want string }{
		{"maps merge and lists replace",
			"defaults: {env: {A: 1, B: 2}, tags: [x], expect: {exit: 0}}\ncases: [{id: a, env: {B: 3}, tags: [y], expect: {stderr: ''}}]",
			"{id: a, env: {A: 1, B: 3}, tags: [y], expect: {exit: 0, stderr: ''}}"},
		{"rules come after, routes first",
			"defaults: {normalize: [now], stub: {routes: [{match: GET /d}]}}\ncases: [{id: a, normalize: [pid], stub: {routes: [{match: GET /c}]}}]",
			"{id: a, normalize: [now, pid], stub: {routes: [{match: GET /c}, {match: GET /d}]}}"},
		{"use applies the defaults once, and may point ahead",
			"defaults: {normalize: [now]}\ncases: [{id: b, use: c, args: [x]}, {id: c, normalize: [pid]}, {id: a, use: b, stdin: y}]",
			"{id: a, args: [x], stdin: y, normalize: [now, pid]}"},
		{"another action displaces the inherited one, and its stdin",
			"defaults: {args: [x], stdin: y}\ncases: [{id: a, request: GET /}]", "{id: a, request: GET /}"},
		{"content is one value",
			"defaults: {stdin: {base64: AA==}, files: {f: {text: x, mode: 600}}}\ncases: [{id: a, stdin: {text: y}, files: {f: {link: g}}}]",
			"{id: a, stdin: y, files: {f: {link: g}}}"},
		{"a request without a path lends its headers, whatever their case",
			"defaults: {request: {headers: {A: 1, B: 2}}}\ncases: [{id: a, steps: [{request: GET /x}, {request: {path: /y, headers: {a: 3, B: null}}}, {args: [z]}]}]",
			"{id: a, steps: [{request: {path: /x, headers: {A: 1, B: 2}}}, {request: {path: /y, headers: {a: 3}}}, {args: [z]}]}"},
		{"another kind of body displaces the inherited one",
			"cases: [{id: b, request: {path: /, json: {}}}, {id: a, use: b, request: {body: x}}]", "{id: a, request: {method: POST, path: /, body: x}}"},
		{"null clears", "defaults: {timeout: 1s, normalize: [now], skip: x}\ncases: [{id: a, timeout: null, normalize: null, skip: false}]", "{id: a}"},
		{"steps take the case's terminal", "cases: [{id: a, tty: true, steps: [{args: [x]}, {tty: false}]}]", "{id: a, steps: [{args: [x], tty: true}, {}]}"},
		{"null is text where scalars are as typed",
			"cases: [{id: a, stdin: null, env: {A: ~}, files: {f: null}, expect: {stdout: {contains: null}}}]",
			`{id: a, stdin: "null", env: {A: "~"}, files: {f: "null"}, expect: {stdout: {contains: "null"}}}`},
		{"but not in JSON", `{"cases": [{"id": "a", "stdin": null, "files": {"f": null}}]}`, "{id: a}"},
		{"eventually waits only for what a step shows",
			"cases: [{id: a, eventually: 2, expect: {exit: 0, files: {f: x}}}]", "{id: a, steps: [{eventually: 2s, expect: {exit: 0}}], expect: {files: {f: x}}}"},
	} {
		check(t, row.reason, lone(t, row.suite), lone(t, "- "+row.want))
	}
}

func TestMatrixValuesStayAsTyped(t *testing.T) {
	extract(t, `-- lockstep.yaml --
- {id: a, matrix: {v: [010, 1.10, no, ~, .5, True, "x\ny", {name: n, in: 1}]}}
- {id: "b-${{ n }}", matrix: {n: [1], m: [2]}}`)
	s := mustLoad(t, ".")
	check(t, "ids", ids(s.Cases), []string{"a[v=010]", "a[v=1.10]", "a[v=no]", "a[v=~]", "a[v=.5]", "a[v=True]", `a[v="x\ny"]`, "a[v=n]", "b-1[m=2]"})
	check(t, "a number keeps its type and digits", s.Cases[1].Matrix[0].Value.JSON(), "1.10")
}

func TestSavedAnyWay(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(text string) string { return must(unicode.UTF16(order, bom).NewEncoder().String(text)) }
	}
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, text := range map[string]string{
		"s.yaml":  "---\ncases:\n  - id: é\n    stdin: |\n      a\n      b\n...\n",
		"s.json":  "{\"cases\": [\n\t{\"id\": \"é\", \"stdin\": \"a\\nb\\n\"}]}\n",
		"s.jsonl": "\n{\"id\": \"é\", \"stdin\": \"a\\nb\\n\"}\n\n",
	} {
		digests := map[string]bool{}
		for way, save := range map[string]func(string) string{
			"plain": strings.Clone, "CRLF": crlf, "CR": func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
			"BOM":      func(text string) string { return "\ufeff" + text },
			"UTF-16LE": func(text string) string { return utf16(unicode.LittleEndian, unicode.UseBOM)(crlf(text)) },
			"UTF-16BE": utf16(unicode.BigEndian, unicode.UseBOM), "UTF-16 without a mark": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		} {
			extract(t, "-- é [x] ${{ y }}/s.yml --\ninclude: ['s.[jy][sa]*']")
			if err := os.WriteFile("é [x] ${{ y }}/"+name, []byte(save(text)), 0o644); err != nil {
				t.Fatal(err)
			}
			s := mustLoad(t, "é [x] ${{ y }}/s.yml")
			check(t, name+" "+way, s.Cases[0].ID+s.Cases[0].Steps[0].Stdin.Text, "éa\nb\n")
			digests[s.Digest] = true
		}
		check(t, name+": distinct digests", len(digests), 1)
	}
	if err := os.WriteFile("latin.yaml", []byte("- id: caf\xe9\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := Load("latin.yaml"); err == nil || !strings.HasPrefix(err.Error(), "latin.yaml:1:10: the byte 0xE9 is not UTF-8") {
		t.Errorf("Latin-1 gave %v", err)
	}
}

func TestSides(t *testing.T) {
	dir := extract(t, "-- suite/lockstep.yaml --\noracle: {serve: old, env: {A: b}}\n-- a.py --\n-- my dir/prog --")
	for spec, want := range map[string][]string{
		`jq -c '.a | .b'`:                   {"jq", "-c", ".a | .b"},
		`bash -c 'python3 a.py "$@"' x`:     {"bash", "-c", `python3 a.py "$@"`, "x"},
		`echo $HOME ~ * {a,b} "\$x\y" a\ b`: {"echo", "$HOME", "~", "*", "{a,b}", `$x\y`, "a b"},
		`python3 a.py b.py --in=a.py .`:     {"python3", dir + "/a.py", "b.py", "--in=a.py", "."},
		`bin/later -p${{ port }} ''`:        {dir + "/bin/later", "-p${{ port }}", ""},
		`my dir/prog`:                       {dir + "/my dir/prog"},
	} {
		s := mustLoad(t, "suite")
		if err := errors.Join(s.SetSide("candidate", spec), s.SetSide("oracle", s.Candidate.String())); err != nil {
			t.Fatal(err)
		}
		check(t, spec, s.Candidate.Command, want)
		check(t, "a flag replaces one key, and String reads back", s.Oracle, Side{Serve: want, Env: []Variable{{Name: "A", Value: "b"}}})
	}
	s := mustLoad(t, "suite")
	for _, spec := range []string{"", "a 'b", "frozen:", "http://", "a > b", "a ${{ prot }}"} {
		if s.SetSide("oracle", spec) == nil || s.Oracle.String() != "old" {
			t.Errorf("%q was accepted, or changed the side", spec)
		}
	}
	if err := errors.Join(s.SetSide("candidate", "java -jar built.jar"), os.WriteFile("built.jar", nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	s.Candidate.Locate()
	check(t, "a file that a build made", s.Candidate.Command[2], dir+"/built.jar")
}

func TestCasesShareTheirDefaults(t *testing.T) {
	extract(t, "-- lockstep.yaml --\ndefaults: {stub: {routes: [{match: GET /}]}, normalize: [now]}\ncases: [{id: a}, {id: b}]")
	s := mustLoad(t, ".")
	if a, b := s.Cases[0], s.Cases[1]; a.Stub != b.Stub || &a.Normalize[0] != &b.Normalize[0] {
		t.Error("each case holds a copy, which a large suite cannot afford")
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		var lines, numbers strings.Builder
		for i := range count {
			fmt.Fprintf(&lines, `{"id": "case-%d", "args": ["-n", "%d"], "stdin": "a\nb\n", "tags": ["t"], "env": {"N": "%[1]d"}}`+"\n", i, i)
			fmt.Fprintln(&numbers, i)
		}
		extract(b, "-- lines.yaml --\ndefaults: {normalize: [now], env: {A: b}}\ninclude: [c.jsonl]\n-- c.jsonl --\n"+lines.String()+
			"-- matrix.yaml --\n- {id: a, matrix: {n: {lines: n.txt}}, args: ['${{ n }}']}\n-- n.txt --\n"+numbers.String())
		for _, name := range []string{"lines", "matrix"} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				for b.Loop() {
					mustLoad(b, name+".yaml")
				}
			})
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, name := range []string{"everything", "errors"} {
		archive, err := txtar.ParseFile("testdata/" + name + ".txtar")
		if err != nil {
			f.Fatal(err)
		}
		for _, file := range archive.Files {
			if !strings.HasSuffix(file.Name, ".err") {
				f.Add(file.Data)
			}
		}
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := source.Decode(filepath.Join(dir, "lockstep.yaml"), data)
		// An invented path must not send the loader over the whole machine.
		if err != nil || reachesOut.MatchString(file.Text) {
			return
		}
		s, err := load(file.Path, file, 1<<20)
		if err != nil {
			if _, positioned := errors.AsType[*Error](err); !positioned || err.Error() == "" {
				t.Fatalf("an error without a place: %v", err)
			}
			return
		}
		if _, err := Format(s.Cases[:min(len(s.Cases), 10)]); err != nil {
			t.Fatal(err)
		}
	})
}

var reachesOut = regexp.MustCompile(`include|glob|lines|protos|register|env_file|artifacts`)

func TestAnExplosionIsRefusedBeforeItIsMade(t *testing.T) {
	matrix := func(value string) string {
		var axes []string
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			axes = append(axes, name+": ["+strings.ReplaceAll("0_, 1_, 2_, 3_, 4_, 5_, 6_, 7_, 8_, 9_", "_", value)+"]")
		}
		return "defaults: {matrix: {" + strings.Join(axes, ", ") + "}}\ncases:\n"
	}
	var eleven strings.Builder
	for i := range 11 {
		fmt.Fprintf(&eleven, "- {id: c%d}\n", i)
	}
	for _, test := range []struct{ reason, text, limit string }{
		{"each matrix fits, but not all of them", matrix("") + eleven.String(), "limit cases"},
		{"few enough cases, with ids of 5 KB", matrix(strings.Repeat("x", 1000)) + "- {id: c}\n", "limit suite_bytes"},
	} {
		extract(t, "-- s.yaml --\n"+test.text)
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = Load("s.yaml") })
		if err == nil || !strings.Contains(err.Error(), test.limit) || allocations > 50_000 {
			t.Errorf("%s: got %v after %v allocations, want %q before any case is made", test.reason, err, allocations, test.limit)
		}
	}
}
