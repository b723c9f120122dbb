package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// This is no script, because it must skip where the kernel forbids namespaces.
func TestGoingAroundTheProxyIsNoticed(t *testing.T) {
	for _, program := range []string{"curl", "python3"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program, "is not installed")
		}
	}
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a confined side reached the host") }))
	defer host.Close()
	proxied := "curl -s " + host.URL + "/a"
	direct := proxied + "; curl -s --noproxy '*' " + host.URL + "/b; true"
	// The server listens only after it has asked the proxy, so lockstep's first probes are refused.
	const serve = `; exec python3 -c 'import socketserver as s, http.server as h; s.TCPServer.allow_reuse_address = True; ` +
		`s.TCPServer(("127.0.0.1", ${{ port }}), h.SimpleHTTPRequestHandler).serve_forever()'`
	command := func(script string) string { return fmt.Sprintf("{command: [sh, -c, %q]}", script) }
	served := func(script string) string { return fmt.Sprintf("{serve: [sh, -c, %q]}", script+serve) }
	for _, row := range []struct {
		reason, oracle, candidate, step string
		notices                         int
	}{
		{"only the proxy", command(proxied), command("true; " + proxied), "args: []", 0},
		{"one request goes around it", command(proxied), command(direct), "args: []", 1},
		{"readiness probes", served(proxied), served("true; " + proxied), "request: GET /", 0},
		{"a server goes around it as it starts", served(proxied), served(direct), "request: GET /", 1},
	} {
		dir := t.TempDir()
		suite := fmt.Sprintf("oracle: %s\ncandidate: %s\ncases: [{id: c, %s, stub: {proxy: true, routes: [{match: /**, body: ok}]}}]\n", row.oracle, row.candidate, row.step)
		if err := os.WriteFile(filepath.Join(dir, "lockstep.yaml"), []byte(suite), 0o644); err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		code := execute(t.Context(), []string{"run", "--strict", "--confine", dir}, &out, &out)
		text := out.String()
		if strings.Contains(text, "--confine is not available") {
			t.Skip(text)
		}
		if code != row.notices || !strings.Contains(text, "1 same") || strings.Count(text, "case c: the candidate tried to connect") != row.notices || strings.Contains(text, "the oracle tried") {
			t.Errorf("%s: exit %d\n%s", row.reason, code, text)
		}
	}
}
