package cases

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestErrors(t *testing.T) {
	golden, err := filepath.Abs("testdata/errors.txtar")
	if err != nil {
		t.Fatal(err)
	}
	archive, err := txtar.ParseFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	dir := extract(t, string(txtar.Format(archive)))
	for i, file := range archive.Files {
		name, isGolden := strings.CutSuffix(file.Name, ".err")
		if !isGolden {
			continue
		}
		_, err := Load(name)
		fault, ok := errors.AsType[*Error](err)
		if !ok {
			t.Errorf("%s: got %v, want an *Error", name, err)
			continue
		}
		got := strings.ReplaceAll(err.Error(), dir+"/", "") + "\n"
		if fault.Remedy == "" || strings.Contains(got, "hunter2") {
			t.Errorf("%s has no remedy, or shows a secret:\n%s", name, got)
		}
		if archive.Files[i].Data = []byte(got); !*update && got != string(file.Data) {
			t.Errorf("%s: got\n%swant\n%s", name, got, file.Data)
		}
	}
	if *update {
		if err := os.WriteFile(golden, txtar.Format(archive), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestErrorCutsALongLineAndShowsNoEscape(t *testing.T) {
	extract(t, "-- s.json --\n"+`{"cases": [{"notes": "`+strings.Repeat("x", 5000)+`", "id": "a", "\u001b[2J": 1}]}`)
	_, err := Load("s.json")
	if err == nil || len(err.Error()) > 400 || strings.Contains(err.Error(), "\x1b") || !strings.HasPrefix(err.Error(), "s.json:1:5037: ") {
		t.Errorf("got %q", err)
	}
}
