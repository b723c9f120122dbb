package secret

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEveryEntryWorksForTheReadersThatItNames(t *testing.T) {
	seen := map[string]bool{}
	for _, e := range slices.Concat(credentialNames, harmlessNames) {
		if seen[e.text] || e.text == "" || e.text != strings.ToLower(e.text) || e == (entry{text: e.text}) {
			t.Errorf("%q is repeated, is not in lower case, or has no reader", e.text)
		}
		if e.header > anywhere || e.grant > anywhere {
			t.Errorf("%q: only IsCredential splits a name into words", e.text)
		}
		seen[e.text] = true
	}
	for _, e := range credentialNames {
		if e.header != 0 && !IsHeader(e.text) || e.field != 0 && !IsCredential(e.text, "v") || e.grant != 0 && !IsGrant(e.text) {
			t.Errorf("%q is not taken for a credential", e.text)
		}
	}
	for _, e := range harmlessNames {
		if e.header != 0 && IsHeader(e.text+"-token") || e.field != 0 && IsCredential("token-"+e.text, "v") || e.grant != 0 {
			t.Errorf("%q does not make a name harmless", e.text)
		}
	}
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		reason, name, value  string
		header, field, grant bool
	}{
		{"both lists", "X_Api_Key", "v", true, true, false},
		{"a run masks only by the end of a name", "X-Token-Id", "v", false, true, false},
		{"a run does not mask signatures", "X-Hub-Signature", "v", false, true, false},
		{"only a run knows this name", "App-Key", "v", true, false, false},
		{"a key with a long value", "App-Key", "0123456789abc", true, true, false},
		{"a position in a list", "X-Page-Token", "v", false, false, false},
		{"a word inside another", "author", "v", false, false, false},
		{"a description", "token_type", "Bearer", false, false, false},
		{"a switch", "--auth", "true", true, false, false},
		{"OAuth", "refreshToken", "v", true, true, true},
		{"no words", "--", "v", false, false, false},
	} {
		if h, f, g := IsHeader(c.name), IsCredential(c.name, c.value), IsGrant(c.name); h != c.header || f != c.field || g != c.grant {
			t.Errorf("%s: %s gives header %t, field %t, grant %t", c.reason, c.name, h, f, g)
		}
	}
}

func TestNamedValues(t *testing.T) {
	text := `<Pin>12</Pin> a="b c" ://me:pw@host ghp_0123456789abcdefgh`
	var got []string
	for name, at := range NamedValues(text) {
		got = append(got, name+"="+text[at[0]:at[1]])
	}
	if want := []string{"Pin=12", "a=b c", "password=pw", "token=ghp_0123456789abcdefgh"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSpellings(t *testing.T) {
	var got []string
	for _, s := range Spellings("pass/w") {
		got = append(got, fmt.Sprint(s.Encoding, " ", s.Text, " ", s.Edges != nil, " ", s.Folder))
	}
	for _, want := range []string{"base64 cGFzcy93 true false", "url+base64 cGFzcyUyRn true false", "HEX 706173732F77 false false", "folder pass false true"} {
		if !slices.Contains(got, want) {
			t.Errorf("%q is not among %q", want, got)
		}
	}
	if short := Spellings("12345"); short != nil {
		t.Errorf("a short value has the spellings %v", short)
	}
	want := []string{`a "b"???`, "a+%22b%22%3F%3F%3F", "a%20%22b%22%3F%3F%3F", `a \"b\"???`, "YSAiYiI/Pz8", "YSAiYiI_Pz8"}
	if got := WholeSpellings(want[0]); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
