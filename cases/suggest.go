package cases

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
)

// synonyms gives the key for a word that other tools use.
var synonyms = map[string]string{
	"name": "id", "title": "id", "description": "notes", "comment": "notes",
	"cmd": "shell", "command": "shell", "run": "shell", "script": "shell",
	"argv": "args", "arguments": "args", "environment": "env", "tests": "cases",
	"teardown": "cleanup", "after": "cleanup", "before": "setup",
	"exit_code": "exit", "code": "exit", "url": "path", "content": "text", "regex": "matches",
	"champion": "oracle", "original": "oracle", "challenger": "candidate",
}

// suggestKey says what to write in place of a key that is not allowed.
func suggestKey(p source.Pair, allowed []string) string {
	key := p.Key.Text
	switch before, _, joined := strings.Cut(key, ":"); {
	case strings.Contains(key, "\u00a0"):
		return "it holds a no-break space (U+00A0); replace that with a plain one"
	case joined && slices.Contains(allowed, before):
		return "put a space after the colon"
	case slices.Contains(allowed, "defaults") && caseKeys.has(key):
		return `this is a key of a case: put it in one, or under "defaults"`
	case slices.Contains(allowed, "expect") && expectKeys.has(key):
		return `put it under "expect"`
	case slices.Contains(allowed, synonyms[key]):
		return fmt.Sprintf("did you mean %q?", synonyms[key])
	case slices.Contains(allowed, "stub") && stubKeys.has(key):
		return `put it under "stub"`
	case slices.Contains(allowed, "request") && requestKeys.has(key):
		return `put it under "request"`
	case slices.Contains(allowed, "eventually") && caseKeys.has(key):
		return "this is a key of the case, not of a step"
	case slices.Contains(allowed, "cases") && suiteKeys.has(key), slices.Contains(allowed, "steps") && suiteKeys.has(key):
		return "this key belongs at the top of the suite's own file"
	case keys.Nearest(key, allowed) != "":
	case p.Value.IsNull() && p.Value.Text == "":
		return `if this goes on from the value before it, put that value in quotes`
	case len(allowed) > 20:
		return `"lockstep schema" prints every key`
	}
	return suggest(key, allowed)
}

func either(choices []string) string {
	if len(choices) < 2 {
		return strings.Join(choices, "")
	}
	return strings.Join(choices[:len(choices)-1], ", ") + " or " + choices[len(choices)-1]
}

func suggest(word string, choices []string) string {
	if nearest := keys.Nearest(word, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(choices) > 20 {
		return "use one such as " + either(choices[:8])
	}
	return "use " + cmp.Or(either(choices), "another")
}
