package normalize

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// started is a Thursday, early in its month.
var started = time.Date(2031, time.March, 6, 14, 30, 20, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func printed(stdout string) *Observation {
	return &Observation{
		Steps: []observe.Step{{ID: "1", Stdout: observe.Text(stdout)}},
		Facts: observe.Facts{Start: started, End: started.Add(time.Second)},
	}
}

// wrote takes paths and contents in turn.
func wrote(files ...string) *Observation {
	o := printed("")
	for i := 0; i < len(files); i += 2 {
		f := observe.File{Path: files[i], Type: observe.Regular, Mode: 0o644, Content: observe.Text(files[i+1])}
		if path, isDir := strings.CutSuffix(f.Path, "/"); isDir {
			f = observe.File{Path: path, Type: observe.Dir, Mode: 0o755}
		}
		o.Files = append(o.Files, f)
	}
	return o
}

func fields(lines ...string) (list []observe.Field) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		list = append(list, observe.Field{Name: name, Value: value})
	}
	return list
}

func jsonBody(text string) observe.Content {
	if text == "" {
		return observe.Content{}
	}
	return observe.Content{Bytes: observe.NewBlob([]byte(text)), Data: must(codec.ParseJSON([]byte(text), 0)), Format: "json"}
}

func request(path, body string, headers ...string) observe.Request {
	return observe.Request{Method: "POST", Path: path, Body: jsonBody(body), Header: fields(headers...)}
}

func sent(requests ...observe.Request) *Observation {
	o := printed("")
	o.Traffic = requests
	return o
}

func sentHeaders(headers ...string) *Observation { return sent(request("/", "", headers...)) }

func answered(body string, headers ...string) *Observation {
	o := printed("")
	o.Steps[0].Response = &observe.Response{Status: 200, Body: jsonBody(body), Header: fields(headers...)}
	return o
}

func with(o *Observation, change func(*Observation)) *Observation {
	change(o)
	return o
}

func also(o *Observation, stdout string) *Observation {
	o.Steps[0].Stdout = observe.Text(stdout)
	return o
}

func captured(o *Observation, captures ...observe.Capture) *Observation {
	o.Facts.Captures = captures
	return o
}

func presets(names ...string) []Rule {
	return mapped(names, func(name string) Rule { return Rule{Preset: name} })
}

func textOf(c observe.Content) string { return string(must(c.Bytes.Bytes())) }

// dump is every text of an observation, with archives opened.
func dump(o *Observation) string {
	var out strings.Builder
	for s := range observe.AllSlots(observe.Clone(o)) {
		if s.Text != nil {
			fmt.Fprintln(&out, *s.Text)
			continue
		}
		fmt.Fprintln(&out, unpacked(textOf(*s.Content)))
		if s.Content.Data != nil {
			fmt.Fprintln(&out, s.Content.Data.JSON())
		}
	}
	fmt.Fprintln(&out, o.Facts.Places)
	return out.String()
}

func unpacked(data string) string {
	if r, err := gzip.NewReader(strings.NewReader(data)); err == nil {
		inner, _ := io.ReadAll(r) // What a damaged stream gives is wanted too.
		return r.Name + unpacked(string(inner))
	}
	if r, err := zip.NewReader(strings.NewReader(data), int64(len(data))); err == nil {
		data = ""
		for _, f := range r.File {
			data += f.Name + unpacked(string(must(io.ReadAll(must(f.Open())))))
		}
	}
	return data
}

func gzipped(text string, level int, when time.Time) string {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, level))
	w.ModTime = when
	must(io.WriteString(w, text))
	must(0, w.Close())
	return out.String()
}

func tarred(when time.Time, mode int64, files ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i := 0; i < len(files); i += 2 {
		must(0, w.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1])), Mode: mode, ModTime: when}))
		must(io.WriteString(w, files[i+1]))
	}
	must(0, w.Close())
	return out.String()
}

func zipped(files ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for i := 0; i < len(files); i += 2 {
		must(io.WriteString(must(w.Create(files[i])), files[i+1]))
	}
	must(0, w.Close())
	return out.String()
}

func apply(t testing.TB, m *Masker, rules []Rule, a, b *Observation) Outcome {
	t.Helper()
	store := new(Store)
	t.Cleanup(func() { must(0, store.Close()) })
	out, err := m.Apply(t.Context(), rules, a, b, Options{Store: store})
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func (o Outcome) same() bool { return observe.Equal(o.Oracle, o.Candidate) }

// verdictCase is a pair with the verdict that it must get, whichever side is the oracle.
type verdictCase struct {
	reason string
	rules  []Rule
	a, b   *Observation
	same   bool
}

func checkVerdicts(t *testing.T, m *Masker, table []verdictCase) {
	t.Helper()
	for _, c := range table {
		t.Run(c.reason, func(t *testing.T) {
			before := dump(c.a) + dump(c.b)
			for _, out := range []Outcome{apply(t, m, c.rules, c.a, c.b), apply(t, m, c.rules, c.b, c.a)} {
				if out.same() != c.same {
					t.Fatalf("same is %v for\n%s\nand\n%s", out.same(), dump(out.Oracle), dump(out.Candidate))
				}
				// Selftest names the culprit from these entries.
				if c.same && len(c.rules) > 0 && len(out.Hidden) == 0 && !apply(t, m, nil, c.a, c.b).same() {
					t.Error("no rule owned up to hiding the difference")
				}
			}
			if dump(c.a)+dump(c.b) != before {
				t.Error("the input was changed")
			}
		})
	}
}

var noSecrets = must(NewMasker(nil))
