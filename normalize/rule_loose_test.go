package normalize

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

// checkInOrder is checkVerdicts for rules under which the sides cannot change places.
func checkInOrder(t *testing.T, table []verdictCase) {
	for _, row := range table {
		if got := apply(t, noSecrets, row.rules, row.a, row.b); observe.Equal(got.Oracle, got.Candidate) != row.same {
			t.Errorf("%s: same is not %t for\n%s\nand\n%s", row.reason, row.same, dump(got.Oracle), dump(got.Candidate))
		}
	}
}

func TestAllowExtra(t *testing.T) {
	all, user := []Rule{{AllowExtra: "$"}}, []Rule{{AllowExtra: "$.user"}}
	sorted := []Rule{{AllowExtra: "$"}, {Unordered: "$"}}
	checkInOrder(t, []verdictCase{
		{"members at any depth", all, answered(`{"l":[{"a":1}],"e":{}}`), answered(`{"n":0,"l":[{"a":1,"b":2}],"e":{"x":1}}`), true},
		{"a member that was dropped", all, answered(`{"a":1,"b":2}`), answered(`{"a":1}`), false},
		{"a member that was renamed", all, answered(`{"a":1}`), answered(`{"b":1}`), false},
		{"a changed value", all, answered(`{"a":1}`), answered(`{"a":2,"b":1}`), false},
		{"a second member of one name", all, answered(`{"a":1}`), answered(`{"a":1,"a":2}`), false},
		{"an item is no member", all, answered(`[1]`), answered(`[1,2]`), false},
		{"null is no empty object", all, answered(`{"a":null}`), answered(`{"a":{"b":1}}`), false},
		{"outside the path", user, answered(`{"user":{}}`), answered(`{"user":{"a":1},"b":2}`), false},
		{"the path itself is new", user, answered(`{}`), answered(`{"user":{}}`), false},
		{"JSON Lines on stdout", user, printed("{\"user\":{}}\n{}\n"), printed("{\"user\":{\"a\":1}}\n{}\n"), true},
		{"a request", all, sent(request("/", `{"a":1}`)), sent(request("/", `{"a":1,"b":2}`)), true},
		{"new members change how a list sorts", sorted, answered(`[{"n":1},{"n":2}]`), answered(`[{"a":9,"n":1},{"a":0,"n":2}]`), true},
		{"one item cannot stand for two", sorted, answered(`[{"n":1},{"n":2}]`), answered(`[{"a":9,"n":1},{"a":0,"n":1}]`), false},
		{"with a mask and a tolerance", []Rule{{Tolerance: "0.1"}, {AllowExtra: "$"}, {Mask: "$.t"}}, answered(`{"t":"a","x":1}`), answered(`{"t":"b","x":1.05,"y":1}`), true},
	})
}

func TestIgnoreType(t *testing.T) {
	ids := []Rule{{IgnoreType: "$..id"}}
	id := func(text string) *Observation { return answered(`{"id":` + text + `}`) }
	checkVerdicts(t, noSecrets, []verdictCase{
		{"a number", ids, id(`9007199254740993`), id(`"9007199254740993"`), true},
		{"the other way", ids, id(`"true"`), id(`true`), true},
		{"the value counts", ids, id(`1`), id(`"2"`), false},
		{"a string is used as it is spelled", ids, id(`1`), id(`"1.0"`), false},
		{"two strings", ids, id(`"1"`), id(`"1.0"`), false},
		{"null", ids, id(`null`), id(`"null"`), false},
		{"null and an empty string", ids, id(`null`), id(`""`), false},
		{"a boolean is no number", ids, id(`true`), id(`1`), false},
		{"only what is selected", ids, id(`[1]`), id(`["1"]`), false},
		{"under a mask", append(ids, Rule{Mask: "$.id"}), id(`1`), id(`"b7"`), true},
		{"with a tolerance", append(ids, Rule{Tolerance: "0.1"}), id(`"1.05"`), id(`1`), true},
		{"a tolerance alone is for numbers", []Rule{{Tolerance: "0.1"}}, id(`"1.05"`), id(`"1"`), false},
		{"strings sort otherwise", append(ids, Rule{Unordered: "$"}), answered(`[{"id":9},{"id":10}]`), answered(`[{"id":"10"},{"id":"9"}]`), true},
	})
}

func TestLooseRulesSayWhatTheyHid(t *testing.T) {
	got := apply(t, noSecrets, []Rule{{AllowExtra: "$"}, {IgnoreType: "$.id"}, {IgnoreType: "$.other"}}, answered(`{"id":1}`), answered(`{"id":"1","new":[]}`))
	var hid []string
	for _, h := range got.Hidden {
		hid = append(hid, h.Rule+" "+h.Path+" "+h.Oracle+" "+h.Candidate)
	}
	if want := []string{"{allow_extra: $} $.new  []", `{ignore_type: $.id} $.id 1 "1"`}; !slices.Equal(hid, want) || !slices.Equal(got.Matched, []bool{true, true, false}) {
		t.Errorf("hid %q and matched %v, want %q", hid, got.Matched, want)
	}
}

func TestJSONBehindAByteOrderMark(t *testing.T) {
	const mark = "\ufeff"
	body := func(text string) *Observation {
		return with(answered("{}", "content-type: application/json"), func(o *Observation) { o.Steps[0].Response.Body = observe.Text(mark + text) })
	}
	unmarked := answered(`{"t":2}`, "content-type: application/json")
	mask := []Rule{{Mask: "$.t"}}
	checkVerdicts(t, noSecrets, []verdictCase{
		{"a body is data", nil, body(`{"a":1,"b":2}`), body(`{"b":2, "a":1}`), true},
		{"its values count", nil, body(`{"a":1}`), body(`{"a":2}`), false},
		{"rules reach it", mask, body(`{"t":1}`), body(`{"t":2}`), true},
		{"the mark counts", mask, body(`{"t":2}`), unmarked, false},
		{"the mark can be ignored", []Rule{{IgnoreHeaders: []string{"*byte-order-mark"}}}, body(`{"t":2}`), unmarked, true},
		{"two marks are no JSON", nil, body(`{}`), body(mark + `{}`), false},
		{"stdout", mask, printed(mark + `{"t":1}`), printed(mark + `{"t":2}`), true},
		{"the mark counts on stdout", presets("json"), printed(mark + `{}`), printed(`{}`), false},
		{"and in YAML, as before", presets("yaml"), printed(mark + "a: 1\n"), printed(mark + "a:  1\n"), true},
	})
}
