package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/calibrate"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
)

const (
	// slowCall is the time above which a case gets a timeout of its own.
	slowCall = 12 * time.Second
	// liveAdvice ends the skip reason of a call that is not run again unasked.
	liveAdvice = `; remove "skip" to run it`
)

func timeoutFor(elapsed time.Duration) time.Duration {
	return max(10*time.Second, (5 * elapsed).Round(time.Second))
}

// replayed is the suite as it was loaded for a replay, and the rules for its noise.
type replayed struct {
	suite *cases.Suite
	rules map[string][]normalize.Rule
}

// replay runs the cases of suite on the oracle, and marks those that do not
// reproduce. secrets has the values that the recording saw.
func (r *recorder) replay(ctx context.Context, p *destination, suite *cases.Suite, secrets map[string]string, longest time.Duration, summary *Summary) (out replayed, err error) {
	for _, c := range suite.Cases {
		if r.AllowLive && strings.HasSuffix(c.Skip, liveAdvice) {
			c.Skip = ""
		}
	}
	if out.suite, err = p.loadBack(suite); err != nil {
		return out, err
	}
	if ctx.Err() != nil {
		return out, context.Cause(ctx)
	}
	defer setVariables(secrets)()
	// The rules must serve a run without --confine too, where process ids vary.
	options := runner.Options{Command: "calibrate", Jobs: r.Jobs, Timeout: timeoutFor(longest), AllowLive: r.AllowLive, SystemPIDs: true}
	byID := map[string]*cases.Case{}
	for _, c := range suite.Cases {
		byID[c.ID] = c
	}
	out.rules = map[string][]normalize.Rule{}
	for _, live := range []bool{false, true} {
		pending := slices.DeleteFunc(slices.Clone(out.suite.Cases), func(c *cases.Case) bool { return c.Skip != "" || (c.Live != nil && *c.Live) != live })
		// A server that the user starts for the replay may need its database.
		options.Confine = !live && suite.Oracle.Serve == nil
		// Two runs show which cases vary. Only those get the runs that rules need.
		for _, runs := range []int{2, calibrate.DefaultRuns} {
			if len(pending) == 0 {
				break
			}
			found, err := r.calibrate(ctx, out.suite, pending, &options, runs)
			if err != nil {
				return out, err
			}
			var varying []string
			for _, result := range found.Report.Cases {
				rules := found.Rules[result.ID]
				switch {
				case runs == 2 && (result.Verdict == runner.Noisy || len(rules) > 0):
					varying = append(varying, result.ID)
				case result.Verdict != runner.Same && byID[result.ID] != nil:
					byID[result.ID].Skip = skipReason(result.Reason)
				case len(rules) > 0:
					summary.Calibrated++
					out.rules[result.ID] = rules
					fallthrough
				default:
					summary.Reproduced++
				}
			}
			if ctx.Err() != nil {
				return out, context.Cause(ctx)
			}
			pending = slices.DeleteFunc(pending, func(c *cases.Case) bool { return !slices.Contains(varying, c.ID) })
		}
	}
	return out, nil
}

// skipReason keeps of an error the cause, and the last line that the oracle printed.
func skipReason(text string) string {
	lines := strings.Split(strings.TrimSpace(strings.TrimPrefix(text, "oracle: step 1: ")), "\n")
	cause, _, _ := strings.Cut(lines[0], "; ")
	if len(lines) > 1 {
		cause += " (" + strings.Trim(lines[len(lines)-1], " |") + ")"
	}
	return "it does not reproduce: " + cause
}

func (r *recorder) calibrate(ctx context.Context, suite *cases.Suite, list []*cases.Case, options *runner.Options, runs int) (*calibrate.Calibration, error) {
	part, label := *suite, "replaying  "
	if part.Cases = list; runs > 2 {
		label = "calibrating  "
	}
	r.Progress(0, len(list), label)
	options.Progress = func(done, total int, result *runner.Result) { r.Progress(done, total, label+result.ID) }
	found, err := calibrate.Run(ctx, &part, *options, runs)
	if err != nil && options.Confine && strings.HasPrefix(err.Error(), "--confine") {
		r.notify("the replay was not confined: %v", err)
		options.Confine = false
		return calibrate.Run(ctx, &part, *options, runs)
	}
	return found, err
}

// loadBack returns the suite as a run will load it. A case that no suite can hold,
// such as one with a file name that is not text, keeps only its id and the reason.
func (p *destination) loadBack(suite *cases.Suite) (*cases.Suite, error) {
	path := filepath.Join(p.folder, fmt.Sprintf(".recording-%d.yaml", os.Getpid()))
	defer os.Remove(path)
	load := func(list []*cases.Case) (*cases.Suite, error) {
		if err := p.write(path, suite, list); err != nil {
			return nil, err
		}
		return cases.Load(path)
	}
	var repair func(list []*cases.Case)
	repair = func(list []*cases.Case) {
		switch _, err := load(list); {
		case err == nil:
		case len(list) > 1:
			repair(list[:len(list)/2])
			repair(list[len(list)/2:])
		default:
			if fault, ok := errors.AsType[*cases.Error](err); ok {
				err = errors.New(fault.Message)
			}
			c := list[0]
			c.Steps, c.Files, c.Env = []cases.Step{{ID: "1"}}, nil, nil
			c.Skip = cmp.Or(c.Skip, "it cannot be written as a case: "+strings.ToValidUTF8(err.Error(), "?"))
		}
	}
	if loaded, err := load(suite.Cases); err == nil {
		return loaded, nil
	}
	repair(suite.Cases)
	return load(suite.Cases)
}

// setVariables changes this process's environment, from which a run takes its secrets.
func setVariables(values map[string]string) (restore func()) {
	var undo []func()
	for name, value := range values {
		if before, set := os.LookupEnv(name); set {
			undo = append(undo, func() { os.Setenv(name, before) })
		} else {
			undo = append(undo, func() { os.Unsetenv(name) })
		}
		os.Setenv(name, value)
	}
	return func() {
		for _, fn := range undo {
			fn()
		}
	}
}
