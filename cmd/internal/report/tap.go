package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// TAP writes the report as TAP version 13, the newest that prove reads.
func TAP(w io.Writer, d *Document) error {
	tests := 0
	for range d.checks() {
		tests++
	}
	out := bufio.NewWriter(w)
	out.WriteString("TAP version 13\n")
	if tests == 0 {
		out.WriteString("1..0 # SKIP no case to run\n")
		return out.Flush()
	}
	fmt.Fprintf(out, "1..%d\n", tests)
	// An unescaped "# TODO" or "# SKIP" in an id would turn a failure into a pass.
	description := strings.NewReplacer(`\`, `\\`, "#", `\#`)
	n := 0
	for c := range d.checks() {
		n++
		name := description.Replace(escapeCI(visible(c.name)))
		switch c.status {
		case succeeded:
			fmt.Fprintf(out, "ok %d - %s\n", n, name)
		case skipped:
			fmt.Fprintf(out, "ok %d - %s # SKIP %s\n", n, name, escapeCI(c.summary()))
		default:
			// Comments, because the YAML reader of prove rejects much valid YAML.
			fmt.Fprintf(out, "not ok %d - %s\n", n, name)
			for _, line := range splitLines(c.detail()) {
				out.WriteString("# " + line)
			}
		}
	}
	return out.Flush()
}
