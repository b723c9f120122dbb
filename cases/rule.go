package cases

import (
	"cmp"
	"fmt"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/normalize"
)

var ruleKeys keyTable[normalize.Rule]

func defineRuleKeys() {
	type rule = normalize.Rule
	words := many(wordType())
	places := many(filledType()).reads(func(d *decoder, n *node) []string {
		if len(items(n)) == 0 {
			fail(d.errorf(n, `"in" is empty`).Hint("name channels or files, or remove it to apply the rule everywhere"))
		}
		return each(n, d.filled)
	})
	ruleKeys.define("rule",
		field("preset", wordType().as(keys.Enum(normalize.Presets()...)), func(r *rule) *string { return &r.Preset }, "A built-in rule.").alternative(),
		field("replace", patternType(), func(r *rule) *string { return &r.Replace }, "A regular expression to replace.").alternative(),
		field("with", textType(), func(r *rule) *string { return &r.With }, "What replace puts in its place.").foundBy(written).
			writes(func(e *encoder, r *rule) *Value {
				return cmp.Or(e.verbatim(r.With), onlyIf(r.Replace != "", codec.NewString("")))
			}),
		field("mask", pathType(), func(r *rule) *string { return &r.Mask }, "A JSONPath whose value is hidden. Its presence and type still count.").alternative(),
		field("ignore", pathType(), func(r *rule) *string { return &r.Ignore }, "A JSONPath to leave out.").alternative(),
		field("unordered", pathType(), func(r *rule) *string { return &r.Unordered }, "A JSONPath to a list whose order does not count.").alternative(),
		field("tolerance", wordType().writes((*encoder).numeral), func(r *rule) *string { return &r.Tolerance }, "How far two numbers may be apart.").alternative(),
		field("at", pathType(), func(r *rule) *string { return &r.At }, "The JSONPath at which tolerance applies."),
		field("ignore_files", many(filledType()), func(r *rule) *[]string { return &r.IgnoreFiles }, "Globs of files to leave out.").alternative(),
		field("ignore_headers", words, func(r *rule) *[]string { return &r.IgnoreHeaders }, "Headers to leave out.").alternative(),
		field("compare_headers", words, func(r *rule) *[]string { return &r.CompareHeaders }, "Headers to compare that are left out by default.").alternative(),
		field("ignore_channel", words, func(r *rule) *[]string { return &r.IgnoreChannel }, "Channels to leave out.").alternative(),
		field("filter", suiteScriptType(), func(r *rule) *string { return &r.Filter }, "A command that rewrites the content, from stdin to stdout.").alternative(),
		field("in", places, func(r *rule) *[]string { return &r.In }, "The channels, or globs of files, that the rule applies to."),
		field("reason", rawType(), func(r *rule) *string { return &r.Reason }, "Why the rule is needed. selftest then counts what it hides as a declared blind spot."),
	)
}

func rulesType() valueType[[]normalize.Rule] {
	rules := many(typeOf(readRule, writeRule, keys.Enum(normalize.Presets()...), keys.Ref("rule")))
	return rules.reads(func(d *decoder, n *node) []normalize.Rule {
		return d.ruleLists.get(d, n, func(n *node) []normalize.Rule { return rules.read(d, n) })
	})
}

func readRule(d *decoder, n *node) normalize.Rule {
	return d.rules.get(d, n, func(n *node) normalize.Rule {
		rule := normalize.Rule{Source: fmt.Sprintf("%s:%d", n.File.Name, n.Line)}
		if n.Kind == source.Scalar {
			rule.Preset = d.word(n)
		} else {
			ruleKeys.decode(d, n, &rule)
		}
		d.check(n, rule.Validate())
		return rule
	})
}

func writeRule(e *encoder, rule normalize.Rule) *Value {
	long := ruleKeys.write(e, &rule)
	return cmp.Or(only(long, "preset"), long)
}
