package redact

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type secret string

func (s secret) HasSecrets() bool        { return s != "" }
func (s secret) Text(text string) string { return strings.ReplaceAll(text, string(s), "<secret>") }

type record struct {
	Text, Absent string
	List         []string
	Map          map[string]string
	Next         *record
}

func sample(text string) record {
	return record{Text: text, Absent: "oracle", List: []string{"a", text}, Map: map[string]string{"a": "a", "b": text}, Next: &record{Text: text}}
}

func TestFieldsMasksACopyOfWhatIsShared(t *testing.T) {
	original := sample("oracle")
	got := original
	Fields(secret("oracle"), &got)
	if diff := cmp.Diff([]record{sample("oracle"), sample("<secret>")}, []record{original, got}); diff != "" {
		t.Errorf("the original and the masked record (-want +got):\n%s", diff)
	}
}

func TestFieldsIsFreeWithoutSecrets(t *testing.T) {
	value, none := new(sample("text")), Masker(secret(""))
	if n := testing.AllocsPerRun(10, func() { Fields(none, value) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestErrorKeepsItsCauseAndHidesItsText(t *testing.T) {
	err := Error(secret("hunter2").Text, fmt.Errorf("hunter2: %w", io.EOF))
	if err.Error() != "<secret>: EOF" || !errors.Is(err, io.EOF) || errors.Unwrap(err) != nil {
		t.Errorf("got %#v", err)
	}
}
