package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/normalize"
)

// logBytes is how much of a script's output is read back to explain a failure.
const logBytes = 1 << 20

// hostScript is a script that runs in the suite's folder with the caller's
// environment.
type hostScript struct {
	session *Session
	text    string
	vars    placeholder.Vars
	watch   *shell.Watch
}

func (s *Session) hostScript(text string, vars placeholder.Vars) hostScript {
	return hostScript{s, text, vars, shell.HostWatch()}
}

// Script runs a script in a suite's folder with the caller's environment, as the
// suite's own scripts run, and returns what it printed.
func Script(ctx context.Context, suite *cases.Suite, script string, stdin []byte) ([]byte, error) {
	masker, err := Masker(suite)
	if err != nil {
		return nil, err
	}
	s := &Session{suite: suite, masker: masker, id: newRunID()}
	out, err := s.hostScript(script, s.variables("")).exchange(ctx, judgeTimeout, stdin)
	return out, s.redactError(err)
}

func (s *Session) runSuiteScript(ctx context.Context, name, text, side string) error {
	if text == "" {
		return nil
	}
	if out, err := s.hostScript(text, s.variables(side)).logged(ctx); err != nil {
		return fmt.Errorf("%s failed: %w%s", name, err, tail(out, s.masker.Text))
	}
	return nil
}

// logged runs the script and returns the end of its output. That goes to a file
// and not a pipe, so that a database which the script leaves running can go on
// writing to it.
func (h hostScript) logged(ctx context.Context) ([]byte, error) {
	log, err := os.CreateTemp("", "lockstep-log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if err := os.Remove(log.Name()); err != nil {
		return nil, err
	}
	runErr := h.run(ctx, nil, log, log, false)
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	start := max(0, info.Size()-logBytes)
	out, err := io.ReadAll(io.NewSectionReader(log, start, info.Size()-start))
	return out, errors.Join(cmp.Or(runErr, h.watch.Complaint(out, true)), err)
}

// pipe runs the script from stdin to a blob, and leaves nothing of it running.
func (h hostScript) pipe(ctx context.Context, timeout time.Duration, store *observe.Store, stdin io.Reader) (observe.Blob, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("timed out after %v", timeout)) })
	defer timer.Stop()

	limit := h.session.suite.Limits.OutputBytes
	stdout, stderr := store.Writer(), new(bytes.Buffer)
	tooMuch := func() { cancel(&observe.LimitError{Key: "output_bytes", Max: limit}) }
	runErr := h.run(ctx, stdin, &boundedWriter{stdout, limit, tooMuch}, &boundedWriter{stderr, logBytes, func() {}}, true)
	if ctx.Err() != nil {
		runErr = context.Cause(ctx)
	}
	runErr = cmp.Or(runErr, h.watch.Complaint(stderr.Bytes(), false))
	blob, err := stdout.Blob()
	if runErr != nil {
		return observe.Blob{}, fmt.Errorf("%w%s", runErr, tail(stderr.Bytes(), h.session.masker.Text))
	}
	return blob, err
}

// exchange is pipe for small inputs and outputs.
func (h hostScript) exchange(ctx context.Context, timeout time.Duration, stdin []byte) ([]byte, error) {
	var store observe.Store
	defer store.Close()
	blob, err := h.pipe(ctx, timeout, &store, bytes.NewReader(stdin))
	if err != nil {
		return nil, err
	}
	return blob.Bytes()
}

func (h hostScript) run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, killLeftovers bool) (err error) {
	s := h.session
	text, values, err := placeholder.Script(h.text, h.vars)
	if err != nil {
		return err
	}
	if text, err = h.watch.Insert(text); err != nil {
		return err
	}
	defer func() {
		if dropped := h.watch.Err(); err == nil {
			err = dropped
		}
	}()
	var saved string
	argv, err := shell.Command(text, true, func(text string) (string, error) {
		file, err := os.CreateTemp("", "lockstep-script-")
		if err != nil {
			return "", err
		}
		saved = file.Name()
		_, err = file.WriteString(text)
		return saved, errors.Join(err, file.Close())
	})
	if saved != "" {
		defer os.Remove(saved)
	}
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = s.suite.Dir
	cmd.Env = cmd.Environ()
	for name := range s.suite.EnvFile {
		value, _ := s.suite.Variable(name)
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, values...)
	if path, ok := normalize.FilteredFile(ctx); ok {
		cmd.Env = append(cmd.Env, "LOCKSTEP_PATH="+path)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	// The script gets its own session, so that a service which "before" starts survives
	// Ctrl-C. The cleanups may still need it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = errors.New("it ended, but left a process that holds its output open")
	}
	if killLeftovers && cmd.Process != nil {
		_ = cmd.Cancel()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// boundedWriter drops the bytes beyond its limit, and then calls full.
type boundedWriter struct {
	w    io.Writer
	left int64
	full func()
}

func (b *boundedWriter) Write(p []byte) (int, error) {
	keep := min(int64(len(p)), b.left)
	if keep < int64(len(p)) {
		b.full()
	}
	b.left -= keep
	_, err := b.w.Write(p[:keep])
	return len(p), err
}
