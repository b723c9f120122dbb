package codec

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"
)

// MaxFile is the size of the largest stream or file that becomes data. A tree takes many
// times the memory of its text.
const MaxFile = 64 << 20

// Binary reports whether the bytes do not show what the data holds. A label in the place
// of a path or a secret would damage them.
func (f *Format) Binary() bool { return f.binary }

// Noun says what content of this format is, as in "the candidate's cannot be read as an image".
func (f *Format) Noun() string { return f.noun }

// Companions returns the endings that name the files which belong to a file of this format.
func (f *Format) Companions() []string { return f.companions }

// Fits reports whether a content seems to be meant as this format. name is empty for a
// stream. For a binary format, the start of the content is enough.
func (f *Format) Fits(name string, content []byte) bool {
	return f.fits != nil && f.fits(name, content)
}

// HidesText reports whether a content may hold text that a search of its bytes would miss:
// compressed, or in pieces over several pages.
func (f *Format) HidesText(content []byte) bool { return f.hidesText != nil && f.hidesText(content) }

// Loose reports whether nearly any text can be read in this format.
func (f *Format) Loose() bool { return f.loose }

// ReadBinary reads a content of a binary format, with those of its companions that exist.
// The error says why it is not data.
func (f *Format) ReadBinary(ctx context.Context, data []byte, companions map[string][]byte) (*Value, error) {
	return f.decode(data, DecodeOptions{ctx: ctx, companions: companions})
}

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(path.Ext(name)))
}

func looksLikeXML(_ string, text []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(WithoutMark(text), xmlSpace), []byte("<"))
}

// looksLikeTOML judges a file by its name alone. A shell script, a .env file or an INI file
// can be valid TOML, and its own reader minds the spaces and quotes.
func looksLikeTOML(name string, text []byte) bool {
	const fewKeys = 2000
	if name != "" {
		return hasExtension(name, ".toml", ".lock") || path.Base(name) == "Pipfile"
	}
	return bytes.Contains(text, []byte(" = ")) && countBytes(text, "=") <= fewKeys
}
