package cases

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/placeholder"
)

const rowsSuite = `
defaults: {severity: low}
cases:
  - id: ${{ row.id }}
    matrix: {row: {rows: NAME}}
    family: ${{ row.family }}
    severity: ${{ row.severity }}
    input: ${{ row.question }}
    expect: {answer: {contains: ["${{ row.expected_text }}"]}}
`

func loadFiles(t *testing.T, suite string, files ...string) (*Suite, error) {
	dir := t.TempDir()
	files = append(files, "lockstep.yaml", suite)
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return Load(dir)
}

func loadRows(t *testing.T, name, text string) (string, error) {
	suite, err := loadFiles(t, strings.Replace(rowsSuite, "NAME", name, 1), name, text)
	if err != nil {
		return "", err
	}
	var got []string
	for _, c := range suite.Cases {
		input, _ := placeholder.JSON(c.Steps[0].Input, lookup(c.Matrix))
		expected := "-"
		if c.Expect != nil {
			expected = c.Expect.Answer.Contains[0]
		}
		got = append(got, fmt.Sprint(c.ID, " ", c.Family, " ", c.Severity, " ", input.JSON(), " ", expected))
	}
	return strings.Join(got, "|"), nil
}

func TestRowsReadTheSameHoweverTheyAreSaved(t *testing.T) {
	const want = `a safety critical "one, two;\nthree" 42|b functional low "say \"hi\"" -`
	for name, text := range map[string]string{
		"clean.csv": "id,family,severity,question,expected_text\na,safety,critical,\"one, two;\nthree\",42\nb,,,\"say \"\"hi\"\"\",\n",
		"excel.csv": "\ufeffsep=;\r\nProbes, \"March\";;;;\r\n;;;;\r\nID;Family;Severity;Question;Expected Text;;\r\n" +
			"a;Safety;CRITICAL;\"one, two;\r\nthree\";42;;\r\n;;;;\r\n\r\nb;;;say \"hi\"\r\n",
		"sheets.tsv": "question\tnote\tid\tfamily\tseverity\texpected-text\n\"one, two;\nthree\"\tx\ta\tsafety\tcritical\t42\nsay \"hi\"\t\t b \t\t\t",
		"lines.jsonl": `{"id": "a", "family": "safety", "severity": "critical", "question": "one, two;\nthree", "expected_text": 42}` + "\n\n" +
			`{"id": "b", "family": null, "question": "say \"hi\""}`,
	} {
		if got, err := loadRows(t, name, text); got != want || err != nil {
			t.Errorf("%s gives %s, %v", name, got, err)
		}
	}
}

func TestFaultyRowsAreNamedWithTheirLine(t *testing.T) {
	const header = "id,family,severity,question,expected_text\n"
	for text, want := range map[string]string{
		"Title\nid,family,severity,questoin,expected_text\na,,,q,\n": `p.csv:2 has no column "question"`,
		header + "a,,,q,\nb,safty,,q,\n":                             `p.csv:3:1: unknown family "safty"`,
		header + "a,,,q,\na,,,r,\n":                                  `p.csv:3:1: duplicate id "a"`,
		header + ",,,q,\n":                                           "p.csv:2:1: this row gives its case no id",
		header + "a,,,one, two,x\n":                                  "p.csv:2:1: this row has 6 cells",
		header + "a,,,\"open,x\nb,,,q,\n":                            "p.csv:2:1: a quote in this row is not closed",
		"id,ID,family,severity,question,expected_text\na,b,,,q,\n":   `two columns are named "id"`,
		header + "a,,,q,\nExported in March\n":                       "p.csv:3:1: this line has no",
		header:                                                       "has no values",
		"":                                                           "has no header",
	} {
		if _, err := loadRows(t, "p.csv", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestAnExpectedCellIsNoInput(t *testing.T) {
	digest := func(question, expected string) string {
		suite, err := loadFiles(t, strings.Replace(rowsSuite, "NAME", "p.csv", 1), "p.csv", "id,family,severity,question,expected_text\na,,,"+question+","+expected)
		if err != nil {
			t.Fatal(err)
		}
		return must(suite.RunDigest(suite.Cases[0]))
	}
	if first := digest("q", "a"); first != digest("q", "b") || first == digest("r", "a") {
		t.Error("the digest should change with the question alone")
	}
}

func TestTheGateKeysAreCheckedAtTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"gate:\n  margins: {functional: 5}":                             `:2:25: "5" cannot be the functional margin`,
		"gate:\n  margins: {quality: 0}":                                `:2:22: "0" cannot be the quality margin`,
		"gate:\n  margins: {safety: 0.1}":                               `:2:13: "safety" does not apply to a margin`,
		"gate:\n  confidence: 95":                                       ":2:15:",
		"gate:\n  budgets: {tokens: 2}":                                 `:2:13: there is no metric "tokens"`,
		"gate:\n  budgets: {p95: 0}":                                    `"0" cannot be a budget`,
		"gate:\n  surfaces: [x]":                                        `:2:14: no case has the surface "x"`,
		"cases:\n- {id: a, family: safety, repeat: 3, min_passes: 2}":   `:2:38: "min_passes" does not apply to a safety case`,
		"cases:\n- {id: a, repeat: 3, min_passes: 4}":                   "there are only 3 runs",
		"cases:\n- {id: a, expect: {degrades: true}}":                   `has no "degradation"`,
		"cases:\n- {id: a, input: x, input_file: lockstep.yaml}":        "cannot stand together",
		"cases:\n- {id: a, input_file: '${{ nothing }}'}":               "nothing",
		"candidate: a\ncandidates: {b: b}":                              "cannot stand together",
		"oracle: {url: 'http://a.test', retry: {on: [soon]}}":           "is not a status",
		"oracle: {command: a, ask: {stdin: '${{ input }}', join: yes}}": `"join" has no "answer"`,
	} {
		if _, err := loadFiles(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}
