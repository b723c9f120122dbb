package observe

import (
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// The last MCP revision with initialize, and the first without it, in which
// every request describes its client.
const (
	MCPSessionRevision   = "2025-11-25"
	MCPStatelessRevision = "2026-07-28"
)

// MCPRevisions lists the revisions that lockstep speaks.
var MCPRevisions = []string{"2024-11-05", "2025-03-26", "2025-06-18", MCPSessionRevision, MCPStatelessRevision}

// What an MCP server says apart from its replies is kept as header fields whose names
// start with MCPPrefix. The first step of a session has those of the handshake.
const (
	MCPPrefix = ":mcp-"
	// MCPRevisionField is part of every handshake.
	MCPRevisionField = ":mcp-revision"

	// These are not compared, but listed as hidden.

	// MCPServerField holds the server's name and version.
	MCPServerField = ":mcp-server"
	// MCPUnsetField names a capability that is written out as false or empty.
	MCPUnsetField = ":mcp-unset"
	// MCPCursorField holds the cursor of a page.
	MCPCursorField = ":mcp-cursor"
	// MCPStateField holds the state of an input_required round, and the keys of its requests.
	MCPStateField = ":mcp-state"
	// MCPAnnouncedField holds a list_changed notification that came before the first call. Over
	// stdio it is also one of the step's notifications, as it is in older frozen references.
	MCPAnnouncedField = ":mcp-announced"

	// These say how lockstep listened.

	// MCPTransportField is MCPStdio or "http".
	MCPTransportField = ":mcp-transport"
	// MCPHeardField is "STEP COUNT": the next COUNT of the step's notifications came over stdio
	// at a time at which HTTP gives them to the step with the index STEP.
	MCPHeardField = ":mcp-heard"
)

// JSONRPCMalformedField names what clients refuse in the messages of a step.
const JSONRPCMalformedField = ":jsonrpc-malformed"

// MCPStdio is the MCPTransportField of a command.
const MCPStdio = "stdio"

// MCPServerInfo is the member of a result's _meta in which a stateless server names itself.
const MCPServerInfo = "io.modelcontextprotocol/serverInfo"

// FirstHeader returns the first value of a field in any of o's responses.
func FirstHeader(o *Observation, name string) string {
	for _, step := range o.Steps {
		if step.Response != nil {
			if value := Lookup(step.Response.Header, name); value != "" {
				return value
			}
		}
	}
	return ""
}

// IsListChanged reports whether a well-formed MCP message only says that a list has changed.
func IsListChanged(message *codec.Value) bool {
	method := message.Get("method")
	return method != nil && strings.HasPrefix(method.Text, "notifications/") && strings.HasSuffix(method.Text, "/list_changed") &&
		codec.Equal(message.Get("jsonrpc"), codec.NewString("2.0"))
}

// WithoutServerInfo returns a result without MCPServerInfo, and without a _meta that has nothing else.
func WithoutServerInfo(result *codec.Value) *codec.Value {
	meta := result.Get("_meta")
	if meta.Get(MCPServerInfo) == nil {
		return result
	}
	if meta = codec.Without(meta, MCPServerInfo); len(meta.Members) == 0 {
		return codec.Without(result, "_meta")
	}
	return codec.With(result, "_meta", meta)
}
