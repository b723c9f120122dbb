package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/shell"
)

const starterSuite = `# lockstep gives each case to both sides and compares their exit status, output,
# files and HTTP requests. Try "lockstep run" as this stands; then add -f to the
# candidate, to see a difference.

oracle: sort                    # the original: a command, or a URL
candidate: env LC_ALL=C sort    # the port: put your own here, such as ./bin/sort

# A candidate that has to be compiled first:
# candidate: {command: ./bin/sort, build: go build -o bin/sort .}

cases:
  - id: stdin
    stdin: |
      pear
      Plum
      fig

  - id: flags                   # a case for each value
    matrix:
      flag: [-n, -r, -u]
    args: ["${{ flag }}"]
    stdin: "10\n9\n10\n"

  - id: writes-a-file           # each side gets an empty folder, with these files
    files:
      fruit.txt: "pear\nfig\n"
    args: [-o, sorted.txt, fruit.txt]

  - id: pipeline                # a script calls either side by the oracle's name
    shell: printf 'b\na\n' | sort | tr a-z A-Z

  - id: missing-file            # failures are compared too; expect adds a contract
    args: [nothing.txt]
    expect:
      refuses: true
`

func initCommand() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "write a starter suite that runs at once",
		UsageText: "lockstep init [FOLDER | FILE.yaml] [--force]",
		Description: `The suite needs only sh and POSIX tools. A folder gets lockstep.yaml, and is made if need be.

Examples:
  lockstep init && lockstep run
  lockstep init parity`,
		Flags:  []cli.Flag{toggle("", "force", "replace a suite that is already there")},
		Action: writeStarter,
	}
}

func writeStarter(c *cli.Context) error {
	named, err := suiteArgument(c)
	if err != nil {
		return err
	}
	path := named
	switch strings.ToLower(filepath.Ext(named)) {
	case ".yaml", ".yml":
	case ".json", ".jsonl":
		return fmt.Errorf("the starter suite is YAML, for the sake of its comments; name a folder or a .yaml file, not %s", named)
	default:
		path = filepath.Join(named, "lockstep.yaml")
		// The new file would hide one of these from every later run.
		for _, name := range keys.SuiteFiles[1:] {
			if _, err := os.Stat(filepath.Join(named, name)); err == nil && !c.Bool("force") {
				return fmt.Errorf("%s exists; choose another folder, or write lockstep.yaml beside it with --force", filepath.Join(named, name))
			}
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := project.RefuseOverwrite(path, nil, c.Bool("force")); err != nil {
		return err
	}
	if err := atomicfile.Write(path, []byte(starterSuite)); err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.App.Writer, report.Safe(fmt.Sprintf("wrote %s; next: %s", path, runLine(named))))
	return err
}

// runLine returns the command that runs the suite at path.
func runLine(path string) string {
	if path == "." {
		return "lockstep run"
	}
	return "lockstep run " + shell.Readable(path)
}
