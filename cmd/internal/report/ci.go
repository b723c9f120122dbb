package report

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

// checkStatus is what a CI system is told of a check.
type checkStatus int

const (
	succeeded checkStatus = iota
	skipped
	failed
	broken
)

func statusOfExit(code int) checkStatus {
	switch code {
	case 0:
		return succeeded
	case 1:
		return failed
	}
	return broken
}

// check is one test of a CI report: a case, a mutant, or a finding about the
// whole run. Its text is not yet escaped.
type check struct {
	class, name string
	status      checkStatus
	// kind is a word such as the verdict, and message a line that says why.
	kind, message string
	// change is what has happened to the case since an earlier report.
	change string
	// result is nil for a check that is not a case.
	result *runner.Result
}

// checks returns a run as tests, of which one fails if and only if the run does.
// A CI system that reads only the report must not see a leak or a dead oracle
// as green, nor a promoted challenger as red.
func (d *Document) checks() []check {
	list, code := slices.Concat(d.auditChecks(), each(d.Cases, d.caseCheck), d.mutantChecks(), d.runChecks()), d.ExitCode()
	if d.Since != nil {
		list = d.sinceChecks(list)
	}
	for i, c := range list {
		if c.fails() && code == 0 {
			list[i].status, list[i].message = skipped, "does not fail this run: "+c.message
		}
	}
	if code != 0 && !slices.ContainsFunc(list, check.fails) {
		list = append(list, check{class: runClass, name: "exit code", status: statusOfExit(code), kind: "exit", message: fmt.Sprintf("the run exits %d", code)})
	}
	return list
}

func (c check) fails() bool { return c.status >= failed }

func (c check) bothFailed() bool { return c.result != nil && c.result.BothFailed }

func (d *Document) caseCheck(r *runner.Result) check {
	c := check{class: cmp.Or(r.Surface, r.File, "cases"), name: r.ID, kind: string(r.Verdict), message: headline(r), result: r}
	switch {
	case r.Verdict == runner.Error:
		c.status = broken
	case Failing(r):
		c.status = failed
	case d.Run.Strict && (r.Verdict == runner.Skipped || r.Verdict == runner.Fixed || len(r.Stale) > 0):
		c.status, c.message = failed, "--strict does not allow this: "+c.message
	case r.Verdict == runner.Skipped:
		c.status = skipped
	}
	return c
}

// headline says in one line what is the matter with a case.
func headline(r *runner.Result) string {
	var parts []string
	if first, _, _ := strings.Cut(r.Reason, "\n"); first != "" {
		parts = append(parts, first)
	}
	for _, d := range r.Differences {
		cause := cmp.Or(d.Cause, d.Channel)
		if (d.Pin == nil || r.Verdict == runner.Known) && !slices.Contains(parts, cause) {
			parts = append(parts, cause)
		}
	}
	for _, f := range r.Failures {
		if f.Pin == nil || r.Verdict == runner.Known {
			parts = append(parts, failureLine(f))
		}
	}
	for _, entry := range r.Stale {
		parts = append(parts, staleLine(entry))
	}
	if len(parts) > 3 {
		parts = append(parts[:3], fmt.Sprintf("and %d more", len(parts)-3))
	}
	return strings.Join(parts, "; ")
}

func failureLine(f runner.Failure) string {
	return fmt.Sprintf("%s: expected %s, got %s", failurePlace(f), cell(f.Expected), cell(f.Actual))
}

func staleLine(entry runner.StaleEntry) string {
	return fmt.Sprintf("the baseline's entry for %s is %s", entry.Place, entry.State)
}

// runClass holds the checks that are about the run as a whole.
const runClass = "lockstep"

