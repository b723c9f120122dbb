package cases

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// OneOff returns a suite of one case and no sides, in the current folder. Each
// of files, which may be a folder, is copied into the sandbox: under its own
// path if that lies below the current folder, and else under its base name.
// The arguments may use the built-in placeholders; any other is plain text.
func OneOff(args []string, stdin []byte, files []string) (*Suite, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	c := newCase(cmp.Or(slug(args), "bare"))
	for _, arg := range args {
		if checkSpecNames(arg) != nil {
			arg = placeholder.Literal(arg)
		}
		c.Steps[0].Args = append(c.Steps[0].Args, arg)
	}
	c.Steps[0].Stdin = literalData(stdin)
	s := &Suite{Dir: dir, Limits: observe.DefaultLimits(), Gate: defaultGate(), Cases: []*Case{c}}
	origins := map[string]string{}
	for _, name := range files {
		if err := s.copyIn(c, name, origins); err != nil {
			return nil, fmt.Errorf("--file %s: %w", name, source.Cause(err))
		}
	}
	sum := sha256.Sum256([]byte(c.ID))
	s.Digest = hex.EncodeToString(sum[:])
	return s, nil
}

func literalData(data []byte) Data {
	if text := string(data); utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return Data{Text: placeholder.Literal(text)}
	}
	return Data{Bytes: data}
}

func (s *Suite) copyIn(c *Case, name string, origins map[string]string) error {
	named := absolute(s.Dir, name)
	target := relative(s.Dir, named)
	if !filepath.IsLocal(target) {
		target = filepath.Base(named)
	}
	root, err := filepath.EvalSymlinks(named)
	if err != nil {
		return err
	}
	s.Sources, s.inputs = append(s.Sources, named), append(s.inputs, named)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file := File{Path: placeholder.Literal(filepath.Join(target, relative(root, path)))}
		if strings.HasPrefix(file.Path, "~/") {
			file.Path = "./" + file.Path
		}
		switch origin, taken := origins[file.Path]; {
		case taken && origin == path:
			return nil
		case taken:
			return fmt.Errorf("%s would replace %s in the sandbox; copy one of them to another name", path, origin)
		case info.Mode()&fs.ModeSymlink != 0:
			if file.Link, err = os.Readlink(path); err != nil {
				return err
			}
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is not a regular file; give its content with --stdin", path)
		default:
			file.Data.File = placeholder.Literal(filepath.Join(named, relative(root, path)))
			if mode := uint32(info.Mode().Perm()); mode != 0o644 {
				file.Mode = &mode
			}
		}
		origins[file.Path] = path
		c.Files = append(c.Files, file)
		return nil
	})
}

// slug makes a short id of the letters and digits in words.
func slug(words []string) string {
	const most = 48
	parts := strings.FieldsFunc(strings.Join(words, " "), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	var id string
	for _, part := range parts {
		// A long run is more likely data or a credential than a name.
		if len(part) > 15 {
			continue
		}
		if len(id)+len(part) > most {
			break
		}
		id += "-" + part
	}
	return strings.TrimPrefix(id, "-")
}
