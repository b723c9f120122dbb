package selftest_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

func TestCommands(t *testing.T) {
	const counter = `read n <"$COUNTER" || n=0; echo $((n + 1)) >"$COUNTER"; `
	tests := []struct {
		reason, script, keys string
		options              runner.Options
		exit                 int
		caught               string
		others               []string
	}{{
		reason: "every mutant of a process is caught", script: "echo note 17; echo 3 left >&2; echo milk >~/db",
		caught: "exit-code stdout-letter stdout-digit stdout-newline stderr-letter stderr-digit stderr-newline file-content file-mode file-missing file-extra",
	}, {
		reason: "a narrow rule leaves no survivor", script: "echo took $$ms, total 3", keys: `normalize: [{replace: 'took \d+', with: T}]`,
		caught: "stdout-digit",
	}, {
		reason: "the wrapper's child is the side's own process", script: "echo worker $$ did 3", keys: "normalize: [pid]",
		caught: "exit-code stdout-digit stdout-letter",
	}, {
		reason: "a wide rule leaves one", script: "echo took $$ms, total 3", keys: `normalize: [{replace: '\d+', with: T}]`,
		exit: 1, others: []string{`c stdout-digit survived {replace: '\d+', with: T}`},
	}, {
		reason: "a rule that covers one token among hundreds", script: "i=0; while [ $i -lt 500 ]; do echo row $i; i=$((i+1)); done; echo row 7 of 9",
		keys: `normalize: [{replace: 'row \d+ of', with: T, reason: r}]`, others: []string{`c stdout-digit blind_spot {replace: 'row \d+ of', with: T}`},
	}, {
		reason: "a token that the first runs agree on by chance", script: counter + "echo took $((n / 4))ms",
		keys: `normalize: [{replace: '\d+ms', with: T}], env: {COUNTER: "${{ suite }}/n"}, setup: touch "$COUNTER"`, caught: "stdout-letter",
	}, {
		reason: "a token that changes by itself in a mutant's run", script: counter + "echo id$((n / 6 * 5))x",
		keys: `normalize: [{replace: 'id\d+x', with: T, reason: r}], env: {COUNTER: "${{ suite }}/n"}, setup: touch "$COUNTER"`, caught: "exit-code",
	}, {
		reason: "the date in a current timestamp is noise too", script: "date '+at %Y-%m-%d %H:%M:%S'", keys: "normalize: [timestamp]",
		caught: "stdout-letter",
	}, {
		reason: "a fixed date is not", script: "echo at 2020-01-02 03:04:05", keys: "normalize: [{preset: timestamp, reason: r}]",
		others: []string{"c stdout-digit blind_spot timestamp"},
	}, {
		reason: "a tolerance", script: `printf '{"sum":1.25}'`, keys: "normalize: [{tolerance: 0.1, at: $.sum, reason: rounding}]",
		others: []string{"c stdout-newline blind_spot {tolerance: 0.1, at: $.sum}", "c stdout-digit blind_spot {tolerance: 0.1, at: $.sum}"},
	}, {
		reason: "white space under a white space preset", script: "echo '[]'", keys: "normalize: [json]",
		others: []string{"c stdout-newline blind_spot json"},
	}, {
		reason: "strict allows no blind spot", script: "echo '[]'", keys: "normalize: [json]", options: runner.Options{Strict: true},
		exit: 1, others: []string{"c stdout-newline blind_spot json"},
	}, {
		reason: "an ignored file", script: ": >run.log", keys: "normalize: [{ignore_files: ['*.log']}]",
		exit: 1, others: []string{"c file-missing survived {ignore_files: ['*.log']}", "c file-mode survived {ignore_files: ['*.log']}"},
	}, {
		reason: "ignored files do not use up the search for what another rule hides",
		script: `for f in a b c; do for w in $(seq 300 | tr 0-9 a-j); do echo w$w; done >$f.log; done; echo sum five >z`,
		keys:   `normalize: [{ignore_files: ['*.log'], reason: r}, {replace: 'sum \w+', with: S}, {filter: cat, in: stderr}]`,
		exit:   1, others: []string{
			"c file-missing blind_spot {ignore_files: ['*.log']}", "c file-mode blind_spot {ignore_files: ['*.log']}",
			"c file-content blind_spot {ignore_files: ['*.log']}", `c file-content survived {replace: 'sum \w+', with: S}`,
		},
	}, {
		reason: "what an observe script prints", script: "echo 17 >~/db", keys: `observe: {rows: 'echo count $(cat ~/db)'}, normalize: [{replace: '\d+', with: N, in: [state]}]`,
		exit: 1, caught: "state-letter", others: []string{`c state-digit survived {replace: '\d+', with: 'N', in: [state]}`},
	}, {
		reason: "a file whose name is noise", script: "echo 1 >job.lock; echo sum 5 >job.$$", keys: `normalize: [{replace: 'job\.\d+', with: J}, {replace: 'sum \d', with: S}]`,
		exit: 1, others: []string{`c file-content survived {replace: 'sum \d', with: S}`},
	}, {
		reason: "a name that changes by itself in a mutant's run", script: counter + ": >log$((n / 3))",
		keys: `normalize: [{replace: 'log\d+', with: L}], env: {COUNTER: "${{ suite }}/n"}, setup: touch "$COUNTER"`, caught: "exit-code",
	}, {
		reason: "a noisy name that is ignored", script: "mkdir d$$; : >d$$/a.log", keys: "normalize: [{ignore_files: ['d*'], reason: r}]",
		others: []string{"c file-missing blind_spot {ignore_files: ['d*']}", "c file-mode blind_spot {ignore_files: ['d*']}"},
	}, {
		reason: "a stable number in a file's name", script: ": >report-2020.txt", keys: `normalize: [{replace: '\d{4}', with: YEAR}]`,
		exit: 1, others: []string{`c file-name survived {replace: '\d{4}', with: YEAR}`},
	}, {
		reason: "a colour under ansi", script: `printf '\033[31m red'`, keys: "normalize: [ansi]",
		caught: "stdout-letter", others: []string{"c stdout-digit blind_spot ansi", "c stdout-letter blind_spot ansi"},
	}, {
		reason: "a run that caught none", keys: "normalize: [{ignore_channel: [exit, files], reason: r}]",
		exit: 1, others: []string{"c exit-code blind_spot {ignore_channel: [exit, files]}", "c file-extra blind_spot {ignore_channel: [exit, files]}"},
	}, {
		reason: "a noisy oracle gets no mutants", script: "echo $$", exit: 1,
	}, {
		reason: "noise that shows only under the wrapper", script: counter + "echo $((n / 2))",
		keys: `env: {COUNTER: "${{ suite }}/n"}, setup: touch "$COUNTER"`, exit: 1,
	}, {
		reason: "a broken expectation is the oracle's quirk", keys: "expect: {exit: 3}", caught: "exit-code",
	}, {
		reason: "a mutant that times out is not caught", keys: "shell: 'tool || sleep 60', timeout: 3s",
		others: []string{"c exit-code inconclusive"},
	}, {
		reason: "a change that a script swallows counts for nothing", keys: "shell: 'tool; true'",
		others: []string{"c exit-code inconclusive"},
	}, {
		reason: "terminals", script: "test -t 1 && test -t 2 && stty size <&1 && echo ok >&2", keys: "tty: true",
		caught: "stdout-digit stderr-letter",
	}, {
		reason: "a signal arrives once", script: "trap 'n=$((n+1))' TERM; echo ready; until [ $n ]; do sleep 0.01; done; sleep 0.1; echo got $n", keys: "signal: {name: TERM, on: ready}, normalize: [{filter: sed /Terminated/d, in: stderr, reason: r}]",
		caught: "stdout-digit",
	}, {
		reason: "death by a signal that Go handles", script: "echo bye; kill -QUIT $$", caught: "exit-code stdout-letter",
	}, {
		reason: "a closed stdout", script: "echo a >&2; exec yes", keys: "close_stdout: true", caught: "exit-code stderr-letter",
	}, {
		reason: "a pipeline, and both streams in one", script: "echo 1; echo two >&2; exec yes", keys: "shell: 'tool 2>&1 | head -3'",
		caught: "stdout-digit stdout-letter", others: []string{"c exit-code inconclusive", "c stdout-newline inconclusive"},
	}, {
		reason: "setup runs against the unchanged oracle", script: `cat db 2>/dev/null; echo "$1" >db`, keys: "setup: tool a, steps: [{args: [b]}, {args: [c]}]",
		caught: "exit-code stdout-letter file-content",
	}, {
		reason: "JSON-RPC over stdio", script: `while read -r line; do echo '{"jsonrpc":"2.0","id":1,"result":{"n":5,"s":"x"}}'; done`,
		keys: "send: ping, normalize: [{mask: $..n, reason: r}]", caught: "response-body file-extra", others: []string{"c response-body blind_spot {mask: $..n}"},
	}}
	for _, test := range tests {
		t.Run(test.reason, func(t *testing.T) {
			t.Parallel()
			outcome := runSelftest(t, test.options, test.script, "oracle: ./tool\ncases: [{id: c, "+test.keys+"}]")
			check(t, outcome, test.exit, test.caught, test.others...)
		})
	}
}

