package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
)

func open(t *testing.T, name, data string) *File {
	t.Helper()
	f, err := Decode(name, []byte(data))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// outline writes a tree with the place of each node.
func outline(n *Node) string {
	var parts []string
	for _, item := range n.Items {
		parts = append(parts, outline(item))
	}
	for _, p := range n.Pairs {
		parts = append(parts, outline(p.Key)+"="+outline(p.Value))
	}
	text := n.Text
	switch {
	case n.Kind == List:
		text = "[" + strings.Join(parts, " ") + "]"
	case n.Kind == Map:
		text = "{" + strings.Join(parts, " ") + "}"
	case n.Quoted:
		text = "'" + text + "'"
	}
	return fmt.Sprintf("%d.%d:%s", n.Line, n.Column, text)
}

func TestParseKeepsTextAndPlaces(t *testing.T) {
	for _, row := range []struct{ reason, name, text, want string }{
		{"columns count characters", "a.json", "{\"é\": [1.10,\n  null]}", "1.1:{1.2:'é'=1.7:[1.8:1.10 2.3:null]}"},
		{"YAML refuses a surrogate pair, so JSON is tried first", "a.yaml", `["\ud83d\ude00"]`, "1.1:[1.2:'😀']"},
		{"brackets that are not JSON are YAML", "a.yaml", "[a, 'b']", "1.1:[1.2:a 1.5:'b']"},
		{"YAML scalars stay as typed", "a.yaml", "- 010\n- ~\n- !!str 1\n- !!binary aGk=\n", "1.1:[1.3:010 2.3:~ 3.3:'1' 4.3:'hi']"},
		{"a mapping's own key wins over a merged one", "a.yaml", "- &x {a: 1, b: 2}\n- {<<: *x, b: 3}\n",
			"1.1:[1.3:{1.7:a=1.10:1 1.13:b=1.16:2} 2.3:{1.7:a=1.10:1 2.12:b=2.15:3}]"},
	} {
		root, err := open(t, row.name, row.text).Parse(1 << 20)
		if err != nil {
			t.Errorf("%s: %v", row.reason, err)
		} else if got := outline(root); got != row.want {
			t.Errorf("%s:\n got %s\nwant %s", row.reason, got, row.want)
		}
	}
}

func TestErrorsNameThePlaceTheCauseAndTheNextStep(t *testing.T) {
	for _, row := range []struct{ name, text, place, message, remedy string }{
		{"a.json", `[1, x]`, "1:5", "expected a value", "double quotes"},
		{"a.json", `[10ms]`, "1:2", "expected a value", "double quotes"},
		{"a.json", `{a: 1}`, "1:2", "expected a key", "double quotes"},
		{"a.json", `{"a" 1}`, "1:6", `expected ":"`, "colon"},
		{"a.json", "[1\n 2]", "2:2", `expected "," or "]"`, "missing comma"},
		{"a.json", `{"a":1]`, "1:7", `expected "," or "}"`, "missing comma"},
		{"a.json", `[1, ]`, "1:5", "a comma follows", "remove the comma"},
		{"a.json", `{"a":1,}`, "1:8", "a comma follows", "remove the comma"},
		{"a.json", "[\"é\n\"]", "1:4", "not closed", "close it"},
		{"a.json", `["C:\Users"]`, "1:2", "unknown escape", `\\`},
		{"a.json", `["\u00`, "1:7", "file ends too soon", "cut short"},
		{"a.json", "{}\n{}", "2:1", "more text", ".jsonl"},
		{"a.json", "[// one\n1]", "1:2", "a comment", "YAML"},
		{"a.json", "```json\n[]\n```", "1:1", "expected a value", "Markdown"},
		{"a.json", "{\"a\":1,\n\"a\":2}", "2:1", "stands twice", "line 1"},
		{"a.json", strings.Repeat("[", 100_000), "1:2002", "nested more than", "file of its own"},
		{"a.yaml", "a: 1\na: 2\n", "2:1", "stands twice", "line 1"},
		{"a.yaml", "a: 1\n---\nb: 2\n", "3:1", "second YAML document", "---"},
		{"a.yaml", "a: ! grep x\n", "1:4", "as a tag", "quotes"},
		{"a.yaml", "a: 'x\nb: 1\n", "1:4", "invalid YAML", "close this quote"},
		{"a.yaml", "a: &x [*x]\n", "1:8", "its own anchor", "contain itself"},
		{"a.yaml", "a: &x [1,2,3,4,5,6,7,8,9]\nb: [*x, *x, *x, *x]\n", "2:17", "suite_bytes", "limits"},
	} {
		_, err := open(t, row.name, row.text).Parse(1000)
		e, ok := errors.AsType[*Error](err)
		if !ok || fmt.Sprintf("%d:%d", e.Line, e.Column) != row.place || !strings.Contains(e.Message, row.message) || !strings.Contains(e.Remedy, row.remedy) {
			t.Errorf("%.40q: got %v\nwant %s: %s; %s", row.text, err, row.place, row.message, row.remedy)
		}
	}
}

func TestEveryJSONFaultHasAMessage(t *testing.T) {
	// TooDeep is the last fault, and the reader's own limit comes before it.
	for fault := range codec.TooDeep {
		if f := jsonFaults[fault]; f.message == "" || f.remedy == "" && fault != codec.TrailingText {
			t.Errorf("fault %d has %+v", fault, f)
		}
	}
}

func TestLinesKeepTheirNumbers(t *testing.T) {
	f := open(t, "a.jsonl", "[1]\n\n\ufeff[2]\n[3\n")
	var got []string
	for line := range f.Lines() {
		if n, err := f.ParseLine(line); err != nil {
			got = append(got, strings.Split(err.Error(), "\n")[0])
		} else {
			got = append(got, outline(n))
		}
	}
	if want := "1.1:[1.2:1] | 3.1:[3.2:2] | a.jsonl:4:3: invalid JSON: the line ends too soon"; strings.Join(got, " | ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestAFileIsSavedAsItWasRead(t *testing.T) {
	for _, data := range []string{"é\n", "é\r\n", "é\r", "\xef\xbb\xbfé\n", "\xff\xfe\xe9\x00\r\x00\n\x00", "\x00\xe9\x00\n"} {
		f := open(t, "a.yaml", data)
		if again, err := f.Encode(f.Text); f.Text != "é\n" || string(again) != data {
			t.Errorf("%q reads as %q and is saved as %q (%v)", data, f.Text, again, err)
		}
	}
	if _, err := Decode("a.yaml", []byte("a: 1\nb: \xe9\n")); err == nil || !strings.HasPrefix(err.Error(), "a.yaml:2:4: the byte 0xE9 is not UTF-8") {
		t.Errorf("Latin-1: got %v", err)
	}
}

func TestReadStopsAtItsLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	if err := os.WriteFile(path, []byte("12345"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := Read(path, 5); err != nil || string(data) != "12345" {
		t.Errorf("at the limit: got %q, %v", data, err)
	}
	if _, err := Read(path, 4); !errors.Is(err, ErrTooLarge) {
		t.Errorf("over the limit: got %v", err)
	}
}

func TestAnErrorShowsItsLineSafely(t *testing.T) {
	f := open(t, "a.yaml", "a:\t\x1b[2J x\n")
	want := "a.yaml:1:9: wrong\n  1 | a: \ufffd[2J x\n    |         ^ fix it"
	if got := f.ErrorAt(8, "wrong").Hint("fix it").Error(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	long := open(t, "a.yaml", strings.Repeat("a", 500)+"X"+strings.Repeat("b", 500))
	lines := strings.Split(long.ErrorAt(500, "wrong").Error(), "\n")
	if shown := []rune(lines[1]); len(shown) > 130 || shown[strings.Index(lines[2], "^")] != 'X' {
		t.Errorf("the mark is not under the X:\n%s\n%s", lines[1], lines[2])
	}
}
