package baseline

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// inlineBytes is the most that is written into the index, where it is reviewed.
	inlineBytes = 32 << 10
	// sharedBytes is the least that is worth a blob when it occurs more than once.
	sharedBytes = 1 << 10
	// maxDepth keeps a corrupt file from exhausting the stack.
	maxDepth = 1 << 17
)

// text is any bytes. In JSON it is a string, a list of lines so that a change
// is a small diff, or {"base64": ...} when it is not UTF-8.
type text string

type binaryText struct {
	Base64 []byte `json:"base64"`
}

func (t text) MarshalJSON() ([]byte, error) {
	if !utf8.ValidString(string(t)) {
		return json.Marshal(binaryText{[]byte(t)})
	}
	if lines := slices.Collect(strings.Lines(string(t))); len(lines) > 1 {
		return marshal(lines, "", "")
	}
	return marshal(string(t), "", "")
}

func (t *text) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{':
		var binary binaryText
		err := unmarshal(data, &binary)
		*t = text(binary.Base64)
		return err
	case '[':
		var lines []string
		err := json.Unmarshal(data, &lines)
		*t = text(strings.Join(lines, ""))
		return err
	}
	return json.Unmarshal(data, (*string)(t))
}

// marshal leaves labels such as <secret:TOKEN> readable.
func marshal[T any](value T, prefix, indent string) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(prefix, indent)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), err
}

func unmarshal[T any](data []byte, value *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(value)
}

// storedBlob is content in the index, or the SHA-256 that names its file.
type storedBlob struct {
	Text text   `json:"text,omitempty"`
	Blob string `json:"blob,omitempty"`
}

// storedContent keeps decoded data too, as decoding again could need protos
// that have changed since. JSON is set when the data is the text's plain parse.
type storedContent struct {
	storedBlob
	Format string     `json:"format,omitempty"`
	JSON   bool       `json:"json,omitempty"`
	Tree   storedBlob `json:"tree,omitzero"`
}

// packer turns an observation into its record, and collects the errors.
type packer struct {
	// large collects the blobs that the record names.
	large map[string]observe.Blob
	err   error
}

func (p *packer) blob(b observe.Blob) storedBlob {
	if b.Len() < sharedBytes {
		data, err := b.Bytes()
		p.err = errors.Join(p.err, err)
		return storedBlob{Text: text(data)}
	}
	hash := sha256.New()
	_, err := io.Copy(hash, b.Reader())
	p.err = errors.Join(p.err, err)
	name := hex.EncodeToString(hash.Sum(nil))
	if p.large == nil {
		p.large = map[string]observe.Blob{}
	}
	p.large[name] = b
	return storedBlob{Blob: name}
}

func (p *packer) content(c observe.Content) storedContent {
	stored := storedContent{storedBlob: p.blob(c.Bytes), Format: c.Format}
	if c.Data == nil {
		return stored
	}
	data, err := c.Bytes.Bytes()
	p.err = errors.Join(p.err, err)
	parsed, err := codec.ParseJSON(data, maxDepth)
	if stored.JSON = err == nil && identical(parsed, c.Data); !stored.JSON {
		stored.Tree = p.blob(observe.NewBlob(appendTree(nil, "", c.Data)))
	}
	return stored
}

// identical is stricter than codec.Equal: order and the spelling of numbers count.
func identical(a, b *codec.Value) bool {
	return a.Kind == b.Kind && a.Text == b.Text && slices.EqualFunc(a.Items, b.Items, identical) &&
		slices.EqualFunc(a.Members, b.Members, func(x, y codec.Member) bool { return x.Key == y.Key && identical(x.Value, y.Value) })
}

// appendTree writes a line for each value, parents first: its key, kind, text
// and number of children. JSON could not hold a label in place of a number, or a
// string that is not UTF-8.
func appendTree(out []byte, key string, v *codec.Value) []byte {
	out = fmt.Appendf(out, "%#q %s %#q %d\n", key, v.Kind, v.Text, len(v.Items)+len(v.Members))
	for _, item := range v.Items {
		out = appendTree(out, "", item)
	}
	for _, m := range v.Members {
		out = appendTree(out, m.Key, m.Value)
	}
	return out
}

var errTree = errors.New("decoded data is malformed")

// treeReader is what is left to read of appendTree's text.
type treeReader string

func (r *treeReader) quoted() (string, error) {
	literal, err := strconv.QuotedPrefix(string(*r))
	if err != nil {
		return "", errTree
	}
	*r = treeReader(strings.TrimPrefix(string(*r)[len(literal):], " "))
	return strconv.Unquote(literal)
}

func (r *treeReader) word(end string) string {
	word, rest, _ := strings.Cut(string(*r), end)
	*r = treeReader(rest)
	return word
}

func (r *treeReader) value(depth int) (codec.Member, error) {
	key, keyErr := r.quoted()
	kind := r.word(" ")
	literal, textErr := r.quoted()
	children, countErr := strconv.Atoi(r.word("\n"))
	v := &codec.Value{Text: literal}
	for v.Kind < codec.Object && v.Kind.String() != kind {
		v.Kind++
	}
	if errors.Join(keyErr, textErr, countErr) != nil || v.Kind.String() != kind || depth > maxDepth {
		return codec.Member{}, errTree
	}
	for range children {
		child, err := r.value(depth + 1)
		if err != nil {
			return codec.Member{}, err
		}
		if v.Kind == codec.Object {
			v.Members = append(v.Members, child)
		} else {
			v.Items = append(v.Items, child.Value)
		}
	}
	return codec.Member{Key: key, Value: v}, nil
}

// unpacker turns a record back into its observation. It keeps its first error.
type unpacker struct {
	blobs string
	store *observe.Store
	err   error
}

func (u *unpacker) fail(err error) { u.err = cmp.Or(u.err, err) }

func isBlobName(name string) bool {
	return len(name) == 2*sha256.Size && strings.Trim(name, "0123456789abcdef") == ""
}

func (u *unpacker) blob(stored storedBlob) observe.Blob {
	if stored.Blob == "" {
		return observe.NewBlob([]byte(stored.Text))
	}
	if !isBlobName(stored.Blob) {
		u.fail(fmt.Errorf("%q is not the name of a blob", stored.Blob))
		return observe.Blob{}
	}
	path := filepath.Join(u.blobs, stored.Blob)
	file, err := os.Open(path)
	if err != nil {
		u.fail(err)
		return observe.Blob{}
	}
	defer file.Close()
	hash := sha256.New()
	blob, err := u.store.Save(io.TeeReader(file, hash))
	u.fail(err)
	if hex.EncodeToString(hash.Sum(nil)) != stored.Blob {
		u.fail(fmt.Errorf("%s has changed since it was written", shown(path)))
	}
	return blob
}

func (u *unpacker) content(stored storedContent) observe.Content {
	c := observe.Content{Bytes: u.blob(stored.storedBlob), Format: stored.Format}
	if stored.JSON {
		data, err := c.Bytes.Bytes()
		u.fail(err)
		c.Data, err = codec.ParseJSON(data, maxDepth)
		u.fail(err)
	} else if stored.Tree != (storedBlob{}) {
		data, err := u.blob(stored.Tree).Bytes()
		u.fail(err)
		c.Data = u.tree(text(data))
	}
	return c
}

func (u *unpacker) tree(lines text) *codec.Value {
	reader := treeReader(lines)
	root, err := reader.value(0)
	u.fail(err)
	if reader != "" {
		u.fail(errTree)
	}
	return root.Value
}
