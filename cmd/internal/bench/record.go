package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const recordedCalls = 200

// recording times a test suite with and without "lockstep record". The time is
// that of the tests, taken inside the recording, since the replay follows them.
func (b *bench) recording() error {
	b.write("numbers.txt", repeat(20_000, "%d\n"))
	for _, suite := range []struct{ name, check string }{
		{"a program that works for some ms", `sort -rn numbers.txt "$dir/in" >"$dir/out"`},
		{"a program that ends at once", `sort -rn "$dir/in" >"$dir/out"`},
	} {
		b.writeText("tests.sh", fmt.Sprintf(`for n in $(seq %d); do
	dir=$(mktemp -d)
	seq "$n" >"$dir/in"
	%s
	grep -q "^$n$" "$dir/out" || exit 1
	rm -r "$dir"
done
`, recordedCalls, suite.check))
		tests := []string{b.self, "-timed", "sh", "tests.sh"}
		var plain, traced, whole []float64
		for range b.rounds {
			if err := os.RemoveAll(filepath.Join(b.dir, "recorded")); err != nil {
				return err
			}
			alone, _, err := b.timeTests(command{argv: tests})
			if err != nil {
				return err
			}
			within, all, err := b.timeTests(command{argv: append([]string{b.lockstep, "record", "--program", "sort", "--out", "recorded", "--"}, tests...)}.
				expecting(0, fmt.Sprintf("%d of %[1]d reproduce", recordedCalls)))
			if err != nil {
				return err
			}
			plain, traced, whole = append(plain, alone), append(traced, within), append(whole, all)
		}
		b.atMost("recorded tests of "+suite.name, median(traced)/median(plain), 1.5, "x")
		figure("the same, with the replay of every case", median(whole)/median(plain), "x")
	}
	return nil
}

// timeTests returns the seconds that timedRun measured, and those of all of c.
func (b *bench) timeTests(c command) (tests, all float64, err error) {
	got, _, err := b.once(c)
	if err != nil {
		return 0, 0, err
	}
	text, err := os.ReadFile(filepath.Join(b.dir, "seconds"))
	if err != nil {
		return 0, 0, err
	}
	tests, err = strconv.ParseFloat(string(text), 64)
	return tests, got.wall, err
}

// timedRun runs a command, and writes how long it took into the file "seconds".
func timedRun(args []string) error {
	started := time.Now()
	if err := exec.Command(args[0], args[1:]...).Run(); err != nil {
		return err
	}
	return os.WriteFile("seconds", fmt.Append(nil, time.Since(started).Seconds()), 0o644)
}
