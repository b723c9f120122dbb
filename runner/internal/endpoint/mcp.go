package endpoint

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// The last MCP revision with initialize, and the first without it, in which
// every request describes its client.
const (
	lastSessionVersion = "2025-11-25"
	statelessVersion   = "2026-07-28"
)

// A sender delivers one call whose placeholders have been expanded.
type sender func(context.Context, cases.Send) (observe.Step, error)

func (s *session) stateless() bool { return s.version == statelessVersion }

func clientInfo() *codec.Value {
	return codec.NewObject().Add("name", codec.NewString("lockstep")).Add("version", codec.NewString("1"))
}

func resultOf(step observe.Step) *codec.Value {
	if step.Response == nil {
		return nil
	}
	return step.Response.Body.Data.Get("result")
}

// handshake tries initialize before server/discover, so that a server which knows both
// revisions answers as an older one does, and can be compared with it.
func (s *session) handshake(ctx context.Context, send sender) error {
	offer := codec.NewObject().Add("protocolVersion", codec.NewString(lastSessionVersion)).
		Add("capabilities", codec.NewObject()).Add("clientInfo", clientInfo())
	first, err := send(ctx, cases.Send{Method: "initialize", Params: offer})
	switch {
	case err != nil:
		return err
	case !first.Exit.Complete():
		return fmt.Errorf("initialize: %s", describe(first))
	case first.Succeeded:
		done, err := send(ctx, cases.Send{Method: "notifications/initialized", Notify: true})
		if err == nil && !done.Succeeded {
			err = fmt.Errorf("notifications/initialized: %s", describe(done))
		}
		return err
	}
	s.version = statelessVersion
	second, err := send(ctx, cases.Send{Method: "server/discover"})
	if err != nil {
		return err
	}
	if versions := resultOf(second).Get("supportedVersions"); versions != nil &&
		slices.ContainsFunc(versions.Items, func(v *codec.Value) bool { return v.Text == statelessVersion }) {
		return nil
	}
	s.version = ""
	return fmt.Errorf("initialize: %s; server/discover for %s: %s", describe(first), statelessVersion, describe(second))
}

// note learns the revision from initialize, even when a case sends it itself.
func (s *session) note(call cases.Send, step observe.Step) {
	if version := resultOf(step).Get("protocolVersion"); call.Method == "initialize" && version != nil {
		s.version = version.Text
	}
}

// describe says how a step ended. It quotes a reply whole or not at all, since a secret
// that was cut in two would escape its mask.
func describe(step observe.Step) string {
	if !step.Exit.Complete() {
		return step.Exit.String()
	}
	var parts []string
	if status := step.Response.Status; status != 0 {
		parts = append(parts, fmt.Sprintf("HTTP %d", status))
	}
	if body := step.Response.Body; body.Data != nil && body.Bytes.Len() <= 1000 {
		parts = append(parts, body.Data.JSON())
	}
	return cmp.Or(strings.Join(parts, " "), "an unexpected reply")
}

// withMeta adds what the stateless revision wants in every request, unless the
// case gives it.
func withMeta(params *codec.Value, version string) *codec.Value {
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
		{Key: "io.modelcontextprotocol/protocolVersion", Value: codec.NewString(version)},
		{Key: "io.modelcontextprotocol/clientCapabilities", Value: codec.NewObject()},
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
	key := map[string]string{"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}[call.Method]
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

// listTools returns the input schema of each tool by its name.
func listTools(ctx context.Context, send sender) (map[string]*codec.Value, error) {
	tools := map[string]*codec.Value{}
	for params := codec.NewObject(); ; {
		page, err := send(ctx, cases.Send{Method: "tools/list", Params: params})
		known := len(tools)
		if list := resultOf(page).Get("tools"); list != nil {
			for _, tool := range list.Items {
				tools[tool.Get("name").Plain()] = tool.Get("inputSchema")
			}
		}
		cursor := resultOf(page).Get("nextCursor")
		if err != nil || cursor == nil || cursor.Text == "" || len(tools) == known {
			return tools, err
		}
		params = codec.NewObject().Add("cursor", cursor)
	}
}
