package baseline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

var version1Entries = []entry{
	{defaultSuite, "add", "stdout", "created n1\n", "created n1", false, runner.Pin{Kind: kindIntended, Reason: "on purpose: no final newline", Expires: "2999-12-31"}, "0123456789012e45", 2, "", ""},
	{defaultSuite, "sort[flag=-n]", "exit", "0", "2", true, runner.Pin{Kind: kindTodo, Reason: "not ported yet"}, "aaaaaaaaaaaaaaaa", 1, "", ""},
	{"other.yaml", "add", "files out.txt mode", "0600", "0644", false, runner.Pin{Kind: kindOracleBug, Reason: "no", Expires: "2001-01-01"}, "bbbbbbbbbbbbbbbb", 1, "", ""},
}

func TestAVersion1BaselineOpensWhole(t *testing.T) {
	const path = "testdata/baseline-v1.yaml"
	if diff := cmp.Diff(version1Entries, must(readEntries(path)), cmp.AllowUnexported(entry{})); diff != "" {
		t.Error(diff)
	}
	shuffled := slices.Clone(version1Entries)
	slices.Reverse(shuffled)
	if diff := cmp.Diff(string(formatEntries(version1Entries)), string(formatEntries(shuffled))); diff != "" {
		t.Error(diff)
	}
}

func TestAnyTextSurvivesTheBaselineFile(t *testing.T) {
	tricky := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a :#-,'\"\\\n\t\x00\x1b\u0085\u2028\ufeff"))))
	rapid.Check(t, func(t *rapid.T) {
		e := version1Entries[0]
		e.id, e.place, e.left, e.pin.Reason = "a"+tricky.Draw(t, "id"), tricky.Draw(t, "place"), tricky.Draw(t, "left"), "r"+tricky.Draw(t, "reason")
		e.rules = tricky.Draw(t, "rules")
		other := e
		other.id, other.count, other.inputs, other.rules = allCases, 1, "variable A=00, variable B=01", tricky.Draw(t, "other rules")
		// Alone an entry has a line for each key, and beside another one line.
		for _, want := range [][]entry{{e}, {other, e}} {
			if got, err := parseEntries("b", formatEntries(want)); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %+v, %v", got, err)
			}
		}
	})
}

func TestACorruptBaselineIsNeverEmpty(t *testing.T) {
	good := string(must(os.ReadFile("testdata/baseline-v1.yaml")))
	for text, want := range map[string]string{
		"":                                         "it is empty",
		"# only a comment\n":                       "corrupt",
		"version: 1\n":                             `a list of "entries"`,
		"version: 1\nentries:\n":                   `a list of "entries"`,
		"entries: []\n":                            `a "version"`,
		"version: 3\npins: {}\n":                   "format version 3",
		"<<<<<<< HEAD\n" + good:                    "corrupt",
		good + "---\n" + good:                      "follows the first",
		good[:strings.Index(good, "    fing")]:     `:4:5: the baseline is corrupt: an entry needs`,
		good + "    count: 3\n":                    "stands twice",
		good + "    expire: 2001-01-01\n":          `unknown key "expire"`,
		strings.Replace(good, "todo", "wish", 1):   `kind "wish"`,
		strings.Replace(good, "-31", "-32", 1):     "not a date",
		strings.Replace(good, ": 2\n", ": 0\n", 1): "from 1",
	} {
		if _, err := parseEntries("base.yaml", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "base.yaml") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func loadVersion1(t *testing.T, name string, ids ...string) (*Baseline, *cases.Suite) {
	suite := &cases.Suite{Dir: t.TempDir(), Path: name}
	for _, id := range ids {
		suite.Cases = append(suite.Cases, &cases.Case{ID: id})
	}
	write(t, baselinePath(suite), string(formatEntries(version1Entries)))
	return must(Load(suite)), suite
}

func TestMatch(t *testing.T) {
	twice, failure, expired := version1Entries[0].fingerprint, version1Entries[1].fingerprint, version1Entries[2].fingerprint
	main, _ := loadVersion1(t, defaultSuite)
	other, _ := loadVersion1(t, "other.yaml")
	lastDay := *other
	lastDay.today = "2001-01-01"
	for _, row := range []struct {
		reason string
		pins   runner.Pins
		id     string
		found  []string
		want   string
	}{
		{"as often as it says", main, "add", []string{twice, twice}, "pin pin"},
		{"once more is new", main, "add", []string{twice, "new", twice, twice}, "pin - pin -"},
		{"once less is partly fixed", main, "add", []string{twice}, "pin fixed"},
		{"a pin is for its own case", main, "list", []string{twice}, "-"},
		{"a pin is for its own suite", other, "add", []string{twice}, "- expired"},
		{"an expired pin does not count", other, "add", []string{expired}, "- expired"},
		{"a pin counts on its last day", &lastDay, "add", []string{expired}, "pin"},
		{"check cannot see a difference fixed", main.ForCheck(), "add", nil, ""},
		{"check honours a pinned failure", main.ForCheck(), "sort[flag=-n]", []string{failure}, "pin"},
	} {
		pins, stale := row.pins.Match(row.id, row.found)
		got := convert(pins, func(pin *runner.Pin) string { return map[bool]string{true: "pin", false: "-"}[pin != nil] })
		got = append(got, convert(stale, func(s runner.StaleEntry) string { return s.State })...)
		if strings.Join(got, " ") != row.want {
			t.Errorf("%s: got %q, want %q", row.reason, got, row.want)
		}
	}
}

func TestAnotherSuitesEntriesAreOrphansOnlyOnceItIsGone(t *testing.T) {
	b, suite := loadVersion1(t, defaultSuite, "sort[flag=-n]")
	if got := b.Orphans(suite); len(got) != 2 {
		t.Errorf("without other.yaml: %+v", got)
	}
	write(t, filepath.Join(suite.Dir, "other.yaml"), "")
	if got := b.Orphans(suite); len(got) != 1 || got[0].Place != "stdout" {
		t.Errorf("with other.yaml: %+v", got)
	}
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, baselineName)
	var wg sync.WaitGroup
	for n := range 8 {
		wg.Go(func() {
			e := version1Entries[0]
			e.id = fmt.Sprint(n)
			if err := updateEntries(dir, path, func(entries []entry) []entry { return append(entries, e) }); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if entries, files := must(readEntries(path)), must(os.ReadDir(dir)); len(entries) != 8 || len(files) != 1 {
		t.Errorf("%d entries in %d files", len(entries), len(files))
	}
}

// A channel that content does not know would share the fixes of every other such channel.
func TestEveryChannelWithAContentIsKnown(t *testing.T) {
	for _, channel := range observe.Channels {
		if got := (entry{place: channel + " name"}).content(); (got == "") != (channel == observe.ChannelExit) {
			t.Errorf("the content of a place in %s is %q; add the channel to contentPattern", channel, got)
		}
	}
}
