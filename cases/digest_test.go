package cases

import (
	"strings"
	"testing"
)

func TestInputDigest(t *testing.T) {
	const archive = `-- lockstep.yaml --
- id: a
  notes: note
  matrix: {f: {glob: "*.in"}, n: [1]}
  args: [arg, "${{ f.abs }}", "${{ suite }}/named.txt"]
  stdin: {file: stdin.txt}
  fixtures: tree
  env: {A: first, B: second}
  setup: prepare
  timeout: 5s
  normalize: [now]
  expect: {exit: 0}
  stub: {upstream: "http://localhost:1", routes: [{match: GET /, body: reply}, {match: GET /h, handler: sh h.sh}]}
-- x.in --
globbed
-- named.txt --
mentioned
-- stdin.txt --
piped
-- h.sh --
handled
-- tree/leaf --
copied
`
	digest := func(old, new string) string {
		extract(t, strings.Replace(archive, old, new, 1))
		s := mustLoad(t, ".")
		return must(s.InputDigest(s.Cases[0]))
	}
	original := digest("", "")
	for old, new := range map[string]string{
		"": "", "id: a": "id: b", "notes: note": "tags: t", "5s": "6s", "[now]": "[pid]", "exit: 0": "exit: 1", "localhost:1": "localhost:2",
		"A: first, B: second": "B: second, A: first",
	} {
		if digest(old, new) != original {
			t.Errorf("another folder, and %q for %q, changed the digest", new, old)
		}
	}
	for _, old := range []string{"[arg", "n: [1", "first", "prepare", "reply", "globbed", "mentioned", "piped", "handled", "copied", "tree/leaf"} {
		if digest(old, old+"2") == original {
			t.Errorf("a change to %q kept the digest", old)
		}
	}
}

func TestHasLiteral(t *testing.T) {
	extract(t, "-- lockstep.yaml --\nenv_file: .env\ncases: [{id: a, fixtures: ., args: [\"in\\\"suite\"]}]\n-- .env --\nA=in-env\n-- config --\nin-fixture")
	s := mustLoad(t, ".")
	for text, want := range map[string]bool{`in"suite`: true, "in-fixture": true, "in-env": false, "": false} {
		check(t, text, s.HasLiteral(text), want)
	}
}
