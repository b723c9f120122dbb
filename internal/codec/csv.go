package codec

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strconv"
	"strings"
)

const csvSeparators = ",;\t|"

// decodeCSV maps a table onto {separator, columns, rows}. A row is an object from the
// names in the first line to its cells, which are strings. A cell past the last name is
// under its number, as in "#4". Quotes, line endings and a last newline are dropped.
func decodeCSV(text []byte, _ DecodeOptions) (*Value, error) {
	bare := WithoutMark(text)
	separator, records, err := readTable(bare)
	if err != nil {
		return nil, err
	}
	names, columns, rows := records[0], NewArray(), NewArray()
	for _, name := range names {
		columns.Items = append(columns.Items, NewString(name))
	}
	for _, record := range records[1:] {
		row := NewObject()
		for i, cell := range record {
			if i == len(names) {
				names = append(names, "#"+strconv.Itoa(i+1))
			}
			row.Add(names[i], NewString(cell))
		}
		rows.Items = append(rows.Items, row)
	}
	table := NewObject().Add("separator", NewString(string(separator))).Add("columns", columns).Add("rows", rows)
	if len(bare) < len(text) {
		table.Add("byte_order_mark", NewBool(true))
	}
	return table, nil
}

func csvCost(text []byte) int { return countBytes(text, csvSeparators+"\n") }

// looksLikeCSV keeps other text from being read as a table of one column.
func looksLikeCSV(name string, text []byte) bool {
	if hasExtension(name, ".csv", ".tsv") {
		return true
	}
	if csvCost(text) > maxValues || bytes.IndexAny(text, "[{<") == 0 {
		return false
	}
	_, records, err := readTable(WithoutMark(text))
	return err == nil && len(records) > 1 && isRectangle(records)
}

func isRectangle(records [][]string) bool {
	for _, record := range records {
		if len(record) < 2 || len(record) != len(records[0]) {
			return false
		}
	}
	return true
}

// readTable takes the separator that gives every row the same number of cells, or else
// the one that gives several names. If two do equally well it fails, because quotes that
// mean nothing with one separator join cells with the other. It returns at least one record.
func readTable(text []byte) (separator rune, records [][]string, err error) {
	if len(text) == 0 || bytes.IndexByte(text, 0) >= 0 {
		return 0, nil, errors.New("not text")
	}
	firstLine, _, _ := bytes.Cut(text, []byte("\n"))
	const oneColumn, ragged, rectangle = 1, 2, 3
	best, ambiguous := 0, false
	for _, tried := range csvSeparators {
		if tried != ',' && !bytes.ContainsRune(firstLine, tried) {
			continue
		}
		found, fault := readRecords(text, tried)
		if fault != nil {
			err = fault
			continue
		}
		fit := oneColumn
		if isRectangle(found) {
			fit = rectangle
		} else if len(found[0]) > 1 {
			fit = ragged
		}
		if fit > best {
			separator, records, best, ambiguous = tried, found, fit, false
		} else if fit == best && fit != oneColumn {
			ambiguous = true
		}
	}
	if ambiguous {
		return 0, nil, errors.New("two separators fit")
	}
	// One column is no way to read a text that its own separator refuses.
	if records == nil || err != nil && best == oneColumn {
		return 0, nil, err
	}
	return separator, records, nil
}

// readRecords keeps two things that encoding/csv drops: a blank line, which becomes a
// record without cells, and a CR before a line break in a cell.
func readRecords(text []byte, separator rune) (records [][]string, err error) {
	if separator == '\t' {
		// Most readers of tab-separated text take a quote as part of its cell.
		for line := range strings.Lines(string(text)) {
			if cut, ended := strings.CutSuffix(line, "\n"); ended {
				line = strings.TrimSuffix(cut, "\r")
			}
			records = append(records, strings.Split(line, "\t"))
		}
		return records, nil
	}
	if text, err = protectCarriageReturns(text); err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator, -1
	for {
		rest := text[reader.InputOffset():]
		blank := countBytes(rest[:len(rest)-len(bytes.TrimLeft(rest, "\r\n"))], "\n")
		records = append(records, make([][]string, blank)...)
		record, err := reader.Read()
		if err == io.EOF {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
}

// protectCarriageReturns doubles the CR of each line break in quotes, since the reader
// removes one. Outside quotes, some readers end a row at a lone CR and others do not.
func protectCarriageReturns(text []byte) ([]byte, error) {
	out, quoted := make([]byte, 0, len(text)), false
	for i, c := range text {
		endsLine := i+1 < len(text) && text[i+1] == '\n'
		switch {
		case c == '"':
			quoted = !quoted
		case c == '\r' && quoted && endsLine:
			out = append(out, c)
		case c == '\r' && !quoted && !endsLine:
			return nil, errors.New("a carriage return outside quotes")
		}
		out = append(out, c)
	}
	return out, nil
}
