package terminal

import (
	"fmt"
	"slices"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
)

// view is the screen at one moment.
type view struct {
	// top is the number of rows in the history, and rows ends with the last one that has text.
	top  int
	rows []row
	// x is Columns when the cursor is past the margin.
	x, y              int
	hidden, alternate bool
}

func (t *Terminal) view() view {
	t.flush()
	at := t.emulator.CursorPosition()
	v := view{top: len(t.history), x: at.X, y: at.Y, hidden: t.modes[cursorVisible], alternate: t.FullScreen()}
	if t.atMargin {
		v.x = Columns
	}
	cells := make([]uv.Cell, Columns)
	for y := range Rows {
		for x := range cells {
			cells[x] = *t.emulator.CellAt(x, y)
		}
		v.rows = append(v.rows, rowOf(cells))
	}
	for len(v.rows) > 0 && v.rows[len(v.rows)-1].text == "" {
		v.rows = v.rows[:len(v.rows)-1]
	}
	return v
}

func (v view) row(y int) row {
	if y < len(v.rows) {
		return v.rows[y]
	}
	return row{}
}

// endsAtCursor reports whether the cursor comes after all the text, as at a prompt.
func (v view) endsAtCursor() bool {
	return !v.hidden && (v.y >= len(v.rows) || v.y == len(v.rows)-1 && v.x >= v.rows[v.y].width)
}

// withCursor returns the rows, with blanks up to the cursor.
func (v view) withCursor() []row {
	rows := slices.Clone(v.rows)
	for len(rows) <= v.y {
		rows = append(rows, row{})
	}
	if !rows[v.y].wrapped {
		rows[v.y] = rows[v.y].padded(v.x)
	}
	return rows
}

// cursor says where the cursor is. Past the text it counts from the text, whose length a mask may hide.
func (v view) cursor() string {
	width := v.row(v.y).width
	switch {
	case v.hidden:
		return Mark("cursor hidden")
	case width == 0 || v.x < width:
		return Mark(fmt.Sprintf("cursor in row %d, column %d", v.y+1, v.x+1))
	case v.x == width:
		return Mark(fmt.Sprintf("cursor in row %d, at the end of its text", v.y+1))
	}
	return Mark(fmt.Sprintf("cursor in row %d, %d past the end of its text", v.y+1, v.x-width))
}

// lines writes rows of v. Only on the main screen is a wrapped line joined: a full-screen
// program may reach the next row in either way.
func (t *Terminal) lines(v view, rows []row) []string {
	if !v.alternate {
		rows = joined(rows)
	}
	return written(rows, t.secrets)
}

// Screen returns what is shown now: each line with its styles, and then the cursor.
func (t *Terminal) Screen() string {
	v := t.view()
	return strings.Join(append(t.lines(v, v.rows), v.cursor()), "\n") + "\n"
}

// Visible returns the bare text that is shown now, with the blanks up to the cursor.
func (t *Terminal) Visible() string { return plainText(t.view().withCursor()) }
