package explore

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

// tool is a program of shell builtins alone, so that no invented argument can
// make it do harm. The %s is where a bug is planted.
const tool = `#!/bin/sh
loud= count=1
while [ $# -gt 0 ]; do
	case $1 in
	--help) printf '%%s\n' 'usage: tool [OPTION]...' '  -l, --loud      shout' '  -n COUNT        a count' '  --shuffle       vary'; exit ;;
	-l | --loud) loud='!' ;;
	-n) [ $# -gt 1 ] || { echo "$0 wants a count" >&2; exit 2; }; shift; count=$1 ;;
	--shuffle) echo $$ ;;
	*) echo "$0 knows no such thing" >&2; exit 2 ;;
	esac
	shift
done
while IFS= read -r line || [ -n "$line" ]; do
	%s
	printf '%%s\n' "$line$loud"
done
`

const toolCases = `
cases:
  - {id: plain, stdin: "pear 3\napple 12\n", expect: {stdout: {contains: [pear]}}}
  - {id: count, args: [-n, "2"], stdin: "fig\n", files: {unused.txt: "x\n"}}
`

// pair returns a suite whose candidate has a bug.
func pair(t *testing.T, bug, rest string) *cases.Suite {
	t.Helper()
	return load(t, map[string]string{
		"old": fmt.Sprintf(tool, ":"), "new": fmt.Sprintf(tool, bug),
		"lockstep.yaml": "oracle: ./old\ncandidate: ./new\n" + rest,
	})
}

func load(t *testing.T, files map[string]string) *cases.Suite {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		if err := os.WriteFile(path, []byte(text), mode); err != nil {
			t.Fatal(err)
		}
	}
	suite, err := cases.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return suite
}

func explore(t *testing.T, suite *cases.Suite, options Options) *Exploration {
	t.Helper()
	found, err := Run(t.Context(), suite, options)
	if err != nil {
		t.Fatal(err)
	}
	if want := min(len(found.Findings), 1); found.Report.ExitCode() != want {
		t.Errorf("exit %d with %d findings: %v", found.Report.ExitCode(), len(found.Findings), found.Report.Notices)
	}
	return found
}

// inputs returns each finding's input as the report shows it.
func inputs(o *Exploration) (list []string) {
	for _, f := range o.Findings {
		lines := strings.Split(f.Result.Notes, "\n")
		list = append(list, strings.Join(lines[:len(lines)-1], "; "))
	}
	return list
}

func TestPlantedBugIsFoundAndShrunk(t *testing.T) {
	tests := []struct {
		reason, bug, want string
	}{
		{"a number past 32 bits", `case $line in *2147483648*) exit 3;; esac`, `stdin: "2147483648\n"`},
		{"a carriage return", `case $line in *"$(printf '\r')") line=;; esac`, `stdin: "\r\n"`},
		{"a flag that only the help names", `[ -z "$loud" ] || [ -n "$line" ] || exit 3`, `args: ["-l"]; stdin: "\n"`},
		{"a flag's value", `[ "$count" != 0 ] || exit 3`, `args: ["-n","0"]; stdin: "\n"`},
		{"a line past a buffer's size", `[ ${#line} -le 256 ] || exit 3`, `stdin: "` + strings.Repeat("a", 160) + `"… (258 bytes)`},
	}
	for _, test := range tests {
		t.Run(test.reason, func(t *testing.T) {
			t.Parallel()
			o := explore(t, pair(t, test.bug, toolCases), Options{Seed: 1, Runs: 20_000, Run: runner.Options{FailFast: true, Jobs: 2}})
			if got := strings.ReplaceAll(strings.Join(inputs(o), "\n"), "--loud", "-l"); got != test.want {
				t.Fatalf("after %d runs: got %s, want %s", o.Runs, got, test.want)
			}
			if c := o.Findings[0].Case; c.Expect != nil || len(c.Files) > 0 || c.Timeout != 0 {
				t.Errorf("the case keeps what it does not need: %+v", c)
			}
		})
	}
}

func TestEqualSidesGiveNothing(t *testing.T) {
	t.Parallel()
	// The sides word their refusals differently, and --shuffle is noise.
	suite := pair(t, ":", toolCases)
	refusing := strings.ReplaceAll(fmt.Sprintf(tool, ":"), "knows no such thing", "is puzzled")
	if err := os.WriteFile(filepath.Join(suite.Dir, "new"), []byte(refusing), 0o755); err != nil {
		t.Fatal(err)
	}
	o := explore(t, suite, Options{Seed: 1, Runs: 200})
	if len(o.Findings) > 0 || o.Runs != 200 || o.Flags != 3 {
		t.Errorf("%d runs with %d flags found %q", o.Runs, o.Flags, inputs(o))
	}
	if o.Rejected == 0 || o.Rejected > o.Runs/4 {
		t.Errorf("both sides rejected %d of %d inputs", o.Rejected, o.Runs)
	}
}

