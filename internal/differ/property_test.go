package differ

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line may override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// chooser makes the choices from which a value is built. Values that are built
// from nearly the same choices are nearly the same, which is where bugs hide.
type chooser struct{ choices []int }

func (c *chooser) pick(n int) int {
	if len(c.choices) == 0 {
		return 0
	}
	choice := c.choices[0] % n
	c.choices = c.choices[1:]
	return choice
}

func (c *chooser) of(options ...string) string { return options[c.pick(len(options))] }

func neighbours(t *rapid.T, count, length int) []*chooser {
	base := rapid.SliceOfN(rapid.IntRange(0, 59), length, length).Draw(t, "choices")
	list := make([]*chooser, count)
	for i := range list {
		list[i] = &chooser{slices.Clone(base)}
		for range rapid.IntRange(0, 2).Draw(t, "changes") {
			list[i].choices[rapid.IntRange(0, length-1).Draw(t, "at")] += rapid.IntRange(1, 5).Draw(t, "by")
		}
	}
	return list
}

func (c *chooser) json(depth int) string {
	space := func() string { return c.of("", "", "", " ", "\n") }
	kind := c.pick(4)
	if kind == 0 || depth == 0 {
		return c.of("1", "1.0", "2", `"a"`, `"\u0061"`, `"b c"`, "null", "true")
	}
	var parts []string
	for range c.pick(4) {
		part := c.json(depth - 1)
		if kind > 1 {
			part = c.of(`"a"`, `"b"`, `"c"`, `"id"`) + ":" + space() + part
		}
		parts = append(parts, space()+part)
	}
	if kind > 1 {
		return "{" + strings.Join(parts, ",") + space() + "}"
	}
	return "[" + strings.Join(parts, ",") + space() + "]"
}

func (c *chooser) text() string {
	if c.pick(3) == 0 {
		return c.json(2) + c.of("", "\n")
	}
	var text string
	for range c.pick(10) {
		text += c.of("a\n", "a\n", "b\n", "\n", "a", "took 5ms\n", "1.5 '", "\r\n", "\xff", "é", "\x00\x01", "[1]\n", "[2]\n", "x/y.z -")
	}
	return text
}

func (c *chooser) content() observe.Content {
	if c.pick(3) == 0 {
		return data(c.json(2))
	}
	return observe.Text(c.text())
}

func (c *chooser) fields() (fields []observe.Field) {
	for range c.pick(3) {
		fields = append(fields, observe.Field{Name: c.of("a", "b"), Value: c.of("", "1", "2")})
	}
	return fields
}

func (c *chooser) observation() *observation {
	o := &observation{}
	switch c.pick(5) {
	case 0:
		for range c.pick(3) {
			exit := observe.Exit{Ending: observe.Ending(c.pick(5)), Code: c.pick(2), Detail: c.of("", "0")}
			o.Steps = append(o.Steps, observe.Step{ID: "1", Exit: exit, Stdout: c.content(), Stderr: c.content()})
		}
	case 1:
		o.Steps = []observe.Step{{ID: "1"}}
		if c.pick(5) > 0 {
			o.Steps[0].Response = &observe.Response{Status: c.pick(2), Code: c.of("", "ok"), Message: c.of("", "no"),
				Header: c.fields(), Trailer: c.fields(), Body: c.content(), Notifications: c.content()}
		}
	case 2:
		for _, path := range []string{"a", "a/b.txt", "c1"} {
			if c.pick(3) > 0 {
				o.Files = append(o.Files, observe.File{Path: path, Type: observe.FileType(c.of("file", "link", "directory")),
					Mode: uint32(c.pick(2)), Target: c.of("", "x"), Content: c.content()})
			}
		}
	case 3:
		for range c.pick(4) {
			o.Traffic = append(o.Traffic, observe.Request{Method: c.of("GET", "PUT"), Origin: c.of("", "http://a"), Path: c.of("/", "/a/1"),
				Fault: c.of("", "cut"), Query: c.fields(), Header: c.fields(), Trailer: c.fields(), Body: c.content()})
		}
	case 4:
		for _, name := range []string{"a", "b"} {
			if c.pick(3) > 0 {
				o.State = append(o.State, observe.State{Name: name, Content: c.content()})
			}
		}
	}
	return o
}

func TestCompareIsEmptyOnlyForEqualObservations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sides := neighbours(t, 3, 40)
		a, b, again := sides[0].observation(), sides[1].observation(), sides[2].observation()
		got, back := mustCompare(t, a, b), mustCompare(t, b, a)
		if equal := observe.Equal(a, b); equal != (len(got) == 0) || equal != (len(back) == 0) {
			t.Fatalf("Equal is %v, but the differences are %q and %q", equal, summaries(got), summaries(back))
		}
		if diff := cmp.Diff(got, mustCompare(t, a, b)); diff != "" {
			t.Fatalf("a second comparison differs:\n%s", diff)
		}
		for _, d := range got {
			if !utf8.ValidString(d.Path + d.Oracle + d.Candidate + d.Before + d.After + d.Cause) {
				t.Fatalf("invalid UTF-8 in %#v", d)
			}
		}
		if list := fingerprints(t, a, b); len(slices.Compact(list)) != len(got) {
			t.Fatalf("fingerprints repeat in %q", summaries(got))
		}
		if err := MarkNoise(got, a, b, again); err != nil {
			t.Fatal(err)
		}
	})
}

func TestFingerprintsDetermineTheCandidate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sides := neighbours(t, 3, 16)
		oracle, one, other := sides[0].text(), sides[1].text(), sides[2].text()
		if one != other && slices.Equal(fingerprints(t, printed(oracle), printed(one)), fingerprints(t, printed(oracle), printed(other))) {
			t.Fatalf("against %q, %q and %q have the same fingerprints", oracle, one, other)
		}
	})
}

func TestLineDifferencesRebuildTheCandidate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n", "a b\n", "\n", "c"}), 0, 30), func(parts []string) string {
			return strings.Join(parts, "")
		})
		a, b := text.Draw(t, "oracle"), text.Draw(t, "candidate")
		lines, rebuilt := strings.SplitAfter(a, "\n"), ""
		next := 0
		for _, d := range mustCompare(t, printed(a), printed(b)) {
			rebuilt += strings.Join(lines[next:d.Line-1], "")
			if line := strings.Count(rebuilt, "\n") + 1; d.Candidate != "" && line != d.CandidateLine {
				t.Fatalf("%q is at line %d, not %d", d.Candidate, line, d.CandidateLine)
			}
			rebuilt += d.Candidate
			next = d.Line - 1 + strings.Count(d.Oracle, "\n")
			if d.Oracle != "" && !strings.HasSuffix(d.Oracle, "\n") {
				next++
			}
		}
		if rebuilt += strings.Join(lines[next:], ""); rebuilt != b {
			t.Fatalf("the differences lead to %q", rebuilt)
		}
	})
}

func FuzzStreams(f *testing.F) {
	f.Add(`{"a": [1, "x\""]}`, `{"a":[1.0]}`, "it's 1.5e3\n")
	f.Add("a 'b' 1.25\n", "a 1.3 -\n\xff", "a 'b' 2\n")
	f.Fuzz(func(t *testing.T, a, b, again string) {
		got := mustCompare(t, printed(a), printed(b), again)
		if (a == b) != (len(got) == 0) {
			t.Fatalf("got %q", summaries(got))
		}
		if err := MarkNoise(got, printed(a), printed(b), printed(again), again); err != nil {
			t.Fatal(err)
		}
		if _, err := json.Marshal(got); err != nil {
			t.Fatal(err)
		}
	})
}