func TestEveryChannelGetsAMutant(t *testing.T) {
	t.Parallel()
	// exempt gives the reason for each channel that cannot have a mutant.
	exempt := map[string]string{}
	var mutants []selftest.Mutant
	for _, suite := range []string{
		`{oracle: ./tool, cases: [{id: c, observe: {rows: echo 3 rows}}]}`,
		`{oracle: [sh, -c, docker push a], cases: [{id: c, commands: {docker: {}}}]}`,
		`{oracle: {serve: SELF server}, cases: [{id: c, request: POST /notes, env: {API: "${{ stub }}"}}]}`,
	} {
		mutants = append(mutants, runSelftest(t, runner.Options{}, "echo out; echo err >&2", suite).Mutants...)
	}
	for _, channel := range observe.Channels {
		caught := slices.ContainsFunc(mutants, func(m selftest.Mutant) bool { return m.Caught && m.Channel == channel })
		switch reason := exempt[channel]; {
		case !caught && reason == "":
			t.Errorf("no mutant was caught on %s; make a suite of this test use that channel, give it a plan, or exempt it with a reason", channel)
		case caught && reason != "":
			t.Errorf("%s has a mutant, but is exempt: %s", channel, reason)
		}
	}
}

func TestTraffic(t *testing.T) {
	t.Parallel()
	outcome := runSelftest(t, runner.Options{}, "", `
oracle: SELF client
cases:
  - id: c
    env: {API: "${{ stub }}"}
    normalize: [{ignore_headers: [x-trace, authorization], reason: r}, {mask: $.count, reason: r}]
`)
	check(t, outcome, 0, "request-path request-query request-header request-body request-drop request-repeat",
		"c request-header blind_spot {ignore_headers: [x-trace, authorization]}", "c request-body blind_spot {mask: $.count}")
}

