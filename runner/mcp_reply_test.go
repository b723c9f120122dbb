package runner_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/runner"
)

// scriptedMCP is a server that writes fixed lines, with the id of the call in place of @ID.
type scriptedMCP struct {
	// greeting answers the handshake. second answers a call that has a cursor, a state or
	// input, and first any other.
	greeting, first, second string
	// contentType, if set, makes first the whole body over HTTP. Otherwise each line is an event.
	contentType, sessionID string
	status                 int
	// encoding compresses the replies after the handshake, over HTTP.
	encoding string
}

const (
	mcpSession, mcpStateless = "2025-11-25", "2026-07-28"

	mcpServerInfo = `"serverInfo":{"name":"s","version":"1"}`
	mcpGreeting   = `"protocolVersion":"2025-11-25","capabilities":{"tools":{}},` + mcpServerInfo
	mcpDiscovery  = `"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}`
	mcpText       = `"content":[{"type":"text","text":"hi"}]`
	mcpElicit     = `{"method":"elicitation/create","params":{"mode":"form","message":"Sure?","requestedSchema":{"type":"object"}}}`
	mcpRoots      = `{"method":"roots/list","params":{}}`
)

func mcpResult(members string) string {
	return `{"jsonrpc":"2.0","id":@ID,"result":{` + members + "}}\n"
}

func mcpPage(cursor string, names ...string) string {
	var tools []string
	for _, name := range names {
		tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
	}
	if cursor != "" {
		cursor = `,"nextCursor":` + cursor
	}
	return mcpResult(`"tools":[` + strings.Join(tools, ",") + "]" + cursor)
}

var mcpContinues = regexp.MustCompile(`"(cursor|requestState|inputResponses)"`)

func (s scriptedMCP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var call struct {
		ID     json.RawMessage
		Method string
	}
	json.Unmarshal(body, &call)
	text, contentType := s.first, s.contentType
	w.Header().Set("Mcp-Session-Id", "one")
	switch {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case call.ID == nil || call.Method == "":
		w.WriteHeader(http.StatusAccepted)
		return
	case call.Method == "initialize" || call.Method == "server/discover":
		text, contentType, s.status = s.greeting, "", 0
	case mcpContinues.Match(body):
		text = s.second
	case s.sessionID != "":
		w.Header().Set("Mcp-Session-Id", s.sessionID)
	}
	if text = strings.ReplaceAll(text, "@ID", string(call.ID)); contentType == "" {
		text, contentType = regexp.MustCompile(`.+`).ReplaceAllString(text, "data: $0\n"), "text/event-stream"
	}
	w.Header().Set("Content-Type", contentType)
	if s.encoding != "" && call.Method != "initialize" {
		data, _ := rpcwire.Compress(s.encoding, []byte(text))
		text = string(data)
		w.Header().Set("Content-Encoding", s.encoding)
	}
	w.WriteHeader(cmp.Or(s.status, http.StatusOK))
	io.WriteString(w, text)
}

// script returns the server as a command. It ends after its last reply, so that no client waits.
func (s scriptedMCP) script(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range map[string]string{"greeting": s.greeting, "first": s.first, "second": s.second, "server.sh": `
while read -r line; do
	case $line in
	*'"method"'*'"id"'* | *'"id"'*'"method"'*) ;;
	*) continue ;;
	esac
	id=${line#*'"id":'}
	case $line in
	*'"initialize"'* | *server/discover*) reply=greeting ;;
	*'"cursor"'* | *'"requestState"'* | *'"inputResponses"'*) reply=second ;;
	*) reply=first ;;
	esac
	sed "s/@ID/${id%%[,\}]*}/" "${0%/*}/$reply"
	case $reply in
	first) [ -s "${0%/*}/second" ] || exit 0 ;;
	second) grep -q 'nextCursor":"\|input_required' "${0%/*}/second" || exit 0 ;;
	esac
done
`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "server.sh")
}

