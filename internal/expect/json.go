package expect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// data reads content as JSON or JSON Lines, and returns nil if it is neither.
func (e *evaluation) data(content observe.Content) *codec.Value {
	if content.Data != nil {
		return content.Data
	}
	text, err := content.Bytes.Bytes()
	e.fault(err)
	if text = codec.WithoutMark(text); len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	if value, err := codec.ParseJSON(text, e.env.Depth); err == nil {
		return value
	}
	if value, err := codec.ParseJSONLines(text, e.env.Depth); err == nil {
		return value
	}
	return nil
}

func (e *evaluation) json(at place, list []JSON, content observe.Content, find source) {
	if len(list) == 0 {
		return
	}
	root := e.data(content)
	for _, template := range list {
		path, err := codec.ParsePath(e.expand(template.Path))
		e.fault(err)
		want := template.mapValues(e.expandValue)
		if e.err != nil {
			return
		}
		var selected []codec.Match
		if root != nil {
			selected = path.Select(root)
		}
		if want.meansData(path, selected) {
			want = want.asData()
		}
		if e.fault(want.checkNumbers(false)); e.err != nil {
			return
		}
		category, actual := want.testAll(path, selected)
		if category == "" {
			category, actual = e.testStrings(want.Text, selected)
		}
		written := template.asData().String()
		e.check(place{at.channel, at.step, observe.JoinWords(at.path, template.Path)}, root != nil && category == "", func() violation {
			if root == nil {
				text, err := plain(content)
				e.fault(err)
				return violation{differ.Shape, want.String(), "not JSON: " + string(text), []string{written, "not JSON"}, new(e.stableText(find))}
			}
			return violation{category, want.String(), actual, append(e.stableValues(path, selected, find), written), nil}
		})
	}
}

// testStrings is testAll for the matchers of a string.
func (e *evaluation) testStrings(want Text, selected []codec.Match) (category, actual string) {
	if want.count() == 0 {
		return "", ""
	}
	for _, match := range selected {
		if match.Value.Kind != codec.String {
			return differ.Shape, "not a string: " + match.Value.JSON()
		}
		inner := &evaluation{o: e.o, env: e.env, silent: true, forbidding: e.forbidding}
		inner.text(place{}, &want, func(*observe.Observation) (observe.Content, string) { return observe.Text(match.Value.Text), "" }, message{})
		if e.err, e.unread = cmp.Or(e.err, inner.err), cmp.Or(e.unread, inner.unread); inner.Held < inner.Total {
			return differ.Value, match.Value.JSON()
		}
	}
	return "", ""
}

// asData returns {count: 3}, {absent: true} or {contains: a} as the expectation of that very
// object, and any other expectation as it is.
func (j JSON) asData() JSON {
	if j.Written != nil {
		return JSON{Path: j.Path, Equals: j.Written}
	}
	rest := j
	switch rest.Count, rest.Absent = nil, nil; {
	case rest.String() != "" || (j.Count == nil) == (j.Absent == nil):
		return j
	case j.Count != nil:
		rest.Equals = codec.NewObject().Add("count", j.Count)
	default:
		rest.Equals = codec.NewObject().Add("absent", codec.NewBool(*j.Absent))
	}
	return rest
}

// meansData reports whether the path selects objects that have the matcher's own key.
// Suites that are older than these matchers expect such objects in this way.
func (j JSON) meansData(path *codec.Path, selected []codec.Match) bool {
	data := j.asData().Equals
	return j.Equals == nil && data != nil && len(selected) > 0 && !slices.ContainsFunc(selected, func(m codec.Match) bool {
		v := m.Value
		isCounted := j.Count != nil && path.Singular() || j.Written != nil
		return v.Kind != codec.Object || !isCounted && (len(v.Members) != 1 || v.Get(data.Members[0].Key) == nil)
	})
}

