package codec

import (
	"strings"
	"testing"
)

func TestSelect(t *testing.T) {
	root := parse(t, `{"z":1,"a":[{"id":1,"n":{"id":2}},{"id":3,"k":"x"},5,6],"z":2,"it's":{"a-b":0}}`)
	for _, row := range []struct{ reason, path, want string }{
		{"the root", "$", "$"},
		{"every duplicate of a key", "$.z", "$.z $.z"},
		{"a wildcard keeps document order", "$.*", `$.z $.a $.z $['it\'s']`},
		{"descent", "$..id", "$.a[0].id $.a[0].n.id $.a[1].id"},
		{"two ways to one value give it once", "$..*..id", "$.a[0].id $.a[0].n.id $.a[1].id"},
		{"an index from the end", "$.a[-1]", "$.a[3]"},
		{"a slice", "$.a[1::2]", "$.a[1] $.a[3]"},
		{"a backward slice", "$.a[2::-2]", "$.a[0] $.a[2]"},
		{"a step of zero", "$.a[::0]", ""},
		{"an index does not apply to an object", "$[0]", ""},
		{"a filter that uses the root", "$.a[?@.id > $.z].k", "$.a[1].k"},
		{"a function", "$.a[?match(@.k, 'x')]", "$.a[1]"},
		{"an absent pattern is false", "$.a[?match(@.k, @.none)]", ""},
		{"a name that needs brackets", "$..['a-b']", `$['it\'s']['a-b']`},
	} {
		path, err := ParsePath(row.path)
		if err != nil {
			t.Fatalf("%s: %v", row.reason, err)
		}
		var got []string
		for _, m := range path.Select(root) {
			got = append(got, m.Path)
			if m.Parent != nil && m.Parent.child(m.Index) != m.Value {
				t.Errorf("%s: %s is not where its match says", row.reason, m.Path)
			}
		}
		if strings.Join(got, " ") != row.want {
			t.Errorf("%s: got %v, want %s", row.reason, got, row.want)
		}
	}
}

func TestQueryHasTheOrderOfTheRFC(t *testing.T) {
	root := parse(t, `{"o":{"id":1},"id":2,"a":["a","b","c"]}`)
	for expr, want := range map[string]string{
		"$.a[2,0]":       `["c","a"]`,
		"$.a[::-1]":      `["c","b","a"]`,
		"$.a[0,0,0:2]":   `["a","a","a","b"]`,
		"$['id','o']":    `[2,{"id":1}]`,
		"$..id":          `[2,1]`,
		"$.a[?@>'a', 0]": `["b","c","a"]`,
		"$.none":         `[]`,
	} {
		path, _ := ParsePath(expr)
		if got, err := path.Query(root); err != nil || NewArray(got...).JSON() != want {
			t.Errorf("%s: got %s (%v), want %s", expr, NewArray(got...).JSON(), err, want)
		}
	}
	path, _ := ParsePath("$..*..*..*..*..none")
	if _, err := path.Query(parse(t, strings.Repeat("[", 900)+strings.Repeat("]", 900))); err == nil {
		t.Error("a list of billions of values must be an error")
	}
}

func TestRepeatedDescentIsNotExponential(t *testing.T) {
	path, _ := ParsePath("$..*..*..*..*..*..*")
	if got := len(path.Select(parse(t, strings.Repeat("[", 900)+strings.Repeat("]", 900)))); got != 894 {
		t.Errorf("got %d matches", got)
	}
}

func TestChildPathSelectsItsKey(t *testing.T) {
	for _, key := range []string{"id", "", "1", "content-type", `'"\`, "a\nb\x01", "é", "@x", "*"} {
		path, err := ParsePath(ChildPath("$", key))
		if err != nil || len(path.Select(NewObject(Member{key, NewInt(1)}, Member{"other", NewInt(2)}))) != 1 {
			t.Errorf("%s does not select %q (%v)", ChildPath("$", key), key, err)
		}
	}
}

func TestParsePathSuggests(t *testing.T) {
	for wrong, right := range map[string]string{
		"$.headers.content-type": "$.headers['content-type']",
		"$..x-id":                "$..['x-id']",
		".items[0].id":           "$.items[0].id",
		"items.0":                "$.items[0]",
	} {
		if _, err := ParsePath(wrong); err == nil || !strings.HasSuffix(err.Error(), "write "+right) {
			t.Errorf("%s: got %v", wrong, err)
		}
	}
}
