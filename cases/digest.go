package cases

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/normalize"
)

// digest covers the text of the suite's files and the cases that it gave, but
// not where the suite lies or how its files were saved.
func (s *Suite) digest() string {
	h := sha256.New()
	// The buffer passes a file on in pieces, so that it is not copied whole.
	w := bufio.NewWriter(h)
	write := func(text string) {
		fmt.Fprintf(w, "%d:", len(text))
		w.WriteString(text)
	}
	for _, file := range s.documents {
		write(file.Text)
	}
	for _, c := range s.Cases {
		write(c.ID)
	}
	w.Flush()
	return hex.EncodeToString(h.Sum(nil))
}

var suiteFilePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{\{ *suite *\}\}/([\pL\pN_./-]+)`) })

// InputDigest identifies all that c gives to a side and asks to observe of it:
// its actions, the content of its stdin, files and fixtures, its environment,
// setup, stub and matrix values. Rules, expectations, labels and time limits do
// not count, and neither does the place where the suite lies.
func (s *Suite) InputDigest(c *Case) (digest string, err error) {
	return s.inputDigest(givenPart(c), c.Matrix, true)
}

// inputDigest covers the files that the case's text merely names only if withNamed is set.
func (s *Suite) inputDigest(given *Case, bindings []Binding, withNamed bool) (digest string, err error) {
	defer catch(&err)
	named := codec.NewObject()
	mention := func(path string) {
		if name := relative(s.Dir, path); withNamed && named.Get(name) == nil && isRegular(path) && !isBinaryProgram(path) {
			named.Add(name, codec.NewString(s.hash(path)))
		}
	}
	e := &encoder{
		forDigest: true,
		path: func(path string) string {
			expanded, err := placeholder.Text(path, s.staticVars(lookup(bindings)))
			if err != nil {
				return strings.TrimPrefix(path, s.Dir)
			}
			return s.hash(expanded)
		},
		word: func(word string) string {
			if !filepath.IsAbs(word) {
				mention(filepath.Join(s.Dir, word))
			}
			return word
		},
	}
	tree := e.testCase(given)
	for _, found := range suiteFilePattern().FindAllStringSubmatch(placeholder.Fill(tree.JSON(), lookup(bindings), nil), -1) {
		mention(filepath.Join(s.Dir, found[1]))
	}
	matrix := codec.NewObject()
	for _, b := range bindings {
		if path := b.Value.Text; strings.HasSuffix(b.Name, ".abs") && filepath.IsAbs(path) {
			b.Value = codec.NewString(s.hash(path))
		}
		matrix.Add(b.Name, b.Value)
	}
	sum := sha256.Sum256(codec.NewArray(codec.NewString(s.Program), tree, matrix, named).AppendJSON(nil))
	return hex.EncodeToString(sum[:]), nil
}

// givenPart returns the part of c that a side is given, or asked to show.
func givenPart(c *Case) *Case {
	given := newCase("")
	given.Fixtures, given.Setup, given.Observe = c.Fixtures, c.Setup, c.Observe
	given.Prepare, given.Commands = c.Prepare, c.Commands
	// Times and hard links are observed only where a rule asks for them.
	for _, detail := range []string{observe.DetailTime, observe.DetailHardLinks} {
		if slices.ContainsFunc(c.Normalize, func(r normalize.Rule) bool { return slices.Contains(r.CompareFiles, detail) }) {
			given.Normalize = append(given.Normalize, normalize.Rule{CompareFiles: []string{detail}})
		}
	}
	given.PassEnv = slices.Sorted(slices.Values(c.PassEnv))
	given.Files = slices.SortedFunc(slices.Values(c.Files), func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	given.Env = slices.SortedFunc(slices.Values(c.Env), func(a, b Variable) int { return cmp.Compare(a.Name, b.Name) })
	given.Steps = slices.Clone(c.Steps)
	for i := range given.Steps {
		given.Steps[i].Expect, given.Steps[i].Timeout, given.Steps[i].Eventually, given.Steps[i].Recorded = nil, 0, 0, nil
	}
	if c.Stub != nil {
		// A frozen reference holds the upstream's replies, wherever that was.
		given.Stub = new(*c.Stub)
		given.Stub.Upstream, given.Stub.UpstreamAnyHost = "", false
	}
	return given
}

// isBinaryProgram reports whether path is compiled, and so differs by machine.
func isBinaryProgram(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&0o111 == 0 {
		return false
	}
	head, _ := source.Read(path, 512)
	return bytes.IndexByte(head, 0) >= 0
}

// hash returns the digest of a file's content, or of a folder's tree. Of a mode
// only the executable bit counts, since version control keeps no more.
func (s *Suite) hash(path string) string {
	if s.hashes != nil {
		if known, ok := s.hashes.Load(path); ok {
			return known.(string)
		}
	}
	root := must(filepath.EvalSymlinks(path))
	h := sha256.New()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info := must(entry.Info())
		target, _ := os.Readlink(path)
		fmt.Fprintf(h, "%q %s %t %q\n", relative(root, path), info.Mode().Type(), path != root && info.Mode()&0o100 != 0, target)
		if !info.Mode().IsRegular() {
			return nil
		}
		file := must(os.Open(path))
		defer file.Close()
		fmt.Fprintln(h, info.Size())
		_, err = io.Copy(h, file)
		return err
	})
	digest := hex.EncodeToString(must(h.Sum(nil), err))
	if s.hashes != nil {
		s.hashes.Store(path, digest)
	}
	return digest
}

// HasLiteral reports whether text is written in the suite's files, or in those
// that it gives to the sides. Its env_file and TLS keys do not count.
func (s *Suite) HasLiteral(text string) bool {
	if text == "" {
		return false
	}
	escaped := codec.NewString(text).JSON()
	spellings := []string{text, escaped[1 : len(escaped)-1], strings.ReplaceAll(text, "'", "''")}
	for _, file := range s.documents {
		if slices.ContainsFunc(spellings, func(spelling string) bool { return strings.Contains(file.Text, spelling) }) {
			return true
		}
	}
	found := false
	for _, input := range s.inputs {
		// What cannot be read holds no literal, so errors are of no account.
		_ = filepath.WalkDir(input, func(path string, entry fs.DirEntry, err error) error {
			if !found && err == nil && entry.Type().IsRegular() && path != s.envPath {
				data, _ := source.Read(path, 1<<20)
				found = bytes.Contains(data, []byte(text))
			}
			return nil
		})
	}
	return found
}
