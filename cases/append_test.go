package cases

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/lockstep/lockstep/normalize"
)

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func save(path string, hide func(string) string, args ...string) error {
	s := must(OneOff(args, nil, nil))
	if err := s.SetSide("oracle", "sort -u"); err != nil {
		return err
	}
	return Append(path, s, s.Cases[0], hide)
}

func TestAppendKeepsTheFile(t *testing.T) {
	utf16 := func(text string) string {
		return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
	}
	for _, row := range []struct{ reason, name, before, after string }{
		{"a new file gets the sides", "s.yaml", "", "oracle: sort -u\ncases:\n  - id: x\n    args: [-x]\n"},
		{"comments stay with the next key", "s.yaml", "cases:\n- id: x # mine\n\n# last\noracle: cat",
			"cases:\n- id: x # mine\n- id: x-2\n  args: [-x]\n\n# last\noracle: cat\n"},
		{"blank lines may be content", "s.yaml", "- id: a\n  stdin: |+\n    a\n\n...\n", "- id: a\n  stdin: |+\n    a\n\n- id: x\n  args: [-x]\n...\n"},
		{"no cases yet", "s.yaml", "oracle: cat\n", "oracle: cat\ncases:\n  - id: x\n    args: [-x]\n"},
		{"an empty key", "s.yaml", "cases:\noracle: cat\n", "cases:\n  - id: x\n    args: [-x]\noracle: cat\n"},
		{"an empty list", "s.yaml", "cases: [] # none\n", "cases: # none\n  - id: x\n    args: [-x]\n"},
		{"a bracket in a comment", "s.yaml", "cases: [{id: a}] # [x]\n", "cases: [{id: a}, {id: x, args: [-x]}] # [x]\n"},
		{"JSON", "s.json", "{\"cases\": [\n  {\"id\": \"a\"}\n], \"oracle\": [\"cat\"]}\n",
			"{\"cases\": [\n  {\"id\": \"a\"},\n  {\"id\":\"x\",\"args\":[\"-x\"]}\n], \"oracle\": [\"cat\"]}\n"},
		{"JSON without cases", "s.json", `{"oracle": "cat"}`, `{"oracle": "cat", "cases": [{"id":"x","args":["-x"]}]}` + "\n"},
		{"JSON Lines", "s.jsonl", `{"id": "x"}`, "{\"id\": \"x\"}\n{\"id\":\"x-2\",\"args\":[\"-x\"]}\n"},
		{"the encoding stays", "s.yaml", utf16("- id: é\r\n"), utf16("- id: é\r\n- id: x\r\n  args: [-x]\r\n")},
	} {
		extract(t, "")
		if row.before != "" {
			write(t, row.name, row.before)
		}
		if err := save(row.name, nil, "-x"); err != nil {
			t.Errorf("%s: %v", row.reason, err)
			continue
		}
		check(t, row.reason, string(must(os.ReadFile(row.name))), row.after)
		mustLoad(t, row.name)
	}
}

func TestAppendLeavesOtherFilesAlone(t *testing.T) {
	extract(t, "")
	for _, text := range []string{"my notes\n", "name: ci\njobs: {}\n", "- milk\n", "cases: [\n"} {
		write(t, "f.yaml", text)
		if save("f.yaml", nil, "x") == nil || string(must(os.ReadFile("f.yaml"))) != text {
			t.Errorf("%q was taken for a suite", text)
		}
	}
}

func TestAppendWritesNoSecret(t *testing.T) {
	extract(t, "")
	masker := must(normalize.NewMasker([]normalize.Secret{{Name: "KEY", Value: "ab-cd-ef-12"}}))
	if err := save("s.yaml", masker.Text, "--key=ab-cd-ef-12"); err != nil {
		t.Fatal(err)
	}
	want := "oracle: sort -u\nsecrets: [KEY]\ncases:\n  - id: key-secret-KEY\n    args: [\"--key=${{ env.KEY }}\"]\n"
	check(t, "a plain secret", string(must(os.ReadFile("s.yaml"))), want)
	if err := save("s.yaml", masker.Text, "YWItY2QtZWYtMTI="); err == nil || strings.Contains(err.Error(), "YWIt") {
		t.Errorf("a secret in base64 gave %v", err)
	}
	check(t, "after a refusal", string(must(os.ReadFile("s.yaml"))), want)
}

func TestOneOffCopiesFilesAndFolders(t *testing.T) {
	dir := extract(t, "-- work/in/a.txt --\n${{ a }}\n-- b.txt --\n")
	t.Chdir("work")
	s := must(OneOff([]string{"${{ stub }}", "${{ github.sha }}"}, []byte{0xff}, []string{"in", "../b.txt"}))
	c := s.Cases[0]
	check(t, "args", c.Steps[0].Args, []string{"${{ stub }}", "$${{ github.sha }}"})
	check(t, "files", c.Files, []File{{Path: "in/a.txt", Data: Data{File: dir + "/work/in/a.txt"}}, {Path: "b.txt", Data: Data{File: dir + "/b.txt"}}})
	if err := Append("s.yaml", s, c, nil); err != nil {
		t.Fatal(err)
	}
	saved := mustLoad(t, "s.yaml").Cases[0]
	check(t, "a saved case holds small files", saved.Files[0].Data, Data{Text: "$${{ a }}\n"})
	check(t, "stdin", saved.Steps[0].Stdin, Data{Bytes: []byte{0xff}})
}

func TestWriteNoise(t *testing.T) {
	extract(t, "-- lockstep.yaml --\n[{id: a}, {id: 'b[x=1]'}]\n-- lockstep.noise.yaml --\nversion: 1\ncases: {other: [uuid], a: [now]}")
	rule := normalize.Rule{Replace: `took \d+'s`, With: "<N>", In: []string{"stdout"}}
	if err := mustLoad(t, ".").WriteNoise(map[string][]normalize.Rule{"a": nil, "b[x=1]": {{Preset: "pid"}, rule}}); err != nil {
		t.Fatal(err)
	}
	_, got, _ := strings.Cut(string(must(os.ReadFile("lockstep.noise.yaml"))), "\n")
	check(t, "file", got, `version: 1
cases:
  "b[x=1]":
    - pid
    - {replace: 'took \d+''s', with: "<N>", in: [stdout]}
  other:
    - uuid
`)
	check(t, "read back", mustLoad(t, ".").Cases[1].Normalize[1], rule)
	read := lone(t, "cases:\n- id: a\n  normalize:\n  - "+rule.String()).Normalize[0]
	read.Source = ""
	check(t, "a rule read back", read, rule)
	for _, corrupt := range []string{"", "version: 2\n", "version: 1\ncases: [\n"} {
		write(t, "lockstep.noise.yaml", corrupt)
		if _, err := Load("."); err == nil || !strings.HasPrefix(err.Error(), "lockstep.noise.yaml:") {
			t.Errorf("the noise file %q gave %v", corrupt, err)
		}
	}
}