// testAll is test for all that a path selects. It also says what was found.
func (j JSON) testAll(path *codec.Path, selected []codec.Match) (category, actual string) {
	switch absent := j.Absent != nil && *j.Absent; {
	case absent && len(selected) > 0:
		return differ.Shape, selected[0].Path + ": " + selected[0].Value.JSON()
	case absent:
		return "", ""
	case len(selected) == 0 && (j.Count == nil || path.Singular()):
		return differ.Shape, "nothing at this path"
	}
	if j.Count != nil {
		count := len(selected)
		if list := selected; path.Singular() && list[0].Value.Kind != codec.Array {
			return differ.Shape, "not a list: " + list[0].Value.JSON()
		} else if path.Singular() {
			count = len(list[0].Value.Items)
		}
		if want, ok := bound(j.Count); !ok || want.Cmp(big.NewRat(int64(count), 1)) != 0 {
			return differ.Value, fmt.Sprintf("a count of %d", count)
		}
	}
	for _, match := range selected {
		if category, remark := j.test(match.Value); category != "" {
			if actual = remark + match.Value.JSON(); len(selected) > 1 {
				actual = match.Path + ": " + actual
			}
			return category, actual
		}
	}
	return "", ""
}

// stableValues returns the normalized values that a path selects, for a fingerprint.
func (e *evaluation) stableValues(path *codec.Path, raw []codec.Match, find source) []string {
	selected := raw
	if content, missing := find(e.stable()); missing == "" {
		if root := e.data(content); root != nil {
			selected = path.Select(root)
		}
	}
	texts := make([]string, len(selected))
	for i, match := range selected {
		texts[i] = e.canonical(observe.Content{Data: match.Value})
	}
	return texts
}

func (e *evaluation) expandValue(template *codec.Value) *codec.Value {
	value, err := placeholder.JSON(template, e.env.Vars)
	if err != nil {
		e.fault(err)
		return template
	}
	if e.o.Facts.Masked {
		return mapStrings(value, e.env.Mask)
	}
	return value
}

// mapStrings returns a copy of v in which every string and key is changed.
func mapStrings(v *codec.Value, change func(string) string) *codec.Value {
	mapped := &codec.Value{Kind: v.Kind, Text: v.Text}
	if v.Kind == codec.String || v.Kind == codec.Number {
		mapped.Text = change(v.Text)
	}
	for _, item := range v.Items {
		mapped.Items = append(mapped.Items, mapStrings(item, change))
	}
	for _, m := range v.Members {
		mapped.Members = append(mapped.Members, codec.Member{Key: change(m.Key), Value: mapStrings(m.Value, change)})
	}
	return mapped
}

func (j JSON) mapValues(change func(*codec.Value) *codec.Value) JSON {
	j.OneOf = slices.Clone(j.OneOf)
	fields := []**codec.Value{&j.Equals, &j.Near, &j.Within, &j.Min, &j.Max, &j.Count, &j.Written}
	for i := range j.OneOf {
		fields = append(fields, &j.OneOf[i])
	}
	for _, field := range fields {
		if *field != nil {
			*field = change(*field)
		}
	}
	return j
}

// String says what is expected.
func (j JSON) String() string {
	var parts []string
	add := func(prefix string, value *codec.Value) {
		if value != nil {
			parts = append(parts, prefix+value.JSON())
		}
	}
	add("", j.Equals)
	if j.Near != nil && j.Within != nil {
		add("within "+j.Within.JSON()+" of ", j.Near)
	}
	add("at least ", j.Min)
	add("at most ", j.Max)
	if j.OneOf != nil {
		add("one of ", &codec.Value{Kind: codec.Array, Items: j.OneOf})
	}
	add("shape ", j.Shape)
	add("a count of ", j.Count)
	if j.Text.count() > 0 {
		parts = append(parts, "a string that "+j.Text.String())
	}
	if j.Absent != nil {
		parts = append(parts, map[bool]string{true: "nothing at this path", false: "a value"}[*j.Absent])
	}
	return strings.Join(parts, " and ")
}

// bound reads a number of the suite. A matrix or a variable may give it as text.
func bound(v *codec.Value) (*big.Rat, bool) {
	if v.Kind == codec.String {
		parsed, err := codec.ParseJSON([]byte(v.Text), 1)
		if err != nil {
			return nil, false
		}
		v = parsed
	}
	if v.Kind != codec.Number {
		return nil, false
	}
	return codec.Decimal(v)
}

