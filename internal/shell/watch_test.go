package shell

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestWatch(t *testing.T) {
	rows := []struct{ reason, script, want string }{
		{"first in a pipeline", "absent 2>/dev/null | sort", `"absent" is not a command`},
		{"last in a pipeline", "echo a | absent || true", `"absent" is not`},
		{"in a substitution", `echo "$(absent)"`, `"absent" is not`},
		{"in backquotes", "echo `absent x`", `"absent" is not`},
		{"in a here-document", "cat <<E\n$(absent)\nE", `"absent" is not`},
		{"in a subshell with stderr closed", "(exec 2>&-; absent) | cat", `"absent" is not`},
		{"in a condition", "if absent; then :; fi", `"absent" is not`},
		{"in a function", "f() { absent; }; f || :", `"absent" is not`},
		{"named by a variable", `T="absent -x"; $T | cat`, `"absent" is not`},
		{"an empty variable reads the pipe", `echo a | $T`, `"" is not`},
		{"behind wrappers", "echo a | env A=1 xargs -n 1 absent | cat", `"absent" is not`},
		{"in a nested shell", `sh -c 'absent | cat'`, `"absent" is not`},
		{"in eval", `eval 'absent | cat'`, `"absent" is not`},
		{"after PATH changed", "PATH=/nowhere; sort </dev/null || :", `"sort" is not`},
		{"not executable", "echo : >t; ./t | cat", "is not executable"},
		{"without its interpreter", "echo '#!/usr/bin/env absent' >t; chmod +x t; ./t || :", `interpreter "absent"`},
		{"in a script file", "printf '#!/bin/sh\\nabsent | cat' >t; chmod +x t; ./t", `in ./t, "absent"`},
		{"an interpreter's file", "echo a | sh absent.sh | cat", `"absent.sh" does not exist`},
		{"in a script file that hides stderr", "printf '#!/bin/sh\\n[ $# = 0 ] || exit 2\\nabsent 2>&- | cat' >t; chmod +x t; ./t", `in ./t, "absent"`},
		{"in a file given to a shell", "echo 'x=$(absent) || :' >t.sh; sh t.sh 2>&-", `in t.sh, "absent"`},
		{"in a script file's script file", "printf '#!/bin/sh\\nabsent | cat' >u.sh; chmod +x u.sh; echo '$PWD/u.sh' >t.sh; sh t.sh", `u.sh, "absent"`},
		{"run by find", `find . -exec absent {} \; 2>&-`, `"absent" is not`},
		{"in a trap", `trap 'absent 2>&- | cat' EXIT`, `"absent" is not`},
		{"in a shell's text with a variable", `sh -c "absent \"$PWD\" | cat" 2>&-`, `"absent" is not`},
		{"in a shell's here-document", "sh 2>&- <<E\nabsent | cat\nE", `"absent" is not`},
		{"before a function that only reports", `fail() { echo "$1"; }; absent || fail wrong`, `"absent" is not`},
		{"before a program that does nothing", `absent || /bin/true`, `"absent" is not`},
		{"a program's file", "echo a | sed -f absent.sed | cat", `"absent.sed" does not exist`},
		{"a script file asks first", "printf 'command -v absent || exit 1\\nabsent' >t.sh; sh t.sh || :", ""},
		{"a script file ends first", "printf '[ $# = 1 ] || exit 0\\nabsent' >t.sh; sh t.sh", ""},
		{"a script file does not reach it", "printf 'f() { :; }; f; if false; then absent; fi; absent 2>&- || sort /dev/null' >t.sh; sh t.sh", ""},
		{"a script file sets PATH", "mkdir b; echo '#!/bin/sh' >b/t; chmod +x b/t; printf 'export PATH=b\\nt' >t.sh; sh t.sh", ""},
		{"a variable brings a function", `F='f() { :; }'; sh -c "$F; f"`, ""},
		{"the third tool stands in", "absent 2>&- || absent2 2>&- || sort /dev/null", ""},
		{"a failure", "sort nothing 2>/dev/null | cat", "sort failed (exit 2)"},
		{"a failure before head", "sort nothing | head -n 1", "sort failed"},
		{"a crash", `sh -c 'kill -KILL $$' | cat`, "exit 137"},
		{"a failure in a loop", "for f in a; do sort $f; done | cat", "sort failed"},
		{"a failure in a function", "f() { sort a; }; f | cat", "sort failed"},
		{"a failure with a here-document", "sort a <<E | cat\nx\nE", "sort failed"},
		{"a failure in a word", `echo "$(sort a)"`, "sort failed"},
		{"grep cannot read", "grep a nothing | cat", "grep failed"},

		{"grep finds nothing", "echo a | grep b | sort; echo /dev/null | xargs grep b | sort", ""},
		{"the reader has gone", "yes | head -n 1; (trap '' PIPE; yes 2>/dev/null) | head -n 1", ""},
		{"the script asks first", "command -v absent || echo no; if command -v absent; then absent; fi", ""},
		{"another tool stands in", "absent 2>/dev/null || sort /dev/null", ""},
		{"the failure is allowed", "{ sort a || true; } | cat; sort a | cat || true", ""},
		{"there may be no file", "ls nothing 2>/dev/null | wc -l", ""},
		{"the script makes the tool", "printf '#!/bin/sh\\necho $#' >t; chmod +x t; PATH=$PWD:$PATH; t a | cat; ./t", ""},
		{"a file need not be executable", "echo echo a >t.sh; sh t.sh", ""},
		{"an empty prefix", "$SUDO sort /dev/null; $NOTHING", ""},
		{"the status and the line stay", "(exit 3) || /bin/echo $?\n/bin/echo $LINENO", ""},
		{"the side is a shell", "dash -c absent || :", ""},
	}
	for _, interpreter := range []string{"sh", "bash", "zsh"} {
		t.Run(interpreter, func(t *testing.T) {
			if _, err := exec.LookPath(interpreter); err != nil {
				t.Skip(err)
			}
			run := func(script string) (stdout string, stderr []byte) {
				var said strings.Builder
				cmd := exec.Command(interpreter, "-ec", script)
				cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}, &said
				out, _ := cmd.Output()
				return string(out), []byte(said.String())
			}
			for _, row := range rows {
				if interpreter == "zsh" && strings.Contains(row.script, `T="`) {
					continue // zsh does not split a variable into words.
				}
				w := &Watch{Strict: true, Path: os.Getenv("PATH"), Sides: []string{"dash"}, Log: func() (string, error) { return filepath.Join(t.TempDir(), "log"), nil }}
				checked, err := w.Insert(row.script)
				if err != nil {
					t.Fatal(err)
				}
				stdout, stderr := run(checked)
				if err = w.Err(); err == nil {
					err = cmp.Or(w.Complaint(stderr, true), w.MissingModule(stderr))
				}
				if (err == nil) != (row.want == "") || err != nil && !strings.Contains(err.Error(), row.want) {
					t.Errorf("%s: got %v, want %q\n%s\n%s", row.reason, err, row.want, checked, stderr)
				}
				if row.want == "" {
					if plain, _ := run(row.script); plain != stdout {
						t.Errorf("%s: the checks changed the output from %q to %q", row.reason, plain, stdout)
					}
				}
			}
		})
	}
}

func TestWatchLeavesAPlainScriptAlone(t *testing.T) {
	const script = "cd /; echo a | sort >/dev/null"
	if got, err := (&Watch{Path: os.Getenv("PATH")}).Insert(script); got != script || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
