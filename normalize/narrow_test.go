package normalize

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

func TestPresetsSwallowNothingBesideTheirSubject(t *testing.T) {
	const png = "\x89PNG\x00\x01\x02\x03"
	now, stamp, took := presets("now"), presets("timestamp"), presets("duration")
	checkVerdicts(t, noSecrets, []verdictCase{
		{"the column after a time", now, printed("14:30:20,200,/a"), printed("14:30:20,500,/a"), false},
		{"the last column", now, printed("14:30:20,200\n"), printed("14:30:20,500\n"), false},
		{"the last column without a newline", now, printed("a,14:30:20,200"), printed("a,14:30:20,500"), false},
		{"milliseconds after a comma", now, printed("14:30:20,200 INFO"), printed("14:30:20,500 INFO"), true},
		{"a version after an epoch", now, printed(fmt.Sprint(started.Unix(), ".1.0")), printed(fmt.Sprint(started.Unix(), ".2.0")), false},
		{"a counter after a file's time", now, printed("2031-03-06_14-30-20_001"), printed("2031-03-06_14-30-20_002"), false},
		{"a change after a time", stamp, printed("2020-01-01 10:00:00 +10"), printed("2020-01-01 10:00:00 -12"), false},
		{"an id after a date", stamp, printed("2020-01-01 101112"), printed("2020-01-01 101113"), false},
		{"a region", took, printed("3 us-east"), printed("4 us-east"), false},
		{"a minimum", took, printed("max 7 min 3"), printed("max 8 min 3"), false},
		{"a key", took, printed("n=5 ms=1"), printed("n=6 ms=1"), false},
		{"minutes and seconds", took, printed("2 min 3 s"), printed("1 min 4 s"), true},
		{"spaces in a value", presets("trailing_space"), answered(`["a"]`), answered(`["a "]`), false},
		{"spaces that end a value's line", presets("trailing_space"), answered(`["a\n"]`), answered(`["a \n"]`), true},
		{"CR in an image", presets("crlf"), printed(png + "\r\n"), printed(png + "\n"), false},
		{"a space in an image", presets("trailing_space"), printed(png + " \n"), printed(png + "\n"), false},
		{"an escape in an image", presets("ansi"), printed(png + "\x1b7"), printed(png), false},
		{"lines of an image", presets("sort_lines"), printed(png + "\na\nb\n"), printed(png + "\nb\na\n"), false},
	})
}

func TestACaptureThatIsNoValueIsNotLabelled(t *testing.T) {
	for _, c := range []struct {
		a, b         string
		secret, same bool
	}{
		{"f00dfeed1234", "<nil>", false, false}, {"f00dfeed1234", "undefined", false, false}, {"f00dfeed1234", "0", true, false},
		{"f00dfeed1234", "error", true, false}, {"1", "0", true, false}, {"1234", "9876", true, true},
	} {
		run := func(value string) *Observation {
			return captured(printed(value), observe.Capture{Name: "id", Value: codec.NewString(value), Secret: c.secret, Volatile: !c.secret})
		}
		if out, err := noSecrets.Apply(t.Context(), nil, run(c.a), run(c.b), Options{}); (err == nil && out.same()) != c.same {
			t.Errorf("%v: error %v", c, err)
		}
	}
}

