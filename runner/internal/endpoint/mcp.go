package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// MCPClient says what sort of client lockstep is in an MCP session. Its placeholders have been expanded.
type MCPClient struct {
	cases.MCPOptions
	// Answered lists the methods for which the side or any step has an answer.
	Answered []string
	// AsReleased is for a comparison with a frozen reference that has no handshake. Such a
	// reference holds the first reply to each call, so no reply is followed up.
	AsReleased bool
}

// Handshake is what an MCP server said about itself.
type Handshake struct {
	Client   MCPClient
	Revision string
	// Fields belong to the first step of the session.
	Fields []observe.Field
	// Notifies is set if the server may send messages that belong to no call.
	Notifies bool
}

// A sender delivers one call whose placeholders have been expanded.
type sender func(context.Context, cases.Send) (observe.Step, error)

func (s *session) asReleased() bool { return s.client != nil && s.client.AsReleased }

func clientInfo() *codec.Value {
	return codec.NewObject().Add("name", codec.NewString("lockstep")).Add("version", codec.NewString("1"))
}

// clientCapabilities has the capability that a client declares for each method that it answers.
var clientCapabilities = map[string]string{"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}

func (s *session) capabilities(revision string) *codec.Value {
	all := codec.NewObject()
	if s.client == nil {
		return all
	}
	for _, method := range slices.Compact(slices.Sorted(slices.Values(s.client.Answered))) {
		settings := codec.NewObject()
		if method == "elicitation/create" && revision >= observe.MCPSessionRevision {
			settings.Add("form", codec.NewObject()).Add("url", codec.NewObject())
		}
		all.Add(clientCapabilities[method], settings)
	}
	return all
}

func resultOf(step observe.Step) *codec.Value {
	if step.Response == nil {
		return nil
	}
	return step.Response.Body.Data.Get("result")
}

// handshake opens the session, and calls listen when a server with a session may begin to send.
// Unless a revision is chosen it tries initialize before server/discover, so that a server which
// knows both answers as an older one does, and can be compared with it.
func (s *session) handshake(ctx context.Context, send sender, client MCPClient, transport string, listen func()) error {
	if client.Revision != "" && !slices.Contains(observe.MCPRevisions, client.Revision) {
		return fmt.Errorf("mcp.revision is %q; use one of %s", client.Revision, strings.Join(observe.MCPRevisions, ", "))
	}
	s.client = &client
	s.answers.Store(client.Answers)
	var refusal string
	if client.Revision != observe.MCPStatelessRevision {
		revision := cmp.Or(client.Revision, observe.MCPSessionRevision)
		offer := codec.NewObject().Add("protocolVersion", codec.NewString(revision)).
			Add("capabilities", s.capabilities(revision)).Add("clientInfo", clientInfo())
		reply, err := send(ctx, cases.Send{Method: "initialize", Params: offer})
		switch {
		case err != nil:
			return err
		case reply.Succeeded:
			s.uncalled.Store(true)
			listen()
			done, err := send(ctx, cases.Send{Method: "notifications/initialized", Notify: true})
			if err == nil && !done.Succeeded {
				err = fmt.Errorf("notifications/initialized: %s", describe(done))
			}
			if err != nil {
				return err
			}
			return s.readHandshake(transport, reply, true, done)
		case !reply.Exit.Complete() || client.Revision != "":
			return fmt.Errorf("initialize: %s", describe(reply))
		}
		refusal = "initialize: " + describe(reply) + "; "
	}
	s.version = observe.MCPStatelessRevision
	reply, err := send(ctx, cases.Send{Method: "server/discover"})
	if err != nil {
		return err
	}
	if versions := resultOf(reply).Get("supportedVersions"); reply.Succeeded && versions != nil &&
		slices.ContainsFunc(versions.Items, func(v *codec.Value) bool { return v.Text == s.version }) {
		s.uncalled.Store(true)
		return s.readHandshake(transport, reply, false)
	}
	s.version = ""
	return fmt.Errorf("%sserver/discover for %s: %s", refusal, observe.MCPStatelessRevision, describe(reply))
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