func TestNoiseIsNoFinding(t *testing.T) {
	t.Parallel()
	noisy := fmt.Sprintf(tool, `[ -n "$line" ] || echo $$`)
	o := explore(t, load(t, map[string]string{"old": noisy, "new": noisy, "lockstep.yaml": "oracle: ./old\ncandidate: ./new\n" + toolCases}), Options{Seed: 1, Runs: 200})
	if len(o.Findings) > 0 || o.Noisy == 0 {
		t.Errorf("found %q, and %d noisy", inputs(o), o.Noisy)
	}
}

func TestCauseOfASeedIsNotNew(t *testing.T) {
	t.Parallel()
	o := explore(t, pair(t, `[ -n "$line" ] || exit 3`, toolCases+"  - {id: blank, stdin: \"\\n\"}\n"), Options{Seed: 1, Runs: 200})
	if len(o.Findings) > 0 {
		t.Errorf("found %q", inputs(o))
	}
}

func TestJobsChangeNothing(t *testing.T) {
	t.Parallel()
	suite := pair(t, `case $line in '') exit 3;; *-*) exit 4;; *e+*|*'\'*) exit 5;; esac`, toolCases)
	course := func(jobs int) []string {
		o := explore(t, suite, Options{Seed: 7, Runs: 120, Run: runner.Options{Jobs: jobs, Timeout: time.Minute}})
		return append(inputs(o), fmt.Sprint(o.Runs, o.Rejected, o.Repeated))
	}
	alone := course(1)
	if diff := cmp.Diff(alone, course(5)); diff != "" || len(alone) < 3 {
		t.Errorf("one job found %q; with five (-one +five):\n%s", alone, diff)
	}
}

func TestSeedChoosesTheInputs(t *testing.T) {
	t.Parallel()
	s := seededSearch(t, pair(t, ":", toolCases), Options{Runs: 1})
	first := func(seed uint64) (list []digest) {
		s.options.Seed = seed
		for n := range uint64(10) {
			if in := s.invent(n); in != nil {
				list = append(list, in.digest())
			}
		}
		return list
	}
	if !slices.Equal(first(7), first(7)) || slices.Equal(first(7), first(8)) {
		t.Error("the inputs must follow from the seed")
	}
}

// seededSearch returns a search that is about to begin its rounds.
func seededSearch(t *testing.T, suite *cases.Suite, options Options) *search {
	t.Helper()
	s, err := open(t.Context(), suite, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.session.Close() })
	if err := s.runSeeds(t.Context(), suite); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDifferenceSeenAsTimeRunsOutIsKept(t *testing.T) {
	t.Parallel()
	s := seededSearch(t, pair(t, `[ -n "$line" ] || exit 3`, toolCases), Options{Seed: 1, Runs: 1000, Run: runner.Options{FailFast: true}})
	over, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.rounds(deadlines{search: t.Context(), shrink: over, confirm: t.Context()}); err != nil {
		t.Fatal(err)
	}
	if f := s.exploration.Findings; len(f) != 1 || !strings.Contains(f[0].Case.Notes, "stopped before") {
		t.Errorf("found %q", inputs(s.exploration))
	}
}

// scripts returns a suite whose sides are shell scripts.
func scripts(t *testing.T, oracle, candidate, cases string) *cases.Suite {
	t.Helper()
	return load(t, map[string]string{
		"old": "#!/bin/sh\n" + oracle, "new": "#!/bin/sh\n" + candidate,
		"lockstep.yaml": "oracle: ./old\ncandidate: ./new\ncases: " + cases,
	})
}

func TestWhatCountsAsOneCause(t *testing.T) {
	const (
		refuse = `[ $# -le 1 ] || `
		seed   = `[{id: a, args: [need]}]`
		// Its words are among those that the search gives to the program.
		failure = `{ echo "need a single word, not '$2'" >&2; exit 1; }`
	)
	tests := []struct {
		reason, oracle, candidate, cases string
		findings                         int
	}{
		{"both refuse, with other codes", refuse + failure, refuse + `{ echo no >&2; exit 2; }`, seed, 1},
		{"both refuse, but one leaves a file", refuse + failure, refuse + `{ : >junk; echo no >&2; exit 1; }`, seed, 1},
		{"both refuse, in other words", refuse + failure, refuse + `{ echo no >&2; exit 1; }`, seed, 0},
		{"a complaint, whatever the input says and the other side warns of", `[ $# != 3 ] || echo hm >&2`, `[ $# -le 1 ] || ` + failure, seed, 1},
		{"a complaint that a seed shows", ":", refuse + failure, `[{id: a, args: [x]}, {id: b, args: [x, z], stdin: "a single\n"}]`, 0},
	}
	for _, test := range tests {
		t.Run(test.reason, func(t *testing.T) {
			t.Parallel()
			o := explore(t, scripts(t, test.oracle, test.candidate, test.cases), Options{Seed: 1, Runs: 60, Run: runner.Options{Timeout: time.Minute}})
			if len(o.Findings) != test.findings || o.Rejected+o.Repeated == 0 {
				t.Errorf("found %q, with %d rejected and %d repeated", inputs(o), o.Rejected, o.Repeated)
			}
		})
	}
}

