package terminal

import (
	"fmt"
	"image/color"
	"regexp"
	"slices"
	"strings"
	"sync"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// The last cell of a row that wrapped has one of these. A row wraps early when a wide
// character does not fit.
const wrapMark, earlyWrapMark = "wrapped", "wrapped early"

// row is a row of the screen without its trailing blanks, or a line of several rows.
type row struct {
	text   string
	styles []styleChange
	width  int
	// wrapped is set when the text goes on in the next row, after gap blanks.
	wrapped bool
	gap     int
}

// styleChange names the style of a text from a byte on. No name is the plain style.
type styleChange struct {
	at   int
	name string
}

func rowOf(cells []uv.Cell) (r row) {
	var text strings.Builder
	var style string
	blanks := 0
	for x := range cells {
		cell := &cells[x]
		if cell.Content == "" {
			continue
		}
		name := styleName(cell)
		if cell.Content == " " && name == "" {
			blanks++
			continue
		}
		// Blanks between two words of one style need not interrupt it, if it does not show on them.
		if blanks > 0 && style != "" && (style != name || showsOnBlank(cell)) {
			style, r.styles = "", append(r.styles, styleChange{text.Len(), ""})
		}
		text.WriteString(strings.Repeat(" ", blanks))
		if name != style {
			style, r.styles = name, append(r.styles, styleChange{text.Len(), name})
		}
		text.WriteString(cell.Content)
		r.width, blanks = min(x+max(cell.Width, 1), Columns), 0
	}
	r.text = text.String()
	if len(cells) == Columns {
		mark := cells[Columns-1].Link.Params
		if r.wrapped, r.gap = mark != "", Columns-r.width; mark == earlyWrapMark {
			r.gap = max(r.gap-1, 0)
		}
	}
	return r
}

func showsOnBlank(cell *uv.Cell) bool {
	s := &cell.Style
	return s.Bg != nil || s.Underline != uv.UnderlineNone || s.Attrs&(uv.AttrReverse|uv.AttrStrikethrough) != 0
}

var (
	attributeNames = [...]string{"bold", "faint", "italic", "blinking", "blinking fast", "reverse", "concealed", "struck out"}
	underlineNames = [...]string{"", "underlined", "double underlined", "curly underlined", "dotted underlined", "dashed underlined"}
	colourNames    = [...]string{"black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"}
)

// styleName says how a cell looks, as in "bold red on blue". It leaves out what cannot be seen on a blank.
func styleName(cell *uv.Cell) string {
	s := cell.Style
	if cell.Content == " " {
		if !showsOnBlank(cell) {
			return ""
		}
		if s.Attrs &= uv.AttrReverse | uv.AttrStrikethrough; s.Attrs == 0 && s.Underline == uv.UnderlineNone {
			s.Fg = nil
		}
	}
	var words []string
	for i, name := range attributeNames {
		if s.Attrs&(1<<i) != 0 {
			words = append(words, name)
		}
	}
	if s.Fg != nil {
		words = append(words, colourName(s.Fg))
	}
	if s.Bg != nil {
		words = append(words, "on", colourName(s.Bg))
	}
	if s.Underline != uv.UnderlineNone {
		if words = append(words, underlineNames[s.Underline]); s.UnderlineColor != nil {
			words = append(words, "in", colourName(s.UnderlineColor))
		}
	}
	if cell.Link.URL != "" && cell.Content != " " {
		words = append(words, "link", cell.Link.URL)
	}
	return strings.Join(words, " ")
}

var styleMark = sync.OnceValue(func() *regexp.Regexp {
	first := slices.Concat(attributeNames[:], underlineNames[1:], colourNames[:], []string{"bright", "colour", "on", "link", "#[0-9a-f]{6}"})
	return regexp.MustCompile("⟦⟦|⟦(?:/|(?:" + strings.Join(first, "|") + ")(?: [^⟧\n]*)?)⟧")
})

// FindStyles returns the bounds of the marks of styles in a transcript or a screen.
func FindStyles(text string) [][]int {
	if !strings.Contains(text, "⟦") {
		return nil
	}
	return slices.DeleteFunc(styleMark().FindAllStringIndex(text, -1), func(at []int) bool { return text[at[0]:at[1]] == "⟦⟦" })
}

func colourName(c color.Color) string {
	var index int
	switch c := c.(type) {
	case ansi.BasicColor:
		index = int(c)
	case ansi.IndexedColor:
		index = int(c)
	default:
		r, g, b, _ := c.RGBA()
		return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
	}
	switch {
	case index < 8:
		return colourNames[index]
	case index < 16:
		return "bright " + colourNames[index-8]
	}
	return fmt.Sprintf("colour %d", index)
}

// looksLike ignores how the rows came to end.
func (r row) looksLike(other row) bool {
	return r.text == other.text && slices.Equal(r.styles, other.styles)
}

func (r row) startsWith(other row) bool {
	styles := r.styles
	for len(styles) > 0 && styles[len(styles)-1].at >= len(other.text) {
		styles = styles[:len(styles)-1]
	}
	return strings.HasPrefix(r.text, other.text) && slices.Equal(styles, other.styles)
}

// continues reports whether the next row is part of the same line. A row that was filled
// up with blanks is a line of its own.
func (r row) continues() bool { return r.wrapped && r.gap < 2 }

// padded returns the row with blanks up to a column.
func (r row) padded(width int) row {
	if width > r.width {
		r.styles = withStyle(slices.Clip(r.styles), len(r.text), "")
		r.text, r.width = r.text+strings.Repeat(" ", width-r.width), width
	}
	return r
}

func withStyle(styles []styleChange, at int, name string) []styleChange {
	if n := len(styles); n == 0 && name == "" || n > 0 && styles[n-1].name == name {
		return styles
	}
	return append(styles, styleChange{at, name})
}

// joined returns the lines that some rows make.
func joined(rows []row) (lines []row) {
	for len(rows) > 0 {
		var text strings.Builder
		var styles []styleChange
		for more := true; more && len(rows) > 0; rows = rows[1:] {
			r := rows[0]
			if more = r.continues() && len(rows) > 1; more {
				r = r.padded(r.width + r.gap)
			}
			if r.text != "" && (len(r.styles) == 0 || r.styles[0].at > 0) {
				styles = withStyle(styles, text.Len(), "")
			}
			for _, change := range r.styles {
				styles = withStyle(styles, text.Len()+change.at, change.name)
			}
			text.WriteString(r.text)
		}
		lines = append(lines, row{text: text.String(), styles: styles})
	}
	return lines
}

// plainText returns the text of some rows as it was printed.
func plainText(rows []row) string {
	var text strings.Builder
	for i, r := range rows {
		if text.WriteString(r.text); r.wrapped {
			text.WriteString(strings.Repeat(" ", r.gap))
		} else if i < len(rows)-1 {
			text.WriteByte('\n')
		}
	}
	return text.String()
}

// Mark returns a remark as it stands among a terminal's text.
func Mark(words string) string { return "⟦" + words + "⟧" }

// written returns lines with their styles in words. A secret stays in one piece, so
// that the masks find it, or is replaced if the screen has cut it.
func written(lines []row, secrets []Secret) []string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.text
	}
	found := findSecrets(texts, secrets)
	for i, line := range lines {
		texts[i] = line.written(found[i])
	}
	return texts
}

func (r row) written(pieces []piece) string {
	var out strings.Builder
	done, styles, style := 0, r.styles, ""
	// A program's own bracket is doubled, so that it cannot pass for a style.
	write := func(end int) {
		out.WriteString(strings.ReplaceAll(r.text[done:end], "⟦", "⟦⟦"))
		done = end
	}
	upTo := func(end int) {
		for ; len(styles) > 0 && styles[0].at <= end; styles = styles[1:] {
			write(max(styles[0].at, done))
			if style = styles[0].name; style == "" {
				out.WriteString(Mark("/"))
			} else {
				out.WriteString(Mark(style))
			}
		}
		write(end)
	}
	for _, p := range pieces {
		if p.start >= done {
			upTo(p.start)
			out.WriteString(p.text)
			done = p.end
		}
	}
	if upTo(len(r.text)); style != "" {
		out.WriteString(Mark("/"))
	}
	return out.String()
}
