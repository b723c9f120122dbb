package differ

import (
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestMarkNoise(t *testing.T) {
	texts := func(a, b, again string) [3]*observation {
		return [3]*observation{printed(a), printed(b), printed(again)}
	}
	temp := func(name, text string) *observation { return wrote(regular(name, 0o600, text)) }
	header := func(value string) *observation { return answered(200, observe.Content{}, "etag", value) }
	tests := []struct {
		reason string
		runs   [3]*observation // oracle, candidate, oracle again
		want   string          // for each difference, n for noise or d; or n+ for only noise, and d+ for more
	}{
		{"a time", texts("took 5ms, total 3\n", "took 7ms, total 3\n", "took 6ms, total 3\n"), "n"},
		{"a change beside a time", texts("took 5ms, total 3\n", "took 7ms, total 4\n", "took 6ms, total 3\n"), "d"},
		{"a change in the next word", texts("5 ms\n", "7 s\n", "6 ms\n"), "d"},
		{"a word after a time", texts("took 5ms\n", "took 7ms slow\n", "took 6ms\n"), "d"},
		{"a time that is left out", texts("took 5ms ok\n", "took ok\n", "took 6ms ok\n"), "d"},
		{"a word for a number", texts("pid 51\n", "pid none\n", "pid 53\n"), "d"},
		{"a pid of another width", texts("pid   998 up\n", "pid  1002 up\n", "pid  1004 up\n"), "n"},
		{"the hour of a clock whose seconds vary", texts("10:00:01\n", "12:00:02\n", "10:00:03\n"), "d"},
		{"base64 whose punctuation moves", texts("key ab+cd/ef==\n", "key a/bcdxyz==\n", "key zz+z/zzz==\n"), "n"},
		{"a value that recurs on another line", texts("n 11\nn 12\nn 13\n", "n 14\nn 11\nn 15\n", "n 16\nn 17\nn 18\n"), "n+"},
		{"a change beside such a value", texts("n 11\nn 12\nok\n", "n 14\nn 11\nno\n", "n 16\nn 17\nok\n"), "d+"},
		{"a value that recurs in a list", texts(`[11,12,13]`, `[14,11,15]`, `[16,17,18]`), "n+"},
		{"an id that recurs in requests", [3]*observation{sent("GET /11", "GET /12"), sent("GET /14", "GET /11"), sent("GET /16", "GET /17")}, "n+"},
		{"a name that recurs among files", [3]*observation{
			wrote(regular("t.11", 0o600, "x"), regular("t.12", 0o600, "y")), wrote(regular("t.11", 0o600, "y"), regular("t.14", 0o600, "x")),
			wrote(regular("t.16", 0o600, "y"), regular("t.17", 0o600, "x"))}, "n+"},
		{"a mode beside a varying name", [3]*observation{temp("t.11", "x"), wrote(regular("t.12", 0o644, "x")), temp("t.13", "x")}, "d+"},
		{"another line", texts("pid 1\nok\n", "pid 2\nno\n", "pid 3\nok\n"), "nd"},
		{"line order", texts("a\nb\nc\n", "b\nc\na\n", "c\na\nb\n"), "nn"},
		{"a wrong line among shuffled ones", texts("a\nb\nc\n", "a\nb\nx\n", "c\na\nb\n"), "d"},
		{"order that the oracle keeps", texts("a\nb\npid 1\n", "b\na\npid 1\n", "a\nb\npid 2\n"), "d"},
		{"more lines than are listed", texts(numbered(3000, "5 row %d\n"), numbered(3000, "6 row %d\n"), numbered(3000, "7 row %d\n")), "n"},
		{"a JSON field", texts(`{"t":1,"n":1}`, `{"t":2,"n":2}`, `{"t":3,"n":1}`), "nd"},
		{"the type of a noisy field", texts(`{"t":1}`, `{"t":"2"}`, `{"t":3}`), "d"},
		{"words within a string", texts(`["at 1 ok"]`, `["at 2 no"]`, `["at 3 ok"]`), "d"},
		{"JSON Lines", texts("{\"t\":1,\"n\":1}\n[]\n", "{\"t\":2,\"n\":2}\n[]\n", "{\"t\":3,\"n\":1}\n[]\n"), "nd"},
		{"item order", texts(`[1,2,3]`, `[2,3,1]`, `[3,1,2]`), "nn"},
		{"key order", texts(`{"a":1,"b":2,"c":3}`, `{"b":2,"a":1,"c":3}`, `{"c":3,"a":1,"b":2}`), "n"},
		{"a clock in binary content", texts("\x1f\x8b\x08\x00\x01\x00 same payload", "\x1f\x8b\x08\x00\x02\x00 same payload", "\x1f\x8b\x08\x00\x03\x00 same payload"), "n"},
		{"the payload behind that clock", texts("\x1f\x8b\x08\x00\x01\x00 same payload", "\x1f\x8b\x08\x00\x02\x00 same payloaD", "\x1f\x8b\x08\x00\x03\x00 same payload"), "d"},
		{"a file's name", [3]*observation{temp("tmp.aaa", "x"), temp("tmp.bbb", "x"), temp("tmp.ccc", "x")}, "nn"},
		{"the content under a varying name", [3]*observation{temp("tmp.aaa", "x"), temp("tmp.bbb", "y"), temp("tmp.ccc", "x")}, "dd"},
		{"no file for a varying name", [3]*observation{temp("tmp.aaa", "x"), wrote(), temp("tmp.ccc", "x")}, "d"},
		{"a header", [3]*observation{header("v-1"), header("v-2"), header("v-3")}, "n"},
		{"an id in a path", [3]*observation{sent("PUT /a/1 1"), sent("PUT /a/2 2"), sent("PUT /a/3 1")}, "nd"},
		{"request order", [3]*observation{sent("GET /a", "GET /b", "GET /c"), sent("GET /b", "GET /c", "GET /a"), sent("GET /c", "GET /a", "GET /b")}, "nn"},
		{"an exit code beside a noisy stream", [3]*observation{ended(0, "t 1", ""), ended(1, "t 2", ""), ended(0, "t 3", "")}, "dn"},
	}
	for _, test := range tests {
		differences := mustCompare(t, test.runs[0], test.runs[1])
		if err := MarkNoise(differences, test.runs[0], test.runs[1], test.runs[2]); err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, d := range differences {
			got += map[bool]string{true: "n", false: "d"}[d.Noisy]
		}
		if strings.HasSuffix(test.want, "+") {
			got = map[bool]string{false: "n+", true: "d+"}[strings.Contains(got, "d")]
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s, for %.300q", test.reason, got, test.want, summaries(differences))
		}
	}
}
