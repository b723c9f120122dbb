package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

// confined compares confined launches with plain ones, and with those that keep the
// system's process ids. No flag asks for those, so that pair runs through the library.
func (b *bench) confined() error {
	b.echoSuite("confined", echoCases)
	const allSame = "2000 same"
	library := func(ids string) command {
		return command{argv: []string{b.self, "-confined", "confined.yaml", ids}, prints: allSame}
	}
	costs, err := b.measure(b.rounds, b.run("confined.yaml"), b.run("confined.yaml", "--confine"), library("system"), library("equal"))
	if err != nil {
		fmt.Println("  --confine was not measured:", err)
		return nil
	}
	plain, confined, system, equal := costs[0], costs[1], costs[2], costs[3]
	figure("--confine against a plain run, wall", confined.wall/plain.wall, "x")
	figure("--confine against a plain run, CPU", confined.cpu/plain.cpu, "x")
	b.atMost("equal process ids against the system's, wall", equal.wall/system.wall, 1.1, "x")
	b.atMost("equal process ids against the system's, CPU", equal.cpu/system.cpu, 1.1, "x")
	return nil
}

// confinedRun takes a suite, and "system" or "equal" for the process ids.
func confinedRun(args []string) error {
	suite, err := cases.Load(args[0])
	if err != nil {
		return err
	}
	report, err := runner.Run(context.Background(), suite, runner.Options{Confine: true, SystemPIDs: args[1] == "system"})
	if err != nil {
		return err
	}
	for _, notice := range report.Notices {
		if notice.Kind == "unequal-pids" {
			return errors.New(notice.Text)
		}
	}
	fmt.Println(report.Summary["same"], "same")
	return nil
}
