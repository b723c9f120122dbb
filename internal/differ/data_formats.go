package differ

import (
	"fmt"
	"math"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// tableRow is a row of a database's table, and the columns that name it.
type tableRow struct {
	value *codec.Value
	key   []string
}

// rowKey returns the columns that name a row, if the list at the current place is a table.
func (w *walker) rowKey() []string {
	if w.document.Format != codec.FormatSQLite {
		return nil
	}
	var keys []string
	for _, s := range w.path {
		keys = append(keys, s.Key)
	}
	return codec.RowKey(w.document.Data, keys)
}

func (w *walker) enterRow(key []string, row *codec.Value) {
	if key != nil {
		w.row = tableRow{row, key}
	}
}

// rowWords names the current place as a user of the database would.
func (w *walker) rowWords() string {
	const longestKey, table, column = 80, 1, 3 // $.tables.TABLE[ROW].COLUMN
	words := "table " + w.path[table].Key
	if name := codec.RowName(w.row.value, w.row.key); name != "" {
		words += ", row with " + textdiff.Shorten(name, longestKey)
	}
	if column < len(w.path) {
		words += ", column " + w.path[column].Key
	}
	return textdiff.Readable([]byte(words))
}

// picturesPerCase bounds what pictures add to a report.
const picturesPerCase = 4

// pixels compares a frame of two images.
func (w *walker) pixels(a, b node, again *codec.Value) {
	if a.Text == b.Text {
		return
	}
	f := w.finding(a, b)
	if change := codec.ComparePixels(a.Value, b.Value); change != nil && change.Count > 0 {
		area := change.Bounds
		f.Oracle, f.Candidate = change.Colors[0], change.Colors[1]
		f.remark(fmt.Sprintf("%d of %d pixels, by up to %g of 255, in %dx%d at %d,%d",
			change.Count, change.Total, math.Ceil(change.Largest*100)/100, area.Dx(), area.Dy(), area.Min.X, area.Min.Y))
		// Noise in one corner, such as a clock, does not account for a change elsewhere.
		if noise := codec.ComparePixels(a.Value, again); noise != nil && noise.Count > 0 {
			const slack = 8
			f.Noisy = area.In(noise.Bounds.Inset(-slack)) && change.Largest <= 2*noise.Largest
		}
		if w.pictures++; w.pictures <= picturesPerCase {
			files := change.Pictures()
			f.Pictures = &Pictures{files[0], files[1], files[2]}
		}
	}
	w.add(w.site, f)
}
