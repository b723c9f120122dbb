// Package schema describes suite files and reports as JSON Schemas, for editors
// and for programs that read reports.
//
// The schemas follow draft 7, the one that editors know best. Whatever the
// loader accepts is valid. The converse does not hold: a schema cannot see a
// duplicate id or a missing file.
package schema

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	_ "github.com/lockstep/lockstep/cases" // sets keys.Mappings
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/runner"
)

// Write prints the schema with the given name: "suite", "cases" or "report".
func Write(w io.Writer, name string) error {
	var root *keys.Schema
	switch name {
	case "suite":
		root = suiteSchema()
	case "cases":
		root = caseFileSchema()
	case "report":
		root = reportSchema()
	default:
		return fmt.Errorf("there is no schema %q; choose suite, cases or report", name)
	}
	root.Draft = "http://json-schema.org/draft-07/schema#"
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(root)
}

func suiteSchema() *keys.Schema {
	all := mappings()
	root := all["suite"]
	root.Title = "lockstep suite"
	root.Description = "A suite file, such as lockstep.yaml. `lockstep schema cases` describes an included file, and `lockstep schema report` the JSON report."
	root.Definitions = keys.Members{}
	addDefinitions(root.Definitions, root, all)
	return root
}

func caseFileSchema() *keys.Schema {
	all := mappings()
	maps.DeleteFunc(all["suite"].Properties, func(name string, _ *keys.Schema) bool { return !slices.Contains(keys.Included, name) })
	root := keys.Either(keys.ListOf(keys.Ref("case")), all["suite"], keys.Ref("case"), keys.Null)
	root.Title = "lockstep case file"
	root.Description = "An included file: a list of cases, or defaults and cases. Each line of a JSON Lines file is one case."
	root.Definitions = keys.Members{}
	addDefinitions(root.Definitions, root, all)
	return root
}

// mappings returns the loader's mappings, with what its tables do not state.
func mappings() keys.Members {
	all := keys.Mappings()
	all["defaults"] = keys.Mapping(maps.Clone(all["case"].Properties))
	delete(all["defaults"].Properties, "id")
	delete(all["defaults"].Properties, "use")
	all["case"].Required, all["failure"].Required = []string{"id"}, []string{"id"}
	all["suite"].Patterns = keys.Members{"^x-": {Description: "Ignored: a place for YAML anchors."}}
	return all
}

// addDefinitions adds to used those of all that s refers to, at any depth.
func addDefinitions(used keys.Members, s *keys.Schema, all keys.Members) {
	if s == nil {
		return
	}
	if name, isRef := strings.CutPrefix(s.Ref, keys.RefPrefix); isRef && used[name] == nil {
		used[name] = all[name]
		addDefinitions(used, all[name], all)
	}
	others, _ := s.Others.(*keys.Schema)
	for _, part := range slices.Concat(s.AnyOf, slices.Collect(maps.Values(s.Properties)), []*keys.Schema{s.Items, others}) {
		addDefinitions(used, part, all)
	}
}

// reportSchema is derived from the types that are encoded, so it cannot lag
// behind them. It allows other keys, which a later lockstep may add to version 1.
func reportSchema() *keys.Schema {
	definitions := keys.Members{}
	root := describeStruct(reflect.TypeFor[report.Document](), definitions)
	root.Title = "lockstep report"
	root.Description = "What --json writes. All text is masked. Bytes that are not UTF-8 are written as \\xNN."
	root.Definitions = definitions
	return root
}

func describeType(t reflect.Type, definitions keys.Members) *keys.Schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &keys.Schema{Type: []string{"string"}, Format: "date-time"}
	case reflect.TypeFor[runner.Verdict]():
		return keys.Enum("same", "passed", "known", "fixed", "skipped", "differs", "noisy", "failed", "error")
	}
	switch t.Kind() {
	case reflect.String:
		return keys.Typed("string")
	case reflect.Bool:
		return keys.Typed("boolean")
	case reflect.Float32, reflect.Float64:
		return keys.Typed("number")
	case reflect.Pointer:
		return describeType(t.Elem(), definitions)
	case reflect.Slice, reflect.Array:
		return keys.ListOf(describeType(t.Elem(), definitions))
	case reflect.Map:
		return keys.MapOf(describeType(t.Elem(), definitions))
	case reflect.Struct:
		if definitions[t.Name()] == nil {
			definitions[t.Name()] = &keys.Schema{} // A type may hold itself.
			definitions[t.Name()] = describeStruct(t, definitions)
		}
		return keys.Ref(t.Name())
	case reflect.Interface:
		return &keys.Schema{}
	}
	return keys.Typed("integer")
}

