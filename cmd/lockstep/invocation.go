package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/runner"
)

// invocation is a project with the outputs of a command that runs its cases.
type invocation struct {
	*project.Project
	*outputs
	progress   *report.Progress
	provenance *baseline.Provenance
	// records is where the provenance goes. Its Writer is set only after the run,
	// so that a run which fails leaves the old file as it is.
	records struct{ io.Writer }
}

// load loads the suite that a command was given, and keeps its secrets out of
// the error with which the command ends.
func load(c *cli.Context) (*project.Project, error) {
	path, err := suiteArgument(c)
	if err != nil {
		return nil, err
	}
	p, err := project.Load(path)
	if err != nil {
		return nil, err
	}
	callOf(c).masker = p.Masker
	// The cases and results of a large suite all stay in memory, and by default the heap may grow to twice that.
	if len(p.Suite.Cases) > manyCases && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(60)
	}
	return p, nil
}

const manyCases = 20_000

// prepare loads the suite that a command was given, and applies the flags to it.
func prepare(c *cli.Context) (*invocation, error) {
	p, err := load(c)
	if err != nil {
		return nil, err
	}
	return applyFlags(c, p)
}

func applyFlags(c *cli.Context, p *project.Project) (*invocation, error) {
	callOf(c).masker = p.Masker
	options, err := optionsOf(c, p)
	if err != nil {
		return nil, err
	}
	for _, role := range []string{"oracle", "candidate"} {
		if c.String(role) == "" && callOf(c).has(role) {
			return nil, fmt.Errorf("--%s is empty; give a command, a URL or frozen:TAG", role)
		}
	}
	overrides := project.Overrides{Oracle: c.String("oracle"), Candidate: c.String("candidate"), Timeout: c.String("timeout")}
	if err := readStoreFlags(c, &overrides); err != nil {
		return nil, err
	}
	if err := p.Prepare(options, overrides); err != nil {
		return nil, err
	}
	if options.Keep != "" {
		if err := project.PrepareKeep(options.Keep, p.Protected); err != nil {
			return nil, fmt.Errorf("--keep: %w", err)
		}
	}
	inv := &invocation{Project: p}
	if inv.outputs, err = newOutputs(c, p.Protected); err != nil {
		return nil, err
	}
	if c.IsSet("provenance") {
		inv.provenance = baseline.NewProvenance(&inv.records, p.Suite)
		p.Options.Inspect = inv.provenance.Inspect
	}
	inv.showProgress(c)
	return inv, nil
}

func (inv *invocation) showProgress(c *cli.Context) {
	where := c.App.ErrWriter
	if c.Bool("quiet") {
		where = io.Discard
	}
	inv.progress = report.NewProgress(where)
	failing := 0
	inv.Options.Progress = func(done, total int, r *runner.Result) {
		if report.Failing(r) {
			failing++
		}
		label := r.ID
		if failing > 0 {
			label = fmt.Sprintf("%d not passing  %s", failing, r.ID)
		}
		inv.progress.Update(done, total, label)
	}
}

// finish ends a command with what its run returned. If the run had no error, it
// writes every report and returns the exit status.
func (inv *invocation) finish(doc *report.Document, err error) error {
	inv.progress.Clear()
	if err != nil {
		return err
	}
	// Commands add notices after the runner has masked its report.
	redact.Fields(inv.Masker, &doc.Notices)
	err = errors.Join(inv.write(doc), inv.writeTo("provenance", func(w io.Writer) error {
		inv.records.Writer = w
		return inv.provenance.Close(doc.Report)
	}))
	return cmp.Or[error](err, exitStatus(doc.ExitCode()))
}

var formats = []struct {
	flag, what string
	render     func(io.Writer, *report.Document) error
}{
	{"json", "the JSON report", report.JSON},
	{"junit", "JUnit XML", report.JUnit},
	{"tap", "TAP", report.TAP},
	{"markdown", "a Markdown record", report.Markdown},
	{"html", "a self-contained HTML report", report.HTML},
}

// outputs is where a command's reports go.
type outputs struct {
	// console gets the terminal report: stdout, unless another report goes there.
	console  io.Writer
	paths    map[string]string
	terminal report.TerminalOptions
	context  *cli.Context
}

// newOutputs reads the output flags, and refuses before anything runs a path
// that cannot be written or that would replace a protected file.
func newOutputs(c *cli.Context, protected []string) (*outputs, error) {
	o := &outputs{console: c.App.Writer, paths: map[string]string{}, context: c}
	names := []string{"provenance"}
	for _, format := range formats {
		names = append(names, format.flag)
	}
	taken := map[string]string{}
	for _, name := range names {
		if !c.IsSet(name) {
			continue
		}
		path := c.String(name)
		target := project.RealPath(path)
		if path == "-" || path == "/dev/stdout" {
			path, target, o.console = "-", "-", c.App.ErrWriter
		} else if err := project.RefuseReport(path, protected); err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		if other, ok := taken[target]; ok && target != os.DevNull {
			return nil, fmt.Errorf("--%s and --%s both write to %s", other, name, path)
		}
		taken[target], o.paths[name] = name, path
	}

	o.terminal = report.TerminalOptions{Verbose: c.Bool("verbose"), Quiet: c.Bool("quiet")}
	if o.terminal.Verbose && o.terminal.Quiet {
		return nil, errors.New("--verbose and --quiet contradict each other")
	}
	switch c.String("color") {
	case "always":
		o.terminal.Color = true
	case "never":
	case "auto", "":
		file, ok := o.console.(*os.File)
		o.terminal.Color = ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	default:
		return nil, fmt.Errorf("--color takes auto, always or never, not %q", c.String("color"))
	}
	return o, nil
}

// write renders every report. If one fails, the others are still written.
func (o *outputs) write(doc *report.Document) error {
	var errs []error
	for _, format := range formats {
		errs = append(errs, o.writeTo(format.flag, func(w io.Writer) error { return format.render(w, doc) }))
	}
	errs = append(errs, report.Terminal(o.console, doc, o.terminal))
	if os.Getenv("GITHUB_ACTIONS") == "true" {
		errs = append(errs, report.GitHub(o.console, os.Getenv("GITHUB_STEP_SUMMARY"), doc))
	}
	return errors.Join(errs...)
}

func (o *outputs) writeTo(flag string, render func(io.Writer) error) error {
	switch path, wanted := o.paths[flag]; {
	case !wanted:
		return nil
	case path == "-":
		return render(o.context.App.Writer)
	default:
		return writeReport(o.context, path, render)
	}
}

func writeReport(c *cli.Context, path string, render func(io.Writer) error) error {
	kept, err := project.BackUpNonReport(path)
	if err != nil {
		return fmt.Errorf("%s is not a report, and no copy of it could be kept: %w", path, err)
	}
	if kept != "" {
		notice := fmt.Sprintf("notice: %s was not a report, so its content is kept in %s", path, kept)
		fmt.Fprintln(c.App.ErrWriter, report.Safe(callOf(c).masker.Text(notice)))
	}
	return atomicfile.WriteFunc(path, render)
}
