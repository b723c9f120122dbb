package cases

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Format writes cases as a YAML list that Load reads back. Paths are absolute,
// and the values of a matrix are written in where they can be.
func Format(cases []*Case) (text []byte, err error) {
	defer catch(&err)
	if len(cases) == 0 {
		return []byte("[]\n"), nil
	}
	return []byte(codec.BlockYAML(list(cases, (&encoder{}).testCase), 0)), nil
}

// Export returns the text of a suite that has s's sides and settings and these
// cases, to be saved at path: it runs as it stands, and s can include it. The
// format follows path's extension; JSON Lines can hold only the cases.
//
// Unless nil, hide masks secrets as <secret:NAME>. Each is written as
// ${{ env.NAME }}, and one that cannot be is an error.
func (s *Suite) Export(path string, cases []*Case, hide func(string) string) (text []byte, err error) {
	defer catch(&err)
	e := s.encoderFor(path, hide)
	trees := cmp.Or(list(cases, e.testCase), codec.NewArray())
	if source.IsLines(path) {
		for _, tree := range trees.Items {
			text = append(tree.AppendJSON(text), '\n')
		}
		return text, checkText(text)
	}
	e.matrix = nil
	if root := suiteKeys.write(e, s).Add("cases", trees); source.IsJSON(path) {
		text = []byte(root.Indented() + "\n")
	} else {
		text = []byte(codec.BlockYAML(root, 0))
	}
	return text, checkText(text)
}

func checkText(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("a case holds bytes that JSON cannot spell; write to a .yaml file")
	}
	return nil
}

// encoderFor returns an encoder whose paths start from the folder of path.
func (s *Suite) encoderFor(path string, hide func(string) string) *encoder {
	dir := filepath.Dir(must(filepath.Abs(path)))
	e := &encoder{hide: hide, path: func(path string) string { return portable(dir, s.Dir, path) }}
	if dir != s.Dir && s.Dir != "" {
		e.suite = placeholder.Literal(relative(dir, s.Dir))
		e.word = func(word string) string {
			if path := filepath.Join(s.Dir, word); strings.ContainsAny(word, "/.") && !filepath.IsAbs(word) && isRegular(path) {
				return explicit(relative(dir, path))
			}
			return word
		}
	}
	return e
}

// portable writes path from dir if it lies within that folder or the suite's,
// which move together. Anything else, such as /usr/bin/sort, stays absolute.
func portable(dir, suite, path string) string {
	within := func(folder string) bool { return folder != "/" && filepath.IsLocal(relative(folder, path)) }
	if filepath.IsAbs(path) && (within(dir) || within(suite)) {
		return relative(dir, path)
	}
	return path
}
