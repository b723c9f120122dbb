package cases

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// DependencyDigests returns a short digest for each name of a dependency, the same
// wherever the suite lies. If since is set, it leaves out the files that were written
// after it: those are a run's output.
func (s *Suite) DependencyDigests(names []string, since time.Time) map[string]string {
	type key struct{ name string }
	digests := make(map[string]string, len(names))
	for _, name := range names {
		get := func() (string, time.Time) { return s.dependencyDigest(name) }
		if s.hashes != nil {
			known, _ := s.hashes.LoadOrStore(key{name}, sync.OnceValues(get))
			get = known.(func() (string, time.Time))
		}
		if digest, written := get(); since.IsZero() || written.Before(since) {
			digests[name] = digest
		}
	}
	return digests
}

var localPort = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(localhost|127\.0\.0\.1|\[::1\]):\d+`) })

func (s *Suite) dependencyDigest(name string) (digest string, written time.Time) {
	if variable, ok := strings.CutPrefix(name, variableDependency); ok {
		value, set := s.Variable(variable)
		value = localPort().ReplaceAllString(strings.ReplaceAll(value, s.Dir, "<suite>"), "localhost")
		// The value may be a secret that nobody declared. So the hash is slow, and so
		// short that many values share it.
		sum, _ := pbkdf2.Key(sha256.New, fmt.Sprint(set, value), []byte("lockstep dependency "+name), 50_000, 4)
		return hex.EncodeToString(sum), written
	}
	h, seen := sha256.New(), map[string]bool{}
	var add func(path string)
	add = func(path string) {
		info, err := os.Stat(path)
		if err != nil {
			return
		}
		// A time in the future comes from another machine's clock.
		if at := info.ModTime(); at.After(written) && at.Before(time.Now()) {
			written = at
		}
		if real, _ := filepath.EvalSymlinks(path); info.IsDir() && !seen[real] {
			seen[real] = true
			entries, _ := os.ReadDir(path)
			for _, entry := range entries {
				if inner := filepath.Join(path, entry.Name()); !s.isBookkeeping(inner) {
					add(inner)
				}
			}
		} else if info.Mode().IsRegular() && !isBinaryProgram(path) {
			fmt.Fprintf(h, "%q %d\n", relative(s.Dir, path), info.Size())
			// A file that cannot be read gets another digest, which is all that matters.
			if file, err := os.Open(path); err == nil {
				_, _ = io.Copy(h, file)
				file.Close()
			}
		}
	}
	for _, path := range s.matches(filepath.Join(s.Dir, strings.TrimPrefix(name, fileDependency))) {
		add(path)
	}
	return hex.EncodeToString(h.Sum(nil)[:8]), written
}

// matches returns path if it exists, and else what it matches as a glob.
func (s *Suite) matches(path string) []string {
	if _, err := os.Stat(path); err == nil && path != s.envPath {
		return []string{path}
	} else if !strings.ContainsAny(path, "*?[") {
		return nil
	}
	dir := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`).Replace(s.Dir)
	found, _ := filepath.Glob(filepath.Join(dir, relative(s.Dir, path)))
	return slices.DeleteFunc(found, s.isBookkeeping)
}

// isBookkeeping reports whether a tool keeps this file for itself, so that it is no
// input of a case that reads its folder.
func (s *Suite) isBookkeeping(path string) bool {
	name := filepath.Base(path)
	return path == s.envPath || strings.HasPrefix(name, "lockstep.") || slices.Contains([]string{".git", ".DS_Store", "__pycache__", ".lockstep-pending"}, name)
}
