package normalize

import (
	"image/png"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

// presetExamples has, for each preset, two runs that differ only in what it hides.
func presetExamples() map[string][2]*Observation {
	ran := func(pid int, stdout string) *Observation {
		return with(printed(stdout), func(o *Observation) { o.Facts.PIDs = []int{pid} })
	}
	return map[string][2]*Observation{
		"now":            {printed("2031-03-06T14:30:20Z"), printed("2031-03-06T14:30:21Z")},
		"timestamp":      {printed("2020-01-02T03:04:05Z"), printed("2021-01-02T03:04:05Z")},
		"duration":       {printed("12ms"), printed("1.5s")},
		"pid":            {ran(701, "701"), ran(801, "801")},
		"address":        {printed("0x12345678"), printed("0x87654321")},
		"uuid":           {printed(id1), printed(id2)},
		"json":           {printed(`{"a":1}`), printed(`{ "a": 1 }`)},
		"yaml":           {printed("a: 1\n"), printed("{a: 1}\n")},
		"xml":            {printed(`<a b="1"/>`), printed("<a b='1'></a>")},
		"toml":           {printed("a = 1\n"), printed("a=1")},
		"csv":            {printed("a,b\n1,2\n"), printed("a,b\r\n1,\"2\"\r\n")},
		"sqlite":         {wrote("db", holding("1")), wrote("db", database("insert into t values(1, 2); update t set a = 1"))},
		"images":         {printed(grayPixel(0, 1)), printed(grayPixel(png.NoCompression, 1))},
		"archives":       {wrote("a.gz", gzipped("text", 1, started)), wrote("a.gz", gzipped("text", 9, started.Add(1e9)))},
		"ansi":           {printed("\x1b[1mbold"), printed("bold")},
		"crlf":           {printed("a\r\n"), printed("a\n")},
		"trailing_space": {printed("a \n"), printed("a\n")},
		"sort_lines":     {printed("a\nb\n"), printed("b\na\n")},
		"unordered_calls": {
			with(printed(""), func(o *Observation) { o.Calls = []observe.Call{{Program: "a"}, {Program: "b"}} }),
			with(printed(""), func(o *Observation) { o.Calls = []observe.Call{{Program: "b"}, {Program: "a"}} }),
		},
		"unordered_traffic": {sent(request("/a", ""), request("/b", "")), sent(request("/b", ""), request("/a", ""))},
	}
}

func TestEveryPresetIsComplete(t *testing.T) {
	manual, examples := string(must(os.ReadFile("../docs/normalizing.md"))), presetExamples()
	for i, p := range presetTable() {
		t.Run(p.name, func(t *testing.T) {
			if p.name == "" || p.apply == nil || p.rank > 0 && p.finder == nil || p.channel != "" && !slices.Contains(observe.Channels, p.channel) {
				t.Fatal("the entry needs a name, apply, a finder if it has a rank, and no unknown channel")
			}
			if slices.ContainsFunc(presetTable()[:i], func(other preset) bool { return other.name == p.name || p.rank > 0 && other.rank == p.rank }) {
				t.Error("another entry has the same name or rank")
			}
			if !strings.Contains(manual, "| `"+p.name+"` |") {
				t.Error("docs/normalizing.md has no row for it")
			}
			if p.name == numberSpelling {
				return // It hides nothing; see TestSpellings.
			}
			runs, ok := examples[p.name]
			if !ok {
				t.Fatal("add an example to presetExamples")
			}
			if apply(t, noSecrets, nil, runs[0], runs[1]).same() {
				t.Error("its example agrees without it")
			}
			if out := apply(t, noSecrets, presets(p.name), runs[0], runs[1]); !out.same() || len(out.Hidden) == 0 || !out.Matched[0] {
				t.Errorf("it must hide its example and report that; it reported %v", out.Hidden)
			}
		})
	}
}
