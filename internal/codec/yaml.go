package codec

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

var errNotYAML = errors.New("not YAML that holds a mapping or a list")

func decodeYAML(text []byte, o DecodeOptions) (*Value, error) {
	documents, err := readYAML(text, o.Depth, 1)
	if err != nil {
		return nil, err
	}
	return documents.Items[0], nil
}

func decodeYAMLDocuments(text []byte, o DecodeOptions) (*Value, error) {
	return readYAML(text, o.Depth, math.MaxInt)
}

// version12 finds the directive "%YAML 1.2", which the library refuses.
var version12 = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`((?:\A\x{FEFF}?|\n\.\.\.\s*\n)(?:[ \t]*(?:[#%].*)?\r?\n)*%YAML[ \t]+1\.)2`)
})

// readYAML lists from one to most documents. Each is a mapping, a list or null, and not
// all are null. Nearly any text is a YAML scalar, and reading it as one would drop its
// line breaks.
func readYAML(text []byte, depth, most int) (*Value, error) {
	// The library reads UTF-16, which many readers do not, and takes these three characters
	// for line breaks, which YAML 1.2 does not.
	if !utf8.Valid(text) || bytes.ContainsAny(text, "\u0085\u2028\u2029") {
		return nil, errNotYAML
	}
	if bytes.Contains(text, []byte("%YAML")) {
		text = version12().ReplaceAll(text, []byte("${1}1"))
	}
	// Aliases can make a small text stand for a huge tree.
	r := yamlReader{budget: 100_000 + 10*len(text), maxDepth: depth}
	documents := NewArray()
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) && slices.ContainsFunc(documents.Items, func(v *Value) bool { return v.Kind != Null }) {
			return documents, nil
		}
		if err != nil || len(documents.Items) == most || len(document.Content) != 1 {
			return nil, errNotYAML
		}
		root := document.Content[0]
		if root.Kind == yaml.ScalarNode && root.ShortTag() != "!!null" {
			return nil, errNotYAML
		}
		r.firstLine, r.anchors = root.Line, map[string]*yaml.Node{}
		if documents.Items = append(documents.Items, r.value(root, 1)); r.budget < 0 {
			return nil, errNotYAML
		}
	}
}

type yamlReader struct {
	// budget counts the nodes that may yet be read, and is negative after a failure.
	budget, maxDepth int
	// firstLine is that of the document. The library lets an alias name an anchor of
	// an earlier document, which other readers refuse.
	firstLine int
	// anchors holds those of the document. PyYAML refuses one that is set twice.
	anchors map[string]*yaml.Node
}

func (r *yamlReader) value(n *yaml.Node, depth int) *Value {
	if n.Anchor != "" && r.anchors[n.Anchor] == nil {
		r.anchors[n.Anchor] = n
	}
	if r.budget--; r.budget < 0 || depth > r.maxDepth || n.Line < r.firstLine || n.Anchor != "" && r.anchors[n.Anchor] != n {
		r.budget = -1
		return &Value{}
	}
	var v *Value
	var known []string
	switch n.Kind {
	case yaml.AliasNode:
		return r.value(n.Alias, depth+1)
	case yaml.SequenceNode:
		v, known = NewArray(), []string{"!!seq"}
		for _, item := range n.Content {
			v.Items = append(v.Items, r.value(item, depth+1))
		}
	case yaml.MappingNode:
		v, known = r.mapping(n, depth), []string{"!!map"}
	default:
		v, known = scalarValue(n), []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp"}
		v.Spelling.reading = readingOf(n, v.Kind)
	}
	if !slices.Contains(known, n.ShortTag()) {
		v.Spelling.keyReading = tagged
		return NewObject().Add(n.ShortTag(), v)
	}
	return v
}

