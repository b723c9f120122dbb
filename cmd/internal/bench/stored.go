package main

// stored times judging a stored run against the run itself. That takes minutes, so it is
// made once. A tenth of the cases differ.
func (b *bench) stored() error {
	b.write("slow.jsonl", repeat(10_000, `{"id": "c%[1]d", "args": ["case %[1]d"]}`+"\n"))
	b.writeText("slow.yaml", `oracle: [sh, -c, 'sleep 0.02; echo "$0"']
candidate: [sh, -c, 'sleep 0.02; case $0 in *0) echo "other $0" ;; *) echo "$0" ;; esac']
include: [slow.jsonl]
`)
	const counts = "9000 same, 1000 differs"
	live, _, err := b.once(b.run("slow.yaml", "--store", "slow", "--jobs", "8").expecting(1, counts))
	if err != nil {
		return err
	}
	costs, err := b.measure(b.rounds, b.run("slow.yaml", "--from", "slow", "--jobs", "8").expecting(1, counts))
	if err == nil {
		figure("10,000 cases whose sides take 20 ms, with 8 jobs", live.wall, " s")
		b.atMost("judging them again, against that run", costs[0].wall/live.wall, 0.1, "x")
	}
	return err
}
