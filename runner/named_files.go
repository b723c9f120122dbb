package runner

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Larger files are watched without a copy, and larger folders are watched in part.
const maxCopiedBytes, maxWatchedFiles = 256 << 20, 2000

// namedFiles watches the user's files that the sides' commands name. They are outside
// the sandbox, so a write to one is not compared, and reaches the other side.
type namedFiles struct {
	mu    sync.Mutex
	files []*namedFile
	// dir holds a copy of each file as it was before the first case.
	dir    string
	copied int64
	// overwritten is set once a file was put back. No side runs after that.
	overwritten error
}

type namedFile struct {
	path string
	// word is how the command spells a path that lockstep made absolute, or "".
	word string
	// info is nil if there was no such file, and original is "" if there is no copy.
	info     fs.FileInfo
	original string
	// entries are the names in a folder.
	entries []string
}

// watch adds the files that a side's command and variables name, other than its code.
func (n *namedFiles) watch(l *liveSide) {
	vars, located := l.session.variables(l.origin), l.config.Located()
	words, script := l.words(), l.scriptWord()
	for i, word := range words {
		text, err := placeholder.Text(word, vars)
		switch {
		case i == 0 || i == script || err != nil:
		case located[word] != "":
			n.add(text, located[word])
		default:
			for _, path := range pathsUnder(l.session.suite.Dir, text) {
				n.addTree(path)
			}
		}
	}
	for _, variable := range l.config.Env {
		text, _ := placeholder.Text(variable.Value, vars)
		for _, path := range pathsUnder(l.session.suite.Dir, text) {
			// A folder in a variable is mostly a search path or a cache.
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				n.add(path, "")
			}
		}
	}
}

// scriptWord returns the index of the word that names the side's code, as in
// "python3 app.py" and "uv run app.py", or 0.
func (l *liveSide) scriptWord() int {
	launched := false
	for i, word := range l.words() {
		path, _ := placeholder.Text(word, l.session.variables(l.origin))
		if i > 0 && slices.Contains(l.program.files, path) {
			if _, err := findExecutable(path, ""); launched || err == nil {
				return i
			}
			return 0
		}
		launched = word == "run" || interpreterName().MatchString(filepath.Base(word)) || launched && word != "-m" && word != "-c"
	}
	return 0
}

// pathsUnder returns the paths below dir in a word such as --db=DIR/db.json.
func pathsUnder(dir, word string) (paths []string) {
	for _, rest := range strings.Split(word, dir+"/")[1:] {
		if _, err := os.Stat(filepath.Join(dir, rest)); err != nil {
			rest = rest[:strings.IndexAny(rest+" ", " \t\n\"';:,?|&<>)")]
		}
		if path := filepath.Join(dir, rest); strings.HasPrefix(path, dir+"/") {
			paths = append(paths, path)
		}
	}
	return paths
}

func (n *namedFiles) addTree(root string) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		n.add(root, "")
		return
	}
	left := maxWatchedFiles
	// The slash follows a link to a folder. What cannot be read is not watched.
	_ = filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		switch left--; {
		case left < 0:
			return fs.SkipAll
		case err != nil:
		case entry.Name() == bytecodeCache:
			return fs.SkipDir
		default:
			n.add(filepath.Clean(path), "")
		}
		return nil
	})
}

// Python writes this folder beside the code that it imports.
const bytecodeCache = "__pycache__"

func (n *namedFiles) add(path, word string) {
	if i := slices.IndexFunc(n.files, func(f *namedFile) bool { return f.path == path }); i >= 0 {
		if word != "" {
			n.files[i].word = word
		}
		return
	}
	f := &namedFile{path: path, word: word, entries: entryNames(path)}
	n.files = append(n.files, f)
	if f.info, _ = os.Stat(path); f.info != nil && f.info.Mode().IsRegular() && n.copied+f.info.Size() <= maxCopiedBytes {
		n.copied += f.info.Size()
		// Without a copy the file is still watched, and the message says that there is none.
		f.original, _ = n.keep(path, "before")
	}
}

// keep copies a file to a private folder, and returns the copy's path.
func (n *namedFiles) keep(path, when string) (_ string, err error) {
	if n.dir == "" {
		if n.dir, err = os.MkdirTemp("", "lockstep-kept-"); err != nil {
			return "", err
		}
	}
	kept := filepath.Join(n.dir, when, path)
	if err = os.MkdirAll(filepath.Dir(kept), 0o700); err == nil {
		err = copyFile(kept, path)
	}
	if err != nil {
		return "", err
	}
	return kept, nil
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return atomicfile.WriteFunc(to, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
}

// changed also counts a write of the same bytes, since the other side may not have made it.
func (f *namedFile) changed() bool {
	now, _ := os.Stat(f.path)
	switch {
	case now == nil || f.info == nil:
		return now != nil || f.info != nil
	case now.IsDir() && f.info.IsDir():
		return !slices.Equal(f.entries, entryNames(f.path))
	}
	return now.Mode() != f.info.Mode() || now.Mode().IsRegular() && (now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime()))
}

