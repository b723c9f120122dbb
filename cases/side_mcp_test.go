package cases

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMCPKeysAreExportedAndCountAsInputs(t *testing.T) {
	extract(t, `-- lockstep.yaml --
oracle: {command: old, mcp: {revision: 2026-07-28, max_pages: 5, answers: {roots/list: {roots: [{uri: "file://${{ cwd }}"}]}}}}
candidate: {command: new, mcp: {}}
cases:
  - {id: a, send: {method: m, answers: {elicitation/create: {action: accept}}}}
  - {id: b, send: {method: m, answers: {elicitation/create: {action: decline}}}}
`)
	s := mustLoad(t, "lockstep.yaml")
	check(t, "a mapping turns MCP on", []bool{s.Oracle.MCP, s.Candidate.MCP}, []bool{true, true})
	check(t, "a revision is no date", s.Oracle.MCPOptions.Revision, "2026-07-28")
	again := export(t, s, "out.yaml", s.Cases)
	if diff := cmp.Diff([]Side{s.Oracle, s.Candidate}, []Side{again.Oracle, again.Candidate}, sameMeaning) + cmp.Diff(s.Cases, again.Cases, sameMeaning); diff != "" {
		t.Error(diff)
	}
	if must(s.InputDigest(s.Cases[0])) == must(s.InputDigest(s.Cases[1])) {
		t.Error("a step's answers are not among its inputs")
	}
}
