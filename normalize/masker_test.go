package normalize

import (
	"archive/tar"
	"encoding/base64"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

const password = `p@ss/w0rd "é"+?>>`

var withPassword = must(NewMasker([]Secret{{"KEY", password}}))

func encode64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func located(o *Observation, textsAndLabels ...string) *Observation {
	for pair := range slices.Chunk(textsAndLabels, 2) {
		o.Facts.Places = append(o.Facts.Places, observe.Place{Text: pair[0], Label: pair[1]})
	}
	return o
}

func TestAShortSecretIsRefusedByName(t *testing.T) {
	for _, value := range []string{"", "zq9", "  zq9    "} {
		_, err := NewMasker([]Secret{{"PIN", value}})
		if err == nil || !strings.Contains(err.Error(), "PIN") || strings.Contains(err.Error(), "zq9") {
			t.Errorf("%q: got %v", value, err)
		}
	}
}

func TestLabelsNameTheEncoding(t *testing.T) {
	for text, want := range map[string]string{
		password:                                   "<secret:KEY>",
		url.PathEscape(password):                   "<secret:KEY:url>",
		url.QueryEscape(password):                  "<secret:KEY:form>",
		url.QueryEscape(url.QueryEscape(password)): "<secret:KEY:form+twice>",
		`p@ss\/w0rd \"\u00E9\"+?\u003e>`:           "<secret:KEY:json>",
		`p@ss/w0rd &quot;&#233;&#x22;+?&gt;&gt;`:   "<secret:KEY:xml>",
		encode64(password):                         "<secret:KEY:base64>",
		encode64("me:" + password):                 "bWU6<secret:KEY:base64>",
		encode64("you:" + password):                "eW91O<secret:KEY:base64:g.>",
		fmt.Sprintf("%X", password):                "<secret:KEY:HEX>",
	} {
		if got := withPassword.Text(text); got != want || withPassword.Text(got) != got {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAlwaysOnMasks(t *testing.T) {
	token := func(o *Observation, value string) *Observation {
		return captured(o, observe.Capture{Name: "token", Value: codec.NewString(value), Secret: true})
	}
	own := func(text, address string) *Observation { return located(printed(text), address, "<side>") }
	named := func(text, path string) *Observation { return located(printed(text), path, "tool") }
	escaped := url.PathEscape(password)
	packed := func(level int) *Observation { return wrote("f", gzipped(strings.Repeat(password, 9), level, started)) }
	checkVerdicts(t, withPassword, []verdictCase{
		{"one secret in two encodings", nil, printed(password), printed(escaped), false},
		{"or in two spellings of one", nil, printed(escaped), printed(strings.Replace(escaped, "%2F", "%2f", 1)), false},
		{"the label is not the secret", nil, printed(password), printed("<secret:KEY>"), false},
		{"nor is a marked label the label", nil, printed("<secret:KEY>"), printed("<secret~:KEY>"), false},
		{"bits that share a character with a secret", nil, printed(encode64("a" + password)), printed(encode64("b" + password)), false},
		{"escapes are no difference in data", presets("json"), printed(jsonString(password)), printed(`"p@ss\/w0rd \"\u00e9\"+?>>"`), true},
		{"packing counts around a secret", nil, packed(0), packed(9), false},
		{"unless archives are opened", presets("archives"), packed(0), packed(9), true},
		{"each side's own token", nil, token(printed("is aaaaaaaa"), "aaaaaaaa"), token(printed("is bbbbbbbb"), "bbbbbbbb"), true},

		{"each side's own address", nil, own("h:41/x h%3A41", "h:41"), own("h:42/x h%3A42", "h:42"), true},
		{"a longer port", nil, own("h:415", "h:41"), own("h:425", "h:42"), false},
		{"a constant that is one side's address", nil, own("h:41 h:41", "h:41"), own("h:41 h:42", "h:42"), true},
		{"the label is not the place", nil, own("h:41", "h:41"), own("<side>", "h:42"), false},
		{"executables read as names", nil, named("/old/tool: no.\x1b[1m/old/tool.", "/old/tool"), named("tool: no.\x1b[1m/new/tool.", "/new/tool"), true},
		{"but not inside longer paths", nil, named("/old/tool.conf", "/old/tool"), named("/new/tool.conf", "/new/tool"), false},
	})
}

func TestMaskReachesEveryString(t *testing.T) {
	const secret = "hunter2-swordfish"
	r := observe.Request{
		Method: secret, Origin: secret, Path: secret, Fault: secret, Nearest: secret, Body: jsonBody(`{"` + secret + `":["` + secret + `"]}`),
		Query: fields(secret + ": " + secret), Header: fields("x: " + secret), Trailer: fields("x: " + secret),
	}
	cut := gzipped(strings.Repeat(secret, 99), 9, started)
	o := wrote(secret, secret, "g", gzipped(tarred(started, 0, secret, gzipped(secret+secret, 9, started)), 9, started), "z", zipped(secret, secret+secret), "cut", cut[:len(cut)-3])
	o.Files = append(o.Files, observe.File{Path: "link", Type: observe.Link, Target: secret})
	o.Steps[0] = observe.Step{
		Exit: observe.Exit{Detail: secret}, Stdout: observe.Text(secret), Stderr: observe.Text(secret),
		Response: &observe.Response{Code: secret, Message: secret, Header: r.Header, Trailer: r.Header, Body: r.Body, Notifications: r.Body},
	}
	o.Traffic, o.State = []observe.Request{r}, []observe.State{{Name: "db", Content: observe.Text(secret)}}
	o.Facts = observe.Facts{
		Log: secret, Captures: []observe.Capture{{Name: "c", Value: codec.NewString(secret)}}, Places: []observe.Place{{Text: "http://h/" + secret, Label: "<side>"}},
		Recording: []observe.Exchange{{Request: r, Header: r.Header, Trailer: r.Header, Body: observe.NewBlob([]byte(secret))}},
	}
	m := must(NewMasker([]Secret{{"KEY", secret}}))
	for name, masked := range map[string]*Observation{"Mask": must(m.Mask(nil, o)), "Apply": apply(t, m, nil, o, o).Oracle} {
		// Printing the structure finds a field that the slots have missed.
		text := dump(masked) + fmt.Sprint(*masked, *masked.Steps[0].Response)
		if strings.Contains(text, secret) || !masked.Facts.Masked {
			t.Errorf("%s left the secret in\n%s", name, text)
		}
	}
}

func TestFoldersDoNotSpellOutASecret(t *testing.T) {
	o := also(wrote("k-p@ss/", "", "k-"+password, ""), "p@ss")
	got := must(withPassword.Mask(nil, o))
	if got.Files[0].Path != "k-<secret:KEY:folder>" || got.Files[1].Path != "k-<secret:KEY>" || textOf(got.Steps[0].Stdout) != "p@ss" {
		t.Errorf("got\n%s", dump(got))
	}
}

func TestAMaskedTarCanStillBeRead(t *testing.T) {
	o := located(wrote("t", tarred(started, 0o600, "a", "in /tmp/box", "b", "next")), "/tmp/box", "<cwd>")
	r := tar.NewReader(must(noSecrets.Mask(nil, o)).Files[0].Content.Bytes.Reader())
	for _, want := range []string{"in <cwd>", "next"} {
		must(r.Next())
		if got := string(must(io.ReadAll(r))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASecretAcrossBlocks(t *testing.T) {
	store := new(Store)
	defer store.Close()
	for _, spelling := range []string{password, encode64("a" + password + "b")} {
		for shift := -len(spelling); shift < 3; shift += 2 {
			text := strings.Repeat(".", maskBlock+shift) + spelling + spelling + "."
			o := printed("")
			o.Steps[0].Stdout.Bytes = must(store.Save(strings.NewReader(text)))
			got := textOf(must(withPassword.Mask(store, o)).Steps[0].Stdout)
			if want := text[:maskBlock+shift] + withPassword.Text(text[maskBlock+shift:]); got != want {
				t.Fatalf("shift %d: got ...%s", shift, strings.TrimLeft(got, "."))
			}
		}
	}
}

func TestABlobWithoutAMatchIsNotCopied(t *testing.T) {
	o := printed("nothing to hide")
	if got := must(withPassword.Mask(nil, o)); &must(got.Steps[0].Stdout.Bytes.Bytes())[0] != &must(o.Steps[0].Stdout.Bytes.Bytes())[0] {
		t.Error("the blob was copied")
	}
}

func TestUndeclaredCredentials(t *testing.T) {
	const one, two = "tok1-aaaa7777", "tok2-bbbb8888"
	table := []verdictCase{
		{"equal ones", nil, sentHeaders("authorization: Bearer "+one, "user-agent: x"), sentHeaders("authorization: Bearer " + one), true},
		{"different ones", nil, sentHeaders("x-api-key: " + one), sentHeaders("x-api-key: " + two), false},
		{"the scheme", nil, sentHeaders("authorization: Bearer " + one), sentHeaders("authorization: Token " + one), false},
		{"cookie attributes", nil, answered("", "set-cookie: s="+one+"; Secure"), answered("", "set-cookie: s="+one), false},
		{"swapped cookies", nil, sentHeaders("cookie: a=" + one + "; b=" + two), sentHeaders("cookie: a=" + two + "; b=" + one), false},
		{"shown elsewhere, by the other side", nil, sentHeaders("x-auth-token: " + one), printed(one + encode64(one)), false},
		{"the password of Basic", nil, also(sentHeaders("authorization: Basic "+encode64("me:"+one)), one), printed(""), false},
		{"beside a declared secret", nil, sentHeaders("authorization: " + one + password), sentHeaders("authorization: " + two + password), false},
		{"a rule sees the raw value", []Rule{{Replace: `tok\d-\w+`, With: "T"}}, also(sentHeaders("cookie: s="+one), one), also(sentHeaders("cookie: s="+two), two), true},
		{"a rule takes a part", []Rule{{Replace: `\d`, With: "N", In: []string{"stdout"}}}, also(sentHeaders("cookie: s="+one), one), also(sentHeaders("cookie: s="+two), two), false},
		{"an ignored header", []Rule{{IgnoreHeaders: []string{"cookie"}}}, also(sentHeaders("cookie: s="+one), one), also(sentHeaders("cookie: s="+two), one), true},
		{"a masked body", []Rule{{Mask: "$.t"}}, answered(`{"t":"`+one+`"}`, "set-cookie: s="+one), answered(`{"t":"x"}`, "set-cookie: s="+one), true},
		{"the label is no credential", nil, sentHeaders("x-api-key: " + one), sentHeaders("x-api-key: <credential:1>"), false},
	}
	checkVerdicts(t, withPassword, table)
	for _, c := range table {
		out := apply(t, withPassword, c.rules, c.a, c.b)
		a, b, err := withPassword.MaskPair(nil, c.a, c.b)
		shown := fmt.Sprint(dump(out.Oracle), dump(out.Candidate), out.Hidden, dump(a), dump(b), err, withPassword.For(c.a)(one))
		if strings.Contains(shown, "aaaa") || strings.Contains(shown, "bbbb") || strings.Contains(shown, encode64(one)) {
			t.Errorf("%s: a credential shows in\n%s", c.reason, shown)
		}
		if observe.Equal(a, b) {
			t.Errorf("%s: the kept copies no longer differ", c.reason)
		}
	}
}

func TestFrozenCredentials(t *testing.T) {
	options := FreezeOptions{Literal: func(text string) bool { return strings.Contains("alice test-key-1", text) }}
	session := func(set, echoed string) *Observation {
		return answered(`["`+echoed+`"]`, "set-cookie: s="+set+"; Path=/")
	}
	basic := func(user string) *Observation {
		return sentHeaders("authorization: Basic " + encode64(user+":"+password))
	}
	upstream := with(sentHeaders("authorization: Bearer from/upstream"), func(o *Observation) {
		o.Facts.Recording = []observe.Exchange{{Body: observe.NewBlob([]byte(`{"token":"from\/upstream"}`))}}
	})
	echoed := with(sentHeaders("x-api-key: built-in-1"), func(o *Observation) {
		o.Facts.Recording = []observe.Exchange{{Request: o.Traffic[0], Body: observe.NewBlob([]byte(`{"key":"built-in-1"}`))}}
	})
	for _, c := range []struct {
		reason             string
		run, right, wrong  *Observation
		unstored, withheld string
	}{
		{"literal in the suite", sentHeaders("x-api-key: test-key-1"), sentHeaders("x-api-key: test-key-1"), sentHeaders("x-api-key: test-key-2"), password, ""},
		{"declared, in Basic", basic("alice"), basic("alice"), basic("alicf"), password, ""},
		{"minted by the side", session("first-id", "first-id"), session("other-id", "other-id"), session("other-id", "first-id"), "first-id", ""},
		{"issued by an upstream", upstream, sentHeaders("authorization: Bearer lockstep-issued-1"), sentHeaders("authorization: Bearer made-up-1"), "upstream", ""},
		{"only echoed by an upstream", echoed, nil, sentHeaders("x-api-key: lockstep-issued-1"), "built-in-1", "x-api-key"},
		{"from nowhere", sentHeaders("x-api-key: built-in-1"), nil, sentHeaders("x-api-key: built-in-2"), "built-in-1", "x-api-key"},
	} {
		frozen, withheld, err := withPassword.Freeze(nil, c.run, options)
		if err != nil || strings.Join(withheld, "") != c.withheld || strings.Contains(dump(frozen), c.unstored) {
			t.Errorf("%s: withheld %q, error %v, stored\n%s", c.reason, withheld, err, dump(frozen))
			continue
		}
		if c.right != nil && !apply(t, withPassword, nil, frozen, c.right).same() {
			t.Errorf("%s: the right credential differs", c.reason)
		}
		if apply(t, withPassword, nil, frozen, c.wrong).same() {
			t.Errorf("%s: the wrong credential agrees", c.reason)
		}
	}
}

func TestAFrozenRunHoldsElsewhereAndWithAnotherSecret(t *testing.T) {
	run := func(secret, cwd string, when time.Time) *Observation {
		o := located(printed(fmt.Sprintf("%s <cwd> %s %s %d", secret, cwd, encode64("me:"+secret), when.Unix())), cwd, "<cwd>")
		o.Facts.Start, o.Facts.End = when, when
		return o
	}
	frozen, _, err := withPassword.Freeze(nil, run(password, "/tmp/a", started), FreezeOptions{})
	rotated := must(NewMasker([]Secret{{"KEY", "rotated-1"}}))
	if out := apply(t, rotated, presets("now"), must(frozen, err), run("rotated-1", "/var/b", started.AddDate(1, 0, 0))); !out.same() {
		t.Errorf("%s differs from %s", dump(out.Oracle), dump(out.Candidate))
	}
}

func TestRestoreUndoesMask(t *testing.T) {
	reply := func(stub string) string { return "<stub> " + stub + " " + jsonString(password) }
	o := located(printed(""), "http://h:1", "<stub>")
	o.Facts.Recording = []observe.Exchange{{Body: observe.NewBlob([]byte(reply("http://h:1")))}}
	restored := must(withPassword.Restore(nil, must(withPassword.Mask(nil, o)).Facts.Recording, []observe.Place{{Text: "http://h:2", Label: "<stub>"}}))
	if got := string(must(restored[0].Body.Bytes())); got != reply("http://h:2") {
		t.Errorf("got %s", got)
	}
}

func BenchmarkApply(b *testing.B) {
	var text strings.Builder
	for i := 0; text.Len() < 32<<20; i++ {
		fmt.Fprintf(&text, "%d GET /items/%d?page=2 200 served from the cache\n", i, i*7)
	}
	o := located(printed(text.String()), "/tmp/lockstep-1/cwd", "<cwd>", "127.0.0.1:4100", "<stub>")
	other := printed(text.String() + "x")
	for name, rules := range map[string][]Rule{"masks": nil, "now": presets("now"), "uuid": presets("uuid")} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(2 * int64(text.Len()))
			for b.Loop() {
				apply(b, withPassword, rules, o, other)
			}
		})
	}
}