// askMCPClient returns all that the official client gives its caller, except the server's name
// and version.
func askMCPClient(t *testing.T, transport mcp.Transport, revision, method string) string {
	var mu sync.Mutex
	var asked []string
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			mu.Lock()
			defer mu.Unlock()
			asked = append(asked, r.Params.Message)
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		return "no session"
	}
	defer session.Close()
	greeting := *session.InitializeResult()
	if greeting.ServerInfo != nil {
		greeting.ServerInfo.Name, greeting.ServerInfo.Version = "", ""
	}
	seen := struct {
		Greeting mcp.InitializeResult
		Tools    []*mcp.Tool
		Result   *mcp.CallToolResult
		Asked    []string
		Error    string
	}{Greeting: greeting}
	if method == "tools/call" {
		if seen.Result, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "a"}); err == nil {
			delete(seen.Result.Meta, mcp.MetaKeyServerInfo)
		}
	} else {
		for tool, failure := range session.Tools(ctx, nil) {
			if seen.Tools, err = append(seen.Tools, tool), failure; len(seen.Tools) > 20 {
				break
			}
		}
	}
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		seen.Error = fmt.Sprint(wire.Code, wire.Message, string(wire.Data))
	} else if err != nil {
		seen.Error = "a failure"
	}
	mu.Lock()
	defer mu.Unlock()
	seen.Asked = slices.Sorted(slices.Values(asked))
	text, err := json.Marshal(seen)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

type mcpPair struct {
	name string
	a, b scriptedMCP
	same bool
	// stricter says why lockstep tells two servers apart that the Go client does not.
	stricter string
	// The defaults are 2025-11-25, tools/call and both transports.
	revision, method, only string
}

