package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/lockstep/lockstep/runner"
)

// JSON writes the report for programs, one case on each line. It encodes a case
// at a time, so that a large report is never in memory twice.
func JSON(w io.Writer, d *Document) error {
	frame, run := *d, *d.Report
	frame.Report, run.Cases = &run, []*runner.Result{}
	if run.Groups == nil {
		run.Groups = []runner.Group{}
	}
	text, err := encode(frame, "  ")
	if err != nil {
		return err
	}
	// No string holds a raw newline, so this can only be the top-level key.
	const opening = "\n  \"cases\": ["
	head, tail, _ := strings.Cut(text, opening)

	out := bufio.NewWriter(w)
	out.WriteString(head + opening)
	for i, r := range d.Cases {
		result := *r
		if result.Differences == nil {
			result.Differences = []runner.Difference{}
		}
		if text, err = encode(result, ""); err != nil {
			return fmt.Errorf("case %s: %w", r.ID, err)
		}
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString("\n    " + text)
	}
	if len(d.Cases) > 0 {
		out.WriteString("\n  ")
	}
	out.WriteString(tail + "\n")
	return out.Flush()
}

// encode returns JSON that is safe in a terminal or a CI log. The characters
// that it escapes can stand only inside strings, so the value is unchanged.
func encode(value any, indent string) (string, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	text := strings.TrimSuffix(buffer.String(), "\n")
	text = escape(strings.ReplaceAll(text, "\x7f", `\u007f`), func(r rune) bool { return r >= 0x80 && r <= 0xffff && invisible(r) })
	return breakCommands(text, `\u0023`), nil
}
