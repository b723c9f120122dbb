package sandbox

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func manyFixtures(t *testing.T) string {
	source := t.TempDir()
	for i := range 60 {
		path := filepath.Join(source, fmt.Sprint("d", i%3), fmt.Sprint("f", i))
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, fmt.Appendf(nil, "text %02d", i), 0o644))
	}
	must(t, os.Symlink("d0/f0", filepath.Join(source, "link")))
	time.Sleep(ctimeResolution + 10*time.Millisecond)
	return source
}

// fullScan is listing without the help of what the box remembers.
func fullScan(t *testing.T, b *Box) []string {
	kept := b.kept
	defer func() { b.kept = kept }()
	b.kept = nil
	return listing(t, b)
}

func TestKeptFixturesAgreeWithAFullScan(t *testing.T) {
	source, b, random := manyFixtures(t), newBox(t), rand.New(rand.NewPCG(1, 2))
	pinned := time.Unix(pinnedTime, 0)
	edits := []func(path string){
		func(path string) { os.WriteFile(path, []byte("TEXT 00"), 0); os.Chtimes(path, pinned, pinned) },
		func(path string) { os.WriteFile(path, []byte("longer than before"), 0) },
		func(path string) { os.ReadFile(path) },
		func(path string) { os.WriteFile(path+".new", nil, 0o644) },
		func(path string) { os.MkdirAll(path+".d/e", 0o555) },
		func(path string) {
			if file, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
				defer file.Close()
				if data, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
					data[0]++
					unix.Munmap(data)
				}
			}
		},
		// The rest need a new copy.
		func(path string) { os.Remove(path) },
		func(path string) { os.Chmod(path, 0o600) },
		func(path string) { os.Chmod(filepath.Dir(path), 0o700) },
		func(path string) { os.Link(path, filepath.Join(b.Home, "link")) },
		func(path string) {
			os.Remove(path)
			os.WriteFile(path, []byte("TEXT 00"), 0o644)
			os.Chtimes(path, pinned, pinned)
		},
		func(path string) { os.Remove(b.Cwd + "/link"); os.Symlink("d0/f3", b.Cwd+"/link") },
		func(path string) { os.Rename(path, path+".moved") },
	}
	var pristine []string
	restored := 0
	for round := range 150 {
		isPinned, err := b.UseFixtures([]string{source}, true)
		if must(t, err); !isPinned {
			t.Skip("this file system does not show every change in a file's times")
		}
		if round%3 == 0 {
			// This reads every file, so it must not come before every edit.
			filepath.WalkDir(b.Cwd, func(path string, _ fs.DirEntry, _ error) error {
				if info, err := os.Lstat(path); err != nil || !info.ModTime().Equal(pinned) {
					t.Fatalf("round %d: %s is not pinned", round, path)
				}
				return nil
			})
			if pristine == nil {
				pristine = fullScan(t, b)
			} else if diff := cmp.Diff(pristine, fullScan(t, b)); diff != "" {
				t.Fatalf("round %d starts from other files:\n%s", round, diff)
			}
		}
		for range random.IntN(4) {
			i := random.IntN(60)
			edits[random.IntN(6+7*(round%2))](filepath.Join(b.Cwd, fmt.Sprint("d", i%3), fmt.Sprint("f", i)))
		}
		if quick := listing(t, b); round%4 < 2 {
			if diff := cmp.Diff(fullScan(t, b), quick); diff != "" {
				t.Fatalf("round %d missed a change:\n%s", round, diff)
			}
		}
		if must(t, b.Reset()); b.kept != nil {
			restored++
		}
	}
	if restored < 75 {
		t.Errorf("only %d of 150 rounds kept the fixtures", restored)
	}
}

func TestKeptFixturesFollowTheirSource(t *testing.T) {
	source, b := manyFixtures(t), newBox(t)
	use := func(sources ...string) {
		must(t, b.Reset())
		_, err := b.UseFixtures(sources, true)
		must(t, err)
	}
	use(source)
	must(t, os.WriteFile(source+"/d0/f0", []byte("TEXT 00"), 0))
	use(source)
	if text, _ := os.ReadFile(b.Cwd + "/d0/f0"); string(text) != "TEXT 00" {
		t.Errorf("the copy still has %q", text)
	}
	time.Sleep(ctimeResolution + 10*time.Millisecond)
	use(source)
	use()
	wantListing(t, b)
}
