package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
	"github.com/lockstep/lockstep/runner/internal/standin"
)

// mostRunningCalls stops a program that calls itself without end, before it fills the machine.
const mostRunningCalls = 256

// answer records a call, and answers it by the first route that takes it.
func (r *callRecorder) answer(ctx context.Context, call *standin.Call) {
	made, route, turn, err := r.route(call.Request)
	defer r.running.Add(-1)
	switch {
	case r.running.Add(1) > mostRunningCalls:
		err = fmt.Errorf("more than %d calls are running at once; does it call itself without end?", mostRunningCalls)
	case err != nil:
	case route.Run != "":
		err = r.passThrough(call, made, route.Run)
	default:
		err = r.fake(ctx, call, made, route, turn)
	}
	if err != nil {
		r.fail(ctx, call, err)
	}
}

// fail ends a call that cannot be answered as the suite says, and with it the run.
func (r *callRecorder) fail(ctx context.Context, call *standin.Call, err error) {
	if limit, ok := errors.AsType[*observe.LimitError](err); ok {
		r.overrun(limit)
	} else if ctx.Err() == nil {
		r.lock.Lock()
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", call.Program, err))
		r.lock.Unlock()
	}
	call.Reply(standin.Answer{Exit: 126})
}

// route records a call and finds its route, for which it is the call with the number turn.
func (r *callRecorder) route(request standin.Request) (made *madeCall, route *cases.CommandRoute, turn int, err error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if made, err = r.add(request); err != nil {
		return nil, nil, 0, err
	}
	var routes []cases.CommandRoute
	if i := slices.IndexFunc(r.c.Commands, func(c cases.Command) bool { return c.Name == request.Program }); i >= 0 {
		routes = r.c.Commands[i].Routes
	}
	nearest, most := "", -1
	for i := range routes {
		route := &routes[i]
		pattern, err := match.ExpandArgs(route.Match, r.lookup, func(value string) string { return value })
		// A pattern may use a value that only a later step captures.
		if route.Match == nil || err == nil && match.Args(pattern, request.Args) {
			r.turns[route]++
			return made, route, r.turns[route] - 1, nil
		}
		if shared := match.Shared(pattern, request.Args); shared > most {
			nearest, most = strings.Join(append([]string{request.Program}, route.Match...), " "), shared
		}
	}
	made.Unanswered, made.Nearest = true, nearest
	message := "lockstep: no pattern takes this call of " + request.Program
	if nearest != "" {
		message += "; the nearest is " + nearest
	}
	return made, &cases.CommandRoute{Reply: cases.CommandReply{Stderr: cases.Data{Bytes: []byte(message + "\n")}, Exit: 1}}, 0, nil
}

func (r *callRecorder) passThrough(call *standin.Call, made *madeCall, what string) error {
	program := standin.Answer{Path: r.sidePath, Argv: r.sideArgv, StdinBytes: r.session.suite.Limits.OutputBytes}
	if what == "real" {
		// A program that was called by a path may act on the name that it has there.
		path, name := call.Script, call.Script
		if filepath.Dir(path) == r.workspace.commandDir() {
			path, name = "", call.Program
			if found := r.installed(name, environment(call.Env).get("PATH"), call.Dir); found != nil {
				path = found[0]
			}
		}
		if path == "" {
			return errors.New(`it is "real", but not on PATH; install it, or list it under "requires"`)
		}
		if oracle := r.session.installedOracle(); oracle != nil && slices.Contains(oracle.callers, r.side) && sameFile(path, oracle.path) {
			r.calledOracle.Store(true)
		}
		program.Path, program.Argv = r.uncovered(path), []string{name}
	}
	return call.Run(program, made)
}

// installed lists the programs of a name on a PATH, without lockstep's own. dir is the caller's folder.
func (r *callRecorder) installed(name, path, dir string) (found []string) {
	for _, folder := range filepath.SplitList(path) {
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		if file, err := exec.LookPath(filepath.Join(folder, name)); err == nil && !r.workspace.isOnPath(folder) {
			found = append(found, file)
		}
	}
	return found
}

// uncovered returns the path by which an installed program can be run while a stand-in covers it.
func (r *callRecorder) uncovered(path string) string {
	if original, ok := r.originals[path]; ok || r.originals == nil {
		return cmp.Or(original, path)
	}
	for _, installed := range slices.Sorted(maps.Keys(r.originals)) {
		if sameFile(path, installed) {
			return r.originals[installed]
		}
	}
	return path
}

