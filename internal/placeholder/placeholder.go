// Package placeholder expands ${{ name }} so that a value stays data wherever
// it lands: in text, an argument list, a JSON document or a shell script.
package placeholder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/remedy"
)

const opener, closer = "${{", "}}"

// Vars looks up a name as it is written, such as "stub" or "env.HOME". A nil
// Vars knows no name.
type Vars func(name string) (*codec.Value, bool)

func (v Vars) lookup(name string) (*codec.Value, error) {
	if v != nil {
		if value, ok := v(name); ok && value != nil {
			return value, nil
		}
	}
	return nil, &MissingError{Name: name}
}

// MissingError says that a placeholder has no value.
type MissingError struct {
	Name string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("${{ %s }} has no value here", e.Name)
}

// A piece is literal text, followed by a placeholder unless name is empty.
type piece struct {
	text, name string
}

// split returns the pieces of s, and those before the fault if it is malformed.
func split(s string) ([]piece, error) {
	var pieces []piece
	for {
		before, after, found := strings.Cut(s, opener)
		if !found {
			return append(pieces, piece{text: s}), nil
		}
		if text, escaped := strings.CutSuffix(before, "$"); escaped {
			pieces, s = append(pieces, piece{text: text + opener}), after
			continue
		}
		inner, rest, closed := strings.Cut(after, closer)
		name := strings.TrimSpace(inner)
		if !closed || name == "" || strings.ContainsAny(name, "{\n") {
			return pieces, remedy.Add(fmt.Errorf("%q is not followed by a name and %q", opener, closer), "write %q for the text itself", "$"+opener)
		}
		pieces, s = append(pieces, piece{text: before, name: name}), rest
	}
}

// Has reports whether expanding s could change it.
func Has(s string) bool { return strings.Contains(s, opener) }

// Check reports a placeholder that is not closed or has no name.
func Check(s string) error {
	_, err := split(s)
	return err
}

// Names lists the names that s uses, in order and with repeats.
func Names(s string) []string {
	pieces, _ := split(s)
	var names []string
	for _, p := range pieces {
		if p.name != "" {
			names = append(names, p.name)
		}
	}
	return names
}

// Whole returns the name if s is one placeholder and nothing else.
func Whole(s string) (string, bool) {
	if !strings.HasPrefix(s, opener) {
		return "", false
	}
	pieces, err := split(s)
	if err != nil || len(pieces) != 2 || pieces[1].text != "" {
		return "", false
	}
	return pieces[0].name, true
}

// Literal escapes text so that it expands to itself.
func Literal(s string) string { return strings.ReplaceAll(s, opener, "$"+opener) }

// Text expands s. A value that is not a string is written as JSON, and what a
// value holds is never expanded in turn.
func Text(s string, v Vars) (string, error) { return Escaped(s, v, nil) }

// Escaped is Text with each value, and nothing else, passed through escape.
func Escaped(s string, v Vars, escape func(string) string) (string, error) {
	if !Has(s) {
		return s, nil
	}
	pieces, err := split(s)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for _, p := range pieces {
		out.WriteString(p.text)
		if p.name == "" {
			continue
		}
		value, err := v.lookup(p.name)
		if err != nil {
			return "", err
		}
		text := value.Plain()
		if escape != nil {
			text = escape(text)
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

// Fill writes in the values that v knows, and returns text that is still to be
// expanded: other placeholders and escapes stay, and malformed text is kept.
func Fill(s string, v Vars, escape func(string) string) string {
	pieces, err := split(s)
	if err != nil || len(pieces) == 1 {
		return s
	}
	var out strings.Builder
	for _, p := range pieces {
		out.WriteString(Literal(p.text))
		if p.name == "" {
			continue
		}
		if value, err := v.lookup(p.name); err != nil {
			out.WriteString(opener + " " + p.name + " " + closer)
		} else if escape != nil {
			out.WriteString(Literal(escape(value.Plain())))
		} else {
			out.WriteString(Literal(value.Plain()))
		}
	}
	return out.String()
}

// Args expands each argument into a new slice. A list that is a whole argument
// is spliced in.
func Args(args []string, v Vars) ([]string, error) {
	out := make([]string, 0, len(args))
	for _, arg := range args {
		if name, ok := Whole(arg); ok {
			value, err := v.lookup(name)
			if err != nil {
				return nil, err
			}
			out = append(out, words(value)...)
			continue
		}
		text, err := Text(arg, v)
		if err != nil {
			return nil, err
		}
		out = append(out, text)
	}
	return out, nil
}

func words(value *codec.Value) []string {
	if value.Kind != codec.Array {
		return []string{value.Plain()}
	}
	list := make([]string, len(value.Items))
	for i, item := range value.Items {
		list[i] = item.Plain()
	}
	return list
}

// Spliced returns the name under which Vars give a list whose items take the place of ${{ name }}
// in another list. No suite can declare such a name.
func Spliced(name string) string { return "items of " + name }

// JSON expands the strings and keys of a document. A placeholder that is a
// whole string keeps its type. The result may share nodes with value and with
// v, so it must not be changed in place. A nil value gives nil.
func JSON(value *codec.Value, v Vars) (*codec.Value, error) {
	if value == nil {
		return nil, nil
	}
	switch value.Kind {
	case codec.String:
		if !Has(value.Text) {
			return value, nil
		}
		if name, ok := Whole(value.Text); ok {
			return v.lookup(name)
		}
		text, err := Text(value.Text, v)
		if err != nil {
			return nil, err
		}
		return codec.NewString(text), nil
	case codec.Array, codec.Object:
		out := &codec.Value{Kind: value.Kind, Items: value.Items[:0:0], Members: slices.Clone(value.Members)}
		var err error
		for _, item := range value.Items {
			if name, whole := Whole(item.Text); whole {
				if list, err := v.lookup(Spliced(name)); err == nil {
					out.Items = append(out.Items, list.Items...)
					continue
				}
			}
			if item, err = JSON(item, v); err != nil {
				return nil, err
			}
			out.Items = append(out.Items, item)
		}
		for i, member := range value.Members {
			if out.Members[i].Key, err = Text(member.Key, v); err != nil {
				return nil, err
			}
			if out.Members[i].Value, err = JSON(member.Value, v); err != nil {
				return nil, err
			}
		}
		return out, nil
	}
	return value, nil
}
