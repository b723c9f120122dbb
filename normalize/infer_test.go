package normalize

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

// noise makes the random parts of a program's output, the same on every run of the test.
type noise struct{ *rand.Rand }

func (n noise) word(alphabet string, length int) string {
	word := make([]byte, length)
	for i := range word {
		word[i] = alphabet[n.IntN(len(alphabet))]
	}
	return string(word)
}

func (n noise) hex(length int) string  { return n.word("0123456789abcdef", length) }
func (n noise) name(length int) string { return n.word(base64Alphabet[:62], length) }
func (n noise) uuid() string {
	return strings.Join([]string{n.hex(8), n.hex(4), n.hex(4), n.hex(4), n.hex(12)}, "-")
}

func (n noise) lines(count int, line func(i int) string) string {
	return strings.Join(mapped(n.Perm(count), line), "\n") + "\n"
}

func say(format string, args ...any) *Observation { return printed(fmt.Sprintf(format, args...)) }

func TestInferSortsTheLinesOfALargeOutput(t *testing.T) {
	a, b := strings.Repeat("a", maxSampleBytes/2)+"\n", strings.Repeat("b", maxSampleBytes/2)+"\n"
	rules, uncovered, err := noSecrets.Infer(t.Context(), nil, []*Observation{printed(a + b), printed(b + a)}, Options{})
	if got := fmt.Sprint(rules, uncovered, err); got != "[{preset: sort_lines, in: [stdout]}] [] <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestInferFindsNarrowRules(t *testing.T) {
	// Each program puts mark next to its noise. A change of it must still show.
	for _, c := range []struct {
		reason  string
		program func(n noise, mark string) *Observation
		want    string
	}{
		{"no noise", func(_ noise, mark string) *Observation { return printed(mark) }, ""},
		{"a clock that stood still", func(_ noise, mark string) *Observation { return say("2031-03-06 14:30 %s", mark) }, "now"},
		{"an expiry", func(n noise, mark string) *Observation {
			return say("%s until %s", mark, started.Add(time.Hour+time.Duration(n.IntN(99))*time.Second).Format(time.RFC3339))
		}, "timestamp"},
		{"a pid", func(n noise, mark string) *Observation {
			pid := 100 + n.IntN(9000)
			return with(say("%s %d", mark, pid), func(o *Observation) { o.Facts.PIDs = []int{pid} })
		}, "pid"},
		{"an id", func(n noise, mark string) *Observation { return say("%s %s", n.uuid(), mark) }, "uuid"},
		{"an id beside a fixed one", func(n noise, mark string) *Observation { return say("new %s in %s", n.uuid(), mark+id1[1:]) },
			`{replace: 'new [0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}', with: 'new <token>-<token>-<token>-<token>-<token>', in: [stdout]}`},
		{"a duration beside a fixed one", func(n noise, mark string) *Observation { return say("took 1.%03ds of %ss", n.IntN(999), mark) },
			`{replace: 'took \d+(?:\.\d+)?', with: 'took <number>', in: [stdout]}`},
		{"the same word before a fixed number", func(n noise, mark string) *Observation { return say("used %d mb, used %s kb", n.IntN(999), mark) },
			`{replace: 'used \d+ mb', with: 'used <number> mb', in: [stdout]}`},
		{"an expiry beside a fixed date", func(n noise, mark string) *Observation {
			return say("made 2020-01-0%sT00:00:00Z, expires %s", mark, started.Add(time.Hour+time.Duration(n.IntN(9))*time.Second).Format(time.RFC3339))
		}, `{replace: 'expires \d+-\d+-\d+T\d+:\d+:\d+Z', with: 'expires <time>', in: [stdout]}`},
		{"a unit that varies", func(n noise, mark string) *Observation {
			return say("took %v of %ss", time.Duration(500+n.IntN(999))*time.Microsecond, mark)
		}, `{replace: 'took (?:[\d.]+ ?[a-zµμ]+)+', with: 'took <duration>', in: [stdout]}`},
		{"a time with an exponent, and a speed", func(n noise, mark string) *Observation {
			return say("%s bytes copied, %g s, %d.5 %s/s", mark, float64(50+n.IntN(99))/1e6, n.IntN(999), []string{"kB", "MB"}[n.IntN(2)])
		}, `duration {replace: '<duration>, [\d.]+ [kKMGT]?B/s', with: '<duration>, <rate>', in: [stdout]}`},
		{"a speed whose unit stood still", func(n noise, mark string) *Observation { return say("sent %s at %dMiB/s", mark, n.IntN(999)) },
			`{replace: 'at [\d.]+(?:[KMGT]i)?B/s', with: 'at <rate>', in: [stdout]}`},
		{"a float with all its digits", func(n noise, mark string) *Observation { return say("elapsed %v %s", n.Float64()/99, mark) },
			`{replace: 'elapsed \d+(?:\.\d+)?(?:e-\d+)?', with: 'elapsed <number>', in: [stdout]}`},
		{"thousands", func(n noise, mark string) *Observation {
			return say("rate %s%d %s", []string{"", "1,"}[n.IntN(2)], 100+n.IntN(899), mark)
		}, `{replace: 'rate \d+(?:,\d{3})*', with: 'rate <number>', in: [stdout]}`},
		{"a comma that parts columns", func(n noise, mark string) *Observation { return say("row,%d,10%s", n.IntN(999), mark) },
			`{replace: 'row,\d+', with: 'row,<number>', in: [stdout]}`},
		{"padding in brackets", func(n noise, mark string) *Observation { return say("[ %d] up %s", 1000+n.IntN(999), mark) },
			`{replace: '^\[ *\d+\] up', with: '[ <number>] up', in: [stdout]}`},
		{"context on the line below", func(n noise, mark string) *Observation { return say("%s\ntotal %s\n", n.hex(32), mark) },
			`{replace: '^[0-9a-f]{32}\ntotal', with: "<token>\ntotal", in: [stdout]}`},
		{"a stable word in a JSON value", func(n noise, mark string) *Observation { return say(`{"name":"backup-v%s-%s"}`, mark, n.hex(8)) },
			`{replace: '(backup-v\d+-)[0-9a-f]{8}', with: '${1}<token>', in: [stdout]}`},
		{"a column", func(n noise, mark string) *Observation { return say("rss %6d %s", 900+n.IntN(200), mark) },
			`{replace: 'rss *\d+', with: 'rss <number>', in: [stdout]}`},
		{"context on the right", func(n noise, mark string) *Observation { return say("%d bytes %s", n.IntN(999), mark) },
			`{replace: '^\d+ bytes', with: '<number> bytes', in: [stdout]}`},
		{"a temporary name", func(n noise, mark string) *Observation {
			name := "job." + n.name(6)
			return also(wrote(name, mark), name+"\n")
		}, `{replace: 'job\.\w{6}', with: 'job.<token>', in: [stdout, files]}`},
		{"a prefix inside the word", func(n noise, mark string) *Observation { return wrote("tmp"+n.name(6)+".txt", mark) },
			`{replace: 'tmp\w{6}', with: 'tmp<token>', in: [files]}`},
		{"line order", func(n noise, mark string) *Observation {
			return printed(n.lines(9, func(i int) string { return fmt.Sprint(mark, i) }))
		}, "{preset: sort_lines, in: [stdout]}"},
		{"line order and a token", func(n noise, mark string) *Observation {
			return printed(n.lines(9, func(i int) string { return fmt.Sprintf("worker %s%d got %s", mark, i, n.hex(8)) }))
		}, `{preset: sort_lines, in: [stdout]} {replace: 'got [0-9a-f]{8}', with: 'got <token>', in: [stdout]}`},
		{"a JSON field", func(n noise, mark string) *Observation { return say(`{"id":"%s","n":%s}`, n.hex(8), mark) }, "{mask: $.id, in: [stdout]}"},
		{"key order", func(n noise, mark string) *Observation {
			return say("{%s}", strings.Join(mapped(n.Perm(5), func(i int) string { return fmt.Sprintf(`"%d":%s`, i, mark) }), ","))
		}, "{preset: json, in: [stdout]}"},
		{"a shuffled list with a noisy field", func(n noise, mark string) *Observation {
			return answered("[" + strings.Join(mapped(n.Perm(5), func(i int) string { return fmt.Sprintf(`{"a":"%s","n":%s%d}`, n.hex(8), mark, i) }), ",") + "]")
		}, "{unordered: $, in: [response]} {mask: '$[*].a', in: [response]}"},
		{"a session cookie", func(n noise, mark string) *Observation {
			return answered(mark, "set-cookie: sid=s3ss10n."+n.name(20)+"; Path=/")
		},
			`{replace: 'sid=[\w.+/=~%|:-]+', with: 'sid=<token>', in: [response]}`},
		{"a request id", func(n noise, mark string) *Observation { return answered(mark, "x-request-id: "+n.hex(16)) },
			`{replace: '^[0-9a-f]{16}$', with: '<token>', in: [response]}`},
		{"parallel requests", func(n noise, mark string) *Observation {
			o := sent()
			for _, i := range n.Perm(5) {
				o.Traffic = append(o.Traffic, request(fmt.Sprint("/", i), mark))
			}
			return o
		}, "unordered_traffic"},
		{"a member that varies in most items", func(n noise, mark string) *Observation {
			return say(`[{"id":"%s"},{"id":"%s"},{"id":"admin%s"}]`, n.hex(12), n.hex(12), mark)
		}, "{mask: '$[0,1].id', in: [stdout]}"},
		{"a shuffled list beside a sorted one", func(n noise, mark string) *Observation {
			return say(`[{"l":[%s]},{"l":[%s]}]`, strings.Join(strings.Fields(n.lines(6, strconv.Itoa)), ","), map[string]string{"7": "1,2,3", "8": "2,1,3"}[mark])
		}, "{unordered: '$[0].l', in: [stdout]}"},
		{"the time in a gzip header", func(n noise, mark string) *Observation {
			return wrote("out.gz", gzipped(mark, 9, time.Unix(n.Int64N(1e9), 0)))
		}, "{preset: archives, in: [out.gz]}"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			n := noise{rand.New(rand.NewPCG(1, 2))}
			runs := mapped(make([]int, 6), func(int) *Observation { return c.program(n, "7") })
			rules, uncovered, err := noSecrets.Infer(t.Context(), nil, runs, Options{})
			if got := strings.Join(mapped(rules, Rule.String), " "); err != nil || got != c.want || len(uncovered) > 0 {
				t.Fatalf("got %s\nwant %s\nuncovered %q, error %v", got, c.want, uncovered, err)
			}
			for range 20 {
				if out := apply(t, noSecrets, rules, c.program(n, "7"), c.program(n, "7")); !out.same() {
					t.Fatalf("fresh runs differ:\n%s%s", dump(out.Oracle), dump(out.Candidate))
				}
			}
			if apply(t, noSecrets, rules, c.program(n, "7"), c.program(n, "8")).same() {
				t.Error("a change beside the noise is hidden")
			}
		})
	}
}