func (r *yamlReader) mapping(n *yaml.Node, depth int) *Value {
	v := NewObject()
	var merged []Member
	for i := 0; i+1 < len(n.Content); i += 2 {
		value := r.value(n.Content[i+1], depth+1)
		sources := []*Value{value}
		if value.Kind == Array {
			sources = value.Items
		}
		if n.Content[i].ShortTag() == "!!merge" {
			if merged != nil {
				r.budget = -1 // Readers disagree on which of two merge keys wins.
			}
			for _, source := range sources {
				if merged = append(merged, source.Members...); source.Kind != Object {
					r.budget = -1 // Only a mapping can be merged.
				}
			}
			continue
		}
		key := r.value(n.Content[i], depth+1)
		if value.Spelling.keyReading = key.Spelling.reading; key.Kind != String {
			key, value.Spelling.keyReading = NewString("? "+key.JSON()), cmp.Or(key.Spelling.reading, tagged) // The keys 1 and "1" differ.
		}
		v.Add(key.Text, value)
	}
	for _, m := range merged {
		if v.Get(m.Key) == nil {
			v.Add(m.Key, m.Value)
		}
	}
	return v
}

// scalarValue keeps text that does not fit its tag as it is, so that it equals only itself.
func scalarValue(n *yaml.Node) *Value {
	lower := strings.ToLower(n.Value)
	switch tag := n.ShortTag(); tag {
	case "!!null":
		if lower == "~" || lower == "null" {
			return &Value{Kind: Null}
		}
		return &Value{Kind: Null, Text: n.Value}
	case "!!bool":
		return &Value{Kind: Bool, Text: lower}
	case "!!int", "!!float":
		// Readers disagree on whether 010 is eight or ten, so it equals only itself.
		text := strings.TrimPrefix(n.Value, "+")
		afterZero := strings.TrimPrefix(strings.TrimPrefix(text, "-"), "0")
		if whole, ok := new(big.Int).SetString(text, 0); ok && skipDigits(afterZero, 0) == 0 {
			text = whole.String()
		} else if strings.HasPrefix(text, ".") && skipDigits(text, 1) > 1 {
			text = "0" + text
		} else if strings.HasSuffix(text, ".") {
			text += "0"
		} else if strings.HasSuffix(lower, ".inf") || lower == ".nan" {
			text = strings.ToLower(text)
		}
		if n.Style&yaml.TaggedStyle != 0 && IsNumber(text) && isFloat(text) != (tag == "!!float") {
			// "!!float 1" is 1.0, and "!!int 1.0" is no number.
			text = map[string]string{"!!float": text + ".0", "!!int": "!!int " + text}[tag]
		}
		return &Value{Kind: Number, Text: text}
	}
	return NewString(n.Value)
}

// flowWidth is the longest list or mapping that is written on one line.
const flowWidth = 88

// BlockYAML writes a list or mapping in block style, with each line indented, so
// that a YAML parser reads back the same text and types.
func BlockYAML(v *Value, indent int) string {
	var out strings.Builder
	yamlBlock(&out, v, strings.Repeat(" ", indent), strings.Repeat(" ", indent))
	return out.String()
}

// yamlBlock writes the entries of v: the first after lead, the others after indent.
func yamlBlock(out *strings.Builder, v *Value, lead, indent string) {
	for _, item := range v.Items {
		// A case starts with its id, and always gets lines of its own.
		isCase := len(item.Members) > 0 && item.Members[0].Key == "id"
		if text, fits := yamlInline(item, indent+"  "); fits && !isCase {
			out.WriteString(lead + "- " + text + "\n")
		} else {
			yamlBlock(out, item, lead+"- ", indent+"  ")
		}
		lead = indent
	}
	for _, m := range v.Members {
		key := QuoteYAML(m.Key)
		if len(key) > 1000 {
			// YAML reads a long key only in this form.
			key = "? " + key + "\n" + indent
		}
		if text, fits := yamlInline(m.Value, indent+"  "); fits && (m.Key != "cases" || len(m.Value.Items) == 0) {
			out.WriteString(lead + key + ": " + text + "\n")
		} else {
			out.WriteString(lead + key + ":\n")
			yamlBlock(out, m.Value, indent+"  ", indent+"  ")
		}
		lead = indent
	}
}

