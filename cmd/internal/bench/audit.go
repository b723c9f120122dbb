package main

import "os"

// audit times an audit of quick cases against a run of them. Every case has a flag
// and a rule, so that each pass of the audit has work to do.
func (b *bench) audit() error {
	port, err := os.ReadFile("/bin/cat")
	if err != nil {
		return err
	}
	// With one more byte it is another program, and no copy.
	if err := os.WriteFile(b.dir+"/port", append(port, 0), 0o755); err != nil {
		return err
	}
	b.write("audit.jsonl", repeat(300, `{"id": "c%[1]d", "args": ["-n"], "stdin": "line %[1]d\n"}`+"\n"))
	b.writeText("audit.yaml", "oracle: /bin/cat\ncandidate: ./port\ndefaults: {normalize: [uuid]}\ninclude: [audit.jsonl]\n")
	costs, err := b.measure(b.rounds,
		b.run("audit.yaml").expecting(0, "300 same"),
		command{argv: []string{b.lockstep, "audit", "audit.yaml"}}.expecting(1, "300 same; not ready"))
	if err == nil {
		b.atMost("an audit of 300 quick cases, against a run", costs[1].wall/costs[0].wall, 20, "x")
	}
	return err
}
