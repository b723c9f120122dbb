package stub

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The hosts here are under .test, which never resolves: only the stub can answer.

const python = `
import sys, urllib.request
request = urllib.request.Request(sys.argv[1], b'{"a": 1}', {"Content-Type": "application/json"})
print(urllib.request.urlopen(request).read().decode(), end="")
`

const nodeFetch = `
fetch(process.argv[1], {method: "POST", body: '{"a":1}', headers: {"content-type": "application/json"}})
  .then((reply) => reply.text()).then((text) => process.stdout.write(text));
`

// Node reads the proxy variables only from 22.21 on, so this opens the tunnel itself.
const nodeTunnel = `
const target = new URL(process.argv[1]), proxy = new URL(process.env.HTTPS_PROXY);
require("http").request({host: proxy.hostname, port: proxy.port, method: "CONNECT", path: target.host + ":443", agent: new (require("http").Agent)()})
  .on("connect", (_, socket) => {
    const createConnection = () => require("tls").connect({socket, servername: target.host});
    require("https").request(target, {method: "POST", createConnection, defaultPort: 443, headers: {"content-type": "application/json"}},
      (reply) => reply.pipe(process.stdout)).end('{"a":1}');
  }).end();
`

func TestOtherClients(t *testing.T) {
	t.Parallel()
	curl := func(flags ...string) []string {
		return append([]string{"curl", "-q", "-sS", "-H", "Content-Type: application/json", "-d", `{"a":1}`}, flags...)
	}
	for _, tc := range []struct {
		reason  string
		command []string
		// url has "@" for the stub's address.
		url, origin string
	}{
		{"curl calls the stub through itself", curl(), "http://@/n", ""},
		{"curl asks for an upgrade", curl("--http2", "--noproxy", "*"), "http://@/n", ""},
		{"curl in clear HTTP/2", curl("--http2-prior-knowledge", "--noproxy", "*"), "http://@/n", ""},
		{"curl over TLS", curl("--noproxy", "*"), "https://@/n", ""},
		{"curl through the proxy", curl(), "http://API.test:80/n", "http://api.test"},
		{"curl through a tunnel without TLS", curl("--proxytunnel"), "http://api.test:8080/n", "http://api.test:8080"},
		{"curl through a tunnel", curl(), "https://api.test/n", "https://api.test"},
		{"curl through a tunnel in HTTP/1.1", curl("--http1.1"), "https://api.test:8443/n", "https://api.test:8443"},
		{"Python through the proxy", []string{"python3", "-c", python}, "http://api.test/n", "http://api.test"},
		{"Python through a tunnel", []string{"python3", "-c", python}, "https://api.test/n", "https://api.test"},
		{"Node", []string{"node", "--no-warnings", "-e", nodeFetch}, "http://@/n", ""},
		{"Node over TLS", []string{"node", "--no-warnings", "-e", nodeFetch}, "https://@/n", ""},
		{"Node through a tunnel", []string{"node", "--no-warnings", "-e", nodeTunnel}, "https://api.test/n", "https://api.test"},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(tc.command[0]); err != nil {
				t.Skipf("%s is not installed", tc.command[0])
			}
			authority, err := NewAuthority()
			if err != nil {
				t.Fatal(err)
			}
			caFile := filepath.Join(t.TempDir(), "ca.pem")
			if err := os.WriteFile(caFile, authority.PEM(), 0o644); err != nil {
				t.Fatal(err)
			}
			f := begin(t, Config{Proxy: true, Routes: []Route{{Match: "POST /n", Reply: Reply{JSON: `["${{ json.a }}"]`}}}}, Options{Authority: authority})
			cmd := exec.CommandContext(t.Context(), tc.command[0], append(tc.command[1:], strings.Replace(tc.url, "@", f.addr, 1))...)
			cmd.Env = append(ProxyEnv(f.url, caFile), "PATH="+os.Getenv("PATH"), "HOME="+os.Getenv("HOME"))
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			equal(t, string(output), "[1]")
			equal(t, f.traffic(), []string{"POST " + tc.origin + `/n {"a":1}`})
		})
	}
}

func TestProxyRoutesByHost(t *testing.T) {
	f := begin(t, Config{Proxy: true, Routes: []Route{
		{Match: "GET https://a.test/n", Reply: Reply{Body: "secure a"}},
		{Match: "GET a.test/n", Reply: Reply{Body: "a"}},
		{Match: "GET b.test:8443/n", Reply: Reply{Body: "b"}},
	}}, Options{})
	client, _ := f.client("tls-http1")
	transport := client.Transport.(*http.Transport)
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: f.addr})
	for origin, want := range map[string]string{"https://a.test": "secure a", "http://a.test:81": "a", "https://b.test:8443": "b", "https://b.test": noReply[4:]} {
		_, body := roundTrip(t, client, newRequest(t, origin, "GET /n"))
		equal(t, body, want)
		equal(t, f.traffic(), []string{"GET " + origin + "/n"})
	}

	// A port that ignores the variables for trust must not look like one that made no call.
	transport.TLSClientConfig.RootCAs = serveRoutes(t).trust().RootCAs
	_, err := client.Get("https://c.test/")
	failsWith(t, err, "certificate")
	equal(t, f.traffic(), []string{"CONNECT https://c.test [TLS handshake failed]"})
}