func TestNoFindingIsNotAlwaysGoodNews(t *testing.T) {
	const broken = "echo broken >&2; exit 1"
	tests := []struct {
		reason, oracle, notice string
		exit                   int
	}{
		{"the oracle refuses everything", broken, "explore-dead", 2},
		{"the candidate fails on the seeds already", ":", "explore-differing", 0},
	}
	for _, test := range tests {
		o, err := Run(t.Context(), scripts(t, test.oracle, broken, "[{id: a, args: [x]}]"), Options{Runs: 5, Run: runner.Options{Timeout: time.Minute}})
		if err != nil {
			t.Fatal(err)
		}
		noticed := slices.ContainsFunc(o.Report.Notices, func(n runner.Notice) bool { return n.Kind == test.notice })
		if !noticed || o.Report.ExitCode() != test.exit {
			t.Errorf("%s: exit %d, %v", test.reason, o.Report.ExitCode(), o.Report.Notices)
		}
	}
}

func TestInterruptKeepsFindings(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o, err := Run(ctx, pair(t, `[ -n "$line" ] || exit 3`, toolCases), Options{Runs: 1 << 30, Progress: func(o *Exploration) error {
		if len(o.Findings) > 0 {
			cancel()
		}
		return nil
	}})
	if err != nil || len(o.Report.Cases) != 1 || !o.Report.Run.Partial {
		t.Fatalf("got %+v, %v", o, err)
	}
}

func TestOneEdgeCaseIsOneFinding(t *testing.T) {
	t.Parallel()
	suite := load(t, map[string]string{
		"old": "#!/bin/sh\nexec cat\n",
		// It loses a last line that has no newline, whatever that line says.
		"new":           "#!/bin/sh\nwhile IFS= read -r line; do printf '%s\\n' \"$line\"; done\n",
		"lockstep.yaml": "oracle: ./old\ncandidate: ./new\ncases: [{id: a, shell: \"tr -d '\\\\0' | old\", stdin: \"one, two\\nthree 3\\n\"}]",
	})
	if got := inputs(explore(t, suite, Options{Seed: 1, Runs: 120})); !slices.Equal(got, []string{`stdin: "a"`}) && !slices.Equal(got, []string{`stdin: "1"`}) {
		t.Errorf("found %q", got)
	}
}

func TestStepsThatDoNotMatterAreDropped(t *testing.T) {
	t.Parallel()
	suite := pair(t, `[ -n "$line" ] || exit 3`, `cases: [{id: a, steps: [{stdin: "a\n"}, {stdin: "b\n"}, {stdin: "c\n"}]}]`)
	o := explore(t, suite, Options{Seed: 1, Runs: 1000, Run: runner.Options{FailFast: true}})
	if len(o.Findings) != 1 || len(o.Findings[0].Case.Steps) != 1 {
		t.Errorf("found %q", inputs(o))
	}
}

func TestRefusals(t *testing.T) {
	const sides = "oracle: ./old\ncandidate: ./old\n"
	tests := []struct{ reason, suite, want string }{
		{"a url side is somebody's server", "oracle: http://127.0.0.1:1\ncandidate: ./old\ncases: [{id: a, request: 'GET /?a=1'}]", "--allow-live"},
		{"a frozen side knows no new input", "oracle: frozen:v1\ncandidate: ./old\ncases: [{id: a}]", "real program"},
		{"a live case is not even run", sides + "cases: [{id: a, cleanup: 'touch \"${{ suite }}/ran\"'}]", "a (live"},
		{"nor is one with an upstream", sides + "cases: [{id: a, setup: 'touch \"${{ suite }}/ran\"', stub: {upstream: 'http://127.0.0.1:1'}}]", "upstream"},
		{"a side that cannot start is no clean result", "oracle: ./old\ncandidate: ./missing\ncases: [{id: a}]", "cannot be started"},
	}
	for _, test := range tests {
		suite := load(t, map[string]string{"old": "#!/bin/sh\n", "lockstep.yaml": test.suite})
		if _, err := Run(t.Context(), suite, Options{Runs: 1}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v", test.reason, err)
		}
		if _, err := os.Stat(filepath.Join(suite.Dir, "ran")); err == nil {
			t.Errorf("%s: it ran", test.reason)
		}
	}
}
