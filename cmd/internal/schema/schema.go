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
	"slices"
	"strings"

	_ "github.com/lockstep/lockstep/cases" // sets keys.Mappings
	"github.com/lockstep/lockstep/internal/keys"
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
