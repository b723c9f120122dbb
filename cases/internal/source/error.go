package source

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Error is a fault in a file, with its place and the next step.
type Error struct {
	File string
	// Line and Column are 0 for a fault of the whole file.
	Line, Column int
	Message      string
	// Source is the text of that line, unless it must not be shown.
	Source string
	Remedy string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return visible(strings.TrimSuffix(e.File+": "+e.Message+"; "+e.Remedy, "; "))
	}
	out := fmt.Sprintf("%s:%d:%d: %s", visible(e.File), e.Line, e.Column, visible(e.Message))
	if strings.TrimSpace(e.Source) == "" {
		return strings.TrimSuffix(out+"; "+visible(e.Remedy), "; ")
	}
	line, column := window([]rune(visible(e.Source)), max(e.Column-1, 0))
	number := strconv.Itoa(e.Line)
	return fmt.Sprintf("%s\n  %s | %s\n  %*s | %*s%s", out, number, line, len(number), "", column, "", strings.TrimSpace("^ "+visible(e.Remedy)))
}

// window cuts a long line down to the part around column.
func window(line []rune, column int) (string, int) {
	const before, width = 60, 120
	column = min(column, len(line))
	if len(line) > width && column > before {
		line, column = append([]rune("…"), line[column-before:]...), before+1
	}
	if len(line) > width {
		line = append(line[:width], '…')
	}
	return string(line), column
}

// visible keeps a file's text from commanding a terminal, one character for one.
func visible(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t', r == '\n':
			return ' '
		case unicode.IsControl(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Hint sets the remedy, and returns e.
func (e *Error) Hint(format string, args ...any) *Error {
	e.Remedy = fmt.Sprintf(format, args...)
	return e
}

// Errorf returns an error at n's place.
func (n *Node) Errorf(format string, args ...any) *Error {
	return n.File.Errorf(int(n.Line), int(n.Column), format, args...)
}

// Errorf returns an error at a place in f, or of all of f if line is 0.
func (f *File) Errorf(line, column int, format string, args ...any) *Error {
	return &Error{File: f.Name, Line: line, Column: column, Message: fmt.Sprintf(format, args...), Source: f.line(line)}
}

// ErrorAt returns an error at an offset into f's text.
func (f *File) ErrorAt(offset int, message string) *Error {
	line, column := f.place(min(max(offset, 0), len(f.Text)))
	return f.Errorf(line, column, "%s", message)
}
