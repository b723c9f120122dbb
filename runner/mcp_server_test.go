//lint:file-ignore SA1019 Servers still use sampling and roots, so lockstep answers them.

package runner_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lockstep/lockstep/runner"
)

// The test binary is also a server built on the official Go SDK: "mcp-server NAME TRANSPORT".
func init() {
	if len(os.Args) != 4 || os.Args[1] != "mcp-server" {
		return
	}
	server := sdkServer(os.Args[2])
	if transport := os.Args[3]; transport != "stdio" {
		mux := http.NewServeMux()
		// A request for /mcp is redirected.
		mux.Handle("/mcp/", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: transport == mcpStateless}))
		panic(http.Serve(listen(), mux))
	}
	server.Run(context.Background(), &mcp.StdioTransport{})
	os.Exit(0)
}

// sdkServer pages its lists by its name's length. The one named "planted" has three changes.
func sdkServer(name string) *mcp.Server {
	planted := name == "planted"
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, &mcp.ServerOptions{
		PageSize:           len(name) - 2,
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	text := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	add := func(name, description string, handler func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		schema := json.RawMessage(`{"type":"object","properties":{"zone":{"type":"string","x-mcp-header":"Zone"}}}`)
		server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: schema}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return handler(ctx, r), nil
		})
	}
	echo := func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		return text(string(r.Params.Arguments))
	}
	for _, tool := range []string{"a", "b", "c"} {
		add(tool, "", echo)
	}
	add("zone", fmt.Sprint(planted), echo)
	for tool, request := range map[string]mcp.InputRequest{
		"confirm": &mcp.ElicitParams{Message: "Sure?", RequestedSchema: json.RawMessage(`{"type":"object"}`)},
		"sample":  &mcp.CreateMessageParams{MaxTokens: 5, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "Hi"}}}},
		"roots":   &mcp.ListRootsParams{},
	} {
		add(tool, "", func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
			if r.Params.RequestState != name {
				return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{name: request}, RequestState: name}
			}
			answer, _ := json.Marshal(r.Params.InputResponses[name])
			if planted {
				return text(strings.Replace(string(answer), "decline", "accept", 1))
			}
			return text(string(answer))
		})
	}
	server.AddResource(&mcp.Resource{Name: "note", URI: "note://1"}, nil)
	add("touch", "", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		if !planted {
			server.ResourceUpdated(context.Background(), &mcp.ResourceUpdatedNotificationParams{URI: "note://1"})
		}
		return text("done")
	})
	return server
}

func TestSDKServerAgreesWithItselfAcrossTransports(t *testing.T) {
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	const suite = `
oracle:
  command: [%[1]q, mcp-server, old, stdio]
  mcp: &mcp
    revision: %[3]s
    answers:
      elicitation/create: {action: accept}
      sampling/createMessage: {role: assistant, model: m, content: {type: text, text: Hello}}
      roots/list: {roots: [{uri: "file://${{ cwd }}"}]}
candidate: {serve: [%[1]q, mcp-server, %[2]s, %[3]s], mcp: *mcp}
defaults: {recheck: 0}
cases:
  - {id: list, send: tools/list, expect: {body: {json: {$.result.tools: {count: 8}}}}}
  - {id: header, send: {method: tools/call, params: {name: zone, arguments: {zone: é}}}, expect: {body: {contains: [é]}}}
  - {id: unknown, send: {method: tools/call, params: {name: missing}}, expect: {body: {json: {$.error.code: -32602}}}}
  - {id: accept, send: {method: tools/call, params: {name: confirm}}, expect: {body: {contains: [accept]}}}
  - {id: decline, send: {method: tools/call, params: {name: confirm}, answers: {elicitation/create: {action: decline}}}}
  - {id: sample, send: {method: tools/call, params: {name: sample}}, expect: {body: {contains: [Hello]}}}
  - {id: roots, send: {method: tools/call, params: {name: roots}}, expect: {body: {contains: ["file://${{ cwd }}"]}}}
  - id: updates
    steps:
      - send: %[4]s
      - send: {method: tools/call, params: {name: touch}}
`
	for revision, subscribe := range map[string]string{
		mcpSession:   `{method: resources/subscribe, params: {uri: "note://1"}}`,
		mcpStateless: `{method: subscriptions/listen, params: {notifications: {resourceSubscriptions: ["note://1"]}}}`,
	} {
		for _, name := range []string{"port", "planted"} {
			t.Run(revision+"/"+name, func(t *testing.T) {
				t.Parallel()
				want := map[string]string{}
				for _, id := range strings.Fields("list header unknown accept decline sample roots updates") {
					want[id] = "same"
				}
				if name == "planted" {
					want["list"], want["decline"], want["updates"] = "differs response", "differs response", "differs response"
				}
				expectOutcomes(t, run(t, load(t, fmt.Sprintf(suite, program, name, revision, subscribe)), runner.Options{}), want)
			})
		}
	}
}
