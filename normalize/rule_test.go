package normalize

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"
)

func TestValidateSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct {
		rule Rule
		want string
	}{
		{Rule{}, "needs one of"},
		{Rule{Preset: "now", Mask: "$.a"}, "write two rules"},
		{Rule{Preset: "uid"}, "did you mean"},
		{Rule{Replace: "a(?=b)"}, "RE2"},
		{Rule{Replace: "(a)", With: "$1x"}, "write ${1}"},
		{Rule{Replace: "a", With: "$2"}, `no group "2"`},
		{Rule{Mask: "$.a", With: "x"}, `belongs to a "replace"`},
		{Rule{Mask: "$.a", At: "$.b"}, `belongs to a "tolerance"`},
		{Rule{Mask: "$.content-type"}, "['content-type']"},
		{Rule{Ignore: "$"}, "every document"},
		{Rule{Tolerance: "-1"}, "at least 0"},
		{Rule{Tolerance: "1%"}, "not a number"},
		{Rule{IgnoreChannel: []string{"stder"}}, `did you mean "stderr"`},
		{Rule{IgnoreFiles: []string{"a["}}, "not a valid glob"},
		{Rule{IgnoreFiles: []string{"/var/log"}}, "absolute"},
		{Rule{IgnoreHeaders: []string{"a, b"}}, "not a header name"},
		{Rule{IgnoreHeaders: []string{"etag"}, In: []string{"stdout"}}, "has no headers"},
		{Rule{Preset: "now", In: []string{"exit"}}, "ignore_channel"},
	} {
		if err := c.rule.Validate(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.rule, err, c.want)
		}
	}
}

func TestValidateAcceptsPlaceholders(t *testing.T) {
	for _, r := range []Rule{{Replace: "${{ name }}+", With: "${{ side }}"}, {Mask: "$[${{ n }}]"}, {Tolerance: "${{ gap }}"}} {
		if err := r.Validate(); err != nil {
			t.Errorf("%s: %v", r, err)
		}
	}
}

func TestStringIsYAMLThatReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"null", "No", "1.10", "~", "a: b", "$.a[0]", "it's"}))
		r := Rule{Replace: "x" + text.Draw(t, "replace"), With: text.Draw(t, "with"), In: []string{text.Draw(t, "in")}}
		var back struct {
			Replace, With string
			In            []string
		}
		if err := yaml.Unmarshal([]byte(r.String()), &back); err != nil {
			t.Fatalf("%s: %v", r, err)
		}
		if back.Replace != r.Replace || back.With != r.With || back.In[0] != r.In[0] || strings.Contains(r.String(), "\n") {
			t.Fatalf("%s read back as %q", r, back)
		}
	})
}
