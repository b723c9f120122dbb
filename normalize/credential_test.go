package normalize

import (
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestFreezeReplacesTokensThatWereNeverSentBack(t *testing.T) {
	for _, row := range []struct{ reason, reply, want string }{
		{"JSON", `{"auth":{"refreshToken":"r3fresh-0123456789"},"scope":"read-and-write"}`, `{"auth":{"refreshToken":"lockstep-issued-1"},"scope":"read-and-write"}`},
		{"a form", `scope=read-and-write&access_token=r3fresh-0123456789`, `scope=read-and-write&access_token=lockstep-issued-1`},
	} {
		o := &Observation{
			Steps: []observe.Step{{Stdout: observe.Text("saved r3fresh-0123456789")}},
			Facts: observe.Facts{Recording: []observe.Exchange{{Body: observe.NewBlob([]byte(row.reply))}}},
		}
		frozen, withheld, err := new(Masker).Freeze(new(Store), o, FreezeOptions{})
		if err != nil || len(withheld) > 0 {
			t.Fatalf("%s: withheld %v, %v", row.reason, withheld, err)
		}
		reply, _ := frozen.Facts.Recording[0].Body.Bytes()
		stdout, _ := frozen.Steps[0].Stdout.Bytes.Bytes()
		if string(reply) != row.want || string(stdout) != "saved lockstep-issued-1" {
			t.Errorf("%s: got %s and %s", row.reason, reply, stdout)
		}
	}
}