func (d *Document) mutantChecks() []check {
	var list []check
	for _, m := range d.Mutants {
		c := check{class: "mutants", name: "mutant " + m.Name, kind: string(m.Status), message: describeMutant(m)}
		if m.Case != "" && !m.Custom {
			c.name += " in " + m.Case
		}
		switch {
		case m.Status == selftest.Survived || m.Status == selftest.BlindSpot && d.Run.Strict:
			c.status = failed
		case m.Status == selftest.BlindSpot:
			c.status, c.message = skipped, "declared blind spot: "+c.message
		case m.Status == selftest.Inconclusive:
			c.status, c.message = skipped, m.Reason
		}
		list = append(list, c)
	}
	return numbered(list)
}

func (d *Document) runChecks() []check {
	var list []check
	for _, n := range d.notices() {
		if n.Exit > 0 {
			list = append(list, check{class: runClass, name: "lockstep: " + n.Kind, status: statusOfExit(n.Exit), kind: n.Kind, message: n.Text})
		}
	}
	if d.Run.Strict {
		for _, entry := range d.Stale {
			list = append(list, check{class: runClass, name: "lockstep: baseline of " + entry.Case, status: failed, kind: entry.State, message: staleLine(entry)})
		}
	}
	if g := d.Gate; g != nil {
		list = append(list, check{class: runClass, name: "lockstep: gate", status: statusOfExit(g.ExitCode()), kind: g.Decision, message: strings.Join(g.Reasons, "\n")})
	}
	return numbered(list)
}

// numbered makes the names unique, because GitLab keeps only the first test of a name.
func numbered(list []check) []check {
	seen := map[string]int{}
	for i, c := range list {
		if seen[c.name]++; seen[c.name] > 1 {
			list[i].name = fmt.Sprintf("%s (%d)", c.name, seen[c.name])
		}
	}
	return list
}

// detail returns the safe text that explains a check.
func (c check) detail() string {
	if c.result == nil {
		return Safe(c.message) + "\n"
	}
	return asText(excerpt, func(p *printer) {
		p.result(c.result, "")
		if c.change != "" {
			p.paragraph("since:", c.message)
		}
	})
}

// summary returns a check's message as one visible line.
func (c check) summary() string {
	return shorten(visible(strings.ReplaceAll(strings.TrimSpace(c.message), "\n", " ")), 400)
}

// junitDetailBytes bounds the text of all failures: GitLab refuses files over 30 MB.
const junitDetailBytes = 12 << 20

