// Package operand finds the files that the arguments of a command name. It serves
// "import", and "record" where that cannot see which files a call opens.
package operand

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// maxPath is Linux's limit, which is above that of macOS.
const maxPath = 4096

// Words returns the parts of an argument that may be a path: all of it, and what
// follows "=", "@" or a short option.
func Words(arg string) []string {
	words := []string{arg}
	if at := strings.IndexAny(arg, "=@"); at >= 0 {
		words = append(words, arg[at+1:])
	}
	if _, rest, found := strings.Cut(arg, "=@"); found {
		words = append(words, rest)
	}
	if len(arg) > 2 && arg[0] == '-' && arg[1] != '-' {
		words = append(words, arg[2:])
	}
	return slices.DeleteFunc(words, func(word string) bool { return word == "" || len(word) > maxPath })
}

// Walk calls visit for what a word names in the folder dir, and for all that lies in
// it, until visit returns false. spelled is the path as the command would write it.
//
// Walk does not enter dir or a folder above it, and then returns false: "." and ".."
// are more often program text, as for jq, than a folder to read.
func Walk(dir, word string, visit func(path, spelled string) bool) (entered bool) {
	named := filepath.Clean(word)
	if !filepath.IsAbs(word) {
		named = filepath.Join(dir, word)
	}
	if rest, err := filepath.Rel(named, dir); err == nil && filepath.IsLocal(rest) {
		return false
	}
	if !visit(named, word) {
		return true
	}
	// The slash follows a link to a folder.
	filepath.WalkDir(named+"/", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && path != named+"/" && !visit(path, strings.TrimSuffix(word, "/")+path[len(named):]) {
			return fs.SkipAll
		}
		return nil
	})
	return true
}
