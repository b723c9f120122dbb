package normalize

import (
	"encoding/base64"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestAReplayPutsBackASecretAtAnyBase64Offset(t *testing.T) {
	const value = "key?>~value-47"
	m := must(NewMasker([]Secret{{"KEY", value}}))
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for _, before := range []string{"", "u", "u:", "me:", "user:"} {
			for _, after := range []string{"", "\n", "}]", "more"} {
				want := `{"auth": "` + encoding.EncodeToString([]byte(before+value+after)) + `"}`
				o := &Observation{Facts: observe.Facts{Recording: []observe.Exchange{{Body: observe.NewBlob([]byte(want))}}}}
				replay := must(m.Restore(nil, must(m.Mask(nil, o)).Facts.Recording, nil))
				if got := string(must(replay[0].Body.Bytes())); got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
		}
	}
}

func TestMaskingATextTwiceChangesNothing(t *testing.T) {
	for _, value := range []string{"secret", "credential", "MY_TOKEN"} {
		m := must(NewMasker([]Secret{{"MY_TOKEN", value}}))
		for _, mask := range []func(string) string{m.Text, m.For(&Observation{Facts: observe.Facts{Sent: []observe.Field{{Value: "sent-123"}}}})} {
			if once := mask("a " + value + " sent-123"); mask(once) != once {
				t.Errorf("%q became %q", once, mask(once))
			}
		}
	}
}
