package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/cmd/internal/shadow"
	"github.com/lockstep/lockstep/internal/keys"
)

func shadowCommand() *cli.Command {
	return &cli.Command{
		Name:      "shadow",
		Usage:     "answer live requests from the oracle, and compare the candidate's replies",
		UsageText: "lockstep shadow [SUITE] --oracle URL --candidate URL --listen ADDR [FLAGS]",
		Description: `A proxy that serves until it is interrupted, and then exits as run would. Clients get only the
oracle's replies. The suite gives rules and a baseline; none of its cases or scripts run.
Only GET, HEAD and OPTIONS are mirrored, unless --allow-live is given.

Examples:
  lockstep shadow --oracle http://localhost:8080 --candidate http://localhost:8081 --listen 9000
  lockstep shadow parity --listen 9000 --sample 0.1 --out found.yaml`,
		Flags: slices.Concat(sideFlags(), []cli.Flag{
			listenFlag(),
			&cli.Float64Flag{Name: "sample", Value: 1, Usage: "mirror this `SHARE` of the reads, from 0 to 1"},
			&cli.StringFlag{Name: "out", Usage: "keep a case for each cause in `FILE`"},
			toggle("", "force", "replace that file if it exists"),
			&cli.IntFlag{Name: "max-size", Value: 4, Usage: "compare no request or reply of more than `N` MiB"},
			protoFlag(),
			toggle("Running", "allow-live", "also mirror writes, each once and in order"),
			&cli.IntFlag{Category: "Running", Name: "jobs", Aliases: []string{"j"}, DefaultText: "8", Usage: "mirror `N` reads at once"},
		}, only(runningFlags(), "timeout", "recheck", "strict"), outputFlags()),
		Action: shadowTraffic,
	}
}

// only returns the flags that are named.
func only(flags []cli.Flag, names ...string) []cli.Flag {
	return slices.DeleteFunc(flags, func(flag cli.Flag) bool { return !slices.Contains(names, flag.Names()[0]) })
}

func shadowTraffic(c *cli.Context) error {
	options := shadow.Options{Sample: c.Float64("sample"), Out: c.String("out")}
	if !(options.Sample > 0 && options.Sample <= 1) {
		return errors.New("--sample takes a share above 0 and up to 1, such as 0.1")
	}
	p, err := loadOrEmpty(c)
	if err != nil {
		return err
	}
	inv, err := applyFlags(c, p)
	if err != nil {
		return err
	}
	if options.MaxBody, err = maxSize(c); err != nil {
		return err
	}
	if options.Protos, err = protosOf(c); err != nil {
		return err
	}
	if err := inv.checkOut(c); err != nil {
		return err
	}
	if options.Listener, err = listen(c, "the oracle"); err != nil {
		return err
	}
	live := &liveConsole{w: c.App.ErrWriter, progress: inv.progress, quiet: c.Bool("quiet"), printed: time.Now()}
	options.Say, options.Status = live.say, live.status
	options.Ready = func(url string) { live.say("shadowing at " + url + "; Ctrl-C ends it") }
	endsByInterrupt.Store(true)
	return inv.finish(shadow.Run(c.Context, p, options))
}

// loadOrEmpty is load for a command that also works without a suite.
func loadOrEmpty(c *cli.Context) (*project.Project, error) {
	exists := func(name string) bool {
		_, err := os.Stat(name)
		return !errors.Is(err, fs.ErrNotExist)
	}
	if c.NArg() > 0 || slices.ContainsFunc(keys.SuiteFiles, exists) {
		return load(c)
	}
	suite, err := cases.OneOff(nil, nil, nil)
	if err != nil {
		return nil, err
	}
	return project.New(suite)
}

// A liveConsole prints findings as they come, and a running summary: on one line of a
// terminal, and in a log every few seconds if it has changed.
type liveConsole struct {
	mu       sync.Mutex
	w        io.Writer
	progress *report.Progress
	quiet    bool
	last     string
	printed  time.Time
}

func (l *liveConsole) say(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.progress.Clear()
	fmt.Fprintln(l.w, report.Safe(text))
}

func (l *liveConsole) status(compared int, summary string) {
	const logEvery = 5 * time.Second
	if file, ok := l.w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.progress.Update(compared, 0, summary)
	} else if !l.quiet && summary != l.last && time.Since(l.printed) >= logEvery {
		l.last, l.printed = summary, time.Now()
		l.say("so far " + summary)
	}
}