// JUnit writes the report as JUnit XML, in the subset that strict readers take.
func JUnit(w io.Writer, d *Document) error {
	checks, tally := d.checks(), map[checkStatus]int{}
	for _, c := range checks {
		tally[c.status]++
	}
	totals := fmt.Sprintf(`tests="%d" failures="%d" errors="%d" time="%.3f"`, len(checks), tally[failed], tally[broken], d.Run.Seconds)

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
	for _, c := range checks {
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
		case c.kind == string(runner.Known) || c.bothFailed() || c.change != "":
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

func attribute(text string) string { return `"` + characters(escapeCI(visible(text))) + `"` }

// characters escapes safe text for an element, and keeps its lines readable.
func characters(text string) string {
	var out strings.Builder
	xml.EscapeText(&out, []byte(text))
	return strings.ReplaceAll(out.String(), "&#xA;", "\n")
}

// TAP writes the report as TAP version 13, the newest that prove reads.
func TAP(w io.Writer, d *Document) error {
	checks := d.checks()
	out := bufio.NewWriter(w)
	out.WriteString("TAP version 13\n")
	if len(checks) == 0 {
		out.WriteString("1..0 # SKIP no case to run\n")
		return out.Flush()
	}
	fmt.Fprintf(out, "1..%d\n", len(checks))
	// An unescaped "# TODO" or "# SKIP" in an id would turn a failure into a pass.
	description := strings.NewReplacer(`\`, `\\`, "#", `\#`)
	for i, c := range checks {
		name := description.Replace(escapeCI(visible(c.name)))
		switch c.status {
		case succeeded:
			fmt.Fprintf(out, "ok %d - %s\n", i+1, name)
			if c.bothFailed() {
				out.WriteString("# " + bothFailedMark + "\n")
			}
			if c.change != "" {
				out.WriteString("# " + c.change + "\n")
			}
		case skipped:
			fmt.Fprintf(out, "ok %d - %s # SKIP %s\n", i+1, name, escapeCI(c.summary()))
		default:
			// Comments, because the YAML reader of prove rejects much valid YAML.
			fmt.Fprintf(out, "not ok %d - %s\n", i+1, name)
			for _, line := range splitLines(c.detail()) {
				out.WriteString("# " + line)
			}
		}
	}
	return out.Flush()
}

const (
	// A step shows only this many annotations of each level.
	maxAnnotations = 10
	// A step's summary that is larger is dropped whole.
	maxSummaryBytes = 1 << 20
)

// GitHub writes annotations for GitHub Actions, and appends the Markdown report
// to the step's summary unless summaryPath is empty.
func GitHub(annotations io.Writer, summaryPath string, d *Document) error {
	out := bufio.NewWriter(annotations)
	list := d.checksToAnnotate()
	for _, c := range list[:min(len(list), maxAnnotations)] {
		annotate(out, "error", c)
	}
	if len(list) > maxAnnotations {
		annotate(out, "notice", check{name: "lockstep", message: fmt.Sprintf("%s without an annotation; see the step's summary.", phrase.Count(len(list)-maxAnnotations, "more failure"))})
	}
	for _, n := range d.notices() {
		if n.Exit == 0 {
			annotate(out, "warning", check{name: "lockstep: " + n.Kind, message: n.Text})
		}
	}
	if err := out.Flush(); err != nil || summaryPath == "" {
		return err
	}
	if err := appendSummary(summaryPath, d); err != nil {
		return fmt.Errorf("writing the step summary: %w", err)
	}
	return nil
}

// checksToAnnotate orders the failed checks so that the first few say the most:
// those about the whole run, then one case for each cause, then the others.
func (d *Document) checksToAnnotate() []check {
	examples := d.examples()
	rank := map[*runner.Result]int{}
	for _, g := range d.groups() {
		if r := examples[g.ID]; r != nil && rank[r] == 0 {
			rank[r] = len(rank) + 1
		}
	}
	for _, alike := range d.ungrouped() {
		rank[alike[0]] = len(rank) + 1
	}
	order := func(c check) int {
		if c.result == nil && c.class != "mutants" || rank[c.result] > 0 {
			return rank[c.result]
		}
		return len(rank) + 2
	}
	list := filter(d.checks(), check.fails)
	slices.SortStableFunc(list, func(a, b check) int { return order(a) - order(b) })
	return list
}

func annotate(out io.Writer, level string, c check) {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := func(text string) string {
		return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(data.Replace(escapeCI(visible(text))))
	}
	properties := "title=" + property(c.name)
	if r := c.result; r != nil {
		properties = "title=" + property(c.kind+" "+c.name)
		if r.File != "" {
			properties = fmt.Sprintf("file=%s,line=%d,%s", property(inWorkspace(r.File)), max(r.Line, 1), properties)
		}
	}
	fmt.Fprintf(out, "::%s %s::%s\n", level, properties, data.Replace(strings.TrimSuffix(c.detail(), "\n")))
}

// inWorkspace returns a file's path from the root of the checkout, which is how
// GitHub finds it whatever the step's working directory.
func inWorkspace(file string) string {
	absolute, absErr := filepath.Abs(file)
	relative, err := filepath.Rel(os.Getenv("GITHUB_WORKSPACE"), absolute)
	if absErr != nil || err != nil || !filepath.IsLocal(relative) {
		return file
	}
	return relative
}

func appendSummary(path string, d *Document) error {
	var text bytes.Buffer
	if err := Markdown(&text, d); err != nil {
		return err
	}
	text.WriteByte('\n')
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if info, err := file.Stat(); err == nil && info.Size()+int64(text.Len()) > maxSummaryBytes {
		text.Reset()
		fmt.Fprintf(&text, "lockstep %s: %s. This summary has no room for the report.\n\n", d.status(), inline(d.counts()))
	}
	_, err = text.WriteTo(file)
	return errors.Join(err, file.Close())
}
