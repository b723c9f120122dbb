package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func mustRun(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	if _, err := exec.LookPath(argv[0]); err != nil && !filepath.IsAbs(argv[0]) {
		t.Skipf("needs %s", argv[0])
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GITHUB_ACTIONS=")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}

func startFromNothing(t *testing.T, lockstep string) {
	t.Helper()
	dir := t.TempDir()
	mustRun(t, dir, lockstep, "init")
	if out := mustRun(t, dir, lockstep, "run"); !strings.Contains(out, "same") {
		t.Errorf("the starter suite printed:\n%s", out)
	}
}

func TestInstallFromAnArchive(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the program")
	}
	t.Parallel()
	dist := t.TempDir()
	mustRun(t, "../..", "make", "dist", "DIST="+dist, "VERSION=v9.9.9", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	name := fmt.Sprintf("lockstep_v9.9.9_%s_%s", runtime.GOOS, runtime.GOARCH)
	sum := sha256.Sum256([]byte(readPage(t, filepath.Join(dist, name+".tar.gz"))))
	if got, want := readPage(t, filepath.Join(dist, "SHA256SUMS")), fmt.Sprintf("%x  %s.tar.gz\n", sum, name); got != want {
		t.Errorf("SHA256SUMS is %q, want %q", got, want)
	}
	mustRun(t, dist, "tar", "-xzf", name+".tar.gz")
	lockstep := filepath.Join(dist, name, "lockstep")
	if out := mustRun(t, dist, lockstep, "--version"); !strings.Contains(out, "v9.9.9") {
		t.Errorf("--version printed %q", out)
	}
	startFromNothing(t, lockstep)
}

func TestInstallFromAClone(t *testing.T) {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(repo, ".git")); err != nil || testing.Short() {
		t.Skip("needs a git checkout, and builds the program")
	}
	if exec.Command("git", "-C", repo, "rev-parse", "HEAD").Run() != nil {
		t.Skip("needs git, and a checkout that it trusts")
	}
	t.Parallel()
	clone, bin := t.TempDir(), t.TempDir()
	mustRun(t, clone, "git", "clone", "--quiet", "file://"+repo, ".")
	mustRun(t, clone, "env", "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-trimpath", "./cmd/lockstep")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	startFromNothing(t, filepath.Join(bin, "lockstep"))
}
