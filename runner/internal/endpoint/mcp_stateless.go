package endpoint

import (
	"encoding/base64"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

const (
	revisionKey     = "io.modelcontextprotocol/protocolVersion"
	subscriptionKey = "io.modelcontextprotocol/subscriptionId"
	// listenMethod is answered by a stream that stays open.
	listenMethod = "subscriptions/listen"
)

func (s *session) stateless() bool { return s.version == observe.MCPStatelessRevision }

// withMeta adds what the stateless revision wants in every request, unless the
// case gives it.
func (s *session) withMeta(params *codec.Value) *codec.Value {
	if params = params.Clone(); params == nil {
		params = codec.NewObject()
	}
	if params.Kind == codec.Object && params.Get("_meta") == nil {
		params.Add("_meta", codec.NewObject())
	}
	meta := params.Get("_meta")
	if meta == nil || meta.Kind != codec.Object {
		return params
	}
	for _, m := range []codec.Member{
		{Key: revisionKey, Value: codec.NewString(s.version)},
		{Key: "io.modelcontextprotocol/clientCapabilities", Value: s.capabilities(s.version)},
		{Key: "io.modelcontextprotocol/clientInfo", Value: clientInfo()},
	} {
		if meta.Get(m.Key) == nil {
			meta.Members = append(meta.Members, m)
		}
	}
	return params
}

// copyToHeaders copies parts of a call into headers, as the stateless revision
// requires. tools maps a tool's name to its input schema.
func copyToHeaders(header http.Header, call cases.Send, tools map[string]*codec.Value) {
	header.Set("Mcp-Method", headerText(call.Method))
	key := subjectKeys[call.Method]
	if name := call.Params.Get(key); key != "" && name != nil {
		header.Set("Mcp-Name", headerText(name.Plain()))
		if call.Method == "tools/call" {
			copyArgumentsToHeaders(header, tools[name.Text], call.Params.Get("arguments"))
		}
	}
}

func copyArgumentsToHeaders(header http.Header, schema, value *codec.Value) {
	if value == nil || value.Kind == codec.Null || value.Kind == codec.Array {
		return
	}
	if name := schema.Get("x-mcp-header"); name != nil && httpguts.ValidHeaderFieldName(name.Text) {
		header.Set("Mcp-Param-"+name.Text, headerText(value.Plain()))
	}
	for _, m := range value.Members {
		copyArgumentsToHeaders(header, schema.Get("properties").Get(m.Key), m.Value)
	}
}

func headerText(text string) string {
	if strings.TrimSpace(text) == text && !strings.HasPrefix(text, "=?base64?") &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
}

// subjectKeys has the methods that act on one tool, prompt or resource, with the parameter that
// names it. Only these may be answered with input_required.
var subjectKeys = map[string]string{"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}

// subscriptionPrefix starts the id of each subscription.
const subscriptionPrefix = "subscription-"

func (s *session) subscribes(call cases.Send) bool {
	return s.stateless() && call.Method == listenMethod && !call.Notify
}

func isSubscription(id *codec.Value) bool {
	return id != nil && strings.HasPrefix(id.Text, subscriptionPrefix)
}

// acknowledges reports whether m opens the subscription with an id. It stands for the reply,
// which comes only when the subscription ends.
func acknowledges(m, id *codec.Value) bool {
	return isSubscription(id) && m.Get("method").Plain() == "notifications/subscriptions/acknowledged" &&
		codec.Equal(m.Get("params").Get("_meta").Get(subscriptionKey), id)
}
