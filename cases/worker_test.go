package cases

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheWorkerPlaceholderIsFoundHoweverItIsSpaced(t *testing.T) {
	for text, want := range map[string]bool{
		"oracle: {serve: 'db ${{   worker  }}'}\ncases: [{id: a}]":           true,
		"oracle: a\ncases: [{id: a, setup: 'reset ${{worker }}'}]":           true,
		"oracle: a\ncases: [{id: a, args: ['$${{ worker }}', 'worker }}']}]": false,
	} {
		path := filepath.Join(t.TempDir(), "lockstep.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if suite, err := Load(path); err != nil || suite.NamesWorker() != want {
			t.Errorf("%s: want %v, and got the opposite or the error %v", text, want, err)
		}
	}
}
