package cases

import (
	"fmt"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/normalize"
)

func (d *decoder) ruleList(n *node) []normalize.Rule {
	return d.lists.get(d, n, func(n *node) []normalize.Rule { return each(n, d.rule) })
}

func (d *decoder) rule(n *node) normalize.Rule {
	return d.rules.get(d, n, func(n *node) normalize.Rule {
		var rule normalize.Rule
		if n.Kind == source.Scalar {
			rule.Preset = d.word(n)
		} else {
			d.mapping(n, keys.Rule)
			d.one(n, "preset", "replace", "mask", "ignore", "unordered", "tolerance", "ignore_files", "ignore_headers", "compare_headers", "ignore_channel", "filter")
			rule = normalize.Rule{
				Preset:         d.word(n.Get("preset")),
				Replace:        d.pattern(n.Get("replace")),
				With:           d.text(n.Find("with").Value),
				Mask:           d.jsonPath(n.Get("mask")),
				Ignore:         d.jsonPath(n.Get("ignore")),
				Unordered:      d.jsonPath(n.Get("unordered")),
				Tolerance:      d.word(n.Get("tolerance")),
				At:             d.jsonPath(n.Get("at")),
				IgnoreFiles:    each(n.Get("ignore_files"), d.filled),
				IgnoreHeaders:  each(n.Get("ignore_headers"), d.word),
				CompareHeaders: each(n.Get("compare_headers"), d.word),
				IgnoreChannel:  each(n.Get("ignore_channel"), d.word),
				Filter:         d.suiteScript(n.Get("filter")),
				In:             each(n.Get("in"), d.filled),
				Reason:         d.raw(n.Get("reason")),
			}
			if in := n.Get("in"); in != nil && rule.In == nil {
				fail(d.errorf(in, `"in" is empty`).Hint("name channels or files, or remove it to apply the rule everywhere"))
			}
		}
		rule.Source = fmt.Sprintf("%s:%d", n.File.Name, n.Line)
		d.check(n, rule.Validate())
		return rule
	})
}