func mcpPairs() []mcpPair {
	hi := mcpResult(mcpText)
	greeting := func(old, text string) scriptedMCP {
		return scriptedMCP{greeting: strings.Replace(mcpResult(mcpGreeting), old, text, 1)}
	}
	reply := func(old, text string) scriptedMCP { return scriptedMCP{first: strings.Replace(hi, old, text, 1)} }
	before := func(line string) scriptedMCP { return scriptedMCP{first: line + "\n" + hi} }
	body := func(contentType, text string) scriptedMCP { return scriptedMCP{contentType: contentType, first: text} }
	pages := func(first, second string) scriptedMCP { return scriptedMCP{first: first, second: second} }
	round := func(members, second string) scriptedMCP {
		return scriptedMCP{first: mcpResult(`"resultType":"input_required",` + members), second: second}
	}
	named := func(name string) scriptedMCP {
		meta := `,"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"` + name + `","version":"1"}}`
		return scriptedMCP{greeting: mcpResult(mcpDiscovery + meta), first: mcpResult(mcpText + meta)}
	}
	const failure = `{"jsonrpc":"2.0","id":@ID,"error":{"code":-32602,"message":"no"}}` + "\n"
	const events, typeScript = "text/event-stream", "the TypeScript client refuses it"
	whole, asks := scriptedMCP{first: mcpPage("", "a", "b")}, round(`"inputRequests":{"k":`+mcpElicit+`},"requestState":"1"`, hi)
	return []mcpPair{
		{name: "equal", same: true},
		{name: "another name and version", b: greeting(`"s","version":"1"`, `"port","version":"2"`), same: true},
		{name: "a false setting", b: greeting(`"tools":{}`, `"tools":{"listChanged":false},"experimental":{}`), same: true},
		{name: "members in another order", a: greeting(`{"tools":{}}`, `{"tools":{},"logging":{}}`), b: greeting(`{"tools":{}}`, `{"logging":{},"tools":{}}`), same: true},
		{name: "no tools capability", b: greeting(`"tools":{}`, "")},
		{name: "a capability in upper case", b: greeting(`"tools"`, `"Tools"`)},
		{name: "a null capability", b: greeting(`"tools":{}`, `"tools":null`)},
		{name: "a setting", b: greeting(`"tools":{}`, `"tools":{"listChanged":true}`)},
		{name: "no capabilities", a: greeting(`"tools":{}`, ""), b: greeting(`"capabilities":{"tools":{}},`, "")},
		{name: "capabilities twice", b: greeting(`"capabilities"`, `"capabilities":{"logging":{}},"capabilities"`)},
		{name: "an announcement without jsonrpc", b: greeting("\n", "\n"+`{"method":"notifications/tools/list_changed"}`+"\n"), only: "stdio"},
		{name: "an older revision", b: greeting(mcpSession, "2025-06-18")},
		{name: "an unknown revision", b: greeting(mcpSession, "1.0")},
		{name: "no revision", b: greeting(`"protocolVersion":"2025-11-25",`, "")},
		{name: "instructions", b: greeting(`"serverInfo"`, `"instructions":"Be brief","serverInfo"`)},
		{name: "instructions that are no text", a: greeting(`"serverInfo"`, `"instructions":"1","serverInfo"`), b: greeting(`"serverInfo"`, `"instructions":1,"serverInfo"`)},
		{name: "a title", b: greeting(`"name"`, `"title":"Port","name"`)},
		{name: "a version that is a number", b: greeting(`"version":"1"`, `"version":1`)},
		{name: "no serverInfo", b: greeting(","+mcpServerInfo, "")},
		{name: "_meta in the handshake", b: greeting(`"serverInfo"`, `"_meta":{"a":1},"serverInfo"`)},
		{name: "a handshake without jsonrpc", b: greeting(`"jsonrpc":"2.0",`, "")},
		{name: "text before the handshake", b: greeting("{", "starting\n{")},
		{name: "a handshake in a batch", b: scriptedMCP{greeting: "[" + strings.TrimSpace(mcpResult(mcpGreeting)) + "]\n"}, only: "http"},

		{name: "another result", b: reply("hi", "ho")},
		{name: "an id spelled otherwise", b: reply("@ID", "@ID.0"), same: true},
		{name: "an id as text", b: reply("@ID", `"@ID"`)},
		{name: "a reply without jsonrpc", b: reply(`"jsonrpc":"2.0",`, "")},
		{name: "a reply in a batch", b: scriptedMCP{first: "[" + strings.TrimSpace(hi) + "]\n"}, only: "http"},
		{name: "an error without an id", a: scriptedMCP{first: failure}, b: scriptedMCP{first: strings.Replace(failure, `"id":@ID,`, "", 1)}},
		{name: "a ping", b: before(`{"jsonrpc":"2.0","id":"p","method":"ping"}`), same: true, only: "http"},
		{name: "a ping without jsonrpc", b: before(`{"id":"p","method":"ping"}`)},
		{name: "a ping with an object for an id", b: before(`{"jsonrpc":"2.0","id":{},"method":"ping"}`)},
		{name: "a notification with an id", a: before(`{"jsonrpc":"2.0","method":"notifications/progress"}`),
			b: before(`{"jsonrpc":"2.0","id":7,"method":"notifications/progress"}`), only: "http", stricter: "a client with a handler does not call it"},
		{name: "CR LF", b: reply("\n", "\r\n"), same: true, only: "stdio"},
		{name: "a space at the end", b: reply("\n", " \n"), only: "stdio"},
		{name: "no line break", b: reply("\n", ""), only: "stdio", stricter: typeScript},

		{name: "JSON for events", b: body("application/json; charset=utf-8", hi), same: true, only: "http"},
		{name: "plain text", b: body("text/plain", hi), only: "http"},
		{name: "another JSON type", b: body("application/json-rpc+json", hi), only: "http"},
		{name: "status 202", b: scriptedMCP{contentType: "application/json", first: hi, status: 202}, only: "http", stricter: typeScript},
		{name: "compressed with gzip", b: scriptedMCP{contentType: "application/json", first: hi, encoding: "gzip"}, same: true, only: "http"},
		{name: "compressed with zstd", b: scriptedMCP{contentType: "application/json", first: hi, encoding: "zstd"}, only: "http"},
		{name: "compressed events", b: scriptedMCP{encoding: "br"}, only: "http"},
		{name: "status 500", b: scriptedMCP{contentType: "application/json", first: hi, status: 500}, only: "http"},
		{name: "another session id", b: scriptedMCP{sessionID: "two"}, only: "http"},
		{name: "comments and heartbeats", b: body(events, ": hi\n\nevent: beat\ndata: 1\n\nid: 1\ndata:\n\nevent: message\ndata: "+hi+"\n"), same: true, only: "http"},
		{name: "a reply as another event", b: body(events, "event: result\ndata: "+hi+"\n"), only: "http"},
		{name: "a line without a colon", b: body(events, "hello\ndata: "+hi+"\n"), only: "http"},
		{name: "an event that is no JSON", b: body(events, "data: hello\n\ndata: "+hi+"\n"), only: "http"},
		{name: "lines with CR", b: body(events, "event: message\rdata: "+strings.TrimSpace(hi)+"\r\r"), only: "http"},
		{name: "a byte order mark", b: body(events, "\ufeffdata: "+hi+"\n"), only: "http"},

		{name: "pages of another size", method: "tools/list", a: whole, b: pages(mcpPage(`"x"`, "a"), mcpPage("", "b")), same: true},
		{name: "other cursors", method: "tools/list", a: pages(mcpPage(`"x"`, "a"), mcpPage("", "b")), b: pages(mcpPage(`"y"`, "a"), mcpPage("", "b")), same: true},
		{name: "an empty page", method: "tools/list", a: whole, b: pages(mcpPage(`"x"`), mcpPage("", "a", "b")), same: true},
		{name: "a later page", method: "tools/list", a: pages(mcpPage(`"x"`, "a"), mcpPage("", "b")), b: pages(mcpPage(`"x"`, "a"), mcpPage("", "c"))},
		{name: "a page that fails", method: "tools/list", a: scriptedMCP{first: failure}, b: pages(mcpPage(`"x"`, "a"), failure)},
		{name: "a list without an end", method: "tools/list", a: whole, b: pages(mcpPage(`"x"`, "a"), mcpPage(`"x"`, "b"))},
		{name: "a cursor that is a number", method: "tools/list", a: whole, b: pages(mcpPage("2", "a", "b"), "")},
		{name: "a last cursor that is a number", method: "tools/list", a: whole, b: pages(mcpPage(`"x"`, "a"), mcpPage("2", "b"))},
		{name: "an empty cursor", method: "tools/list", revision: mcpStateless, a: whole, b: pages(mcpPage(`""`, "a"), mcpPage("", "b"))},

		{name: "stateless", revision: mcpStateless, same: true},
		{name: "stateless with another name", revision: mcpStateless, a: named("s"), b: named("port"), same: true},
		{name: "stateless without tools", revision: mcpStateless, b: scriptedMCP{greeting: mcpResult(strings.Replace(mcpDiscovery, `"tools":{}`, "", 1))}},
		{name: "an error with its status", revision: mcpStateless, a: scriptedMCP{first: failure}, b: scriptedMCP{contentType: "application/json", first: failure, status: 400}, same: true, only: "http"},
		{name: "an error with status 503", revision: mcpStateless, a: scriptedMCP{first: failure}, b: scriptedMCP{contentType: "application/json", first: failure, status: 503}, only: "http"},
		{name: "another state and key", revision: mcpStateless, a: asks, b: round(`"inputRequests":{"q":`+mcpElicit+`},"requestState":"2"`, hi), same: true},
		{name: "requests in another order", revision: mcpStateless, same: true,
			a: round(`"inputRequests":{"a":`+mcpElicit+`,"b":`+mcpRoots+"}", hi), b: round(`"inputRequests":{"a":`+mcpRoots+`,"b":`+mcpElicit+"}", hi)},
		{name: "another result after input", revision: mcpStateless, a: asks, b: scriptedMCP{first: asks.first, second: strings.Replace(hi, "hi", "ho", 1)}},
		{name: "another question", revision: mcpStateless, a: asks, b: scriptedMCP{first: strings.Replace(asks.first, "Sure?", "Really?", 1), second: hi}},
		{name: "no question", revision: mcpStateless, a: asks},
		{name: "a round with only a state", revision: mcpStateless, b: round(`"requestState":"1"`, hi)},
		{name: "a state that is a number", revision: mcpStateless, a: asks, b: scriptedMCP{first: strings.Replace(asks.first, `"1"`, "1", 1), second: hi}},
		{name: "rounds without an end", revision: mcpStateless, a: asks, b: scriptedMCP{first: asks.first, second: asks.first}},
		{name: "a request that has no answer", revision: mcpStateless, a: asks, b: round(`"inputRequests":{"k":{"method":"sampling/createMessage","params":{}}}`, hi)},
	}
}

