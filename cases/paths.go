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
func (d *decoder) path(n *node) string {
	if n == nil {
		return ""
	}
	return absolute(n.File.Dir, d.expandNow(n))
}

func (d *decoder) expandNow(n *node) string {
	text, err := placeholder.Text(d.word(n), d.suite.staticVars(func(name string) (*Value, bool) {
		name, isEnv := strings.CutPrefix(name, "env.")
		value, set := os.LookupEnv(name)
		return codec.NewString(value), isEnv && set
	}))
	if missing, ok := errors.AsType[*placeholder.MissingError](err); ok {
		fail(d.errorf(n, "${{ %s }} has no value when the suite is read", missing.Name).Hint("use ${{ suite }}, or ${{ env.NAME }} of a variable that is set"))
	}
	d.check(n, err)
	return text
}

// file is path for a file that must exist.
func (d *decoder) file(n *node) string {
	path := d.path(n)
	if n != nil {
		d.needFile(n, path)
	}
	return path
}

// input reads the path of something that a side is given. The path may still
// hold placeholders; need checks it as soon as they are known.
func (d *decoder) input(n *node, need func(*node, string)) string {
	path := d.filled(n)
	if !d.startsAtRoot(path) {
		if dir := placeholder.Literal(n.File.Dir); placeholder.Has(path) {
			path = dir + "/" + path
		} else {
			path = filepath.Join(dir, path)
		}
	}
	d.whenKnown(path, func(path string) {
		path = filepath.Clean(path)
		if !d.sources[path] {
			d.suite.inputs = append(d.suite.inputs, path)
		}
		need(n, path)
	})
	return path
}

func (d *decoder) startsAtRoot(path string) bool {
	if !strings.HasPrefix(path, "${{") {
		return filepath.IsAbs(path)
	}
	name := placeholder.Names(path)[0]
	if value, found := lookup(d.scope.matrix)(name); found {
		return filepath.IsAbs(value.Plain())
	}
	return name == "suite" || name == "cwd" || name == "home" || strings.HasPrefix(name, "env.")
}

func (d *decoder) needFile(n *node, path string) {
	if d.stat(n, path).IsDir() {
		fail(d.errorf(n, "%s is a folder", source.Display(path)).Hint(`name a file; "fixtures" copies a folder`))
	}
}

func (d *decoder) needFolder(n *node, path string) {
	if !d.stat(n, path).IsDir() {
		fail(d.errorf(n, "%s is not a folder", source.Display(path)).Hint("copy one file with files: {NAME: {file: PATH}}"))
	}
}

// stat notes that the suite reads path, which must exist.
func (d *decoder) stat(n *node, path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err != nil {
		fault := d.errorf(n, "cannot read %s (%v)", source.Display(path), source.Cause(err)).Hint("a path starts from the file that names it")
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
	d.addSource(path)
	return info
}

func (d *decoder) addSource(path string) {
	if !d.sources[path] {
		d.sources[path] = true
		d.suite.Sources = append(d.suite.Sources, path)
	}
}

// glob returns the paths that a pattern matches, sorted. As in a shell, a
// wildcard skips hidden names.
func (d *decoder) glob(n *node, options ...doublestar.GlobOption) []string {
	text := d.expandNow(n)
	if _, err := os.Stat(absolute(n.File.Dir, text)); err == nil {
		return []string{absolute(n.File.Dir, text)}
	}
	if !strings.ContainsAny(text, "*?[{") {
		d.stat(n, absolute(n.File.Dir, text))
	}
	// The file's own folder is kept out of the pattern: its name may hold "[".
	base, pattern := doublestar.SplitPattern(filepath.Clean(text))
	base = absolute(n.File.Dir, base)
	matches, err := doublestar.Glob(os.DirFS(base), pattern, append(options, doublestar.WithNoFollow(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())...)
	if errors.Is(err, doublestar.ErrBadPattern) {
		fail(d.errorf(n, "%q is not a valid pattern", n.Text).Hint("close every bracket, or put a backslash before it"))
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		fail(d.errorf(n, "cannot search %s (%v)", source.Display(base), err).Hint("make the folder readable, or narrow the pattern"))
	}
	if len(matches) == 0 {
		fail(d.noMatch(n))
	}
	slices.Sort(matches)
	matches = slices.Compact(matches)
	for i, match := range matches {
		matches[i] = filepath.Join(base, match)
	}
	return matches
}

func (d *decoder) noMatch(n *node) *Error {
	return d.errorf(n, "the pattern %q matches no file", n.Text).Hint(`a pattern starts from the file that names it, and "**/" enters folders`)
}

// protoFiles reads a list of paths or patterns of protobuf schemas.
func (d *decoder) protoFiles(n *node) []string {
	var paths []string
	for _, item := range items(n) {
		for _, path := range d.glob(item, doublestar.WithFilesOnly()) {
			d.addSource(path)
			paths = append(paths, path)
		}
	}
	if paths != nil {
		if _, err := codec.LoadSchema(paths); err != nil {
			fail(n.Errorf("%v", err).Hint("correct that file, or name a descriptor set from protoc or buf"))
		}
	}
	return paths
}

// script reads a script. A cleanup or a step runs it in the sandbox.
func (d *decoder) script(n *node) string {
	script := d.argument(n)
	if placeholder.Has(script) {
		_, _, err := placeholder.Script(script, func(string) (*Value, bool) { return codec.NewInt(0), true })
		d.check(n, err)
	}
	return script
}

// suiteScript reads a script that runs in the suite's folder. In a file that
// lies elsewhere, the words that name its neighbours are made to reach them.
func (d *decoder) suiteScript(n *node) string {
	script := d.script(n)
	if n == nil || n.File.Dir == d.suite.Dir {
		return script
	}
	return replaceWords(script, func(word string) string {
		path := filepath.Join(n.File.Dir, word)
		if filepath.IsAbs(word) || !strings.ContainsAny(word, "/.") || !isRegular(path) {
			return word
		}
		d.addSource(path)
		return explicit(relative(d.suite.Dir, path))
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
