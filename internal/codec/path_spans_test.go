package codec

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func randomDocument(random *rand.Rand, depth int) string {
	var parts []string
	kind := random.IntN(4)
	for range random.IntN(4) {
		if depth > 0 && kind < 2 {
			parts = append(parts, randomDocument(random, depth-1))
		}
	}
	switch kind {
	case 0:
		return "[ " + strings.Join(parts, ",") + "]"
	case 1:
		for i := range parts {
			parts[i] = [...]string{`"a": `, `"b":`, `"\u0061" : `}[random.IntN(3)] + parts[i]
		}
		return "{" + strings.Join(parts, " , ") + " }"
	}
	return [...]string{"null", "1.5", `"a"`, "true"}[random.IntN(4)]
}

func TestSpansAreTheOutermostMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 3000 {
		text, expr := randomDocument(random, 4), "$"
		for range random.IntN(4) {
			expr += [...]string{".a", "..a", "[*]", "..*", "[0]", "['b',1]"}[random.IntN(6)]
		}
		path, err := ParsePath(expr)
		root, parseErr := ParseJSONText(text, 0)
		if err != nil || parseErr != nil {
			t.Fatal(expr, text, err, parseErr)
		}
		var got, want []string
		inner := map[*Value]bool{}
		var mark func(v *Value)
		mark = func(v *Value) {
			inner[v] = true
			for i := range len(v.Items) + len(v.Members) {
				mark(v.child(i))
			}
		}
		for _, m := range path.Select(root) {
			if !inner[m.Value] {
				mark(m.Value)
				want = append(want, fmt.Sprint(m.Path, m.Value.Kind, m.Value.JSON()))
			}
		}
		ok := path.Spans(text, 0, func(span Span, at []byte) {
			value, _ := ParseJSONText(text[span.Start:span.End], 0)
			got = append(got, fmt.Sprint(string(at), span.Kind, value.JSON()))
		})
		if !ok || !slices.Equal(got, want) {
			t.Fatalf("%s in %s: got %q, want %q", expr, text, got, want)
		}
		if path.Spans(text+",", 0, func(Span, []byte) {}) {
			t.Fatalf("%s with a comma after it is taken for JSON", text)
		}
	}
}
