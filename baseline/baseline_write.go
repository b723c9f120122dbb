package baseline

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
)

// formatEntries writes the text itself, so that a change to one pin is a small diff and
// no library upgrade reflows the file. Pins with one reason stand under it, a line each.
func formatEntries(entries []entry) []byte {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(compareDecisions(a, b), cmp.Compare(a.id, b.id), cmp.Compare(a.place, b.place), cmp.Compare(a.fingerprint, b.fingerprint))
	})
	var text bytes.Buffer
	fmt.Fprintf(&text, "# Accepted differences and broken expectations, written by `lockstep accept`.\nversion: %d\nentries:", baselineVersion)
	if len(entries) == 0 {
		text.WriteString(" []")
	}
	text.WriteByte('\n')
	for rest := entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && compareDecisions(rest[0], rest[n]) == 0 {
			n++
		}
		writeDecision(&text, rest[:n])
		rest = rest[n:]
	}
	writeRules(&text, entries)
	return text.Bytes()
}

func compareDecisions(a, b entry) int {
	return cmp.Or(cmp.Compare(a.suite, b.suite), cmp.Compare(a.pin.Reason, b.pin.Reason), cmp.Compare(a.pin.Kind, b.pin.Kind), cmp.Compare(a.pin.Expires, b.pin.Expires))
}

// writeDecision writes the entries that have one suite, reason, kind and expiry.
func writeDecision(text *bytes.Buffer, entries []entry) {
	first := entries[0]
	var decision fields
	decision.add("suite", first.suite, first.suite != defaultSuite)
	decision.add("kind", first.pin.Kind, true)
	decision.add("reason", first.pin.Reason, true)
	decision.add("expires", first.pin.Expires, first.pin.Expires != "")
	if len(entries) == 1 {
		what, how := first.fields()
		fmt.Fprintf(text, "  - %s\n", strings.Join(slices.Concat(what, decision, how), "\n    "))
		return
	}
	fmt.Fprintf(text, "  - %s\n    pins:\n", strings.Join(decision, "\n    "))
	for _, e := range entries {
		what, how := e.fields()
		fmt.Fprintf(text, "      - {%s}\n", strings.Join(slices.Concat(what, how), ", "))
	}
}

// fields holds texts such as "kind: todo".
type fields []string

func (f *fields) add(key, value string, wanted bool) {
	if wanted {
		*f = append(*f, key+": "+scalar(value))
	}
}

// fields returns what a reviewer reads of an entry, and what lockstep matches it by.
func (e entry) fields() (what, how fields) {
	if e.id == allCases {
		what = fields{"all_cases: true"}
	}
	what.add("case", e.id, e.id != allCases)
	what.add("place", e.place, true)
	names := [2]string{"oracle", "candidate"}
	if e.expectation {
		names = [2]string{"expected", "actual"}
	}
	what.add(names[0], e.left, true)
	what.add(names[1], e.right, true)
	how = fields{"fingerprint: " + strconv.Quote(e.fingerprint)}
	if e.count > 1 {
		how = append(how, "count: "+strconv.Itoa(e.count))
	}
	how.add("inputs", e.inputs, e.inputs != "")
	how.add("rules", rulesName(e.rules), e.rules != "")
	return what, how
}

func rulesName(rules string) string { return "r" + differ.Fingerprint(rules)[:7] }

func writeRules(text *bytes.Buffer, entries []entry) {
	lists := map[string]string{}
	for _, e := range entries {
		if e.rules != "" {
			lists[rulesName(e.rules)] = e.rules
		}
	}
	if len(lists) > 0 {
		text.WriteString("# The rules under which pins were made, for `lockstep accept --repin`.\nrules:\n")
	}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		fmt.Fprintf(text, "  %s: %s\n", name, scalar(lists[name]))
	}
}

// scalar writes a value for the file. Invalid UTF-8 would be written as !!binary,
// which a reviewer cannot read and parseEntry does not decode.
func scalar(text string) string { return codec.QuoteYAML(strings.ToValidUTF8(text, "\uFFFD")) }
