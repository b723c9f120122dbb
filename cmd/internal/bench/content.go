package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

func (b *bench) largeOutput() error {
	const lines = 2_000_000
	text := func(changed int) func(io.Writer) {
		return func(w io.Writer) {
			filler := strings.Repeat("lorem ipsum ", 7) + "dolor."
			for i := range lines {
				if i == changed {
					fmt.Fprintf(w, "%08d the changed line\n", i)
				} else {
					fmt.Fprintf(w, "%08d %s\n", i, filler)
				}
			}
		}
	}
	side := func(role, file string) string {
		return fmt.Sprintf("%s: {command: sh -c, env: {FILE: '${{ suite }}/%s'}}\n", role, file)
	}
	const cases = "cases: [{id: output, args: ['cat \"$FILE\"']}, {id: file, args: ['cat \"$FILE\" >out']}]\n"
	err := errors.Join(b.write("a.txt", text(-1)), b.write("b.txt", text(lines/2)),
		b.writeText("equal.yaml", side("oracle", "a.txt")+side("candidate", "a.txt")+cases),
		b.writeText("changed.yaml", side("oracle", "a.txt")+side("candidate", "b.txt")+cases))
	if err != nil {
		return err
	}
	defer os.Remove(filepath.Join(b.dir, "a.txt"))
	defer os.Remove(filepath.Join(b.dir, "b.txt"))
	for _, kind := range []string{"output", "file"} {
		costs, err := b.measure(b.rounds,
			command{argv: []string{"sh", "-ec", "cat a.txt | sha256sum; cat a.txt | sha256sum"}},
			b.run("equal.yaml", "--case", kind).expecting(0, "1 same"),
			b.run("changed.yaml", "--case", kind).expecting(1, "the changed line"))
		if err != nil {
			return err
		}
		b.atMost("200 MB of equal "+kind+" against sha256sum", costs[1].wall/costs[0].wall, 1.5, "x")
		b.atMost("  memory", costs[1].megabytes, 100, " MB")
		b.atMost("  memory with one changed line, which is shown", costs[2].megabytes, 100, " MB")
	}
	return nil
}

func (b *bench) hardDiffs() error {
	objects := func(changed int) func(io.Writer) {
		return func(w io.Writer) {
			io.WriteString(w, "[")
			for i := range 100_000 {
				fmt.Fprintf(w, `{"id":%d,"name":"item %[1]d","sold":%t},`, i, i == changed)
			}
			io.WriteString(w, "null]")
		}
	}
	nested := func(leaf string) string { return strings.Repeat(`{"a":[`, 450) + leaf + strings.Repeat("]}", 450) }
	requests := func(inserted int) func(io.Writer) {
		return func(w io.Writer) {
			for i := range 10_000 {
				if i == inserted {
					io.WriteString(w, "/extra\n")
				}
				fmt.Fprintf(w, "/items/%d\n", i)
			}
		}
	}
	err := errors.Join(
		b.write("unrelated.oracle", repeat(50_000, "the first text, at line %d\n")), b.write("unrelated.candidate", repeat(50_000, "%x: something else\n")),
		b.write("objects.oracle", objects(-1)), b.write("objects.candidate", objects(50_000)),
		b.writeText("deep.oracle", nested("1")), b.writeText("deep.candidate", nested("2")),
		b.write("requests.oracle", requests(-1)), b.write("requests.candidate", requests(5000)),
		b.writeText("diff.yaml", fmt.Sprintf(`oracle: sh -c
candidate: sh -e -c
cases:
  - id: text
    matrix: {name: [unrelated, objects, deep]}
    args: ['cat "$0"', '${{ suite }}/${{ name }}.${{ side }}']
  - id: requests
    args: ['"$0" -pipeline "$1" "$2"', %q, '${{ suite }}/requests.${{ side }}', '${{ stub }}']
    stub: {routes: [{match: 'GET /items/{id}'}]}
`, b.self)))
	if err != nil {
		return err
	}
	for _, row := range [][2]string{
		{"two unrelated outputs of 50,000 lines", "text[name=unrelated]"},
		{"100,000 JSON objects with one change", "text[name=objects]"},
		{"JSON 900 deep", "text[name=deep]"},
		{"10,000 requests with one inserted", "requests"},
	} {
		seconds, err := b.stableDiff(b.run("diff.yaml", "--case", row[1], "--json", "-", "--quiet").expecting(1, `"differs"`))
		if err != nil {
			return err
		}
		b.atMost(row[0]+", whole run", seconds, 2, " s")
	}
	return nil
}

// stableDiff times a run that differs, and checks that it always says the same.
func (b *bench) stableDiff(c command) (float64, error) {
	fingerprint := regexp.MustCompile(`"fingerprint":"\w+"`)
	var walls []float64
	var first []byte
	for range b.rounds {
		got, out, err := b.once(c)
		if err != nil {
			return 0, err
		}
		found := bytes.Join(fingerprint.FindAll(out, -1), nil)
		if first == nil {
			first = found
		}
		if len(found) == 0 || !bytes.Equal(found, first) {
			return 0, fmt.Errorf("%q did not report the same differences in every run", c.argv)
		}
		walls = append(walls, got.wall)
	}
	return median(walls), nil
}
