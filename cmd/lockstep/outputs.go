package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/report"
)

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
	console, stdout io.Writer
	paths           map[string]string
	terminal        report.TerminalOptions
}

// newOutputs reads the output flags, and refuses before anything runs a path
// that cannot be written or that would replace a protected file.
func newOutputs(c *cli.Context, protected []string) (*outputs, error) {
	o := &outputs{console: c.App.Writer, stdout: c.App.Writer, paths: map[string]string{}}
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
		target := realPath(path)
		if path == "-" || path == "/dev/stdout" {
			path, target, o.console = "-", "-", c.App.ErrWriter
		} else if err := refuseOverwrite(path, protected, true); err != nil {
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

// write renders every report. One that fails does not keep back the others.
func (o *outputs) write(doc *report.Document) error {
	var errs []error
	for _, format := range formats {
		errs = append(errs, o.writeTo(format.flag, func(w io.Writer) error { return format.render(w, doc) }))
	}
	errs = append(errs, buffered(o.console, func(w io.Writer) error { return report.Terminal(w, doc, o.terminal) }))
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
		return buffered(o.stdout, render)
	default:
		return atomicfile.WriteFunc(path, render)
	}
}

func buffered(w io.Writer, render func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	if err := render(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// refuseOverwrite returns an error unless a file can be written at path. A
// protected file, or one in a protected folder, is never replaced; any other
// only with force.
func refuseOverwrite(path string, protected []string, force bool) error {
	if path == "" {
		return errors.New("the file's name is empty")
	}
	if own := protectedBy(path, protected); own != "" {
		return fmt.Errorf("%s would replace or change %s, which belongs to the suite; choose another name", path, own)
	}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return fmt.Errorf("%s is a folder; name a file", path)
	case err == nil && !info.Mode().IsRegular():
		return nil
	case err == nil && !force:
		return fmt.Errorf("%s exists; choose another name, or replace it with --force", path)
	case err == nil:
		if err := unix.Access(path, unix.W_OK); err != nil {
			return fmt.Errorf("%s cannot be written: %w", path, err)
		}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// Only a real attempt tells on a read-only mount, or for root.
	dir := filepath.Dir(realPath(path))
	probe, err := os.CreateTemp(dir, ".lockstep-probe-")
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s cannot be written: the folder %s does not exist or takes no files", path, filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// protectedBy returns the entry of protected that path is, or lies in.
func protectedBy(path string, protected []string) string {
	target := realPath(path)
	info, _ := os.Stat(path)
	for _, own := range protected {
		real := realPath(own)
		if target == real || strings.HasPrefix(target, real+string(filepath.Separator)) {
			return own
		}
		if info != nil {
			if other, err := os.Stat(own); err == nil && os.SameFile(info, other) {
				return own
			}
		}
	}
	return ""
}

// realPath resolves the links in as much of a path as exists.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	} else if dir, name := filepath.Split(strings.TrimRight(path, "/")); dir != "" {
		return filepath.Join(realPath(dir), name)
	}
	if filepath.IsAbs(path) {
		return path
	}
	here, _ := os.Getwd()
	return filepath.Join(realPath(here+"/"), path)
}