func TestInferNeverMasksWholesale(t *testing.T) {
	for want, programs := range map[string][]func(n noise) *Observation{
		"stdout": {
			func(n noise) *Observation { return say("%d\n", n.IntN(9999)) },
			func(n noise) *Observation { return say("data\n%s", n.lines(30, func(int) string { return n.hex(32) })) },
			func(n noise) *Observation { return printed(base64.StdEncoding.EncodeToString([]byte(n.name(90)))) },
			func(n noise) *Observation { return say("key \x00%s", n.name(9)) },
			func(n noise) *Observation { return printed(strings.Repeat("retrying\n", n.IntN(9))) },
			func(n noise) *Observation { return say("status %s", []string{"ok", "failed"}[n.IntN(2)]) },
			func(n noise) *Observation { return say(`{"ok":%v}`, n.IntN(2) == 0) },
		},
		"exit code": {func(n noise) *Observation {
			return with(printed(""), func(o *Observation) { o.Steps[0].Exit.Code = n.IntN(9) })
		}},
		"files name": {func(n noise) *Observation { return wrote(n.name(8), "") }},
	} {
		for i, program := range programs {
			n := noise{rand.New(rand.NewPCG(1, 2))}
			rules, uncovered, err := noSecrets.Infer(t.Context(), nil, mapped(make([]int, 8), func(int) *Observation { return program(n) }), Options{})
			if err != nil || len(rules) > 0 || strings.Join(uncovered, ", ") != want {
				t.Errorf("%s, program %d: rules %v, uncovered %q, error %v", want, i, rules, uncovered, err)
			}
		}
	}
}

func TestInferQuotesNoCredential(t *testing.T) {
	run := func(n int) *Observation {
		return also(sentHeaders("x-api-key: correcthorse"), fmt.Sprint("correcthorse ", n))
	}
	if rules, _, err := noSecrets.Infer(t.Context(), nil, []*Observation{run(1), run(2)}, Options{}); err != nil || strings.Contains(fmt.Sprint(rules), "horse") {
		t.Errorf("got %v, %v", rules, err)
	}
}
