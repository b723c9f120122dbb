package source

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

// Table is a file of rows under named columns.
type Table struct {
	File *File
	// Line is that of the header, and Columns are its names.
	Line    int
	Columns []string
	// Rows are mappings from the names to the cells.
	Rows []*Node
}

// columnKey makes "Expected Text" and "expected_text" one name.
func columnKey(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune(" \u00a0\t\n-_", r) }), "_")
}

// Cell returns the cell of a row under a column, or nil. In JSON, "a.b" is also a member of a.
func Cell(row *Node, column string) *Node {
	if row == nil {
		return nil
	}
	if exact := row.Find(column); exact.Key != nil {
		return exact.Value
	}
	for _, p := range row.Pairs {
		if columnKey(p.Key.Text) == columnKey(column) {
			return p.Value
		}
	}
	if first, rest, nested := strings.Cut(column, "."); nested {
		return Cell(Cell(row, first), rest)
	}
	return nil
}

// Has reports whether some row has the column.
func (t *Table) Has(column string) bool {
	return slices.ContainsFunc(t.Rows, func(row *Node) bool { return Cell(row, column) != nil })
}

// Table reads f as JSON Lines or, by any other name, as a spreadsheet saves it. The header is
// the first line that has the most of the wanted columns, and it also shows the separator.
func (f *File) Table(wanted []string) (*Table, error) {
	if IsLines(f.Path) {
		return f.jsonTable()
	}
	var tables []*sheet
	for _, separator := range ",;\t" {
		tables = append(tables, f.readSheet(separator, wanted))
	}
	best := slices.MaxFunc(tables, func(a, b *sheet) int {
		return cmp.Or(a.found-b.found, len(a.Columns)-len(b.Columns), b.faults()-a.faults())
	})
	return &best.Table, best.err
}

func (f *File) jsonTable() (*Table, error) {
	t := &Table{File: f}
	for line := range f.Lines() {
		row, err := f.ParseLine(line)
		if err != nil {
			return nil, err
		} else if row.Kind != Map {
			return nil, row.Errorf("this line is not an object").Hint(`write each row as {"id": "a", "question": "..."}`)
		}
		if t.Rows = append(t.Rows, row); t.Line == 0 {
			t.Line = line.Number
			for _, p := range row.Pairs {
				t.Columns = append(t.Columns, p.Key.Text)
			}
		}
	}
	return t, nil
}

// sheet is a file as one separator reads it.
type sheet struct {
	Table
	// found counts the wanted columns in the header.
	found int
	err   error
}

func (s *sheet) faults() int {
	if s.err != nil {
		return 1
	}
	return 0
}

// record is a line that is not empty, with a node for each cell.
type record struct {
	cells []*Node
	// alone is set if the line has no separator.
	alone bool
	err   error
}

func (f *File) records(separator rune) (records []record) {
	reader := csv.NewReader(strings.NewReader(f.Text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	for start := int64(0); ; start = reader.InputOffset() {
		fields, err := reader.Read()
		if err == io.EOF {
			return records
		}
		var r record
		line := 0
		if fault, ok := errors.AsType[*csv.ParseError](err); !ok {
			line, _ = reader.FieldPos(0)
		} else if line = fault.StartLine; fault.Line == line && (errors.Is(err, csv.ErrBareQuote) || separator == '\t') {
			// A quote inside a cell that has none around it is text. The lenient reader gets only this
			// line, since it would let an unclosed quote take in the rows after it.
			text := strings.Trim(f.Text[start:reader.InputOffset()], "\n")
			lenient := csv.NewReader(strings.NewReader(text))
			lenient.Comma, lenient.LazyQuotes, lenient.TrimLeadingSpace = separator, true, reader.TrimLeadingSpace
			if fields, _ = lenient.Read(); separator == '\t' {
				fields = strings.Split(text, "\t")
			}
		} else {
			r.err = f.Errorf(line, 1, "a quote in this row is not closed, or text follows it").Hint(`put the whole cell in quotes, and write "" for a quote in it`)
		}
		r.alone = len(fields) == 1
		for _, field := range fields {
			r.cells = append(r.cells, &Node{Kind: Scalar, Quoted: true, Text: strings.TrimSpace(field), File: f, Line: int32(line), Column: 1})
		}
		for len(r.cells) > 0 && r.cells[len(r.cells)-1].Text == "" {
			r.cells = r.cells[:len(r.cells)-1]
		}
		if len(r.cells) > 0 || r.err != nil {
			records = append(records, r)
		}
	}
}

func (f *File) readSheet(separator rune, wanted []string) *sheet {
	const titleLines = 20
	records, s := f.records(separator), &sheet{Table: Table{File: f}}
	header := -1
	for i, r := range records[:min(len(records), titleLines)] {
		found := 0
		for _, column := range wanted {
			found += min(r.count(column), 1)
		}
		if r.err == nil && (header < 0 || found > s.found || found == 0 && s.found == 0 && len(records[header].cells) == 1 && len(r.cells) > 1) {
			header, s.found = i, found
		}
	}
	if header < 0 {
		s.err = f.Errorf(0, 0, "the file has no header").Hint("name the columns in its first row")
		return s
	}
	names := records[header]
	s.Line = int(names.cells[0].Line)
	for _, name := range names.cells {
		s.Columns = append(s.Columns, name.Text)
	}
	for _, column := range wanted {
		if names.count(column) > 1 {
			s.err = f.Errorf(s.Line, 1, "two columns are named %q", column).Hint("rename one")
		}
	}
	for _, r := range records[header+1:] {
		switch {
		case r.err != nil:
			s.err = cmp.Or(s.err, r.err)
		case len(r.cells) > len(names.cells):
			s.err = cmp.Or[error](s.err, r.cells[0].Errorf("this row has %d cells, and the header %d", len(r.cells), len(names.cells)).
				Hint("put a cell that holds %q in quotes, or name every column", string(separator)))
		case r.alone && s.found > 1:
			s.err = cmp.Or[error](s.err, r.cells[0].Errorf("this line has no %q, so it is no row", string(separator)).Hint("delete it, or give it the other cells"))
		case !slices.EqualFunc(r.cells, names.cells, func(a, b *Node) bool { return a.Text == b.Text }):
			s.Rows = append(s.Rows, r.under(names))
		}
	}
	return s
}

func (r record) count(column string) (n int) {
	for _, cell := range r.cells {
		if columnKey(cell.Text) == columnKey(column) {
			n++
		}
	}
	return n
}

func (r record) under(names record) *Node {
	row := r.cells[0].Derive(Map)
	for i, name := range names.cells {
		cell := row.String("")
		if i < len(r.cells) {
			cell = r.cells[i]
		}
		if name.Text != "" && row.Find(name.Text).Key == nil {
			row.Pairs = append(row.Pairs, Pair{name, cell})
		}
	}
	return row
}
