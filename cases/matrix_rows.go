package cases

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// rowAxis reads a value from each row of a file. The columns that the case c uses show which
// line is the header.
func (d *decoder) rowAxis(name string, c, n *node) []axisValue {
	var columns []string
	for _, used := range namesIn(c) {
		if column, ok := strings.CutPrefix(used, name+"."); ok && !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	table := must(d.document(n, d.file(n)).Table(columns))
	for _, column := range columns {
		if len(table.Rows) > 0 && !table.Has(column) {
			used := name + "." + column
			err := d.errorf(pointAt(nodeUsing(c, used), used), "%s:%d has no column %q", table.File.Name, table.Line, column)
			if nearest := keys.Nearest(column, table.Columns); nearest != "" {
				fail(err.Hint("did you mean %q?", nearest))
			}
			fail(err.Hint("its columns are %s", strings.Join(table.Columns, ", ")))
		}
	}
	var values []axisValue
	for _, row := range table.Rows {
		if columns != nil && !slices.ContainsFunc(columns, func(column string) bool { return !isBlank(source.Cell(row, column)) }) {
			continue
		}
		value := axisValue{label: strconv.Itoa(len(values) + 1), row: row, bindings: []Binding{{name, cellValue(row)}}}
		for _, column := range columns {
			value.bindings = append(value.bindings, Binding{name + "." + column, cellValue(source.Cell(row, column))})
		}
		for _, column := range []string{"name", "id"} {
			if cell := source.Cell(row, column); !isBlank(cell) {
				value.label = labelOf(cellValue(cell))
			}
		}
		values = append(values, value)
	}
	return values
}

func isBlank(cell *node) bool {
	return cell == nil || cell.Kind == source.Scalar && (cell.Text == "" || cell.IsNull())
}

func cellValue(cell *node) *Value {
	if isBlank(cell) {
		return codec.NewString("")
	}
	return convert(cell, func(n *node) string { return n.Text }, typed)
}

// nodeUsing returns the first scalar of n that has this placeholder, or else n.
func nodeUsing(n *node, name string) *node {
	children := slices.Clone(n.Items)
	for _, p := range n.Pairs {
		children = append(children, p.Key, p.Value)
	}
	if at := slices.IndexFunc(children, func(child *node) bool { return mentions(child, name) }); at >= 0 {
		return nodeUsing(children[at], name)
	}
	return n
}

// readsEach reports whether a case must be read anew for each combination, since the values
// decide more than its text.
func readsEach(n *node, axes []axis) bool {
	hasFile := func(step *node) bool { return step.Get("input_file") != nil }
	return slices.ContainsFunc(axes, func(a axis) bool { return a.values[0].row != nil }) || hasFile(n) || slices.ContainsFunc(items(n.Get("steps")), hasFile)
}

// addEach is expandMatrix for such a case, the entry i.
func (l *loader) addEach(i int, written *node, axes []axis, add func(*Case)) {
	if axes == nil {
		withInputFiles(l.decoder, l.inherit(i, written), lookup(nil)) // It names the placeholder that has no value.
	}
	owner, scope := l.owner, l.scope
	for values := range combinations(axes) {
		f := rowFiller{axes, values}
		position := f.row()
		if l.owner, l.perCombination = owner, nil; position != nil {
			l.owner += ", for " + position.File.Name + ":" + strconv.Itoa(int(position.Line))
		}
		scope.matrix = bindingsOf(values)
		l.setScope(scope)
		vars := lookup(scope.matrix)
		// A blank cell is dropped before the merge, so that the inherited value shows.
		own := withInputFiles(l.decoder, f.fillCase(written), vars)
		n := withInputFiles(l.decoder, f.fillCase(l.inherit(i, own)), vars)
		if n.Get("id") == nil {
			fail(position.Errorf("this row gives its case no id").Hint("fill in the cell, or delete the row"))
		}
		c := l.combine(*readCase(l.decoder, n, own), written.Get("id").Text, axes, values)
		if position != nil {
			c.Position = Position{File: position.File.Name, Line: int(position.Line), Column: 1}
			// A column that is only expected is no input, so editing it leaves stored runs valid.
			used := namesIn(n)
			c.Matrix = slices.DeleteFunc(c.Matrix, func(b Binding) bool {
				_, ofRow := f.cell(b.Name)
				return ofRow && !slices.Contains(used, b.Name)
			})
			if first := l.ids[c.ID]; first != nil {
				fail(position.Errorf("duplicate id %q", c.ID).Hint("the first is at %s:%d; give each row its own", first.Position.File, first.Position.Line))
			}
		}
		add(c)
	}
}

// A rowFiller writes the cells of one combination into the keys that describe and judge a case.
type rowFiller struct {
	axes   []axis
	values []axisValue
}

// filledKeys are those keys. The others keep their placeholders, as in any matrix.
var filledKeys = []string{"id", "notes", "tags", "surface", "family", "severity", "failure_ids", "on_fail", "skip", "repeat", "min_passes", "timeout", "compare", "expect"}

// typedCells are the keys that take no text, and for which the schema must still allow a cell.
var typedCells = []string{"case.family", "case.severity", "case.repeat", "case.min_passes", "case.timeout", "case.compare", "expect.refuses", "expect.degrades", "expect.within", "judge.min"}

func (f rowFiller) row() *node {
	for _, value := range f.values {
		if value.row != nil {
			return value.row
		}
	}
	return nil
}

// cell returns the cell that a placeholder names, which may be nil, and whether it names one.
func (f rowFiller) cell(name string) (*node, bool) {
	for i, a := range f.axes {
		if row := f.values[i].row; row != nil && name == a.name {
			return row, true
		} else if row != nil && a.gives(name) {
			return source.Cell(row, name[len(a.name)+1:]), true
		}
	}
	return nil, false
}

func (f rowFiller) fillCase(n *node) *node {
	out := n.Derive(source.Map)
	for _, p := range n.Pairs {
		if p.Key.Text == "steps" && p.Value.Kind == source.List {
			steps := p.Value.Derive(source.List)
			steps.Items, p.Value = each(p.Value, f.fillCase), steps
		} else if slices.Contains(filledKeys, p.Key.Text) {
			p.Value = f.fill(p.Value, p.Key.Text, false)
		}
		if p.Value != nil {
			out.Pairs = append(out.Pairs, p)
		}
	}
	return out
}

// fill returns n, the value of key, with its cells written in, or nil if it held only blank ones.
// In data, a cell such as 42 is a number.
func (f rowFiller) fill(n *node, key string, isData bool) *node {
	isCell := func(name string) bool { _, ok := f.cell(name); return ok }
	// A script gets its values as variables, and never as text.
	if !slices.ContainsFunc(namesIn(n), isCell) || key == "command" && !isData || key == "judge" && n.Kind == source.Scalar {
		return n
	}
	if name, whole := placeholder.Whole(n.Text); whole {
		cell, _ := f.cell(name)
		if isBlank(cell) {
			return nil
		}
		return literalNode(cell, isData)
	}
	out := n.Derive(n.Kind)
	if n.Kind == source.Scalar {
		var escape func(string) string
		if strings.HasSuffix(key, "matches") {
			escape = regexp.QuoteMeta
		}
		return n.String(placeholder.Fill(n.Text, func(name string) (*Value, bool) {
			cell, ok := f.cell(name)
			return cellValue(cell), ok
		}, escape))
	}
	for _, item := range n.Items {
		if item = f.fill(item, key, isData); item != nil && item.Kind == source.List && !isData {
			out.Items = append(out.Items, item.Items...)
		} else if item != nil {
			out.Items = append(out.Items, item)
		}
	}
	for _, p := range n.Pairs {
		if p.Value = f.fill(p.Value, p.Key.Text, isData || key == "json"); p.Value != nil {
			out.Pairs = append(out.Pairs, p)
		}
	}
	if len(out.Items)+len(out.Pairs) == 0 {
		return nil
	}
	return out
}

// literalNode copies a cell so that nothing in it is taken for a placeholder.
func literalNode(cell *node, isData bool) *node {
	out := *cell
	out.Text, out.Pairs = placeholder.Literal(cell.Text), nil
	if isData && !cell.JSON {
		out.Quoted = !codec.IsNumber(cell.Text) && !slices.Contains([]string{"true", "false"}, strings.ToLower(cell.Text))
	}
	out.Items = nil
	for _, item := range cell.Items {
		out.Items = append(out.Items, literalNode(item, isData))
	}
	for _, p := range cell.Pairs {
		out.Pairs = append(out.Pairs, source.Pair{Key: literalNode(p.Key, false), Value: literalNode(p.Value, isData)})
	}
	return &out
}
