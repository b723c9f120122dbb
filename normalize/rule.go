package normalize

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
)

// Rule is one entry of a normalize list. Exactly one of the fields from Preset
// to Filter is set; With belongs to Replace, At and Text to Tolerance, Offset to the
// preset now, and Matching to a rule that ignores order. The preset images may have
// a Tolerance.
type Rule struct {
	Preset         string
	Replace, With  string
	Mask           string
	Ignore         string
	Unordered      string
	Tolerance, At  string
	IgnoreType     string
	AllowExtra     string
	IgnoreFiles    []string
	IgnoreModes    []string
	IgnoreHeaders  []string
	CompareHeaders []string
	CompareFiles   []string
	IgnoreChannel  []string
	Filter         string

	// Text lets Tolerance reach the numbers in plain text and in strings.
	Text bool
	// Offset is how far from the run the times are that now masks, such as "1h" or "-30d".
	Offset string
	// Matching is a regular expression for the lines, items or requests whose order is
	// free. Those in which it matches the same text, short of their end, keep their order.
	Matching string

	// In limits the rule to channels, or to files that match globs.
	In     []string
	Reason string
	// Source is the file and line on which the rule was written.
	Source string
}

// entry is a key of a rule, with its value as YAML.
type entry struct{ key, value string }

// keys returns every key that can say what a rule does.
func (r Rule) keys() []entry {
	quote := codec.QuoteYAMLRule
	return []entry{
		{"preset", quote(r.Preset)}, {"replace", quote(r.Replace)}, {"mask", quote(r.Mask)},
		{"ignore", quote(r.Ignore)}, {"unordered", quote(r.Unordered)}, {"tolerance", number(r.Tolerance)},
		{"ignore_type", quote(r.IgnoreType)}, {"allow_extra", quote(r.AllowExtra)},
		{"ignore_files", list(r.IgnoreFiles)}, {"ignore_modes", list(r.IgnoreModes)}, {"ignore_headers", list(r.IgnoreHeaders)},
		{"compare_headers", list(r.CompareHeaders)}, {"ignore_channel", list(r.IgnoreChannel)},
		{"compare_files", list(r.CompareFiles)}, {"filter", quote(r.Filter)},
	}
}

// actions returns the keys that are set. A valid rule has one.
func (r Rule) actions() []entry {
	if r.Preset == codec.FormatImages {
		r.Tolerance = ""
	}
	return slices.DeleteFunc(r.keys(), func(e entry) bool { return e.value == "''" || e.value == "[]" })
}

// pathText returns the rule's JSONPath, or "".
func (r Rule) pathText() string {
	return r.Mask + r.Ignore + r.Unordered + r.At + r.IgnoreType + r.AllowExtra
}

// comparesSides reports whether the rule looks at both sides' values at one place.
func (r Rule) comparesSides() bool {
	return r.Preset == "" && r.Tolerance+r.IgnoreType+r.AllowExtra != ""
}

// readsBinary reports whether the rule is the preset of a binary format.
func (r Rule) readsBinary() bool { return presetNamed(r.Preset).phase == readingBytes }

// String returns the rule as one line of YAML.
func (r Rule) String() string {
	entries := r.actions()
	if r.Replace != "" {
		entries = append(entries, entry{"with", codec.QuoteYAMLRule(r.With)})
	}
	if r.At != "" {
		entries = append(entries, entry{"at", codec.QuoteYAMLRule(r.At)})
	}
	if r.Preset == codec.FormatImages && r.Tolerance != "" {
		entries = append(entries, entry{"tolerance", number(r.Tolerance)})
	}
	if r.Text {
		entries = append(entries, entry{"text", "true"})
	}
	if r.Offset != "" {
		entries = append(entries, entry{"offset", codec.QuoteYAMLRule(r.Offset)})
	}
	if r.Matching != "" {
		entries = append(entries, entry{"matching", codec.QuoteYAMLRule(r.Matching)})
	}
	if len(r.In) > 0 {
		entries = append(entries, entry{"in", list(r.In)})
	}
	if r.Reason != "" {
		entries = append(entries, entry{"reason", codec.QuoteYAMLRule(r.Reason)})
	}
	if len(entries) == 1 && r.Preset != "" {
		return entries[0].value
	}
	parts := mapped(entries, func(e entry) string { return e.key + ": " + e.value })
	return "{" + strings.Join(parts, ", ") + "}"
}

func number(text string) string {
	if codec.IsNumber(text) {
		return text
	}
	return codec.QuoteYAMLRule(text)
}

func list(items []string) string {
	return "[" + strings.Join(mapped(items, codec.QuoteYAMLRule), ", ") + "]"
}

// Validate reports what is wrong with the rule, and how to put it right.
func (r Rule) Validate() error {
	// What a placeholder holds is known only when the case runs.
	_, err := compile(r, func(string) (*codec.Value, bool) { return codec.NewString("x"), true }, true)
	return err
}

