package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/observe"
)

func listing(t *testing.T, b *Box) (lines []string) {
	t.Helper()
	var store observe.Store
	defer store.Close()
	files, err := b.Snapshot(&store, observe.DefaultLimits())
	must(t, err)
	for _, f := range files {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %o %s%s", f.Path, f.Type, f.Mode, f.Target, text(t, f.Content.Bytes))))
	}
	return lines
}

func wantListing(t *testing.T, b *Box, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, listing(t, b)); diff != "" {
		t.Errorf("snapshot (-want +got):\n%s", diff)
	}
}

// settle brings a box to the state in which Reset and Snapshot trust one lstat.
func settle(t *testing.T, b *Box) {
	t.Helper()
	must(t, b.Reset())
	time.Sleep(ctimeResolution + 10*time.Millisecond)
	must(t, b.Reset())
}

// Cases that follow one another without a pause must still reach the state in
// which one lstat stands for a scan.
func TestFoldersThatNothingTouchesComeToBeTrusted(t *testing.T) {
	b := newBox(t)
	for began := time.Now(); time.Since(began) < 2*ctimeResolution; {
		must(t, b.PinTimes())
		must(t, b.Reset())
	}
	must(t, b.Reset())
	for _, f := range []*folder{&b.top, &b.inner[0], &b.inner[1]} {
		if !f.trusted && f.ctime.Nsec != 0 {
			t.Errorf("%s is not trusted", f.name)
		}
	}
}

func TestSnapshotAndReset(t *testing.T) {
	outside := t.TempDir()
	precious := filepath.Join(outside, "precious")
	must(t, os.WriteFile(precious, []byte("kept"), 0o400))
	tests := []struct {
		reason, script string
		want           []string
	}{
		{"nothing happened", "true", nil},
		{"TMPDIR and the folder above are emptied, and not observed", "touch $TMPDIR/a ../b", nil},
		{
			"every type, sorted by path", "mkdir d; echo a >d/f; echo b >d.txt; ln -s nowhere l; mkfifo p; echo h >~/h; chmod 4750 d/f",
			[]string{"d directory 755", "d.txt file 644 b", "d/f file 4750 a", "l link 777 nowhere", "p fifo 644", "~/h file 644 h"},
		},
		{"a folder named ~ is not HOME", "mkdir ./~; touch ./~/a", []string{"./~ directory 755", "./~/a file 644"}},
		{"unreadable entries keep their modes", "mkdir d; echo a >d/f; chmod 0 d/f d", []string{"d directory 0", "d/f file 0 a"}},
		{"an unreadable working directory", "echo a >f; chmod 0 .", []string{". directory 0", "f file 644 a"}},
		{"an unreadable folder above it", "echo a >f; chmod 0 ..", []string{"f file 644 a"}},
		{"a removed working directory", "rmdir $PWD", []string{". removed 0"}},
		{"one made anew is as good as the first", "rmdir $PWD; mkdir $PWD; touch $PWD/f", []string{"f file 644"}},
		{"one replaced by a link", "rmdir $PWD; ln -s " + outside + " $PWD", []string{". link 777 " + outside}},
		{"HOME replaced by a file", "rmdir ~; echo a >~", []string{"~ file 644 a"}},
		{"the whole box replaced by a link", "b=${PWD%/*}; rm -r $b; ln -s " + outside + " $b", []string{". removed 0", "~ removed 0"}},
		{"a link to the outside", "ln -s " + outside + " l", []string{"l link 777 " + outside}},
		{"a file hidden behind the folder's old time", "touch f; touch -r ~ .", []string{"f file 644"}},
	}
	b := newBox(t)
	for _, test := range tests {
		t.Run(test.reason, func(t *testing.T) {
			settle(t, b)
			sh(t, b, test.script)
			wantListing(t, b, test.want...)
			wantListing(t, b, test.want...)
			cleanup := script(b, "rm -f ./precious")
			cleanup.Unconfined = true
			succeed(t, b, cleanup)
			must(t, b.Reset())
			wantListing(t, b)
			if got, want := sh(t, b, "pwd -P; ls -A . ~ $TMPDIR | grep -v : | grep .; echo $(ls -A ..)"), b.Cwd+"\nhome tmp work"; got != want {
				t.Errorf("after Reset: %q, want %q", got, want)
			}
			if info, err := os.Stat(precious); err != nil || info.Mode() != 0o400 {
				t.Fatalf("a file outside was harmed: %v", err)
			}
		})
	}
}

