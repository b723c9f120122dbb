package cases

import (
	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/normalize"
)

// RulesText writes rules on one line, without their reasons, for ParseRules. It is
// empty for no rules.
func RulesText(rules []normalize.Rule) string {
	if len(rules) == 0 {
		return ""
	}
	return codec.FlowYAML(list(rules, func(rule normalize.Rule) *Value {
		rule.Reason = ""
		return writeRule(&encoder{}, rule)
	}))
}

// ParseRules reads rules that a file beside the suite holds as the text of RulesText.
func (s *Suite) ParseRules(path, text string) (rules []normalize.Rule, err error) {
	defer catch(&err)
	if text == "" {
		return nil, nil
	}
	d := newDecoder(&Suite{Dir: s.Dir, Limits: s.Limits})
	d.setScope(scope{open: true})
	root := must(must(source.Decode(path, []byte(text))).Parse(s.Limits.SuiteBytes))
	return each(root, func(n *node) normalize.Rule { return readRule(d, n) }), nil
}