// compiled is a valid rule with its placeholders expanded.
type compiled struct {
	Rule
	// written is the rule as the suite has it, for reports.
	written   Rule
	preset    preset
	pattern   *regexp.Regexp
	path      *codec.Path
	tolerance *big.Rat
	offset    time.Duration
	// except, if it is set, takes spots out of a binary preset's scope.
	except func(observe.Spot) bool
}

func compile(r Rule, vars placeholder.Vars, trial bool) (*compiled, error) {
	if err := r.checkKeys(); err != nil {
		return nil, err
	}
	c := &compiled{Rule: r, written: r, preset: presetNamed(r.Preset)}
	if err := c.expand(vars); err != nil {
		return nil, err
	}
	if err := c.checkScope(); err != nil {
		return nil, err
	}
	var err error
	if expr := c.pathText(); expr != "" {
		c.path, err = codec.ParsePath(expr)
		if err != nil && !(trial && placeholder.Has(r.pathText())) {
			return nil, err
		}
	}
	switch {
	case r.Preset != c.preset.name:
		return nil, unknownName("preset", r.Preset, Presets())
	case r.Replace != "":
		return c, c.compilePattern()
	case r.Offset != "" && !(trial && placeholder.Has(r.Offset)):
		c.offset, err = parseOffset(c.Offset)
		return c, err
	case r.Matching != "":
		if c.pattern, err = regexp.Compile(c.Matching); err != nil {
			return nil, fmt.Errorf("matching: %w (the syntax is RE2, without lookaround or backreferences)", err)
		}
	case r.Ignore == "$":
		return nil, remedy.Add(errors.New(`"ignore: $" would ignore every document`), "use ignore_channel or ignore_files")
	case r.Tolerance != "" && !(trial && placeholder.Has(r.Tolerance)):
		return c, c.compileTolerance()
	}
	return c, nil
}

func (r Rule) checkKeys() error {
	switch actions := r.actions(); {
	case len(actions) == 0:
		return errors.New("a rule needs one of preset, replace, mask, ignore, unordered, tolerance, ignore_type, allow_extra, ignore_files, ignore_modes, ignore_headers, compare_headers, compare_files, ignore_channel and filter")
	case len(actions) > 1:
		return remedy.Add(fmt.Errorf("a rule does one thing, but this one has both %q and %q", actions[0].key, actions[1].key), "write two rules")
	case r.With != "" && r.Replace == "":
		return errors.New(`"with" belongs to a "replace" rule`)
	case r.At != "" && (r.Tolerance == "" || r.Preset != ""):
		return errors.New(`"at" belongs to a "tolerance" rule`)
	case r.Text && (r.Tolerance == "" || r.Preset != ""):
		return errors.New(`"text" belongs to a "tolerance" rule`)
	case r.Offset != "" && r.Preset != "now":
		return errors.New(`"offset" belongs to the preset "now"`)
	case r.Matching != "" && !r.sorts():
		return errors.New(`"matching" belongs to "unordered", or to the preset "sort_lines", "unordered_traffic" or "unordered_calls"`)
	}
	for _, name := range r.CompareFiles {
		if !slices.Contains(fileDetails, name) {
			return unknownName("file detail", name, fileDetails)
		}
	}
	for _, name := range r.IgnoreChannel {
		if !slices.Contains(observe.Channels, name) {
			return unknownName("channel", name, observe.Channels)
		}
	}
	for _, name := range slices.Concat(r.IgnoreHeaders, r.CompareHeaders) {
		if bare := strings.TrimPrefix(name, ":"); bare == "" || strings.ContainsAny(bare, " \t:,") || !doublestar.ValidatePattern(name) {
			return remedy.Add(fmt.Errorf("%q is not a header name", name), "write each name as an item of the list")
		}
	}
	return nil
}

func (c *compiled) expand(vars placeholder.Vars) (err error) {
	expand := func(text *string, escape func(string) string) {
		if err == nil && placeholder.Has(*text) {
			*text, err = placeholder.Escaped(*text, vars, escape)
		}
	}
	expand(&c.Replace, regexp.QuoteMeta)
	expand(&c.Matching, regexp.QuoteMeta)
	expand(&c.With, func(s string) string { return strings.ReplaceAll(s, "$", "$$") })
	for _, text := range []*string{&c.Mask, &c.Ignore, &c.Unordered, &c.At, &c.IgnoreType, &c.AllowExtra, &c.Tolerance, &c.Offset} {
		expand(text, func(s string) string { return s })
	}
	for _, globs := range []*[]string{&c.In, &c.IgnoreFiles, &c.IgnoreModes} {
		*globs = slices.Clone(*globs)
		for i := range *globs {
			expand(&(*globs)[i], match.QuoteGlob)
		}
	}
	return err
}

