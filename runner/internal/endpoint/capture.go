package endpoint

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Capture takes a value from a step's body, or if it has no response from its
// stdout. The error says why there is none.
func Capture(step *observe.Step, c cases.Capture, depth int) (*codec.Value, error) {
	content, name := outputOf(step)
	switch {
	case c.Header != "":
		return fromHeader(step.Response, c)
	case c.Regex != "":
		return search(content, name, c.Regex)
	}
	root, err := dataOf(content, depth)
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", name, err)
	}
	value, err := pick(root, c.JSON)
	if value == nil && err == nil {
		err = fmt.Errorf("%s selects nothing in %s", c.JSON, name)
	}
	return value, err
}

// fromHeader takes the first header or trailer of a name, or the first match in one.
func fromHeader(r *observe.Response, c cases.Capture) (value *codec.Value, err error) {
	err = fmt.Errorf("there is no header %s", c.Header)
	if r == nil {
		return nil, err
	}
	for _, f := range slices.Concat(r.Header, r.Trailer) {
		if !strings.EqualFold(f.Name, c.Header) {
			continue
		}
		if c.Regex == "" {
			return codec.NewString(f.Value), nil
		}
		if value, err = search(observe.Text(f.Value), "the header "+c.Header, c.Regex); err == nil {
			break
		}
	}
	return value, err
}

func outputOf(step *observe.Step) (observe.Content, string) {
	if step.Response != nil {
		return step.Response.Body, "the body"
	}
	return step.Stdout, "stdout"
}

// search returns the first group that took part in the match, or else the match.
func search(content observe.Content, name, expr string) (*codec.Value, error) {
	pattern, err := regexp.Compile(expr)
	if err != nil {
		return nil, err
	}
	text, err := content.Bytes.Bytes()
	if err != nil {
		return nil, err
	}
	groups := pattern.FindSubmatch(text)
	if groups == nil {
		// A pattern that ends in $ should also match before the final newline.
		groups = pattern.FindSubmatch(withoutFinalNewline(text))
	}
	if groups == nil {
		return nil, fmt.Errorf("nothing in %s matches %s", name, expr)
	}
	for _, group := range groups[1:] {
		if group != nil {
			return codec.NewString(string(group)), nil
		}
	}
	return codec.NewString(string(groups[0])), nil
}

func withoutFinalNewline(text []byte) []byte { return bytes.TrimSuffix(text, []byte("\n")) }

func dataOf(content observe.Content, depth int) (*codec.Value, error) {
	if content.Data != nil {
		return content.Data, nil
	}
	if content.Bytes.Len() > codec.MaxDecoded {
		return nil, errors.New("it is too large to read as data")
	}
	text, err := content.Bytes.Bytes()
	if err != nil {
		return nil, err
	}
	text = codec.WithoutMark(text)
	root, err := codec.ParseJSON(text, depth)
	if err != nil {
		if lines, err := codec.ParseJSONLines(text, depth); err == nil {
			return lines, nil
		}
	}
	return root, err
}

// pick returns the one match of a path, a list of several, or nil. A lone list
// that a wildcard found is wrapped, or it would read as several matches.
func pick(root *codec.Value, expr string) (*codec.Value, error) {
	path, err := codec.ParsePath(expr)
	if err != nil {
		return nil, err
	}
	values, err := path.Query(root)
	list := codec.NewArray(values...)
	switch {
	case len(list.Items) == 0:
		return nil, err
	case len(list.Items) == 1 && (path.Singular() || list.Items[0].Kind != codec.Array):
		return list.Items[0], nil
	}
	return list, nil
}

// Answer reduces a reply to the part that is compared. Output that is not JSON
// counts as a string, without its final newline. A name whose path selects
// nothing is left out; it is an error if that leaves nothing.
func Answer(step *observe.Step, ask *cases.Ask, depth int) (observe.Content, error) {
	parts := ask.Answer
	content, name := outputOf(step)
	root, err := dataOf(content, depth)
	if err != nil {
		text, err := content.Bytes.Bytes()
		if err != nil || len(parts) == 0 && !utf8.Valid(text) {
			return content, err
		}
		root = codec.NewString(string(withoutFinalNewline(text)))
	}
	if len(parts) == 0 {
		return answerContent(root), nil
	}
	answer := codec.NewObject()
	var paths []string
	for _, part := range parts {
		paths = append(paths, part.Path)
		value, err := pick(root, part.Path)
		if err != nil {
			return observe.Content{}, err
		}
		if ask.Join {
			value = joined(value)
		}
		if value == nil {
			continue
		}
		if part.Parse && value.Kind == codec.String {
			if value, err = codec.ParseJSON([]byte(value.Text), depth); err != nil {
				return observe.Content{}, fmt.Errorf("the string at %s: %w", part.Path, err)
			}
		}
		if part.Name == "" {
			return answerContent(value), nil
		}
		answer.Add(part.Name, value)
	}
	if len(answer.Members) == 0 {
		return observe.Content{}, fmt.Errorf("nothing in %s is at %s", name, strings.Join(paths, " or "))
	}
	return answerContent(answer), nil
}

// joined makes one text of a list of strings, in which a null is no piece. Without any
// piece it returns nil, and it leaves every other value as it is.
func joined(list *codec.Value) *codec.Value {
	if list == nil || list.Kind == codec.Null {
		return nil
	}
	var pieces []string
	for _, item := range list.Items {
		if item.Kind == codec.String {
			pieces = append(pieces, item.Text)
		} else if item.Kind != codec.Null {
			return list
		}
	}
	switch {
	case list.Kind != codec.Array:
		return list
	case pieces == nil:
		return nil
	}
	return codec.NewString(strings.Join(pieces, ""))
}

// Select returns what a JSONPath selects in a reply, or nothing if that is not data.
func Select(step *observe.Step, expr string, depth int) []*codec.Value {
	content, _ := outputOf(step)
	root, err := dataOf(content, depth)
	path, pathErr := codec.ParsePath(expr)
	if err != nil || pathErr != nil {
		return nil
	}
	values, _ := path.Query(root)
	return values
}

// answerContent leaves a string unquoted in the bytes, which text matchers read.
func answerContent(answer *codec.Value) observe.Content {
	return observe.Content{Bytes: observe.NewBlob([]byte(answer.Plain())), Data: answer, Format: "json"}
}
