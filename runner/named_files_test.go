package runner_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

func TestAFileOfTheSuiteThatACommandNames(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	for _, row := range []struct{ reason, word, more, verdict, told, left string }{
		{"the case has its own", "db.json", "files: {db.json: mine}", "error", "the case has another db.json", "seed"},
		{"a setup makes one", "db.json", "setup: echo mine > db.json", "error", "the case has another db.json", "seed"},
		{"the case has a copy", "db.json", "files: {db.json: seed}", "error", "It was put back", "seed"},
		{"no case has one", "db.json", "", "error", "It was put back", "seed"},
		{"it is only read", "db.json", "env: {SAVE: 'cat'}", "same", "", "seed"},
		{"it is removed", "db.json", "env: {SAVE: rm -f}", "error", "It was put back", "seed"},
		{"the script is the suite's, whatever the case has", "db.json", "files: {side.sh: exit 3}, env: {SAVE: cat}", "same", "", "seed"},
		{"an option's value stays in the sandbox", "--db=db.json", "", "differs files", "", "seed"},
		{"the user asked for the suite's", "'--db=${{ suite }}/db.json'", "", "same", "its earlier content is kept as", "saved"},
		{"and compares it", "'${{ suite }}/db.json'", "observe: {db: 'cat ${{ suite }}/db.json'}", "same", "", "saved"},
		{"a folder", "'${{ suite }}/data'", "env: {SAVE: 'cp db.txt'}, files: {db.txt: x}", "same", "data changed during the run", "seed"},
	} {
		dir := t.TempDir()
		script := `file=${2#--db=}; [ $1 = forgets ] || if [ "$SAVE" ]; then $SAVE "$file" >/dev/null; else printf saved >"$file"; fi`
		text := fmt.Sprintf("oracle: [sh, side.sh, saves, %[1]s]\ncandidate: [sh, side.sh, forgets, %[1]s]\ncases: [{id: a, %s}]", row.word, row.more)
		report := run(t, loadFiles(t, dir, map[string]string{"lockstep.yaml": text, "side.sh": script, "db.json": "seed", "data/old": ""}), runner.Options{})
		told := report.Cases[0].Reason
		for _, notice := range report.Notices {
			told += notice.Text
		}
		left, _ := os.ReadFile(filepath.Join(dir, "db.json"))
		if got := outcomes(report)["a"]; got != row.verdict || !strings.Contains(told, row.told) || row.told == "" && told != "" || string(left) != row.left {
			t.Errorf("%s: %s, the file holds %q; %s", row.reason, got, left, told)
		}
	}
}

func loadFiles(t *testing.T, dir string, files map[string]string) *cases.Suite {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	suite, err := cases.Load(filepath.Join(dir, "lockstep.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return suite
}
