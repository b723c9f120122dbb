package atomicfile

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAKillDuringAWriteLeavesTheOldFile(t *testing.T) {
	const variable = "ATOMICFILE_VICTIM"
	if path := os.Getenv(variable); path != "" {
		t.Fatal(WriteFunc(path, func(w io.Writer) error {
			// More than any buffer holds, so that some of it reaches the disk.
			if _, err := w.Write(make([]byte, 1<<20)); err != nil {
				return err
			}
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}))
	}
	path := filepath.Join(t.TempDir(), "baseline")
	if err := Write(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	writer := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	writer.Env = append(os.Environ(), variable+"="+path)
	if out, err := writer.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
		t.Fatalf("the writer should have been killed: %v\n%s", err, out)
	}
	if data, err := os.ReadFile(path); err != nil || string(data) != "old" {
		t.Errorf("got %d bytes, %v", len(data), err)
	}
}
