package main

import (
	"io"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/runner"
)

// lateWriter lets the provenance be set up before its file is opened, which
// happens only once there is a whole record to replace the old one with.
type lateWriter struct{ io.Writer }

func (inv *invocation) recordProvenance() {
	if _, wanted := inv.outputs.paths["provenance"]; wanted {
		inv.records = new(lateWriter)
		inv.provenance = baseline.NewProvenance(inv.records, inv.suite)
		inv.options.Inspect = inv.provenance.Inspect
	}
}

func (inv *invocation) writeProvenance(result *runner.Report) error {
	return inv.outputs.writeTo("provenance", func(w io.Writer) error {
		inv.records.Writer = w
		return inv.provenance.Close(result)
	})
}
