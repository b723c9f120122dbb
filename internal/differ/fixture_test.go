package differ

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

type observation = observe.Observation

// fataler is what testing.T and rapid.T have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func printed(stdout string) *observation { return ended(0, stdout, "") }

func ended(code int, stdout, stderr string) *observation {
	return &observation{Steps: []observe.Step{{
		ID: "1", Exit: observe.Exit{Code: code}, Succeeded: code == 0,
		Stdout: observe.Text(stdout), Stderr: observe.Text(stderr),
	}}}
}

func data(text string) observe.Content {
	value, err := codec.ParseJSON([]byte(text), 0)
	if err != nil {
		panic(err)
	}
	return observe.Content{Bytes: observe.NewBlob([]byte(text)), Data: value, Format: "json"}
}

func fieldList(namesAndValues ...string) (fields []observe.Field) {
	for pair := range slices.Chunk(namesAndValues, 2) {
		fields = append(fields, observe.Field{Name: pair[0], Value: pair[1]})
	}
	return fields
}

func answered(status int, body observe.Content, headers ...string) *observation {
	response := &observe.Response{Status: status, Body: body, Header: fieldList(headers...)}
	return &observation{Steps: []observe.Step{{ID: "1", Succeeded: status < 400, Response: response}}}
}

// sent takes requests written as "METHOD /path", with an optional JSON body after them.
func sent(requests ...string) *observation {
	o := printed("")
	for _, text := range requests {
		words := strings.SplitN(text, " ", 3)
		r := observe.Request{Method: words[0], Path: words[1]}
		if len(words) == 3 {
			r.Body = data(words[2])
		}
		o.Traffic = append(o.Traffic, r)
	}
	return o
}

func regular(path string, mode uint32, text string) observe.File {
	return observe.File{Path: path, Type: observe.Regular, Mode: mode, Content: observe.Text(text)}
}

func wrote(files ...observe.File) *observation {
	o := printed("")
	o.Files = files
	return o
}

func mustCompare(t fataler, a, b *observation, given ...string) []Difference {
	t.Helper()
	differences, err := Compare(a, b, given...)
	if err != nil {
		t.Fatalf("Compare: %v", err)
	}
	return differences
}

func fingerprints(t fataler, a, b *observation) (list []string) {
	t.Helper()
	for _, d := range mustCompare(t, a, b) {
		list = append(list, d.Fingerprint)
	}
	slices.Sort(list)
	return list
}

func summaries(differences []Difference) (list []string) {
	for _, d := range differences {
		text := fmt.Sprintf("%s: %s -> %s", observe.JoinWords(d.Channel, d.Path), d.Oracle, d.Candidate)
		if d.Line > 0 {
			text = fmt.Sprintf("%s@%d,%d: %s -> %s", observe.JoinWords(d.Channel, d.Path), d.Line, d.CandidateLine, d.Oracle, d.Candidate)
		}
		if d.Note != "" {
			text += " (" + d.Note + ")"
		}
		list = append(list, text)
	}
	return list
}

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func spool(t testing.TB, text string) *observation {
	store := &observe.Store{}
	t.Cleanup(func() { store.Close() })
	blob, err := store.Save(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return &observation{Steps: []observe.Step{{ID: "1", Stdout: observe.Content{Bytes: blob}}}}
}
