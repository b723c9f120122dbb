package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"
)

func pages(t *testing.T) []string {
	t.Helper()
	var all []string
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/README.md"} {
		found, err := filepath.Glob(filepath.Join("../..", pattern))
		if err != nil || len(found) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		all = append(all, found...)
	}
	return all
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)(?: file=(\\S+))?\n(.*?)^```$")

// TestDocSessions follows each page as a reader would, in an empty folder. A
// block marked file=NAME is written there. In a console block each "$ " line is
// run, and must print the lines under it in that order, spacing aside; "..."
// stands for any text, and a last line "[exit N]" for a failure.
func TestDocSessions(t *testing.T) {
	for _, page := range pages(t) {
		text := readPage(t, page)
		if !strings.Contains(text, "```console") {
			continue
		}
		t.Run(strings.TrimPrefix(page, "../../"), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for _, block := range fence.FindAllStringSubmatch(text, -1) {
				if name := filepath.Join(dir, block[2]); block[2] != "" {
					if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
						t.Fatal(err)
					}
					// sh writes it, so that no fork of this process holds a script open.
					write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, name)
					write.Stdin = strings.NewReader(block[3])
					if err := write.Run(); err != nil {
						t.Fatal(err)
					}
				} else if block[1] == "console" {
					for _, exchange := range strings.Split("\n"+block[3], "\n$ ")[1:] {
						followCommand(t, dir, strings.Split(strings.TrimSpace(exchange), "\n"))
					}
				}
			}
		})
	}
}

func followCommand(t *testing.T, dir string, lines []string) {
	t.Helper()
	command, printed, wantCode := lines[0], lines[1:], 0
	if n := len(printed); n > 0 {
		if _, err := fmt.Sscanf(printed[n-1], "[exit %d]", &wantCode); err == nil {
			printed = printed[:n-1]
		}
	}
	cmd := exec.Command("sh", "-c", command)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GORACE=atexit_sleep_ms=0"}
	out, _ := cmd.CombinedOutput()
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	rest := squeeze(string(out))
	for _, line := range printed {
		for piece := range strings.SplitSeq(line, "...") {
			var found bool
			if _, rest, found = strings.Cut(rest, squeeze(piece)); !found {
				t.Fatalf("$ %s\ndid not print %q:\n%s", command, line, out)
			}
		}
	}
	if code := cmd.ProcessState.ExitCode(); code != wantCode {
		t.Fatalf("$ %s\nexited %d, want %d:\n%s", command, code, wantCode, out)
	}
}

func TestDocLinks(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(readPage(t, page), ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

// TestCommandReference keeps docs/commands.md what the flag definitions say.
func TestCommandReference(t *testing.T) {
	const path = "../../docs/commands.md"
	want := commandReference(newApp(io.Discard, io.Discard))
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(want, readPage(t, path)); diff != "" {
		t.Errorf("run go test ./cmd/lockstep -run CommandReference -update:\n%s", diff)
	}
}

func commandReference(app *cli.App) string {
	var page strings.Builder
	page.WriteString("# Commands\n\n<!-- Generated from the flag definitions: go test ./cmd/lockstep -run CommandReference -update -->\n\n" +
		"`SUITE` is a file, or a folder that holds `lockstep.yaml`; the default is the current folder. Flags may\n" +
		"stand before or after it. [Verdicts](verdicts.md) explains the exit codes.\n\n## Shared flags\n\n" +
		"`--oracle` and `--candidate` beat `LOCKSTEP_ORACLE` and `LOCKSTEP_CANDIDATE`, which beat the suite.\n" +
		"A selection flag may be repeated. A command refuses a shared flag that it has no use for.\n\n")
	var shared []string
	for _, flag := range caseFlags() {
		shared = append(shared, flag.Names()[0])
	}
	page.WriteString(flagTable(caseFlags()))
	for _, command := range app.Commands {
		fmt.Fprintf(&page, "\n## %s\n\n%s%s.\n\n```\n%s\n```\n", command.Name, strings.ToUpper(command.Usage[:1]), command.Usage[1:], command.UsageText)
		prose, examples, _ := strings.Cut(regexp.MustCompile(`Examples?:\n`).ReplaceAllString(command.Description, "\x00"), "\x00")
		if prose = strings.TrimSpace(prose); prose != "" {
			page.WriteString("\n" + prose + "\n")
		}
		if own := without(slices.Clone(command.Flags), shared...); len(own) > 0 {
			page.WriteString("\n" + flagTable(own))
		}
		var has, lacks []string
		for _, name := range shared {
			if slices.ContainsFunc(command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name }) {
				has = append(has, "`--"+name+"`")
			} else {
				lacks = append(lacks, "`--"+name+"`")
			}
		}
		switch {
		case len(lacks) == 0:
			page.WriteString("\nIt takes every shared flag.\n")
		case len(lacks) < len(has):
			page.WriteString("\nIt takes the shared flags but " + strings.Join(lacks, ", ") + ".\n")
		case len(has) > 0:
			page.WriteString("\nOf the shared flags it takes " + strings.Join(has, ", ") + ".\n")
		}
		if examples != "" {
			page.WriteString("\n```sh\n" + regexp.MustCompile(`(?m)^  `).ReplaceAllString(strings.TrimRight(examples, "\n"), "") + "\n```\n")
		}
	}
	return page.String()
}

func flagTable(flags []cli.Flag) string {
	table := "| Flag | Effect |\n|---|---|\n"
	for _, flag := range flags {
		name, usage, _ := strings.Cut(flag.String(), "\t")
		table += fmt.Sprintf("| `%s` | %s |\n", strings.Split(name, " [")[0], strings.ReplaceAll(usage, "|", `\|`))
	}
	return table
}
