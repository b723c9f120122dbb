package shell

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAShellReadsQuotedWordsBack(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", "$HOME", "a*b", "é", "~", "a=b", `back\slash`}
	for name, quote := range map[string]func(string) string{"Quote": Quote, "SingleQuote": SingleQuote, "Readable": Readable} {
		got, err := exec.Command("/bin/sh", "-c", `printf '%s\n' `+Join(words, quote)).Output()
		if want := strings.Join(words, "\n") + "\n"; err != nil || string(got) != want {
			t.Errorf("%s: the shell read %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestCommandRunsTheScript(t *testing.T) {
	for _, row := range []struct {
		reason, script, want string
		stop, isShell        bool
	}{
		{"no #! line means sh", "false; echo on", "on\n", false, true},
		{"which can stop at the first failure", "false; echo on", "", true, true},
		{"the line may have an argument", "#! /bin/sh\t-e\nfalse; echo on", "", false, true},
		{"env finds the interpreter", "#!/usr/bin/env sh\necho on", "on\n", false, true},
		{"another interpreter gets the file", "#!/bin/cat\nx", "#!/bin/cat\nx", false, false},
	} {
		argv, err := Command(row.script, row.stop, func(script string) (string, error) {
			file := filepath.Join(t.TempDir(), "script")
			return file, os.WriteFile(file, []byte(script), 0o600)
		})
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := exec.Command(argv[0], argv[1:]...).Output(); string(got) != row.want || IsScript(row.script) != row.isShell {
			t.Errorf("%s: printed %q, want %q; IsScript is %v", row.reason, got, row.want, IsScript(row.script))
		}
	}
}