func (r *callRecorder) fake(ctx context.Context, call *standin.Call, made *madeCall, route *cases.CommandRoute, turn int) error {
	reply := func() {
		var answer standin.Answer
		var err error
		if route.Handler != "" {
			answer, err = r.runHandler(ctx, route.Handler, made, call.Args)
		} else if len(route.Sequence) > 0 {
			answer, err = r.expandReply(route.Sequence[min(turn, len(route.Sequence)-1)])
		} else {
			answer, err = r.expandReply(route.Reply)
		}
		if err != nil {
			r.fail(ctx, call, err)
		} else {
			call.Reply(answer)
		}
	}
	if route.Stdin != nil && !*route.Stdin {
		reply()
		return nil
	}
	// Only the first input that stays open is worth a long wait, since the run has its notice then.
	how := standin.Reading{Take: route.Stdin != nil, Patience: time.Second}
	if r.impatient.Load() {
		how.Patience /= 10
	}
	return call.ReadStdin(ctx, made, how, func(ended bool) {
		if !ended {
			r.lock.Lock()
			made.inputOpen = true
			r.lock.Unlock()
			r.impatient.Store(true)
		}
		reply()
	})
}

func (r *callRecorder) expandReply(reply cases.CommandReply) (answer standin.Answer, err error) {
	read := func(data cases.Data) []byte {
		content, openErr := data.Open(r.lookup)
		if err = cmp.Or(err, openErr); openErr != nil {
			return nil
		}
		defer content.Close()
		all, readErr := io.ReadAll(content)
		err = cmp.Or(err, readErr)
		return all
	}
	answer = standin.Answer{Stdout: read(reply.Stdout), Stderr: read(reply.Stderr), Exit: reply.Exit}
	return answer, err
}

// runHandler returns the answer that a route's script prints.
func (r *callRecorder) runHandler(ctx context.Context, script string, made *madeCall, args []string) (standin.Answer, error) {
	r.lock.Lock()
	blob, err := made.input()
	r.lock.Unlock()
	stdin, readErr := blob.Bytes()
	if err := errors.Join(err, readErr); err != nil {
		return standin.Answer{}, err
	}
	input := made.Details.Data.Clone().Add("program", codec.NewString(made.Program))
	*input.Get("args") = *wordList(args)
	if utf8.Valid(stdin) {
		input.Add("stdin", codec.NewString(string(stdin)))
	} else {
		input.Add("stdin_base64", codec.NewString(base64.StdEncoding.EncodeToString(stdin)))
	}
	output, err := r.session.hostScript(script, r.lookup).exchange(ctx, r.trial.scriptTimeout(), append(input.AppendJSON(nil), '\n'))
	if err != nil {
		return standin.Answer{}, fmt.Errorf("handler: %w", err)
	}
	var reply struct {
		Stdout, Stderr string
		Binary         []byte `json:"stdout_base64"`
		Exit           uint8
	}
	decoder := json.NewDecoder(bytes.NewReader(output))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&reply); err == nil && decoder.More() {
		err = errors.New("text follows the object")
	}
	if err != nil {
		return standin.Answer{}, fmt.Errorf(`the handler's output: %w; print one object such as {"stdout": "done\n", "exit": 0}`, err)
	}
	return standin.Answer{Stdout: append([]byte(reply.Stdout), reply.Binary...), Stderr: []byte(reply.Stderr), Exit: int(reply.Exit)}, nil
}

// explainCalls names the calls that no pattern took. It does so even when the sides agree, since
// two sides that both fail on a mistyped pattern agree too.
func (j *judgement) explainCalls() {
	const most = 3
	for _, runs := range [][]*Observation{j.oracle, j.candidate} {
		if len(runs) == 0 {
			continue
		}
		unanswered := slices.DeleteFunc(slices.Clone(runs[0].Calls), func(c observe.Call) bool { return !c.Unanswered })
		for _, call := range unanswered[:min(len(unanswered), most)] {
			text := "no pattern takes the call " + textdiff.Shorten(call.MaskedLine(j.session.masker.For(runs[0])), 200)
			if call.Nearest != "" {
				text += "; the nearest is " + call.Nearest
			}
			j.hint("%s", readable(text))
		}
	}
}
