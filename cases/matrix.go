package cases

import (
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

var axisKeys keyTable[axis]

// An axis is one name of a matrix with the values that it takes.
type axis struct {
	name   string
	values []axisValue
}

// An axisValue is one value: what it reads as in an id, and the names it binds.
type axisValue struct {
	label    string
	bindings []Binding
	// row is the mapping of a row of a file, with each cell at its place.
	row *node
}

// matrix reads the matrix of a case, and refuses one of more than room combinations.
func (d *decoder) matrix(c *node, room int) []axis {
	var axes []axis
	count := 1
	for _, p := range d.pairs(c.Get("matrix")) {
		if p.Value.IsNull() {
			continue
		}
		a := axis{name: d.declare(p.Key)}
		if p.Value.Kind == source.Map {
			a.values = d.generatedAxis(a.name, c, p.Value, room)
		} else {
			d.want(p.Value, source.List, "write a list of values, {glob: PATTERN}, {lines: FILE} or {rows: FILE}")
			a.values = d.listedAxis(a.name, p.Value)
		}
		if len(a.values) == 0 {
			fail(d.errorf(p.Value, "the matrix name %q has no values", a.name).Hint("give it at least one; with none there would be no case"))
		}
		if len(a.values) > room/count {
			fail(d.tooManyCases(p.Key))
		}
		count *= len(a.values)
		axes = append(axes, a)
	}
	return axes
}

// size returns the number of combinations, and the mean length of their ids.
func size(axes []axis) (count int, idBytes float64) {
	count = 1
	for _, a := range axes {
		count *= len(a.values)
		for _, p := range a.values {
			idBytes += float64(len(a.name)+len(p.label)) / float64(len(a.values))
		}
	}
	return count, idBytes
}

func (d *decoder) tooManyCases(n *node) *Error {
	return d.errorf(n, "the suite passes the limit cases (%d)", d.suite.Limits.Cases).Hint(`use fewer values, or raise it under "limits"`)
}

func (d *decoder) listedAxis(name string, list *node) []axisValue {
	literal := func(n *node) string {
		text, err := placeholder.Text(n.Text, nil)
		if err != nil {
			fail(d.errorf(n, "a matrix value cannot hold a placeholder").Hint("put it where the value is used, or write $${{ for the text itself"))
		}
		return text
	}
	values := make([]axisValue, len(list.Items))
	labels := make(map[string]bool, len(values))
	for i, item := range list.Items {
		// A value must read as it was typed when it lands in args.
		value := convert(item, literal, func(n *node) *Value {
			if value := typed(n); value != nil && value.Plain() == n.Text {
				return value
			}
			return nil
		})
		values[i] = axisValue{label: labelOf(value), bindings: bind(nil, name, value)}
		if labels[values[i].label] {
			fail(d.errorf(item, "the matrix has %s=%s twice", name, values[i].label).Hint("remove one, since each value gives a case its id"))
		}
		labels[values[i].label] = true
	}
	// Only what every value has can be used, so the first one decides.
	for i := 1; i < len(values); i++ {
		values[0].bindings = slices.DeleteFunc(values[0].bindings, func(b Binding) bool {
			_, shared := lookup(values[i].bindings)(b.Name)
			return !shared
		})
	}
	return values
}

func bind(bindings []Binding, name string, value *Value) []Binding {
	bindings = append(bindings, Binding{Name: name, Value: value})
	for _, member := range value.Members {
		bindings = bind(bindings, name+"."+member.Key, member.Value)
	}
	return bindings
}

func labelOf(value *Value) string {
	for _, key := range []string{"id", "name"} {
		if named := value.Get(key); named != nil {
			return labelOf(named)
		}
	}
	text := value.Plain()
	if value.Kind == codec.Array {
		words := make([]string, len(value.Items))
		for i, item := range value.Items {
			words[i] = item.Plain()
		}
		text = shell.Join(words, shell.Quote)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

func (d *decoder) generatedAxis(name string, c, n *node, room int) []axisValue {
	d.mapping(n, axisKeys.names)
	var values []axisValue
	switch p := d.one(n, axisKeys.names...); {
	case p.Key == nil:
	case p.Key.Text == "rows":
		values = d.rowAxis(name, c, p.Value)
	case p.Key.Text == "glob":
		for _, path := range d.glob(p.Value) {
			d.addSource(path)
			rel, base := relative(p.Value.File.Dir, path), filepath.Base(path)
			values = append(values, axisValue{label: labelOf(codec.NewString(rel)), bindings: []Binding{
				{name, codec.NewString(rel)},
				{name + ".abs", codec.NewString(path)},
				{name + ".name", codec.NewString(base)},
				{name + ".stem", codec.NewString(strings.TrimSuffix(base, filepath.Ext(base)))},
				{name + ".dir", codec.NewString(filepath.Dir(rel))},
			}})
		}
	default:
		seen := map[string]bool{}
		for line := range d.document(p.Value, d.file(p.Value)).Lines() {
			if len(values) > room {
				break
			}
			if value := codec.NewString(line.Text); !seen[line.Text] {
				seen[line.Text] = true
				values = append(values, axisValue{label: labelOf(value), bindings: bind(nil, name, value)})
			}
		}
	}
	return values
}

func firstBindings(axes []axis) []Binding {
	var bindings []Binding
	for _, a := range axes {
		bindings = append(bindings, a.values[0].bindings...)
	}
	return bindings
}

// combinations yields a value of each axis, in every way; the last name varies fastest.
// The slice is reused.
func combinations(axes []axis) iter.Seq[[]axisValue] {
	return func(yield func([]axisValue) bool) {
		values := make([]axisValue, len(axes))
		for at := make([]int, len(axes)); at[0] < len(axes[0].values); {
			for i, a := range axes {
				values[i] = a.values[at[i]]
			}
			if !yield(values) {
				return
			}
			i := len(at) - 1
			for at[i]++; i > 0 && at[i] == len(axes[i].values); i-- {
				at[i], at[i-1] = 0, at[i-1]+1
			}
		}
	}
}

// expandMatrix calls add with a case for each combination.
func (d *decoder) expandMatrix(template *Case, axes []axis, add func(*Case)) {
	for values := range combinations(axes) {
		add(d.combine(*template, template.ID, axes, values))
	}
}

// combine gives a case the values of one combination. id is as it was written.
func (d *decoder) combine(c Case, id string, axes []axis, values []axisValue) *Case {
	c.Matrix = bindingsOf(values)
	var labels []string
	for i, a := range axes {
		// A name that the id uses need not follow it in brackets too.
		if !slices.ContainsFunc(placeholder.Names(id), a.gives) {
			labels = append(labels, a.name+"="+values[i].label)
		}
	}
	for _, check := range d.perCombination {
		check(lookup(c.Matrix))
	}
	c.fillLabels(d.suite.staticVars(lookup(c.Matrix)))
	if labels != nil {
		c.ID += "[" + strings.Join(labels, ",") + "]"
	}
	return &c
}

func (a axis) gives(name string) bool { return name == a.name || strings.HasPrefix(name, a.name+".") }

func bindingsOf(values []axisValue) []Binding {
	size := 0
	for _, value := range values {
		size += len(value.bindings)
	}
	bindings := make([]Binding, 0, size)
	for _, value := range values {
		bindings = append(bindings, value.bindings...)
	}
	return bindings
}

// fillLabels expands the fields that are read before a case runs. A
// placeholder that a note only talks about is left as it is.
func (c *Case) fillLabels(vars placeholder.Vars) {
	fill := func(text string) string {
		if !placeholder.Has(text) {
			return text
		}
		if expanded, err := placeholder.Text(text, vars); err == nil {
			return expanded
		}
		return placeholder.Fill(text, vars, nil)
	}
	fillAll := func(list []string) []string {
		if slices.ContainsFunc(list, placeholder.Has) {
			list = slices.Clone(list)
			for i, text := range list {
				list[i] = fill(text)
			}
		}
		return list
	}
	c.ID, c.Notes, c.Surface, c.Skip, c.OnFail = fill(c.ID), fill(c.Notes), fill(c.Surface), fill(c.Skip), fill(c.OnFail)
	c.Tags, c.FailureIDs, c.Fixtures = fillAll(c.Tags), fillAll(c.FailureIDs), fillAll(c.Fixtures)
	if c.Requires != nil && slices.ContainsFunc(c.Requires.Commands, placeholder.Has) {
		c.Requires = new(*c.Requires)
		c.Requires.Commands = fillAll(c.Requires.Commands)
	}
}
