package match

import (
	"strings"
	"testing"
)

func TestArgs(t *testing.T) {
	for _, c := range []struct {
		pattern, args string
		want          bool
		reason        string
	}{
		{"push *", "push reg/app:1", true, "a star crosses a slash"},
		{"push *", "push a b", false, "a star is one argument"},
		{"push *", "push", false, "and not none"},
		{"push **", "push", true, "two stars may be none"},
		{"** -t app:* **", "build -q -t app:2 .", true, "two stars may stand anywhere"},
		{"** a b", "a a b", true, "a star gives back what it took"},
		{"", "", true, "no pattern takes no arguments"},
		{"", "a", false, "and only that"},
		{`a\*`, "ab", false, "a quoted star is plain"},
		{`a\* [x]? c:\d`, `a* [x]? c:\d`, true, "nothing else is special"},
		{quoteArg(`\*`), `\*`, true, "quoting gives the text itself"},
	} {
		if got := Args(strings.Fields(c.pattern), strings.Fields(c.args)); got != c.want {
			t.Errorf("%q on %q gives %v: %s", c.pattern, c.args, got, c.reason)
		}
	}
}
