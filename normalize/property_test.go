package normalize

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestMain(m *testing.M) {
	// Every run tries the same inputs, unless -rapid.seed asks for others.
	must(0, flag.Set("rapid.seed", "1"))
	must(0, flag.Set("rapid.checks", "500"))
	must(0, flag.Set("rapid.nofailfile", "true"))
	os.Exit(m.Run())
}

// encoders are written with the standard library, and know nothing of the masks.
var encoders = []func(string) string{
	func(s string) string { return s },
	url.QueryEscape,
	url.PathEscape,
	html.EscapeString,
	func(s string) string { return string(must(json.Marshal(s))) },
	func(s string) string { return string(must(json.Marshal(string(must(json.Marshal(s)))))) },
	func(s string) string { return url.QueryEscape(string(must(json.Marshal(s)))) },
	func(s string) string { return url.QueryEscape(url.QueryEscape(s)) },
	func(s string) string { return hex.EncodeToString([]byte(s)) },
	func(s string) string {
		return regexp.MustCompile("..").ReplaceAllString(hex.EncodeToString([]byte(s)), "%$0")
	},
	encode64,
	func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
	func(s string) string { return url.QueryEscape(encode64(s)) },
	func(s string) string { return regexp.MustCompile(".{12}").ReplaceAllString(encode64(s), "$0\r\n") },
	func(s string) string { return encode64(url.QueryEscape(s)) },
}

// trickyText is made of what masks and rules react to.
func trickyText() *rapid.Generator[string] {
	pieces := []string{
		"/tmp/box", "%2Ftmp%2Fbox", "%2ftmp/box", "<cwd>", "<cwd~>", "<cwd:url>", "<secret:KEY>", "<credential:1>", "<", "~", ">", ":", "=", "A", "g",
		"\n", "\r\n", " ", "\xff", "\x1b[1m", "701", "801", "12ms", "0x12345678", "2031-03-06T14:30:20Z", id1, id2, `{"t":1,"l":[2,1]}`, "a: 1\n", "tok-12345678",
	}
	for _, encode := range encoders {
		pieces = append(pieces, encode(password), encode("x"+password+"y"))
	}
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5), func(list []string) string { return strings.Join(list, "") })
}

const textsPerObservation = 9

func observationOf(texts []string) *Observation {
	o := located(also(wrote("f"+texts[0], texts[1]), texts[2]), "/tmp/box", "<cwd>")
	o.Steps[0].Stderr = observe.Text(texts[3])
	o.Traffic = []observe.Request{request("/"+texts[4], "", "x-note: "+texts[5], "authorization: "+texts[6], "cookie: "+texts[7])}
	o.State = []observe.State{{Name: "db", Content: observe.Text(texts[8])}}
	return o
}

func TestWithoutRulesAnyChangeDiffers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(trickyText(), textsPerObservation, textsPerObservation).Draw(t, "texts")
		a, i := observationOf(texts), rapid.IntRange(0, textsPerObservation-1).Draw(t, "place")
		changed := trickyText().Draw(t, "other")
		if old := []byte(texts[i]); len(old) > 0 && rapid.Bool().Draw(t, "one byte") {
			old[rapid.IntRange(0, len(old)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
			changed = string(old)
		}
		if changed == texts[i] {
			changed += "x"
		}
		texts[i] = changed
		if out := must(withPassword.Apply(t.Context(), nil, a, observationOf(texts), Options{})); out.same() {
			t.Fatalf("both read\n%s", dump(out.Oracle))
		}
	})
}

// If two secrets of one length read the same in every encoding and context,
// nothing of either is left: not even a few bits in a shared base64 character.
func TestNoEncodingOfASecretSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		middle := rapid.StringOfN(rapid.RuneFrom([]rune(`abXY09 /+=%&<"\é😀`+"\n")), 0, 12, -1).Draw(t, "middle")
		before, after := rapid.StringMatching(`[k-n:]{0,4}`).Draw(t, "before"), rapid.StringMatching(`[k-n:]{0,4}`).Draw(t, "after")
		encode := encoders[rapid.IntRange(0, len(encoders)-1).Draw(t, "encoder")]
		read := func(ends string) string {
			secret := ends + middle + ends
			masked := must(NewMasker([]Secret{{"KEY", secret}})).Text(encode(before + secret + after))
			// Which escapes an encoding needed does depend on the secret.
			return regexp.MustCompile(`KEY(:[a-z0-9+]+)?`).ReplaceAllString(masked, "KEY")
		}
		if a, b := read("qrs"), read("FGH"); a != b || !strings.Contains(a, "<secret:KEY") {
			t.Fatalf("%q and %q", a, b)
		}
	})
}

func FuzzApply(f *testing.F) {
	f.Add("{\"t\":<pid>1,\"l\":[\"2031-03-06T14:30:20Z\"]}", "a: &x [*x]\n")
	f.Add(gzipped(tarred(started, 0, "a", password), 1, started), zipped("a", "\\ud83d%25&#x;"))
	f.Add("took 12 ms, id 3f2a-91bc", "took  7 ms, id 77de-0a1b")
	f.Fuzz(func(t *testing.T, a, b string) {
		runs := []*Observation{also(sentHeaders("cookie: "+b), a), also(sentHeaders("cookie: "+a), b)}
		o := Options{OutputBytes: 1 << 20}
		out, err := withPassword.Apply(t.Context(), append(presets(Presets()...), Rule{Mask: "$.t"}), runs[0], runs[1], o)
		if text := fmt.Sprint(err); err == nil && strings.Contains(dump(out.Oracle), password) || strings.Contains(text, password) {
			t.Fatal("the secret shows")
		}
		rules, uncovered, err := withPassword.Infer(t.Context(), nil, runs, o)
		if err == nil && len(uncovered) == 0 && !apply(t, withPassword, rules, runs[0], runs[1]).same() {
			t.Fatalf("%v do not cover the noise", rules)
		}
	})
}
