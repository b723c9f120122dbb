//go:build linux

package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

// The test binary plays these parts when it is started with one's name.
var parts = map[string]func(args []string) error{
	"doomed-run": playDoomedRun,
	"dial":       playClient,
	"serve":      playServer,
	"spoil": func(args []string) error {
		runtime.LockOSThread()
		signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGPIPE, unix.SIGTSTP, unix.SIGTTOU, unix.SIGUSR1)
		unix.Umask(0o077)
		blocked := unix.Sigset_t{}
		blocked.Val[0] = 1<<(unix.SIGUSR2-1) | 1<<(unix.SIGTERM-1)
		return errors.Join(unix.Dup2(2, 9), unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil), syscall.Exec(os.Args[0], append(os.Args[:1:1], args...), os.Environ()))
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && parts[os.Args[1]] != nil {
		if err := parts[os.Args[1]](os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	os.Exit(m.Run())
}

func self(t *testing.T) string {
	path, err := os.Executable()
	must(t, err)
	return path
}

// playDoomedRun prints its root and the pids of a daemon and a running step.
func playDoomedRun([]string) error {
	root, err := NewRoot()
	if err != nil {
		return err
	}
	b, err := root.Box("doomed", Options{})
	if err != nil {
		return err
	}
	p, err := b.Start(context.Background(), script(b, "setsid sleep 600 & echo "+root.dir+" $! $$; sleep 600"), true)
	if err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, p.Stdout)
	return err
}

func playClient(args []string) error {
	conn, err := net.Dial(args[0], args[1])
	if err == nil {
		_, err = io.Copy(os.Stdout, conn)
	}
	return err
}

func playServer(args []string) error {
	l, err := net.Listen("tcp", args[0])
	if err == nil {
		fmt.Println("up")
		greet(l)
	}
	return err
}

func greet(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		io.WriteString(conn, "hello")
		conn.Close()
	}
}

// rerun runs the tests that match pattern in a new process, through prepare.
func rerun(t *testing.T, pattern string, prepare func(*exec.Cmd)) {
	t.Helper()
	if os.Getenv("RERUN") != "" {
		t.Skip("this is the rerun")
	}
	cmd := exec.Command(self(t), "-test.run", pattern, "-test.v")
	cmd.Env = append(os.Environ(), "RERUN=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=")
	prepare(cmd)
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		t.Skipf("cannot set up the process: %v", err)
	}
	if err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestAsOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("all tests already run as one")
	}
	t.Parallel()
	dir, err := os.MkdirTemp("", "ordinary-")
	must(t, err)
	defer os.RemoveAll(dir)
	binary, err := os.ReadFile(self(t))
	must(t, errors.Join(err, os.Chmod(dir, 0o777), os.WriteFile(filepath.Join(dir, "test"), binary, 0o755)))
	rerun(t, "TestSnapshotAndReset|TestCopyTree|TestConfined", func(cmd *exec.Cmd) {
		cmd.Path, cmd.Dir, cmd.Env = filepath.Join(dir, "test"), dir, append(cmd.Env, "TMPDIR="+dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 54321, Gid: 54321}}
	})
}

func TestLaunchInheritsNothing(t *testing.T) {
	b := newBox(t)
	status := script(b, "")
	status.Path, status.Args = "grep", []string{"grep", "-E", "^(Sig(Blk|Ign)|Umask)", "/proc/self/status"}
	if got, want := strings.Join(strings.Fields(succeed(t, b, status)), " "), "Umask: 0022 SigBlk: 0000000000000000 SigIgn: 0000000000000000"; got != want {
		t.Errorf("got %s", got)
	}
	// 3 is the folder that ls reads.
	if got := strings.Fields(sh(t, b, "exec ls /proc/self/fd")); strings.Join(got, "") != "0123" {
		t.Errorf("descriptors: %v", got)
	}
	if got := strings.Fields(sh(t, b, "cut -d' ' -f1,6 /proc/$$/stat /proc/$PPID/stat")); got[0] != got[1] || got[2] != got[3] {
		t.Errorf("the side and the supervisor must each lead a session: %v", got)
	}
}

