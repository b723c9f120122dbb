package cases

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/internal/operand"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// maxNamedFiles bounds the files that one imported line gets.
const maxNamedFiles = 1000

// A fileWord is a word of a command, which may name files.
type fileWord struct {
	// text has no quotes. It is a pattern if glob is set.
	text string
	glob bool
	// written is set for the target of ">", or of an option such as -o.
	written bool
}

// fileWords returns the words of a command whose text is known before it runs.
func fileWords(command commandLine) (words []fileWord) {
	written := map[*syntax.Word]bool{}
	syntax.Walk(command.parsed, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Redirect:
			written[n.Word] = slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll}, n.Op)
			return n.Hdoc == nil
		case *syntax.CallExpr:
			for i, arg := range n.Args[min(1, len(n.Args)):] {
				written[arg] = slices.Contains([]string{"-o", "--out", "--output", "tee", "touch"}, n.Args[i].Lit())
			}
		case *syntax.Word:
			if isLiteral(n) {
				words = append(words, fileWord{text: unquote(command.text, n.Parts, false), written: written[n]})
			} else if pattern, ok := globOf(n); ok {
				words = append(words, fileWord{text: pattern, glob: true, written: written[n]})
			}
		}
		return true
	})
	return words
}

// globOf returns the pattern of a word that has no variable and no command in it.
func globOf(word *syntax.Word) (pattern string, ok bool) {
	ok = true
	syntax.Walk(word, func(n syntax.Node) bool {
		switch n.(type) {
		case nil, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		default:
			ok = false
		}
		return ok
	})
	if !ok {
		return "", false
	}
	// With this HOME, "~" stays as it is.
	pattern, err := expand.Pattern(&expand.Config{Env: expand.ListEnviron("HOME=~")}, word)
	return pattern, err == nil
}

// folders returns where a relative path may start: in the folder that the last "cd"
// entered, beside the file of commands, or in the current folder.
func (im *lineImporter) folders() []string {
	return slices.DeleteFunc([]string{im.entered, im.file.Dir, im.suite.Dir}, func(dir string) bool { return dir == "" })
}

// locate returns the path of what a word names, or "".
func (im *lineImporter) locate(word string) string {
	for _, dir := range im.folders() {
		if _, err := os.Stat(filepath.Join(dir, word)); err == nil && filepath.IsLocal(word) {
			return filepath.Join(dir, word)
		}
	}
	return ""
}

// matches returns the folder in which a word finds files, and their names in it.
// prefix is "~/" for the home folder.
func (im *lineImporter) matches(word fileWord) (dir, prefix string, names []string) {
	dirs, text := im.folders(), word.text
	if rest, found := strings.CutPrefix(text, "~/"); found && word.glob {
		dirs, prefix, text = []string{os.Getenv("HOME")}, "~/", rest
	}
	for _, dir := range dirs {
		if word.glob {
			names, _ = doublestar.Glob(os.DirFS(dir), filepath.Clean(text))
			// As in a shell, a wildcard does not match a hidden name.
			names = slices.DeleteFunc(names, func(name string) bool {
				return strings.Contains("/"+name, "/.") && !strings.Contains("/"+filepath.Clean(text), "/.")
			})
		} else {
			names = slices.DeleteFunc(operand.Words(text), func(name string) bool {
				_, err := os.Stat(filepath.Join(dir, name))
				return err != nil || !filepath.IsLocal(name) || name != text && filepath.Clean(name) == "."
			})
		}
		if len(names) > 0 {
			return dir, prefix, names
		}
	}
	return "", "", nil
}

// likeFile matches a word that is more likely the name of a file than any other text.
var likeFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\.\./[\w./*-]+|(\./|~/)?[\w*][\w./*-]*\.[a-z][a-z0-9]{0,4})$`)
})

// copyNamed gives the case the files that its words name, and says which it lacks.
// Without them both sides would fail alike, and the case would compare nothing.
func (im *lineImporter) copyNamed(c *Case, words []fileWord, place string) {
	given, made, notes := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, word := range words {
		if filepath.Base(word.text) == im.program && !strings.HasSuffix(word.text, "/") {
			continue
		}
		made[word.text] = made[word.text] || word.written
		dir, prefix, names := im.matches(word)
		if names == nil && !made[word.text] && likeFile().MatchString(word.text) {
			notes["imported without a file that they name, which is not here or lies above this folder"] = true
		}
		for _, name := range names {
			entered := operand.Walk(dir, name, func(path, spelled string) bool {
				isStdin := placeholder.Literal(path) == c.Steps[0].Stdin.File && !slices.ContainsFunc(c.Steps[0].Args, func(arg string) bool { return strings.HasSuffix(arg, spelled) })
				if key := prefix + filepath.Clean(spelled); !given[key] && !isStdin {
					given[key] = true
					im.copyFile(c, path, key, spelled == name)
				}
				return len(given) <= maxNamedFiles
			})
			if !entered {
				notes[`"." was not taken for a folder; give "fixtures" to a case that reads all of it`] = true
			}
		}
	}
	if len(given) > maxNamedFiles {
		c.Skip = `it names more than 1000 files; give them as "fixtures", and remove "skip"`
		c.Files, notes[`marked skip, as they name more than 1000 files`] = nil, true
	}
	// A folder needs no entry if it holds one.
	all := slices.Clone(c.Files)
	c.Files = slices.DeleteFunc(c.Files, func(f File) bool {
		return strings.HasSuffix(f.Path, "/") && slices.ContainsFunc(all, func(inner File) bool { return inner.Path != f.Path && strings.HasPrefix(inner.Path, f.Path) })
	})
	for _, note := range slices.Sorted(maps.Keys(notes)) {
		im.omit(note, place)
	}
}

// copyFile gives c one file, folder or link. A link that was named stands for its target.
func (im *lineImporter) copyFile(c *Case, path, key string, named bool) {
	stat := os.Lstat
	if named {
		stat = os.Stat
	}
	file := File{Path: placeholder.Literal(key)}
	switch info, err := stat(path); {
	case err != nil:
		return
	case info.IsDir():
		file.Path += "/"
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(path)
		file.Link = placeholder.Literal(target)
	case !info.Mode().IsRegular():
		return
	default:
		file.Data.File, im.suite.Sources = placeholder.Literal(path), append(im.suite.Sources, path)
		if info.Mode()&0o100 != 0 {
			file.Mode = new(uint32(0o755))
		}
	}
	c.Files = append(c.Files, file)
}
