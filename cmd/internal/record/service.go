package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/correlate"
	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/stub"
)

const (
	// URLVariable gives the command the proxy's address.
	URLVariable = "LOCKSTEP_URL"

	theService = "a service"
	// A body above inlineBodyBytes is a file of the folder.
	inlineBodyBytes = 16 << 10
)

// Service says which server to record.
type Service struct {
	// To is its URL, and Listener the proxy's port.
	To       string
	Listener net.Listener
	// Oracle and Candidate are the sides of a new suite. The oracle defaults to the server.
	Oracle, Candidate string
	correlate.Options
	// Ready is called with the proxy's URL before any request is answered.
	Ready func(url string)
	// Unreached is called for the first request that the server did not answer.
	Unreached func(error)
}

// RunService records the requests that reach the proxy while the command runs, or
// without a command until ctx is cancelled. Either way it saves all that had been answered.
func RunService(ctx context.Context, options Options, service Service) (result Result, err error) {
	defer service.Listener.Close()
	r, to := &recorder{Options: options}, &destination{folder: options.Out, subject: theService}
	target, err := url.Parse(service.To)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" || target.RawQuery != "" {
		return result, errors.New("--to takes a URL such as http://localhost:8080")
	}
	service.Oracle = cmp.Or(service.Oracle, placeholder.Literal(match.Origin(target.Scheme, target.Host)))
	// Nothing that can be refused now may cost a recording later.
	if _, err := new(correlate.Result).Suite(service.Oracle, service.Candidate); err != nil {
		return result, err
	} else if _, err := to.storedIDs(); err != nil {
		return result, err
	}
	tape := &tape{service: &service}
	server, err := stub.ReverseProxy{Target: service.To, MaxBody: options.MaxBytes, Seen: tape.add}.Serve(service.Listener)
	if err != nil {
		return result, fmt.Errorf("--to: %w", err)
	}
	address := server.URL() + strings.TrimSuffix(target.EscapedPath(), "/")
	if service.Ready(address); len(r.Command) == 0 {
		<-ctx.Done()
		// The interrupt was the way to end the recording, and must not also end the replay.
		ctx = context.WithoutCancel(ctx)
	} else {
		result.Exit, err = r.runClient(ctx, address)
	}
	if err = errors.Join(err, server.Close()); err != nil {
		return result, err
	}
	summary, err := r.saveRequests(ctx, to, &service, tape.exchanges())
	if result.Notices = r.notices; err == nil {
		result.Suites = []Summary{summary}
	}
	return result, err
}

func (r *recorder) runClient(ctx context.Context, address string) (exit int, err error) {
	cmd := r.command()
	cmd.Env = append(os.Environ(), URLVariable+"="+address)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot run %s: %w", r.Command[0], err)
	}
	// Ctrl-C reaches the command by itself, but a signal to this process alone does not.
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(time.Second, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })
		time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() })
	})()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	} else if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return 0, err
	}
	return exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

// A tape holds what went through the proxy.
type tape struct {
	service *Service
	mu      sync.Mutex
	seen    []*stub.Proxied
	warned  bool
}

func (t *tape) add(p *stub.Proxied, err error) {
	if !t.service.Assets && correlate.IsAsset(p) {
		p.Reply = nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen = append(t.seen, p); err != nil && !t.warned {
		t.warned = true
		t.service.Unreached(err)
	}
}

func (t *tape) exchanges() []cases.Exchange {
	slices.SortFunc(t.seen, func(a, b *stub.Proxied) int { return cmp.Compare(a.Seq, b.Seq) })
	list := make([]cases.Exchange, len(t.seen))
	for i, p := range t.seen {
		list[i].Proxied = *p
	}
	return list
}

func (r *recorder) saveRequests(ctx context.Context, to *destination, service *Service, exchanges []cases.Exchange) (summary Summary, err error) {
	if len(exchanges) == 0 {
		return summary, fmt.Errorf("no request reached the proxy; point the client at $%s, or at the port of --listen", URLVariable)
	}
	found, err := correlate.Cases(exchanges, service.Options)
	if err != nil {
		return summary, err
	}
	if r.notices = found.Notes; len(found.Cases) == 0 {
		return summary, errors.New("no request could become a case")
	}
	stored, err := to.storedIDs()
	if err != nil {
		// The folder was fine when the recording began.
		*to = destination{folder: filepath.Join(to.folder, fmt.Sprint("recording-", os.Getpid())), subject: theService}
		r.notify("the cases go to %s, because: %v", to.folder, err)
	}
	summary = Summary{Folder: to.folder, Calls: len(exchanges), Cases: len(found.Cases), Secrets: found.VariableNames()}
	found.Cases = slices.DeleteFunc(found.Cases, func(c *cases.Case) bool { return stored[c.ID] })
	if summary.New = len(found.Cases); summary.New == 0 {
		return summary, nil
	}
	if err := to.storeBodies(found.Cases); err != nil {
		return summary, err
	}
	if stored != nil {
		summary.HasCandidate, err = to.extend(found)
		return summary, err
	}
	suite, err := found.Suite(service.Oracle, service.Candidate)
	if err == nil {
		// It is saved first, so that a second Ctrl-C costs only the replay.
		err = to.write(to.suitePath(), suite, suite.Cases)
	}
	if summary.HasCandidate = service.Candidate != ""; err != nil || suite.Oracle.Serve == nil {
		return summary, err
	}
	// Only a server that lockstep starts is asked again.
	r.AllowLive = true
	longest := slices.MaxFunc(exchanges, func(a, b cases.Exchange) int { return cmp.Compare(a.Elapsed, b.Elapsed) }).Elapsed
	err = r.replayAndWrite(ctx, to, suite, found.Variables, longest, false, &summary)
	return summary, err
}

// extend adds cases to an earlier recording, whose sides stay as they are.
func (p *destination) extend(found *correlate.Result) (hasCandidate bool, err error) {
	suite, err := cases.Load(p.suitePath())
	if err != nil {
		return false, err
	}
	found.RunOn(suite)
	suite.Cases, suite.Secrets = found.Cases, found.Secrets
	return suite.Candidate.URL != "" || suite.Candidate.Serve != nil, cases.AppendAll(p.suitePath(), suite)
}

// storeBodies moves long and binary bodies into files.
func (p *destination) storeBodies(list []*cases.Case) error {
	dir, err := filepath.Abs(p.folder)
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	store := func(data *cases.Data) {
		content, hasNames := placeholder.Text(data.Text, nil)
		if content += string(data.Bytes); hasNames == nil && (len(content) > inlineBodyBytes || len(data.Bytes) > inlineBytes) {
			path := filepath.Join(dir, inputsFolder, cause.Digest(content))
			*data, err = cases.Data{File: placeholder.Literal(path)}, errors.Join(err, writeInput(path, content))
		}
	}
	for _, c := range list {
		for _, step := range c.Steps {
			if step.Request == nil {
				continue
			}
			if step.Request.Body != nil {
				store(step.Request.Body)
			}
			for i, part := range step.Request.Multipart {
				// A part from a file would get that file's name.
				if part.Filename != "" {
					store(&step.Request.Multipart[i].Data)
				}
			}
		}
	}
	return err
}