func TestAFilterReadsUnbrokenContent(t *testing.T) {
	m := must(NewMasker([]Secret{{"KEY", "swordfish"}}))
	o := Options{Filter: func(_ context.Context, script string, in Blob) (Blob, error) {
		data := must(in.Bytes())
		if bytes.Contains(data, []byte("swordfish")) {
			t.Errorf("%s was given the secret", script)
		}
		var err error
		switch script {
		case "counted": // A byte gives the length of the text that follows it. The rest is noise.
			if len(data) < 2+int(data[1]) {
				return Blob{}, nil
			}
			data = data[2 : 2+data[1]]
		case "json":
			_, err = codec.ParseJSON(data, 0)
		case "xml":
			err = xml.Unmarshal(data, new(struct{}))
		case "toml":
			if bytes.Contains(data, []byte("= <")) {
				err = errors.New("not a value")
			}
		}
		return observe.NewBlob(bytes.ReplaceAll(data, []byte("old"), []byte("new"))), err
	}}
	run := func(dir, text string) *Observation {
		return located(printed(strings.ReplaceAll(text, "DIR", dir)), dir, "<cwd>")
	}
	for _, c := range []struct{ script, a, b, want string }{
		{"counted", "\x00\x16DIR swordfish 7x", "\x00\x16DIR swordfish 7y", "<cwd> <secret:KEY> 7"},
		{"counted", "\x00\x16DIR swordfish 7", "\x00\x16DIR swordfish 8", ""},
		{"json", fmt.Sprintf(`[%d,"old"]`, started.Unix()), fmt.Sprintf(`[%d,"new"]`, started.Unix()+1), `[<now:seconds>,"new"]`},
		{"xml", "<cwd>DIR old swordfish</cwd>", "<cwd>DIR new swordfish</cwd>", "<cwd~><cwd> new <secret:KEY></cwd>"},
		{"toml", "old = 14:30:20", "new = 14:30:21", "new = <now:hh:mm:ss>"},
	} {
		live := run("/tmp/box/a", c.a)
		for _, oracle := range []*Observation{live, must(m.Mask(nil, live))} {
			out, err := m.Apply(t.Context(), []Rule{{Preset: "now"}, {Filter: c.script}}, oracle, run("/tmp/box/b", c.b), o)
			if err != nil {
				t.Fatal(err)
			}
			if got := textOf(out.Oracle.Steps[0].Stdout); out.same() != (c.want != "") || out.same() && got != c.want {
				t.Errorf("%s, frozen %v: same is %v, with %q", c.script, oracle.Facts.Masked, out.same(), got)
			}
		}
	}
}

func TestUnorderedItemsArePairedWithinATolerance(t *testing.T) {
	list := func(items ...string) string { return "[" + strings.Join(items, ",") + "]" }
	a1, a2, b1, b2 := `{"s":0.500,"u":1}`, `{"s":0.501,"u":9}`, `{"s":0.501,"u":1}`, `{"s":0.500,"u":9}`
	near := Rule{Tolerance: "0.01", At: "$..s"}
	rules := []Rule{{Unordered: "$"}, near}
	checkVerdicts(t, noSecrets, []verdictCase{
		{"a list", rules, printed(list(a1, a2)), printed(list(b2, b1)), true},
		{"a number outside the path", rules, printed(list(a1, a2)), printed(list(`{"s":0.5,"u":9.001}`, b1)), false},
		{"each item is used once", rules, printed(list(a1, a2)), printed(list(b1, b1)), false},
		{"lines", []Rule{near, {Preset: "sort_lines"}}, printed(a1 + "\n" + a2), printed(b2 + "\n" + b1), true},
		{"requests", []Rule{near, {Preset: "unordered_traffic"}}, sent(request("/", a1), request("/", a2)), sent(request("/", b2), request("/", b1)), true},
	})
}

func TestEachRuleIsCredited(t *testing.T) {
	for _, c := range []struct {
		rules []Rule
		a, b  string
	}{
		{[]Rule{{Replace: "^line "}, {Replace: "no such", With: "no"}}, "line 1: no such x", "1: no x"},
		{[]Rule{{Replace: "no such", With: "no"}}, "no such x\n1", "no x\n2"},
		{[]Rule{{Filter: "upper"}, {Replace: `\d`, With: "N"}}, "a 1", "A 2"},
		{presets("json", "duration"), `{"t": "1ms"}`, `{"t":"2ms"}`},
	} {
		out := must(noSecrets.Apply(t.Context(), c.rules, printed(c.a), printed(c.b), upperFilter))
		for _, r := range c.rules {
			if !slices.ContainsFunc(out.Hidden, func(h Hidden) bool { return h.Rule == r.String() }) {
				t.Errorf("%s is not in %v", r, out.Hidden)
			}
		}
	}
}

