package report

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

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
		if c.result == nil && c.class == runClass || rank[c.result] > 0 {
			return rank[c.result]
		}
		return len(rank) + 2
	}
	var list []check
	for c := range d.checks() {
		if c.status >= failed {
			list = append(list, c)
		}
	}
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
	absolute, err := filepath.Abs(file)
	if err != nil {
		return file
	}
	relative, err := filepath.Rel(os.Getenv("GITHUB_WORKSPACE"), absolute)
	if err != nil || !filepath.IsLocal(relative) {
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
