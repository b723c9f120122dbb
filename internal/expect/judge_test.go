package expect

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

func newPanel(dir string) *Panel {
	return &Panel{Dir: dir, ScoresPath: filepath.Join(dir, "scores.yaml"), Run: func(ctx context.Context, script string, stdin []byte) ([]byte, error) {
		cmd := exec.CommandContext(ctx, "sh", "-c", script)
		cmd.Dir, cmd.Stdin = dir, bytes.NewReader(stdin)
		return cmd.Output()
	}}
}

func judged(t *testing.T, dir string, o *observe.Observation, judges ...Judge) (Evaluation, error) {
	env, panel := testEnv(), newPanel(dir)
	env.Judge = func(ctx context.Context, j Judge, step string) (*float64, string, error) {
		return panel.Score(ctx, j, Subject{ID: "greet", Side: "candidate", Step: step}, o)
	}
	return Evaluate(t.Context(), Contract{Case: &Spec{Exit: list("0"), Judges: judges}}, o, env)
}

func TestCommandJudges(t *testing.T) {
	dir := t.TempDir()
	got, err := judged(t, dir, printed("hello <you>"),
		Judge{Command: `cat > seen; echo '{"score": 4, "reason": "fine"}'`, Rubric: "no ${{ env.TOKEN }}", Min: new(4.0)},
		Judge{Command: `echo '{"score": 1, "reason": "curt"}'`, Min: new(2.0)})
	if err != nil || *got.Score != 2.5 || len(got.Failures) != 1 || got.Failures[0].Actual != "1: curt" {
		t.Fatalf("got %+v, %v", got, err)
	}
	seen, _ := os.ReadFile(filepath.Join(dir, "seen"))
	const want = `{"version":1,"case":{"id":"greet","inputs":null},"rubric":"no <secret:TOKEN>",` +
		`"transcript":{"steps":[{"id":"1","exit":"0","stdout":"hello <you>","stderr":""}]}}` + "\n"
	if string(seen) != want {
		t.Errorf("the judge read\n%swant\n%s", seen, want)
	}
}

func TestAJudgeWithoutAScoreIsAnError(t *testing.T) {
	for _, script := range []string{
		`true`, `echo 4`, `echo '{}'`, `echo '{"score": null}'`, `echo '{"score": "4"}'`, `echo '{"score": 5.1}'`,
		`echo '{"score": -1}'`, `echo '{"score": 5} and more'`, `echo '{"score": 5}'; exit 1`,
	} {
		if got, err := judged(t, t.TempDir(), printed(""), Judge{Command: script}); err == nil {
			t.Errorf("%s gave %+v", script, got)
		}
	}
}

func TestARunThatWasCutShortIsNotJudged(t *testing.T) {
	got, err := judged(t, t.TempDir(), ended(observe.Exit{Ending: observe.TimedOut}), Judge{Command: `echo '{"score": 5}'`})
	if err != nil || *got.Score != 0 || got.Label() != "fail" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestHumanScoresBelongToOneOutput(t *testing.T) {
	dir, person := t.TempDir(), Judge{Human: true}
	got, err := judged(t, dir, printed("hello"), person)
	if err != nil || got.Score != nil || got.Label() == "pass" || !got.Failures[0].Unscored() {
		t.Fatalf("without a score: %+v, %v", got, err)
	}
	fingerprint := regexp.MustCompile(`[0-9a-f]{16}`).FindString(got.Failures[0].Actual)
	write := func(format string) {
		if err := os.WriteFile(filepath.Join(dir, "scores.yaml"), fmt.Appendf(nil, format, fingerprint), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, form := range []string{"greet: {%s: 4.5}", "greet:\n  %s: {score: 4.5, reason: warm}"} {
		write(form)
		if got, err := judged(t, dir, printed("hello"), person); err != nil || got.Score == nil || *got.Score != 4.5 {
			t.Errorf("with %q: %+v, %v", form, got, err)
		}
	}
	if got, _ := judged(t, dir, printed("hello!"), person); got.Score != nil {
		t.Error("a changed output kept its score")
	}
	for _, form := range []string{"greet: {%s: 6}", "greet: {%s: NaN}", "greet: %s", "[%s]", "greet: {%s: {scor: 1}}", "greet: {%s: 1, %[1]s: 2}", "{%s"} {
		write(form)
		if _, err := judged(t, dir, printed("hello"), person); err == nil || !strings.HasPrefix(err.Error(), "scores.yaml") {
			t.Errorf("with %q: %v", form, err)
		}
	}
}
