package differ

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// large holds the shapes that defeat a naive differ, each at a given size.
var large = []struct {
	name string
	// size is what the benchmark uses; want is the number of differences at any size.
	size, want int
	build      func(size int) (a, b *observation)
}{
	{"UnrelatedLines", 50_000, 1, func(size int) (a, b *observation) {
		return printed(numbered(size, "left %d\n")), printed(numbered(size, "%d right side\n"))
	}},
	{"OneOfManyObjects", 100_000, 1, func(size int) (a, b *observation) {
		text := "[" + numbered(size, `{"id":%d,"name":"note","tags":["a","b"],"done":false},`) + "0]"
		return printed(text), printed(strings.Replace(text, `{"id":500,"name":"note"`, `{"id":500,"name":"other"`, 1))
	}},
	{"AllOfManyObjects", 100_000, listedOfCause + 1, func(size int) (a, b *observation) {
		return printed("[" + numbered(size, `{"id":%d,"n":1},`) + "0]"), printed("[" + numbered(size, `{"id":%d,"n":2},`) + "0]")
	}},
	{"Deep", 900, 1, func(size int) (a, b *observation) {
		nest := func(leaf string) *observation {
			return printed(strings.Repeat("[0,", size) + leaf + strings.Repeat("]", size))
		}
		return nest("1"), nest("2")
	}},
	{"OneMoreRequest", 10_000, 1, func(size int) (a, b *observation) {
		requests := strings.Split(strings.TrimSpace(numbered(size, "POST /notes {\"n\":%d}\n")), "\n")
		return sent(requests...), sent(slices.Insert(requests, size/2, `POST /notes {"n":-1}`)...)
	}},
	{"TwoMoreAmongRepeats", 50_000, 2, func(size int) (a, b *observation) {
		run := strings.Repeat("tick\ntock\n", size/4)
		return printed(run + run + "end\n"), printed("tock\n" + run + run + "tock\nend\n")
	}},
	{"UnrelatedParagraphs", 50_000, -1, func(size int) (a, b *observation) {
		text := func(line string) *observation { return printed(strings.Repeat(numbered(49, line)+"\n", size/50)) }
		return text("left %d of the page\n"), text("%d right side, other words\n")
	}},
	{"RandomRepeats", 50_000, -1, func(size int) (a, b *observation) {
		random := rand.New(rand.NewPCG(1, 2))
		text := func() *observation {
			var lines []byte
			for range size {
				lines = fmt.Appendln(lines, random.IntN(100))
			}
			return printed(string(lines))
		}
		return text(), text()
	}},
}

func TestLargeInputsGiveFewDifferences(t *testing.T) {
	for _, shape := range large {
		a, b := shape.build(min(shape.size, 3000))
		got := len(mustCompare(t, a, b))
		if shape.want >= 0 && got != shape.want || got == 0 || got > listedInAll+foldsByCause+1 {
			t.Errorf("%s: got %d differences, want %d", shape.name, got, shape.want)
		}
	}
}

func BenchmarkCompare(b *testing.B) {
	for _, shape := range large {
		b.Run(shape.name, func(b *testing.B) {
			x, y := shape.build(shape.size)
			for b.Loop() {
				mustCompare(b, x, y)
			}
		})
	}
}

func BenchmarkFewLinesOf200MB(b *testing.B) {
	third := numbered(1_500_000, "line %09d of a long and tedious report\n")
	x, y := spool(b, third+"a\n"+third+"b\n"+third), spool(b, third+"A\n"+third+"B\nextra\n"+third)
	b.ReportAllocs()
	for b.Loop() {
		mustCompare(b, x, y)
	}
}

func TestFarApartChangesAreFoundWithoutReadingAllIn(t *testing.T) {
	filler := numbered(2*windowLines, "%06d "+strings.Repeat("x", 300)+"\n")
	a, b := spool(t, "first a\n"+filler+"last a\n"), spool(t, "first b\nmore\n"+filler+"last b\n")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := mustCompare(t, a, b)
	runtime.ReadMemStats(&after)

	want := []string{
		"stdout@1,1: first a\n -> first b\n",
		"stdout@2,2:  -> more\n",
		fmt.Sprintf("stdout@%d,%d: last a\n -> last b\n", 2*windowLines+2, 2*windowLines+3),
	}
	if diff := cmp.Diff(want, summaries(got)); diff != "" {
		t.Error(diff)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2*uint64(len(filler)) {
		t.Errorf("allocated %d bytes to compare two texts of %d", allocated, len(filler))
	}
}

func TestAChangeBeforeALongMissingTailIsItsOwn(t *testing.T) {
	got := mustCompare(t, printed("a\nsame\n"+numbered(windowLines+10, "%d\n")), printed("b\nsame\n"))
	if len(got) != 2 || got[0].Candidate != "b\n" || got[1].Line != 3 || got[1].Note == "" {
		t.Errorf("got %.200q", summaries(got))
	}
}