func TestLaunchInheritsNothingFromASpoiledCaller(t *testing.T) {
	rerun(t, "TestLaunchInheritsNothing$|TestPut", func(cmd *exec.Cmd) { cmd.Args = slices.Insert(cmd.Args, 1, "spoil") })
}

func TestNothingOutlivesReset(t *testing.T) {
	need(t, "setsid")
	b := newBox(t)
	for reason, daemon := range map[string]string{
		"a daemon in its own session":            "setsid sleep 600",
		"one that has stopped":                   "setsid sh -c 'kill -STOP $$'",
		"a loop that forks and exits":            "sh -c 'hop() { hop & }; hop'",
		"one that changes its session each time": `export HOP='setsid sh -c "$HOP" &'; sh -c "$HOP"`,
	} {
		// Whatever survives holds the FIFO open.
		fifo := filepath.Join(t.TempDir(), "fifo")
		must(t, unix.Mkfifo(fifo, 0o600))
		fd, err := unix.Open(fifo, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		must(t, err)
		sh(t, b, "exec >"+fifo+" 2>&1; "+daemon+" &")
		if _, err := unix.Read(fd, make([]byte, 1)); err != unix.EAGAIN {
			t.Errorf("%s: it did not outlive its step: %v", reason, err)
		}
		must(t, b.Reset())
		if n, err := unix.Read(fd, make([]byte, 1)); n != 0 || err != nil {
			t.Errorf("%s: it outlived Reset", reason)
		}
		unix.Close(fd)
	}
}

func TestTimeoutSparesEarlierSteps(t *testing.T) {
	need(t, "setsid")
	const daemons = "exec 2>&-; sleep 600 >&- & echo $!; (setsid sleep 600 >&- & echo $!)"
	b := newBox(t)
	earlier := strings.Fields(sh(t, b, daemons))
	spec := script(b, daemons+"; sleep 600")
	spec.Timeout = time.Second
	out, err := b.Run(t.Context(), spec)
	must(t, err)
	own := strings.Fields(text(t, out.Stdout))
	if out.Exit.Ending != observe.TimedOut || len(own) != 2 {
		t.Fatalf("got %v, %v", out.Exit, own)
	}
	for i := range own {
		if running(t, own[i]) || !running(t, earlier[i]) {
			t.Errorf("daemon %d: the step's runs: %t; the earlier one runs: %t", i, running(t, own[i]), running(t, earlier[i]))
		}
	}
}

func TestBoxRecoversFromAKilledSupervisor(t *testing.T) {
	need(t, "setsid")
	b := newBox(t)
	_, err := b.Run(t.Context(), script(b, "setsid sleep 600 & echo $! >pid; kill -KILL $PPID; sleep 600"))
	if err == nil || !strings.Contains(err.Error(), "supervisor") {
		t.Fatalf("got %v", err)
	}
	if running(t, sh(t, b, "cat pid")) {
		t.Error("the daemon survived")
	}
	must(t, b.Reset())
}

func TestKilledRunLeavesNothing(t *testing.T) {
	need(t, "setsid")
	t.Setenv("TMPDIR", t.TempDir())
	lookalike := filepath.Join(os.TempDir(), "lockstep-20240101")
	must(t, os.Mkdir(lookalike, 0o700))
	cmd := exec.Command(self(t), "doomed-run")
	stdout, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	defer cmd.Process.Kill()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	fields := strings.Fields(line)
	root, daemon, step := fields[0], fields[1], fields[2]

	newRoot(t)
	if _, err := os.Stat(root); err != nil || !running(t, step) {
		t.Fatalf("a live run was disturbed: %v", err)
	}
	must(t, cmd.Process.Kill())
	cmd.Wait()
	eventually(t, "the sides die", func() bool { return !running(t, daemon) && !running(t, step) })
	newRoot(t)
	if _, err := os.Stat(root); err == nil {
		t.Error("the stale root is still there")
	}
	if _, err := os.Stat(lookalike); err != nil {
		t.Errorf("a folder that is no root was removed: %v", err)
	}
}

func TestTooManyOpenFilesIsAnError(t *testing.T) {
	b := newBox(t)
	sh(t, b, "true")
	var limit unix.Rlimit
	pid := b.plainClient.cmd.Process.Pid
	must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &limit))
	must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 6, Max: limit.Max}, nil))
	if _, err := b.Run(t.Context(), script(b, "true")); err == nil || !strings.Contains(err.Error(), "too many open files") {
		t.Errorf("got %v", err)
	}
	must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &limit, nil))
	sh(t, b, "true")
}