func entryNames(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != bytecodeCache {
			names = append(names, entry.Name())
		}
	}
	return names
}

// check puts back each changed file whose path lockstep made absolute, since the user
// did not ask for a write there. It returns an error if there ever was one.
func (n *namedFiles) check(s *Session) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range n.files {
		if f.word == "" || !f.changed() || s.observesFile(f.path) {
			continue
		}
		s.notify("file-overwritten", 2, "%s changed while a side ran: the word %s in a side's command names your own file, outside the sandbox. %s. "+
			`Write ${{ cwd }}/%s in the command, and give the cases the file with "files" or "fixtures"`, f.path, f.word, n.restore(f), filepath.Base(f.word))
		n.overwritten = fmt.Errorf("a side changed your own %s, which is outside the sandbox and not compared; name a copy under ${{ cwd }} in the command", f.word)
	}
	return n.overwritten
}

// restore keeps the changed file too, since it may have been the user who changed it.
func (n *namedFiles) restore(f *namedFile) (outcome string) {
	if f.original == "" {
		return "lockstep has no copy of it to put back"
	}
	outcome = "It was put back"
	kept, err := n.keep(f.path, "after")
	if err == nil {
		outcome += ", and the changed file is kept as " + kept
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(copyFile(f.path, f.original), os.Chmod(f.path, f.info.Mode()), os.Chtimes(f.path, f.info.ModTime(), f.info.ModTime()))
	}
	if err != nil {
		return fmt.Sprintf("It could not be put back (%v); the original is kept as %s", err, f.original)
	}
	f.info, _ = os.Stat(f.path)
	return outcome
}

// close reports what has changed, once no side runs, and removes the copies that nobody needs.
func (n *namedFiles) close(s *Session) {
	overwritten := n.check(s) != nil
	changed := slices.DeleteFunc(n.files, func(f *namedFile) bool { return f.word != "" || !f.changed() || s.observesFile(f.path) })
	if n.files = nil; len(changed) > 0 {
		// A file says more than the folder that holds it.
		first, more := changed[max(0, slices.IndexFunc(changed, func(f *namedFile) bool { return f.original != "" }))], ""
		if len(changed) > 1 {
			more = ", as did other paths"
		}
		if first.original != "" {
			more += " (its earlier content is kept as " + first.original + ")"
		}
		s.notify("file-outside-sandbox", s.strictExit(), "%s changed during the run%s. A side names it, and what a side writes outside the sandbox is not compared; "+
			`name it under ${{ cwd }} and give the cases the file with "files" or "fixtures", or read it with "observe"`, first.path, more)
	}
	if !overwritten && !slices.ContainsFunc(changed, func(f *namedFile) bool { return f.original != "" }) {
		os.RemoveAll(n.dir)
	}
	n.dir = ""
}

// observesFile reports whether an observe script names a file, and so compares it.
func (s *Session) observesFile(path string) bool {
	var probes []cases.Field
	for _, side := range s.suite.Sides() {
		probes = append(probes, side.Observe...)
	}
	for _, c := range s.suite.Cases {
		probes = append(probes, c.Observe...)
	}
	for _, probe := range probes {
		if strings.Contains(strings.ReplaceAll(probe.Value, " ", ""), "${{suite}}"+strings.TrimPrefix(path, s.suite.Dir)) {
			return true
		}
	}
	return false
}

// checkNamedFiles refuses a run in which a word of the command could mean two files
// with different content: the user's own, and one that the case has put in the sandbox.
func (r *runState) checkNamedFiles() error {
	n := r.side.named
	if err := n.check(r.session); err != nil {
		return err
	}
	for _, f := range n.files {
		if f.word == "" || !filepath.IsLocal(f.word) || !slices.Contains(r.side.program.files, f.path) {
			continue
		}
		if given, err := os.ReadFile(filepath.Join(r.cwd, f.word)); err == nil {
			if own, err := os.ReadFile(f.path); err == nil && !bytes.Equal(own, given) {
				return fmt.Errorf("the word %[1]s in its command names %[2]s, but the case has another %[1]s in the sandbox; "+
					"write ${{ cwd }}/%[1]s for the case's file, or ${{ suite }}/%[1]s for the suite's", f.word, f.path)
			}
		}
	}
	return nil
}
