package cases

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/atomicfile"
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
		field("offset", wordType(), func(r *rule) *string { return &r.Offset }, "How far from the run the times are that the preset now masks, such as 1h or -30d."),
		field("replace", patternType(), func(r *rule) *string { return &r.Replace }, "A regular expression to replace.").alternative(),
		field("with", textType(), func(r *rule) *string { return &r.With }, "What replace puts in its place.").foundBy(written).
			writes(func(e *encoder, r *rule) *Value {
				return cmp.Or(e.verbatim(r.With), onlyIf(r.Replace != "", codec.NewString("")))
			}),
		field("mask", pathType(), func(r *rule) *string { return &r.Mask }, "A JSONPath whose value is hidden. Its presence and type still count.").alternative(),
		field("ignore", pathType(), func(r *rule) *string { return &r.Ignore }, "A JSONPath to leave out.").alternative(),
		field("unordered", pathType(), func(r *rule) *string { return &r.Unordered }, "A JSONPath to a list whose order does not count.").alternative(),
		field("matching", patternType(), func(r *rule) *string { return &r.Matching }, "A regular expression for the lines, items or requests whose order does not count."),
		field("tolerance", wordType().writes((*encoder).numeral), func(r *rule) *string { return &r.Tolerance }, "How far two numbers may be apart, or under the preset images two colors."),
		field("text", switchType(), func(r *rule) *bool { return &r.Text }, "Lets tolerance reach the numbers in plain text."),
		field("at", pathType(), func(r *rule) *string { return &r.At }, "The JSONPath at which tolerance applies."),
		field("ignore_type", pathType(), func(r *rule) *string { return &r.IgnoreType }, `A JSONPath at which 1 equals "1", and true equals "true".`).alternative(),
		field("allow_extra", pathType(), func(r *rule) *string { return &r.AllowExtra }, "A JSONPath at or below which the candidate may add members.").alternative(),
		field("ignore_files", many(filledType()), func(r *rule) *[]string { return &r.IgnoreFiles }, "Globs of files to leave out.").alternative(),
		field("ignore_modes", many(filledType()), func(r *rule) *[]string { return &r.IgnoreModes }, "Globs of files whose permissions do not count.").alternative(),
		field("ignore_headers", words, func(r *rule) *[]string { return &r.IgnoreHeaders }, "Headers to leave out.").alternative(),
		field("compare_headers", words, func(r *rule) *[]string { return &r.CompareHeaders }, "Headers to compare that are left out by default.").alternative(),
		field("compare_files", words, func(r *rule) *[]string { return &r.CompareFiles }, "What else to compare of files: mtime, hardlinks.").alternative(),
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

const noiseName = "lockstep.noise.yaml"

// NoisePath returns the path of the file that holds calibrated rules.
func (s *Suite) NoisePath() string { return filepath.Join(s.Dir, noiseName) }

// readNoise reads the noise file by case id. An id that the suite lacks is no
// fault: the suites of one folder share the file.
func readNoise(d *decoder) map[string][]normalize.Rule {
	rules := map[string][]normalize.Rule{}
	path := d.suite.NoisePath()
	data, err := source.Read(path, d.suite.Limits.SuiteBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return rules
	case errors.Is(err, source.ErrTooLarge):
		fail(tooLarge(source.Display(path), d.suite.Limits.SuiteBytes))
	case err != nil:
		fail(&Error{File: source.Display(path), Message: "cannot read it: " + source.Cause(err).Error()})
	}
	file := must(source.Decode(path, data))
	d.addSource(path)
	d.suite.documents = append(d.suite.documents, file)
	root := must(file.Parse(d.suite.Limits.SuiteBytes))
	if root.Get("version") == nil {
		fail(file.Errorf(1, 1, "the noise file has no version").Hint(`restore it, or delete it and run "lockstep calibrate --write"`))
	}
	d.version(root)
	d.mapping(root, []string{"version", "cases"})
	d.setScope(scope{open: true})
	for _, p := range d.pairs(root.Get("cases")) {
		if !p.Value.IsNull() {
			rules[p.Key.Text] = each(p.Value, func(n *node) normalize.Rule {
				rule := readRule(d, n)
				rule.Source = fmt.Sprintf("%s:%d", noiseName, n.Line)
				return rule
			})
		}
	}
	return rules
}

// WriteNoise replaces the rules of these cases in the noise file, and keeps
// those of all others. An empty list drops a case's entry.
func (s *Suite) WriteNoise(rules map[string][]normalize.Rule) (err error) {
	defer catch(&err)
	// Shards that calibrate at once must not lose each other's rules.
	defer lockFolder(s.Dir)()
	scratch := &Suite{Dir: s.Dir, Limits: s.Limits}
	all := readNoise(newDecoder(scratch))
	maps.Copy(all, rules)
	maps.DeleteFunc(all, func(_ string, list []normalize.Rule) bool { return len(list) == 0 })
	if len(all) == 0 && scratch.documents == nil {
		return nil
	}
	var text strings.Builder
	text.WriteString("# Rules for the oracle's own noise, from \"lockstep calibrate --write\". Review and commit them.\nversion: 1\ncases:")
	if len(all) == 0 {
		text.WriteString(" {}")
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if name := codec.QuoteYAML(id); len(name) > 1000 {
			fmt.Fprintf(&text, "\n  ? %s\n  :", name)
		} else {
			fmt.Fprintf(&text, "\n  %s:", name)
		}
		for _, rule := range all[id] {
			text.WriteString("\n    - " + codec.FlowYAML(writeRule(&encoder{}, rule)))
		}
	}
	return atomicfile.Write(s.NoisePath(), []byte(text.String()+"\n"))
}
