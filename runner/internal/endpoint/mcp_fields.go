package endpoint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// readHandshake turns the reply to initialize, or else to server/discover, into fields. Each
// member gets into one of them. others are the handshake's further exchanges.
func (s *session) readHandshake(transport string, reply observe.Step, initialized bool, others ...observe.Step) error {
	if err := s.join(&reply, append([]observe.Step{reply}, others...)...); err != nil {
		return err
	}
	in := s.newInbox()
	in.fields = reply.Response.Header
	add := func(name string, value *codec.Value) {
		if value != nil {
			in.note(observe.MCPPrefix+name, fieldText(value))
		}
	}
	message, result := reply.Response.Body.Data, resultOf(reply)
	if !isVersion2(message) {
		in.mcpFlaw("the handshake is not JSON-RPC 2.0")
	}
	// Some clients merge two members of one name, and others take the last.
	if slices.ContainsFunc(result.Members, func(m codec.Member) bool { return result.Get(m.Key) != m.Value }) {
		in.mcpFlaw("the handshake has a member twice")
	}
	// rest is what no field has taken yet.
	rest := codec.Without(result, "capabilities", "instructions")
	revision, server := s.version, result.Get("_meta").Get(observe.MCPServerInfo)
	if initialized {
		revision, server = "(none)", result.Get("serverInfo")
		if named := result.Get("protocolVersion"); named != nil {
			revision = fieldText(named)
		}
		rest = codec.Without(rest, "protocolVersion", "serverInfo")
	} else {
		versions := codec.NewArray(sorted(result.Get("supportedVersions").Items)...)
		add("supported", versions)
		rest = observe.WithoutServerInfo(codec.Without(rest, "supportedVersions"))
	}
	in.note(observe.MCPRevisionField, revision)
	in.note(observe.MCPTransportField, transport)
	add("instructions", result.Get("instructions"))

	if isText(server.Get("name")) && isText(server.Get("version")) {
		in.note(observe.MCPServerField, server.Get("name").Text+" "+server.Get("version").Text)
		server = unlessEmpty(codec.Without(server, "name", "version"))
	} else if initialized || server != nil {
		in.mcpFlaw("serverInfo lacks a name or a version")
	}
	add("server-info", server)

	capabilities := result.Get("capabilities")
	if capabilities == nil || capabilities.Kind != codec.Object {
		in.mcpFlaw("the capabilities are not an object")
		add("capabilities", capabilities)
		capabilities = codec.NewObject()
	}
	notifies := len(s.client.Answered) > 0
	for _, m := range capabilities.Members {
		settings := in.withoutUnset(m)
		add("capability-"+m.Key, settings)
		notifies = notifies || m.Key == "logging" || settings.Get("listChanged") != nil || settings.Get("subscribe") != nil
	}

	add("other", unlessEmpty(rest))
	add("envelope", unlessEmpty(codec.Without(message, "jsonrpc", "result")))
	for _, sent := range []observe.Content{reply.Response.Notifications, reply.Stdout} {
		text, err := sent.Bytes.Bytes()
		if err != nil {
			return err
		}
		if len(text) > 0 {
			add("messages", cmp.Or(sent.Data, codec.NewString(string(text))))
		}
	}
	s.agreed = &Handshake{Client: *s.client, Revision: revision, Fields: in.fields, Notifies: notifies}
	return nil
}

// withoutUnset returns the settings of a capability without those that say what their absence
// says. Some libraries write them, and others do not.
func (in *inbox) withoutUnset(capability codec.Member) *codec.Value {
	settings := capability.Value
	switch capability.Key {
	case "experimental", "extensions":
		if codec.Equal(settings, codec.NewObject()) {
			in.note(observe.MCPUnsetField, capability.Key)
			return nil
		}
	case "tools", "prompts", "resources":
		for _, key := range []string{"listChanged", "subscribe"} {
			if codec.Equal(settings.Get(key), codec.NewBool(false)) {
				in.note(observe.MCPUnsetField, capability.Key+"."+key)
				settings = codec.Without(settings, key)
			}
		}
	}
	return settings
}

// fieldText writes a value with its keys in order. It leaves text unquoted where that cannot be
// taken for another value.
func fieldText(v *codec.Value) string {
	if isText(v) && v.Text != "" {
		if _, err := codec.ParseJSONText(v.Text, 0); err != nil {
			return v.Text
		}
	}
	v = v.Clone()
	sortMembers(v)
	return v.JSON()
}

func sortMembers(v *codec.Value) {
	slices.SortStableFunc(v.Members, func(a, b codec.Member) int { return strings.Compare(a.Key, b.Key) })
	for _, m := range v.Members {
		sortMembers(m.Value)
	}
	for _, item := range v.Items {
		sortMembers(item)
	}
}

func isText(v *codec.Value) bool { return v != nil && v.Kind == codec.String }

func unlessEmpty(object *codec.Value) *codec.Value {
	if len(object.Members) == 0 {
		return nil
	}
	return object
}

// sorted puts values whose order means nothing into one order.
func sorted(values []*codec.Value) []*codec.Value {
	return slices.SortedStableFunc(slices.Values(values), func(a, b *codec.Value) int {
		return strings.Compare(codec.Canonical(a), codec.Canonical(b))
	})
}
