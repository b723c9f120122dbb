package codec

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// decodeTOML maps a document onto an object with sorted keys. A date or a time is an
// object whose one key names its type, so that it differs from a string.
func decodeTOML(text []byte, o DecodeOptions) (*Value, error) {
	if bytes.HasPrefix(text, []byte(byteOrderMark)) {
		return nil, errors.New("a byte order mark, which many readers refuse")
	}
	if bytes.HasPrefix(text, []byte("#!")) {
		return nil, errors.New("a script, whose first line is no comment")
	}
	if countBytes(text, "=[.") > maxTOMLKeys && hasTooManyKeys(text) {
		return nil, errTooBigForData
	}
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	if len(document) == 0 {
		return nil, errors.New("nothing but comments")
	}
	v, err := tomlValue(document, o.Depth)
	if err == nil && needsTOML11(text) {
		v.Add("(syntax)", NewString("TOML 1.1"))
	}
	return v, err
}

func tomlCost(text []byte) int { return countBytes(text, ",[{=.") }

func tomlValue(decoded any, depth int) (*Value, error) {
	if depth < 0 {
		return nil, errTooDeep
	}
	typed := func(name, text string) (*Value, error) { return NewObject().Add("("+name+")", NewString(text)), nil }
	switch v := decoded.(type) {
	case string:
		return NewString(v), nil
	case bool:
		return NewBool(v), nil
	case int64:
		return NewInt(v), nil
	case float64:
		return newFloat(v), nil
	case time.Time:
		return typed("date-time", v.Format(time.RFC3339Nano))
	case toml.LocalDateTime:
		return typed("local date-time", v.AsTime(time.UTC).Format("2006-01-02T15:04:05.999999999"))
	case toml.LocalDate:
		return typed("local date", v.String())
	case toml.LocalTime:
		v.Precision = 0 // It counts the digits that were written.
		return typed("local time", v.String())
	case []any:
		list := NewArray()
		for _, item := range v {
			child, err := tomlValue(item, depth-1)
			if err != nil {
				return nil, err
			}
			list.Items = append(list.Items, child)
		}
		return list, nil
	case map[string]any:
		table := NewObject()
		for _, key := range slices.Sorted(maps.Keys(v)) {
			child, err := tomlValue(v[key], depth-1)
			if err != nil {
				return nil, err
			}
			table.Add(key, child)
		}
		return table, nil
	}
	return nil, fmt.Errorf("a value of the type %T", decoded)
}

// newFloat gives each float one spelling, which is never that of an integer.
func newFloat(f float64) *Value {
	layout := byte('f')
	if size := math.Abs(f); size != 0 && size < 1e-6 || size >= 1e21 {
		layout = 'e'
	}
	text := strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, layout, -1, 64), "+"))
	if IsNumber(text) && !isFloat(text) {
		text += ".0"
	}
	return &Value{Kind: Number, Text: text}
}

var tomlTokens = sync.OnceValue(func() *regexp.Regexp {
	const texts = `"""(?:[^\\]|\\(?s:.))*?"{3,5}|'''(?s:.)*?'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*'`
	const times = `\d\d:\d\d(?::\d\d[.\d]*(?:[-+]\d\d:\d\d)?)?`
	return regexp.MustCompile(texts + `|` + times + `|#.*|,[ \t]*\}|\.\pL|[][{}=\n]`)
})

// tomlSyntax yields the strings, times, comments and punctuation of a document.
func tomlSyntax(text []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for found := tomlTokens().FindIndex(text); found != nil && yield(string(text[found[0]:found[1]])); found = tomlTokens().FindIndex(text) {
			text = text[found[1]:]
		}
	}
}

// maxTOMLKeys is low because the parser's time grows with the square of the keys.
const maxTOMLKeys = 50_000

func hasTooManyKeys(text []byte) bool {
	keys, previous := 0, "\n"
	for token := range tomlSyntax(text) {
		if token == "=" || token[0] == '.' || token == "[" && previous == "\n" {
			keys++
		}
		if previous = token; keys > maxTOMLKeys {
			return true
		}
	}
	return false
}

// needsTOML11 reports whether a valid document uses syntax that a reader of TOML 1.0
// refuses: the escapes \e and \x, a time without seconds, or a line break or a last comma
// in an inline table.
func needsTOML11(text []byte) bool {
	var open []byte
	for token := range tomlSyntax(text) {
		switch c := token[0]; {
		case c == '[' || c == '{':
			open = append(open, c)
		case c == ']' || c == '}':
			open = open[:max(len(open)-1, 0)]
		case c == ',', c == '\n' && bytes.HasSuffix(open, []byte("{")), isDigit(c) && len(token) == len("07:32"):
			return true
		case c == '"':
			if escapes := strings.ReplaceAll(token, `\\`, ""); strings.Contains(escapes, `\e`) || strings.Contains(escapes, `\x`) {
				return true
			}
		}
	}
	return false
}