// TestOwnMounts needs a mount namespace, which it gets by running itself again.
func TestOwnMounts(t *testing.T) {
	if os.Getenv("RERUN") == "" {
		if err := CanConfine(""); err != nil {
			t.Skip(err)
		}
		rerun(t, "TestOwnMounts", func(cmd *exec.Cmd) {
			cmd.SysProcAttr = &syscall.SysProcAttr{}
			must(t, isolate(cmd.SysProcAttr, confined))
			cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, unix.CAP_SYS_RESOURCE)
		})
		return
	}
	disk, outside := t.TempDir(), t.TempDir()
	must(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { unix.Unmount(disk, unix.MNT_DETACH) })
	t.Setenv("TMPDIR", disk)
	b := newBox(t)

	if _, err := b.Run(t.Context(), script(b, "head -c 2000000 /dev/zero >big")); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("a full disk: got %v", err)
	}
	must(t, b.Reset())
	if _, err := b.Run(t.Context(), script(b, "head -c 2000000 /dev/zero >big; rm big")); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("a disk that was full for a moment: got %v", err)
	}
	if _, err := b.Run(t.Context(), script(b, "head -c 1 /dev/zero >/dev/full")); err != nil {
		t.Errorf("a case about a failed write: got %v", err)
	}

	// The limit is this process's own, since the test has run itself again.
	outOfFiles := script(b, "echo 'open x: Too many open files' >&2")
	var files unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	if _, err := b.Run(t.Context(), outOfFiles); err != nil && files.Cur >= plentyOfFiles {
		t.Errorf("a complaint under an ample limit: got %v", err)
	}
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 100, Max: 100}))
	if _, err := b.Run(t.Context(), outOfFiles); !errors.Is(err, unix.EMFILE) {
		t.Errorf("a complaint under a low limit: got %v", err)
	}

	mounted := filepath.Join(b.Cwd, "m")
	must(t, errors.Join(os.WriteFile(filepath.Join(outside, "f"), nil, 0o600), os.Mkdir(mounted, 0o700), unix.Mount(outside, mounted, "", unix.MS_BIND, "")))
	err := b.Reset()
	if _, statErr := os.Stat(filepath.Join(outside, "f")); err == nil || statErr != nil {
		t.Errorf("Reset must stop at a mount: got %v, %v", err, statErr)
	}
	must(t, unix.Unmount(mounted, 0))

	// This limit belongs to the test's own user namespace.
	if os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0) == nil {
		if err := CanConfine(""); err == nil || !strings.Contains(err.Error(), "user.max_user_namespaces") {
			t.Errorf("a kernel that forbids namespaces: got %v", err)
		}
	}
}

func TestPortIsClaimedUntilTheBoxCloses(t *testing.T) {
	b := newBox(t)
	port, err := b.FreePort()
	must(t, err)
	// As another process would find it.
	claimedPorts.Delete(port)
	if _, err := claimPort(port); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("claimed twice: %v", err)
	}
	must(t, b.Close())
	eventually(t, "the port is free again", func() bool {
		claim, err := claimPort(port)
		claim.release()
		return err == nil
	})
}