// checkScope refuses an "in" under which the rule could never do anything.
func (c *compiled) checkScope() error {
	for _, glob := range slices.Concat(c.In, c.IgnoreFiles, c.IgnoreModes) {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("%q is not a valid glob", glob)
		}
		if strings.HasPrefix(glob, "/") {
			return remedy.Add(fmt.Errorf("the glob %q is absolute", glob), "write it from the working directory, or from ~/")
		}
	}
	for _, place := range c.In {
		switch {
		case len(c.IgnoreFiles)+len(c.IgnoreModes)+len(c.IgnoreChannel) > 0:
			return remedy.Add(fmt.Errorf("%s already says where it applies", c.actions()[0].key), `remove "in"`)
		case place == observe.ChannelExit:
			return remedy.Add(errors.New(`no rule rewrites "exit"`), "to leave it out, use {ignore_channel: exit}")
		case len(c.CompareFiles) > 0 && place != observe.ChannelFiles && slices.Contains(observe.Channels, place):
			return remedy.Add(fmt.Errorf("%q has no files", place), "give globs of files")
		case c.preset.channel != "" && place != c.preset.channel:
			return remedy.Add(fmt.Errorf("%s applies to %s alone", c.Preset, c.preset.channel), `remove "in"`)
		case len(c.IgnoreHeaders)+len(c.CompareHeaders) > 0 && place != observe.ChannelTraffic && place != observe.ChannelResponse:
			return remedy.Add(fmt.Errorf("%q has no headers", place), "use traffic or response")
		}
	}
	return nil
}

func (c *compiled) compilePattern() (err error) {
	if _, err = regexp.Compile(c.Replace); err != nil {
		return fmt.Errorf("replace: %w (the syntax is RE2, without lookaround or backreferences)", err)
	}
	if c.pattern, err = regexp.Compile("(?m)" + c.Replace); err != nil {
		return fmt.Errorf("replace: %w", err)
	}
	// The regexp package expands an unknown group to nothing, which would
	// silently delete text that the author meant to keep.
	rest := strings.ReplaceAll(c.With, "$$", "")
	for _, tail := range strings.Split(rest, "$")[1:] {
		tail = strings.TrimPrefix(tail, "{")
		name := tail[:skip(tail, 0, isWord)]
		n, notNumber := strconv.Atoi(name)
		if name != "" && (notNumber != nil || n > c.pattern.NumSubexp()) && c.pattern.SubexpIndex(name) < 0 {
			return remedy.Add(fmt.Errorf("with: the pattern has no group %q", name), "write ${1} for the first group, and $$ for a dollar sign")
		}
	}
	return nil
}

func (c *compiled) compileTolerance() error {
	text := c.Tolerance
	if strings.HasPrefix(text, ".") {
		text = "0" + text
	}
	value, ok := codec.Decimal(&codec.Value{Kind: codec.Number, Text: text})
	if !ok || value.Sign() < 0 {
		return fmt.Errorf("tolerance: %q is not a number of at least 0", c.Tolerance)
	}
	if c.Preset != "" && value.Cmp(big.NewRat(255, 1)) >= 0 {
		return remedy.Add(fmt.Errorf("a tolerance of %s lets any two images agree", c.Tolerance), "colors are on a scale of 0 to 255; try 2")
	}
	c.tolerance = value
	return nil
}

// unknownName is the error for a word that is not one of the choices. It suggests
// the nearest choice that is at most two edits away.
func unknownName(kind, word string, choices []string) error {
	var suggestion string
	if nearest := keys.Nearest(word, choices); nearest != "" {
		suggestion = fmt.Sprintf(" (did you mean %q?)", nearest)
	}
	return remedy.Add(fmt.Errorf("unknown %s %q%s", kind, word, suggestion), "the %ss are %s", kind, strings.Join(choices, ", "))
}

// covers reports whether the rule applies at a spot.
func (r Rule) covers(s observe.Spot) bool {
	for _, place := range r.In {
		// "calls" was a glob before it was a channel, and still is.
		isGlob := place == observe.ChannelCalls || !slices.Contains(observe.Channels, place)
		if place == s.Channel || isGlob && s.Channel == observe.ChannelFiles && matchFile(place, s.Name) {
			return true
		}
	}
	return len(r.In) == 0
}

// matchFile reports whether a glob matches a path or a folder above it.
func matchFile(glob, path string) bool {
	glob = strings.TrimSuffix(glob, "/")
	if !strings.HasPrefix(glob, "./~") {
		glob = strings.TrimPrefix(glob, "./")
	}
	for !doublestar.MatchUnvalidated(glob, path) {
		end := strings.LastIndexByte(path, '/')
		if end < 0 {
			return false
		}
		if path = strings.TrimSuffix(path[:end], memberMark); path == "~" && glob != "~" {
			return false
		}
	}
	return true
}
