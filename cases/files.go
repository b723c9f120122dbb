package cases

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Data is content given in one of three ways, of which only Text expands
// placeholders. File is a path, which may hold placeholders itself.
type Data struct {
	Text  string
	File  string
	Bytes []byte
}

// File is an entry to create in the sandbox: a link if Link is set.
type File struct {
	// Path is relative to the working directory, or starts with "~/".
	Path string
	Data Data
	// Mode is nil for the default.
	Mode *uint32
	Link string
	// HardLink is the path of another file of the case, of which this is one more name.
	HardLink string
	// Mtime is zero for the fixed time that all files get.
	Mtime time.Time
}

var (
	dataKeys keyTable[Data]
	fileKeys keyTable[File]
)

func defineContentKeys() {
	dataKeys.define("data",
		field("text", textType(), func(d *Data) *string { return &d.Text }, "The content, with placeholders.").foundBy(given).
			writes(func(e *encoder, d *Data) *Value { return onlyIf(d.File == "" && len(d.Bytes) == 0, e.string(d.Text)) }),
		field("file", inputFileType(), func(d *Data) *string { return &d.File }, "A file that holds the content."),
		custom[Data]("base64", "The content in base64.", keys.Text).reads(readBase64).writes(writeBase64),
	)
	mode := typeOf(readMode, func(_ *encoder, mode uint32) *Value { return plain(fmt.Sprintf("%04o", mode)) }, keys.Text)
	fileKeys.define("file", keysOf(&dataKeys, func(f *File) *Data { return &f.Data }, early)...)
	fileKeys.add(
		field("mode", optional(mode), func(f *File) **uint32 { return &f.Mode }, "Permission bits in octal, such as 0755."),
		field("link", textType().reads((*decoder).filled), func(f *File) *string { return &f.Link }, "The target of a symbolic link."),
		field("hardlink", textType().reads(readHardLink), func(f *File) *string { return &f.HardLink }, "The path of another file, of which this is a hard link."),
		field("mtime", typeOf(readTime, writeTime, keys.Text), func(f *File) *time.Time { return &f.Mtime }, "When the file was last changed, such as 2021-03-04T05:06:07Z."),
	)
}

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

// inputFileType is the path of a file whose content a side is given.
func inputFileType() valueType[string] {
	return scalar(func(d *decoder, n *node) string { return d.input(n, d.needFile) }, (*encoder).file)
}

func dataType() valueType[Data] {
	read := func(d *decoder, n *node) (data Data) {
		readContent(d, n, &dataKeys, &data, &data)
		return data
	}
	return typeOf(read, func(e *encoder, data Data) *Value { return writeContent(e, &dataKeys, &data) }, keys.Text, keys.Ref("data"))
}

// readContent reads a mapping that has the keys of dataKeys, or bare text into
// its data.
func readContent[T any](d *decoder, n *node, table *keyTable[T], into *T, data *Data) {
	if n.Kind == source.Scalar {
		data.Text = d.text(n)
		return
	}
	if n.Kind == source.List || len(n.Pairs) == 0 || n.Pairs[0].Key.Quoted && keys.Nearest(n.Pairs[0].Key.Text, table.names) == "" {
		fail(d.errorf(n, "expected text, {file: PATH} or {base64: DATA}").Hint("to give JSON as text, put all of it in quotes"))
	}
	d.mapping(n, table.names)
	d.one(n, "text", "file", "base64", "link", "hardlink")
	d.one(n, "link", "hardlink", "mode")
	d.one(n, "hardlink", "mtime")
	table.read(d, n, into, early)
}

// writeContent writes bare text unless more keys go with it.
func writeContent[T any](e *encoder, table *keyTable[T], from *T) *Value {
	long := table.write(e, from)
	return cmp.Or(only(long, "text"), long)
}

func readBase64(d *decoder, n *node, into *Data) {
	text := strings.TrimRight(strings.Join(strings.Fields(d.raw(n)), ""), "=")
	data, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(text))
	if err != nil {
		fail(d.errorf(n, "invalid base64").Hint("encode the bytes with the base64 command; placeholders do not expand here"))
	}
	into.Bytes = data
}

func writeBase64(e *encoder, d *Data) *Value {
	if d.File != "" {
		return nil
	}
	if e.hide != nil && e.hide(string(d.Bytes)) != string(d.Bytes) {
		fail(errors.New("the case holds a secret in binary data, where no placeholder can stand for it; give that data as {file: PATH}"))
	}
	return plain(base64.StdEncoding.EncodeToString(d.Bytes))
}

func readMode(d *decoder, n *node) uint32 {
	bits, err := strconv.ParseUint(strings.TrimPrefix(d.raw(n), "0o"), 8, 12)
	if err != nil {
		fail(d.errorf(n, "%q is not a file mode", n.Text).Hint("write it in octal, such as 644 or 0755"))
	}
	return uint32(bits)
}

func readHardLink(d *decoder, n *node) string {
	path := trimPlace(d.filled(n))
	d.whenKnown(path, func(path string) { checkInside(d, n, path) })
	return path
}

// readTime takes a date that starts with its year, since 03/04/2021 means two days. Without a zone it is in UTC.
func readTime(d *decoder, n *node) time.Time {
	text := strings.NewReplacer("/", "-", "T", " ").Replace(strings.TrimSuffix(strings.ToUpper(d.word(n)), " UTC"))
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700"} {
			if t, err := time.Parse("2006-1-2"+clock+zone, text); err == nil && t.Year() > 1901 && t.Year() < 2262 {
				return t.UTC()
			}
		}
	}
	fail(d.errorf(n, "%q is not a time that a file can have", n.Text).Hint("write the year first, as in 2021-03-04 or 2021-03-04T05:06:07Z"))
	return time.Time{}
}

func writeTime(_ *encoder, t time.Time) *Value {
	return onlyIf(!t.IsZero(), plain(t.Format(time.RFC3339Nano)))
}

func readFiles(d *decoder, n *node) []File {
	return d.fileLists.get(d, n, func(n *node) []File {
		var files []File
		for _, p := range d.pairs(n) {
			if p.Value.IsNull() && p.Value.JSON {
				continue
			}
			files = append(files, File{Path: trimPlace(d.argument(p.Key))})
			file := &files[len(files)-1]
			readContent(d, p.Value, &fileKeys, file, &file.Data)
			d.whenKnown(file.Path, func(path string) { checkInside(d, p.Key, path) })
			if strings.HasSuffix(file.Path, "/") && (!file.Data.isEmpty() || file.Link+file.HardLink != "") {
				fail(d.errorf(p.Key, "the folder %q cannot have content", file.Path).Hint(`give each file its whole path, or copy a folder with "fixtures"`))
			}
		}
		return files
	})
}

func writeFiles(e *encoder, files []File) *Value {
	return grouped(files, func(f File) (string, *Value) {
		if f.Link+f.HardLink != "" {
			long := fileKeys.write(e, &f)
			long.Members = slices.DeleteFunc(long.Members, func(m codec.Member) bool { return dataKeys.has(m.Key) || m.Key == "mode" })
			return e.string(f.Path).Text, long
		}
		return e.string(f.Path).Text, writeContent(e, &fileKeys, &f)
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

func checkInside(d *decoder, key *node, path string) {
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
func checkLayout(d *decoder, n *node, files []File, fixtures []string) {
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
