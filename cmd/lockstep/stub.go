package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/internal/textdiff"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

func stubCommand() *cli.Command {
	return &cli.Command{
		Name:      "stub",
		Usage:     "serve the suite's default stub alone, and print its traffic",
		UsageText: "lockstep stub [SUITE] [--listen ADDR]",
		Description: `It serves until it is interrupted. Requests that no route takes really go to the upstream,
if there is one.

Examples:
  lockstep stub
  lockstep stub examples/clients --listen 127.0.0.1:8080`,
		Flags:  []cli.Flag{listenFlag()},
		Action: serveStub,
	}
}

func serveStub(c *cli.Context) error {
	p, err := load(c)
	if err != nil {
		return err
	}
	suite := p.Suite
	listener, err := listen(c, "the stub's handlers and upstream")
	if err != nil {
		return err
	}
	server := stub.Serve(listener)
	defer server.Close()

	banner := "serving " + server.URL() + "\n"
	if suite.Stub == nil {
		fmt.Fprintln(c.App.ErrWriter, "lockstep: the suite has no stub under defaults, so every request gets 404")
	} else if suite.Stub.Proxy {
		dir, err := os.MkdirTemp("", "lockstep-ca-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		env, err := writeAuthority(server, dir)
		if err != nil {
			return err
		}
		for _, variable := range env {
			name, value, _ := strings.Cut(variable, "=")
			banner += "export " + name + "=" + shell.SingleQuote(value) + "\n"
		}
	}

	printer := &trafficPrinter{out: c.App.Writer, problems: c.App.ErrWriter, masker: p.Masker, failed: make(chan error, 1)}
	printer.mu.Lock()
	_, err = server.Begin(suite.Stub, stub.Options{
		Vars: stubVariables(suite, server.URL()), Limits: suite.Limits, Dir: suite.Dir, Forward: true, Watch: printer.print,
	})
	// A script that has read the address must find the stub ready, and see no
	// request before it.
	if err == nil {
		_, err = io.WriteString(c.App.Writer, banner)
	}
	printer.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case <-c.Context.Done():
		return nil
	case err := <-printer.failed:
		return fmt.Errorf("printing the traffic: %w", err)
	}
}

// writeAuthority returns the variables that make clients use the stub as their proxy.
func writeAuthority(server *stub.Server, dir string) ([]string, error) {
	authority, err := server.Authority()
	if err != nil {
		return nil, err
	}
	env, files := authority.Setup(server.URL(), dir)
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return nil, err
		}
	}
	return env, nil
}

// stubVariables gives the placeholders that mean something outside a case.
func stubVariables(suite *cases.Suite, url string) func(string) (*stub.Value, bool) {
	known := map[string]string{"stub": url, "suite": suite.Dir, "run": "stub", "worker": "0"}
	return func(name string) (*stub.Value, bool) {
		value, ok := known[name]
		if variable, isEnv := strings.CutPrefix(name, "env."); isEnv {
			value, ok = suite.Variable(variable)
		}
		return codec.NewString(value), ok
	}
}

type trafficPrinter struct {
	mu            sync.Mutex
	out, problems io.Writer
	masker        *normalize.Masker
	failed        chan error
}

func (p *trafficPrinter) print(request stub.Request, problem error) {
	text := ""
	if problem == nil {
		text, problem = p.describe(request)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if problem != nil {
		fmt.Fprintln(p.problems, report.Safe("lockstep: "+p.masker.Text(problem.Error())))
	} else if _, err := io.WriteString(p.out, text); err != nil && len(p.failed) == 0 {
		p.failed <- err
	}
}

func (p *trafficPrinter) describe(request stub.Request) (string, error) {
	var store observe.Store
	defer store.Close()
	masked, err := p.masker.Mask(&store, &observe.Observation{Traffic: []observe.Request{request}})
	if err != nil {
		return "", err
	}
	r := masked.Traffic[0]

	target, separator := r.Origin+r.Path, "?"
	for _, f := range r.Query {
		// These two are notes on how the parameter before them was written.
		if f.Name != "(no value)" && f.Name != "(not escaped)" {
			target, separator = target+separator+f.Name+"="+f.Value, "&"
		}
	}
	answer := "no reply"
	if r.Status != 0 {
		answer = fmt.Sprint(r.Status, " ", http.StatusText(r.Status))
	}
	lines := []string{"", cmp.Or(r.Method, "?") + " " + target + " -> " + answer}
	for _, f := range append(r.Header, r.Trailer...) {
		lines = append(lines, "  "+f.Name+": "+f.Value)
	}
	const mostShown = 4 << 10
	body, err := r.Body.Bytes.Head(mostShown)
	if err != nil {
		return "", err
	}
	excerpt, cut := textdiff.Excerpt(body)
	for line := range strings.Lines(excerpt) {
		lines = append(lines, "  | "+strings.TrimSuffix(line, "\n"))
	}
	if cut || r.Body.Bytes.Len() > mostShown {
		lines = append(lines, fmt.Sprintf("  (cut; %d bytes in all)", r.Body.Bytes.Len()))
	}
	if r.Fault != "" {
		lines = append(lines, "  fault: "+r.Fault)
	}
	if r.Nearest != "" {
		lines = append(lines, "  nearest route: "+r.Nearest)
	}
	return report.Safe(strings.Join(lines, "\n")) + "\n", nil
}