// Two servers are the same only if the official Go client gives its caller the same for both.
func TestMCPRepliesAreJudgedAsAClientReadsThem(t *testing.T) {
	for _, pair := range mcpPairs() {
		for _, transport := range []string{"stdio", "http"} {
			if pair.only != "" && pair.only != transport {
				continue
			}
			t.Run(transport+"/"+pair.name, func(t *testing.T) {
				t.Parallel()
				revision, method := cmp.Or(pair.revision, mcpSession), cmp.Or(pair.method, "tools/call")
				greeting := map[string]string{mcpSession: mcpGreeting, mcpStateless: mcpDiscovery}[revision]
				var sides, seen [2]string
				for i, server := range []scriptedMCP{pair.a, pair.b} {
					server.greeting, server.first = cmp.Or(server.greeting, mcpResult(greeting)), cmp.Or(server.first, mcpResult(mcpText))
					var to mcp.Transport
					if transport == "stdio" {
						script := server.script(t)
						sides[i], to = "command: sh "+script, &mcp.CommandTransport{Command: exec.Command("sh", script)}
					} else {
						service := httptest.NewServer(server)
						defer service.Close()
						sides[i], to = "url: "+service.URL, &mcp.StreamableClientTransport{Endpoint: service.URL, MaxRetries: -1}
					}
					seen[i] = askMCPClient(t, to, revision, method)
				}
				options := "mcp: {revision: " + revision + ", max_pages: 5, answers: {elicitation/create: {action: decline}}}"
				result := run(t, load(t, fmt.Sprintf("oracle: {%s, %s}\ncandidate: {%s, %[2]s}\ncases: [{id: a, recheck: 0, send: {method: %[4]s, params: {name: a}}}]\n",
					sides[0], options, sides[1], method)), runner.Options{}).Cases[0]
				if want := map[bool]runner.Verdict{true: runner.Same, false: runner.Differs}[pair.same]; result.Verdict != want {
					t.Errorf("the verdict is %s, want %s: %s %+v", result.Verdict, want, result.Reason, result.Differences)
				}
				if seen[0] == "no session" || (seen[0] == seen[1]) != (pair.same || pair.stricter != "") {
					t.Errorf("the client got\n%s\n%s", seen[0], seen[1])
				}
			})
		}
	}
}

