package project

import (
	"os"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/runner"
)

func TestPrepareGivesEachCommandItsOptions(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("lockstep.yaml", []byte("oracle: /bin/echo\ncandidate: env echo\ncases: [{id: a, args: [x]}]\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	type mode struct {
		check, repeat, study, pins bool
		rerun                      string
	}
	const flags = " --oracle true --timeout 5"
	for command, want := range map[string]mode{
		"run":       {pins: true, rerun: "run" + flags},
		"check":     {check: true, repeat: true, pins: true, rerun: "check" + flags},
		"gate":      {repeat: true, pins: true, rerun: "run" + flags},
		"explore":   {study: true, pins: true, rerun: "run" + flags},
		"selftest":  {study: true, pins: true, rerun: "run" + flags + " --sanity"},
		"calibrate": {study: true, rerun: "run" + flags + " --sanity"},
		"freeze":    {rerun: "run" + flags + " --sanity"},
	} {
		p, err := Load(".")
		if err == nil {
			err = p.Prepare(runner.Options{Command: command}, Overrides{Oracle: "true", Timeout: "5"})
		}
		if err != nil {
			t.Fatalf("%s: %v", command, err)
		}
		o := p.Options
		want.rerun = "lockstep " + want.rerun + " --case a --keep out"
		if got := (mode{o.Check, o.Repeat, o.Study, o.Pins != nil, strings.Join(o.Rerun("a"), " ")}); got != want {
			t.Errorf("%s: got %+v, want %+v", command, got, want)
		}
		if o.OracleName != "echo" {
			t.Errorf("%s: scripts would call the side %q, not by the suite's name echo", command, o.OracleName)
		}
	}
}
