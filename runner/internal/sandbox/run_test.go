package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRoot(t testing.TB) *Root {
	t.Helper()
	root, err := NewRoot()
	must(t, err)
	t.Cleanup(func() { must(t, root.Close()) })
	return root
}

func newBox(t testing.TB) *Box {
	t.Helper()
	b, err := newRoot(t).Box("test", Options{})
	must(t, err)
	return b
}

func script(b *Box, text string) Spec {
	return Spec{
		Path: "/bin/sh", Args: []string{"sh", "-c", text}, Timeout: time.Minute,
		Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.Home, "TMPDIR=" + b.Tmp},
	}
}

func text(t testing.TB, blob observe.Blob) string {
	t.Helper()
	data, err := blob.Bytes()
	must(t, err)
	return string(data)
}

// succeed returns the trimmed output of a launch that must exit 0.
func succeed(t testing.TB, b *Box, spec Spec) string {
	t.Helper()
	out, err := b.Run(context.Background(), spec)
	must(t, err)
	if out.Exit != (observe.Exit{}) {
		t.Fatalf("%q: exit %v: %s", spec.Args, out.Exit, text(t, out.Stderr))
	}
	return strings.TrimSpace(text(t, out.Stdout))
}

func sh(t testing.TB, b *Box, text string) string {
	t.Helper()
	return succeed(t, b, script(b, text))
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("needs %s", name)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func running(t *testing.T, pid string) bool {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(pid))
	must(t, err)
	// An orphan that nobody reaps, as in some containers, stays a zombie.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(n) + "/stat")
	return unix.Kill(n, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func TestRun(t *testing.T) {
	all := cases.TTY{Stdin: true, Stdout: true, Stderr: true}
	large := strings.Repeat("0123456789abcde\n", 200_000)
	longLine := strings.Repeat("x", 10_000)
	tests := []struct {
		reason, script string
		spec           Spec
		stdin          string
		exit           string
		stdout, stderr string
	}{
		{reason: "streams stay apart", script: "echo a; echo b >&2; exit 3", exit: "3", stdout: "a\n", stderr: "b\n"},
		{reason: "a signal is not exit 128+n", script: "kill -TERM $$", exit: "signal SIGTERM"},
		{reason: "stdin is empty by default", script: "cat", exit: "0"},
		{reason: "small input", script: "cat", stdin: "a\x00\xff", exit: "0", stdout: "a\x00\xff"},
		{reason: "input and output larger than a pipe", script: "cat", stdin: large, exit: "0", stdout: large},
		{reason: "input need not be read", script: "true", stdin: large, exit: "0"},
		{reason: "the umask is fixed", script: "umask", exit: "0", stdout: "0022\n"},
		{reason: "a background child cannot stall the step", script: "sleep 600 & echo a", exit: "0", stdout: "a\n"},
		{reason: "closed streams do not end the step", script: "exec >&- 2>&-; sleep 0.05; exit 4", exit: "4"},
		{reason: "an orphan is reaped while the step runs", script: `p=$(sleep 0.02 >&- & echo $!); while kill -0 $p 2>&-; do sleep 0.01; done`, exit: "0"},
		{reason: "a timeout keeps partial output", script: "echo a; sleep 600", spec: Spec{Timeout: time.Second}, exit: "timeout", stdout: "a\n"},
		{reason: "endless output meets the limit", script: "yes", spec: Spec{OutputLimit: 6}, exit: "limit output_bytes", stdout: "y\ny\ny\n"},
		{reason: "the limit holds for a program that has exited", script: "printf abc >&2", spec: Spec{OutputLimit: 2}, exit: "limit output_bytes", stderr: "ab"},
		{reason: "output may reach the limit", script: "printf ab", spec: Spec{OutputLimit: 2}, exit: "0", stdout: "ab"},
		{reason: "stdout's reader has gone", script: "echo a", spec: Spec{CloseStdout: true}, exit: "signal SIGPIPE"},
		{reason: "a signal after a time", script: "exec sleep 600", spec: Spec{Signal: &cases.Signal{Name: "SIGINT", After: 20 * time.Millisecond}}, exit: "signal SIGINT"},
		{
			reason: "a signal on output that is split across writes", script: "trap 'exit 7' USR1; printf rea; sleep 0.02; printf dy; while :; do :; done",
			spec: Spec{Signal: &cases.Signal{Name: "SIGUSR1", On: "ready"}}, exit: "7", stdout: "ready",
		},
		{reason: "the supervisor outlasts a polite signal", script: "kill $PPID; kill -INT $PPID; echo a", exit: "0", stdout: "a\n"},
		{
			reason: "terminals are 80x24, apart, and do not translate or echo", script: "test -t 0 -a -t 1 -a -t 2 && stty size; cat; echo e >&2",
			spec: Spec{TTY: all}, stdin: "a\r\nb", exit: "0", stdout: "24 80\na\r\nb", stderr: "e\n",
		},
		{reason: "only the named stream is a terminal", script: "test -t 1 -a ! -t 0 -a ! -t 2", spec: Spec{TTY: cases.TTY{Stdout: true}}, exit: "0"},
		{reason: "closing a terminal does not hang it up", script: "exec >&-; sleep 0.1; echo a >/dev/tty", spec: Spec{TTY: cases.TTY{Stdout: true}}, exit: "0", stdout: "a\n"},
		{reason: "every reader of a terminal meets its end", script: "cat; cat; cat", spec: Spec{TTY: all}, exit: "0"},
		{
			reason: "a line editor gets its input, and then one Ctrl-D", script: "stty -icanon; dd bs=1 count=3 2>/dev/null | od -An -c | tr -d ' '",
			spec: Spec{TTY: all}, stdin: "a\n", exit: "0", stdout: "a\\n004\n",
		},
		{reason: "input that is read late is not lost", script: "sleep 0.1; cat", spec: Spec{TTY: all}, stdin: "a\nb\n", exit: "0", stdout: "a\nb\n"},
		{reason: "a terminal loses nothing of a long line", script: "cat", spec: Spec{TTY: all}, stdin: longLine + "\n" + longLine, exit: "0", stdout: longLine + "\n" + longLine},
		{reason: "a prompt on /dev/tty is not lost", script: "echo p >/dev/tty; echo e >&2", spec: Spec{TTY: cases.TTY{Stdin: true}}, exit: "0", stderr: "e\np\n"},
	}
	b := newBox(t)
	for _, test := range tests {
		t.Run(test.reason, func(t *testing.T) {
			spec, base := test.spec, script(b, test.script)
			spec.Path, spec.Args, spec.Env, spec.Store = base.Path, base.Args, base.Env, new(observe.Store)
			defer spec.Store.Close()
			if spec.Timeout == 0 {
				spec.Timeout = base.Timeout
			}
			if test.stdin != "" {
				spec.Stdin = strings.NewReader(test.stdin)
			}
			out, err := b.Run(t.Context(), spec)
			must(t, err)
			if stdout, stderr := text(t, out.Stdout), text(t, out.Stderr); out.Exit.String() != test.exit || stdout != test.stdout || stderr != test.stderr {
				t.Errorf("got %v %.80q %.80q, want %s %.80q %.80q", out.Exit, stdout, stderr, test.exit, test.stdout, test.stderr)
			}
			must(t, b.Reset())
		})
	}
}

func TestRunNamesTheProcess(t *testing.T) {
	b := newBox(t)
	out, err := b.Run(t.Context(), script(b, "echo $$"))
	must(t, err)
	if got := strings.TrimSpace(text(t, out.Stdout)); got != strconv.Itoa(out.PIDs[0]) {
		t.Errorf("the program is %s, and PIDs %v", got, out.PIDs)
	}
}

func TestStartErrors(t *testing.T) {
	tests := []struct {
		reason, content string
		mode            uint32
		argument, want  string
	}{
		{reason: "missing interpreter", content: "#!/no/such/shell -e\n", mode: 0o755, want: `interpreter "/no/such/shell" does not exist`},
		{reason: "saved on Windows", content: "#!/bin/sh\r\n", mode: 0o755, want: "CRLF"},
		{reason: "no execute bit", content: "#!/bin/sh\n", mode: 0o644, want: "chmod +x"},
		{reason: "no #! line", content: "echo a\n", mode: 0o755, want: "#!/bin/sh"},
		{reason: "NUL cannot be passed", content: "#!/bin/sh\n", mode: 0o755, argument: "a\x00", want: "NUL"},
		{reason: "a huge argument", content: "#!/bin/sh\n", mode: 0o755, argument: strings.Repeat("a", 4<<20), want: "too long"},
	}
	b := newBox(t)
	for _, test := range tests {
		must(t, b.Put("program", strings.NewReader(test.content), &test.mode))
		_, err := b.Run(t.Context(), Spec{Path: filepath.Join(b.Cwd, "program"), Args: []string{"program", test.argument}})
		if _, ok := errors.AsType[*StartError](err); !ok || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want a StartError with %q", test.reason, err, test.want)
		}
	}
	for _, path := range []string{"/no/such/program", "no-such-program", b.Cwd} {
		_, err := b.Start(t.Context(), Spec{Path: path}, true)
		if _, ok := errors.AsType[*StartError](err); !ok {
			t.Errorf("%s: got %v, want a StartError", path, err)
		}
	}
}

func TestBusyExecutableIsRetried(t *testing.T) {
	b := newBox(t)
	sh(t, b, "true")
	file, err := os.OpenFile(filepath.Join(b.Bin, "program"), os.O_CREATE|os.O_WRONLY, 0o755)
	must(t, err)
	_, err = file.WriteString("#!/bin/sh\necho ran\n")
	must(t, err)
	time.AfterFunc(30*time.Millisecond, func() { file.Close() })
	if got := succeed(t, b, Spec{Path: "program", Env: []string{"PATH=" + b.Bin}}); got != "ran" {
		t.Errorf("got %q", got)
	}
}

func TestUnreadableInputIsAnError(t *testing.T) {
	b, broken := newBox(t), errors.New("broken disk")
	for _, size := range []int{1, 100_000} {
		spec := script(b, "cat")
		spec.Stdin = io.MultiReader(strings.NewReader(strings.Repeat("a", size)), iotest.ErrReader(broken))
		if _, err := b.Run(t.Context(), spec); !errors.Is(err, broken) {
			t.Errorf("after %d bytes: got %v", size, err)
		}
	}
}

func TestCancelKillsTheStep(t *testing.T) {
	b := newBox(t)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := b.Run(ctx, script(b, "sleep 600 & echo $! >pid; wait"))
		result <- err
	}()
	var pid []byte
	eventually(t, "the child starts", func() bool {
		pid, _ = os.ReadFile(filepath.Join(b.Cwd, "pid"))
		return len(pid) > 0
	})
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if running(t, string(pid)) {
		t.Error("the child survived")
	}
	sh(t, b, ": a cleanup still runs")
}

