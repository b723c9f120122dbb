package cases

import (
	"bytes"
	"encoding/base64"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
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

func (d Data) isEmpty() bool { return d.Text == "" && d.File == "" && len(d.Bytes) == 0 }

func (d *decoder) data(n *node, allowed []string) Data {
	if n == nil || n.Kind == source.Scalar {
		return Data{Text: d.text(n)}
	}
	if n.Kind == source.List || len(n.Pairs) == 0 || n.Pairs[0].Key.Quoted && keys.Nearest(n.Pairs[0].Key.Text, allowed) == "" {
		fail(d.errorf(n, "expected text, {file: PATH} or {base64: DATA}").Hint("to give JSON as text, put all of it in quotes"))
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
			if p.Value.IsNull() && p.Value.JSON {
				continue
			}
			file := File{Path: d.argument(p.Key), Data: d.data(p.Value, keys.File), Link: d.filled(p.Value.Get("link"))}
			file.Path = trimPlace(file.Path)
			d.whenKnown(file.Path, func(path string) { d.checkInside(p.Key, path) })
			if strings.HasSuffix(file.Path, "/") && (!file.Data.isEmpty() || file.Link != "") {
				fail(d.errorf(p.Key, "the folder %q cannot have content", file.Path).Hint(`give each file its whole path, or copy a folder with "fixtures"`))
			}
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
	case filepath.Clean(inner) == "." || path == "~":
		fail(d.errorf(key, "the path %q names no file", path).Hint(`give a name, such as "a.txt" or "~/.config/a"`))
	}
}

// checkLayout refuses a file that another entry of the case is in the way of:
// a file where its folder should be, or a link, which could lead anywhere.
func (d *decoder) checkLayout(n *node, files []File, fixtures []string) {
	if len(files) == 0 || len(files) == 1 && len(fixtures) == 0 {
		return
	}
	byPath := make(map[string]*File, len(files))
	for i := range files {
		file := &files[i]
		if byPath[path.Clean(file.Path)] != nil {
			fail(d.errorf(keyOf(n, file), "the file %q is given twice", file.Path).Hint("keep one spelling of its path"))
		}
		byPath[path.Clean(file.Path)] = file
	}
	for i := range files {
		file := &files[i]
		for folder := path.Dir(path.Clean(file.Path)); folder != "." && folder != "/"; folder = path.Dir(folder) {
			other := byPath[folder]
			isLink := other != nil && other.Link != "" || slices.ContainsFunc(fixtures, func(fixture string) bool {
				_, err := os.Readlink(filepath.Join(fixture, folder))
				return err == nil
			})
			if isLink {
				fail(d.errorf(keyOf(n, file), "the path %q could leave the sandbox through the link %q", file.Path, folder).Hint("name the real folder"))
			}
			if other != nil && !strings.HasSuffix(other.Path, "/") {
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
