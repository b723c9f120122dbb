package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// browser drives one tab of headless Chromium over its DevTools pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	lastID   int
	loaded   bool
}

func startBrowser(t *testing.T) *browser {
	var path string
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, _ = exec.LookPath(name); path != "" {
			break
		}
	}
	if path == "" {
		t.Skip("Chromium is not on PATH; set CHROMIUM to name it")
	}
	profile := t.TempDir()
	cmd := exec.Command(path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--window-size=1280,900",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // As root it will not start otherwise.
	}
	theirIn, commands, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	replies, theirOut, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), "HOME="+profile), &log, 5*time.Second
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirIn, theirOut}, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirIn.Close()
	theirOut.Close()
	replies.SetReadDeadline(time.Now().Add(5 * time.Minute))
	stop := func() {
		if cmd.ProcessState == nil {
			syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			cmd.Wait()
		}
		commands.Close()
		replies.Close()
	}
	t.Cleanup(stop)

	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	fmt.Fprint(commands, `{"id": 0, "method": "Browser.getVersion"}`+"\x00")
	if _, err := b.replies.ReadBytes(0); err != nil {
		stop()
		t.Skipf("Chromium does not start here: %v\n%s", err, log.String())
	}
	var target, attached struct{ TargetID, SessionID string }
	b.call("Target.createTarget", `{"url": "about:blank"}`, &target)
	b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, target.TargetID), &attached)
	b.session = attached.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", "{}", nil)
	}
	return b
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

// next reads a message, and fails the test on any sign of trouble in the page.
func (b *browser) next() message {
	b.t.Helper()
	data, err := b.replies.ReadBytes(0)
	if err != nil {
		b.t.Fatalf("reading from Chromium: %v", err)
	}
	var m message
	if err := json.Unmarshal(data[:len(data)-1], &m); err != nil {
		b.t.Fatal(err)
	}
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Runtime.exceptionThrown", "Page.javascriptDialogOpening", "Log.entryAdded":
		// The log also has remarks on performance, which a busy machine provokes.
		if !strings.Contains(string(m.Params), `"source":"violation"`) {
			b.t.Errorf("%s: %s", m.Method, m.Params)
		}
	case "Network.requestWillBeSent":
		if !strings.Contains(string(m.Params), `"type":"Document"`) && !strings.Contains(string(m.Params), `"url":"data:`) {
			b.t.Errorf("the page fetched something: %s", m.Params)
		}
	}
	return m
}

func (b *browser) call(method, params string, result any) {
	b.t.Helper()
	b.lastID++
	session := ""
	if b.session != "" {
		session = fmt.Sprintf(`, "sessionId": %q`, b.session)
	}
	fmt.Fprintf(b.commands, `{"id": %d, "method": %q, "params": %s%s}`+"\x00", b.lastID, method, params, session)
	m := b.next()
	for m.ID != b.lastID {
		m = b.next()
	}
	if m.Error != nil {
		b.t.Fatalf("%s: %s", method, m.Error)
	}
	if result != nil {
		if err := json.Unmarshal(m.Result, result); err != nil {
			b.t.Fatal(err)
		}
	}
}

// open shows the report of d, and makes t the test that the page's faults fail.
func (b *browser) open(t *testing.T, d *Document, fragment string) {
	b.t, b.loaded = t, false
	b.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, "file://"+saved(t, "report.html", render(t, HTML, d))+fragment), nil)
	for !b.loaded {
		b.next()
	}
}

// eval returns the value of a script as text. In it, all(selector) gives the
// texts of the matching elements, and one(selector) the first element. back() moves in the
// history and gives the new fragment, and settled() waits for the page to be drawn.
func (b *browser) eval(script string) string {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", fmt.Sprintf(`{"awaitPromise": true, "expression": %q}`, `(async () => {
		const one = (s) => document.querySelector(s), all = (s) => [...document.querySelectorAll(s)].map((e) => e.textContent);
		const settled = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
		const back = (by = -1) => new Promise((done) => (addEventListener("popstate", () => done(location.hash), { once: true }), history.go(by)));
		return String(`+script+`) })()`), &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", script, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

func (b *browser) expect(script, want string) {
	b.t.Helper()
	if got := b.eval(script); got != want {
		b.t.Errorf("%s is %q, want %q", script, got, want)
	}
}

// press types keys: single characters, or names such as "Enter".
func (b *browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		text := ""
		if len(key) == 1 {
			text = key
		}
		b.call("Input.dispatchKeyEvent", fmt.Sprintf(`{"type": "keyDown", "key": %q, "text": %q}`, key, text), nil)
	}
}
