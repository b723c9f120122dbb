package cases

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// A fileReader reads paths, checks what they name, and notes it in the suite's
// Sources.
type fileReader struct {
	textReader
	sources map[string]bool
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// path reads a path that is needed now, from the file that names it.
func (r *fileReader) path(n *node) string { return absolute(n.File.Dir, r.expandNow(n)) }

func (r *fileReader) expandNow(n *node) string {
	text, err := placeholder.Text(r.word(n), r.suite.staticVars(func(name string) (*Value, bool) {
		name, isEnv := strings.CutPrefix(name, "env.")
		value, set := os.LookupEnv(name)
		return codec.NewString(value), isEnv && set
	}))
	if missing, ok := errors.AsType[*placeholder.MissingError](err); ok {
		fail(r.errorf(n, "${{ %s }} has no value when the suite is read", missing.Name).Hint("use ${{ suite }}, or ${{ env.NAME }} of a variable that is set"))
	}
	r.check(n, err)
	return text
}

// file is path for a file that must exist.
func (r *fileReader) file(n *node) string {
	path := r.path(n)
	r.needFile(n, path)
	return path
}

// input reads the path of something that a side is given. The path may still
// hold placeholders; need checks it as soon as they are known.
func (r *fileReader) input(n *node, need func(*node, string)) string {
	path := r.filled(n)
	if !r.startsAtRoot(path) {
		if dir := placeholder.Literal(n.File.Dir); placeholder.Has(path) {
			path = dir + "/" + path
		} else {
			path = filepath.Join(dir, path)
		}
	}
	r.whenKnown(path, func(path string) {
		path = filepath.Clean(path)
		if !r.sources[path] {
			r.suite.inputs = append(r.suite.inputs, path)
		}
		need(n, path)
	})
	return path
}

func (r *fileReader) startsAtRoot(path string) bool {
	if !strings.HasPrefix(path, "${{") {
		return filepath.IsAbs(path)
	}
	name := placeholder.Names(path)[0]
	if value, found := lookup(r.scope.matrix)(name); found {
		return filepath.IsAbs(value.Plain())
	}
	return name == "suite" || name == "cwd" || name == "home" || strings.HasPrefix(name, "env.")
}

func (r *fileReader) needFile(n *node, path string) {
	if r.stat(n, path).IsDir() {
		fail(r.errorf(n, "%s is a folder", source.Display(path)).Hint(`name a file; "fixtures" copies a folder`))
	}
}

func (r *fileReader) needFolder(n *node, path string) {
	if !r.stat(n, path).IsDir() {
		fail(r.errorf(n, "%s is not a folder", source.Display(path)).Hint("copy one file with files: {NAME: {file: PATH}}"))
	}
}

// stat notes that the suite reads path, which must exist.
func (r *fileReader) stat(n *node, path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err != nil {
		fault := r.errorf(n, "cannot read %s (%v)", source.Display(path), source.Cause(err)).Hint("a path starts from the file that names it")
		var names []string
		entries, _ := os.ReadDir(filepath.Dir(path))
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		if nearest := keys.Nearest(filepath.Base(path), names); nearest != "" && nearest != filepath.Base(path) {
			fault.Hint("did you mean %q?", nearest)
		} else if strings.Contains(n.Text, `\`) {
			fault.Hint(`separate folders with "/"`)
		}
		fail(fault)
	}
	r.addSource(path)
	return info
}

func (r *fileReader) addSource(path string) {
	if !r.sources[path] {
		r.sources[path] = true
		r.suite.Sources = append(r.suite.Sources, path)
	}
}

// read returns the bytes of a file that n names.
func (r *fileReader) read(n *node, path string) []byte {
	data, err := source.Read(path, r.suite.Limits.SuiteBytes)
	if errors.Is(err, source.ErrTooLarge) {
		fail(tooLarge(source.Display(path), r.suite.Limits.SuiteBytes))
	} else if err != nil {
		fail(r.errorf(n, "cannot read %s (%v)", source.Display(path), source.Cause(err)).Hint("make the file readable"))
	}
	return data
}

// document reads a file that is part of the suite's definition.
func (r *fileReader) document(n *node, path string) *source.File {
	file := must(source.Decode(path, r.read(n, path)))
	r.suite.documents = append(r.suite.documents, file)
	return file
}

// glob returns the paths that a pattern matches, sorted. As in a shell, a
// wildcard skips hidden names.
func (r *fileReader) glob(n *node, options ...doublestar.GlobOption) []string {
	text := r.expandNow(n)
	if _, err := os.Stat(absolute(n.File.Dir, text)); err == nil {
		return []string{absolute(n.File.Dir, text)}
	}
	if !strings.ContainsAny(text, "*?[{") {
		r.stat(n, absolute(n.File.Dir, text))
	}
	// The file's own folder is kept out of the pattern: its name may hold "[".
	base, pattern := doublestar.SplitPattern(filepath.Clean(text))
	base = absolute(n.File.Dir, base)
	matches, err := doublestar.Glob(os.DirFS(base), pattern, append(options, doublestar.WithNoFollow(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())...)
	if errors.Is(err, doublestar.ErrBadPattern) {
		fail(r.errorf(n, "%q is not a valid pattern", n.Text).Hint("close every bracket, or put a backslash before it"))
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		fail(r.errorf(n, "cannot search %s (%v)", source.Display(base), err).Hint("make the folder readable, or narrow the pattern"))
	}
	if len(matches) == 0 {
		fail(r.noMatch(n))
	}
	slices.Sort(matches)
	matches = slices.Compact(matches)
	for i, match := range matches {
		matches[i] = filepath.Join(base, match)
	}
	return matches
}

func (r *fileReader) noMatch(n *node) *Error {
	return r.errorf(n, "the pattern %q matches no file", n.Text).Hint(`a pattern starts from the file that names it, and "**/" enters folders`)
}

// suiteScript reads a script that runs in the suite's folder. In a file that
// lies elsewhere, the words that name its neighbours are made to reach them.
func (r *fileReader) suiteScript(n *node) string {
	script := r.script(n)
	if n.File.Dir == r.suite.Dir {
		return script
	}
	return replaceWords(script, func(word string) string {
		path := filepath.Join(n.File.Dir, word)
		if filepath.IsAbs(word) || !strings.ContainsAny(word, "/.") || !isRegular(path) {
			return word
		}
		r.addSource(path)
		return explicit(relative(r.suite.Dir, path))
	})
}

func relative(dir, path string) string {
	if rel, err := filepath.Rel(dir, path); err == nil {
		return rel
	}
	return path
}

// explicit keeps a relative path from being looked up as a command.
func explicit(path string) string {
	if filepath.IsLocal(path) {
		return "./" + path
	}
	return path
}
