package cases

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestImportReadsEachKindOfCommandFile(t *testing.T) {
	extract(t, "")
	for _, row := range []struct{ reason, name, text, want, note string }{
		{"stray quotes", "h", "jq a\necho it's\njq b\necho 'open\njq c\necho don't\njq d\n", "a; b; c; d", "not valid shell: line 2, line 4, line 6"},
		{"another language", "h", "jq a\nprint(1)\nif true\njq b\njq c\n", "a; b; c", "line 2, line 3"},
		{"a quote over lines", "h", "#1700000000\njq '.a |\n  .b'\n#1700000001\njq c\n", ".a |\n  .b; c", ""},
		{"history with times", "h", "  1  2024-01-01 10:00:00 jq a\n  2* 1/1/2024 10:00  jq b\n", "a; b", ""},
		{"a damaged history", "h", "jq first\n\x00\x00jq second\njq caf\xe9\njq third one\n", "first; second; third,one", "not UTF-8 text: line 3"},
		{"zsh", "h", ": 1:0;jq a \\\\\nb\n: 2:0;jq '\\\n'\n: 3:0;jq \xe2\x83\xa6\x83\xb2\n", "a,b; \n; →", ""},
		{"zsh without times", ".zsh_history", "jq a \\\\\nb\n", "a,b", ""},
		{"fish", "h", "- cmd: jq 'it\\\\'s' \\\\t 'a\\nb'\n  when: 1\n  paths:\n    - a\n- cmd: jq a; and jq b\n  when: 2\n", "it's,\t,a\nb", "only fish can run them: line 5"},
		{"continuation prompts", "t", "$ jq a \\\n> b\nout\n> put\n% jq '\nquote> c'\n", "a,b; \nc", "2 line(s)"},
		{"an indented redirection", "t", "$ jq a \\\n    > b\n", "sh: jq a \\\n    > b", ""},
		{"long prompts", "t", "ann@box:~/x$ jq a\n(venv) [ann@box x]$ jq b\nann@box x % jq c\nann@box ~/x (main)> jq d\n\x1b[32mroot@box\x1b[0m:/# jq e\n", "a; b; c; d; e", ""},
		{"cram", "a.t", "It's prose\n\n  $ cat > in <<E\n  > x\n  > E\n  $ echo y > other\n  $ jq a in\n  x (glob)\n  [1]\n  $ jq b\n  > jq c\n", "sh: cat > in <<E\nx\nE\njq a in\n; sh: jq b\njq c", ""},
		{"variables", "t", "$ f=a\n$ export B=1\n$ jq $f\n", "sh: f=a\nexport B=1\njq $f", ""},
		{"a README", "R.md", "jq is a tool\n\n```sh\njq a\n--help  Show help\n```\n```console\n$ jq b\njq output\n```\n```python\njq = 1\n```\n\n    jq c\n", "a; b; c", ""},
		{"named, but not called", "h", "man jq\nrm jq\nls | xargs jq a\n", "sh: ls | xargs jq a", "line 1, line 2"},
		{"only bash runs these", "h", "jq a <<<1\njq {a,b}\njq {}\n", "sh: #!/usr/bin/env bash\njq a <<<1\n; sh: #!/usr/bin/env bash\njq {a,b}; sh: jq {}", ""},
	} {
		write(t, row.name, row.text)
		s, notes, err := Import(row.name, ImportOptions{Program: "jq"})
		if err != nil {
			t.Errorf("%s: %v", row.reason, err)
			continue
		}
		var got []string
		for _, c := range s.Cases {
			if step := c.Steps[0]; step.Shell != "" {
				got = append(got, "sh: "+step.Shell)
			} else {
				got = append(got, strings.Join(step.Args, ","))
			}
		}
		check(t, row.reason, strings.Join(got, "; "), row.want)
		mustHold(t, strings.Join(notes, "\n"), row.note)
	}
}

func TestImportGivesALineItsFiles(t *testing.T) {
	extract(t, "")
	t.Setenv("HOME", must(filepath.Abs("home")))
	for _, dir := range []string{"data/empty", "home"} {
		must(0, os.MkdirAll(dir, 0o755))
	}
	for _, name := range []string{"data/a.txt", "data/b c.txt", "data/.hidden.txt", "home/h.txt"} {
		write(t, name, "x")
	}
	for _, row := range []struct{ lines, want, note string }{
		{"jq data", "data/.hidden.txt data/a.txt data/b c.txt data/empty/", ""},
		{"jq data/*.txt", "data/a.txt data/b c.txt", ""},
		{`jq "data/b "*`, "data/b c.txt", ""},
		{"jq 'data/*.txt'", "", "without a file that they name"},
		{"jq -fdata/a.txt f=@home/h.txt", "data/a.txt home/h.txt", ""},
		{"jq ~/h.txt", "~/h.txt", ""},
		{"cd data\njq a.txt", "a.txt", "do not call"},
		{"jq . >new.txt", "", `"." was not taken for a folder`},
		{"jq ../gone", "", "line 1"},
	} {
		write(t, "lines", row.lines)
		s, notes, err := Import("lines", ImportOptions{Program: "jq"})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, file := range export(t, s, "out.yaml", s.Cases).Cases[0].Files {
			got = append(got, file.Path)
		}
		check(t, row.lines, strings.Join(got, " "), row.want)
		check(t, row.lines+": notes", len(notes), min(len(row.note), 1))
		mustHold(t, strings.Join(notes, "\n"), row.note)
	}
}

func TestImportSkipsALineThatChangesTheMachine(t *testing.T) {
	extract(t, "")
	for line, skipped := range map[string]bool{
		"jq a >/etc/app.json": true, "rm -r /srv/old && jq a": true, "jq a | sudo tee x": true, "jq a -o ../out": true,
		"jq a /etc/hosts": false, "jq a >/dev/null": false, "rm -r old && jq a >~/out": false,
	} {
		write(t, "lines", line)
		s, _, err := Import("lines", ImportOptions{Program: "jq"})
		check(t, line, err == nil && s.Cases[0].Skip != "", skipped)
	}
}
