package differ

import (
	"slices"
	"strings"
	"testing"
)

func TestFingerprintIsFixed(t *testing.T) {
	// Baselines hold these values, so a change here invalidates every one of them.
	got := slices.Concat(fingerprints(t, printed("a\nb\n"), printed("a\nc\n")), fingerprints(t, sent(`PUT /a {"n":1}`), sent(`PUT /a {"n":2}`)))
	if want := []string{"381c0aa1e670b54a", "b689c418242091ef"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFingerprintsIgnoreWhatBothSidesShare(t *testing.T) {
	tests := []struct {
		reason       string
		a, b, a2, b2 *observation
	}{
		{"line numbers", printed("a\nb\n"), printed("a\nc\n"), printed("top\na\nb\n"), printed("top\na\nc\n")},
		{"line numbers of an extra line", printed("a\n"), printed("x\na\n"), printed("top\na\n"), printed("top\nx\na\n")},
		{"a date beside an extra line", printed("on 2026-01-01\n"), printed("x\non 2026-01-01\n"), printed("on 2026-01-02\n"), printed("x\non 2026-01-02\n")},
		{"line numbers of JSON Lines", printed("[]\n[1]\n"), printed("[]\n[2]\n"), printed("[]\n{}\n[1]\n"), printed("[]\n{}\n[2]\n")},
		{"request numbers", sent(`PUT /a 1`), sent(`PUT /a 2`, "GET /x"), sent("GET /login", `PUT /a 1`), sent("GET /login", `PUT /a 2`, "GET /x")},
	}
	for _, test := range tests {
		if before, after := fingerprints(t, test.a, test.b), fingerprints(t, test.a2, test.b2); !slices.Equal(before, after) {
			t.Errorf("%s: %v became %v", test.reason, before, after)
		}
	}
}

func TestFixingOneDifferenceLeavesTheOthers(t *testing.T) {
	zeros := strings.Repeat("0\n", 20)
	tests := []struct {
		reason                string
		oracle, before, after *observation
	}{
		{"neighbouring lines", printed("a\nb\nc\n"), printed("A\nB\nc\n"), printed("a\nB\nc\n")},
		{"an extra line above", printed("a\nb\n"), printed("x\na\nB\n"), printed("a\nB\n")},
		{"repeated lines", printed(zeros + "0\n" + zeros + "0\n"), printed("1\n" + zeros + "1\n" + zeros), printed("0\n" + zeros + "1\n" + zeros)},
		{"the same request twice", sent(), sent("GET /a", "GET /a"), sent("GET /a")},
		{"a value beside spacing", printed(`{"a": 1, "b": 2}`), printed(`{"a":1,"b":3}`), printed(`{"a":1,"b":2}`)},
		{"a missing key beside spacing", printed(`{"a": 1, "b": 2, "c": 3}`), printed(`{"a":1,"b":2}`), printed(`{"a":1,"b":2,"c":3}`)},
		{"spacing beside an extra key", printed(`{"a": 1, "b": 2}`), printed(`{"a":1,"b":2,"c":[1,2]}`), printed(`{"a": 1, "b": 2, "c": [1, 2]}`)},
		{"key order beside spacing", printed(`{"b": 1, "a": 2}`), printed(`{"a":2,"b":1}`), printed(`{"b":1,"a":2}`)},
		{"one cause beside a fold", printed("head\n" + numbered(300, "row %d ok\n")), printed("HEAD\n" + numbered(300, "row %d good\n")), printed("head\n" + numbered(300, "row %d good\n"))},
	}
	for _, test := range tests {
		before, after := fingerprints(t, test.oracle, test.before), fingerprints(t, test.oracle, test.after)
		fresh := slices.ContainsFunc(after, func(f string) bool { return !slices.Contains(before, f) })
		if fresh || len(after) != len(before)-1 {
			t.Errorf("%s: %v became %v", test.reason, before, after)
		}
	}
}

func TestAnyOtherChangeBringsANewFingerprint(t *testing.T) {
	rows := numbered(5000, "row %d good\n")
	long := strings.Repeat("x", 10_000)
	tests := []struct {
		reason                string
		oracle, before, after *observation
	}{
		{"an extra line moves", printed("a\nb\nc\n"), printed("a\nx\nb\nc\n"), printed("a\nb\nx\nc\n")},
		{"another of the same lines changes", printed("ok\nok\n"), printed("no\nok\n"), printed("ok\nno\n")},
		{"the same extra request once more", sent(), sent("GET /a"), sent("GET /a", "GET /a")},
		{"formatting beside data", printed(`{"a":1}`), printed(`{"a":2}`), printed(`{"a": 2}`)},
		{"formatting within an extra value", printed(`{"a":1}`), printed(`{"a":1,"b":[1,2]}`), printed(`{"a":1,"b":[1, 2]}`)},
		{"spacing in one more of many items", printed("[" + strings.Repeat(`{"a":1},`, manyItems) + `{"a":1},{"a":1}]`),
			printed("[" + strings.Repeat(`{"a":1},`, manyItems) + `{"a":1},{"a": 1}]`), printed("[" + strings.Repeat(`{"a":1},`, manyItems) + `{"a": 1},{"a": 1}]`)},
		{"beyond what is shown", printed("a\n"), printed(long + "1\n"), printed(long + "2\n")},
		{"within a fold", printed(numbered(300, "row %d ok\n")), printed(numbered(300, "row %d good\n")), printed(numbered(299, "row %d good\n") + "row 299  good\n")},
		{"beyond the hunks that are told apart", printed(numbered(5000, "row %d ok\n--\n")), printed(strings.ReplaceAll(rows, "\n", "\n--\n")), printed(strings.ReplaceAll(rows, "\n", "\n--\n") + "x")},
		{"the content of an extra file", wrote(), wrote(regular("a", 0o644, long+"1")), wrote(regular("a", 0o644, long+"2"))},
	}
	for _, test := range tests {
		before, after := fingerprints(t, test.oracle, test.before), fingerprints(t, test.oracle, test.after)
		if !slices.ContainsFunc(after, func(f string) bool { return !slices.Contains(before, f) }) {
			t.Errorf("%s: %v holds all of %v", test.reason, before, after)
		}
	}
}
