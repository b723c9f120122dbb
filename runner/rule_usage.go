package runner

import (
	"cmp"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/normalize"
)

// ruleUsage keeps account of what each rule did over a run.
type ruleUsage struct {
	mu   sync.Mutex
	uses map[ruleKey]*RuleUse
}

type ruleKey struct{ source, text string }

// mustRun reports whether rules must run even on equal observations: to learn
// whether one ever matches, or because a filter that fails is an error.
func (l *ruleUsage) mustRun(rules []normalize.Rule) bool {
	if len(rules) == 0 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(rules, func(rule normalize.Rule) bool {
		use := l.uses[ruleKey{rule.Source, rule.String()}]
		return use == nil || !use.Matched || rule.Filter != ""
	})
}

func (l *ruleUsage) note(rules []normalize.Rule, comparison Comparison, masker *normalize.Masker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.uses == nil {
		l.uses = map[ruleKey]*RuleUse{}
	}
	for i, rule := range rules {
		key := ruleKey{rule.Source, rule.String()}
		use := l.uses[key]
		if use == nil {
			use = &RuleUse{Rule: masker.Text(key.text), Source: key.source}
			l.uses[key] = use
		}
		use.Matched = use.Matched || i < len(comparison.matched) && comparison.matched[i]
		if slices.ContainsFunc(comparison.Hidden, func(h normalize.Hidden) bool { return h.Source == use.Source && h.Rule == use.Rule }) {
			use.Hid++
		}
	}
}

func (l *ruleUsage) list() []RuleUse {
	var uses []RuleUse
	for _, use := range l.uses {
		uses = append(uses, *use)
	}
	slices.SortFunc(uses, func(a, b RuleUse) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Rule, b.Rule)) })
	return uses
}
