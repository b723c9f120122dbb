package cases

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// An encoder is what the writers of the key tables work with. They give the tree
// that loads as a case, return nil for what need not be written, and leave
// through fail.
type encoder struct {
	// path rewrites the path of a file that a case reads; word, each word of a
	// script that runs in the suite's folder. Either may be nil.
	path, word func(string) string
	// suite, unless empty, is the way from the new file's folder to the suite's.
	suite string
	// hide masks secrets, and secrets collects the names of those that it found.
	hide    func(string) string
	secrets []string
	// matrix has the values of the current case, which are written in. Those
	// that cannot be are collected in unfilled.
	matrix   []Binding
	unfilled []string
	// forDigest is set when the tree is hashed, and not saved.
	forDigest bool
}

func unlessBare(v *Value) *Value { return onlyIf(len(v.Members) > 0, v) }

// only returns the value of a mapping that has just this key, and else nil.
func only(mapping *Value, key string) *Value {
	return onlyIf(len(mapping.Members) == 1, mapping.Get(key))
}

func onlyIf(condition bool, v *Value) *Value {
	if !condition {
		return nil
	}
	return v
}

func list[T any](values []T, encode func(T) *Value) *Value {
	if len(values) == 0 {
		return nil
	}
	array := codec.NewArray()
	for _, value := range values {
		array.Items = append(array.Items, cmp.Or(encode(value), codec.NewString("")))
	}
	return array
}

func ifSet[T comparable](value T, encode func(T) *Value) *Value {
	var zero T
	if value == zero {
		return nil
	}
	return encode(value)
}

// grouped writes entries by name, with a list for a name that is repeated.
func grouped[T any](entries []T, encode func(T) (string, *Value)) *Value {
	if entries == nil {
		return nil
	}
	out := codec.NewObject()
	for _, entry := range entries {
		switch name, value := encode(entry); {
		case out.Get(name) == nil:
			out.Add(name, value)
		case out.Get(name).Kind == codec.Array:
			out.Get(name).Items = append(out.Get(name).Items, value)
		default:
			*out.Get(name) = *codec.NewArray(new(*out.Get(name)), value)
		}
	}
	return out
}

func sorted[T any](entries map[string]T, encode func(T) *Value) *Value {
	return grouped(slices.Sorted(maps.Keys(entries)), func(name string) (string, *Value) { return name, encode(entries[name]) })
}

func plain(text string) *Value { return ifSet(text, codec.NewString) }
func integer(n int) *Value     { return codec.NewInt(int64(n)) }

func unless(text, usual string) *Value { return onlyIf(text != usual, plain(text)) }

func (*encoder) plain(text string) *Value { return plain(text) }
func (*encoder) switched(on bool) *Value  { return ifSet(on, codec.NewBool) }

func (*encoder) duration(d time.Duration) *Value {
	return ifSet(d, func(d time.Duration) *Value { return codec.NewString(d.String()) })
}

func (e *encoder) string(text string) *Value {
	return codec.NewString(e.finish(placeholder.Fill(text, lookup(e.matrix), nil)))
}

func (e *encoder) text(text string) *Value { return ifSet(text, e.string) }

// numeral writes text as a number if it is one.
func (e *encoder) numeral(text string) *Value {
	if codec.IsNumber(text) {
		return &Value{Kind: codec.Number, Text: text}
	}
	return e.text(text)
}

// verbatim is for text in which a value is escaped or is a variable, and so
// cannot simply be written in.
func (e *encoder) verbatim(text string) *Value {
	for _, name := range placeholder.Names(text) {
		if !slices.Contains(e.unfilled, name) {
			e.unfilled = append(e.unfilled, name)
		}
	}
	return plain(e.finish(text))
}

func (e *encoder) finish(text string) string {
	if e.suite != "" {
		const mark = "\x00suite\x00"
		text = strings.ReplaceAll(placeholder.Fill(text, lookup([]Binding{{"suite", codec.NewString(mark)}}), nil), mark, "${{ suite }}/"+e.suite)
	}
	return e.secretsAsVariables(text)
}

// secretsAsVariables writes each secret in text as its variable.
func (e *encoder) secretsAsVariables(text string) string {
	if e.hide == nil {
		return text
	}
	masked := e.hide(text)
	if masked == text {
		return text
	}
	parts := strings.Split(masked, "<secret:")
	for i, part := range parts[1:] {
		name, rest, _ := strings.Cut(part, ">")
		if !isVariableName(name) || strings.HasSuffix(parts[i], "$") {
			fail(fmt.Errorf("the case holds <secret:%s>, which no placeholder can stand for; give the secret in plain form, or as ${{ env.NAME }}", name))
		}
		if parts[i+1] = "${{ env." + name + " }}" + rest; !slices.Contains(e.secrets, name) {
			e.secrets = append(e.secrets, name)
		}
	}
	return strings.Join(parts, "")
}

// label is for text in which no placeholder expands.
func (e *encoder) label(text string) *Value {
	if e.hide != nil {
		text = e.hide(text)
	}
	return plain(text)
}

func (e *encoder) file(path string) *Value {
	if e.path != nil && path != "" {
		path = e.path(placeholder.Fill(path, lookup(e.matrix), nil))
	}
	return e.text(path)
}

func (e *encoder) files(paths []string) *Value { return list(paths, e.file) }

func (e *encoder) suiteScript(script string) *Value {
	if e.word != nil {
		script = replaceWords(script, e.word)
	}
	return e.verbatim(script)
}

// inSuite writes a script that depends on being run in the suite's folder.
func (e *encoder) inSuite(script string) *Value {
	if script == "" || e.suite == "" {
		return e.verbatim(script)
	}
	if _, found := shell.Shebang(script); !found {
		return e.verbatim("cd ${{ suite }}\n" + script)
	}
	if first, rest, _ := strings.Cut(script, "\n"); shell.IsScript(script) {
		return e.verbatim(first + "\ncd ${{ suite }} || exit\n" + rest)
	}
	fail(fmt.Errorf("the script %q runs only in the suite's folder; write the file there", strings.SplitN(script, "\n", 2)[0]))
	return nil
}

func (e *encoder) value(v *Value) *Value {
	if v == nil {
		return nil
	}
	return mapStrings(v, e.string, func(text string) *Value {
		name, whole := placeholder.Whole(text)
		if bound, found := lookup(e.matrix)(name); whole && found {
			return escapeValue(bound)
		}
		return e.string(text)
	})
}

func (e *encoder) json(text string) *Value {
	if text == "" {
		return nil
	}
	return e.value(must(codec.ParseJSON([]byte(text), 1<<16)))
}

// escapeValue returns the value that expands to v.
func escapeValue(v *Value) *Value {
	escape := func(text string) *Value { return codec.NewString(placeholder.Literal(text)) }
	return mapStrings(v, escape, escape)
}

// mapStrings copies v, and passes its keys through key and its strings through text.
func mapStrings(v *Value, key, text func(string) *Value) *Value {
	if v.Kind == codec.String {
		return text(v.Text)
	}
	out := &Value{Kind: v.Kind, Text: v.Text}
	for _, item := range v.Items {
		out.Items = append(out.Items, mapStrings(item, key, text))
	}
	for _, m := range v.Members {
		out.Add(key(m.Key).Text, mapStrings(m.Value, key, text))
	}
	return out
}

func (e *encoder) fields(fields []Field) *Value {
	return grouped(fields, func(f Field) (string, *Value) { return e.string(f.Name).Text, e.string(f.Value) })
}
