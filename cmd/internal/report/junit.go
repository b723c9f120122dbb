package report

import (
	"bufio"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/lockstep/lockstep/runner"
)

// junitDetailBytes bounds the text of all failures: GitLab refuses files over 30 MB.
const junitDetailBytes = 12 << 20

// JUnit writes the report as JUnit XML, in the subset that strict readers take.
func JUnit(w io.Writer, d *Document) error {
	tests, tally := 0, map[checkStatus]int{}
	for c := range d.checks() {
		tests++
		tally[c.status]++
	}
	totals := fmt.Sprintf(`tests="%d" failures="%d" errors="%d" time="%.3f"`, tests, tally[failed], tally[broken], d.Run.Seconds)

	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s<testsuites name=\"lockstep\" %s>\n", xml.Header, totals)
	fmt.Fprintf(out, "  <testsuite name=%s %s skipped=\"%d\" timestamp=\"%s\">\n",
		attribute(d.title()), totals, tally[skipped], d.Run.Started.UTC().Format("2006-01-02T15:04:05"))
	room := junitDetailBytes
	element := func(name, attributes string, c check) {
		text := "detail is left out; see --json"
		if room > 0 {
			text = characters(c.detail())
			room -= len(text)
		}
		fmt.Fprintf(out, ">\n      <%s%s>%s</%s>\n    </testcase>\n", name, attributes, text, name)
	}
	for c := range d.checks() {
		seconds := 0.0
		if c.result != nil {
			seconds = c.result.Seconds
		}
		fmt.Fprintf(out, `    <testcase name=%s classname=%s time="%.3f"`, attribute(c.name), attribute(c.class), seconds)
		why := fmt.Sprintf(" type=%s message=%s", attribute(c.kind), attribute(c.summary()))
		switch {
		case c.status == failed:
			element("failure", why, c)
		case c.status == broken:
			element("error", why, c)
		case c.status == skipped:
			fmt.Fprintf(out, ">\n      <skipped message=%s/>\n    </testcase>\n", attribute(c.summary()))
		case c.kind == string(runner.Known):
			element("system-out", "", c)
		default:
			out.WriteString("/>\n")
		}
	}
	out.WriteString("  </testsuite>\n</testsuites>\n")
	return out.Flush()
}

// title names a run, as in "lockstep run suite.yaml".
func (d *Document) title() string {
	return strings.TrimSpace("lockstep " + d.Run.Command + " " + d.Run.Suite)
}

func attribute(text string) string {
	var out strings.Builder
	xml.EscapeText(&out, []byte(escapeCI(visible(text))))
	return `"` + out.String() + `"`
}

// characters escapes safe text for an element, and keeps its lines readable.
func characters(text string) string {
	var out strings.Builder
	xml.EscapeText(&out, []byte(text))
	return strings.ReplaceAll(out.String(), "&#xA;", "\n")
}