func TestNoPartOfASecretIsShown(t *testing.T) {
	t.Setenv("TOKEN", "alpha bravo-charlie9")
	outcome := runSelftest(t, runner.Options{AllowLive: true}, `echo "$TOKEN ok"; exec "$@"`, `
oracle: ./tool SELF client
secrets: [TOKEN]
cases: [{id: c, env: {API: "${{ stub }}"}, normalize: [{ignore_channel: [stdout, traffic], reason: r}]}]
`)
	text, err := json.Marshal(outcome)
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]bool{`\"ok\"`: true, "alph": false, "bravo": false, "undeclaredtoke": false} {
		if strings.Contains(string(text), part) != want {
			t.Errorf("whether %s is in the outcome should be %v:\n%s", part, want, text)
		}
	}
}

func TestLiveCasesAreNotRun(t *testing.T) {
	t.Parallel()
	trace := filepath.Join(t.TempDir(), "trace")
	outcome := runSelftest(t, runner.Options{}, `test -z "$1" || : >"$1"`, "oracle: ./tool\ncases: [{id: live, live: true, args: ["+trace+"]}, {id: safe}]")
	check(t, outcome, 0, "exit-code")
	if r := outcome.Report.Cases[0]; r.Verdict != runner.Skipped || !strings.Contains(r.Reason, "--allow-live") {
		t.Errorf("the live case is %s: %s", r.Verdict, r.Reason)
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("the live case ran")
	}
}