// Over stdio a message after a reply is read during the next call, and one that follows the
// handshake during the first. Over HTTP the first belongs to its own step, and the second is lost.
func TestMCPMessagesBetweenCallsAcrossTransports(t *testing.T) {
	const changed = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}` + "\n"
	greeting, hi := mcpResult(strings.Replace(mcpGreeting, "{}", `{"listChanged":true}`, 1)), mcpResult(mcpText)
	for _, row := range []struct{ reason, stdio, http, want string }{
		{"only the announcement", hi, hi, "same"},
		{"a message after each reply", hi + changed, hi + changed, "same"},
		{"a message before each reply", changed + hi, changed + hi, "same"},
		{"the message after a reply is missing", hi + changed, hi, "differs response"},
		{"a message that the first call causes is no announcement", changed + hi, hi, "differs response"},
	} {
		t.Run(row.reason, func(t *testing.T) {
			t.Parallel()
			service := httptest.NewServer(scriptedMCP{greeting: greeting, first: row.http})
			defer service.Close()
			script := scriptedMCP{greeting: greeting + changed, first: row.stdio, second: hi}.script(t)
			suite := load(t, fmt.Sprintf(`
oracle: {command: sh %s, mcp: true}
candidate: {url: %q, mcp: true}
defaults: {recheck: 0}
cases:
  - {id: one, send: tools/call}
  - {id: three, steps: [{send: tools/call}, {send: {method: notifications/cancelled, notify: true}}, {send: tools/call}]}
`, script, service.URL))
			expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{"one": row.want, "three": row.want})
		})
	}
}
