package cases

import (
	"math"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// MCPOptions say how lockstep speaks to a side that has MCP set.
type MCPOptions struct {
	// Revision is the one to ask for. Without it, lockstep asks for 2025-11-25, and for
	// 2026-07-28 if the server refuses.
	Revision string
	// Answers is an object that has a result for each method that the server may call.
	Answers *Value
	// MaxPages bounds a paged list. Zero means 1000.
	MaxPages int
}

var mcpKeys keyTable[MCPOptions]

func mcpKey() keyEntry[Side] {
	revision := textType().reads(readRevision).as(keys.Enum(observe.MCPRevisions...), keys.Placeholder)
	mcpKeys.define("mcp",
		field("revision", revision, func(m *MCPOptions) *string { return &m.Revision }, "The revision to ask for."),
		field("answers", mcpAnswersType(), func(m *MCPOptions) **Value { return &m.Answers }, "Results for the server's requests for elicitation, sampling and roots."),
		field("max_pages", integerType(1, math.MaxInt), func(m *MCPOptions) *int { return &m.MaxPages }, "The most pages of one list. The default is 1000."),
	)
	return custom[Side]("mcp", "Speak MCP to this side: true, or how.", keys.Boolean, keys.Ref("mcp")).reads(readMCP).
		writes(func(e *encoder, s *Side) *Value {
			if s.MCPOptions == (MCPOptions{}) {
				return e.switched(s.MCP)
			}
			return mcpKeys.write(e, &s.MCPOptions)
		})
}

func readMCP(d *decoder, n *node, s *Side) {
	if on, ok := parseBool(n); ok {
		s.MCP = on
		return
	}
	if n.Kind != source.Map {
		fail(d.errorf(n, "expected true, false or a mapping").Hint("write true, or as in {revision: %s}", observe.MCPStatelessRevision))
	}
	s.MCP = true
	mcpKeys.decode(d, n, &s.MCPOptions)
}

func readRevision(d *decoder, n *node) string {
	if text := d.filled(n); placeholder.Has(text) {
		return text
	}
	return d.choice(n, "revision", observe.MCPRevisions)
}

// mcpAnswerForms has the methods that can be answered, each with the key that its result must have.
var mcpAnswerForms = []struct{ method, key, example string }{
	{"elicitation/create", "action", "{action: accept, content: {name: Ada}}"},
	{"sampling/createMessage", "content", "{role: assistant, model: test, content: {type: text, text: Hello}}"},
	{"roots/list", "roots", `{roots: [{uri: "file://${{ cwd }}"}]}`},
}

func mcpAnswersType() valueType[*Value] {
	members := keys.Members{}
	for _, form := range mcpAnswerForms {
		members[form.method] = keys.Key("The result, as in "+form.example+".", keys.MapOf(keys.Anything), keys.Placeholder)
	}
	return anyType().reads(readMCPAnswers).as(keys.Mapping(members))
}

func readMCPAnswers(d *decoder, n *node) *Value {
	var methods []string
	for _, form := range mcpAnswerForms {
		methods = append(methods, form.method)
	}
	d.mapping(n, methods)
	answers := codec.NewObject()
	for _, form := range mcpAnswerForms {
		result := n.Get(form.method)
		if result == nil {
			continue
		}
		if _, whole := placeholder.Whole(result.Text); !whole && (result.Kind != source.Map || result.Get(form.key) == nil) {
			fail(d.errorf(result, "the answer to %s has no %q", form.method, form.key).Hint("write its result, as in %s", form.example))
		}
		answers.Add(form.method, d.value(result))
	}
	return unlessBare(answers)
}
