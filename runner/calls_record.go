package runner

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
	"github.com/lockstep/lockstep/runner/internal/standin"
)

// madeCall is a call whose input may still be arriving.
type madeCall struct {
	observe.Call
	recorder *callRecorder
	stdin    *observe.Writer
	// inputOpen is set if the call was answered before its input had ended.
	inputOpen bool
}

// beginStep names the step to which later calls belong.
func (r *callRecorder) beginStep(id string, certain bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.step, r.certain = id, certain
}

// add records a call. The lock is held.
func (r *callRecorder) add(request standin.Request) (*madeCall, error) {
	if len(r.made) >= r.session.suite.Limits.Requests {
		return nil, &observe.LimitError{Key: "requests"}
	}
	dir := request.Dir
	if inside, err := filepath.Rel(r.cwd, dir); err == nil && filepath.IsLocal(inside) {
		dir = inside
	}
	details := codec.NewObject().Add("args", wordList(r.withWholeSecrets(request.Args))).Add("cwd", codec.NewString(dir)).Add("env", r.changedVariables(request.Env))
	call := &madeCall{recorder: r, stdin: r.trial.store.Writer()}
	call.Call = observe.Call{Program: request.Program, Details: observe.DataContent(details, codec.FormatJSON), During: r.step}
	if r.certain {
		call.Step = r.step
	}
	r.made = append(r.made, call)
	return call, nil
}

func wordList(words []string) *codec.Value {
	list := codec.NewArray()
	for _, word := range words {
		list.Items = append(list.Items, codec.NewString(word))
	}
	return list
}

// withWholeSecrets joins the arguments over which a shell has split a secret, so that the masks
// find it. A remark keeps them apart from the secret as one argument.
func (r *callRecorder) withWholeSecrets(args []string) []string {
	for _, name := range r.session.suite.Secrets {
		value, _ := r.session.suite.Variable(name)
		words := strings.Fields(value)
		for i := 0; len(words) > 1 && i+len(words) <= len(args); i++ {
			if before, after, found := strings.Cut(strings.Join(args[i:i+len(words)], "\x00"), strings.Join(words, "\x00")); found {
				args = slices.Concat(args[:i], []string{before + value + after + " (split into several arguments)"}, args[i+len(words):])
			}
		}
	}
	return args
}

// shellVariables are set by any shell on the way, or by macOS, and not by the side's author.
var shellVariables = []string{"PWD", "OLDPWD", "SHLVL", "_", "__CF_USER_TEXT_ENCODING"}

// changedVariables returns what the side changed in the environment that it was given.
func (r *callRecorder) changedVariables(env environment) *codec.Value {
	values := func(env environment) map[string]string {
		byName := map[string]string{}
		for _, entry := range env {
			name, value, _ := strings.Cut(entry, "=")
			if name == "PATH" {
				value = strings.Join(slices.DeleteFunc(strings.Split(value, ":"), r.workspace.isOnPath), ":")
			}
			if !slices.Contains(shellVariables, name) {
				byName[name] = value
			}
		}
		return byName
	}
	// The call came from the launch whose environment is closest.
	now, fewest := values(env), codec.NewObject()
	for i, given := range r.given {
		before, changed := values(given), codec.NewObject()
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(before))))) {
			old, was := before[name]
			if value, is := now[name]; !is {
				changed.Add(name, &codec.Value{Kind: codec.Null})
			} else if !was || value != old {
				changed.Add(name, codec.NewString(value))
			}
		}
		if i == 0 || len(changed.Members) < len(fewest.Members) {
			fewest = changed
		}
	}
	return fewest
}

// Write adds to the call's input.
func (c *madeCall) Write(data []byte) (int, error) {
	r := c.recorder
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.inputBytes += int64(len(data)); r.inputBytes > r.session.suite.Limits.OutputBytes {
		return 0, &observe.LimitError{Key: "output_bytes"}
	}
	return c.stdin.Write(data)
}

// mark returns a function that forgets the calls made since: those of a setup, a login or an earlier try.
func (r *callRecorder) mark() (forget func()) {
	r.lock.Lock()
	defer r.lock.Unlock()
	count := len(r.made)
	return func() {
		r.lock.Lock()
		defer r.lock.Unlock()
		r.made = r.made[:min(count, len(r.made))]
	}
}

// sofar returns the calls up to now, with as much of their input as has come.
func (r *callRecorder) sofar() (calls []observe.Call, err error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, made := range r.made {
		if made.Stdin.Bytes, err = made.input(); err != nil {
			return nil, err
		}
		calls = append(calls, made.Call)
	}
	return calls, r.err
}

// input returns what has come so far. A writer ends with its blob, so a new one takes over. The lock is held.
func (c *madeCall) input() (observe.Blob, error) {
	if c.stdin.Len() == 0 {
		return c.Stdin.Bytes, nil
	}
	blob, err := c.stdin.Blob()
	if c.stdin = c.recorder.trial.store.Writer(); err == nil && c.Stdin.Bytes.Len() > 0 {
		blob, err = c.recorder.trial.store.Save(io.MultiReader(c.Stdin.Bytes.Reader(), blob.Reader()))
	}
	c.Stdin.Bytes = blob
	return blob, err
}

// awaitLeftovers waits for the processes that a command left running, since they may yet make a
// call. With "settle" the suite has said how long that may take. macOS does not tell of them.
func (r *callRecorder) awaitLeftovers(ctx context.Context) {
	if r.stop == nil || r.c.Settle > 0 || runtime.GOOS != "linux" || r.o.Incomplete() != nil {
		return
	}
	for start := time.Now(); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		activity, waited := r.workspace.box.Activity(), time.Since(start)
		if activity == sandbox.Empty {
			return
		}
		if waited > maxCallWait || waited > time.Second && activity == sandbox.Waiting {
			if r.side.variant == nil {
				r.notifyOfCase("late-call", `the side left a process running, whose later calls are not compared; say with "settle" how long to wait for it`)
			}
			return
		}
	}
}

// collect adds the calls to the observation. Later ones, as from a cleanup, are answered and not compared.
func (r *callRecorder) collect() (err error) {
	if r.stop == nil {
		return nil
	}
	// Stopping waits until all input that has been written is read.
	r.stop()
	if i := slices.IndexFunc(r.made, func(c *madeCall) bool { return c.inputOpen }); i >= 0 && r.side.variant == nil {
		r.notifyOfCase("call-input", "the stdin of a call of "+r.made[i].Program+` was still open when it was answered, so some of it may not have been compared; `+
			`say with "stdin: true" or "stdin: false" whether the faked program reads it`)
	}
	if r.o.Calls, err = r.sofar(); err != nil {
		return fmt.Errorf("commands: %w", err)
	}
	r.stop, err = standin.Serve(r.socket(), r.answer)
	return err
}
