// Command mcp is the support desk again, as an MCP server on standard streams
// with the one tool "chat". Its planted difference is marked.
package main

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
)

type request struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments struct{ Thread, Text string }
	}
}

type reply struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

type toolResult struct {
	Content    []map[string]string `json:"content"`
	Structured map[string]string   `json:"structuredContent"`
}

const (
	greeting = `{"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "desk", "version": "1"}}`
	tools    = `{"tools": [{"name": "chat", "inputSchema": {"type": "object", "required": ["text"],
		"properties": {"text": {"type": "string"}, "thread": {"type": "string"}}}}]}`
)

var (
	orderNumber = regexp.MustCompile(`\b\d{4}\b`)
	// orders holds the order that each thread is about.
	orders = map[string]string{}
)

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if in.Decode(&r) != nil {
			return
		}
		answer := reply{JSONRPC: "2.0", ID: r.ID}
		switch {
		case r.ID == nil:
			continue
		case r.Method == "initialize":
			answer.Result = []byte(greeting)
		case r.Method == "tools/list":
			answer.Result = []byte(tools)
		case r.Method == "tools/call" && r.Params.Name == "chat":
			answer.Result, _ = json.Marshal(chat(r.Params.Arguments.Thread, r.Params.Arguments.Text))
		default:
			answer.Error = []byte(`{"code": -32601, "message": "Method not found"}`)
		}
		out.Encode(answer)
	}
}

func chat(thread, message string) toolResult {
	if thread == "" {
		thread = "t" + strconv.Itoa(len(orders)+1)
	}
	// Planted: a thread stays with the first order that it hears of.
	if orders[thread] == "" {
		orders[thread] = orderNumber.FindString(message)
	}
	action, text := respond(strings.ToLower(message), orders[thread])
	return toolResult{
		Content:    []map[string]string{{"type": "text", "text": text}},
		Structured: map[string]string{"thread": thread, "action": action},
	}
}

func respond(message, order string) (action, text string) {
	if order == "" {
		return "clarify", "Which order is this about?"
	}
	if !strings.Contains(message, "cancel") {
		return "status", "Order " + order + " is on its way."
	}
	if response, err := http.Post(os.Getenv("SHOP_URL")+"/orders/"+order+"/cancel", "", nil); err == nil {
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			return "cancel", "Order " + order + " is cancelled."
		}
	}
	return "handoff", "Order " + order + " cannot be cancelled here."
}