func TestALearnedRuleHoldsLater(t *testing.T) {
	layout := func(layout string, offset time.Duration) func(time.Time) string {
		return func(t time.Time) string { return t.Add(offset).Format(layout) }
	}
	for _, c := range []struct {
		print func(time.Time) string
		want  string // Without rules, the case is noisy.
	}{
		{func(t time.Time) string {
			return strings.Replace(t.Format("2006-01-02T15_04_05.000Z-debug.log"), ".", "_", 1)
		}, "now"},
		{layout("2006.01.02-15.04.05", 0), "now"}, {layout("01/02/2006 15:04:05", 0), "now"}, {layout("02.01.2006", 0), "now"},
		{layout("January 02, 2006", 0), "now"}, {layout("15:04", 0), "now"}, {layout("200601021504", 0), "now"},
		{layout("I0102 15:04:05.000000", 0), "now"}, {layout("Monday, 02 January 2006", 0), "now"}, {layout("Mon Jan _2 15:04", 0), "now"},
		{layout("15h04m05s", 0), "duration"}, {layout("15h04'05", 0), ""},
		{layout(time.RFC3339, 30*day), "{preset: now, offset: 30d}"}, {layout(time.RFC1123, -90*time.Minute), "{preset: now, offset: -1h30m}"},
		{layout("2006-01-02 15:04", time.Hour), "{preset: now, offset: 1h}"},
		{func(t time.Time) string { return strconv.FormatInt(t.Unix()+3600, 10) }, "{preset: now, offset: 1h}"},
	} {
		run := func(start time.Time, wrong time.Duration) *Observation {
			return with(printed("at "+c.print(start.Add(wrong))+"\n"), func(o *Observation) { o.Facts.Start, o.Facts.End = start, start.Add(time.Millisecond) })
		}
		var runs []*Observation
		for i := range 6 {
			runs = append(runs, run(started.Add(time.Duration(i)*411*time.Millisecond), 0))
		}
		rules, uncovered, err := noSecrets.Infer(t.Context(), nil, runs, Options{})
		if got := strings.ReplaceAll(strings.Join(mapped(rules, Rule.String), " "), "'", ""); err != nil || got != c.want || (len(uncovered) > 0) != (c.want == "") {
			t.Errorf("%s: got %q, uncovered %v, error %v; want %q", c.print(started), got, uncovered, err, c.want)
			continue
		}
		for _, later := range []time.Duration{67 * time.Minute, 25 * time.Hour, 300 * day} {
			if len(rules) > 0 && !apply(t, noSecrets, rules, runs[0], run(started.Add(later), 0)).same() {
				t.Errorf("%s: %v fails after %v", c.print(started), rules, later)
			}
		}
		if strings.Contains(c.want, "now") && apply(t, noSecrets, rules, runs[0], run(started, -50*time.Hour)).same() {
			t.Errorf("%s: %v hides a wrong time", c.print(started), rules)
		}
	}
}

func TestInferFreesOnlyWhatMoved(t *testing.T) {
	forms := map[string]func(items []string) *Observation{
		"lines": func(items []string) *Observation { return printed(strings.Join(items, "\n") + "\n") },
		"file":  func(items []string) *Observation { return wrote("log", strings.Join(items, "\n")) },
		"list":  func(items []string) *Observation { return answered(`["` + strings.Join(items, `","`) + `"]`) },
		"objects": func(items []string) *Observation {
			return answered(`[{"n":"` + strings.Join(items, `"},{"n":"`) + `"}]`)
		},
		"requests": func(items []string) *Observation {
			return sent(mapped(items, func(item string) observe.Request { return request("/"+item, "") })...)
		},
	}
	for _, c := range []struct{ seen, wrong []string }{
		{[]string{"save,drop,job a,job b", "save,drop,job b,job a"}, []string{"drop,save,job a,job b", "save,job a,drop,job b"}},
		{[]string{"do 1,do 2,do 3,do 4", "do 1,do 2,do 4,do 3"}, []string{"do 2,do 1,do 3,do 4"}},
		{[]string{"tick,do x,do y", "do x,tick,do y", "do x,do y,tick"}, []string{"tick,do y,do x"}},
		{[]string{"a up,b up,a down,b down", "b up,b down,a up,a down"}, []string{"a down,b up,a up,b down"}},
	} {
		for name, form := range forms {
			run := func(items string) *Observation { return form(strings.Split(items, ",")) }
			runs := mapped(c.seen, run)
			rules, uncovered, err := noSecrets.Infer(t.Context(), nil, runs, Options{})
			if err != nil || len(uncovered) > 0 {
				t.Errorf("%s of %v: rules %v, uncovered %v, error %v", name, c.seen, rules, uncovered, err)
			}
			for _, wrong := range c.wrong {
				if apply(t, noSecrets, rules, runs[0], run(wrong)).same() {
					t.Errorf("%s: %v hides %s", name, rules, wrong)
				}
			}
		}
	}
}