func TestLeftoverMayGoOnLogging(t *testing.T) {
	b := newBox(t)
	sh(t, b, "(until test -e go; do sleep 0.01; done; head -c 300000 /dev/zero && touch logged) &")
	sh(t, b, "touch go; until test -e logged; do sleep 0.01; done")
}

func TestInteractiveProcess(t *testing.T) {
	b := newBox(t)
	p, err := b.Start(t.Context(), script(b, "echo log >&2; cat; exit 5"), true)
	must(t, err)
	defer p.Stop(0)
	sh(t, b, ": runs alongside")
	_, err = io.WriteString(p.Stdin, "ping")
	must(t, errors.Join(err, p.Stdin.Close()))
	reply, err := io.ReadAll(p.Stdout)
	must(t, err)
	if string(reply) != "ping" || p.Exit().Code != 5 || p.Log() != "log\n" || p.Err() != nil {
		t.Errorf("got %q, exit %v, log %q, %v", reply, p.Exit(), p.Log(), p.Err())
	}
}

func TestStop(t *testing.T) {
	tests := []struct {
		reason, script string
		grace          time.Duration
		exit, log      string
	}{
		{"a server may shut down", "trap 'echo bye; exit 0' TERM; echo up; while :; do :; done", time.Minute, "0", "up\nbye\n"},
		{"so may one behind a wrapper", `sh -c "trap 'sleep 0.3; echo bye; exit' TERM; echo up; while :; do :; done"; :`, time.Minute, "signal SIGTERM", "up\nbye\n"},
		{"one that will not is killed", "trap '' TERM; echo up; sleep 600", 20 * time.Millisecond, "signal SIGKILL", "up\n"},
	}
	b := newBox(t)
	for _, test := range tests {
		p, err := b.Start(t.Context(), script(b, test.script), false)
		must(t, err)
		eventually(t, "the server is up", func() bool { return p.Log() != "" })
		p.Stop(test.grace)
		p.Stop(test.grace)
		if p.Exit().String() != test.exit || p.Log() != test.log {
			t.Errorf("%s: got %v %q", test.reason, p.Exit(), p.Log())
		}
	}
}

func TestResetEndsAServer(t *testing.T) {
	b := newBox(t)
	p, err := b.Start(t.Context(), script(b, "sleep 600"), false)
	must(t, err)
	sh(t, b, "true")
	must(t, b.Reset())
	if running(t, strconv.Itoa(p.PID())) || p.Exit().Detail != "SIGKILL" {
		t.Errorf("the server outlived Reset: %v", p.Exit())
	}
}