func describeStruct(t reflect.Type, definitions keys.Members) *keys.Schema {
	object := &keys.Schema{Type: []string{"object"}, Properties: keys.Members{}}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		id := t.Name() + "." + name
		value := describeType(field.Type, definitions)
		if !strings.Contains(options, "omit") {
			object.Required = append(object.Required, name)
			if kind := field.Type.Kind(); (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && !neverNull[id] {
				value = keys.Either(value, keys.Typed("null"))
			}
		}
		if value.Ref != "" {
			// Draft 7 ignores whatever stands beside a reference.
			value = &keys.Schema{AllOf: []*keys.Schema{value}}
		}
		value.Description = meanings[id]
		object.Properties[name] = value
	}
	return object
}

// neverNull holds the lists and maps that the writer gives as empty instead.
var neverNull = map[string]bool{"Document.cases": true, "Document.groups": true, "Document.summary": true, "Result.differences": true}

// meanings explains the keys whose names do not.
var meanings = map[string]string{
	"Document.version": "The version of this format, which is 1.",
	"Document.summary": "A count for every verdict, total, and both_failed unless that is 0.",
	"Document.cases":   "The cases that were reached, in the suite's order.",
	"Document.groups":  "The causes of the differences that are not pinned, by how many cases a fix would clear.",
	"Document.rules":   "The normalize rules of the cases that were compared.",
	"Document.stale":   "Baseline entries for cases that the suite no longer has.",
	"Document.notices": "Findings about the run as a whole. One can fail a run in which every case is the same.",
	"Document.gate":    "The decision of lockstep gate.",
	"Document.mutants": "The mutants of lockstep selftest.",
	"Document.scores":  "The mutants that were caught, by channel.",
	"Document.vacuous": "The cases that a program which does nothing would pass.",

	"RunInfo.args":         "The command line, without the program's name.",
	"RunInfo.lockstep":     "The version of lockstep.",
	"RunInfo.suite_digest": "Identifies the suite's content, wherever it lies.",
	"RunInfo.suite_cases":  "How many cases the suite has.",
	"RunInfo.selected":     "How many cases the selection chose, over all shards.",
	"RunInfo.repeat":       "The value of --repeat.",
	"RunInfo.partial":      "Whether an interrupt or --fail-fast left cases out.",
	"SideInfo.digest":      "Of the executable, and of the files on its command line.",
	"Notice.exit":          "The least exit code that the finding calls for.",
	"RuleUse.matched":      "Whether the rule found anything to work on.",
	"RuleUse.hid":          "In how many cases it hid a difference.",
	"StaleEntry.state":     "fixed, expired or orphaned.",

	"Result.index":       "The case's place in the suite, from 0.",
	"Result.both_failed": "Whether the sides agree although a step failed on both, and neither expect nor recorded says that it should.",
	"Result.outage":      "The outage on which the sides agree, such as status 503.",
	"Result.reason":      "Why the case was skipped, or is an error.",
	"Result.inputs":      "What the case gave to both sides, masked and cut. A case that passes has none, unless it is known or is a scored quality case.",
	"Result.failures":    "The expectations that the candidate broke.",
	"Result.quirks":      "The expectations that the oracle broke.",
	"Result.hidden":      "The differences that masks, rules and built-in equivalences hid.",
	"Result.suggested":   "Rules, as YAML, that would quiet the oracle's noise.",
	"Result.rerun":       "A shell command, already quoted, that runs the case again.",

	"SideResult.outcome": "pass, partial or fail, for a case with expectations.",
	"SideResult.outputs": "What each step gave, masked and cut, in a case that has inputs.",
	"SideResult.score":   "The mean score out of 5.",
	"SideResult.alive":   "Whether a step succeeded, or failed as expect or recorded says.",

	"Difference.channel":     "exit, stdout, stderr, files, traffic, response or state.",
	"Difference.path":        "The place within the channel. It is empty for an exit and for a stream's text.",
	"Difference.category":    "false_positive, false_negative, shape, latency or value.",
	"Difference.absent":      "The side that has nothing at this place.",
	"Difference.line":        "Where the oracle's differing lines start, from 1.",
	"Difference.note":        "A remark, such as that the text was cut.",
	"Difference.fingerprint": "Identifies the place and all of the differing content.",
	"Difference.group":       "The id of the cause, for accept --group.",
	"Difference.also_in":     "The further groups of a line with several causes.",
	"Difference.likeness":    "What lockstep needs to group the differences of merged shards. Its content may change between versions.",
	"Difference.noisy":       "Whether the oracle also differs from itself here.",
	"Difference.pin":         "Why the baseline accepts the difference.",
	"Group.mixed":            "Whether the group is a remainder, which holds differences that name no cause.",
	"Group.clears":           "How many of the cases have no other cause.",

	"Decision.decision": "promote, hold or blocked.",
	"Interval.gap":      "The challenger's figure minus the champion's.",
	"Mutant.status":     "caught, survived, blind_spot or inconclusive.",
	"Mutant.hidden_by":  "The rule that hid the change.",
}
