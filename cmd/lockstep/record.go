package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cmd/internal/correlate"
	"github.com/lockstep/lockstep/cmd/internal/record"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/shell"
)

func recordCommand() *cli.Command {
	return &cli.Command{
		Name:      "record",
		Usage:     "turn the calls of a program, or the requests to a service, into a suite",
		UsageText: "lockstep record --program NAME --out DIR [FLAGS] -- COMMAND...\nlockstep record --to URL --out DIR [FLAGS] [-- COMMAND...]",
		Description: `With --program, it runs COMMAND unchanged, and saves each different call of the program as a
case, with its arguments, stdin, variables and files. Then it replays the cases on the program.

With --to, it is a proxy for the service at $LOCKSTEP_URL while COMMAND runs, or until it is
interrupted. Requests that depend on each other become the steps of one case.

It exits as COMMAND did, or with 2 if that succeeded and gave no case.

Examples:
  lockstep record --program jq --out parity -- make test
  lockstep record --to http://localhost:8080 --out parity -- npm test
  lockstep record --to http://localhost:8080 --listen 9000 --out parity`,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringSliceFlag{Name: "program", KeepSpace: true, Usage: "record the program with this `NAME` or path; with several, each gets a folder in DIR"},
			&cli.StringFlag{Name: "to", Usage: "record the requests to the service at `URL`"},
			&cli.StringFlag{Name: "out", Usage: "write the suite into `DIR`, or add to the one that was recorded there"},
			&cli.IntFlag{Name: "max-size", Value: 8, Usage: "skip a call with a file, stdin or body of more than `N` MiB"},
			toggle("", "shim", "use a shim on PATH in place of tracing"),
			toggle("", "allow-live", "also replay the calls that reached the network or wrote outside their folders"),
			&cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, DefaultText: "the number of cores", Usage: "replay `N` cases at once"},
			listenFlag(),
			&cli.StringFlag{Name: "oracle", DefaultText: "the URL of --to", Usage: "give a service's suite this `SIDE`: a URL, or a command that serves on $PORT"},
			&cli.StringFlag{Name: "candidate", Usage: "give a service's suite this `SIDE` too"},
		}, sessionFlags()),
		Action: recordCalls,
	}
}

// sessionFlags are those of both commands that link requests.
func sessionFlags() []cli.Flag {
	return []cli.Flag{toggle("", "assets", "keep the requests for scripts, styles, images and fonts"), protoFlag()}
}

func sessionOptions(c *cli.Context) (correlate.Options, error) {
	protos, err := protosOf(c)
	return correlate.Options{Assets: c.Bool("assets"), Protos: protos}, err
}

// refuseFlags returns an error for the first of some flags that was given.
func refuseFlags(c *cli.Context, why string, names ...string) error {
	if i := slices.IndexFunc(names, c.IsSet); i >= 0 {
		return fmt.Errorf("--%s %s", names[i], why)
	}
	return nil
}

func recordCalls(c *cli.Context) (err error) {
	console := c.App.ErrWriter
	progress := report.NewProgress(console)
	options := record.Options{
		Programs: c.StringSlice("program"), Out: c.String("out"), Command: c.Args().Slice(),
		Shim: c.Bool("shim"), AllowLive: c.Bool("allow-live"), Jobs: c.Int("jobs"), Progress: progress.Update,
	}
	options.MaxBytes, err = maxSize(c)
	var result record.Result
	switch {
	case err != nil:
	case c.IsSet("jobs") && options.Jobs < 1:
		err = errors.New("--jobs must be 1 or more")
	case c.IsSet("to"):
		result, err = recordService(c, options)
	case len(options.Programs) == 0 || options.Out == "" || len(options.Command) == 0:
		err = errors.New(`name a program, a folder and a command, as in "lockstep record --program jq --out parity -- make test", or a service with --to URL`)
	default:
		if err = refuseFlags(c, "is for a service, and needs --to", "listen", "oracle", "candidate", "assets", "proto"); err == nil {
			result, err = record.Run(c.Context, options)
		}
	}
	progress.Clear()
	for _, notice := range result.Notices {
		fmt.Fprintln(console, report.Safe("notice: "+notice))
	}
	for _, summary := range result.Suites {
		printRecording(console, summary)
	}
	if err != nil && result.Exit == 0 {
		return err
	} else if err != nil {
		fmt.Fprintln(console, report.Safe(describe(err)))
	}
	return exitStatus(result.Exit)
}

func recordService(c *cli.Context, options record.Options) (result record.Result, err error) {
	if err := refuseFlags(c, "is for a program, and does not go with --to", "program", "shim", "allow-live"); err != nil {
		return result, err
	}
	if options.Out == "" {
		return result, errors.New(`name a folder, as in "lockstep record --to http://localhost:8080 --out parity -- npm test"`)
	}
	service := record.Service{To: c.String("to"), Oracle: c.String("oracle"), Candidate: c.String("candidate")}
	if service.Options, err = sessionOptions(c); err != nil {
		return result, err
	}
	if service.Listener, err = listen(c, "the service"); err != nil {
		return result, err
	}
	service.Ready = func(url string) {
		if len(options.Command) == 0 {
			endsByInterrupt.Store(true)
			fmt.Fprintln(c.App.ErrWriter, report.Safe("recording at "+url+"; Ctrl-C ends it and writes the cases"))
		}
	}
	service.Unreached = func(err error) {
		fmt.Fprintln(c.App.ErrWriter, report.Safe("lockstep: the service did not answer, and the client got 502: "+err.Error()))
	}
	return record.RunService(c.Context, options, service)
}

func printRecording(w io.Writer, s record.Summary) {
	const shownSkips = 10
	lines := []string{fmt.Sprintf("recorded %s of %s as %s in %s", phrase.Count(s.Calls, "call"), s.Program, phrase.Count(s.Cases, "case"), s.Folder)}
	if s.Program == "" {
		lines[0] = fmt.Sprintf("recorded %s as %s in %s", phrase.Count(s.Calls, "request"), phrase.Count(s.Cases, "case"), s.Folder)
	}
	if s.New < s.Cases {
		lines[0] += fmt.Sprintf(": %d new", s.New)
	}
	if s.Reproduced+len(s.Skipped) > 0 {
		line := fmt.Sprintf("%d of %d reproduce on the oracle", s.Reproduced, s.New)
		if s.Calibrated > 0 {
			line += fmt.Sprintf(", %d of them with rules for their noise", s.Calibrated)
		}
		if len(s.Skipped) > 0 {
			line += fmt.Sprintf("; %d marked skip:", len(s.Skipped))
		}
		lines = append(lines, line)
	}
	for _, skipped := range s.Skipped[:min(len(s.Skipped), shownSkips)] {
		lines = append(lines, "  "+skipped[0]+": "+skipped[1])
	}
	if len(s.Skipped) > shownSkips {
		lines = append(lines, fmt.Sprintf("  and %d more", len(s.Skipped)-shownSkips))
	}
	if len(s.Secrets) > 0 {
		lines = append(lines, "credentials were not written; set these variables to run the cases: "+strings.Join(s.Secrets, ", "))
	}
	next := "next: lockstep run " + shell.Quote(s.Folder)
	if !s.HasCandidate {
		next += " --candidate SIDE"
	}
	for _, line := range append(lines, next) {
		fmt.Fprintln(w, report.Safe(line))
	}
}
