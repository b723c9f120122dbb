package cases

import (
	"bytes"
	"encoding/base64"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Open returns the content, with vars giving the value of each placeholder.
// The reader of a File is an *os.File.
func (d Data) Open(vars func(name string) (*Value, bool)) (io.ReadCloser, error) {
	switch {
	case d.File != "":
		path, err := placeholder.Text(d.File, vars)
		if err != nil {
			return nil, err
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		return file, nil
	case d.Bytes != nil:
		return io.NopCloser(bytes.NewReader(d.Bytes)), nil
	}
	text, err := placeholder.Text(d.Text, vars)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(strings.NewReader(text)), nil
}

func (d *decoder) data(n *node, allowed []string) Data {
	if n == nil || n.Kind == source.Scalar {
		return Data{Text: d.text(n)}
	}
	if n.Kind == source.List || len(n.Pairs) == 0 || n.Pairs[0].Key.Quoted && !source.IsJSON(n.File.Path) && source.Nearest(n.Pairs[0].Key.Text, allowed) == "" {
		fail(d.errorf(n, "expected text, {file: PATH} or {base64: DATA}").Hint("to give JSON as text, put all of it in single quotes"))
	}
	d.mapping(n, allowed)
	switch p := d.one(n, "text", "file", "base64", "link"); {
	case p.Key == nil:
	case p.Key.Text == "text":
		return Data{Text: d.text(p.Value)}
	case p.Key.Text == "file":
		return Data{File: d.input(p.Value, d.needFile)}
	case p.Key.Text == "base64":
		text := strings.TrimRight(strings.Join(strings.Fields(d.raw(p.Value)), ""), "=")
		data, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(text))
		if err != nil {
			fail(d.errorf(p.Value, "invalid base64").Hint("encode the bytes with the base64 command; placeholders do not expand here"))
		}
		return Data{Bytes: data}
	}
	return Data{}
}

func (d *decoder) files(n *node) []File {
	return d.entries.get(d, n, func(n *node) []File {
		var files []File
		for _, p := range d.pairs(n) {
			if isUnset(p.Value) {
				continue
			}
			file := File{Path: d.argument(p.Key), Data: d.data(p.Value, keys.File), Link: d.filled(p.Value.Get("link"))}
			file.Path = trimPlace(file.Path)
			d.whenKnown(file.Path, func(path string) { d.checkInside(p.Key, path) })
			if mode := p.Value.Get("mode"); mode != nil {
				d.one(p.Value, "link", "mode")
				bits, err := strconv.ParseUint(strings.TrimPrefix(d.raw(mode), "0o"), 8, 12)
				if err != nil {
					fail(d.errorf(mode, "%q is not a file mode", mode.Text).Hint("write it in octal, such as 644 or 0755"))
				}
				file.Mode = new(uint32(bits))
			}
			files = append(files, file)
		}
		return files
	})
}

// trimPlace rewrites a path that starts at ${{ cwd }} or ${{ home }}.
func trimPlace(path string) string {
	first, rest, _ := strings.Cut(path, "/")
	switch name, _ := placeholder.Whole(first); name {
	case "cwd":
		return "./" + rest
	case "home":
		return "~/" + rest
	}
	return path
}

func (d *decoder) checkInside(key *node, path string) {
	inner := strings.TrimPrefix(path, "~/")
	switch {
	case inner != "" && !filepath.IsLocal(inner):
		fail(d.errorf(key, "the path %q leaves the sandbox", path).Hint(`give a path below the working directory, or below "~/" for HOME`))
	case filepath.Clean(inner) == "." || path == "~" || strings.HasSuffix(path, "/"):
		fail(d.errorf(key, "the path %q names a folder", path).Hint(`folders are made for the files in them; make an empty one in "setup"`))
	}
}

// sandboxKey spells a path so that equal places give equal text, and so that
// ".." from a root stays visible.
func sandboxKey(p string) string {
	if inner, home := strings.CutPrefix(p, "~/"); home {
		return "home/" + path.Clean(inner)
	}
	return "work/" + path.Clean(p)
}

// checkLayout refuses a file that another entry of the case is in the way of:
// a file where its folder should be, or a link that leads out of the sandbox.
func (d *decoder) checkLayout(n *node, files []File, fixtures []string) {
	if len(files) == 0 || len(files) == 1 && len(fixtures) == 0 {
		return
	}
	byKey := make(map[string]*File, len(files))
	for i := range files {
		file := &files[i]
		if byKey[sandboxKey(file.Path)] != nil {
			fail(d.errorf(keyOf(n, file), "the file %q is given twice", file.Path).Hint("keep one spelling of its path"))
		}
		byKey[sandboxKey(file.Path)] = file
	}
	link := func(key string) string {
		if file := byKey[key]; file != nil {
			return file.Link
		}
		for _, folder := range fixtures {
			if inner, inWork := strings.CutPrefix(key, "work/"); inWork {
				if target, err := os.Readlink(filepath.Join(folder, inner)); err == nil {
					return target
				}
			}
		}
		return ""
	}
	for i := range files {
		file := &files[i]
		root, rest, _ := strings.Cut(sandboxKey(file.Path), "/")
		at, ahead := ".", strings.Split(path.Dir(rest), "/")
		for hops := 0; len(ahead) > 0; {
			at, ahead = path.Join(at, ahead[0]), ahead[1:]
			target := link(root + "/" + at)
			if hops > 40 || path.IsAbs(target) || !filepath.IsLocal(at) {
				fail(d.errorf(keyOf(n, file), "the path %q leaves the sandbox through a link", file.Path).Hint("put the file where no link leads outside"))
			}
			if target != "" {
				at, ahead, hops = path.Dir(at), append(strings.Split(target, "/"), ahead...), hops+1
			} else if other := byKey[root+"/"+at]; other != nil {
				fail(d.errorf(keyOf(n, file), "%q is a file, so %q cannot lie in it", other.Path, file.Path).Hint("rename one of them"))
			}
		}
	}
}

func keyOf(n *node, file *File) *node {
	for _, p := range n.Pairs {
		if trimPlace(p.Key.Text) == file.Path {
			return p.Key
		}
	}
	return n
}
