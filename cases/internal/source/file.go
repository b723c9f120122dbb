package source

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// File is the text of a file, as UTF-8 with "\n" for its line ends.
type File struct {
	// Name is for messages; Path and Dir are absolute.
	Name, Path, Dir string
	Text            string

	// How the file was saved, so that Encode can save it alike.
	encoding encoding.Encoding
	newline  string
}

// ErrTooLarge is what Read returns for a file that passes its limit.
var ErrTooLarge = errors.New("file too large")

// Read reads at most limit bytes. With ErrTooLarge it returns those bytes too.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil {
		data.Grow(int(min(info.Size(), limit)) + bytes.MinRead)
	}
	if _, err := data.ReadFrom(io.LimitReader(file, limit+1)); err != nil {
		return nil, err
	}
	if int64(data.Len()) > limit {
		return data.Bytes(), ErrTooLarge
	}
	return data.Bytes(), nil
}

// Cause strips the operation and path from a file system error.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Display returns path relative to the current folder, if it lies below that.
func Display(path string) string {
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return path
}

// Decode makes a File of the data that was read from path.
func Decode(path string, data []byte) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &File{Name: Display(path), Path: path, Dir: filepath.Dir(path), encoding: sniff(data), newline: "\n"}
	switch f.encoding {
	case nil:
	case unicode.UTF8BOM:
		// Its decoder would replace the bad bytes that are refused below.
		data = data[len("\ufeff"):]
	default:
		decoded, err := f.encoding.NewDecoder().Bytes(data)
		if err == nil {
			var again []byte
			if again, err = f.encoding.NewEncoder().Bytes(decoded); !bytes.Equal(again, data) && len(decoded) > 0 {
				err = encoding.ErrInvalidUTF8
			}
		}
		if err != nil {
			return nil, f.Errorf(0, 0, "the file is not whole text in any Unicode encoding").Hint("save it as UTF-8")
		}
		data = decoded
	}
	f.Text = string(data)
	if strings.Contains(f.Text, "\r\n") {
		f.newline = "\r\n"
	} else if strings.Contains(f.Text, "\r") && !strings.Contains(f.Text, "\n") {
		f.newline = "\r"
	}
	f.Text = strings.ReplaceAll(f.Text, f.newline, "\n")
	if !utf8.ValidString(f.Text) {
		for offset, r := range f.Text {
			if r == utf8.RuneError && !strings.HasPrefix(f.Text[offset:], "\ufffd") {
				line, column := f.place(offset)
				return nil, f.Errorf(line, column, "the byte 0x%02X is not UTF-8", f.Text[offset]).Hint("save the file as UTF-8")
			}
		}
	}
	return f, nil
}

// sniff tells an encoding from its byte order mark, or else from the zero bytes
// of a first character that is ASCII. It returns nil for plain UTF-8.
func sniff(data []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case starts("\xef\xbb\xbf"):
		return unicode.UTF8BOM
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case starts("\xff\xfe"):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case starts("\xfe\xff"):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case len(data) > 1 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(data) > 1 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// Encode returns text with f's encoding and line ends.
func (f *File) Encode(text string) ([]byte, error) {
	data := []byte(strings.ReplaceAll(text, "\n", f.newline))
	if f.encoding == nil {
		return data, nil
	}
	return f.encoding.NewEncoder().Bytes(data)
}

// WithText returns a file like f that holds other text.
func (f *File) WithText(text string) *File {
	other := *f
	other.Text = text
	return &other
}

// Offset returns where a line starts in Text, or the end if there is none.
func (f *File) Offset(line int) int {
	offset := 0
	for ; line > 1; line-- {
		i := strings.IndexByte(f.Text[offset:], '\n')
		if i < 0 {
			return len(f.Text)
		}
		offset += i + 1
	}
	return offset
}

func (f *File) line(number int) string {
	if number < 1 {
		return ""
	}
	text, _, _ := strings.Cut(f.Text[f.Offset(number):], "\n")
	return text
}

func (f *File) place(offset int) (line, column int) {
	before := f.Text[:offset]
	return strings.Count(before, "\n") + 1, utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
}

// IsLines reports whether a path names a JSON Lines file.
func IsLines(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".jsonl" || extension == ".ndjson"
}

// IsJSON reports whether a path names a JSON file.
func IsJSON(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }

// Parse reads f as one YAML or JSON document, and returns nil for an empty
// one. Aliases may not expand it past limit bytes.
func (f *File) Parse(limit int64) (*Node, error) {
	text := strings.TrimSpace(f.Text)
	if text == "" {
		return nil, nil
	}
	// JSON is not quite a subset of YAML, so it is tried first whatever the name.
	if IsJSON(f.Path) || text[0] == '{' || text[0] == '[' {
		if root, err := f.ParseJSON(); err == nil || IsJSON(f.Path) {
			return root, err
		}
	}
	return f.parseYAML(limit)
}

// OffsetOf returns where a node of f starts in Text.
func (f *File) OffsetOf(n *Node) int {
	offset := f.Offset(int(n.Line))
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(f.Text[offset:])
		offset += size
	}
	return offset
}