func yamlInline(v *Value, indent string) (text string, fits bool) {
	if v.Kind == String {
		if isLiteralBlock(v.Text) {
			body, ended := strings.CutSuffix(v.Text, "\n")
			text = map[bool]string{true: "|", false: "|-"}[ended]
			for line := range strings.SplitSeq(body, "\n") {
				text += strings.TrimRight("\n"+indent+line, " ")
			}
			return text, true
		}
		return yamlScalar(v.Text, "$:,{}[]?&%*()|<>'\";!~\\"), true
	}
	nested := func(v *Value) bool { return len(v.Members) > 0 || v.Kind == String && isLiteralBlock(v.Text) }
	if len(v.Items)+len(v.Members) > flowWidth/3 || slices.ContainsFunc(v.Items, nested) ||
		slices.ContainsFunc(v.Members, func(m Member) bool { return nested(m.Value) }) {
		return "", false
	}
	text = FlowYAML(v)
	return text, len(text) <= flowWidth || v.Kind == Number
}

// FlowYAML writes v on one line.
func FlowYAML(v *Value) string {
	var entries []string
	switch v.Kind {
	case String:
		return QuoteYAML(v.Text)
	case Array:
		for _, item := range v.Items {
			entries = append(entries, FlowYAML(item))
		}
		return "[" + strings.Join(entries, ", ") + "]"
	case Object:
		for _, m := range v.Members {
			entries = append(entries, QuoteYAML(m.Key)+": "+FlowYAML(m.Value))
		}
		return "{" + strings.Join(entries, ", ") + "}"
	}
	return v.JSON()
}

// QuoteYAML writes a string for any place in YAML, bare where that is safe.
func QuoteYAML(text string) string { return yamlScalar(text, "") }

// QuoteYAMLRule is QuoteYAML as the text of a rule spells it, which stored files
// depend on: bare only for a plain ASCII word, and else in single quotes if possible.
func QuoteYAMLRule(text string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	switch {
	case strings.ContainsFunc(text, isUnprintable):
		return strconv.Quote(text)
	case strings.IndexAny(text, letters+"$") == 0 && strings.Trim(text[1:], letters+"0123456789_-./") == "" && !isYAMLKeyword(text):
		return text
	}
	return singleQuoted(text)
}

func singleQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// isYAMLKeyword reports whether some reader takes text as a boolean or as null.
func isYAMLKeyword(text string) bool {
	return slices.Contains([]string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}, strings.ToLower(text))
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

func yamlScalar(text, punctuation string) string {
	switch {
	case isPlainYAML(text, punctuation):
		return text
	case !utf8.ValidString(text):
		return "!!binary " + base64.StdEncoding.EncodeToString([]byte(text))
	case isPrintable(text) && strings.ContainsAny(text, `"\`):
		return singleQuoted(text)
	}
	var out strings.Builder
	for _, r := range text {
		switch i := strings.IndexRune("\n\r\t\"\\", r); {
		case i >= 0:
			out.WriteString(`\` + `nrt"\`[i:i+1])
		case unicode.IsPrint(r):
			out.WriteRune(r)
		case r > 0xffff:
			fmt.Fprintf(&out, `\U%08x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return `"` + out.String() + `"`
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, isUnprintable)
}

// isPlainYAML reports whether every YAML reader takes text, bare, as that string.
func isPlainYAML(text, punctuation string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimPrefix(strings.TrimPrefix(text, "-"), "-"))
	starts := unicode.IsLetter(first) || first == '_' || first == '/' || strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../") ||
		first == '$' && punctuation != ""
	return starts && !strings.HasSuffix(text, " ") && !strings.HasSuffix(text, ":") && !strings.Contains(text, ": ") &&
		!isYAMLKeyword(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./=+@ "+punctuation, r)
	})
}

// isLiteralBlock reports whether text has several lines, and nothing in them
// that a block would hide or an editor would strip.
func isLiteralBlock(text string) bool {
	body := strings.TrimSuffix(text, "\n")
	return strings.Contains(body, "\n") && len(body) < 1<<16 && strings.TrimSpace(body) == body && !strings.Contains(body, " \n") &&
		isPrintable(strings.ReplaceAll(body, "\n", " "))
}
