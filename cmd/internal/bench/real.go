package main

import (
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

func (b *bench) fixtureFolder(name string, files, size int) {
	for i := range files {
		dir := filepath.Join(name, strconv.Itoa(i%20))
		if err := os.MkdirAll(filepath.Join(b.dir, dir), 0o755); err != nil {
			b.writeErr = err
		}
		b.writeText(filepath.Join(dir, strconv.Itoa(i)), strings.Repeat(fmt.Sprintf("%07d\n", i), size/8))
	}
}

func (b *bench) fixtures() error {
	b.fixtureFolder("tree", 1000, 8<<10)
	b.fixtureFolder("small-tree", 200, 8500)
	b.echoSuite("bare", 100)
	b.writeText("fixtures.yaml", echoSides+"defaults: {fixtures: tree}\ninclude: [bare.jsonl]\n")
	b.writeText("shared.yaml", echoSides+"defaults: {fixtures: small-tree}\ninclude: [bare.jsonl]\n")
	costs, err := b.measure(b.rounds, b.run("bare.yaml").expecting(0, "100 same"), b.run("fixtures.yaml").expecting(0, "100 same"))
	if err != nil {
		return err
	}
	b.atMost("100 cases with 1,000 fixture files, against none, CPU", costs[1].cpu/costs[0].cpu, 10, "x")
	if _, _, err := b.once(command{argv: []string{b.lockstep, "freeze", "shared", "shared.yaml"}}); err != nil {
		return err
	}
	stored := int64(0)
	err = filepath.Walk(filepath.Join(b.dir, "lockstep.frozen", "shared"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			stored += info.Size()
		}
		return err
	})
	b.atMost("100 frozen cases, against the 1.7 MB that they share", float64(stored)/1.7e6, 2, "x")
	return err
}

func smallServer([]string) error {
	return http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.URL.Path) }))
}

// servers measures against the same suites with their waits one after another. --jobs keeps
// cases from overlapping, and a settle, here the default one, the two sides of a case.
func (b *bench) servers() error {
	suite := func(name, side, defaults string, cases int) {
		b.write(name+".jsonl", repeat(cases, `{"id": "c%[1]d", "request": "GET /%[1]d"}`+"\n"))
		b.writeText(name, fmt.Sprintf("oracle: {serve: [%[1]q, -serve]%[2]s}\ncandidate: {serve: [%[1]q, -serve, new]%[2]s}\ndefaults: {%s}\ninclude: [%s.jsonl]\n", b.self, side, defaults, name))
	}
	suite("fresh.yaml", "", "", 50)
	suite("reused.yaml", ", reuse: true", "", 150)
	suite("in-turn.yaml", ", reuse: true", "settle: 25ms", 150)
	const same = "50 same"
	costs, err := b.measure(b.rounds,
		b.run("fresh.yaml", "--jobs", strconv.Itoa(runtime.GOMAXPROCS(0))).expecting(0, same), b.run("fresh.yaml").expecting(0, same),
		b.run("in-turn.yaml").expecting(0, same), b.run("reused.yaml").expecting(0, same))
	if err == nil {
		b.atMost("50 cases that start servers, against a job for each core", costs[1].wall/costs[0].wall, 0.3, "x")
		b.atMost("150 cases on reused servers, against waiting in turn", costs[3].wall/costs[2].wall, 0.6, "x")
	}
	return err
}

func (b *bench) documents() error {
	document := func(name string, records int, stamp string) {
		b.write(name, func(w io.Writer) {
			io.WriteString(w, `{"at": "`+stamp+`", "items": [{}`)
			repeat(records, `, {"id": %[1]d, "name": "item number %[1]d", "tags": ["a", "b"], "price": %[1]d.5, "sold": false}`)(w)
			io.WriteString(w, "]}\n")
		})
	}
	suite := func(name, size, rules string) {
		b.writeText(name, fmt.Sprintf("oracle: cat ./%[1]s-old.json\ncandidate: cat ./%[1]s-new.json\ncases: [{id: a, recheck: 0, normalize: [%s]}]\n", size, rules))
	}
	for _, side := range []string{"old", "new"} {
		document("large-"+side+".json", 310_000, side)
		document("small-"+side+".json", 11_000, side)
	}
	var idle strings.Builder
	repeat(20, `{mask: "$.items[*].absent%d"}, `)(&idle)
	suite("masked.yaml", "large", "{mask: $.at}")
	suite("plain.yaml", "small", "")
	suite("idle.yaml", "small", idle.String())
	b.writeText("noisy.yaml", fmt.Sprintf("oracle: [%q, -noisy]\ncases: [{id: a}]\n", b.self))
	costs, err := b.measure(b.rounds, b.run("masked.yaml").expecting(0, "1 same"),
		b.run("plain.yaml").expecting(1, "1 differs"), b.run("idle.yaml").expecting(1, "1 differs"),
		b.run("noisy.yaml", "--sanity", "--recheck", "0").expecting(1, "1 differs"), b.run("noisy.yaml", "--sanity", "--recheck", "1").expecting(1, "normalize:"))
	if err == nil {
		b.atMost("memory for 30 MB of JSON on each side, with one mask", costs[0].megabytes, 400, " MB")
		figure("the time of that", costs[0].wall, " s")
		b.atMost("20 paths that match nothing in 1 MB, against no rule", costs[2].wall/costs[1].wall, 1.5, "x")
		b.atMost("a recheck that suggests a rule, against none", costs[4].wall/costs[3].wall, 2, "x")
	}
	return err
}

// noisyList prints 60 KB of records, each with a timing.
func noisyList([]string) error {
	var records []string
	for i := range 1000 {
		records = append(records, fmt.Sprintf(`{"t": %v, "m": "job %d done in %d ms"}`, rand.Float64(), i, rand.IntN(1e6)))
	}
	_, err := fmt.Println("[" + strings.Join(records, ", ") + "]")
	return err
}

// startUp measures against the binary that -earlier names, such as that of the last release.
func (b *bench) startUp() error {
	commands := []command{{argv: []string{b.lockstep, "--version"}}}
	if b.earlier != "" {
		commands = append(commands, command{argv: []string{b.earlier, "--version"}})
	}
	costs, err := b.measure(40*b.rounds, commands...)
	if err != nil {
		return err
	}
	if figure("lockstep --version", 1000*costs[0].wall, " ms"); b.earlier != "" {
		b.atMost("against the earlier binary", costs[0].wall/costs[1].wall, 1.3, "x")
	}
	return nil
}