func TestResetRestoresWhatAProgramCanSeeOfItsFolders(t *testing.T) {
	const look = "ls -ldn . ~ $TMPDIR"
	b := newBox(t)
	want := sh(t, b, look)
	sh(t, b, "chmod 2711 ~; i=0; while [ $i -lt 300 ]; do : >a-long-name-that-makes-the-directory-grow-$i; i=$((i+1)); done; touch $TMPDIR/a")
	must(t, b.Reset())
	if got := sh(t, b, look); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestSnapshotLimits(t *testing.T) {
	b := newBox(t)
	limits := observe.DefaultLimits()
	limits.FileCount = 1500
	sparse := func(count int, size int64) func() {
		return func() {
			for i := range count {
				must(t, b.Put(fmt.Sprint(i), nil, nil))
				must(t, os.Truncate(filepath.Join(b.Cwd, fmt.Sprint(i)), size))
			}
		}
	}
	tests := []struct {
		reason string
		make   func()
		key    string
	}{
		{"a sparse file is not read", sparse(1, 1<<40), "file_bytes"},
		{"nor are several that pass the limit together", sparse(3, 3<<30), "file_bytes"},
		{"too many entries", sparse(1501, 0), "file_count"},
		{"deeper than any path", func() { must(t, b.Put(strings.Repeat("deep/", 1100)+"f", nil, nil)) }, "depth"},
	}
	for _, test := range tests {
		test.make()
		_, err := b.Snapshot(new(observe.Store), limits)
		if limit, ok := errors.AsType[*observe.LimitError](err); !ok || limit.Key != test.key {
			t.Errorf("%s: got %v", test.reason, err)
		}
		must(t, b.Reset())
		wantListing(t, b)
	}
}

func TestSnapshotWhileFilesVanish(t *testing.T) {
	b := newBox(t)
	_, err := b.Start(t.Context(), script(b, "while :; do mkdir d; touch d/a d/b c; rm -r d c; done"), false)
	must(t, err)
	for end := time.Now().Add(200 * time.Millisecond); time.Now().Before(end); {
		listing(t, b)
	}
}

func TestPut(t *testing.T) {
	b, outside := newBox(t), t.TempDir()
	must(t, b.Put("a/b/c", strings.NewReader("1"), nil))
	must(t, b.Put("~/.rc", strings.NewReader("2"), new(uint32(0o666))))
	must(t, b.Put("empty/", nil, new(uint32(0o700))))
	must(t, b.Link("out", outside))
	must(t, b.Link("replaced", filepath.Join(outside, "f")))
	must(t, b.Put("replaced", strings.NewReader("3"), nil))
	for _, name := range []string{"../f", "~/../f", "a/../../f", filepath.Join(outside, "f"), "out/f", "a/b/c/d", "a", ".", "~/", ""} {
		if b.Put(name, nil, nil) == nil || b.Link(name, "x") == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	wantListing(t, b, "a directory 755", "a/b directory 755", "a/b/c file 644 1", "empty directory 700", "out link 777 "+outside, "replaced file 644 3", "~/.rc file 666 2")
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("wrote outside: %v", entries)
	}
}

func TestCopyTreeAndPinTimes(t *testing.T) {
	source, b := newBox(t), newBox(t)
	sh(t, source, "mkdir d; echo a >d/run; echo b >key; ln -s d l; chmod 777 d/run; chmod 600 key; chmod 555 d")
	settle(t, b)
	must(t, b.CopyTree(source.Cwd))
	must(t, b.Put("d/more", nil, nil))
	must(t, b.PinTimes())
	wantListing(t, b, "d directory 755", "d/more file 644", "d/run file 755 a", "key file 600 b", "l link 777 d")
	for _, name := range []string{".", "d", "d/run", "l", "../home"} {
		info, err := os.Lstat(filepath.Join(b.Cwd, name))
		must(t, err)
		if !info.ModTime().Equal(time.Unix(pinnedTime, 0)) {
			t.Errorf("%s has the time %v", name, info.ModTime())
		}
	}
	sh(t, source, "mkfifo p")
	if err := b.CopyTree(source.Cwd); err == nil || !strings.Contains(err.Error(), "setup") {
		t.Errorf("a FIFO in a fixture: got %v", err)
	}
}

func TestBoxPathsHaveOneLength(t *testing.T) {
	root := newRoot(t)
	lengths := map[int]bool{}
	for i := range 40 {
		b, err := root.Box(fmt.Sprint(i), Options{})
		must(t, err)
		lengths[len(b.Cwd)] = true
	}
	if len(lengths) != 1 {
		t.Errorf("lengths: %v", lengths)
	}
}
