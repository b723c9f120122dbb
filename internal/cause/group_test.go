package cause

import (
	"fmt"
	"strings"
	"testing"
)

func BenchmarkGroupsOfUnrelatedLines(b *testing.B) {
	cases := make([]Case, 100_000)
	for i := range cases {
		word := slot(fmt.Sprint("w", i))
		cases[i].Labels = []Label{{Title: "c", Likeness: &Likeness{Pattern: strings.Repeat(word+" ", keyWords)}}}
	}
	for b.Loop() {
		Groups(cases)
	}
}
