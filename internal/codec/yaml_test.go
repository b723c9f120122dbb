package codec

import "testing"

func TestQuotedYAMLReadsBack(t *testing.T) {
	for text, inRule := range map[string]string{
		"word": "word", "$.a": "$.a", "a-b/c_1": "a-b/c_1", "No": "'No'", "": "''", "1": "'1'", "é": "'é'",
		"a b": "'a b'", "it's": "'it''s'", "a,b": "'a,b'", "a\n": `"a\n"`,
	} {
		if got := QuoteYAMLRule(text); got != inRule {
			t.Errorf("%q in a rule: got %s, want %s", text, got, inRule)
		}
		for _, quoted := range []string{inRule, QuoteYAML(text)} {
			if v, _ := FormatNamed(FormatYAML).Read([]byte("["+quoted+"]"), false, 0); !Equal(v, NewArray(NewString(text))) {
				t.Errorf("%q, written as %s, reads back as %s", text, quoted, v.JSON())
			}
		}
	}
}
