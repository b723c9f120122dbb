package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/normalize"
)

// TestRelease holds today's lockstep to the files that the release b9d8a3b wrote.
// It ignores -update, because users have such files and cannot update them either.
// Besides testscript's own commands and "exits", a script has:
//
//	summary REPORT            print the verdicts, fingerprints and group ids of a JSON report
//	holds OLD NEW [KEY...]    every JSON value of OLD must be in NEW, except under these keys
//	digests SUITE             print the input digest of each case
//	export SUITE              print the suite as lockstep writes it
func TestRelease(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/release",
		Setup: func(env *testscript.Env) error {
			// Each process of a race build otherwise sleeps for a second as it exits.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":   exits,
			"summary": printSummary,
			"holds":   holdsJSON,
			"digests": printDigests,
			"export":  printExport,
		},
	})
}

// releasedReport repeats the released field names, so that renaming one in the
// product fails the test.
type releasedReport struct {
	Run struct {
		SuiteDigest string `json:"suite_digest"`
	}
	Cases []struct {
		ID, Verdict                   string
		Differences, Failures, Quirks []releasedFinding
		Hidden                        []struct{ Rule, Channel string }
		Oracle, Candidate             struct {
			Outcome string
			Score   json.Number
			Drift   string
		}
	}
	Groups []struct {
		ID    string
		Cases []string
	}
}

type releasedFinding struct {
	Channel, Step, Path, Category, Fingerprint, Group string
	AlsoIn                                            []string `json:"also_in"`
	Pin                                               struct{ Kind string }
}

func printSummary(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 1 {
		ts.Fatalf("usage: summary REPORT")
	}
	var report releasedReport
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &report))
	line := func(indent string, words ...string) {
		words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
		fmt.Fprintln(ts.Stdout(), indent+strings.Join(words, " "))
	}
	findings := func(kind string, list []releasedFinding) {
		for _, f := range list {
			line("  ", kind, f.Fingerprint, f.Group, strings.Join(f.AlsoIn, ","), f.Category, f.Pin.Kind, f.Channel, f.Step, f.Path)
		}
	}
	line("", "suite", report.Run.SuiteDigest)
	for _, c := range report.Cases {
		o, n := c.Oracle, c.Candidate
		line("", c.Verdict, c.ID, o.Outcome, o.Score.String(), o.Drift, n.Outcome, n.Score.String(), n.Drift)
		findings("difference", c.Differences)
		findings("failure", c.Failures)
		findings("quirk", c.Quirks)
		hidden := map[string]bool{}
		for _, h := range c.Hidden {
			// The sides can have the same time or process id by chance. The release
			// did not list built-in equivalences.
			if h.Rule != "now" && h.Rule != "pid" && h.Rule != normalize.BuiltIn {
				hidden[h.Channel+" by "+h.Rule] = true
			}
		}
		for _, text := range slices.Sorted(maps.Keys(hidden)) {
			line("  ", "hidden", text)
		}
	}
	for _, g := range report.Groups {
		line("", "group", g.ID, strings.Join(g.Cases, " "))
	}
}

// printDigests asks the package, because a command shows an input digest only
// for a case that it has run.
func printDigests(ts *testscript.TestScript, _ bool, args []string) {
	suite, err := cases.Load(ts.MkAbs(args[0]))
	ts.Check(err)
	for _, c := range suite.Cases {
		digest, err := suite.InputDigest(c)
		ts.Check(err)
		fmt.Fprintln(ts.Stdout(), digest, c.ID)
	}
}

func printExport(ts *testscript.TestScript, _ bool, args []string) {
	suite, err := cases.Load(ts.MkAbs(args[0]))
	ts.Check(err)
	// How an absolute path is written depends on the folder of the test.
	portable := slices.DeleteFunc(suite.Cases, func(c *cases.Case) bool { return slices.Contains(c.Tags, "absolute") })
	text, err := suite.Export(ts.MkAbs("export.yaml"), portable, nil)
	ts.Check(err)
	fmt.Fprint(ts.Stdout(), string(text))
}

func holdsJSON(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: holds OLD NEW [KEY...]")
	}
	read := func(name string) (documents []any) {
		decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(name)))
		decoder.UseNumber()
		for {
			var document any
			err := decoder.Decode(&document)
			if err == io.EOF {
				return documents
			}
			ts.Check(err)
			documents = append(documents, document)
		}
	}
	if lost := lostValues("", read(args[0]), read(args[1]), args[2:]); len(lost) > 0 {
		ts.Fatalf("%s does not hold all of %s:\n%s", args[1], args[0], strings.Join(lost, "\n"))
	}
}

// lostValues lists the places at which today lacks or has changed a value of
// released. A new member is allowed, since a format may grow.
func lostValues(place string, released, today any, except []string) (lost []string) {
	switch released := released.(type) {
	case map[string]any:
		members, _ := today.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(released)) {
			if value, ok := members[key]; !ok {
				lost = append(lost, place+"."+key+" is missing")
			} else if !slices.Contains(except, key) {
				lost = append(lost, lostValues(place+"."+key, released[key], value, except)...)
			}
		}
	case []any:
		items, ok := today.([]any)
		if !ok || len(items) != len(released) {
			return []string{fmt.Sprintf("%s was %v, and is %v", place, released, today)}
		}
		for i := range released {
			lost = append(lost, lostValues(fmt.Sprintf("%s[%d]", place, i), released[i], items[i], except)...)
		}
	default:
		if released != today {
			lost = append(lost, fmt.Sprintf("%s was %#v, and is %#v", place, released, today))
		}
	}
	return lost
}