func (j JSON) checkNumbers(mayHoldPlaceholders bool) error {
	if (j.Near == nil) != (j.Within == nil) {
		return errors.New(`"near" and "within" go together, as in {near: 12.5, within: 0.01}`)
	}
	var numbers [5]*big.Rat
	for i, v := range []*codec.Value{j.Near, j.Within, j.Min, j.Max, j.Count} {
		if v == nil || mayHoldPlaceholders && len(placeholder.Names(v.Text)) > 0 {
			continue
		}
		var ok bool
		if numbers[i], ok = bound(v); !ok {
			return fmt.Errorf("%q must be a number, not %s", []string{"near", "within", "min", "max", "count"}[i], v.JSON())
		}
	}
	if within := numbers[1]; within != nil && within.Sign() < 0 {
		return errors.New(`"within" must not be negative`)
	}
	if count := numbers[4]; count != nil && (count.Sign() < 0 || !count.IsInt()) {
		return errors.New(`"count" must be a whole number from 0`)
	}
	if low, high := numbers[2], numbers[3]; low != nil && high != nil && low.Cmp(high) > 0 {
		return errors.New(`"min" is above "max", so nothing can match`)
	}
	return nil
}

// test returns the category of v's failure, or "" if it meets the expectation.
func (j JSON) test(v *codec.Value) (category, remark string) {
	if j.Shape != nil {
		if problem := shapeError(j.Shape, v, "$"); problem != "" {
			return differ.Shape, problem + " in "
		}
	}
	if j.Equals != nil && !codec.Equal(j.Equals, v) {
		if j.Equals.Kind != v.Kind {
			return differ.Shape, ""
		}
		return differ.Value, ""
	}
	if j.OneOf != nil && !slices.ContainsFunc(j.OneOf, func(option *codec.Value) bool { return codec.Equal(option, v) }) {
		if !slices.ContainsFunc(j.OneOf, func(option *codec.Value) bool { return option.Kind == v.Kind }) {
			return differ.Shape, ""
		}
		return differ.Value, ""
	}
	if j.Near == nil && j.Min == nil && j.Max == nil {
		return "", ""
	}
	if v.Kind != codec.Number {
		return differ.Shape, "not a number: "
	}
	if actual, ok := codec.Decimal(v); !ok || !j.inRange(actual) {
		return differ.Value, ""
	}
	return "", ""
}

// inRange computes exactly: in floating point 12.51 is not within 0.01 of 12.5.
func (j JSON) inRange(actual *big.Rat) bool {
	number := func(v *codec.Value) *big.Rat {
		n, _ := bound(v)
		return n
	}
	if j.Min != nil && actual.Cmp(number(j.Min)) < 0 || j.Max != nil && actual.Cmp(number(j.Max)) > 0 {
		return false
	}
	if j.Near == nil {
		return true
	}
	distance := new(big.Rat).Sub(actual, number(j.Near))
	return distance.Abs(distance).Cmp(number(j.Within)) <= 0
}

var typeNames = []string{"string", "number", "integer", "boolean", "array", "object", "null", "any"}

// shapeTypes splits "string|null". YAML reads a bare null as a value.
func shapeTypes(shape *codec.Value) []string {
	names := strings.Split(shape.Plain(), "|")
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); names[i] == "bool" {
			names[i] = "boolean"
		}
	}
	return names
}

func hasType(v *codec.Value, name string) bool {
	if name == "integer" && v.Kind == codec.Number {
		n, ok := codec.Decimal(v)
		return ok && n.IsInt()
	}
	return name == "any" || name == v.Kind.String()
}

// shapeError names the first place at which v lacks the shape, or returns "".
func shapeError(shape, v *codec.Value, path string) string {
	names := []string{shape.Kind.String()}
	if shape.Kind == codec.String {
		names = shapeTypes(shape)
	}
	if !slices.ContainsFunc(names, func(name string) bool { return hasType(v, name) }) {
		return fmt.Sprintf("%s is %s, not %s,", path, v.Kind, strings.Join(names, " or "))
	}
	for _, m := range shape.Members {
		child, below := v.Get(m.Key), codec.ChildPath(path, m.Key)
		if child == nil {
			return below + " is missing"
		}
		if problem := shapeError(m.Value, child, below); problem != "" {
			return problem
		}
	}
	if len(shape.Items) > 0 {
		for i, item := range v.Items {
			if problem := shapeError(shape.Items[0], item, fmt.Sprintf("%s[%d]", path, i)); problem != "" {
				return problem
			}
		}
	}
	return ""
}