func TestVacuousCases(t *testing.T) {
	t.Parallel()
	outcome := runSelftest(t, runner.Options{}, `printf %s "$1"`, `
oracle: ./tool
cases:
  - {id: silent}
  - {id: compared, args: [a]}
  - {id: ignored, args: [a], normalize: [{ignore_channel: stdout, reason: r}]}
  - {id: expected, args: [a], normalize: [{ignore_channel: stdout, reason: r}], expect: {stdout: {contains: [a]}}}
  - {id: unchecked, args: [a], compare: false, expect: {exit: 0}}
`)
	if want := []string{"silent", "ignored", "unchecked"}; !slices.Equal(outcome.Vacuous, want) {
		t.Errorf("got %q, want %q", outcome.Vacuous, want)
	}
}

func TestOwnMutants(t *testing.T) {
	const suite = "oracle: echo total 3\ncases: [{id: c, timeout: 3s, normalize: [{replace: '3|7', with: T}]}]"
	for command, test := range map[string]struct {
		status   selftest.Status
		hiddenBy string
		exit     int
	}{
		"echo total 4":    {selftest.Caught, "", 0},
		"echo total 3":    {selftest.Survived, "", 1},
		"echo total 7":    {selftest.Survived, "{replace: '3|7', with: T}", 1},
		"sleep 60":        {selftest.Inconclusive, "", 1},
		"./no-such-build": {selftest.Inconclusive, "", 2},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			outcome := runSelftest(t, runner.Options{}, "", suite, command)
			m := outcome.Mutants[len(outcome.Mutants)-1]
			if code := outcome.Report.ExitCode(); m.Name != command || m.Status != test.status || m.HiddenBy != test.hiddenBy || code != test.exit {
				t.Errorf("got %+v and exit %d, want %+v", m, code, test)
			}
		})
	}
}

func TestOneShardMayCatchAMutantForAll(t *testing.T) {
	missed := selftest.Mutant{Name: "./m", Custom: true, Status: selftest.Survived}
	caught := selftest.Mutant{Name: "./m", Custom: true, Status: selftest.Caught, Caught: true}
	report := &runner.Report{Run: runner.RunInfo{Shard: &cases.Shard{Index: 1, Count: 2}}}
	if selftest.Conclude(report, []selftest.Mutant{missed}); report.ExitCode() != 0 {
		t.Errorf("a shard failed: %v", report.Notices)
	}
	report.Run.Shard = nil
	if selftest.Conclude(report, []selftest.Mutant{missed, missed}); report.ExitCode() != 1 {
		t.Errorf("a mutant that no shard caught passed: %v", report.Notices)
	}
	if got := selftest.Conclude(report, []selftest.Mutant{missed, caught}); !slices.Equal(got, []selftest.Mutant{caught}) || report.ExitCode() != 0 {
		t.Errorf("got %v, %v", got, report.Notices)
	}
}
