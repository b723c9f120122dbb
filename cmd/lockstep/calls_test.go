package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfinedCallsByPathAreCaught(t *testing.T) {
	expr, err := exec.LookPath("expr")
	if err != nil {
		t.Skip("needs expr")
	}
	dir := t.TempDir()
	suite := strings.ReplaceAll(`
oracle: [sh, -c, 'EXPR 1 + 1; env -i EXPR 2 + 2']
candidate: [sh, -c, 'EXPR 1 + 1; env -i EXPR 3 + 1']
cases:
  - id: by-path
    prepare: EXPR 1 + 1 > sum
    commands: {expr: [{match: 1 + 1, stdout: "faked\n"}, real]}
    expect: {stdout: "faked\n4\n", files: {sum: "2\n"}}
`, "EXPR", expr)
	if err := os.WriteFile(filepath.Join(dir, "lockstep.yaml"), []byte(suite), 0o644); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	code := execute(t.Context(), []string{"run", "--confine", dir}, &out, &out)
	if strings.Contains(out.String(), "--confine is not available") {
		t.Skip(out.String())
	}
	if code != 1 || !strings.Contains(out.String(), "oracle expr 2 + 2, candidate expr 3 + 1") || strings.Contains(out.String(), "  expect ") {
		t.Errorf("exit %d\n%s", code, &out)
	}
}
